"""The `convergence` suite: a short tuning against a long one, and one beside a busy process."""

import argparse
import contextlib
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.command import Kerntune
from bench.networks import get_model
from bench.options import network_list, positive
from bench.results import Results
from bench.timing import Timer, alternate

LEGEND = """\
One thread; times in ms, as the median of the rounds ± half their interquartile range. Each tuning
starts from an empty log. The long one has the thorough preset: it never stops early, and a quarter
of its candidates are random. "Predicted" is what `tune` printed against what `bench` measures."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--networks", type=network_list, default="resnet50,mobilenet_v2")
    add("--time", default="60s", help="of the short tunings (default: %(default)s)")
    add("--long-time", default="15m", help="default: %(default)s")
    add("--rounds", type=positive, default=11, help="turns of each model (default: %(default)s)")


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen(["sha256sum", "/dev/zero"]) as process:
        try:
            yield
        finally:
            process.kill()


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    for model in map(get_model, options.networks):
        stems = {name: folder / f"{model.name}-{name}" for name in ("long", "short", "busy")}
        long = ["--preset", "thorough", "--time", options.long_time]
        tunings = {"long": kerntune.tune_afresh(model, stems["long"], 1, *long)}
        tunings["short"] = kerntune.tune_afresh(model, stems["short"], 1, "--time", options.time)
        with busy_process():
            tunings["busy"] = kerntune.tune_afresh(model, stems["busy"], 1, "--time", options.time)
        timers: dict[str, Timer] = {
            name: partial(kerntune.median_ms, model, stem.with_suffix(".ktm"), 1)
            for name, stem in stems.items()
        }
        timings = alternate(timers, options.rounds)
        for name, tuning in tunings.items():
            measured = timings[name].median_ms
            row = {
                "Network": model.name,
                "Tuning": f"{name}, {tuning.seconds:.0f} s",
                "Trials": str(tuning.trials),
                "Time": str(timings[name]),
                "Against long": f"{measured / timings['long'].median_ms - 1:+.1%}",
                "Predicted": f"{tuning.predicted_ms / measured - 1:+.1%}",
            }
            page.add(row)
    page.show()
