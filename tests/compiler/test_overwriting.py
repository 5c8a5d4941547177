"""An output takes the memory of an operand only if nothing else needs that."""

import json

import pytest

SIDE = 48
MATRIX_BYTES = 4 * SIDE * SIDE


def product(g, x):
    return g("MatMul", x, g.values(SIDE, SIDE) / SIDE**0.5)


def arena_bytes(compiler):
    return json.loads(compiler.call("inspect", compiler.artifact, "--json").stdout)["bytes"][
        "arena"
    ]


def test_a_residual_that_is_done_with_is_overwritten(compiler, g):
    if compiler.target in ("opencl", "cuda"):
        pytest.skip("only the CPU's kernels work in place")
    residual = product(g, g.random(SIDE, SIDE))
    for _ in range(3):
        residual = g("Add", product(g, product(g, residual)), residual)
    g.expect(product(g, residual))
    compiler.check(g, None, "-O2", "--threads", "1")
    assert arena_bytes(compiler) == 2 * MATRIX_BYTES


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_operand_that_is_still_needed_is_kept(compiler, g, level, threads):
    def fresh():
        return product(g, g.random(SIDE, SIDE))

    later, factor, turned, summed, part = (fresh() for _ in range(5))
    joined = g("Concat", part, fresh(), axis=0)
    for y in (
        g("Mul", product(g, g("Add", fresh(), later)), later),
        g("Add", product(g, factor), factor),
        g("Add", fresh(), g("Transpose", turned)),
        g("Add", summed, g("Reshape", g("Transpose", summed), [SIDE, SIDE])),
        g("Add", fresh(), part),
        joined,
    ):
        g.expect(product(g, y))
    compiler.check(g, None, level, "--threads", threads)
