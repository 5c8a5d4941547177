"""`compile --optimize size` keeps an artifact near the size of its weights."""

import shlex
from itertools import pairwise

import onnx
import pytest
from models import Graph

from tests.support.command import SETTING, Kerntune

WIDTHS = [16, 16, 16, 192, 192]


def network():
    g = Graph()
    g.noise = 1e-4
    y = g.random(1, WIDTHS[0], 24, 24)
    for inputs, outputs in pairwise(WIDTHS):
        y = g("Conv", y, g.values(outputs, inputs, 3, 3) / (3 * inputs**0.5), pads=[1] * 4)
    g.expect(y)
    return g


@pytest.fixture
def kerntune(tmp_path):
    onnx.save(network().finish(), tmp_path / "network.onnx")
    return Kerntune(tmp_path)


def test_the_answer_is_the_same(compiler):
    compiler.check(network(), None, "--optimize", "size")


def test_only_small_filters_keep_winograd(kerntune):
    weights = (kerntune.folder / "network.onnx").stat().st_size
    assert kerntune.compile("--optimize", "speed")["bytes"] > 1.25 * weights
    assert kerntune.compile("--optimize", "size")["bytes"] < 1.1 * weights
    kernels = kerntune.kernels("--optimize", "size")
    enlarged = ("winograd", "transposed_winograd")
    kept = [kernel["text"] for kernel in kernels if kernel["schedule"].startswith(enlarged)]
    assert kept and not any("192,192" in text for text in kept)


def test_the_warning_names_the_tuning_that_ends_it(kerntune):
    kerntune.tune(trials=12)
    compiling = ["compile", "network.onnx", "-o", "n.ktm", *SETTING, "--optimize", "size"]
    command = kerntune.error(*compiling, "--require-tuned").partition("tune with: kerntune ")[2]
    kerntune(*shlex.split(command), "--trials", 24)  # Enough to measure every layout.
    kerntune(*compiling, "--require-tuned")


def test_another_goal_is_refused(kerntune):
    error = kerntune.error("compile", "network.onnx", "-o", "n.ktm", "--optimize=3", status=2)
    assert "speed or size" in error
