"""The `quantised` suite: int8, 4-bit and float16 models, against ONNX Runtime and OpenVINO on the
same files, against Kerntune's own float32, and against the machine's peaks."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import onnxruntime

from bench.models.networks import QUANTISED_NETWORKS, Model, float32_source, get_model
from bench.models.quantised_products import write_int4_row, write_int8_product
from bench.peers.onnx_runtime import OnnxRuntime
from bench.peers.open_vino import OpenVino
from bench.support.accuracy import (
    QUANTISED_TOLERANCE,
    TOLERANCE,
    Tensor,
    quantised_limit,
    worst_error,
)
from bench.support.command import Kerntune, input_options, remove_log
from bench.support.errors import BenchError
from bench.support.machine import largest_cache_bytes
from bench.support.options import name_list, positive, thread_list
from bench.support.peaks import INSTRUCTIONS, Peaks, best_instruction
from bench.support.process import Argument, execute_json
from bench.support.results import Results, Row
from bench.support.timing import Timer, Timing, alternate

OURS, FLOAT32, PEAK = "Kerntune", "Its float32", "At the peak"
RATIOS = {"Over ORT": OnnxRuntime.name, "Over OpenVINO": OpenVino.name, "Over float32": FLOAT32}
DEFAULT_NETWORKS = "resnet18_int8,resnet50_int8,mobilenet_v2_int8,squeezenet1_1_int8,minilm_int8"
CATS = range(281, 286)  # ImageNet's classes from the tabby to the Egyptian cat.
INT8_ACCURACY_LEVEL = 4  # Of MatMulNBits: its input may be quantised to 8 bits.
LEGEND = """\
Times are in ms: the median of the rounds ± half their interquartile range. A ratio is the median of
the other's time over Kerntune's in each round. The peers use all of this CPU's instructions,
whatever --target is. A network's distance is relative L2 from ONNX Runtime with its optimisations
off, and a product's error is against NumPy. The artifact, and the memory that running it adds at
its peak, are fractions of the float32 model's file. Each peak is measured in every round. The 4-bit
weights' bytes include their scales."""


@dataclass
class Session:
    """A model that Kerntune fails on is noted, and the peers are still measured."""

    options: argparse.Namespace
    kerntune: Kerntune
    folder: Path
    failures: list[str] = field(default_factory=list)

    def with_target(self, target: str) -> "Session":
        return replace(self, options=argparse.Namespace(**vars(self.options) | {"target": target}))

    def build(self, model: Model, threads: int, reuse_log: bool = False) -> Path | None:
        options, log = self.options, self.folder / f"{model.name}-t{threads}.db"
        print(f"{model.name}, --threads {threads}", file=sys.stderr)
        artifact = log.with_suffix(".ktm")
        setting: list[Argument] = ["--target", options.target, "--threads", threads, "--no-packs"]
        setting += ["--db", "/dev/null" if options.untuned_only else log]
        try:
            if options.reuse_log or reuse_log:
                if not log.exists():
                    raise BenchError(f"there is no {log} to reuse; tune it once first")
            elif not options.untuned_only:
                remove_log(log)
                self.kerntune.tune(model, *setting, "--time", options.time)
            self.kerntune.compile(model, artifact, *setting)
        except BenchError as failure:
            print(failure, file=sys.stderr)
            self.failures.append(f"{model.name} with --threads {threads} was not built")
            return None
        return artifact

    def error(self, model: Model, artifact: Path, expected: list[Tensor], limit: float) -> str:
        error = worst_error(self.kerntune.run(model, artifact), expected)
        if error > limit:
            self.failures.append(f"{artifact.stem} is off by {error:.1e}, above {limit:.1e}")
        return f"{error:.1e}"

    def time(
        self, threads: int, others: dict[str, Timer], ours: dict[str, tuple[Model, Path | None]]
    ) -> dict[str, Timing]:
        timers = dict(others)
        for name, (model, artifact) in ours.items():
            if artifact:
                timers[name] = partial(self.kerntune.median_ms, model, artifact, threads)
        return alternate(timers, self.options.rounds, turn_ms=150)


