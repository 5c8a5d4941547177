"""Picks a suite from the command line and runs it."""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import correctness, cpu, gpu, products, scaling
from bench.command import Kerntune
from bench.errors import BenchError

BUILD = Path(__file__).resolve().parent.parent / "build"


@dataclass(frozen=True)
class Suite:
    summary: str
    add_options: Callable[[argparse.ArgumentParser], None]
    # Takes the options, the program and a folder for the suite's files.
    run: Callable[[argparse.Namespace, Kerntune, Path], None]


SUITES = {
    "cpu": Suite("Whole networks against ONNX Runtime and OpenVINO.", cpu.add_options, cpu.run),
    "products": Suite("Matrix products against the FMA peak.", products.add_options, products.run),
    "gpu": Suite("OpenCL against CLBlast, and CUDA's register spills.", gpu.add_options, gpu.run),
    "networks": Suite(
        "Every network's error on the CPU and on OpenCL.", correctness.add_options, correctness.run
    ),
    "scaling": Suite("Compile time and memory as a graph grows.", scaling.add_options, scaling.run),
}
DEFAULT_SUITE = "cpu"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench")
    suites = parser.add_subparsers(dest="suite", required=True)
    for name, suite in SUITES.items():
        options = suites.add_parser(
            name,
            description=suite.summary,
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
