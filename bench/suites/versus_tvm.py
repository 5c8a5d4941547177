"""The `tvm` suite: seconds of Kerntune against minutes of TVM's MetaSchedule, on single layers."""

import argparse
import importlib
import importlib.metadata
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from bench.models.layers import LAYERS, write_layer
from bench.support.command import Kerntune
from bench.support.errors import BenchError
from bench.support.machine import usable_cores
from bench.support.options import positive
from bench.support.process import execute
from bench.support.results import Results
from bench.support.timing import Timer, alternate

# Seconds of tuning, and a candidate's time in milliseconds.
Timeline = list[tuple[float, float]]

LEGEND = """\
Both tune the same layer, with channels last and constant weights, on all cores, from nothing. Their
best kernels are then timed in turns: ms, the median of the rounds ± half their interquartile range.
MetaSchedule has its default settings. plot.svg has the times that each tuner saw."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--layers", nargs="+", choices=LAYERS, default=list(LAYERS)[:4])
    add("--seconds", type=positive, default=10, help="for Kerntune (default: %(default)s)")
    add("--tvm-seconds", type=positive, default=300, help="default: %(default)s")
    add("--rounds", type=positive, default=5, help="turns of each kernel (default: %(default)s)")


def peer_command(layer: str, folder: Path) -> list[str]:
    threads = str(usable_cores())
    program = [sys.executable, "-m", "bench.peers.metaschedule"]
    return ["env", f"TVM_NUM_THREADS={threads}", *program, layer, str(folder), threads]


def tune_peer(layer: str, folder: Path, seconds: int) -> Timeline:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    start, command, transcript = time.time(), peer_command(layer, folder), folder / "output"
    with transcript.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        process.wait(seconds)
        raise BenchError(f"MetaSchedule ended early on {layer}; see {transcript}")
    except subprocess.TimeoutExpired:
        pass
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    lines = (line.split() for line in (folder / "timeline").read_text().splitlines())
    return [(float(date) - start, float(ms)) for date, ms in lines]


def time_peer(layer: str, folder: Path, runs: int) -> float:
    return float(execute([*peer_command(layer, folder), runs]).split()[-1])


def plot(timelines: dict[str, dict[str, Timeline]], path: Path) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams["svg.fonttype"] = "none"
    size = (2.6 * len(timelines), 2.8)
    figure, panels = pyplot.subplots(1, len(timelines), figsize=size, squeeze=False)
    for panel, (layer, tuners) in zip(panels[0], timelines.items(), strict=True):
        for tuner, timeline in tuners.items():
            seconds, times = zip(*timeline, strict=True)
            best = dict(zip(seconds, itertools.accumulate(times, min), strict=True))
            panel.step(best.keys(), best.values(), where="post", label=tuner)
        panel.set(title=layer, xscale="log", xlabel="Tuning time, s", ylim=(0, None))
        panel.minorticks_off()
    panels[0][0].set_ylabel("Best time, ms")
    panels[0][0].legend()
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND, TVM=importlib.metadata.version("apache-tvm"))
    timelines, threads = {}, usable_cores()
    for layer in options.layers:
        model, stem = write_layer(layer, folder), folder / layer
        theirs = tune_peer(layer, stem, options.tvm_seconds)
        start = time.time()
        tuning = kerntune.tune_from_empty_log(model, stem, threads, "--time", options.seconds)
        ours = [
            (trial["date_us"] / 1e6 - start, median(trial["samples_ns"]) / 1e6)
            for trial in kerntune.trials(stem.with_suffix(".db"))
            if trial["confirmed"]
        ]
        timelines[layer] = {"Kerntune": ours, "MetaSchedule": theirs}
        timers: dict[str, Timer] = {
            "Kerntune": partial(kerntune.median_ms, model, stem.with_suffix(".ktm"), threads),
            "MetaSchedule": partial(time_peer, layer, stem),
        }
        mine, peers = alternate(timers, options.rounds).values()
        row = {
            "Layer": layer,
            "Kerntune": str(mine),
            "Its tuning": f"{tuning.trials} trials, {tuning.seconds:.1f} s",
            "MetaSchedule": str(peers),
            "TVM's tuning": f"{len(theirs)} trials, {options.tvm_seconds} s",
            "Ratio": f"{peers.over(mine):.2f}x",
        }
        page.add(row)
        plot(timelines, folder / "plot.svg")
    page.show()
