"""The `cpu` suite: whole networks, untuned and tuned, against ONNX Runtime and OpenVINO."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from bench.models.networks import Model, get_model
from bench.peers.onnx_runtime import OnnxRuntime
from bench.peers.open_vino import OpenVino
from bench.support.accuracy import TOLERANCE, worst_error
from bench.support.command import Compilation, Kerntune, Tuning, input_options, remove_log
from bench.support.errors import BenchError
from bench.support.options import network_list, positive, thread_list
from bench.support.peaks import Peaks
from bench.support.process import Argument, execute
from bench.support.results import Results, Row
from bench.support.timing import Timer, Timing, alternate

DEFAULT_NETWORKS = (
    "resnet18,resnet50,mobilenet_v2,mobilenet_v3_small,efficientnet_b0,squeezenet1_1,"
    "mobilefacenet,minilm,bert_base,whisper_tiny_encoder,vit_small,yolo_640"
)
PROFILES = 7
LEGEND = """\
Float32; times in ms. A time is the median of the rounds ± half their interquartile range. A
ratio is the median of the peer's time over Kerntune's in each round. The floor is that of
`kerntune bench --profile`, and "Over floor" the median of the time over the floor in each of
several such runs. With threads, it is given for each time that a cache line was seen to take
between their cores. "Of the peak" counts the workloads' own multiply-adds, in the same runs.
The error is relative L2 against ONNX Runtime, the worse of tuned and untuned. Memory is what
running the network adds, at its peak, to a process that has the engine's libraries loaded.
"Predicted" is the latency that `tune` printed against the `bench` that follows it, and "Later"
against the rounds."""


@dataclass(frozen=True)
class Profile:
    floor_ms: float
    over_floor: float
    of_peak: float
    transfer_ns: float  # 0 on one thread.


@dataclass(frozen=True)
class Result:
    """One network at one thread count. A variant is "untuned" or "tuned"."""

    network: str
    threads: int
    tuning: Tuning | None
    next_ms: float  # From `kerntune bench`, straight after tuning and compiling.
    compilations: dict[str, Compilation]  # By variant.
    errors: dict[str, float]  # By variant.
    timings: dict[str, Timing]  # By peer and by variant.
    profiles: list[Profile]
    megabytes: dict[str, float]  # Of ONNX Runtime, and by variant.

    def speeds(self) -> dict[str, float]:
        pairs = {
            "Untuned / ORT": ("untuned", OnnxRuntime.name),
            "Tuned / ORT": ("tuned", OnnxRuntime.name),
            "Tuned / OpenVINO": ("tuned", OpenVino.name),
            "Tuned / baseline": ("tuned", "baseline"),
        }
        return {
            heading: self.timings[peer].over(self.timings[variant])
            for heading, (variant, peer) in pairs.items()
            if variant in self.timings and peer in self.timings
        }


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--networks", type=network_list, default=DEFAULT_NETWORKS, help="default: %(default)s")
    add("--threads", type=thread_list, default="1,all", help="default: %(default)s")
    add("--time", default="1m", help="to tune a network at a thread count (default: %(default)s)")
    add("--rounds", type=positive, default=15, help="turns of each engine (default: %(default)s)")
    add("--strict", action="store_true", help="tune and compile with --strict")
    add(
        "--baseline",
        metavar="PROGRAM",
        help="another build to tune and time as well; later runs reuse its artifacts",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--reuse-log", action="store_true", help="compile from the last run's logs; do not tune")
    add("--untuned-only", action="store_true", help="measure only the default schedules")


def baseline_timer(model: Model, threads: int, options: argparse.Namespace, stem: Path) -> Timer:
    baseline, artifact = Kerntune(options.baseline), stem.with_suffix(".ktm")
    if not artifact.exists():
        baseline.tune_from_empty_log(model, stem, threads, "--time", options.time)
    return partial(baseline.median_ms, model, artifact, threads)


def take_profile(kerntune: Kerntune, peaks: Peaks, artifact: Path, threads: int) -> Profile:
    profile = kerntune.bench(artifact, "--profile")
    flops = sum(kernel["flops"] * kernel["count"] for kernel in profile["kernels"])
    return Profile(
        profile["floor_ms"],
        profile["median_ms"] / profile["floor_ms"],
        flops / profile["median_ms"] / profile["peak_gflops"] / 1e6,
        peaks.transfer_ns(threads) if threads > 1 else 0,
    )


def over_floor_text(profiles: list[Profile]) -> str:
    """A virtual machine's cores may share a cache at one moment and not at the next."""
    nearest = min(profile.transfer_ns for profile in profiles)
    groups = [
        [p for p in profiles if (p.transfer_ns > 2 * nearest) == far] for far in (False, True)
    ]
    return ", ".join(
        f"{median(p.over_floor for p in group):.2f}x"
        + (f" at {median(p.transfer_ns for p in group):.0f} ns" if nearest else "")
        for group in groups
        if group
    )


