"""The `pack` suite: makes a pack of the schedules that the `cpu` suite's tuned networks ran."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.process import execute, execute_json

Trial = dict[str, Any]

SUFFIX = "-tuned.ktm"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, help="the cpu suite's --output-dir")


def chosen_trials(kerntune: Kerntune, artifact: Path) -> list[Trial]:
    """One typical trial for each kernel: every command reads every pack, so a pack stays small."""
    trials = defaultdict(list)
    for trial in kerntune.trials(artifact.with_name(artifact.name.removesuffix(SUFFIX) + ".db")):
        if trial["outcome"] == "ok" and trial["baseline_ns"]:
            trials[trial["workload"], trial["layouts"], trial["schedule"]].append(trial)
    kernels = execute_json([kerntune.program, "inspect", artifact])["kernels"]
    chosen = []
    for key in {(k["text"], k["layouts"], k["schedule"]) for k in kernels} & trials.keys():
        repeats = [trial for trial in trials[key] if trial["confirmed"]] or trials[key]
        repeats.sort(key=lambda trial: median(trial["samples_ns"]) / trial["baseline_ns"])
        chosen.append(repeats[len(repeats) // 2])
    return chosen


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    source = options.source or folder.parent / "cpu"
    artifacts = sorted(source.glob("*" + SUFFIX))
    if not artifacts:
        raise BenchError(f"{source} has no tuned networks; run ./dev bench first")
    pack, log = folder / "pack.jsonl", folder / "pack.db"
    pack.write_text(
        "".join(json.dumps(t) + "\n" for a in artifacts for t in chosen_trials(kerntune, a))
    )
    remove_log(log)
    execute([kerntune.program, "db", "import", pack, "--db", log])
    print(execute([kerntune.program, "db", "export", "--db", log, "-o", pack]), end="")
