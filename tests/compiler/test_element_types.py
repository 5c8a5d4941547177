"""Models of the narrow and the unsigned types: operators, files, and what stays narrow."""

import re

import numpy as np
import onnx
import pytest
from models import Graph
from onnx import TensorProto, helper, numpy_helper

INTEGERS = (np.uint8, np.int8, np.int16, np.uint16, np.uint32)
HALF_STEP = 2.0**-11  # the most that rounding to float16 moves a number, over its size


def whole_range(g, dtype, *shape):
    limits = np.iinfo(dtype)
    values = g.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values.flat[:4] = limits.min, limits.max, 0, 1
    return g.rng.permuted(values.ravel()).reshape(shape)


def halves(g, *shape):
    return g.values(*shape).astype(np.float16)


def check_exactly(compiler, g):
    compiler.compile(g.finish())
    outputs = compiler.run(g.samples)
    for name, actual, right in zip(g.cases, outputs, g.expected(), strict=True):
        np.testing.assert_array_equal(actual, right, g.describe(name), strict=True)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_the_top_bit_of_an_unsigned_type_is_no_sign(compiler, g, dtype):
    x, by = whole_range(g, dtype, 5, 37), np.arange(37, dtype=dtype)
    a, wide = g.input(x), x.astype(object)
    for direction, right in (("LEFT", wide << by.astype(int)), ("RIGHT", wide >> by.astype(int))):
        kept = (right & np.iinfo(dtype).max).astype(dtype)
        g.expect(g("BitShift", a, g.input(by), direction=direction), kept)
    g.expect(g("Cast", g("BitwiseNot", a), to=TensorProto.INT64), (~x).astype(np.int64))
    g.expect(g("MatMul", a, x.T), x @ x.T)
    g.expect(g("ReduceSum", a, [1]), x.sum(1, dtype, keepdims=True))
    g.case("ReduceMax", a, [1]), g.case("ReduceMin", a, [0]), g.case("ArgMax", a, axis=1)
    g.case("Cast", a, to=TensorProto.FLOAT), g.case("BitwiseXor", a, x[0])
    check_exactly(compiler, g)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_wraps(compiler, g, dtype):
    x, y = whole_range(g, dtype, 3, 37), whole_range(g, dtype, 37) | 1
    a, b = g.input(x), g.input(y)
    for operator in "Add Sub Mul Mod Min Max Less GreaterOrEqual Equal".split():
        g.case(operator, a, b)
    for operator in ("Abs", "Sign") if x.dtype.kind == "u" else ("Abs", "Sign", "Neg", "Relu"):
        g.case(operator, a)
    g.expect(g("Div", a, b), np.trunc(x / y).astype(np.int64).astype(dtype))
    g.case("Mod", a, b, fmod=1)
    g.case("Clip", a, dtype(3), dtype(100))
    g.case("Max", g("Mul", g("Add", a, y), a), dtype(9))  # one kernel, which wraps twice
    g.case("Where", g("Less", g("Sub", a, dtype(100)), a), a, b)
    g.case("Add", g("Mul", y, y), b)  # folded
    for operator in ("ReduceMax", "ReduceMin"):
        g.case(operator, a, [1])
    g.case("ArgMax", a, axis=1)
    check_exactly(compiler, g)