def measure(
    model: Model, threads: int, options: argparse.Namespace, kerntune: Kerntune, folder: Path
) -> Result:
    case = f"{model.name}-t{threads}"
    common: list[Argument] = ["--threads", threads, "--no-packs"]
    if options.strict:
        common.append("--strict")
    artifacts: dict[str, Path] = {}
    compilations: dict[str, Compilation] = {}

    def compile_variant(variant: str, *lookup: Argument) -> None:
        artifacts[variant] = folder / f"{case}-{variant}.ktm"
        compilations[variant] = kerntune.compile(model, artifacts[variant], *common, *lookup)

    compile_variant("untuned", "--db", "/dev/null")
    tuning = None
    if not options.untuned_only:
        log = folder / f"{case}.db"
        if not options.reuse_log:
            remove_log(log)
            tuning = kerntune.tune(model, *common, "--db", log, "--time", options.time)
        elif not log.exists():
            raise BenchError(f"there is no {log} to reuse; run once without --reuse-log")
        compile_variant("tuned", "--db", log, "--require-tuned")
    best = [*artifacts.values()][-1]
    next_ms = kerntune.bench(best, *input_options(model))["median_ms"]

    reference = OnnxRuntime(model, threads)
    peers = (reference, OpenVino(model, threads))
    timers: dict[str, Timer] = {peer.name: peer.median_ms for peer in peers}
    if options.baseline:
        timers["baseline"] = baseline_timer(model, threads, options, folder / f"{case}-baseline")
    memory_command = [
        sys.executable,
        "-m",
        "bench.peers.onnx_runtime_memory",
        model.name,
        str(threads),
    ]
    megabytes, errors = {reference.name: float(execute(memory_command))}, {}
    idle = kerntune.run_with_peak_memory("devices", "--target", "host")[1]
    for variant, artifact in artifacts.items():
        outputs = kerntune.run(model, artifact, "--threads", threads)
        errors[variant] = worst_error(outputs, reference.outputs)
        timers[variant] = partial(kerntune.median_ms, model, artifact, threads)
        megabytes[variant] = kerntune.run_with_peak_memory("bench", artifact, "--runs", 3)[1] - idle
    peaks = Peaks(folder)
    profiles = [take_profile(kerntune, peaks, best, threads) for _ in range(PROFILES)]
    timings = alternate(timers, options.rounds, turn_ms=150)
    return Result(
        model.name,
        threads,
        tuning,
        next_ms,
        compilations,
        errors,
        timings,
        profiles,
        megabytes,
    )


def speed_row(result: Result) -> Row:
    return {
        **{engine[0].upper() + engine[1:]: str(time) for engine, time in result.timings.items()},
        "Floor": f"{median(profile.floor_ms for profile in result.profiles):.2f}",
        "Over floor": over_floor_text(result.profiles),
        "Of the peak": f"{median(profile.of_peak for profile in result.profiles):.0%}",
        **{heading: f"{speed:.2f}x" for heading, speed in result.speeds().items()},
        "Error": f"{max(result.errors.values()):.0e}",
    }


def cost_row(result: Result) -> Row:
    row = {}
    if tuning := result.tuning:
        row["Tuning"] = f"{tuning.seconds:.0f} s"
        row["Trials/s"] = f"{tuning.trials / tuning.seconds:.0f}"
        row["Failed"] = str(tuning.failed)
        row["Predicted"] = f"{tuning.predicted_ms / result.next_ms - 1:+.1%}"
        row["Later"] = f"{tuning.predicted_ms / result.timings['tuned'].median_ms - 1:+.1%}"
    slowest = max(result.compilations.values(), key=lambda compilation: compilation.seconds)
    row["Compile"] = f"{slowest.seconds:.1f} s, {slowest.peak_megabytes:.0f} MB"
    return row | {f"{name}, MB": f"{size:.0f}" for name, size in result.megabytes.items()}


def tabulate(results: list[Result], cells: Callable[[Result], Row]) -> list[Row]:
    return [{"Network": r.network, "Threads": str(r.threads), **cells(r)} for r in results]


def speed_table(results: list[Result]) -> list[Row]:
    rows = []
    for threads in sorted({result.threads for result in results}):
        group = [result for result in results if result.threads == threads]
        speeds = [result.speeds() for result in group]
        means = {key: f"{geometric_mean(each[key] for each in speeds):.2f}x" for key in speeds[0]}
        rows += tabulate(group, speed_row)
        rows.append({"Network": "geometric mean", "Threads": str(threads), **means})
    return rows


def check_errors(results: list[Result]) -> None:
    wrong = [
        f"{result.network} {variant} with --threads {result.threads} ({error:.1e})"
        for result in results
        for variant, error in result.errors.items()
        if error > TOLERANCE
    ]
    if wrong:
        raise BenchError(f"relative error above {TOLERANCE:.0e}: {'; '.join(wrong)}")


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    versions = {OnnxRuntime.name: OnnxRuntime.version, OpenVino.name: OpenVino.version}
    page = Results(kerntune, folder, LEGEND, **versions)
    models = [get_model(name) for name in options.networks]
    results = []
    for threads in options.threads:
        for model in models:
            print(f"{model.name}, --threads {threads}", file=sys.stderr)
            results.append(measure(model, threads, options, kerntune, folder))
            page.save([speed_table(results), tabulate(results, cost_row)])
            document = {"setting": page.setting, "results": [*map(asdict, results)]}
            (folder / "results.json").write_text(json.dumps(document, indent=2) + "\n")
    page.show()
    check_errors(results)
