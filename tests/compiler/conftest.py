"""KERNTUNE_TEST_TARGET=opencl, cuda or rk3399 runs every test here on that device."""

import os

import pytest
from models import Compiler, Graph

from tests.support.command import BUILD, arm_runner

TARGET = os.environ.get("KERNTUNE_TEST_TARGET")


def compiler_for(target, folder):
    runner = arm_runner() if target == "rk3399" else []
    return Compiler(BUILD / "kerntune", folder, target, runner)


@pytest.fixture
def compiler(tmp_path):
    return compiler_for(TARGET or "host", tmp_path)


@pytest.fixture(params=[TARGET] if TARGET else ["host", "opencl", "rk3399"])
def each_compiler(request, tmp_path):
    """For the few tests that are worth the time of OpenCL and QEMU."""
    return compiler_for(request.param, tmp_path)


@pytest.fixture
def g():
    return Graph()
