"""KERNTUNE_TEST_TARGET=opencl or cuda runs every test here on that device."""

import os
from pathlib import Path

import pytest
from models import Compiler, Graph

TARGET = os.environ.get("KERNTUNE_TEST_TARGET")


def compiler_for(target, folder):
    return Compiler(Path(os.environ["KERNTUNE_BUILD"]).resolve() / "kerntune", folder, target)


@pytest.fixture
def compiler(tmp_path):
    return compiler_for(TARGET or "host", tmp_path)


@pytest.fixture(params=[TARGET] if TARGET else ["host", "opencl"])
def each_compiler(request, tmp_path):
    """For the few tests that are worth OpenCL's time to build each kernel."""
    return compiler_for(request.param, tmp_path)


@pytest.fixture
def g():
    return Graph()
