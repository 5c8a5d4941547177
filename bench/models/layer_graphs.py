"""Two ways to write a chain of convolutions: as TensorFlow converters do, and as a training step.

The layers come from the caller, so the benchmark and the tests share these at different sizes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from bench.models.graph_builder import GraphBuilder
from bench.support.accuracy import Tensor

TO_NCHW = [0, 3, 1, 2]
TO_NHWC = [0, 2, 3, 1]


@dataclass(frozen=True)
class Layer:
    """A convolution with a square kernel, padded to keep the size but for its stride."""

    weight: Tensor
    bias: Tensor
    stride: int = 1
    groups: int = 1
    relu6: bool = True
    # If above 0, the input of the last so many layers, this one included, is added to its result.
    shortcut: int = 0

    @property
    def kernel(self) -> int:
        return int(self.weight.shape[-1])

    def attributes(self) -> dict[str, Any]:
        return {"strides": [self.stride] * 2, "group": self.groups, "pads": [self.kernel // 2] * 4}


def tensorflow_style(
    layers: Sequence[Layer], classifier: Layer, image: Tensor
) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
    """Everything is NHWC, with a transpose on each side of each convolution and pool."""
    g = GraphBuilder(opset=13)

    def channels_first(x: str, operator: str, *operands: Tensor, **attributes: Any) -> str:
        y = g(operator, g("Transpose", x, perm=TO_NCHW), *operands, **attributes)
        return g("Transpose", y, perm=TO_NHWC)

    x = g.input(np.ascontiguousarray(image.transpose(TO_NHWC)), "input")
    for layer in (*layers, classifier):
        attributes = layer.attributes()
        if layer is classifier:
            x = channels_first(x, "GlobalAveragePool")
        if layer.stride > 1:  # Keras pads these in a layer of its own.
            before_and_after = [0, *attributes.pop("pads")[:2], 0] * 2
            x = g("Pad", x, before_and_after)
        # A batch normalisation arrives as a product and a sum.
        scale = np.linspace(0.5, 2, len(layer.bias), dtype=np.float32)
        x = channels_first(x, "Conv", layer.weight / scale[:, None, None, None], **attributes)
        x = g("Add", g("Mul", x, scale), layer.bias)
        if layer.relu6:
            x = g("Clip", x, 0.0, 6.0)
    return g.model(g("Softmax", g("Squeeze", x, [1, 2]))), g.samples


def training_step(
    layers: Sequence[Layer], classifier: Layer, image: Tensor, label: Tensor
) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
    """The outputs are the gradients of the cross entropy by each bias, the classifier's last."""
    g = GraphBuilder()
    inputs, sizes, sums = [g.input(image, "input")], [image.shape[-1]], []
    for layer in layers:
        sums.append(g("Conv", inputs[-1], layer.weight, layer.bias, **layer.attributes()))
        x = g("Clip", sums[-1], 0.0, 6.0) if layer.relu6 else sums[-1]
        inputs.append(g("Add", x, inputs[-layer.shortcut]) if layer.shortcut else x)
        sizes.append((sizes[-1] - 1) // layer.stride + 1)
    window = {"kernel_shape": [sizes[-1]] * 2, "strides": [1, 1]}
    pooled = g("AveragePool", inputs[-1], **window)
    matrix = classifier.weight[:, :, 0, 0]
    logits = g("Gemm", g("Flatten", pooled), matrix, classifier.bias, transB=1)

    dy = g("Sub", g("Softmax", logits), g.input(label, "label"))
    gradients = [g("ReduceSum", dy, [0], keepdims=0)]
    dy = g("Reshape", g("Gemm", dy, matrix), g("Shape", pooled))
    dy = g("com.microsoft.AveragePoolGrad", dy, dilations=[], **window)
    shortcuts: dict[int, str] = {}
    for index, layer in reversed(list(enumerate(layers))):
        if layer.shortcut:
            shortcuts[index + 1 - layer.shortcut] = dy
        if layer.relu6:
            zeros = g("ConstantOfShape", g("Shape", dy))
            dy = g("Where", g("Less", 0.0, sums[index]), dy, zeros)
            dy = g("Where", g("Less", sums[index], 6.0), dy, zeros)
        gradients.insert(0, g("ReduceSum", dy, [0, 2, 3], keepdims=0))
        if index > 0:
            rest = [(sizes[index] - 1) % layer.stride] * 2
            dy = g("ConvTranspose", dy, layer.weight, output_padding=rest, **layer.attributes())
            dy = g("Sum", dy, shortcuts[index]) if index in shortcuts else dy
    return g.model(*gradients), g.samples
