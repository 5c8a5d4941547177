"""Operators at the ends of their types' ranges, and with infinities, NaNs and signed zeros."""

import itertools
import math

import numpy as np
import pytest
from models import INT64_MAX, Graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = np.inf, np.nan
LARGEST = np.finfo(np.float32).max
SIZES = [0, 1e-45, 3e-42, 1e-38, 0.1, 0.3, 0.5, 1, 2, 3, 7, 6e7, 1e30, LARGEST, INF]
EDGES = np.array([*SIZES, *(-float(size) for size in SIZES), NAN], np.float32)


def check_exactly(compiler, g):
    """Bit for bit, except that one NaN is as good as another."""
    compiler.compile(g.finish())
    for name, actual, right in zip(g.cases, compiler.run(g.samples), g.expected(), strict=True):
        np.testing.assert_array_equal(actual, right, g.describe(name), strict=True)
        zeros = right == 0
        assert (np.signbit(actual[zeros]) == np.signbit(right[zeros])).all(), g.describe(name)


def test_a_float_remainder_is_exact(each_compiler):
    g = Graph(opset=29)
    drawn = g.rng.integers(0, 2**32, (2, 1500), np.uint32).view(np.float32)
    a, b = np.hstack([np.array([*itertools.product(EDGES, EDGES)]).T, drawn])
    g.expect(g("Mod", g.input(a), g.input(b), fmod=1), np.fmod(a, b))
    g.expect(g("Mod", a, b, fmod=1), np.fmod(a, b))
    g.expect(g("Mod", g.input(a), 0.3, fmod=1), np.fmod(a, np.float32(0.3)))
    g.expect(g("Mod", g.input(a), g.input(b)), np.mod(a, b))
    g.expect(g("Mod", g.given([7, -7], np.int64), g.given([0, 0], np.int64), fmod=1), [0, 0])
    check_exactly(each_compiler, g)


def whole_power(x, y):
    """In float64, whose last bit NumPy's own may miss, and then cut: a NaN is 0, and what is out of
    range saturates."""
    reals = np.power(x.astype(float).astype(np.longdouble), y).astype(float)
    limits = np.iinfo(x.dtype)
    held = np.clip(np.nan_to_num(reals), -(2.0**64), 2.0**64).ravel()
    whole = [min(max(int(real), limits.min), limits.max) for real in held]
    return np.array(whole, x.dtype).reshape(reals.shape)


def test_an_integer_to_a_float_power(each_compiler, g):
    bases = [0, 1, -1, 2, -2, 3, -7, 10, 12, 81, 4097, 10**6, 16777217, 2**31 - 1, -(2**31)]
    large = [3037000499, 94906265**2, 2**53 + 1, 2**62 + 1537, 2**63 - 1, -(2**63)]
    exponents = [0, 1, 2, 3, 6, 9, 31, 63, 64, 1e9, -1, -2, -1e-9, -1e-30, 1e-9, INF, -INF, NAN]
    exponents = np.array([*exponents, 0.5, 0.25, 1 / 3, 0.7, 1.5, 2.5, 7.75, -0.5], np.float32)
    x = np.array(bases + large)[:, None]
    right = whole_power(x, exponents)
    # A fractional power that a float64 cannot hold may differ in its last bit.
    kept = (np.abs(right.astype(float)) < 2**45) | (exponents == np.floor(exponents))
    kept |= right == INT64_MAX
    x, y = (np.broadcast_to(part, kept.shape)[kept] for part in (x, exponents))
    g.expect(g("Pow", g.input(x), g.input(y)), right[kept])
    g.expect(g("Pow", x, y), right[kept])
    check_exactly(each_compiler, g)


def test_integers_to_constant_float_powers(compiler, g):
    small = np.array([12, -12, 10, 4097, 10**6, 16777217, -(2**31)], np.int32)
    for exponent in (1.0, 2.0, 9.0, 0.5):
        g.expect(g("Pow", g.input(small), exponent), whole_power(small, exponent))
    roots = (2 ** g.rng.uniform(1, 13, 2000)).astype(np.int64)
    g.expect(g("Pow", g.input(roots**4), 0.75), roots**3)
    roots = (2 ** g.rng.uniform(1, 22, 2000)).astype(np.int64)
    g.expect(g("Pow", g.given([roots**2, roots**2 - 1], np.int64), 0.5), [roots, roots - 1])
    check_exactly(compiler, g)


def test_cheaper_forms_of_a_power_keep_its_special_values(each_compiler, g):
    x = np.array([0, -0.0, 1, -1, 4, -4, 2.0**100, -(2.0**100), 2.0**-100, INF, -INF, NAN])
    x = x.astype(np.float32)
    for exponent in (0.5, 1.0, 2.0, 3.0, 0.0, -1.0, -0.5):
        right = np.power(x.astype(float), np.full(x.shape, exponent)).astype(np.float32)
        g.expect(g("Pow", g.input(x), exponent), right)
        g.expect(g("Pow", x, exponent), right)
    check_exactly(each_compiler, g)


def test_a_float_to_a_large_integer_power(compiler, g):
    x = np.array([[-1], [-1 - 2**-23], [1 - 2**-24], [-2], [-0.0], [-INF], [NAN]], np.float32)
    y = np.array([3, -257, 2**24 + 1, -(2**24) - 1, 2**28 + 15, 2**28 + 16, 2**40 + 1])
    right = np.power(x, y).astype(np.float32)
    g.expect(g("Pow", g.input(x), g.input(y)), right)
    g.expect(g("Pow", g.input(x), y), right)
    g.expect(g("Pow", g.input(x), y[2]), right[:, 2:3])
    compiler.compile(g.finish())
    for actual, right in zip(compiler.run(g.samples), g.expected(), strict=True):
        np.testing.assert_allclose(actual, right, 1e-6)


