"""Each operator that takes float64 keeps its precision and its range."""

import math

import numpy as np
import pytest
from models import Compiler, Graph
from onnx import TensorProto, numpy_helper

from tests.support.command import BUILD

erf = np.vectorize(math.erf)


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


def test_arithmetic_and_indexing(compiler, g):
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


def test_functions(compiler, g):
    x, unit = doubles(g, 37, scale=3), g.input(g.rng.uniform(-1, 1, 37))
    v = g.samples[x]
    for name in "Sin Cos Tan Atan Sinh Cosh Asinh".split():
        g.case(name, x)
    for name in "Asin Acos Atanh".split():
        g.case(name, unit)
    g.case("Acosh", g.input(np.geomspace(1.001, 1e12, 37)))
    g.case("Elu", x, alpha=0.5), g.case("Selu", x, alpha=0.5, gamma=1.5)
    g.case("Celu", x, alpha=2.0), g.case("ThresholdedRelu", x), g.case("Shrink", x, bias=0.25)
    g.case("HardSigmoid", x, alpha=0.25)
    g.expect(g("HardSwish", x), v * np.clip(v / 6 + 0.5, 0, 1))
    u = g.samples[unit]
    g.expect(g("Gelu", unit), u * (1 + erf(u / np.sqrt(2))) / 2)
    curve = np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3))
    g.expect(g("Gelu", unit, approximate="tanh"), u * (1 + curve) / 2)
    g.expect(g("Softplus", x), np.log1p(np.exp(v)))
    g.expect(g("Mish", x), v * np.tanh(np.log1p(np.exp(v))))
    g.case("Pow", g("Abs", x), unit), g.case("Pow", x, g.integers(-9, 9, 37))
    g.case("Pow", g.integers(1, 9, 37), np.array(3.0))
    check_closely(compiler, g, 1e-13)


def test_layers(compiler, g):
    def positive(*shape):
        return g.input(g.rng.random(shape) + 0.5)

    x, channels, row = positive(2, 4, 6, 5), g.rng.random(4) + 9, g.rng.random(5) + 9
    v = g.samples[x]

    def standard(v, axes):
        return (v - v.mean(axes, keepdims=True)) / np.sqrt(v.var(axes, keepdims=True) + 0.125)

    g.expect(g("LayerNormalization", x, row, row, epsilon=0.125), standard(v, -1) * row + row)
    grouped = standard(v.reshape(2, 2, -1), -1).reshape(v.shape)
    g.expect(
        g("GroupNormalization", x, channels, channels, epsilon=0.125, num_groups=2),
        (grouped + 1) * channels[:, None, None],
    )
    squares = np.pad(v**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    near = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    g.expect(g("LRN", x, size=3, alpha=0.5), v / (1 + near / 6) ** 0.75)
    g.expect(g("GlobalLpPool", x, p=3), (v**3).sum((2, 3), keepdims=True) ** (1 / 3))
    g.case("LpNormalization", x), g.case("Hardmax", x), g.case("DepthToSpace", x, blocksize=2)
    g.case("CenterCropPad", x, [3, 7], axes=[2, 3]), g.case("OneHot", [1, 0], 3, positive(2))
    g.case("Col2Im", positive(1, 4, 9), [4, 4], [2, 2])
    g.case("NegativeLogLikelihoodLoss", positive(3, 4), [0, 3, 1], channels)
    g.case("SoftmaxCrossEntropyLoss", positive(3, 4), [0, 3, 1])
    at = (np.arange(7) + 0.5) * 5 / 7 - 0.5
    resized = np.apply_along_axis(lambda line: np.interp(at, range(5), line), 3, v)
    g.expect(g("Resize", x, None, None, [2, 4, 6, 7], mode="linear"), resized)
    line, places = positive(1, 1, 1, 5), g.rng.random(9)
    grid = g.input(np.stack([places * 2 - 1, places * 0], -1)[None, None])
    sampled = np.interp(places * 4, range(5), g.samples[line].ravel())
    g.expect(g("GridSample", line, grid, align_corners=1), sampled.reshape(1, 1, 1, 9))
    points = np.stack(
        [*np.meshgrid(np.linspace(-1, 1, 4), np.linspace(-1, 1, 7)), np.ones((7, 4))], -1
    )
    theta = g.rng.random((1, 2, 3)) + np.array([0, 0, 9])
    g.expect(
        g("AffineGrid", g.input(theta), [1, 1, 7, 4], align_corners=1), (points @ theta[0].T)[None]
    )
    signal = doubles(g, 1, 7, 2)
    spectrum = np.fft.fft(g.samples[signal] @ [1, 1j])
    g.expect(g("DFT", signal), np.stack([spectrum.real, spectrum.imag], -1))
    hann = g("HannWindow", 9, output_datatype=TensorProto.DOUBLE)
    g.expect(hann, np.sin(np.arange(9) * np.pi / 9) ** 2)
    for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = [g.rng.random((1, gates * 3, n)) / 4 for n in (4, 3)]
        g.case(name, positive(5, 2, 4), *weights, hidden_size=3)
    check_closely(compiler, g, 1e-13)


def test_attention(compiler):
    g = Graph(opset=23)
    q, k, v = (g.input(g.rng.random((1, 2, 5, 6))) for _ in range(3))
    scores = np.exp(g.samples[q] @ g.samples[k].swapaxes(2, 3) / np.sqrt(6))
    g.expect(g("Attention", q, k, v), scores / scores.sum(-1, keepdims=True) @ g.samples[v])
    check_closely(compiler, g, 1e-13)


def test_functions_at_the_extremes(compiler, g):
    special = [0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1.7e308, -1, 1 + 1e-15, 1 - 1e-15]
    g.case("Exp", g.input(np.concatenate([special, np.linspace(-760, 720, 999)])))
    g.case("Log", g.input(np.concatenate([special, np.exp(np.linspace(-740, 709, 999))])))
    g.case("Tanh", g.input(np.concatenate([special, np.geomspace(-1e-9, -30, 999)])))
    angles = np.concatenate([special, np.geomspace(1e-12, 1e308, 999), np.arange(99) * np.pi / 2])
    g.case("Sin", g.input(angles)), g.case("Cos", g.input(-angles))
    check_closely(compiler, g, 7e-16)


def test_erf_powers_and_remainders_at_the_extremes(compiler, g):
    x = np.concatenate([[0, np.inf, -np.inf, np.nan, 1e-300], np.linspace(-7, 7, 999)])
    g.expect(g("Erf", g.input(x)), erf(x))
    special = [0, 1, 2, 3, 0.5, 0.1, 5e-324, 3e-310, 1.7e308, 2.0**53, np.inf, np.nan]
    a, b = (g.input(each) for each in np.meshgrid(*[[*special, *np.negative(special)]] * 2))
    g.case("Pow", a, b)
    check_closely(compiler, g, 2e-13)
    g.cases.clear()
    g.case("Mod", a, b, fmod=1), g.case("Pow", g.input(np.arange(-9.0, 9)), np.array(7.0))
    g.case("Mod", *(g.input(np.exp(g.rng.uniform(-740, 709, 999))) for _ in range(2)), fmod=1)
    check_closely(compiler, g, 0)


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


def test_what_has_no_float64_is_refused(compiler, g):
    x = doubles(g, 3)
    quantised = g.model(g("DynamicQuantizeLinear", x))
    assert "not defined for float64; add a Cast" in compiler.refusal(quantised)
    compiler.target = "cuda"
    assert "type float64 on a GPU (input" in compiler.refusal(g.model(g("Neg", x)))