def speeds(timings: dict[str, Timing]) -> dict[str, float]:
    present = {key: name for key, name in RATIOS.items() if name in timings and OURS in timings}
    return {key: timings[name].over(timings[OURS]) for key, name in present.items()}


def speed_cells(timings: dict[str, Timing]) -> Row:
    times = {name: str(timing) for name, timing in timings.items()}
    return times | {heading: f"{speed:.2f}x" for heading, speed in speeds(timings).items()}


def size_cells(kerntune: Kerntune, model: Model, artifact: Path, float32_bytes: int) -> Row:
    idle = kerntune.run_with_peak_memory("devices", "--target", "host")[1]
    busy = kerntune.run_with_peak_memory("bench", artifact, *input_options(model), "--runs", 3)[1]
    sizes = {"Artifact": artifact.stat().st_size, "Memory": 1e6 * (busy - idle)}
    return {heading: f"{size / float32_bytes:.3f}" for heading, size in sizes.items()}


def measure_network(session: Session, name: str, threads: int) -> tuple[dict[str, Timing], Row]:
    """The times, and the cells of its distances and sizes."""
    model, source = get_model(name), get_model(float32_source(name))
    ours = {OURS: (model, artifact := session.build(model, threads))}
    if session.options.float32 != "skip":
        ours[FLOAT32] = source, session.build(source, threads, session.options.float32 == "reuse")
    expected = OnnxRuntime(model, threads, optimised=False).outputs
    peers = OnnxRuntime(model, threads), OpenVino(model, threads)
    distances = {peer.name: worst_error(peer.outputs, expected) for peer in peers}
    cells = {name: f"{distance:.1e}" for name, distance in distances.items()}
    if artifact:
        limit = quantised_limit(distances[OnnxRuntime.name])
        cells[OURS] = session.error(model, artifact, expected, limit)
        cells |= size_cells(session.kerntune, model, artifact, source.path.stat().st_size)
    cells["ONNX file"] = f"{model.path.stat().st_size / source.path.stat().st_size:.3f}"
    return session.time(threads, {peer.name: peer.median_ms for peer in peers}, ours), cells


def networks(session: Session, names: list[str]) -> Iterator[Row]:
    for threads in session.options.threads:
        ratios = []
        for name in names:
            timings, cells = measure_network(session, name, threads)
            ratios.append(speeds(timings))
            yield {"Network": name, "Threads": str(threads), **speed_cells(timings)}
            yield {"Distance and size": name, "Threads": str(threads), **cells}
        complete = [key for key in RATIOS if all(key in each for each in ratios)]
        if len(names) > 1 and complete:
            means = {key: f"{geometric_mean(r[key] for r in ratios):.2f}x" for key in complete}
            yield {"Network": "geometric mean", "Threads": str(threads), **means}


def cat(session: Session) -> Iterator[Row]:
    model = get_model("resnet18_pretrained_int8")
    outputs = {OnnxRuntime.name: OnnxRuntime(model, 1).outputs}
    if artifact := session.build(model, session.options.threads[-1]):
        outputs[OURS] = session.kerntune.run(model, artifact)
    labels = {name: int(scores.argmax()) for name, (scores,) in outputs.items()}
    session.failures += [f"{name} sees no cat" for name in labels if labels[name] not in CATS]
    cells = {name: f"{n}, {'a' if n in CATS else 'no'} cat" for name, n in labels.items()}
    yield {"Class of the cat's photo": model.name, **cells}


def against_peak(
    session: Session, model: Model, expected: Tensor, limit: float, threads: int, peak: Timer
) -> tuple[dict[str, Timing], Row]:
    artifact, peer = session.build(model, threads), OnnxRuntime(model, threads)
    others: dict[str, Timer] = {PEAK: peak, peer.name: peer.median_ms}
    timings = session.time(threads, others, {OURS: (model, artifact)})
    cells = {"Threads": str(threads), **speed_cells(timings)}
    if artifact:
        cells["Of the peak"] = f"{timings[PEAK].over(timings[OURS]):.1%}"
        cells["Error"] = session.error(model, artifact, [expected], limit)
    return timings, cells | {"ORT's error": f"{worst_error(peer.outputs, [expected]):.1e}"}


