"""Picks a suite from the command line and runs it."""

import argparse
import os
import sys
from pathlib import Path
from typing import Protocol

from bench.suites import (
    attention,
    contention,
    convergence,
    correctness,
    cpu,
    decoding,
    embedding,
    gpu,
    kernels,
    large_log,
    large_workloads,
    pack,
    pipelines,
    products,
    quantised,
    ranges,
    replay,
    scaling,
    search,
    streaming,
    versus_tvm,
)
from bench.support.command import Kerntune
from bench.support.errors import BenchError

BUILD = Path(__file__).resolve().parent.parent / "build"


class Suite(Protocol):
    """A module, whose docstring is its summary. `run` gets a folder for its files."""

    def add_options(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None: ...


SUITES: dict[str, Suite] = {
    "cpu": cpu,
    "products": products,
    "attention": attention,
    "quantised": quantised,
    "ranges": ranges,
    "decoding": decoding,
    "streaming": streaming,
    "pipelines": pipelines,
    "contention": contention,
    "large": large_workloads,
    "gpu": gpu,
    "networks": correctness,
    "scaling": scaling,
    "search": search,
    "replay": replay,
    "kernels": kernels,
    "convergence": convergence,
    "tvm": versus_tvm,
    "log": large_log,
    "embedding": embedding,
    "pack": pack,
}
DEFAULT_SUITE = "cpu"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench")
    suites = parser.add_subparsers(dest="suite", required=True)
    for name, suite in SUITES.items():
        options = suites.add_parser(
            name,
            description=suite.__doc__,
            epilog=f"Suites: {', '.join(SUITES)}. The default is {DEFAULT_SUITE}.",
        )
        suite.add_options(options)
        options.add_argument(
            "--kerntune",
            metavar="PROGRAM",
            default=os.environ.get("KERNTUNE") or str(BUILD / "kerntune"),
            help="the program to measure (default: $KERNTUNE, else build/kerntune)",
        )
        options.add_argument(
            "--output-dir",
            metavar="DIR",
            type=Path,
            default=BUILD / "bench" / name,
            help=f"for results, logs and artifacts (default: build/bench/{name})",
        )
    return parser


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0].startswith("-"):
        arguments = [DEFAULT_SUITE, *arguments]
    options = make_parser().parse_args(arguments)
    try:
        kerntune = Kerntune(options.kerntune)
        options.output_dir.mkdir(parents=True, exist_ok=True)
        SUITES[options.suite].run(options, kerntune, options.output_dir)
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
