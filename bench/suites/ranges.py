"""The `ranges` suite: one artifact for all sizes, against ONNX Runtime and against fixed shapes."""

import argparse
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from bench.models.networks import Model, float32_source, get_model
from bench.support.accuracy import TOLERANCE, Tensor, worst_error
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.machine import usable_cores
from bench.support.options import name_list, positive
from bench.support.package import import_package
from bench.support.process import Argument, execute, execute_json
from bench.support.results import Results
from bench.support.timing import Timing, alternate, summarise, wait_until_idle

Inputs = dict[str, Tensor]
CHECKED_LENGTHS = [*range(1, 71), 511, 512]
MEDIAN_LENGTH, LENGTH_SIGMA, REQUESTS = 43, 0.8, 101
MOST_DISTANCE_RATIO = 1.2
LEGEND = f"""\
Times in ms. The stream has {REQUESTS} requests, whose lengths are log-normal with a median of
{MEDIAN_LENGTH} and a sigma of {LENGTH_SIGMA}; both engines are called from Python. The error is the
worst relative L2 against ONNX Runtime at the lengths 1 to 70, 511 and 512. Another order of float
sums moves a quantised model's dynamic roundings, as it does between ONNX Runtime's own levels of
optimisation; so there it is the worst ratio of the two engines' distances from the float model.
Memory is what a run at 512 adds at its peak. "Fixed" was tuned and compiled for that size alone."""


@dataclass(frozen=True)
class Case:
    shape: str  # Of every input, with {} for the size.
    sizes: str
    compared: tuple[int, ...]

    def options(self, model: Model, size: object) -> list[Argument]:
        shape = self.shape.replace("{}", str(size))
        return [word for name in model.inputs for word in ("--shape", f"{name}={shape}")]


