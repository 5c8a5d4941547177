"""The `networks` suite: every network, untuned, against its reference on each target."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from bench.models.networks import NETWORKS, QUANTISED_NETWORKS, Model, expected_path, get_model
from bench.peers.onnx_runtime import OnnxRuntime
from bench.support.accuracy import TOLERANCE, Tensor, quantised_limit, worst_error
from bench.support.command import Kerntune
from bench.support.emulator import arm_command
from bench.support.errors import BenchError, UnavailableError
from bench.support.options import name_list
from bench.support.results import Results, Row

EVERY_NETWORK = [*NETWORKS, *QUANTISED_NETWORKS]
# The others are checked at the default level alone.
LOWER_LEVELS = {"mobilenet_v3_yolo": ["-O0", "-O1", "-O2"]}
# Targets that this machine may be unable to run, and so are only compiled for.
OTHER_TARGETS = {"mobilefacenet": ["llvm -mcpu=haswell", "cuda -arch=sm_80"]}
# Targets that are run under QEMU, with their levels.
ARM_TARGETS = {
    "mobilenet_v3_small": ("rk3399", ["-O0", "-O1", "-O2", "-O3"]),
    "mobilenet_v2_training": ("llvm -mtriple=arm64-linux-android", ["-O3"]),
}


@dataclass
class Checker:
    kerntune: Kerntune
    folder: Path
    failures: int = 0

    def check(
        self, model: Model, expected: list[Tensor] | None, *options: str, runner: str | None = None
    ) -> str:
        """A table's cell. Without `expected`, the model is only compiled."""
        print(model.name, *options, file=sys.stderr)
        artifact = self.folder / "network.ktm"
        untuned = ["--db", "/dev/null", "--no-packs"]
        try:
            self.kerntune.compile(model, artifact, *untuned, *options)
            if expected is None:
                return "compiles"
            remote = ["--runner", runner] if runner else []
            error = worst_error(self.kerntune.run(model, artifact, *remote), expected)
        except BenchError as failure:
            print(failure, file=sys.stderr)
            self.failures += 1
            return "failed"
        finally:
            artifact.unlink(missing_ok=True)
        limit = TOLERANCE
        if model.name in QUANTISED_NETWORKS:
            limit = quantised_limit(worst_error(OnnxRuntime(model, 1).outputs, expected))
        self.failures += error > limit
        return f"{error:.1e}"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--networks",
        type=name_list("network", EVERY_NETWORK),
        default=EVERY_NETWORK,
        help="default: all",
    )
    add("--targets", default="host,opencl", help="default: %(default)s")


def reference_of(model: Model) -> tuple[str, list[Tensor]]:
    if not expected_path(model.path).exists():
        return OnnxRuntime.name, OnnxRuntime(model, 1, optimised=model.name in NETWORKS).outputs
    with np.load(expected_path(model.path)) as stored:
        return "PyTorch autograd", list(stored.values())


def check_network(checker: Checker, model: Model, targets: list[str]) -> list[Row]:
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


def check_on_arm(checker: Checker, model: Model) -> Iterator[Row]:
    target, levels = ARM_TARGETS[model.name]
    runner = arm_command(Path(checker.kerntune.program).parent)
    if not runner:
        raise UnavailableError("there is no worker for AArch64; run ./dev cross")
    expected = reference_of(model)[1]
    for level in levels:
        with tempfile.TemporaryDirectory() as dump:
            options = ["--target", target, level, "--dump", dump]
            error = checker.check(model, expected, *options, runner=runner)
            fmas = sum(path.read_text().count("fmla\tv") for path in Path(dump).glob("*.s"))
        name = f"{model.name} {level}"
        yield {"Under QEMU": name, "Target": target, "Error": error, "Vector FMAs": str(fmas)}


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    onnxruntime.set_default_logger_severity(3)  # It warns of each weight listed as an input.
    checker = Checker(kerntune, folder)
    page = Results(kerntune, folder, "Relative L2 error of the worst output, untuned.")
    for name in options.networks:
        try:
            for row in check_network(checker, get_model(name), options.targets.split(",")):
                page.add(row)
            for row in check_on_arm(checker, get_model(name)) if name in ARM_TARGETS else []:
                page.add(row)
        except UnavailableError as reason:
            print(f"warning: skipping {name}: {reason}", file=sys.stderr)
            page.add({"Skipped": name, "Reason": str(reason)})
    page.show()
    if checker.failures:
        raise BenchError(f"{checker.failures} failed, or have too large an error")
