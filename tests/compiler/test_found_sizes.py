"""Operators whose results have sizes that depend on data, against NumPy."""

import numpy as np
import pytest
from models import Graph, assert_close
from ranged import RangedGraph, check_at


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_non_zero_and_compress(compiler, g, share):
    for shape in ((1,), (17,), (3, 5, 21), (5000,)):
        x = g.given(g.values(*shape) * (g.rng.random(shape) < share))
        g.expect(g("NonZero", x), np.array(np.nonzero(g.samples[x])))
    g.expect(g("Shape", g("NonZero", x)), [1, np.count_nonzero(g.samples[x])])
    x, flags = g.random(4, 9), g.given(g.rng.random(7) < share, bool)
    for axis in (None, -1):
        attributes = {} if axis is None else {"axis": axis}
        right = np.compress(g.samples[flags], g.samples[x], axis)
        g.expect(g("Neg", g("Compress", x, flags, **attributes)), -right)
    compiler.check(g)


def test_a_found_extent_of_one_broadcasts(compiler, g):
    x, rows = g.random(20, 2, 2), g.random(5, 1, 1)
    flags = [g.given(np.arange(20) < 5, bool) for _ in range(2)]
    a, b = (g("Compress", x, each, axis=0) for each in flags)
    g.case("Sub", a, b), g.case("MatMul", a, b), g.case("Einsum", a, b, equation="...j,...j")
    chain = a
    for _ in range(12):
        chain = g("Sub", b, g("Add", chain, a))
    g.expect(chain)
    g.case("Mul", a, rows), g.case("Expand", a, g.given([5, 1, 1], np.int64))
    compiler.compile(g.finish())
    for counts in ((5, 5), (1, 5), (5, 1), (1, 1), (1, 0), (1, 19)):
        g.samples |= {each: np.arange(20) >= 20 - n for each, n in zip(flags, counts, strict=True)}
        for actual, right in zip(compiler.run(g.samples), g.expected(), strict=True):
            assert_close(actual, right, str(counts))
    g.samples[flags[0]] = np.arange(20) < 5
    assert "Sub" in compiler.failure(g.samples)


def test_found_sizes_follow_ranges(compiler):
    g = RangedGraph(n=(0, 300), m=(1, 5))
    x = g.ranged("m", "n", dtype=np.int32, below=9)
    g.expect(g("NonZero", x)), g.expect(g("Unique", x))
    compiler.compile(g.finish(), *g.options())
    for sizes in g.some_sizes(3):
        check_at(compiler, g, sizes, lambda v: (np.nonzero(v[x]), np.unique(v[x])))


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(compiler, g, is_sorted):
    for x, axis in ((g.integers(-9, 9, 7, 11), None), (g.integers(0, 2, 2, 40, 2, dtype="f"), 1)):
        values, first, inverse, counts = np.unique(g.samples[x], True, True, True, axis)
        order = np.arange(len(first)) if is_sorted else np.argsort(first)
        right = values.take(order, axis), first[order], np.argsort(order)[inverse.ravel()]
        names = g.outputs(4, "Unique", x, sorted=is_sorted, **({"axis": axis} if axis else {}))
        for name, value in zip(names, (*right, counts[order]), strict=True):
            g.expect(name, value)
    compiler.check(g)


def test_arguments_may_come_at_run_time(compiler, g):
    def given(*values):
        return g.given(values, np.int64)

    x, column = g.random(4, 6, 5), g.random(3, 1)
    g.case("Reshape", x, given(0, -1, 3))
    g.case("Reshape", x, g("Concat", np.array([2]), given(-1), axis=0))
    g.case("Slice", x, given(-5, 1), given(2**63 - 1, -1), [1, 2])
    g.case("Slice", x, given(4), given(-99), [2], [-2])
    g.case("Slice", x, given(3), given(1), [0])
    g.case("Expand", column, given(2, 1, 7))
    g.case("ConstantOfShape", given(3, 0))
    g.case("Tile", column, given(2, 3))
    g.case("Pad", column, given(1, 0, 2, 3))
    for ends, dtype in (((3, -20, -4), np.int32), ((0.5, 2, 0.4), "f"), ((5, 1, 1), np.int64)):
        g.case("Range", *(g.given(end, dtype) for end in ends))
    for name in g.outputs(2, "TopK", x, given(4), axis=1):
        g.expect(name)
    for name in g.outputs(2, "Split", x, given(1, 3)):
        g.expect(name)
    compiler.check(g)


def test_a_size_past_its_bound_names_the_option(compiler, g):
    limit = g.given(20000, np.int64)
    g.expect(g("Range", 0, limit, 1), np.arange(20000))
    compiler.compile(g.finish())
    message = compiler.failure(g.samples)
    assert "gets a size of 20000" in message
    compiler.check(g, None, *message.split()[-2:])
    compiler.artifact.unlink()
    assert "has 1 sizes that depend on data" in compiler.refusal(g.finish(), "--dim", "found2=0..9")


def suppressed(boxes, scores, most, overlap, threshold):
    def area(low, high):
        return np.maximum(high - low, 0).prod(-1)

    rows = []
    for image, number in np.ndindex(scores.shape[:2]):
        low, high = np.sort(boxes[image].reshape(-1, 2, 2), 1).transpose(1, 0, 2)
        own, kept = scores[image, number], []
        for i in np.argsort(-own, kind="stable"):
            both = area(np.maximum(low[i], low[kept]), np.minimum(high[i], high[kept]))
            either = area(low[i], high[i]) + area(low[kept], high[kept]) - both
            if own[i] > threshold and len(kept) < most and not (both / either > overlap).any():
                kept.append(i)
        rows += [(image, number, i) for i in kept]
    return np.array(rows, np.int64).reshape(-1, 3)


def test_suppression_gives_no_box_one_or_the_most(each_compiler):
    g = Graph()
    boxes, scores = g.random(2, 150, 4), g.given(g.values(2, 3, 150).round(1))
    g.samples[scores][1, 2, 77] = 9
    most, threshold = g.given([0], np.int64), g.given([0])
    g.expect(g("NonMaxSuppression", boxes, scores, most, np.float32([0.2]), threshold))
    each_compiler.compile(g.finish())
    for limit, least, count in (
        (5, 10, 0),
        (5, 8, 1),
        (5, -9, 30),
        (0, -9, 0),
        (2**62, 0.55, None),
    ):
        right = suppressed(g.samples[boxes], g.samples[scores], limit, 0.2, least)
        assert count in (None, len(right))
        inputs = g.samples | {most: np.array([limit]), threshold: np.float32([least])}
        assert_close(each_compiler.run(inputs)[0], right)