def int8_product(session: Session) -> Iterator[Row]:
    """A CPU with AMX is measured without it too."""
    options, peaks = session.options, Peaks(session.folder)
    device = execute_json([session.kerntune.program, "devices", "--target", options.target])
    instruction = options.instruction or best_instruction(device["features"])
    model, expected = write_int8_product(session.folder, options.size)
    model = replace(model, name=f"{model.name}-{instruction}")
    for threads in options.threads:
        peak = peaks.multiply_adds(options.size**3, instruction, threads)
        timings, cells = against_peak(session, model, expected, 0, threads, peak)
        rate = f"{options.size**3 / timings[PEAK].median_ms / 1e6:.0f}"
        what = f"{options.size} cubed, {instruction}"
        yield {"Int8 product": what, **cells, "Peak, G multiply-adds/s": rate}
    if "amx-int8" in device["features"] and not options.instruction:
        yield from int8_product(session.with_target(device["target"].replace("+amx", "-amx")))


def int4_row(session: Session) -> Iterator[Row]:
    options, peaks = session.options, Peaks(session.folder)
    for block, level in itertools.product(options.blocks, options.accuracy_levels):
        model, expected, size = write_int4_row(session.folder, options.megabytes, block, level)
        limit = QUANTISED_TOLERANCE if level == INT8_ACCURACY_LEVEL else TOLERANCE
        for threads in options.threads:
            peak = peaks.reading(size, threads)
            timings, cells = against_peak(session, model, expected, limit, threads, peak)
            rate = f"{size / timings[PEAK].median_ms / 1e6:.1f}"
            what = f"{size / 1e6:.0f} MB, block {block}, level {level}"
            yield {"One row, 4-bit weights": what, **cells, "Peak, GB/s": rate}


PARTS: dict[str, Callable[[Session], Iterator[Row]]] = {
    "networks": lambda session: networks(session, session.options.networks),
    "int4": lambda session: networks(session, ["vit_small_int4"]),
    "float16": lambda session: networks(session, ["resnet50_float16"]),
    "cat": cat,
    "product": int8_product,
    "row": int4_row,
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add, usual = parser.add_argument, "default: %(default)s"
    add("--parts", type=name_list("part", PARTS), default=",".join(PARTS), help=usual)
    add(
        "--networks",
        type=name_list("network", QUANTISED_NETWORKS),
        default=DEFAULT_NETWORKS,
        help=usual,
    )
    add("--threads", type=thread_list, default="1,all", help=usual)
    add("--target", default="host", help=f"one that this CPU can run ({usual})")
    add("--time", default="1m", help=f"to tune a model at a thread count ({usual})")
    add("--rounds", type=positive, default=15, help=f"turns of each engine ({usual})")
    float32 = "build it as the others, reuse the last run's logs, or leave it out"
    add("--float32", choices=["same", "reuse", "skip"], default="same", help=f"{float32} ({usual})")
    add("--size", type=positive, default=1024, help=f"of the int8 product ({usual})")
    add("--instruction", choices=INSTRUCTIONS, help="for its peak (default: the target's fastest)")
    megabytes = min(max(128, 8 * largest_cache_bytes() // 10**6), 1500)  # ONNX's limit is 2 GB.
    add("--megabytes", type=positive, default=megabytes, help=f"of the row's weights ({usual})")
    add(
        "--blocks",
        type=int,
        choices=[16, 32, 64, 128, 256],
        nargs="+",
        default=[32, 128],
        help=usual,
    )
    add("--accuracy-levels", type=int, choices=[0, 4], nargs="+", default=[0, 4], help=usual)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--reuse-log", action="store_true", help="compile from the last run's logs; do not tune")
    add("--untuned-only", action="store_true", help="measure only the default schedules")


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    onnxruntime.set_default_logger_severity(3)  # It warns of each float16 node that it cannot fold.
    versions = {OnnxRuntime.name: OnnxRuntime.version, OpenVino.name: OpenVino.version}
    page, session = (
        Results(kerntune, folder, LEGEND, **versions),
        Session(options, kerntune, folder),
    )
    for part in options.parts:
        for row in PARTS[part](session):
            page.add(row)
    page.show()
    if session.failures:
        raise BenchError("; ".join(session.failures))
