"""The `embedding` suite: the runtime's size, the time of a load, and what Python adds to a run."""

import argparse
import importlib
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from bench.models.networks import get_model
from bench.models.onnx_writer import save_product
from bench.support.command import Kerntune
from bench.support.process import execute
from bench.support.results import Results
from bench.support.timing import Timer, alternate, time_calls

PACKAGE = Path(__file__).resolve().parents[2] / "python/kerntune"
LEGEND = """\
A load reads the file from a warm cache, checks it, makes a context and frees it all. What Python
adds is a run of a 4x4 product through the package, less one in `kerntune bench`, timed in turns."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--network", default="resnet50", help="to load (default: %(default)s)")


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    native = shutil.copytree(PACKAGE, folder / "kerntune", dirs_exist_ok=True) / "_native"
    execute(["cmake", "--install", Path(kerntune.program).parent, "--strip", "--prefix", native])
    sys.path.insert(0, str(folder))
    package = importlib.import_module("kerntune")
    size = (native / "lib/libkerntune_runtime.so").stat().st_size
    page.add({"What": "The stripped runtime library", "Figure": f"{size / 1000:.0f} kB"})

    large = folder / "large.ktm"
    kerntune.compile(get_model(options.network), large)
    what = f"Loading {options.network}, {large.stat().st_size / 1e6:.0f} MB"
    page.add({"What": what, "Figure": f"{time_calls(partial(package.load, large), 21):.1f} ms"})

    source, small = folder / "small.onnx", folder / "small.ktm"
    save_product(source, 4, 4, 4)
    execute([kerntune.program, "compile", source, "-o", small, "--threads", 1])
    inputs = {name: np.ones((4, 4), np.float32) for name in "ab"}
    timers: dict[str, Timer] = {
        "Python": partial(time_calls, partial(package.load(small).run, inputs)),
        "C": lambda runs: kerntune.bench(small, "--runs", min(runs, 10**5))["median_ms"],
    }
    python, c = alternate(timers, 5).values()
    added = 1000 * (python.median_ms - c.median_ms)
    page.add({"What": "What Python adds to a run", "Figure": f"{added:.1f} µs"})
    page.show()
