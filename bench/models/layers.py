"""Single layers of real networks, as models with a bias and a ReLU, and channels last."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.models.networks import Model
from bench.models.onnx_writer import Graph


@dataclass(frozen=True)
class Layer:
    """A convolution of a square map; with a kernel of 0, a product of `size` rows."""

    size: int
    inputs: int
    outputs: int
    kernel: int = 0
    stride: int = 1
    groups: int = 1

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of the input and of the output."""
        if not self.kernel:
            return (self.size, self.inputs), (self.size, self.outputs)
        side = self.size // self.stride
        return (1, self.size, self.size, self.inputs), (1, side, side, self.outputs)


LAYERS = {
    "conv3x3": Layer(28, 128, 128, 3),
    "pointwise": Layer(14, 576, 96, 1),
    "depthwise": Layer(56, 144, 144, 3, groups=144),
    "product": Layer(128, 384, 1536),
    "stem": Layer(224, 3, 64, 7, stride=2),
    "strided": Layer(14, 256, 512, 3, stride=2),
}


def write_layer(name: str, folder: Path) -> Model:
    layer, random = LAYERS[name], np.random.default_rng(0)
    model = Model(name, folder / f"{name}.onnx", {"x": folder / f"{name}.npy"})
    before, after = layer.shapes()
    graph = Graph({"x": before})

    def weight(*shape: int) -> str:
        return graph.weight(shape, random.standard_normal(shape, np.float32).tobytes())

    if k := layer.kernel:
        x = graph.node(
            "Conv",
            graph.node("Transpose", "x", perm=[0, 3, 1, 2]),
            weight(layer.outputs, layer.inputs // layer.groups, k, k),
            weight(layer.outputs),
            pads=[k // 2] * 4,
            strides=[layer.stride] * 2,
            group=layer.groups,
        )
        x = graph.node("Transpose", x, perm=[0, 2, 3, 1])
    else:
        x = graph.node("Gemm", "x", weight(layer.inputs, layer.outputs), weight(layer.outputs))
    graph.save(model.path, graph.node("Relu", x), after)
    np.save(model.inputs["x"], random.standard_normal(before, np.float32))
    return model
