"""The `replay` suite: searching fully measured GPU spaces, with no device."""

import argparse
import gzip
import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.models.networks import SHARED_DATA
from bench.support.command import Kerntune
from bench.support.errors import BenchError
from bench.support.machine import usable_cores
from bench.support.options import positive
from bench.support.process import Argument, execute_json
from bench.support.results import Results

LEGEND = """\
The best time found over the space's optimum, as the geometric mean of the seeds. A configuration
that fails costs a trial. The last column is the first search's own time for a trial."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--spaces", type=Path, default=SHARED_DATA / "spaces", help="default: %(default)s")
    add("--searches", default="bayesian,genetic,random", help="default: %(default)s")
    add("--trials", type=positive, default=100, help="default: %(default)s")
    add("--seeds", type=positive, default=20, help="default: %(default)s")


def optimum_of(path: Path) -> float:
    with gzip.open(path) as file:
        times = [entry["time"] for entry in json.load(file)["cache"].values()]
    return min(time for time in times if isinstance(time, float))


def replay(options: argparse.Namespace, kerntune: Kerntune, path: Path, search: str) -> list[Any]:
    command: list[Argument] = [
        kerntune.program,
        "tune",
        "--replay",
        path,
        "--search",
        search,
        "--trials",
        options.trials,
    ]
    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(
            threads.map(lambda seed: execute_json([*command, "--seed", seed]), range(options.seeds))
        )


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    paths = sorted(set(options.spaces.glob("*.json.gz")) - set(options.spaces.glob("*.t4.*")))
    if not paths:
        raise BenchError(f"{options.spaces} has no gzipped caches; give a folder with --spaces")
    page, searches = Results(kerntune, folder, LEGEND), options.searches.split(",")
    ratios: dict[str, list[float]] = {search: [] for search in searches}
    for path in paths:
        optimum, row = optimum_of(path), {"Space": path.name.removesuffix(".json.gz")}
        runs = {search: replay(options, kerntune, path, search) for search in searches}
        for search, results in runs.items():
            ratios[search].append(
                statistics.geometric_mean(x["best"]["ms"] / optimum for x in results)
            )
            row[search] = f"{ratios[search][-1]:.3f}"
        cost = statistics.mean(x["search_seconds"] / x["trials"] for x in runs[searches[0]])
        page.add(row | {"ms": f"{1000 * cost:.1f}"})
    means = {search: f"{statistics.geometric_mean(x):.3f}" for search, x in ratios.items()}
    page.add({"Space": "All", **means, "ms": ""})
    page.show()
