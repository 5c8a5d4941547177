"""What the graph passes save, counted in kernels; and that the answers stay right."""

import itertools
import json

import numpy as np
import pytest

from bench.suites import scaling


def kernels_of(compiler, g):
    compiler.check(g)
    return compiler.workloads(g.finish())


def test_views_cost_no_kernel(compiler, g):
    x = g("Transpose", g.random(1, 5, 6, 8), perm=[0, 3, 1, 2])
    x = g("Pad", g("Slice", x, [2], [7], [1]), [0, 0, 1, 0, 0, 0, 0, 1])
    x = g("Conv", x, g.values(12, 5, 3, 3))
    x = g(
        "Relu", g("Add", g("Reshape", g("Transpose", x, perm=[0, 2, 3, 1]), [20, 12]), g.values(12))
    )
    g.case("MatMul", g("Squeeze", g("Unsqueeze", x, [0])), g.values(12, 3))
    assert len(kernels_of(compiler, g)) == 2


def test_a_slice_of_a_concatenation_reads_the_part(compiler, g):
    joined = g("Concat", g("Exp", g.random(2, 3)), g.random(2, 4), axis=1)
    g.case("Neg", g("Slice", joined, [4], [7], [1]))
    [kernel] = kernels_of(compiler, g)
    assert "exp" not in kernel
    assert "select" not in kernel


def test_nested_concatenations_choose_once_for_each_part(compiler, g):
    x = g.random(2, 9)
    inner = g("Concat", g("Slice", x, [0], [9], [1], [2]), g.random(2, 3), axis=1)
    g.case("Concat", g.random(2, 2), g("Neg", inner), g("Slice", x, [1], [3], [1]), axis=1)
    [kernel] = kernels_of(compiler, g)
    assert kernel.count("select") == 3


def test_constant_scales_and_shifts_fold_into_the_weights(compiler, g):
    x = g(
        "Conv",
        g("Div", g.random(1, 3, 5, 5), 255.0),
        g.values(6, 3, 3, 3),
        g.values(6),
        pads=[1] * 4,
    )
    x = g("BatchNormalization", x, *g.values(3, 6), g.values(6) ** 2)
    g.case("Mul", g("Sub", x, 0.5), g.values(6, 1, 1))
    [kernel] = kernels_of(compiler, g)
    assert kernel.count("const") == 2
    assert not set("*/") & set(kernel.rpartition(";")[2])


def test_an_infinite_scale_is_not_folded(compiler, g):
    g.case("Mul", g("MatMul", g.given([[1, 1]]), [[2.0, 2.0], [-1.0, -1.0]]), [np.inf, 3.0])
    compiler.check(g)


def test_attention_scales_and_divides_in_its_products(compiler, g):
    query, key = g("Mul", g.random(2, 5, 8), 0.3), g("Mul", g.random(2, 8, 7), 0.3)
    g.case("MatMul", g("Softmax", g("MatMul", query, key)), g.random(2, 7, 8))
    # The scores, their maximum, the powers, their sum, and the values.
    assert len(kernels_of(compiler, g)) == 5


def test_attention_zeroes_its_fully_masked_rows_in_its_product(compiler, g):
    mask = np.where(np.tri(5, 7, -1), 0, -np.inf)
    scores = g("Add", g("MatMul", g.random(2, 5, 8), g.random(2, 8, 7)), mask)
    shares = g("Softmax", scores)
    g.case("MatMul", g("Where", g("IsNaN", shares), 0.0, shares), g.random(2, 7, 8))
    assert len(kernels_of(compiler, g)) == 5
    assert not compiler.outputs()[0][:, 0].any()
    g.case("IsNaN", shares)
    compiler.check(g)


def test_a_constant_is_not_read_along_the_axes_where_it_repeats(compiler, g):
    x = g.random(2, 6, 5)
    x = g("Where", g("Less", x, 1.0), x, g("ConstantOfShape", g("Shape", x)))
    nearly = np.ones((2, 6, 5))
    nearly[-1, -1, -1] = 2
    g.case("Mul", g("Add", x, g("Expand", g.values(6, 1), [2, 6, 5])), nearly)
    [kernel] = kernels_of(compiler, g)
    assert kernel.count("const") == 2
    assert "B[0,j,0]" in kernel


