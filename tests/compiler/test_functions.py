"""Element-wise functions and reductions that are composed of the back ends' own, against NumPy."""

import numpy as np
import pytest

MAGNITUDES = [
    0,
    1e-30,
    1e-6,
    1e-3,
    0.41,
    0.42,
    0.9999,
    1,
    1.0001,
    2.4,
    2.5,
    88,
    89.4,
    5e3,
    3e38,
    np.inf,
]


def test_trigonometric_functions_are_right_to_a_few_bits(each_compiler, g):
    values = np.float32([*MAGNITUDES, np.nan, *np.exp(g.rng.uniform(-8, 3, 400))])
    values = np.concatenate([values, -values])
    functions = {
        "Atan": np.arctan,
        "Asin": np.arcsin,
        "Acos": np.arccos,
        "Sinh": np.sinh,
        "Cosh": np.cosh,
        "Asinh": np.arcsinh,
        "Acosh": np.arccosh,
        "Atanh": np.arctanh,
    }
    x, angles = g.given(values), values[np.abs(values) < 100]
    with np.errstate(all="ignore"):
        for name, function in functions.items():
            g.expect(g(name, x), function(values.astype(float)).astype(np.float32))
    g.expect(g("Tan", g.given(angles)), np.tan(angles.astype(float)))
    each_compiler.compile(g.finish())
    for name, actual in zip(g.cases, each_compiler.run(g.samples), strict=True):
        np.testing.assert_allclose(actual, g.cases[name], 2e-6, err_msg=name)


def test_activations(compiler, g):
    x = g.given([0, 0.5, -0.5, 1, 60, -60, *(3 * g.values(30))])
    v, bias = g.samples[x].astype(float), g.values(36)
    for operator in ("Celu", "Softsign", "ThresholdedRelu", "Shrink"):
        g.case(operator, x)
    g.case("Celu", x, alpha=2.5)
    g.case("ThresholdedRelu", x, alpha=-0.25)
    g.case("Shrink", x, lambd=1.5, bias=0.25)
    g.expect(
        g("Shrink", g.given([2**24 + 1, -9, 1], np.int32), lambd=1.5, bias=2.0), [2**24 - 1, -7, 0]
    )
    g.expect(g("com.microsoft.QuickGelu", x), v / (1 + np.exp(-1.702 * v)))
    w = v + bias
    g.expect(
        g("com.microsoft.FastGelu", x, bias),
        w / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (w + 0.044715 * w**3))),
    )
    g.expect(g("Sub", g("com.microsoft.BiasGelu", x, bias), g("Gelu", g("Add", x, bias))), 0 * v)
    g.expect(g("Sub", g("com.microsoft.Gelu", x), g("Gelu", x)), 0 * v)
    for options in ({}, {"detect_negative": 0}, {"detect_positive": 0}):
        g.case("IsInf", g.given([1, np.inf, -np.inf, np.nan]), **options)
    g.noise = 1e-6
    compiler.check(g)


def test_bitwise_operators(each_compiler, g):
    for dtype in (np.uint8, np.int8, np.int32, np.int64):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        a, b = (
            g.given([*ends, *g.rng.integers(least, most, 17)], dtype)
            for ends in ([least, most, most], [least, most, least])
        )
        for operator in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
            g.case(operator, a, b)
        g.case("BitwiseNot", a)
    x, by = np.uint8([[255], [1], [0x5A]]), np.uint8([0, 1, 7, 8, 33])
    for direction, right in (("LEFT", x.astype(int) << by), ("RIGHT", x.astype(int) >> by)):
        g.expect(
            g("BitShift", g.input(x), g.input(by), direction=direction), right.astype(np.uint8)
        )
    each_compiler.check(g)


def test_reductions(compiler, g):
    x = g.random(3, 18, 7, 2)
    for operator in ("ReduceL1", "ReduceSumSquare", "ReduceLogSumExp"):
        g.case(operator, x, [1, 3], keepdims=0)
        g.case(operator, x)
    g.case("ReduceLogSum", g("Abs", x), [-1])
    g.case("ReduceL1", g.integers(-9, 9, 4, 5), [0])
    extreme = g.given([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, 3]])
    g.expect(g("ReduceLogSumExp", extreme, [1], keepdims=0), [1000 + np.log(2), -np.inf, np.inf, 3])
    g.case("Hardmax", g("Round", x), axis=1)
    v = g.samples[x].astype(float)
    centred = v - v.mean((0, 2, 3), keepdims=True)
    g.expect(g("MeanVarianceNormalization", x), centred / v.std((0, 2, 3), keepdims=True))
    g.expect(g("GlobalLpPool", x, p=3), (np.abs(v) ** 3).sum((2, 3), keepdims=True) ** (1 / 3))
    g.case("LpPool", x, kernel_shape=[3, 2], strides=[2, 1])
    compiler.check(g)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(compiler, g, reduction):
    scores, labels = g.random(4, 5, 3), g.integers(0, 5, 4, 3)
    for operator in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        g.case(operator, scores, labels, reduction=reduction)
        g.case(operator, scores, labels, g.rng.random(5), reduction=reduction, ignore_index=2)
    compiler.check(g)
