"""Each operator that takes float64 keeps its precision and its range."""

import re

import numpy as np
import pytest
from models import Compiler
from onnx import TensorProto, numpy_helper

from tests.support.command import BUILD, ROOT


@pytest.fixture
def compiler(tmp_path):
    return Compiler(BUILD / "kerntune", tmp_path, "host")


@pytest.fixture
def g(g):
    g.real = np.float64
    return g


def doubles(g, *shape, scale=1):
    return g.input(g.rng.standard_normal(shape) * scale)


def check_closely(compiler, g, tolerance):
    compiler.compile(g.finish())
    for name, actual, right in zip(g.cases, compiler.run(g.samples), g.expected(), strict=True):
        assert actual.dtype == right.dtype, g.describe(name)
        np.testing.assert_allclose(actual, right, tolerance, 1e-323, err_msg=g.describe(name))


def test_every_operator(compiler, g):
    x, y, third = doubles(g, 5, 37), doubles(g, 37), np.array(1 / 3)
    huge, positive = doubles(g, 5, 37, scale=1e200), g.input(g.rng.random((5, 37)) + 0.1)
    close = g.input(1 + g.rng.integers(0, 9, (5, 37)) * 1e-14)
    for name in "Add Sub Mul Div Max Min Sum Mean".split():
        g.case(name, x, g("Mul", y, third) if name != "Mean" else x)
    for name in "Abs Neg Relu Sign Reciprocal IsInf IsNaN Flatten Transpose Dropout Trilu".split():
        g.case(name, huge)
    for name in "Floor Ceil Round".split():
        g.case(name, doubles(g, 40, scale=1e10))
    for name in "Exp Sigmoid Softmax LogSoftmax".split():
        g.case(name, x)
    g.case("Log", positive), g.case("Sqrt", positive), g.case("NonZero", doubles(g, 9, scale=1e-99))
    for name in "Equal Less LessOrEqual Greater GreaterOrEqual".split():
        g.case(name, close, np.array(1 + 4e-14))
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():
        g.case(f"Reduce{name}", positive, [0]), g.case(f"Reduce{name}", positive, [1])
    g.expect(g("ReduceLogSumExp", huge), g.samples[huge].max(keepdims=True))
    g.case("ArgMax", close, axis=1), g.case("ArgMin", close), g.case("Unique", close)
    g.expect(g.outputs(2, "TopK", close, [3])[0])
    weights, rows = g.rng.random((37, 19)), g.integers(0, 5, 2, 37)
    g.case("MatMul", positive, weights), g.case("Einsum", positive, positive, equation="ik,jk")
    g.case("Gemm", positive, weights, weights[0], alpha=0.5)
    g.case("Clip", huge, third), g.case("CumSum", positive, 1), g.case("Concat", x, huge, axis=1)
    g.case("Pad", x, [1, 0, 0, 2], third), g.case("Where", g("Less", x, y), x, third)
    g.case("Range", third, np.array(5.0), third * 2), g.case("Tile", x, [2, 1])
    g.case("Gather", x, rows), g.case("GatherElements", x, rows), g.case("GatherND", x, [[1]])
    g.case("ScatterND", x, [[1]], weights.T[:1]), g.case("Compress", x, g.given([0, 1], bool))
    g.case("ScatterElements", x, np.zeros((1, 37), int), weights.T[:1])
    g.case("Squeeze", g("Unsqueeze", g("Reshape", x, [37, 5]), [0]))
    g.case("Expand", y, [2, 37]), g.case("Slice", x, [1], [3]), g.case("Split", x, [5])
    image, filters = g.input(g.rng.random((1, 3, 7, 6))), g.rng.random((3, 3, 3, 3))
    for name in ("Conv", "ConvTranspose"):
        g.case(name, image, filters, filters[0, 0, 0], pads=[1] * 4, strides=[2, 1])
    for name in ("AveragePool", "MaxPool"):
        (
            g.case(name, image, kernel_shape=[3, 3]),
            g.case(name, image, kernel_shape=[3, 2], pads=[1] * 4),
        )
    g.case("GlobalAveragePool", image), g.case("PRelu", x, y), g.case("LeakyRelu", x, alpha=0.25)
    g.expect(g("GlobalMaxPool", image), g.samples[image].max((2, 3), keepdims=True))
    scale, bias, mean, variance = g.rng.random((4, 3)) + np.array([[0], [9], [0], [0]])
    g.case("BatchNormalization", image, scale, bias, mean, variance, epsilon=0.125)
    g.case("InstanceNormalization", image, scale, bias, epsilon=0.125)
    g.case("Softsign", x), g.case("Tanh", x)
    for exponent in (0, 2, -3, 0.5, -0.5):
        g.case("Pow", positive, float(exponent))
    check_closely(compiler, g, 1e-13)
    listed = re.search(
        r"computing\[\] =(.*?);", (ROOT / "compiler/ops/float64.c").read_text(), re.S
    )
    assert set(re.findall(r"\w+", listed[1])) == {node.op_type for node in g.nodes}


def test_functions_at_the_extremes(compiler, g):
    special = [0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1.7e308, -1, 1 + 1e-15, 1 - 1e-15]
    g.case("Exp", g.input(np.concatenate([special, np.linspace(-760, 720, 999)])))
    g.case("Log", g.input(np.concatenate([special, np.exp(np.linspace(-740, 709, 999))])))
    g.case("Tanh", g.input(np.concatenate([special, np.geomspace(-1e-9, -30, 999)])))
    check_closely(compiler, g, 7e-16)


def test_conversions_round_once(compiler, g):
    def cast(x, name):
        return g("Cast", x, to=getattr(TensorProto, name))

    x, large = g.random(33), g.given([2**53 - 1, -(2**40) - 1], np.int64)
    g.expect(cast(cast(doubles(g, 33), "FLOAT"), "DOUBLE"))
    g.expect(cast(g("Sub", g("Add", cast(x, "DOUBLE"), np.array(1e5)), np.array(1e5)), "FLOAT"))
    g.expect(cast(cast(large, "DOUBLE"), "INT64"))
    g.expect(g("Div", cast(np.array(2**40 + 1), "DOUBLE"), cast(np.float32(3), "DOUBLE")))
    g.expect(cast(cast(doubles(g, 33), "FLOAT16"), "DOUBLE"))
    g.case("ConstantOfShape", [3], value=numpy_helper.from_array(np.array([0.1])))
    check_closely(compiler, g, 0)


def test_what_would_lose_precision_is_refused(compiler, g):
    x = doubles(g, 3)
    assert "cannot compute in float64; add a Cast" in compiler.refusal(g.model(g("Erf", x)))
    compiler.target = "cuda"
    assert "type float64 on a GPU (input" in compiler.refusal(g.model(g("Neg", x)))
