"""Winograd's inner product is tried by `tune`, compiled from a record, and left out by --strict."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from models import Graph
from ranged import RangedGraph, check_at, check_kernels

from tests.support.command import SETTING, Kerntune, proxy

pytestmark = pytest.mark.skipif(
    " avx512vl " not in Path("/proc/cpuinfo").read_text(), reason="it needs AVX-512"
)
SCHEDULE = (
    "inner_product rows=4 vectors=3 split=rows block_rows=0 block_columns=0 depth=96"
    " prefetch_chunks=1 prefetch_output=0 prefetch_rows=0 epilogue=looped"
)


def is_paired(entry):
    return entry["schedule"].startswith("inner_product ")


def as_winners(trials):
    """Each workload's default, and a record that is ten times as fast."""
    times = {"confirmed": True, "date_us": 1, "baseline_ns": 1000}
    defaults = [
        trial | times | {"samples_ns": [1000]}
        for trial in trials
        if trial["default"] and trial["schedule"].startswith("contraction ")
    ]
    winner = {"schedule": SCHEDULE, "default": False, "samples_ns": [100]}
    return defaults + [trial | winner for trial in defaults]


def write_product(folder, rows):
    g = Graph()
    y = g("Relu", g("MatMul", g.random(rows, 200), g.values(200, 96) / np.float32(8)))
    onnx.save(g.model(y), folder / "network.onnx")


@pytest.fixture
def product(tmp_path):
    write_product(tmp_path, rows=64)
    return Kerntune(tmp_path)


def test_a_record_serves_unless_the_run_is_strict(product):
    product.tune(trials=2)
    log = ["--db", product.write_trials("paired.jsonl", as_winners(product.trials()))]
    assert not is_paired(*product.kernels("--db", "/dev/null"))
    assert is_paired(*product.kernels(*log))
    assert product("inspect", "n.ktm")["strict"] is False

    (kernel,) = product.kernels(*log, "--strict", "--require-tuned")
    assert not is_paired(kernel) and kernel["origin"] == "exact"
    assert product("inspect", "n.ktm")["strict"] is True


def test_a_similar_workload_does_not_take_it_without_a_trial(product):
    product.tune(trials=2)
    log = ["--db", product.write_trials("paired.jsonl", as_winners(product.trials()))]
    write_product(product.folder, rows=70)
    assert not is_paired(*product.kernels(*log))


@pytest.mark.parametrize(
    ("options", "is_tried"),
    [([], True), (["--strict"], False), (["--runner", proxy("--no-blocks")], False)],
)
def test_a_search_tries_it_where_it_may(product, options, is_tried):
    product.tune("--search", "random", *options, trials=20)
    trials = product.trials()
    assert all(trial["outcome"] == "ok" for trial in trials)
    assert any(map(is_paired, trials)) == is_tried


def test_it_serves_every_length_of_a_range(compiler):
    if compiler.target != "host":
        pytest.skip("it is a template of the host's")
    g = RangedGraph(batch=(1, 3), seq=(1, 70))
    g.case("MatMul", g.ranged("batch", "seq", 200), g.values(200, 96) / np.float32(8))
    g.noise = 1e-5
    kerntune = Kerntune(compiler.folder)
    onnx.save(g.finish(), compiler.folder / "network.onnx")
    kerntune.tune(*g.options(), trials=8)
    log = kerntune.write_trials("paired.jsonl", as_winners(kerntune.trials()))
    compiler.compile(
        g.finish(), *g.options(), "--threads", str(SETTING[1]), "--db", compiler.folder / log
    )
    assert any(map(is_paired, kerntune("inspect", compiler.artifact)["kernels"]))
    for sizes in g.some_sizes(8):
        check_at(compiler, g, sizes)
    for seed in range(4):
        check_kernels(compiler, seed, *g.options())
