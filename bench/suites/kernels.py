"""The `kernels` suite: the kernels of examples/kernels, with tuned and default headers."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from bench.support.command import Kerntune, remove_log
from bench.support.options import positive
from bench.support.process import Argument, execute, execute_json
from bench.support.results import Results
from bench.support.timing import alternate

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/kernels"
BUILDS: dict[str, list[Argument]] = {
    "stencil": [EXAMPLES / "stencil.c", "-O3", "-march=native", "-fopenmp"],
    "product": ["-O2", "-lOpenCL"],
}
LEGEND = """\
Each kernel is tuned from an empty log. Its example program is built with the header from that log
and with the one from no log. The two check their results, and are timed in turns."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--time", default="30s", help="for each kernel (default: %(default)s)")
    parser.add_argument("--rounds", type=positive, default=9, help="default: %(default)s")


def build(kerntune: Kerntune, name: str, folder: Path, log: Path) -> Callable[[int], float]:
    folder.mkdir(exist_ok=True)
    header, program = folder / f"{name}_tuned.h", folder / name
    execute([kerntune.program, "compile", EXAMPLES / f"{name}.json", "--db", log, "-o", header])
    compiler, source = os.environ.get("CC", "cc"), EXAMPLES / f"run_{name}.c"
    execute([compiler, "-I", folder, source, *BUILDS[name], "-lm", "-o", program])
    return lambda _: float(execute([program, EXAMPLES / "product.cl"]).split()[0])


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page, log = Results(kerntune, folder, LEGEND), folder / "kernels.db"
    remove_log(log)
    for name in BUILDS:
        command = ["tune", str(EXAMPLES / f"{name}.json"), "--time", options.time]
        tuning = execute_json([kerntune.program, *command, "--db", log], show_progress=True)
        logs = {"default": folder / "absent.db", "tuned": log}
        timers = {kind: build(kerntune, name, folder / kind, x) for kind, x in logs.items()}
        times = alternate(timers, options.rounds)
        page.add(
            {
                "Kernel": name,
                "Trials": f"{tuning['trials']} in {tuning['seconds']:.0f} s",
                **{f"{kind}, ms": str(timing) for kind, timing in times.items()},
                "Gain": f"{times['default'].over(times['tuned']):.2f}x",
            }
        )
    page.show()
