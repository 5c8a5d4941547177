"""Layers twice over: as ONNX nodes with random weights, and in PyTorch with the same weights."""

import ctypes
import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from bench.models.onnx_writer import Graph

ONNX_TYPES = {
    torch.float32: 1,
    torch.uint8: 2,
    torch.int8: 3,
    torch.int32: 6,
    torch.int64: 7,
    torch.float16: 10,
}
EPSILON = 1e-12


def constant(graph: Graph, value: Tensor) -> str:
    plain = value.contiguous()
    data = ctypes.string_at(plain.data_ptr(), plain.numel() * plain.element_size())
    return graph.weight(plain.shape, data, ONNX_TYPES[plain.dtype])


class Writer:
    """Writes what PyTorch's exporter does, and draws the weights."""

    def __init__(self, graph: Graph, dtype: torch.dtype) -> None:
        self.graph, self.dtype = graph, dtype
        self.weights: list[Tensor] = []

    def weight(self, value: Tensor, transposed: bool = False) -> str:
        self.weights.append(value.to(self.dtype))
        return constant(self.graph, self.weights[-1].T if transposed else self.weights[-1])

    def number(self, value: float) -> str:
        return constant(self.graph, torch.tensor(value, dtype=self.dtype))

    def parameters(self, *shape: int, gain: float, transposed: bool = False) -> tuple[str, str]:
        # Filters that sum to zero keep the output dependent on the input through every ReLU.
        filters = torch.randn(shape)
        filters -= filters.mean(tuple(range(1, len(shape))), keepdim=True)
        filters *= gain / math.sqrt(filters[0].numel())
        return self.weight(filters, transposed), self.weight(0.1 * torch.randn(shape[0]))

    def conv(
        self,
        x: str,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        groups: int = 1,
        gain: float = 1.4,
    ) -> str:
        weights = self.parameters(outputs, inputs // groups, size, size, gain=gain)
        pads = [size // 2] * 4
        return self.graph.node("Conv", x, *weights, strides=[stride] * 2, pads=pads, group=groups)

    def relu(self, x: str) -> str:
        return self.graph.node("Relu", x)

    def relu6(self, x: str) -> str:
        return self.graph.node("Clip", x, self.number(0), self.number(6))

    def gelu(self, x: str) -> str:
        node = self.graph.node
        share = node("Add", node("Erf", node("Div", x, self.number(math.sqrt(2)))), self.number(1))
        return node("Mul", node("Mul", x, share), self.number(0.5))

    def add(self, x: str, y: str) -> str:
        return self.graph.node("Add", x, y)

    def pool(self, x: str) -> str:
        return self.graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def classify(self, x: str, inputs: int, outputs: int) -> str:
        means = self.graph.node("Flatten", self.graph.node("GlobalAveragePool", x))
        return self.graph.node("Gemm", means, *self.parameters(outputs, inputs, gain=1), transB=1)

    def embed(self, tokens: str, vocabulary: int, length: int, width: int) -> str:
        words = self.graph.node("Gather", self.weight(torch.randn(vocabulary, width)), tokens)
        return self.add(words, self.weight(torch.randn(1, length, width)))

    def linear(self, x: str, inputs: int, outputs: int, gain: float = 1) -> str:
        weight, bias = self.parameters(outputs, inputs, gain=gain, transposed=True)
        return self.add(bias, self.graph.node("MatMul", x, weight))

    def normalize(self, x: str, width: int) -> str:
        pair = [self.weight(mean + 0.1 * torch.randn(width)) for mean in (1, 0)]
        return self.graph.node("LayerNormalization", x, *pair, epsilon=EPSILON)

    def reshape(self, x: str, *shape: int) -> str:
        return self.graph.node("Reshape", x, constant(self.graph, torch.tensor(shape)))

    def by_heads(self, x: str, heads: int, depth: int) -> str:
        return self.graph.node("Transpose", self.reshape(x, 1, -1, heads, depth), perm=[0, 2, 1, 3])

    def attend(self, queries: str, keys: str, values: str, heads: int, depth: int) -> str:
        node, scale = self.graph.node, self.number(depth**-0.25)
        keys = node("Transpose", keys, perm=[0, 1, 3, 2])
        scores = node("MatMul", node("Mul", queries, scale), node("Mul", keys, scale))
        mixed = node("MatMul", node("Softmax", scores, axis=3), values)
        return self.reshape(node("Transpose", mixed, perm=[0, 2, 1, 3]), 1, -1, heads * depth)


class Runner:
    """Takes the weights in the order of drawing."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self.weights = iter(weights)

    def parameters(self) -> tuple[Tensor, Tensor]:
        return next(self.weights), next(self.weights)

    def conv(
        self,
        x: Tensor,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        groups: int = 1,
        gain: float = 0,
    ) -> Tensor:
        return functional.conv2d(x, *self.parameters(), stride, size // 2, groups=groups)

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def relu6(self, x: Tensor) -> Tensor:
        return x.clamp_(0, 6)

    def gelu(self, x: Tensor) -> Tensor:
        return functional.gelu(x)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x.add_(y)

    def pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def classify(self, x: Tensor, inputs: int, outputs: int) -> Tensor:
        return functional.linear(x.mean((2, 3)), *self.parameters())

    def embed(self, tokens: Tensor, vocabulary: int, length: int, width: int) -> Tensor:
        words, positions = self.parameters()
        return functional.embedding(tokens, words).add_(positions)

    def linear(self, x: Tensor, inputs: int, outputs: int, gain: float = 0) -> Tensor:
        return functional.linear(x, *self.parameters())

    def normalize(self, x: Tensor, width: int) -> Tensor:
        return functional.layer_norm(x, (width,), *self.parameters(), EPSILON)

    def by_heads(self, x: Tensor, heads: int, depth: int) -> Tensor:
        return x.view(1, -1, heads, depth).transpose(1, 2)

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, heads: int, depth: int
    ) -> Tensor:
        mixed = functional.scaled_dot_product_attention(queries, keys, values)
        return mixed.transpose(1, 2).reshape(1, -1, heads * depth)
