"""The `large` suite: tuning models whose one run takes a large part of a second."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.models.onnx_writer import Graph
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.options import positive
from bench.support.process import Argument
from bench.support.results import Results

LEGEND = """\
Each model is tuned on all cores, from an empty log, for the time of so many untuned runs. Memory is
the sum of the peaks of the command's processes."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=positive, default=60, help="default: %(default)s")


def random_weight(graph: Graph, *shape: int) -> str:
    values = np.random.default_rng(0).standard_normal(shape, np.float32) / 16
    return graph.weight(shape, values.tobytes())


def write_product(path: Path) -> None:
    shape = (4096, 4096)
    graph = Graph({"x": shape})
    graph.save(path, graph.node("MatMul", "x", random_weight(graph, *shape)), shape)


def write_convolutions(path: Path) -> None:
    shape, x = (1, 32, 2048, 2048), "x"
    graph = Graph({x: shape})
    for _ in range(4):
        weight = random_weight(graph, 32, 32, 3, 3)
        x = graph.node("Relu", graph.node("Conv", x, weight, pads=[1] * 4))
    graph.save(path, x, shape)


MODELS: dict[str, Callable[[Path], None]] = {
    "MatMul of 4096 cubed": write_product,
    "Four 3x3 Conv, 32x2048x2048": write_convolutions,
}


def peak_kibibytes(process: int) -> int:
    """Of a process and of its living descendants."""
    folder = Path(f"/proc/{process}")
    try:
        status = folder.joinpath("status").read_text()
        children = " ".join(path.read_text() for path in folder.glob("task/*/children"))
    except OSError:  # It has just ended.
        return 0
    own = status.partition("VmHWM:")[2].split()[:1]
    return sum(map(int, own)) + sum(peak_kibibytes(int(child)) for child in children.split())


def run_measuring_memory(kerntune: Kerntune, *arguments: Argument) -> tuple[Any, float]:
    """A command's result, and the megabytes of it and of its workers."""
    command = [kerntune.program, *map(str, arguments), "--json"]
    kibibytes = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            kibibytes = max(kibibytes, peak_kibibytes(process.pid))
            time.sleep(0.05)
        reply = process.communicate()[0]
    if process.returncode != 0:
        raise BenchError(f"`kerntune {arguments[0]}` ended with status {process.returncode}")
    return json.loads(reply), kibibytes * 1024 / 1e6


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    model, log, artifact = (folder / f"model.{suffix}" for suffix in ("onnx", "db", "ktm"))
    for name, write in MODELS.items():
        write(model)
        remove_log(log)
        kerntune.run_with_peak_memory(
            "compile", model, "--no-packs", "--db", "/dev/null", "-o", artifact
        )
        timed, bench_megabytes = run_measuring_memory(kerntune, "bench", artifact, "--runs", 9)
        limit = f"{options.runs * timed['median_ms'] / 1000:.1f}s"
        tuned, megabytes = run_measuring_memory(
            kerntune, "tune", model, "--no-packs", "--db", log, "--time", limit
        )
        row = {
            "Model": name,
            "A run, ms": f"{timed['median_ms']:.0f}",
            "--time": limit,
            "Took": f"{tuned['seconds']:.1f} s",
            "Trials": str(tuned["trials"]),
            "bench, MB": f"{bench_megabytes:.0f}",
            "tune, MB": f"{megabytes:.0f}",
        }
        page.add(row)
    page.show()
