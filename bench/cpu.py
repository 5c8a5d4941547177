"""The `cpu` suite: whole networks, untuned and tuned, against ONNX Runtime."""

import argparse
import json
import sys
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from bench import machine
from bench.accuracy import TOLERANCE, worst_error
from bench.command import Compilation, Kerntune, Tuning, remove_log
from bench.errors import BenchError
from bench.networks import Model, get_model
from bench.options import network_list, positive, thread_list
from bench.peers import OnnxRuntime
from bench.process import Argument
from bench.table import markdown_table
from bench.timing import Timer, Timing, alternate

DEFAULT_NETWORKS = "resnet18,resnet50,mobilenet_v2"


@dataclass(frozen=True)
class Result:
    """One network at one thread count. A variant is "untuned" or "tuned"."""

    network: str
    threads: int
    tuning: Tuning | None
    compilations: dict[str, Compilation]  # By variant.
    errors: dict[str, float]  # By variant.
    timings: dict[str, Timing]  # By peer and by variant.

    def speed(self, variant: str) -> float:
        return self.timings[OnnxRuntime.name].median_ms / self.timings[variant].median_ms


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--networks", type=network_list, default=DEFAULT_NETWORKS, help="default: %(default)s")
    add("--threads", type=thread_list, default="1,all", help="default: %(default)s")
    add("--time", default="2m", help="to tune a network at a thread count (default: %(default)s)")
    add("--rounds", type=positive, default=7, help="turns of each engine (default: %(default)s)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--reuse-log", action="store_true", help="compile from the last run's logs; do not tune")
    add("--untuned-only", action="store_true", help="measure only the default schedules")


def measure(
    model: Model, threads: int, options: argparse.Namespace, kerntune: Kerntune, folder: Path
) -> Result:
    case = f"{model.name}-t{threads}"
    common: list[Argument] = ["--threads", threads, "--no-packs"]
    artifacts: dict[str, Path] = {}
    compilations: dict[str, Compilation] = {}

    def compile_variant(variant: str, *lookup: Argument) -> None:
        artifacts[variant] = folder / f"{case}-{variant}.ktm"
        compilations[variant] = kerntune.compile(model, artifacts[variant], *common, *lookup)

    compile_variant("untuned", "--db", folder / "absent.db")
    tuning = None
    if not options.untuned_only:
        log = folder / f"{case}.db"
        if not options.reuse_log:
            remove_log(log)
            tuning = kerntune.tune(model, *common, "--db", log, "--time", options.time)
        elif not log.exists():
            raise BenchError(f"there is no {log} to reuse; run once without --reuse-log")
        compile_variant("tuned", "--db", log, "--require-tuned")

    peer = OnnxRuntime(model, threads)
    errors = {}
    timers: dict[str, Timer] = {peer.name: peer.median_ms}
    for variant, artifact in artifacts.items():
        outputs = kerntune.run(model, artifact, "--threads", threads)
        errors[variant] = worst_error(outputs, peer.outputs)
        timers[variant] = partial(kerntune.median_ms, model, artifact, threads)
    timings = alternate(timers, options.rounds)
    return Result(model.name, threads, tuning, compilations, errors, timings)


def speed_row(result: Result) -> dict[str, str]:
    return {
        "Network": result.network,
        "Threads": str(result.threads),
        **{f"{engine}, ms": str(timing) for engine, timing in result.timings.items()},
        **{f"{variant} speed": f"{result.speed(variant):.2f}x" for variant in result.errors},
        **{f"{variant} error": f"{error:.1e}" for variant, error in result.errors.items()},
    }


def mean_speeds(results: list[Result]) -> dict[str, float]:
    variants = results[0].errors
    return {name: geometric_mean(result.speed(name) for result in results) for name in variants}


def by_threads(results: list[Result]) -> dict[int, list[Result]]:
    counts = sorted({result.threads for result in results})
    return {count: [result for result in results if result.threads == count] for count in counts}


def speed_table(results: list[Result]) -> str:
    rows: list[dict[str, str]] = []
    for threads, group in by_threads(results).items():
        means = {f"{name} speed": f"{speed:.2f}x" for name, speed in mean_speeds(group).items()}
        rows += map(speed_row, group)
        rows.append({"Network": "geometric mean", "Threads": str(threads), **means})
    return markdown_table(rows)


def cost_row(result: Result) -> dict[str, str]:
    row = {"Network": result.network, "Threads": str(result.threads)}
    for variant, compilation in result.compilations.items():
        row[f"{variant} compile"] = (
            f"{compilation.seconds:.2f} s, {compilation.peak_megabytes:.0f} MB"
        )
    if tuning := result.tuning:
        row["Tuning"] = f"{tuning.seconds:.0f} s"
        row["Trials"] = str(tuning.trials)
        row["Failed"] = str(tuning.failed)
        row["Trials/s"] = f"{tuning.trials / tuning.seconds:.1f}"
    return row


def report(setting: dict[str, str], results: list[Result]) -> str:
    legend = (
        "Float32. A time is the median of the rounds ± half their interquartile range. Speed is\n"
        "ONNX Runtime's time over Kerntune's; error is relative L2 against ONNX Runtime's output."
    )
    facts = "\n".join(f"- {name}: {value}" for name, value in setting.items())
    costs = markdown_table([cost_row(result) for result in results])
    return "\n\n".join([speed_table(results), costs, legend, facts]) + "\n"


def save(setting: dict[str, str], results: list[Result], folder: Path) -> None:
    document = {
        "setting": setting,
        "results": [asdict(result) for result in results],
        "mean_speeds": {count: mean_speeds(group) for count, group in by_threads(results).items()},
    }
    (folder / "results.json").write_text(json.dumps(document, indent=2) + "\n")
    (folder / "results.md").write_text(report(setting, results))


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
    setting = {
        "Command": " ".join(["./dev bench", *sys.argv[1:]]),
        "Hardware": machine.describe(),
        "Kerntune": kerntune.version(),
        OnnxRuntime.name: OnnxRuntime.version,
    }
    models = [get_model(name) for name in options.networks]
    results = []
    for threads in options.threads:
        for model in models:
            print(f"{model.name}, --threads {threads}", file=sys.stderr)
            results.append(measure(model, threads, options, kerntune, folder))
            # A full run takes a quarter of an hour: a late failure should not lose the rest.
            save(setting, results, folder)
    print(report(setting, results), end="")
    print(f"wrote {folder / 'results.json'}", file=sys.stderr)
    check_errors(results)
