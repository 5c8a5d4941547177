"""Drives the `kerntune` program through its public command line."""

import json
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.models.networks import Model
from bench.support.accuracy import Tensor
from bench.support.errors import BenchError
from bench.support.process import Argument, execute, execute_json


@dataclass(frozen=True)
class Compilation:
    seconds: float
    peak_megabytes: float
    schedules: dict[str, int]
    spilling_kernels: int


@dataclass(frozen=True)
class Tuning:
    trials: int
    failed: int
    seconds: float
    predicted_ms: float  # The whole model as `tune` timed it, or else the sum of its kernels.


def input_options(model: Model) -> list[str]:
    return [word for name, path in model.inputs.items() for word in ("--input", f"{name}={path}")]


def model_arguments(model: Model) -> list[Argument]:
    """The file, and its samples' shapes for any dimensions that it leaves open."""
    shapes = (f"{name}={'x'.join(map(str, x.shape))}" for name, x in model.load_inputs().items())
    return [model.path, *(word for shape in shapes for word in ("--shape", shape))]


def remove_log(log: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        log.with_name(log.name + suffix).unlink(missing_ok=True)


class Kerntune:
    """Each method's `options` go to the command as they are: `"--threads", 2`."""

    def __init__(self, program: str) -> None:
        found = shutil.which(program)
        if found is None:
            raise BenchError(f"{program} is not a program; run ./dev build, or pass --kerntune")
        self.program = found

    def version(self) -> str:
        return execute([self.program, "--version"]).strip()

    def tune(self, model: Model, *options: Argument) -> Tuning:
        command = [self.program, "tune", *model_arguments(model), *options]
        reply = execute_json(command, show_progress=True)
        predicted = reply["models"][0]["tuned_ms"] if reply["models"] else reply["estimated_ms"]
        return Tuning(reply["trials"], reply["failed"], reply["seconds"], predicted)

    def run_with_peak_memory(self, *arguments: Argument) -> tuple[Any, float]:
        """A command's result, and its peak memory in megabytes."""
        # A child's peak memory starts at its parent's, so a small parent has to measure it.
        with tempfile.NamedTemporaryFile("r") as kibibytes:
            timer = ["time", "--format=%M", f"--output={kibibytes.name}"]
            reply = execute_json([*timer, self.program, *arguments])
            return reply, int(kibibytes.read()) * 1024 / 1e6

    def compile(self, model: Model, artifact: Path, *options: Argument) -> Compilation:
        start = time.perf_counter()
        reply, megabytes = self.run_with_peak_memory(
            "compile", *model_arguments(model), "-o", artifact, *options
        )
        seconds = time.perf_counter() - start
        return Compilation(seconds, megabytes, reply["schedules"], reply["spilling_kernels"])

    def trials(self, log: Path) -> list[dict[str, Any]]:
        """In the order of their dates."""
        lines = execute([self.program, "db", "export", "--db", log, "-o", "/dev/stdout"])
        return sorted(map(json.loads, lines.splitlines()), key=lambda trial: trial["date_us"])

    def tune_from_empty_log(
        self, model: Model, stem: Path, threads: int, *options: Argument
    ) -> Tuning:
        """Tunes from an empty STEM.db, and compiles STEM.ktm."""
        log = stem.with_suffix(".db")
        setting: list[Argument] = ["--threads", threads, "--db", log, "--no-packs"]
        remove_log(log)
        tuning = self.tune(model, *setting, *options)
        self.compile(model, stem.with_suffix(".ktm"), *setting)
        return tuning

    def bench(self, artifact: Path, *options: Argument) -> Any:
        return execute_json([self.program, "bench", artifact, *options])

    def run(self, model: Model, artifact: Path, *options: Argument) -> list[Tensor]:
        with tempfile.TemporaryDirectory() as folder:
            files = [*input_options(model), "--output-dir", folder]
            execute([self.program, "run", artifact, *files, *options])
            count = len(list(Path(folder).glob("output_*.npy")))
            return [np.load(Path(folder) / f"output_{index}.npy") for index in range(count)]

    def median_ms(self, model: Model, artifact: Path, threads: int, runs: int) -> float:
        options: list[Argument] = [*input_options(model), "--threads", threads, "--runs", runs]
        reply = self.bench(artifact, *options)
        if reply["threads"] != threads:
            raise BenchError(
                f"kerntune ran on {reply['threads']} threads, not {threads}; lower --threads"
            )
        return float(reply["median_ms"])

    def device_median_ms(self, artifact: Path, runs: int) -> float:
        """On a GPU, without the copies to and from it."""
        return float(self.bench(artifact, "--runs", runs)["device_median_ms"])
