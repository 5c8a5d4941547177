"""The Python package around the libraries of the build that is measured."""

import importlib
import shutil
import sys
from pathlib import Path
from typing import Any

from bench.support.command import Kerntune
from bench.support.process import execute

SOURCE = Path(__file__).resolve().parents[2] / "python" / "kerntune"


def import_package(kerntune: Kerntune, folder: Path) -> Any:
    site = folder / "site"
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(SOURCE, site / "kerntune")
    build = Path(kerntune.program).parent
    execute(["cmake", "--install", build, "--prefix", site / "kerntune" / "_native"])
    sys.path.insert(0, str(site))
    return importlib.import_module("kerntune")
