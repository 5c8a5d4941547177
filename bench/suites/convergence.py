"""The `convergence` suite: a short tuning against a long one, and one beside a busy process."""

import argparse
from functools import partial
from pathlib import Path

from bench.models.networks import Model, get_model
from bench.support.command import Kerntune
from bench.support.errors import BenchError
from bench.support.options import network_list, positive
from bench.support.process import busy_process
from bench.support.results import Results
from bench.support.timing import Timer, alternate

LEGEND = """\
One thread; times in ms, as the median of the rounds ± half their interquartile range. Each tuning
starts from an empty log. The long one has the thorough preset: it never stops early, and a quarter
of its candidates are random. The comparison with it is the median of the rounds' ratios."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--networks", type=network_list, default="resnet50,mobilenet_v2")
    add("--time", default="60s", help="of the short tunings (default: %(default)s)")
    add("--long-time", default="15m", help="default: %(default)s")
    add("--rounds", type=positive, default=41, help="turns of each model (default: %(default)s)")
    add("--reuse-long", action="store_true", help="keep the last run's long tunings")


def tune(
    options: argparse.Namespace, kerntune: Kerntune, model: Model, folder: Path
) -> dict[str, Path]:
    """Each tuning's log, with its artifact beside it."""
    logs = {name: folder / f"{model.name}-{name}.db" for name in ("long", "short", "busy", "none")}

    def compile_only(log: Path) -> None:
        kerntune.compile(model, log.with_suffix(".ktm"), "--threads", 1, "--no-packs", "--db", log)

    compile_only(logs["none"])
    if not options.reuse_long:
        long = ["--preset", "thorough", "--time", options.long_time]
        kerntune.tune_from_empty_log(model, logs["long"], 1, *long)
    elif logs["long"].exists():
        compile_only(logs["long"])
    else:
        raise BenchError(f"there is no {logs['long']} to reuse; run once without --reuse-long")
    kerntune.tune_from_empty_log(model, logs["short"], 1, "--time", options.time)
    with busy_process():
        kerntune.tune_from_empty_log(model, logs["busy"], 1, "--time", options.time)
    return logs


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    for model in map(get_model, options.networks):
        logs = tune(options, kerntune, model, folder)
        timers: dict[str, Timer] = {
            name: partial(kerntune.median_ms, model, log.with_suffix(".ktm"), 1)
            for name, log in logs.items()
        }
        timings = alternate(timers, options.rounds, turn_ms=100)
        for name, log in logs.items():
            trials = kerntune.trials(log) if log.exists() else []
            row = {
                "Network": model.name,
                "Tuning": name,
                "Trials": str(sum(not trial["confirmed"] for trial in trials)),
                "Time": str(timings[name]),
                "Against long": f"{timings[name].over(timings['long']) - 1:+.1%}",
            }
            page.add(row)
    page.show()
