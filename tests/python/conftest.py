"""The Python package, laid out around this build's libraries as a wheel is."""

import importlib
import shutil
import sys

import pytest

from tests.support.command import BUILD, ROOT, install


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "python/kerntune", folder / "kerntune")
    install(BUILD, folder / "kerntune/_native")
    sys.path.insert(0, str(folder))
    return importlib.import_module("kerntune")
