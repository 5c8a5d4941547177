"""The `search` suite: the trials that the search needs, against random search and without each of
its parts."""

import argparse
import itertools
import json
import math
import random
import zlib
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from bench.models.layers import LAYERS, write_layer
from bench.models.networks import Model
from bench.support.command import Kerntune, remove_log
from bench.support.options import positive
from bench.support.process import Argument
from bench.support.results import Results
from bench.support.timing import Timer, alternate

Trials = list[dict[str, Any]]

NEAR = 1.03
AGREEING_RUNS = 5  # The least of hundreds of noisy times is luck, unless this many runs agree.
SHUFFLES = 101
ROUNDS = 9
WARM, RANDOM = "Warm log", "Random"
VARIANTS: dict[str, dict[str, float]] = {
    "All parts": {},
    WARM: {},
    "No analytic start": {"analytic_start": False},
    "No learning": {"learning": False},
    "No descent": {"descent": False},
    "No Bayesian step": {"bayesian": 0},
}
LEGEND = """\
A schedule's time is relative to the default beside it, as the median over the runs that measured
it; the best known was measured in at least five. The first table gives the trials until one is
within 3% of that, as the median over the seeds. Random search replays one long run in 101 orders.
The default counts only with the analytic start, since it is that model's pick. The second table
gives how far the best so far is behind, as the geometric mean of the layers' medians. The third
times the best schedule of the first half of each run afresh, against the default, by their fastest
rounds. Each run starts from nothing, but "Warm log", whose log holds a tuning of each other layer.
"""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--layers", nargs="+", choices=LAYERS, default=list(LAYERS))
    add("--seeds", type=positive, default=5, help="default: %(default)s")
    add("--trials", type=positive, default=200, help="in a guided run (default: %(default)s)")
    add("--random-trials", type=positive, default=1000, help="default: %(default)s")
    add("--replay", action="store_true", help="read the last run's measurements; do not tune")


def record(kerntune: Kerntune, model: Model, preset: dict[str, Any], *options: Argument) -> Trials:
    log, file = model.path.with_suffix(".db"), model.path.with_suffix(".json")
    file.write_text(json.dumps({"patience": 0, "rehearsal": 0, "descent": True, **preset}))
    remove_log(log)
    kerntune.tune(model, "--threads", 1, "--no-packs", "--db", log, "--preset", file, *options)
    return kerntune.trials(log)


def distances(runs: list[Trials]) -> dict[tuple[str, str], float]:
    """Each schedule's time over the best known, in the layouts that got the most trials."""
    ((layouts, _),) = Counter(t["layouts"] for trials in runs for t in trials).most_common(1)
    ratios: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for index, trials in enumerate(runs):
        for t in (t for t in trials if t["baseline_ns"] and t["layouts"] == layouts):
            ratios[t["schedule"]][index].append(median(t["samples_ns"]) / t["baseline_ns"])
    times = {schedule: median(map(median, each.values())) for schedule, each in ratios.items()}
    best = min(time for schedule, time in times.items() if len(ratios[schedule]) >= AGREEING_RUNS)
    return {(layouts, schedule): time / best for schedule, time in times.items()}


def trace(
    trials: Trials, distance: dict[tuple[str, str], float], with_default: bool
) -> list[float]:
    """The distance of each candidate. The log keeps no order in a batch, so its best comes last."""
    tried = [t for t in trials if not t["confirmed"] and (with_default or not t["default"])]
    pairs = [(t["date_us"], -distance.get((t["layouts"], t["schedule"]), math.inf)) for t in tried]
    return [-negated for _, negated in sorted(pairs)]


def needed(traces: list[list[float]]) -> str:
    hits = (next((n for n, d in enumerate(t, 1) if d <= NEAR), math.inf) for t in traces)
    middle = median(hits)
    return f"{middle:.0f}" if middle < math.inf else f">{len(traces[0])}"