CASES = {
    "minilm": Case("1x{}", "1..512", (19, 77, 300)),
    "minilm_int8": Case("1x{}", "1..512", (19, 77, 300)),
    "yolo_640": Case("1x3x{}x{}", "160..1280", (320, 640, 960)),
    "resnet50": Case("{}x3x224x224", "1..16", (1, 3, 8)),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    networks = name_list("network", CASES)
    add("--networks", type=networks, default=",".join(CASES), help="default: %(default)s")
    add("--threads", type=positive, default=usable_cores(), help="default: %(default)s")
    add("--time", default="2m", help="to tune a range (default: %(default)s)")
    add("--fixed-time", default="1m", help="to tune one size (default: %(default)s)")
    add("--rounds", type=positive, default=7, help="turns of each engine (default: %(default)s)")
    add("--reuse-log", action="store_true", help="compile from the last run's logs, if it has any")


def sentence(model: Model, length: int) -> Inputs:
    """The sample's tokens, without its padding, repeated to that length."""
    sample = model.load_inputs()
    kept = sample["attention_mask"][0] == 1
    return {name: np.resize(x[0, kept], (1, length)) for name, x in sample.items()}


def time_streams(
    engines: Mapping[str, Callable[[Inputs], object]], stream: list[Inputs], rounds: int
) -> dict[str, Timing]:
    """The mean time of a request. The first round warms up."""
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(rounds + 1):
        for name, run in engines.items():
            wait_until_idle()
            start = time.perf_counter()
            for request in stream:
                run(request)
            times[name].append(1000 * (time.perf_counter() - start) / len(stream))
    return {name: summarise(values[1:]) for name, values in times.items()}


def open_session(model: onnx.ModelProto | Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


class Suite:
    def __init__(self, options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
        self.options, self.kerntune, self.folder = options, kerntune, folder
        self.package = import_package(kerntune, folder)
        self.page = Results(kerntune, folder, LEGEND, **{"ONNX Runtime": onnxruntime.__version__})

    def build(self, model: Model, size: object, duration: str) -> Path:
        stem = f"{model.name}-{size}-t{self.options.threads}"
        log, artifact = self.folder / f"{stem}.db", self.folder / f"{stem}.ktm"
        setting = [model.path, *CASES[model.name].options(model, size), "--db", log, "--no-packs"]
        setting += ["--threads", self.options.threads]
        if not (self.options.reuse_log and log.exists()):
            remove_log(log)
            execute_json([self.kerntune.program, "tune", *setting, "--time", duration])
        execute([self.kerntune.program, "compile", *setting, "-o", artifact])
        return artifact

    def median_ms(self, artifact: Path, shapes: list[Argument], runs: int) -> float:
        return float(self.kerntune.bench(artifact, *shapes, "--runs", runs)["median_ms"])

    def check_images(self, model: Model, artifact: Path, size: int) -> float:
        shape = [int(x) for x in CASES[model.name].shape.replace("{}", str(size)).split("x")]
        inputs = {name: np.resize(x, shape) for name, x in model.load_inputs().items()}
        opened = onnx.load(model.path)
        for port in (*opened.graph.input, *opened.graph.output):
            port.type.tensor_type.ClearField("shape")
        expected = open_session(opened, self.options.threads).run(None, inputs)
        return worst_error([*self.package.load(artifact).run(inputs).values()], expected)

    def compare_with_fixed(self, model: Model, ranged: Path, size: int) -> None:
        fixed = self.build(model, size, self.options.fixed_time)
        shapes = CASES[model.name].options(model, size)
        if "input" in model.inputs and self.check_images(model, ranged, size) > TOLERANCE:
            raise BenchError(f"{model.name} is wrong at {size}")
        timers = {
            "Fixed": partial(self.median_ms, fixed, []),
            "Range": partial(self.median_ms, ranged, shapes),
        }
        times = alternate(timers, self.options.rounds, turn_ms=200)
        row = {"Network": model.name, "Size": str(size), **{k: str(x) for k, x in times.items()}}
        self.page.add(row | {"Range takes": f"{times['Range'].over(times['Fixed']) - 1:+.0%}"})

    def check_sentences(self, model: Model, own: Any, session: Any) -> str:
        is_quantised = model.name.endswith("int8")
        source = get_model(float32_source(model.name)) if is_quantised else model
        reference, worst = open_session(source.path, self.options.threads), 0.0
        for inputs in (sentence(model, length) for length in CHECKED_LENGTHS):
            right = reference.run(None, inputs)
            unit = worst_error(session.run(None, inputs), right) if is_quantised else 1
            worst = max(worst, worst_error([*own.run(inputs).values()], right) / unit)
        if worst > (MOST_DISTANCE_RATIO if is_quantised else TOLERANCE):
            raise BenchError(f"{model.name} has an error of {worst:.1e}")
        return f"{worst:.2f}x" if is_quantised else f"{worst:.0e}"

    def compare_with_peer(self, model: Model, artifact: Path) -> None:
        threads = self.options.threads
        own, session = self.package.load(artifact), open_session(model.path, threads)
        error = self.check_sentences(model, own, session)
        spread = np.random.default_rng(0).standard_normal(REQUESTS)
        lengths = MEDIAN_LENGTH * np.exp(LENGTH_SIGMA * (spread - np.median(spread)))
        stream = [sentence(model, int(n)) for n in lengths.round().clip(1, 512)]
        engines = {"ONNX Runtime": partial(session.run, None), "Kerntune": own.run}
        times = time_streams(engines, stream, self.options.rounds)
        idle = self.kerntune.run_with_peak_memory("devices", "--target", "host")[1]
        longest = CASES[model.name].options(model, 512)
        megabytes = self.kerntune.run_with_peak_memory("bench", artifact, *longest)[1] - idle
        memory = [sys.executable, "-m", "bench.peers.onnx_runtime_memory", model.name]
        self.page.add(
            {
                "Stream": model.name,
                **{name: str(timing) for name, timing in times.items()},
                "Over ORT": f"{times['ONNX Runtime'].over(times['Kerntune']):.2f}x",
                "Artifact / model": f"{artifact.stat().st_size / model.path.stat().st_size:.2f}",
                "ORT, MB": f"{float(execute([*memory, threads, 512])):.0f}",
                "Kerntune, MB": f"{megabytes:.0f}",
                "Error": error,
            }
        )


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    suite = Suite(options, kerntune, folder)
    for model in map(get_model, options.networks):
        print(model.name, file=sys.stderr)
        case = CASES[model.name]
        ranged = suite.build(model, case.sizes, options.time)
        if "attention_mask" in model.inputs:
            suite.compare_with_peer(model, ranged)
        for size in case.compared:
            suite.compare_with_fixed(model, ranged, size)
    suite.page.show()
