"""Builds the release from the git history, and checks that its files and programs work today.
Other options go to pytest, such as -k WORD."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from tests.compat import builds


def main():
    parser = argparse.ArgumentParser(prog="./dev compat", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--code", metavar="COMMIT", help="instead, compare untuned artifacts with that commit's")
    add("--networks", help="for --code, between commas (default: those of ./dev bench)")
    add("--targets", nargs="+", help="for --code (default: this CPU, two others and two GPUs)")
    options, others = parser.parse_known_args()
    if options.code:
        if others:
            parser.error(f"--code does not take {' '.join(others)}")
        return importlib.import_module("tests.compat.same_code").compare(options)
    builds.build_commit(builds.RELEASE)
    os.environ["KERNTUNE_BUILD"] = str(builds.build_today().source.with_name("build"))
    builds.build_with_added_knob()
    checks = sorted(map(str, Path(__file__).parent.glob("check_*.py")))
    settings = ["-q", "-p", "no:cacheprovider", "-o", "python_files=check_*.py"]
    return importlib.import_module("pytest").main([*settings, *checks, *others])


sys.exit(main())
