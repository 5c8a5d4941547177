"""Static and dynamic int8. Integer results must equal NumPy's, bit for bit."""

import itertools
import json
import re

import numpy as np
import pytest
from models import Compiler
from onnx import TensorProto
from quantised import (
    I8,
    U8,
    Quantised,
    activation,
    convolve,
    parameters_for,
    requantised,
    saturate,
    weights,
    whole_range,
)

from tests.support.boards import emulated
from tests.support.command import BUILD

SIGNS = list(itertools.product([U8, I8], repeat=2))
MS = "com.microsoft."

# The input, the weights, and the attributes.
CONVOLUTIONS = [
    ((1, 16, 9, 10), (24, 16, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((2, 3, 13, 12), (9, 3, 5, 5), {"pads": [2, 1, 0, 3], "strides": [2, 2]}),
    ((1, 19, 8, 7), (19, 1, 3, 3), {"pads": [1, 0, 1, 2], "strides": [2, 1], "group": 19}),
    ((1, 12, 11, 3), (10, 6, 3, 2), {"pads": [4, 1, 3, 1], "dilations": [2, 1], "group": 2}),
    ((1, 7, 20), (5, 7, 4), {"pads": [3, 5], "strides": [3]}),
    ((1, 37, 4, 5), (18, 37, 1, 1), {}),
    ((1, 8, 4, 5, 6), (8, 8, 2, 3, 3), {"pads": [1, 1, 1, 0, 1, 1]}),
]


def by_channel(vector, x):
    return vector.reshape(vector.shape + (1,) * (x.ndim - 2) * vector.ndim)


def add_convolution(g, number, form):
    shape, filters, attributes = CONVOLUTIONS[number % len(CONVOLUTIONS)]
    x_type, w_type = SIGNS[number % 4]
    x = activation(g, x_type, *shape, zero=None if number % 5 else np.iinfo(x_type).min)
    w = weights(g, w_type, *filters, axis=0 if number % 3 else None, symmetric=number % 2)
    sums = convolve(x.steps, w.steps, **attributes)
    if form == "ConvInteger":
        y = g(form, x.name, w.name, x.zero, w.zero, **attributes)
        return g.expect(y, sums.astype(np.int32))
    bias = g.rng.integers(-9000, 9000, filters[0], np.int32)
    sums = sums + by_channel(bias, sums)
    *result, right = requantised(sums, by_channel(x.scale * w.scale, sums), x_type)
    if form == "QLinearConv":
        return g.expect(g(form, *x.operands, *w.operands, *result, bias, **attributes), right)
    bias = g("DequantizeLinear", bias, x.scale * w.scale, axis=0)
    y = g("Conv", x.dequantised(g), w.dequantised(g), bias, **attributes)
    return g.expect(g("QuantizeLinear", y, *result), right)


def test_convolutions_in_every_form_and_sign(each_compiler, g):
    forms = ["Conv", "QLinearConv", "ConvInteger"]
    for number in range(len(forms) * len(CONVOLUTIONS) if each_compiler.target == "host" else 5):
        add_convolution(g, number, forms[number % len(forms)])
    each_compiler.check(g)


# A target, the CPU that QEMU plays for it, and what its kernels must use.
PATHS = [
    ("x86-64", None, "pmaddwd", []),
    ("haswell", None, "im2col", []),
    ("skylake-avx512", None, "pmaddwd", []),
    ("alderlake", None, "vpdpbusd_vex", ["avxvnni"]),
    ("cascadelake", None, "vpdpbusd", ["avx512vnni"]),
    ("sapphirerapids", None, "amx", ["amx-tile", "amx-int8"]),
    ("cortex-a53", "cortex-a53", "contraction", []),
    ("cortex-a76", "cortex-a76", "sdot", ["dotprod"]),
]


@pytest.mark.parametrize(("cpu", "played", "word", "features"), PATHS, ids=[p[0] for p in PATHS])
def test_every_instruction_path_gives_the_same_bits(tmp_path, g, cpu, played, word, features):
    runner = emulated("-cpu", played) if played else []
    compiler = Compiler(BUILD / "kerntune", tmp_path, f"llvm -mcpu={cpu}", runner)
    for number in range(3):
        add_convolution(g, number, "QLinearConv")
    for a_type, b_type in SIGNS:
        a, b = whole_range(g, a_type, 40, 512), whole_range(g, b_type, 512, 50)
        a[0], b[:, 0], b[:, 1] = np.iinfo(a_type).max, np.iinfo(b_type).max, np.iinfo(b_type).min
        g.expect(g("MatMulInteger", g.input(a), b), a.astype(np.int32) @ b)
        g.expect(g("MatMulInteger", g.input(a[:1]), g.input(b)), a[:1].astype(np.int32) @ b)
    compiler.compile(g.finish())
    artifact = json.loads(compiler.call("inspect", compiler.artifact, "--json").stdout)
    used = {part for k in artifact["kernels"] for part in re.split("[ =]", k["schedule"])}
    assert word in used and set(features) <= set(artifact["features"])

    def features_of(target):
        return set(
            json.loads(compiler.call("devices", "--target", target, "--json").stdout)["features"]
        )

    needed = features_of(f"llvm -mcpu={artifact['architecture']}") | set(artifact["features"])
    if not played and not needed <= features_of("host"):
        pytest.skip("this CPU lacks it, and QEMU has no AVX-512, VNNI or AMX")
    compiler.check(g)


def test_matrix_products_in_every_form_and_sign(compiler, g):
    for number, (a_type, b_type) in enumerate(SIGNS):
        a = activation(g, a_type, 2, 5, [40, 37][number % 2])
        b = weights(g, b_type, a.values.shape[-1], 19, axis=[1, None][number // 2])
        sums, scales = a.steps @ b.steps, a.scale * b.scale
        *result, right = requantised(sums, scales, a_type)
        g.expect(g("MatMulInteger", a.name, b.name, a.zero, b.zero), sums.astype(np.int32))
        g.expect(g("QLinearMatMul", *a.operands, *b.operands, *result), right)
        y = g("MatMul", a.dequantised(g), b.dequantised(g))
        g.expect(g("QuantizeLinear", y, *result), right)
        bias, parameters = g.values(19), (a.scale, b.scale, a.zero, b.zero)
        y = g(MS + "MatMulIntegerToFloat", a.name, b.name, *parameters, bias)
        g.expect(y, sums.astype(np.float32) * scales + bias)
    compiler.check(g)


def test_gemm(compiler, g):
    a, b = activation(g, U8, 24, 3), weights(g, I8, 17, 24, axis=0)
    bias, both = g.rng.integers(-999, 999, 17, np.int32), {"transA": 1, "transB": 1}
    sums, scales = a.steps.T @ b.steps.T + bias, a.scale * b.scale
    *result, right = requantised(sums, scales, U8)
    g.expect(g(MS + "QGemm", *a.operands, *b.operands, bias, *result, **both), right)
    y = g(MS + "QGemm", *a.operands, *b.operands, bias, alpha=0.5, **both)
    g.expect(y, sums.astype(np.float32) * scales / 2)
    factors = a.dequantised(g), b.dequantised(g)
    y = g("Gemm", *factors, g("DequantizeLinear", bias, scales, axis=0), **both)
    g.expect(g("QuantizeLinear", y, *result), right)
    # A bias in other steps, and one that would overflow the sum, are added as floats.
    for integers, scale in (bias, 3 * scales), (np.full(17, 2**31 - 1, np.int32), scales):
        g.case("Gemm", *factors, g("DequantizeLinear", integers, scale, axis=0), **both)
    compiler.check(g)


def test_operands_and_parameters_that_come_at_run_time(compiler, g):
    a, b = activation(g, I8, 2, 6, 21), activation(g, U8, 2, 21, 9)
    rows, columns = whole_range(g, I8, 2, 6, 1), whole_range(g, U8, 9)
    sums = (a.values.astype(np.int32) - rows) @ (b.values.astype(np.int32) - columns)
    g.expect(g("MatMulInteger", a.name, b.name, g.input(rows), g.input(columns)), sums)
    *result, right = requantised(a.steps @ b.steps, a.scale * b.scale, I8)
    given = [g.input(x) for x in (a.scale, a.zero, b.scale, b.zero, *result)]
    g.expect(g("QLinearMatMul", a.name, *given[:2], b.name, *given[2:]), right)
    for channels in 2, 8:
        x, w = activation(g, U8, 1, channels, 6, 7), activation(g, U8, 5, channels, 3, 3)
        y = g("ConvInteger", x.name, w.name, g.input(x.zero), g.input(w.zero), pads=[1] * 4)
        g.expect(y, convolve(x.steps, w.steps, [1] * 4).astype(np.int32))
    compiler.check(g)


def test_extreme_sums_do_not_saturate(each_compiler, g):
    w = np.tile(np.array([127, -128], I8), (4096, 9))
    right = np.tile(np.array([127, -128], np.int32) * 255 * 4096, (5, 9))
    g.expect(g("MatMulInteger", g.input(np.full((5, 4096), 255, U8)), w), right)
    each_compiler.check(g)


def test_quantising_rounds_halves_to_even_and_saturates(each_compiler, g):
    x = np.array([*np.arange(-9, 9) / 4, 1e9, -1e9, np.inf, -np.inf, 17e3, -17e3], np.float32)
    given, half = g.input(x), np.array(0.5, np.float32)
    for zero in np.array(3, U8), np.array(-4, I8), np.array(-1001, np.int16):
        g.expect(g("QuantizeLinear", given, half, zero), saturate(x * 2, zero))
    g.expect(g("QuantizeLinear", given, half), saturate(x * 2, np.array(0, U8)))
    y = g("QuantizeLinear", given, half, output_dtype=TensorProto.INT4)
    g.expect(g("DequantizeLinear", y, half), np.clip(np.rint(x * 2), -8, 7) / 2)
    a, one, zero = activation(g, U8, 40, 1, zero=128, scale=1), np.float32(1), np.array(0, I8)
    y = g("QLinearMatMul", *a.operands, np.ones((1, 3), I8), one, zero, 2 * one, np.array(1, I8))
    g.expect(y, saturate(np.tile(a.steps, 3) / 2, np.array(1, I8)))
    each_compiler.check(g)


def test_scales_along_an_axis_and_in_blocks(compiler, g):
    x = g.random(3, 10, 4)
    for shape, attributes in ((10,), {}), ((4,), {"axis": -1}), ((3, 3, 4), {"block_size": 4}):
        scale, zero = np.abs(g.values(*shape)) / 50, whole_range(g, I8, *shape)
        y = g.case("QuantizeLinear", x, scale, zero, **attributes)
        g.case("DequantizeLinear", y, scale, zero, **attributes)
    compiler.check(g)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_bytes_are_interpolated_and_rounded(compiler, g, dtype):
    x, scales = whole_range(g, dtype, 1, 3, 5, 6), np.array([1, 1, 2, 2], np.float32)
    x.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    right = x.astype(np.float64)
    for axis in 2, 3:
        at = np.arange(2 * x.shape[axis]) / 2 - 0.25
        right = np.apply_along_axis(lambda v, at=at: np.interp(at, range(len(v)), v), axis, right)
    g.expect(g("Resize", g.input(x), None, scales, mode="linear"), np.rint(right).astype(dtype))
    compiler.check(g)


def dynamically_quantised(x):
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = np.array((high - low) / np.float32(255) or 1, np.float32)
    zero = saturate(-low / scale, np.array(0, U8))
    return Quantised(None, saturate(x / scale, zero), scale, np.array(zero))


def test_dynamic_quantisation(each_compiler, g):
    w, bias = weights(g, I8, 33, 20, axis=1), g.values(20)
    for x in g.values(7, 33), -np.abs(g.values(1, 33)), np.zeros((2, 33), np.float32):
        given, q = g.input(x), dynamically_quantised(x)
        integers, scale, zero = g.outputs(3, "DynamicQuantizeLinear", given)
        sums = q.steps @ w.steps
        g.expect(integers, q.values), g.expect(scale, q.scale), g.expect(zero, q.zero)
        g.expect(g("MatMulInteger", integers, w.name, zero, w.zero), sums.astype(np.int32))
        right = sums.astype(np.float32) * (q.scale * w.scale) + bias
        g.expect(g(MS + "DynamicQuantizeMatMul", given, *w.operands, bias), right)
    each_compiler.check(g)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def pooled(x):
    return x.reshape(1, 10, 3, 2, 3, 2).mean((3, 5))


@pytest.mark.parametrize("dtype", [U8, I8])
def test_the_other_qlinear_operators_round_the_exact_result(compiler, g, dtype):
    a, b = activation(g, dtype, 1, 10, 6, 6), activation(g, dtype, 10, 1, 6, scale=0.013)
    c = activation(g, dtype, 1, 3, 6, 6, scale=0.031)
    x, window = a.real.astype(np.float64), {"kernel_shape": [2, 2], "strides": [2, 2]}
    cases = [
        ("Add", b.operands, {}, x + b.real),
        ("Mul", b.operands, {}, x * b.real),
        ("Sigmoid", (), {}, 1 / (1 + np.exp(-x))),
        ("LeakyRelu", (), {"alpha": 0.3}, np.where(x < 0, 0.3 * x, x)),
        ("Softmax", (), {"axis": 1, "opset": 13}, softmax(x)),
        ("Softmax", (), {"axis": 2, "opset": 11}, softmax(x.reshape(10, 36)).reshape(x.shape)),
        ("AveragePool", (), window, pooled(x)),
        ("GlobalAveragePool", (), {}, x.mean((2, 3), keepdims=True)),
        ("GlobalAveragePool", (), {"channels_last": 1}, x.mean((1, 2), keepdims=True)),
        ("Concat", c.operands, {"axis": 1}, np.concatenate([x, c.real], 1)),
    ]
    real = np.where(chosen := g.values(6, 1) > 0, x, b.real)
    result = parameters_for(real, dtype)
    y = g(MS + "QLinearWhere", g.input(chosen), *a.operands, *b.operands, *result)
    g.expect(y, (real, *result))
    for name, others, attributes, real in cases:
        result = parameters_for(real, dtype)
        given = (
            (*result, *a.operands, *others) if name == "Concat" else (*a.operands, *others, *result)
        )
        g.expect(g(f"{MS}QLinear{name}", *given, **attributes), (real, *result))
    compiler.compile(g.finish())
    for actual, (name, (real, scale, zero)) in zip(
        compiler.run(g.samples), g.cases.items(), strict=True
    ):
        assert actual.dtype == dtype
        assert (saturate(real / scale - 1e-3, zero) <= actual).all(), name
        assert (actual <= saturate(real / scale + 1e-3, zero)).all(), name


class Network:
    """A QDQ graph with powers of two for scales. Float arithmetic is then exact on it, and ONNX's
    evaluator gives the right bits, halves included."""

    def __init__(self, g, dtype, scale=2.0**-4):
        self.g, self.dtype, self.scale = g, dtype, np.float32(scale)

    def rounded(self, x, zero=120, scale=None):
        parameters = (
            np.float32(scale or self.scale),
            np.array(zero + np.iinfo(self.dtype).min, self.dtype),
        )
        return self.g("DequantizeLinear", self.g("QuantizeLinear", x, *parameters), *parameters)

    def conv(self, x, outputs, inputs, taps, **attributes):
        g = self.g
        scales = (2.0 ** g.rng.integers(-10, -8, outputs)).astype(np.float32)
        w = g("DequantizeLinear", whole_range(g, I8, outputs, inputs, taps, taps), scales, axis=0)
        bias = g.rng.integers(-999, 999, outputs, np.int32)
        bias = g("DequantizeLinear", bias, scales * self.scale, axis=0)
        return g("Conv", x, w, bias, pads=[taps // 2] * 4, **attributes)

    def build(self):
        g, rounded, conv = self.g, self.rounded, self.conv
        x = rounded(g("Relu", conv(rounded(g.random(1, 3, 32, 32)), 16, 3, 3, strides=[2, 2])), 0)
        x = rounded(g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 0)
        y, shortcut = conv(x, 32, 16, 3), conv(x, 32, 16, 1)
        x = rounded(g("Relu", g("Add", rounded(y, 99, 2.0**-5), rounded(shortcut))), 7)
        y = rounded(g("Clip", conv(x, 32, 1, 3, group=32), 0.0, 6.0), 0)
        x = rounded(g("Add", x, rounded(conv(y, 32, 32, 1))))
        parts = rounded(conv(x, 16, 32, 1), 90, 2.0**-3), rounded(conv(x, 16, 32, 3), 100)
        x = rounded(g("GlobalAveragePool", rounded(g("Concat", *parts, axis=1), 100)))
        w = g("DequantizeLinear", whole_range(g, I8, 32, 10), 2.0**-8)
        g.expect(rounded(g("MatMul", rounded(g("Flatten", x)), w)))
        return g


def stored_types(compiler, g):
    return [
        re.match(r" \w+:(\w+)", text.split(";")[-1])[1] for text in compiler.workloads(g.finish())
    ]


@pytest.mark.parametrize("dtype", [U8, I8])
def test_a_qdq_network_is_exact_and_stores_only_bytes(compiler, g, dtype):
    g.noise = 0
    compiler.check(Network(g, dtype).build())
    *inner, last = stored_types(compiler, g)
    assert (set(inner), last) == ({"u8"}, "f32") or compiler.target == "rk3399"
    # The input, seven convolutions, two pools, the concatenation and the product.
    assert len(inner) + 1 == 12


@pytest.mark.parametrize("level", ["-O0", "-O1"])
def test_the_passes_change_no_bit(compiler, g, level):
    compiler.check(Network(g, I8).build(), None, level)


def test_calibration_is_no_part_of_a_workload(compiler, g):
    other = type(g)(seed=1)
    first = compiler.workloads(Network(g, U8, 2.0**-5).build().finish())
    second = compiler.workloads(Network(other, U8, 2.0**-6).build().finish())
    assert first[1:5] == second[1:5]


def test_channels_last_graphs_and_weights_quantised_in_the_graph(compiler, g):
    net, scales = Network(g, I8), np.full(12, 2.0**-7, np.float32)
    w = g("QuantizeLinear", g.values(3, 3, 8, 12) / 4, scales, np.zeros(12, I8), axis=3)
    w = g("Transpose", g("DequantizeLinear", w, scales, axis=3), perm=[3, 2, 0, 1])
    x = g("Transpose", net.rounded(g.random(1, 6, 7, 8)), perm=[0, 3, 1, 2])
    y = g("Conv", x, w, np.rint(g.values(12) * 8) / 8)
    g.expect(net.rounded(g("Transpose", y, perm=[0, 2, 3, 1])))
    compiler.check(g)
    assert [":i32[i" in text for text in compiler.workloads(g.finish())].count(True) == 1


def test_what_does_not_match_runs_in_float32_and_is_named(compiler, g):
    x, w = activation(g, U8, 1, 8, 5, 5), weights(g, I8, 8, 8, 3, 3, axis=0)
    wide, long = activation(g, np.int16, 1, 8, 5, 5), activation(g, U8, 1, 70000, zero=0)
    across = weights(g, I8, 8, 8, 3, 3, axis=1)
    column = g("DequantizeLinear", np.full((70000, 1), 127, I8), 1.0)
    reasons = {
        g.case("Conv", g.random(1, 8, 5, 5), w.dequantised(g)): "input is not quantised",
        g.case("Conv", x.dequantised(g), g.values(8, 8, 1, 1)): "weights are not quantised",
        g.case("Conv", wide.dequantised(g), w.dequantised(g)): "more than 8 bits",
        g.case("Conv", x.dequantised(g), across.dequantised(g)): "a scale changes",
        g.case("ConvTranspose", x.dequantised(g), w.dequantised(g)): "no integer form",
        g.case("MatMul", long.dequantised(g), column): "could overflow",
    }
    g.case("Conv", x.dequantised(g), w.dequantised(g))
    compiler.check(g)
    listed = json.loads(compiler.call("workloads", "model.onnx", "--json").stdout)[
        "float_fallbacks"
    ]
    shown = compiler.call("workloads", "model.onnx").stdout
    assert "int8 conv 3x3" in shown
    for entry, (node, reason) in zip(listed, reasons.items(), strict=True):
        assert node in entry["node"]
        assert reason in entry["reason"]
        assert f"{entry['node']}: {entry['reason']}" in shown


ONE, ZERO = np.float32(1), np.array(0, U8)
REFUSALS = [
    (
        "DequantizeLinear",
        (ONE, np.array(0, I8)),
        {},
        "a zero point is int8, but its tensor is uint8",
    ),
    ("DequantizeLinear", (np.ones(3),), {}, "the scale has the shape 3, but needs 4"),
    ("DequantizeLinear", (np.ones((2, 3)),), {"block_size": 2}, "but needs 2x2"),
    ("DequantizeLinear", (ONE,), {"output_dtype": TensorProto.BFLOAT16}, "'output_dtype'"),
    ("QuantizeLinear", (ONE,), {"output_dtype": TensorProto.FLOAT8E5M2}, "quantise to int8"),
    ("MatMulInteger", (np.ones((4, 3), U8), np.zeros(4, U8)), {}, "shape 4, but needs 2"),
    ("MatMulInteger", (np.ones((4, 3)),), {}, "must be int8 or uint8"),
    (MS + "QLinearAdd", (ONE, ZERO), {}, "is missing"),
    (MS + "QLinearSigmoid", (ONE, ZERO), {}, "input 4 is missing"),
]


def test_malformed_nodes_are_refused(compiler, g):
    for operator, operands, attributes, words in REFUSALS:
        g = type(g)()
        y = g(operator, g.input(np.ones((2, 4), U8)), *operands, **attributes)
        assert words in compiler.refusal(g.model(y))
