"""The computations that are compared, each as an ONNX file and as a PyTorch function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.gpu_check import networks
from bench.gpu_check.layers import ONNX_TYPES, Runner, Writer, constant
from bench.models.onnx_writer import Graph

Function = Callable[..., Tensor]

# Relative L2 errors.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.int8: 0.0}
TF32_TOLERANCE = 1e-3
BLOCK = 32


@dataclass(frozen=True)
class Case:
    inputs: dict[str, Tensor]
    function: Function  # Of the inputs, and then the weights.
    tolerance: float
    weights: list[Tensor] = field(default_factory=list)
    allows_tf32: bool = False


def graph_of(inputs: dict[str, Tensor]) -> Graph:
    graph = Graph({})
    for name, value in inputs.items():
        graph.input(name, value.shape, ONNX_TYPES[value.dtype])
    return graph


def product(
    path: Path, shape: tuple[int, int, int], dtype: torch.dtype, allows_tf32: bool = False
) -> Case:
    """As for a BLAS, neither factor can be packed beforehand."""
    rows, columns, depth = shape
    inputs = {"a": torch.randn(rows, depth).to(dtype), "b": torch.randn(depth, columns).to(dtype)}
    graph = graph_of(inputs)
    graph.save(path, graph.node("MatMul", "a", "b"), (rows, columns), ONNX_TYPES[dtype])
    tolerance = TF32_TOLERANCE if allows_tf32 else TOLERANCES[dtype]
    return Case(inputs, torch.matmul, tolerance, allows_tf32=allows_tf32)


def integer_product(path: Path, size: int) -> Case:
    """By constant weights, which PyTorch gets in the order that cuBLAS takes fastest."""
    a, weights = (torch.randint(-128, 128, (size, size), dtype=torch.int8) for _ in range(2))
    graph = graph_of({"a": a})
    result = graph.node("MatMulInteger", "a", constant(graph, weights.T))
    graph.save(path, result, (size, size), ONNX_TYPES[torch.int32])

    def multiply(x: Tensor, w: Tensor) -> Tensor:
        return x @ w.T if x.is_floating_point() else torch._int_mm(x, w.T)

    return Case({"a": a}, multiply, TOLERANCES[torch.int8], [weights])


def four_bit_product(path: Path, rows: int, size: int) -> Case:
    """PyTorch gets the same weights as float16."""
    a, scales = torch.randn(rows, size).half(), (torch.rand(size, size // BLOCK) / size**0.5).half()
    levels = torch.randint(16, (size, size // BLOCK, BLOCK), dtype=torch.uint8)
    graph = graph_of({"a": a})
    packed = constant(graph, levels[..., ::2] | levels[..., 1::2] << 4)
    result = graph.node(
        "com.microsoft.MatMulNBits",
        "a",
        packed,
        constant(graph, scales.flatten()),
        K=size,
        N=size,
        bits=4,
        block_size=BLOCK,
    )
    graph.save(path, result, (rows, size), ONNX_TYPES[torch.float16])
    weights = ((levels.half() - 8) * scales[..., None]).reshape(size, size)
    return Case({"a": a}, torch.nn.functional.linear, TOLERANCES[torch.float16], [weights])


def network(path: Path, layers: Callable[[networks.Layers, Any], Any], dtype: torch.dtype) -> Case:
    if layers is networks.bert_base:
        x = torch.randint(networks.VOCABULARY, (1, networks.TOKENS))
        shape: tuple[int, ...] = (1, networks.TOKENS, networks.WIDTH)
    else:
        x, shape = torch.randn(1, 3, 224, 224).to(dtype), (1, networks.CLASSES)
    writer = Writer(graph_of({"x": x}), dtype)
    writer.graph.save(path, layers(writer, "x"), shape, ONNX_TYPES[dtype])
    return Case(
        {"x": x}, lambda x, *weights: layers(Runner(weights), x), TOLERANCES[dtype], writer.weights
    )


def cases_for(size: int) -> dict[str, tuple[Callable[[Path], Case], float]]:
    """The most valuable first, each with its share of the tuning. `size` is a large product's."""
    half, single, cube = torch.float16, torch.float32, (size, size, size)
    return {
        "product_float16": (partial(product, shape=cube, dtype=half), 4),
        "resnet50_float16": (partial(network, layers=networks.resnet50, dtype=half), 15),
        "bert_base_float16": (partial(network, layers=networks.bert_base, dtype=half), 11),
        "mobilenet_v2_float16": (partial(network, layers=networks.mobilenet_v2, dtype=half), 10),
        "product_int8": (partial(integer_product, size=size), 2),
        "row_int4": (partial(four_bit_product, rows=1, size=size), 1),
        "rows_int4": (partial(four_bit_product, rows=128, size=size), 2),
        "resnet18": (partial(network, layers=networks.resnet18, dtype=single), 8),
        "product_float32": (partial(product, shape=cube, dtype=single), 3),
        "product_tf32": (partial(product, shape=cube, dtype=single, allows_tf32=True), 2),
        "small_product": (partial(product, shape=(128, 1536, 384), dtype=single), 1),
    }
