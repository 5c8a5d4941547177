"""The `networks` suite: every network, untuned, against its reference on each target."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from bench.accuracy import TOLERANCE, Tensor, worst_error
from bench.command import Kerntune
from bench.errors import BenchError, UnavailableError
from bench.networks import NETWORKS, Model, expected_path, get_model
from bench.options import network_list
from bench.peers import OnnxRuntime
from bench.table import markdown_table

# The others are checked at the default level alone.
LOWER_LEVELS = {"mobilenet_v3_yolo": ["-O0", "-O1", "-O2"]}
# Targets that this machine may be unable to run, and so are only compiled for.
OTHER_TARGETS = {"mobilefacenet": ["llvm -mcpu=haswell", "cuda -arch=sm_80"]}


@dataclass
class Checker:
    kerntune: Kerntune
    folder: Path
    failures: int = 0

    def check(self, model: Model, expected: list[Tensor] | None, *options: str) -> str:
        """A table's cell. Without `expected`, the model is only compiled."""
        print(model.name, *options, file=sys.stderr)
        artifact = self.folder / "network.ktm"
        untuned = ["--db", str(self.folder / "absent.db"), "--no-packs"]
        try:
            self.kerntune.compile(model, artifact, *untuned, *options)
            if expected is None:
                return "compiles"
            error = worst_error(self.kerntune.run(model, artifact), expected)
        except BenchError as failure:
            print(failure, file=sys.stderr)
            self.failures += 1
            return "failed"
        finally:
            artifact.unlink(missing_ok=True)
        self.failures += error > TOLERANCE
        return f"{error:.1e}"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--networks", type=network_list, default=list(NETWORKS), help="default: all")
    add("--targets", default="host,opencl", help="default: %(default)s")


def reference_of(model: Model) -> tuple[str, list[Tensor]]:
    if not expected_path(model.path).exists():
        return OnnxRuntime.name, OnnxRuntime(model, 1).outputs
    with np.load(expected_path(model.path)) as stored:
        return "PyTorch autograd", list(stored.values())


def check_network(checker: Checker, model: Model, targets: list[str]) -> list[dict[str, str]]:
    source, expected = reference_of(model)
    rows = []
    for level in [[], *([option] for option in LOWER_LEVELS.get(model.name, []))]:
        errors = {t: checker.check(model, expected, "--target", t, *level) for t in targets}
        rows.append({"Network": " ".join([model.name, *level]), "Reference": source, **errors})
    rows[0]["Other targets"] = "; ".join(
        f"{target}: {checker.check(model, None, '--target', target)}"
        for target in OTHER_TARGETS.get(model.name, [])
    )
    return rows


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    onnxruntime.set_default_logger_severity(3)  # It warns of each weight listed as an input.
    checker = Checker(kerntune, folder)
    rows = []
    for name in options.networks:
        try:
            rows += check_network(checker, get_model(name), options.targets.split(","))
        except UnavailableError as reason:
            print(f"warning: skipping {name}: {reason}", file=sys.stderr)
            rows.append({"Network": name, "Reference": "skipped"})
    report = f"{markdown_table(rows)}\n\nRelative L2 error of the worst output, untuned.\n"
    (folder / "results.md").write_text(report)
    print(report, end="")
    if checker.failures:
        raise BenchError(f"{checker.failures} failed, or have an error above {TOLERANCE:.0e}")
