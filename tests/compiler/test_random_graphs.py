"""Random networks against ONNX's evaluator. KERNTUNE_TEST_SEEDS=500 searches further."""

import os

import pytest
from random_graphs import RandomGraph

SEEDS = int(os.environ.get("KERNTUNE_TEST_SEEDS", "12"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_network_is_right(compiler, seed):
    compiler.check(RandomGraph(seed, steps=20), None, f"-O{min(seed % 8, 3)}")