@pytest.mark.parametrize("dtype", [*INTEGERS, np.float16])
def test_elements_move_unchanged(compiler, g, dtype):
    x = halves(g, 1, 20, 7, 9) if dtype == np.float16 else whole_range(g, dtype, 1, 20, 7, 9)
    a = g.input(x)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    pooled = g("MaxPool", a, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    g.expect(pooled, windows.max((4, 5)).astype(dtype))
    g.case("Pad", a, [0, 1, 2, 0, 0, 0, 1, 3], dtype(77))
    g.case("Pad", a, [0, 0, 2, 1, 0, 0, 1, 3], mode="reflect")
    g.case("Concat", a, x[:, :3], a, axis=1)
    g.expect(g("Resize", a, None, [1.0, 1.0, 2.0, 3.0]), x.repeat(2, 2).repeat(3, 3))
    g.case("Transpose", a, perm=[0, 2, 3, 1])
    g.case("Gather", a, g.integers(-9, 9, 11), axis=3)
    g.case("Gather", x[0, 0], g.integers(0, 7, 5))
    g.case("Slice", a, [8], [0], [3], [-3])
    g.case("DepthToSpace", a, blocksize=2)
    g.case("Trilu", a)
    g.case("ScatterND", a, [[0, 3]], g.input(x[0, :1]))
    g.case("ConstantOfShape", [2, 3], value=numpy_helper.from_array(x[0, 0, 0, :1]))
    g.case("Constant", value=numpy_helper.from_array(x[0, 1]))
    check_exactly(compiler, g)


def test_every_type_casts_to_every_other(compiler, g):
    sources = [whole_range(g, dtype, 21) for dtype in (*INTEGERS, np.int32)]
    sources += [abs(halves(g, 21) * 30), abs(g.values(21) * 30), g.values(21) < 0]
    for x in sources:
        a = g.input(x)
        for dtype in (*INTEGERS, np.float16, np.float32, np.bool_):
            with np.errstate(over="ignore"):
                g.expect(g("CastLike", a, np.zeros(1, dtype)), x.astype(dtype))
    check_exactly(compiler, g)


def test_each_back_end_loads_and_stores_them(each_compiler, g):
    pixels, sound = whole_range(g, np.uint8, 19), whole_range(g, np.int16, 19)
    signed, gains = whole_range(g, np.int8, 19), halves(g, 19) / 4
    a, b, c, d = (g("CastLike", g.input(x), 0.0) for x in (pixels, sound, signed, gains))
    rounded = g("Cast", g("Sum", a, b, c), to=TensorProto.FLOAT16)
    total = (pixels.astype(int) + sound + signed).astype(np.float16)
    g.expect(g("Mul", rounded, g("CastLike", g("Neg", d), rounded)), total * -gains)
    g.expect(g("Cast", b, to=TensorProto.INT8), sound.astype(np.int8))
    check_exactly(each_compiler, g)


def test_a_fused_kernel_rounds_only_at_a_cast(compiler, g):
    big = np.float16(2048)  # The float16 after it is 2050.
    x = g.given([1, 3], np.float16)
    g.expect(g("Sub", g("Add", x, big), big), np.float16([1, 3]))
    rounded = g("Cast", g.given([2049, 2051, 1e5]), to=TensorProto.FLOAT16)
    g.expect(g("Sub", rounded, big), np.float16([0, 4, np.inf]))
    g.expect(g("Cast", g("Mul", x, np.float16(1 / 3)), to=TensorProto.INT8), np.int8([0, 1]))
    check_exactly(compiler, g)


def float_cases(dtype):
    """The same numbers in either float type."""
    g = Graph()

    def weight(*shape, scale=1):
        return (halves(g, *shape) * np.float16(scale)).astype(dtype)

    x, m = g.input(weight(1, 20, 9, 9)), g.input(weight(5, 300))
    for operator in "Relu Sigmoid HardSwish Tanh Erf Gelu Elu Exp Floor Softmax LogSoftmax".split():
        g.case(operator, m)
    g.case("Conv", x, weight(24, 20, 3, 3), weight(24), pads=[1] * 4)
    g.case("Conv", x, weight(20, 1, 3, 3), group=20, strides=[2, 2])
    g.case("ConvTranspose", x, weight(20, 3, 3, 3), strides=[2, 2])
    g.case("Gemm", m, weight(7, 300), weight(7), transB=1, alpha=0.5, beta=2.0)
    g.case("MatMul", m, g("Transpose", m))
    g.case("Einsum", m, weight(300, 4), weight(4, 3), equation="ij,jk,kl->il")
    g.case("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4)
    g.case("GlobalAveragePool", x)
    g.case("BatchNormalization", x, *weight(3, 20), abs(weight(20)))
    g.case("InstanceNormalization", x, *weight(2, 20))
    g.case("GroupNormalization", x, *weight(2, 20), num_groups=4)
    g.case("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode="linear")
    g.case("Pow", m, dtype(3))
    g.case("CumSum", m, 1)
    g.case("Mean", m, weight(300), m)
    large = g.input(weight(3, 500, scale=2000))  # Its squares and its sums are past 65504.
    g.case("LayerNormalization", large, *weight(2, 500))
    g.case("LpNormalization", large)
    g.case("ReduceMean", g("Abs", large), [1])
    return g


def test_float16_operators_round_once(compiler):
    g, exact = float_cases(np.float16), float_cases(np.float32)
    compiler.compile(g.finish(), "--strict")
    outputs = compiler.run(g.samples)
    for name, actual, right in zip(g.cases, outputs, exact.expected(), strict=True):
        assert actual.dtype == np.float16, g.describe(name)
        noise = 1e-5 * abs(right).mean()
        np.testing.assert_allclose(actual, right, 1.01 * HALF_STEP, noise, err_msg=g.describe(name))


def test_a_float16_network_keeps_16_bits_between_kernels(compiler, g):
    x = g("Conv", g.input(halves(g, 1, 16, 8, 8)), halves(g, 64, 16, 3, 3), pads=[1] * 4)
    x = g("Relu", g("BatchNormalization", x, *halves(g, 3, 64), abs(halves(g, 64))))
    x = g("Flatten", g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    g.case("MatMul", x, halves(g, 1024, 256))
    kernels = compiler.workloads(g.finish())
    assert len(kernels) == 3
    for kernel in kernels:
        first, *_, anchor, output = re.findall(r":(?:const )?(\w+)\[", kernel)
        assert (first, anchor, output) == ("f16", "f32", "f16")
    compiler.compile(g.finish())
    assert compiler.artifact.stat().st_size < 1.2 * 2 * (1024 * 256 + 64 * 16 * 9)


@pytest.mark.parametrize("weight, scale", [(3e4, 1e3), (1e-4, 1e-4)])
def test_scales_do_not_push_float16_weights_out_of_range(compiler, g, weight, scale):
    x, w = np.full((1, 8), 1e-6 / scale, np.float16), np.full((8, 9), weight, np.float16)
    scales = np.full(9, scale, np.float16)
    wide = [g("Cast", part, to=TensorProto.FLOAT) for part in (g.input(x), w, scales)]
    right = x.astype(float) @ w.astype(float) * scales
    g.expect(g("Mul", g("MatMul", *wide[:2]), wide[2]), right)
    compiler.check(g)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_weights_that_the_model_widens_stay_narrow(compiler, g, dtype):
    w = (g.values(256, 512) * 20).astype(dtype)
    wide = g("Cast", w, to=TensorProto.FLOAT)
    g.case("MatMul", g.random(3, 512), g("Transpose", wide))
    compiler.check(g)
    assert compiler.artifact.stat().st_size < 1.3 * w.nbytes


@pytest.mark.parametrize("storage", ["list", "external"])
def test_weights_and_inputs_are_read_from_each_kind_of_storage(compiler, g, storage):
    arrays = [*(whole_range(g, dtype, 2, 9) for dtype in INTEGERS), halves(g, 2, 9)]
    for x in arrays:
        g.case("Concat", g.input(x[::-1]), x, axis=0)
    model = g.finish()

    def listed(name, x):
        tensor = helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, x)
        assert tensor.int32_data or tensor.uint64_data
        return tensor

    if storage == "list":
        for weight in model.graph.initializer:
            weight.CopyFrom(listed(weight.name, numpy_helper.to_array(weight)))
    path = compiler.folder / "stored.onnx"
    onnx.save(model, path, save_as_external_data=storage == "external", size_threshold=0)
    compiler.compile(path)
    options = []
    for name, x in g.samples.items():
        if storage == "list":
            onnx.save_tensor(listed(name, x), compiler.folder / f"{name}.pb")
        else:
            swapped = np.asfortranarray(x.astype(x.dtype.newbyteorder(">")))
            np.save(compiler.folder / f"{name}.npy", swapped)
        options += ["--input", f"{name}={name}.{'pb' if storage == 'list' else 'npy'}"]
    compiler.call("run", compiler.artifact, *options, "--output-dir", "out")
    for actual, x in zip(compiler.outputs(), arrays, strict=True):
        np.testing.assert_array_equal(actual, np.concatenate([x[::-1], x]), strict=True)
    listing = compiler.call("inspect", compiler.artifact).stdout
    assert all(x.dtype.name in listing for x in arrays)
    compiler.call("bench", compiler.artifact, "--runs", "1")
