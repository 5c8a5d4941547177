"""The `scaling` suite: compile time and memory against the number of nodes, for several graphs."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from bench.models.graph_builder import GraphBuilder
from bench.models.networks import Model
from bench.support.command import Kerntune
from bench.support.options import positive
from bench.support.results import Results

CHANNELS = 16

# Adds about so many nodes after the input, and returns the outputs.
GraphPattern = Callable[[GraphBuilder, str, int], list[str]]


def residual_blocks(g: GraphBuilder, x: str, nodes: int) -> list[str]:
    random = np.random.default_rng(0)
    for _ in range(nodes // 4):
        y = g("Conv", x, random.normal(0, 0.1, (CHANNELS, CHANNELS, 3, 3)), pads=[1] * 4)
        y = g("BatchNormalization", y, *random.uniform(0.5, 1, (4, CHANNELS)))
        x = g("Relu", g("Add", x, y))
    return [x]


def element_wise_chain(g: GraphBuilder, x: str, nodes: int) -> list[str]:
    """Each step reads its input twice, so fusing them all would double the work each time."""
    for _ in range(nodes // 2):
        x = g("Add", x, g("Tanh", x))
    return [x]


def view_chain(g: GraphBuilder, x: str, nodes: int) -> list[str]:
    for _ in range(nodes // 2):
        x = g("Reshape", g("Transpose", x, perm=[0, 3, 1, 2]), [1, CHANNELS, 6, 10])
    return [x]


def parallel_branches(g: GraphBuilder, x: str, nodes: int) -> list[str]:
    """Every tensor is alive at once."""
    filters = np.random.default_rng(0).normal(0, 0.1, (nodes // 2, CHANNELS, CHANNELS, 1, 1))
    return [g("Sum", *(g("Relu", g("Conv", x, w)) for w in filters))]


def distinct_kernels(g: GraphBuilder, x: str, nodes: int) -> list[str]:
    """No two layers share their code, since each has its own slope."""
    for index in range(nodes // 10):
        x = g("LeakyRelu", g("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), alpha=index / nodes)
        for _ in range(4):
            x = g("Neg", g("Abs", x))
    return [x]


PATTERNS: list[GraphPattern] = [
    residual_blocks,
    element_wise_chain,
    view_chain,
    parallel_branches,
    distinct_kernels,
]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--nodes", type=positive, nargs="+", default=[1000, 10000], help="default: %(default)s")
    add("--target", default="host", help="default: %(default)s")


def measure(
    kerntune: Kerntune, folder: Path, pattern: GraphPattern, nodes: int, target: str
) -> str:
    print(pattern.__name__, nodes, file=sys.stderr)
    g = GraphBuilder()
    x = g.input(np.zeros((1, CHANNELS, 6, 10), np.float32))
    model = Model(pattern.__name__, folder / f"{pattern.__name__}_{nodes}.onnx", {})
    onnx.save(g.model(*pattern(g, x, nodes)), model.path)
    untuned = ["--db", "/dev/null", "--no-packs"]
    cost = kerntune.compile(model, folder / "graph.ktm", "--target", target, *untuned)
    return f"{cost.seconds:.2f} s, {cost.peak_megabytes:.0f} MB"


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, "The time and peak memory of `kerntune compile`.")
    for pattern in PATTERNS:
        costs = {n: measure(kerntune, folder, pattern, n, options.target) for n in options.nodes}
        cells = {f"{n:,} nodes": cost for n, cost in costs.items()}
        page.add({"Graph": pattern.__name__.replace("_", " "), **cells})
    page.show()
