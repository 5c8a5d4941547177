"""The `log` suite: lookup and merging as a log grows to a million trials."""

import argparse
import itertools
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

from bench.models.networks import Model, get_model
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.options import positive
from bench.support.process import Argument, execute
from bench.support.results import Results, Row

Trial = dict[str, Any]

# How copy number N of a run differs from the run.
LOG_KINDS: dict[str, Callable[[Trial, int], Trial]] = {
    "many devices": lambda t, n: {"target": t["target"].replace("-model='", f"-model='{n} ")},
    "one device": lambda t, n: {"date_us": t["date_us"] + n * 10**9},
}
LEGEND = """\
Each log is copies of one real tuning of ResNet-50, so all of it bears on that model: as if from
many kinds of device, or as if one kind had been tuned from nothing again and again. Lookup is the
time of `kerntune workloads`, which is `compile` up to code generation, less that with the one real
tuning alone; the median of 9 pairs. The merge is of the whole log into an empty one."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--sizes", type=positive, nargs="+", default=[10**5, 10**6], help="default: %(default)s")
    add("--time", default="30s", help="of the real tuning (default: %(default)s)")


def copies(trials: list[Trial], kind: str) -> Iterator[Trial]:
    yield from trials
    for number in itertools.count(1):
        yield from (trial | LOG_KINDS[kind](trial, number) for trial in trials)


def fill(kerntune: Kerntune, log: Path, trials: Iterator[Trial]) -> None:
    remove_log(log)
    command = [kerntune.program, "db", "import", "/dev/stdin", "--db", str(log)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        process.stdin.writelines(json.dumps(trial).encode() + b"\n" for trial in trials)
    if process.returncode:
        raise BenchError(f"could not fill {log}")


def measure(kerntune: Kerntune, model: Model, log: Path, real: Path) -> Row:
    def lookup_seconds(source: Path) -> float:
        setting: list[Argument] = ["--threads", 1, "--no-packs", "--db", source]
        start = time.perf_counter()
        execute([kerntune.program, "workloads", model.path, *setting])
        return time.perf_counter() - start

    added = median(lookup_seconds(log) - lookup_seconds(real) for _ in range(9))
    merged, start = log.with_name("merged.db"), time.perf_counter()
    megabytes = kerntune.run_with_peak_memory("db", "merge", log, "--db", merged)[1]
    seconds = time.perf_counter() - start
    remove_log(merged)
    return {
        "File": f"{log.stat().st_size / 1e6:.0f} MB",
        "Lookup adds": f"{1000 * added:.0f} ms",
        "Merge": f"{seconds:.1f} s, {megabytes:.0f} MB",
    }


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND)
    model, real, log = get_model("resnet50"), folder / "real.db", folder / "large.db"
    kerntune.tune_from_empty_log(model, real, 1, "--time", options.time)
    trials = kerntune.trials(real)
    for kind, size in itertools.product(LOG_KINDS, options.sizes):
        fill(kerntune, log, itertools.islice(copies(trials, kind), size))
        page.add({"Log": kind, "Trials": f"{size:,}", **measure(kerntune, model, log, real)})
    remove_log(log)
    page.show()