def test_a_sum_of_squares_keeps_the_scale_that_stops_its_overflow(compiler, g):
    g.case("ReduceL2", g("Mul", g.given([3e30, 4e30]), 1e-30))
    compiler.check(g)


def test_repeated_dead_and_constant_work_is_dropped(compiler, g):
    x, w = g.random(3, 4), g("Transpose", g("Exp", g.values(5, 4)))
    g("Softmax", x)
    g.case("Sub", g("MatMul", x, w), g("Relu", g("MatMul", x, w)))
    [kernel] = kernels_of(compiler, g)
    assert "exp" not in kernel


@pytest.mark.parametrize("form", scaling.PATTERNS)
def test_kernels_stay_small_however_long_the_graph(compiler, g, form):
    model = g.model(*form(g, g.random(1, scaling.CHANNELS, 6, 10), 1000))
    kernels = compiler.workloads(model)
    assert len(kernels) <= 1000
    assert max(map(len, kernels)) < 3000


def launched(compiler, g):
    """The text of each kernel that the compiled model runs."""
    compiler.check(g)
    options = ["--profile", "--runs", "1", "--json", *compiler.runner]
    reply = compiler.call("bench", compiler.artifact, *options)
    return [kernel["text"] for kernel in json.loads(reply.stdout)["kernels"]]


def test_parts_are_written_into_their_concatenation(compiler, g):
    x = g.random(1, 7)
    a, b, c = (g("MatMul", x, g.values(7, columns)) for columns in (64, 128, 5))
    joined = g.case("Concat", a, b, c, axis=1)
    g.case("MatMul", joined, g.values(197, 3))
    g.case("MatMul", b, g.values(128, 3))
    assert not any("select" in text for text in launched(compiler, g))


@pytest.mark.parametrize("batch", [1, 2])
def test_concatenations_that_share_parts_stay_right(compiler, g, batch):
    x = g.random(batch, 3, 4, 8)
    a, b, c, d = (g("Conv", x, g.values(n, 3, 1, 1)) for n in (16, 32, 48, 24))
    g.expect(c)
    inner = g("Concat", a, b, axis=1)
    wholes = [inner, *(g("Concat", *parts, axis=1) for parts in [(b, d), (a, a), (c, inner)])]
    for whole, channels in zip(wholes, (48, 56, 32, 96), strict=True):
        g.case("Conv", whole, g.values(4, channels, 3, 3))
    compiler.check(g)


@pytest.mark.parametrize("channels", [(8, 16, 8), (5, 14, 13)])
def test_a_concatenation_in_an_epilogue_stays_right(compiler, g, channels):
    x = g("Conv", g.random(2, 3, 24, 24), g.values(8, 3, 1, 1))
    joined = g("Concat", *(g("Conv", x, g.values(n, 8, 1, 1)) for n in channels), axis=1)
    g.case("Add", g("Conv", x, g.values(32, 8, 1, 1)), joined)
    assert any("select" in text and "sum[" in text for text in kernels_of(compiler, g))


def test_a_transposition_that_the_layout_undoes_runs_no_kernel(compiler, g):
    x = g("Conv", g.random(2, 3, 9, 9), g.values(20, 3, 1, 1))
    g.case("Transpose", x, perm=[0, 2, 3, 1])
    assert len(launched(compiler, g)) == 1


@pytest.mark.parametrize("shape", [(4, 4, 4, 4), (1, 4, 1, 4)])
def test_every_transposition_of_a_feature_map_stays_right(compiler, g, shape):
    x = g.random(*shape)
    for order in itertools.permutations(range(4)):
        y = g("Conv", x, g.values(4, 4, 1, 1))
        g.case("Transpose", y, perm=order)
        if order[0] == 0:
            g.case("Conv", y, g.values(2, 4, 1, 1))
    compiler.check(g)
