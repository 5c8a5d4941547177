"""The computations that are compared, each as an ONNX file and as a PyTorch function."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from bench.models import onnx_writer

Function = Callable[..., torch.Tensor]


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    inputs: dict[str, torch.Tensor]
    function: Function  # Of the inputs, and then the weights.
    weights: list[torch.Tensor]


def bytes_of(tensor: torch.Tensor) -> bytes:
    plain = tensor.contiguous()
    return ctypes.string_at(plain.data_ptr(), plain.numel() * plain.element_size())


def product(folder: Path, rows: int, columns: int, depth: int) -> Case:
    name = f"{rows}x{columns}x{depth}"
    path = folder / f"{name}.onnx"
    onnx_writer.save_product(path, rows, columns, depth)
    inputs = {"a": torch.randn(rows, depth), "b": torch.randn(depth, columns)}
    return Case(name, path, inputs, torch.matmul, [])


class Writer:
    """Layers that add ONNX nodes, and draw the weights."""

    def __init__(self, graph: onnx_writer.Graph) -> None:
        self.graph = graph
        self.weights: list[torch.Tensor] = []

    def parameters(self, *shape: int) -> list[str]:
        # Filters that sum to zero keep the output dependent on the input through every ReLU.
        filters = torch.randn(shape)
        filters -= filters.mean(tuple(range(1, len(shape))), keepdim=True)
        pair = [filters * (2 / filters[0].numel()) ** 0.5, 0.1 * torch.randn(shape[0])]
        self.weights += pair
        return [self.graph.weight(weight.shape, bytes_of(weight)) for weight in pair]

    def conv(self, x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        weights = self.parameters(outputs, inputs, size, size)
        return self.graph.node("Conv", x, *weights, strides=[stride] * 2, pads=[size // 2] * 4)

    def relu(self, x: str) -> str:
        return self.graph.node("Relu", x)

    def add(self, x: str, y: str) -> str:
        return self.graph.node("Add", x, y)

    def pool(self, x: str) -> str:
        return self.graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def classify(self, x: str, inputs: int, outputs: int) -> str:
        means = self.graph.node("Flatten", self.graph.node("GlobalAveragePool", x))
        return self.graph.node("Gemm", means, *self.parameters(outputs, inputs), transB=1)


class Runner:
    """The same layers in PyTorch, which take the weights in the order of drawing."""

    def __init__(self, weights: tuple[torch.Tensor, ...]) -> None:
        self.pairs = zip(weights[::2], weights[1::2], strict=True)

    def conv(self, x: torch.Tensor, _in: int, _out: int, size: int, stride: int) -> torch.Tensor:
        return functional.conv2d(x, *next(self.pairs), stride, size // 2)

    def relu(self, x: torch.Tensor) -> torch.Tensor:
        return x.relu_()

    def add(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x.add_(y)

    def pool(self, x: torch.Tensor) -> torch.Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def classify(self, x: torch.Tensor, _in: int, _out: int) -> torch.Tensor:
        return functional.linear(x.mean((2, 3)), *next(self.pairs))


def resnet18_layers(net: Writer | Runner, x: Any) -> Any:
    """With the batch norms folded into the convolutions, for PyTorch too."""
    x = net.pool(net.relu(net.conv(x, 3, 64, 7, 2)))
    channels = 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // channels
        y: Any = net.relu(net.conv(x, channels, width, 3, stride))
        y = net.conv(y, width, width, 3, 1)
        x = net.relu(net.add(y, x if stride == 1 else net.conv(x, channels, width, 1, stride)))
        channels = width
    return net.classify(x, channels, 1000)


def resnet18(folder: Path) -> Case:
    image, path = torch.randn(1, 3, 224, 224), folder / "resnet18.onnx"
    writer = Writer(onnx_writer.Graph({"image": image.shape}))
    writer.graph.save(path, resnet18_layers(writer, "image"), (1, 1000))
    return Case(
        "resnet18",
        path,
        {"image": image},
        lambda x, *weights: resnet18_layers(Runner(weights), x),
        writer.weights,
    )