def test_the_norm_of_integers_is_exact(compiler, g):
    rows = [[0, 0], [1, 1], [-3, 4], [16777217, 0], [2**31 - 1, 1], [200000000, 20000]]
    rows += g.rng.integers(-(2**30), 2**30, (200, 2)).tolist()
    right = [math.isqrt(a * a + b * b) for a, b in rows]
    for dtype in (np.int32, np.int64):
        g.expect(g("ReduceL2", g.given(rows, dtype), [1], keepdims=0), np.array(right, dtype))
    g.expect(g("ReduceL2", g.given([2**40, 0], np.int64)), [2**40])
    check_exactly(compiler, g)


def scatter_convolution(x, w, strides, dilations, pad):
    """ConvTranspose by its definition, in which no absent term is computed."""
    steps = np.array(strides)
    sizes = (np.array(x.shape[2:]) - 1) * steps + (np.array(w.shape[2:]) - 1) * dilations + 1
    y = np.zeros((1, w.shape[1], *(sizes + steps - 1)))
    for tap in np.ndindex(*w.shape[2:]):
        first = np.array(tap) * dilations
        places = map(slice, first, first + steps * x.shape[2:] - steps + 1, steps)
        terms = x[0, :, None].astype(float) * w[(..., *tap, *[None] * len(tap))]
        y[(0, ..., *places)] += terms.sum(0)
    return y[(..., *[slice(pad, -pad or None)] * len(strides))]


@pytest.mark.parametrize("spoiled", ["input", "weights"])
def test_a_transposed_convolution_multiplies_no_absent_term(compiler, g, spoiled):
    for channels, size, kernel, strides, dilation, pad in [
        ((17, 9), 12, 3, [2, 2], 1, 1),
        ((5, 18), 5, 1, [2, 2], 1, 0),
        ((3, 1), 7, 3, [3, 1], 2, 1),
        ((4, 8), 9, 5, [4], 1, 2),
    ]:
        rank = len(strides)
        x, w = g.values(1, channels[0], *[size] * rank), g.values(*channels, *[kernel] * rank)
        if spoiled == "input":
            x[(0, 1, *[size // 2] * rank)], x[(0, 2, *[0] * rank)] = INF, NAN
        else:
            w[(1, 0, *[0] * rank)] = -INF
        y = scatter_convolution(x, w, strides, dilation, pad)
        how = {"strides": strides, "dilations": [dilation] * rank, "pads": [pad] * 2 * rank}
        extra = [stride - 1 for stride in strides]
        g.expect(g("ConvTranspose", g.input(x), w, output_padding=extra, **how), y)
        if spoiled == "input":
            like = g.input(np.zeros(y.shape, np.float32))
            g.expect(g("com.microsoft.ConvGrad", g.input(x), like, g.input(w), **how), y)
    compiler.check(g)


def test_other_absent_terms_spoil_nothing(compiler, g):
    row = g.given([1, INF, 3, 5, NAN, 7, 9])
    corners = {"coordinate_transformation_mode": "align_corners"}
    linear = [1, INF, INF, INF, 3, 4, 5, NAN, NAN, NAN, 7, 8, 9]
    g.expect(g("Resize", row, None, None, [13], mode="linear", **corners), linear)
    g.expect(g("Resize", row, None, None, [3], mode="cubic", **corners), [1.0, 5, 9])
    wide = g.given([1, 1, 1, 1, 1, 1, INF, 1, 1, 1, 1, 1])
    g.expect(g("Resize", wide, None, None, [4], mode="linear", antialias=1), [1, INF, INF, 1])
    g.expect(g("CumSum", row, 0, exclusive=1), [0, 1, INF, INF, INF, NAN, NAN])
    g.expect(g("Trilu", g.given([[1, 2], [INF, NAN]])), [[1, 2], [0, NAN]])
    g.expect(g("Einsum", g.given([[1, INF], [NAN, 2]]), equation="ii"), 3.0)
    spread = g("AveragePoolGrad", g.given([[[2, INF, 4]]]), kernel_shape=[2], strides=[3])
    g.expect(spread, [[[1, 1, 0, INF, INF, 0, 2, 2]]])
    added = g("ScatterND", g.given([1, 2]), g.given([[1]], np.int64), [INF], reduction="add")
    g.expect(added, [1, INF])
    compiler.check(g)


def test_a_scale_stays_out_of_weights_that_it_would_overflow(compiler, g):
    product = g("MatMul", g.given([[1e-20, 0]]), [[1e20, 1], [1e20, 1]])
    g.expect(g("Mul", product, 1e20), [[1e20, 1]])
    compiler.check(g)


def test_long_sums_in_models_are_accurate(compiler, g):
    same = g("Conv", g.given(np.full((1, 8, 512, 512), 0.7)), np.eye(8).reshape(8, 8, 1, 1))
    g.case("GlobalAveragePool", same)
    g.case("InstanceNormalization", same, np.ones(8), np.zeros(8))
    a, b = (g.rng.random(shape, np.float32) for shape in [(4, 10**6), (10**6, 16)])
    g.case("MatMul", g.given(a), g.given(b))
    compiler.compile(g.finish())
    mean, normal, product = compiler.run(g.samples)
    np.testing.assert_allclose(mean, 0.7, rtol=1e-6)
    # One unit in the mean's last place becomes 1.9e-5 here.
    np.testing.assert_allclose(normal, 0, atol=4e-5)
    np.testing.assert_allclose(product, a.astype(float) @ b.astype(float), rtol=1e-6)
