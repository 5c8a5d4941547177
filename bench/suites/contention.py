"""The `contention` suite: two threads, while another process takes half of one of their cores."""

import argparse
import os
from functools import partial
from pathlib import Path

from bench.models.networks import get_model
from bench.support.command import Kerntune
from bench.support.errors import BenchError
from bench.support.options import network_list, positive
from bench.support.process import busy_process
from bench.support.results import Results
from bench.support.timing import Timer, alternate

LEGEND = """\
Untuned, on two threads; times in ms, as the median of the rounds ± half their interquartile range.
The other process never sleeps and is held to one core, so the ideal is 1.5 cores. "Cores" is twice
the median over the rounds of the time alone over the time beside it."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--networks", type=network_list, default="resnet50,resnet18,minilm,mobilenet_v2")
    add("--rounds", type=positive, default=15, help="turns of each (default: %(default)s)")


def beside_a_process(timer: Timer, core: int, runs: int) -> float:
    with busy_process() as process:
        os.sched_setaffinity(process.pid, {core})
        return timer(runs)


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise BenchError("this suite needs two cores")
    os.sched_setaffinity(0, cores)
    page = Results(kerntune, folder, LEGEND)
    for model in map(get_model, options.networks):
        artifact = folder / f"{model.name}.ktm"
        kerntune.compile(model, artifact, "--threads", 2, "--no-packs", "--db", os.devnull)
        alone = partial(kerntune.median_ms, model, artifact, 2)
        timers: dict[str, Timer] = {
            "Alone": alone,
            "Beside it": partial(beside_a_process, alone, cores[1]),
        }
        timings = alternate(timers, options.rounds, turn_ms=300)
        share = 2 * timings["Alone"].over(timings["Beside it"])
        times = {name: str(timing) for name, timing in timings.items()}
        figures = {"Cores": f"{share:.2f}", "Of the ideal": f"{share / 1.5:.0%}"}
        page.add({"Network": model.name, **times, **figures})
    page.show()