def measure(
    options: argparse.Namespace, kerntune: Kerntune, model: Model, others: list[Path]
) -> dict[str, list[Trials]]:
    runs: dict[str, list[Trials]] = defaultdict(list)
    for seed, (name, preset) in itertools.product(range(options.seeds), VARIANTS.items()):
        logs: list[Argument] = [f"--db={log}" for log in others if name == WARM]
        runs[name].append(
            record(kerntune, model, preset, "--trials", options.trials, "--seed", seed, *logs)
        )
    runs[RANDOM] = [
        record(kerntune, model, {"search": "random"}, "--trials", options.random_trials)
    ]
    return runs


def measure_layers(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    """Leaves each layer's runs in LAYER-runs.json."""
    models = {layer: write_layer(layer, folder) for layer in LAYERS}
    for layer, model in models.items():
        record(kerntune, model, {}, "--trials", options.trials)
        model.path.with_suffix(".db").replace(folder / f"{layer}-earlier.db")
    for layer in options.layers:
        others = [folder / f"{other}-earlier.db" for other in LAYERS if other != layer]
        runs = measure(options, kerntune, models[layer], others)
        (folder / f"{layer}-runs.json").write_text(json.dumps(runs))


def traces_of(runs: dict[str, list[Trials]]) -> dict[str, list[list[float]]]:
    distance = distances([trials for each in runs.values() for trials in each])
    (drawn,) = runs[RANDOM]
    traces = {
        name: [trace(t, distance, "analytic_start" not in VARIANTS[name]) for t in each]
        for name, each in runs.items()
        if name != RANDOM
    }
    pool = trace(drawn, distance, with_default=False)
    orders = [random.Random(seed).sample(pool, len(pool)) for seed in range(SHUFFLES)]
    return {**traces, RANDOM: orders}


def compile_after(kerntune: Kerntune, model: Model, trials: Trials, count: int) -> Path:
    """The artifact that a run would have given after so many trials, named after its contents."""
    end = [t["date_us"] for t in trials if not t["confirmed"]][:count][-1:]
    log, artifact = model.path.with_suffix(".jsonl"), model.path.with_suffix(".ktm")
    log.write_text("".join(json.dumps(t) + "\n" for t in trials if [t["date_us"]] <= end))
    kerntune.compile(model, artifact, "--threads", 1, "--no-packs", "--db", log)
    return artifact.replace(artifact.with_stem(f"best-{zlib.crc32(artifact.read_bytes())}"))


def time_best(
    kerntune: Kerntune, model: Model, runs: dict[str, list[Trials]], count: int
) -> dict[str, float]:
    """Each variant's best schedules over the default, timed afresh to leave out luck."""
    best = {
        name: [compile_after(kerntune, model, t, count) for t in runs[name]] for name in VARIANTS
    }
    default = compile_after(kerntune, model, [], 0)
    artifacts = {default, *itertools.chain(*best.values())}
    timers: dict[str, Timer] = {a.name: partial(kerntune.median_ms, model, a, 1) for a in artifacts}
    least = {name: min(t.rounds_ms) for name, t in alternate(timers, ROUNDS, turn_ms=20).items()}
    for artifact in artifacts:
        artifact.unlink()
    return {
        name: geometric_mean(least[a.name] for a in each) / least[default.name]
        for name, each in best.items()
    }


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    if not options.replay:
        measure_layers(options, kerntune, folder)
    layers, gains = [], []
    for layer in options.layers:
        runs = json.loads((folder / f"{layer}-runs.json").read_text())
        layers.append(traces_of(runs))
        gains.append(time_best(kerntune, write_layer(layer, folder), runs, options.trials // 2))
        page.add({"Layer": layer, **{name: needed(each) for name, each in layers[-1].items()}})
    for count in (options.trials // 16, options.trials // 8, options.trials // 3, options.trials):
        row = {"Trials": str(count)}
        for name in layers[0]:
            bests = (median(min(t[:count]) for t in traces[name]) for traces in layers)
            row[name] = f"{geometric_mean(bests) - 1:.1%}"
        page.add(row)
    means = {name: geometric_mean(each[name] for each in gains) for name in VARIANTS}
    for layer, ratios in zip([*options.layers, "geometric mean"], [*gains, means], strict=True):
        page.add({"Best of": layer, **{name: f"{x - 1:+.1%}" for name, x in ratios.items()}})
    page.show()
