"""The `replay` suite: searching fully measured GPU spaces, with no device, beside Kernel Tuner."""

import argparse
import gzip
import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from bench.models.networks import SHARED_DATA
from bench.peers import kernel_tuner_simulation
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.machine import usable_cores
from bench.support.options import positive
from bench.support.process import Argument, execute, execute_json
from bench.support.results import Results

LEGEND = """\
The best time found over the space's optimum, as the geometric mean of the seeds. A configuration
that fails costs a trial. With priors, the log holds the same kernel's results on the other devices.
The milliseconds are the search's own for a trial, on the space where that takes longest."""


@dataclass(frozen=True)
class Space:
    path: Path
    kernel: str
    optimum: float


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--spaces", type=Path, default=SHARED_DATA / "spaces", help="default: %(default)s")
    add("--searches", nargs="*", default=["bayesian", "genetic", "random"], help="Kerntune's")
    strategies = kernel_tuner_simulation.STRATEGIES
    add(
        "--strategies",
        nargs="*",
        choices=strategies,
        default=[name for name in strategies if name != "skopt"],
        help="Kernel Tuner's; by default all but skopt, which is slow and often fails",
    )
    add("--trials", type=positive, default=100, help="default: %(default)s")
    add("--trials-with-priors", type=positive, default=25, help="default: %(default)s")
    add("--seeds", type=positive, default=20, help="default: %(default)s")


def read_space(path: Path) -> Space:
    with gzip.open(path) as file:
        cache = json.load(file)
    times = [entry["time"] for entry in cache["cache"].values()]
    return Space(path, cache["kernel_name"], min(x for x in times if isinstance(x, float)))


def import_others(kerntune: Kerntune, space: Space, spaces: list[Space], log: Path) -> Path:
    remove_log(log)
    for other in spaces:
        if other != space and other.kernel == space.kernel:
            execute([kerntune.program, "db", "import", other.path, "--db", log])
    return log


def replay(kerntune: Kerntune, space: Space, seeds: int, *options: Argument) -> list[Any]:
    command = [kerntune.program, "tune", "--replay", str(space.path), *options]
    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(threads.map(lambda n: execute_json([*command, "--seed", n]), range(seeds)))


def row_of(name: str, spaces: list[Space], bests: list[list[float]]) -> dict[str, str]:
    ratios = [geometric_mean(x) / space.optimum for space, x in zip(spaces, bests, strict=True)]
    names = [space.path.name.removesuffix(".json.gz") for space in spaces]
    figures = zip(["All", *names], [geometric_mean(ratios), *ratios], strict=True)
    return {"Search": name, **{heading: f"{x:.3f}" for heading, x in figures}, "ms": ""}


def own_row(name: str, spaces: list[Space], runs: list[list[Any]]) -> dict[str, str]:
    cost = max(mean(x["search_seconds"] / x["trials"] for x in each) for each in runs)
    bests = [[x["best"]["ms"] for x in each] for each in runs]
    return row_of(name, spaces, bests) | {"ms": f"{1000 * cost:.1f}"}


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    paths = sorted(set(options.spaces.glob("*.json.gz")) - set(options.spaces.glob("*.t4.*")))
    if not paths:
        raise BenchError(f"{options.spaces} has no gzipped caches; give a folder with --spaces")
    page, spaces = Results(kerntune, folder, LEGEND), list(map(read_space, paths))
    for search in options.searches:
        alone = ["--search", search, "--trials", options.trials, "--db", folder / "absent.db"]
        runs = [replay(kerntune, space, options.seeds, *alone) for space in spaces]
        page.add(own_row(search, spaces, runs))
        if search != "bayesian":
            continue
        few, runs = options.trials_with_priors, []
        for space in spaces:
            log = import_others(kerntune, space, spaces, folder / "others.db")
            runs.append(replay(kerntune, space, options.seeds, "--trials", few, "--db", log))
        page.add(own_row(f"{search}, {few} trials with priors", spaces, runs))
    simulations = [kernel_tuner_simulation.prepare(x, folder) for x in paths if options.strategies]
    with ProcessPoolExecutor(usable_cores()) as processes:
        for strategy in options.strategies:
            searches = (partial(x.best_ms, strategy, options.trials) for x in simulations)
            bests = [list(processes.map(search, range(options.seeds))) for search in searches]
            page.add(row_of(f"Kernel Tuner: {strategy}", spaces, bests))
    page.show()
