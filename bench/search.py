"""The `search` suite: the trials that the search needs, against random search and without each of
its parts."""

import argparse
import itertools
import json
import math
import random
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from bench.command import Kerntune, remove_log
from bench.layers import LAYERS, write_layer
from bench.networks import Model
from bench.options import positive
from bench.process import Argument
from bench.results import Results

Trials = list[dict[str, Any]]

NEAR = 1.03
SHUFFLES = 101
WARM = "Warm log"
VARIANTS: dict[str, dict[str, bool]] = {
    "Guided": {},
    WARM: {},
    "No analytic start": {"analytic_start": False},
    "No learning": {"learning": False},
    "No descent": {"descent": False},
}
LEGEND = """\
A schedule's time is the median of all its measurements in all runs, each relative to the default
beside it; the best known was measured at least three times. The first table gives the trials until
one is within 3% of that, as the median over the seeds. Random search replays one long run in 101
orders. The default counts only with the analytic start, since it is that model's pick. The second
table gives how far the best so far is behind, as the geometric mean over layers and seeds. Each
run starts from nothing, but "Warm log", whose log holds a tuning of each other layer."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--layers", nargs="+", choices=LAYERS, default=list(LAYERS))
    add("--seeds", type=positive, default=5, help="default: %(default)s")
    add("--trials", type=positive, default=200, help="in a guided run (default: %(default)s)")
    add("--random-trials", type=positive, default=1000, help="default: %(default)s")


def record(kerntune: Kerntune, model: Model, preset: dict[str, Any], *options: Argument) -> Trials:
    log, file = model.path.with_suffix(".db"), model.path.with_suffix(".json")
    file.write_text(json.dumps({"patience": 0, "rehearsal": 0, **preset}))
    remove_log(log)
    kerntune.tune(model, "--threads", 1, "--no-packs", "--db", log, "--preset", file, *options)
    return kerntune.trials(log)


def distances(runs: list[Trials]) -> dict[str, float]:
    """Each schedule's time over the best known."""
    ratios = defaultdict(list)
    for trial in (trial for trials in runs for trial in trials if trial["baseline_ns"]):
        ratios[trial["schedule"]].append(median(trial["samples_ns"]) / trial["baseline_ns"])
    best = min(median(values) for values in ratios.values() if len(values) >= 3)
    return {schedule: median(values) / best for schedule, values in ratios.items()}


def trace(trials: Trials, distance: dict[str, float], with_default: bool) -> list[float]:
    """The distance of each candidate. The log keeps no order in a batch, so its best comes last."""
    tried = [t for t in trials if not t["confirmed"] and (with_default or not t["default"])]
    pairs = [(t["date_us"], -distance.get(t["schedule"], math.inf)) for t in tried]
    return [-negated for _, negated in sorted(pairs)]


def needed(traces: list[list[float]]) -> str:
    hits = (next((n for n, d in enumerate(t, 1) if d <= NEAR), math.inf) for t in traces)
    middle = median(hits)
    return f"{middle:.0f}" if middle < math.inf else f">{len(traces[0])}"


def measure(
    options: argparse.Namespace, kerntune: Kerntune, model: Model, others: list[Path]
) -> dict[str, list[list[float]]]:
    runs: dict[str, list[Trials]] = defaultdict(list)
    for seed, (name, preset) in itertools.product(range(options.seeds), VARIANTS.items()):
        logs: list[Argument] = [f"--db={log}" for log in others if name == WARM]
        runs[name].append(
            record(kerntune, model, preset, "--trials", options.trials, "--seed", seed, *logs)
        )
    drawn = record(kerntune, model, {"search": "random"}, "--trials", options.random_trials)
    distance = distances([drawn, *(trials for each in runs.values() for trials in each)])
    traces = {
        name: [trace(t, distance, VARIANTS[name].get("analytic_start", True)) for t in each]
        for name, each in runs.items()
    }
    pool = trace(drawn, distance, with_default=False)
    orders = [random.Random(seed).sample(pool, len(pool)) for seed in range(SHUFFLES)]
    return {**traces, "Random": orders}


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    everything: dict[str, list[list[float]]] = defaultdict(list)
    models = {layer: write_layer(layer, folder) for layer in LAYERS}
    for layer, model in models.items():
        record(kerntune, model, {}, "--trials", options.trials)
        model.path.with_suffix(".db").replace(folder / f"{layer}-earlier.db")
    for layer in options.layers:
        others = [folder / f"{other}-earlier.db" for other in LAYERS if other != layer]
        traces = measure(options, kerntune, models[layer], others)
        page.add({"Layer": layer, **{name: needed(each) for name, each in traces.items()}})
        for name, each in traces.items():
            everything[name] += each
    for count in (options.trials // 8, options.trials // 3, options.trials):
        behind = {n: geometric_mean(min(t[:count]) for t in ts) - 1 for n, ts in everything.items()}
        page.add({"Trials": str(count), **{name: f"{x:.1%}" for name, x in behind.items()}})
    page.show()
