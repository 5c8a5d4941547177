"""Writes a small convolutional network with seeded random weights, and an input for it.

Usage: python make_network.py network.onnx input.npy
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

INPUT_SHAPE = (1, 3, 128, 128)
CLASSES = 10
OPSET = 17


class Builder:
    """Collects nodes and weights. Each method adds a layer and returns the name of its output."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, values: ArrayLike) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def filters(self, *shape: int) -> str:
        # Filters that sum to zero ignore the offset that a ReLU leaves, and this scale keeps the
        # variance. Without both, the output would depend on the weights far more than on the input.
        values = self.random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        return self.constant(values - values.mean(tuple(range(1, len(shape))), keepdims=True))

    def batch_norm(self, x: str, channels: int) -> str:
        scale, variance = map(self.constant, self.random.uniform(0.7, 1.3, (2, channels)))
        shift, mean = map(self.constant, self.random.normal(0, 0.1, (2, channels)))
        return self.node("BatchNormalization", x, scale, shift, mean, variance)

    def conv_norm(
        self, x: str, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> str:
        x = self.node(
            "Conv",
            x,
            self.filters(outputs, inputs // groups, kernel, kernel),
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2] * 4,
            group=groups,
        )
        return self.batch_norm(x, outputs)

    def relu6(self, x: str) -> str:
        return self.node("Clip", x, self.constant(0), self.constant(6))

    def stem(self, x: str, inputs: int, outputs: int) -> str:
        x = self.node("Relu", self.conv_norm(x, inputs, outputs, kernel=7, stride=2))
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def residual_block(self, x: str, channels: int) -> str:
        y = self.node("Relu", self.conv_norm(x, channels, channels, kernel=3))
        y = self.conv_norm(y, channels, channels, kernel=3)
        return self.node("Relu", self.node("Add", x, y))

    def inverted_residual_block(self, x: str, channels: int, expanded: int) -> str:
        y = self.relu6(self.conv_norm(x, channels, expanded, kernel=1))
        y = self.relu6(self.conv_norm(y, expanded, expanded, kernel=3, groups=expanded))
        return self.node("Add", x, self.conv_norm(y, expanded, channels, kernel=1))

    def classifier(self, x: str, channels: int, classes: int) -> str:
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        bias = self.constant(self.random.normal(0, 0.1, classes))
        return self.node("Gemm", x, self.filters(classes, channels), bias, transB=1)


def make_network(random: np.random.Generator) -> onnx.ModelProto:
    builder = Builder(random)
    x = builder.stem("input", INPUT_SHAPE[1], 64)
    x = builder.residual_block(x, 64)
    x = builder.inverted_residual_block(x, 64, 256)
    builder.classifier(x, 64, CLASSES)
    builder.nodes[-1].output[0] = "output"
    graph = helper.make_graph(
        builder.nodes,
        "example",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, INPUT_SHAPE)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, (INPUT_SHAPE[0], CLASSES))],
        builder.weights,
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    onnx.checker.check_model(model, full_check=True)
    return model


def make_input(random: np.random.Generator) -> np.typing.NDArray[np.float32]:
    """Noise over four patches of colour: global pooling makes all white noise look alike."""
    batch, channels, height, width = INPUT_SHAPE
    patches = np.kron(
        random.normal(size=(batch, channels, 2, 2)), np.ones((height // 2, width // 2))
    )
    return (patches + 0.5 * random.normal(size=INPUT_SHAPE)).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a small ONNX network and an input for it.")
    parser.add_argument("model", type=Path, help="the .onnx file to write")
    parser.add_argument("input", type=Path, help="the .npy file to write")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    random = np.random.default_rng(options.seed)
    for path in (options.model, options.input):
        path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(make_network(random), options.model)
    np.save(options.input, make_input(random))
    print(f"wrote {options.model} ({options.model.stat().st_size // 1000} kB) and {options.input}")


if __name__ == "__main__":
    main()
