"""The `products` suite: square matrix products with constant weights, against the FMA peak."""

import argparse
import statistics
from pathlib import Path

import numpy as np

from bench.models.networks import Model
from bench.models.onnx_writer import Graph
from bench.support.accuracy import TOLERANCE, Tensor, worst_error
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.options import positive, thread_list
from bench.support.process import Argument
from bench.support.results import Results, Row

ROUNDS = 3
LEGEND = f"""\
Each of {ROUNDS} rounds times the product, and then the peak of the instructions that it was
compiled for; the figures are the rounds' medians. The error is relative L2 against float64."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--sizes", type=positive, nargs="+", default=[512, 1024, 2048], help="default: %(default)s")
    add("--targets", nargs="+", default=["host"], help="such as 'llvm -mcpu=haswell'")
    add("--threads", type=thread_list, default="1,all", help="default: %(default)s")
    add("--time", default="20s", help="to tune a product (default: %(default)s)")


def write_product(folder: Path, size: int) -> tuple[Model, Tensor]:
    x, weights = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    model = Model(str(size), folder / "product.onnx", {"x": folder / "x.npy"})
    graph = Graph({"x": x.shape})
    output = graph.node("MatMul", "x", graph.weight(x.shape, weights.tobytes()))
    graph.save(model.path, output, x.shape)
    np.save(model.inputs["x"], x)
    return model, x.astype(np.float64) @ weights


def measure(kerntune: Kerntune, folder: Path, size: int, time: str, *setting: Argument) -> Row:
    model, expected = write_product(folder, size)
    log, artifact = folder / "product.db", folder / "product.ktm"
    remove_log(log)
    kerntune.tune(model, *setting, "--db", log, "--no-packs", "--time", time)
    kerntune.compile(model, artifact, *setting, "--db", log, "--no-packs", "--require-tuned")
    error = worst_error(kerntune.run(model, artifact), [expected])
    if error > TOLERANCE:
        raise BenchError(f"the product of size {size} has a relative error of {error:.1e}")
    profiles = [kerntune.bench(artifact, "--profile") for _ in range(ROUNDS)]
    rate = statistics.median(2 * size**3 / profile["median_ms"] / 1e6 for profile in profiles)
    peak = statistics.median(profile["peak_gflops"] for profile in profiles)
    return {
        "GFLOP/s": f"{rate:.1f}",
        "Peak": f"{peak:.1f}",
        "Of the peak": f"{rate / peak:.1%}",
        "Error": f"{error:.0e}",
    }


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    for target in options.targets:
        for threads in options.threads:
            for size in options.sizes:
                setting: list[Argument] = ["--target", target, "--threads", threads]
                row = measure(kerntune, folder, size, options.time, *setting)
                page.add({"Target": target, "Threads": str(threads), "Size": str(size), **row})
    page.show()
