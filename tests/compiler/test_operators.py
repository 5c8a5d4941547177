"""Element-wise, reducing, rearranging and indexing operators against ONNX's evaluator."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from models import INT64_MAX, Graph
from onnx import TensorProto, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
EDGES = [0, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-6, -1e-6, 3, -3, 17, -17, 60, -60]


def test_the_documented_operators_are_those_in_the_code():
    page = (ROOT / "docs" / "operators.md").read_text()
    documented = re.findall(r"`(\w+)`", page[page.index("| Family |") :].split("\n\n")[0])
    code = "".join(path.read_text() for path in (ROOT / "compiler" / "ops").glob("*.[ch]"))
    assert sorted(documented) == sorted(re.findall(r'\{"(\w+)", \d+, "', code))
    assert f"opsets 6 to {re.search(r'KT_NEWEST_OPSET = (.+) }', code)[1]}," in page


def test_functions_of_one_float(compiler, g):
    x = g.given([*EDGES, *(3 * g.values(23))])
    functions = """Relu LeakyRelu Sigmoid HardSigmoid HardSwish Tanh Erf Gelu Elu Selu Softplus Mish
        Neg Abs Sqrt Reciprocal Exp Log Sin Cos Floor Ceil Round Sign"""
    for operator in functions.split():
        g.case(operator, x)
    g.case("Gelu", x, approximate="tanh")
    g.case("Selu", x, alpha=2.0, gamma=3.0)
    g.case("HardSigmoid", x, alpha=0.3, beta=0.4)
    g.case("IsNaN", g.given([1, np.nan, np.inf]))
    g.case("Clip", x, None, 1.0)
    g.case("Clip", x, g.given(-1), g.given(2))
    g.case("Clip", x, 2.0, 1.0)
    g.case("PRelu", g.random(2, 18, 5), g.values(18, 1))
    compiler.check(g)


def test_arithmetic_broadcasts(compiler, g):
    a, b, c = g.random(3, 1, 19), g.random(5, 1), g.random()
    for operator in "Add Sub Mul Div Less LessOrEqual Greater GreaterOrEqual Equal".split():
        g.case(operator, a, b)
    for operator in ("Min", "Max", "Sum"):
        g.case(operator, a, b, c)
    g.case("Mean", *(g.random(7) for _ in range(20)))
    g.case("Max", g.given([1, np.nan, 2]), g.given([np.nan, 1, 3]))
    g.case("Where", g("Less", a, b), a, c)
    g.case("Pow", g("Abs", a), b)
    for exponent in (1.0, 2.0, 3.0, -2.0, 5):
        g.case("Pow", a, exponent)
    g.case("Mod", g.given([5.5, -5.5, 5.5, -5.5, 1]), g.given([2, 2, -2, -2, np.inf]), fmod=1)
    p, q = g.integers(0, 2, 4, 9, dtype=bool), g.integers(0, 2, 9, dtype=bool)
    for operator in ("And", "Or", "Xor", "Equal"):
        g.case(operator, g("Not", p), q)
    compiler.check(g)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_are_exact(compiler, g, dtype):
    large = np.iinfo(dtype).max - 9
    a = g.given([7, -7, 7, -7, 0, 6, large], dtype)
    b = g.given([2, 2, -2, -2, 5, -3, 7], dtype)
    for operator in ("Add", "Sub", "Mul", "Mod", "Min", "Max", "Less"):
        g.case(operator, a, b)
    g.expect(g("Div", a, b), [3, -3, -3, 3, 0, -2, large // 7])
    g.case("Mod", a, b, fmod=1)
    g.case("Pow", b, g.given([0, 1, 2, 3, 13, 19, 11], dtype))
    for operator in ("Abs", "Neg", "Sign", "Relu", "ReduceMax", "ReduceSum"):
        g.case(operator, b)
    g.case("MatMul", g.integers(-9, 9, 3, 5, dtype=dtype), g.integers(-9, 9, 5, 4, dtype=dtype))
    compiler.check(g)


def test_casts(compiler, g):
    sources = [g.given([0, 1.9, -1.9, 1e6]), g.given([0, -3, 2**32 + 5], np.int64)]
    sources += [g.given([0, -3], np.int32), g.given([True, False], bool)]
    for x in sources:
        for to in (TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL):
            g.case("Cast", x, to=to)
    g.case("CastLike", sources[0], sources[2])
    compiler.check(g)
    assert [x.dtype for x in compiler.outputs()] == [x.dtype for x in g.expected()]


def test_reductions(compiler, g):
    x = g.random(3, 18, 7)
    operators = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL2".split()
    for operator, axes in zip(operators * 2, itertools.cycle([[1], [-1], [0, 2], None, [0]])):
        g.case(operator, x, axes, keepdims=len(g.cases) % 2)
    g.case("ReduceSum", x, noop_with_empty_axes=1)
    g.case("ReduceSum", g.random(2, 0, 3), [1])
    g.case("ReduceMax", g.integers(0, 2, 5, 2, dtype=bool), [1])
    ties = g.input(np.round(g.values(5, 19)))
    for operator, last in itertools.product(("ArgMax", "ArgMin"), (0, 1)):
        g.case(operator, ties, axis=last, select_last_index=last, keepdims=last)
        g.case("CumSum", x, 1, exclusive=last, reverse=int(operator == "ArgMax"))
    compiler.check(g)


def test_long_cumulative_sums(compiler, g):
    for exclusive, reverse in itertools.product((0, 1), repeat=2):
        g.case("CumSum", g.integers(-9, 99, 2, 2090), 1, exclusive=exclusive, reverse=reverse)
    g.case("CumSum", g.input(np.abs(g.values(65, 19))), 0)
    g.case("CumSum", g.random(0, 3), 0)
    compiler.check(g)


def test_normalisations(compiler, g):
    x, scale, shift = g.random(2, 18, 3, 5), g.values(18), g.values(18)
    g.case("BatchNormalization", x, scale, shift, g.values(18), np.abs(g.values(18)), epsilon=0.01)
    g.case("InstanceNormalization", x, scale, shift)
    g.case("GroupNormalization", x, scale, shift, num_groups=3)
    for name in g.outputs(3, "LayerNormalization", x, g.values(3, 5), g.values(3, 5), axis=2):
        g.expect(name)
    for operator, axis in itertools.product(("Softmax", "LogSoftmax"), (1, -1)):
        g.case(operator, x, axis=axis)
    g.case("Softmax", g.input(1000 + g.values(3, 37)))
    g.case("LpNormalization", x, axis=1)
    g.case("LpNormalization", g.given([[0, 0], [-1, 3]]), p=1)

    squares = np.pad(g.samples[x] ** 2, [(0, 0), (1, 2), (0, 0), (0, 0)])
    near = sum(squares[:, first : first + 18] for first in range(4))
    g.expect(g("LRN", x, size=4, alpha=0.8, bias=2.0), g.samples[x] / (2 + 0.2 * near) ** 0.75)
    compiler.check(g)


def test_a_large_mean_does_not_swamp_the_variance(compiler, g):
    steps = np.arange(64.0) - 31.5
    y = g("LayerNormalization", g.given(65536 + steps), np.ones(64))
    g.expect(y, steps / steps.std())
    compiler.check(g)


def test_products(compiler, g):
    shapes = [((7,), (7,)), ((7,), (2, 7, 18)), ((2, 5, 7), (7,)), ((3, 1, 5, 7), (2, 7, 19))]
    for a, b in shapes:
        g.case("MatMul", g.random(*a), g.random(*b))
    g.case("MatMul", g.values(5, 37), g.random(37, 18))
    g.case("MatMul", g.random(3, 0), g.random(0, 4))
    g.case("Gemm", g.random(7, 5), g.values(18, 7), g.values(5, 1), transA=1, transB=1, alpha=0.5)
    g.case("Gemm", g.random(5, 7), g.random(7, 18), g.random(18), beta=2.0)
    equations = {
        "ij->ji": [(3, 4)],
        "...ii->...i": [(2, 4, 4)],
        "ii": [(4, 4)],
        "Ba, aA": [(3, 4), (4, 5)],
        "i,j->ij": [(3,), (5,)],
        "bhqd,bhkd->bhqk": [(2, 3, 5, 7), (2, 3, 6, 7)],
        "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
        "ab,bc,cd,ae->de": [(2, 3), (3, 4), (4, 5), (2, 6)],
    }
    for equation, operands in equations.items():
        g.case("Einsum", *(g.random(*shape) for shape in operands), equation=equation)
    compiler.check(g)


def test_rearranging(compiler, g):
    x = g.random(2, 12, 4, 6)
    g.case("Reshape", x, [0, -1, 9])
    g.case("Reshape", g.random(0, 3), [3, 0], allowzero=1)
    g.case("Flatten", x, axis=-1)
    g.case("Squeeze", g("Unsqueeze", x, [-1, 1]))
    g.case("Transpose", x)
    g.case("Concat", *(g.random(2, size, 3) for size in range(30)), axis=-2)
    g.expect(g.outputs(3, "Split", g.random(2, 7), axis=1, num_outputs=3)[2])
    g.expect(g.outputs(2, "Split", x, [5, 7], axis=1)[1])
    g.case("Slice", x, [-1, 1], [-INT64_MAX - 1, 100], [1, -1], [-5, 2])
    g.case("Slice", x, [3], [1], [2])
    for mode in ("constant", "reflect", "edge", "wrap"):
        fill = {"constant_values": 1.5} if mode == "constant" else {}
        padded = np.pad(g.samples[x], [(0, 0), (0, 0), (1, 3), (7, 0)], mode, **fill)
        g.expect(g("Pad", x, [1, 7, 3, 0], 1.5, [2, -1], mode=mode), padded)
    g.expect(g("Pad", x, [0, -2, 0, 0, 0, -1, 0, 0]), g.samples[x][:, 2:-1])
    g.case("Expand", g.random(3, 1), [2, 1, 5])
    g.case("Tile", g.random(2, 3), [3, 7])
    g.case("Trilu", x, g.given(-1, np.int64))
    g.case("Trilu", x, upper=0)
    g.case("DepthToSpace", x, blocksize=2)
    g.case("DepthToSpace", x, blocksize=2, mode="CRD")
    g.case("SpaceToDepth", x, blocksize=2)
    compiler.check(g)


@pytest.mark.parametrize("constant", [False, True])
def test_indexing(compiler, g, constant):
    def indices(values):
        return np.array(values) if constant else g.given(values, np.int64)

    x = g.random(4, 5, 19)
    for axis, values in enumerate(
        [[[3, -4], [0, 0]], -2, [1, 1, 4, 4, 7, 7], [5, 3, 1], [2, 9, 0]]
    ):
        g.case("Gather", x, indices(values), axis=min(axis, 2))
    g.case("GatherElements", x, indices(g.rng.integers(-5, 5, (4, 7, 19))), axis=1)
    g.case("GatherND", x, indices([[[3, -1]], [[0, 2]]]))
    g.case("GatherND", x, indices([[4], [0], [-2], [1]]), batch_dims=1)
    g.case("ScatterND", x, indices([[[3, -1, 18], [0, 2, 0]]]), g.random(1, 2))
    g.case("ScatterND", x, indices([[1], [-1]]), g.random(2, 5, 19))
    for how in ("add", "mul", "max", "min"):
        g.case("ScatterND", x, indices([[1, 2], [0, 0], [1, 2]]), g.random(3, 19), reduction=how)
    compiler.check(g)


def test_constants_and_shapes(compiler, g):
    x = g.random(2, 3, 4)
    g.case("Shape", x, start=-2)
    g.case("Size", x)
    g.case("Range", 10, 3, -2)
    g.case("Range", 1.0, 2.0, 0.25)
    g.case("Constant", value_floats=[1.0, 2.0])
    g.case("ConstantOfShape", g("Shape", x), value=numpy_helper.from_array(np.array([7], np.int32)))
    g.case("Identity", x)
    g.case("Identity", x)
    for name in g.outputs(2, "Dropout", x, 0.5):
        g.expect(name)
    rows = g("Unsqueeze", g("Mul", g("Gather", g("Shape", x), 0), 2), [0])
    g.case("Reshape", x, g("Concat", rows, [-1], axis=0))
    compiler.check(g)


def test_old_opsets_have_attributes_where_new_ones_have_inputs(compiler):
    g = Graph(opset=7)
    x = g.random(1, 4, 3, 5)
    v = g.samples[x]
    g.expect(g("Clip", x, min=-0.5), np.maximum(v, -0.5))
    g.expect(g("Slice", x, starts=[1], ends=[-1], axes=[3]), v[..., 1:-1])
    padded = np.pad(v, [(0, 0), (0, 0), (1, 0), (0, 2)], constant_values=3)
    g.expect(g("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=3.0), padded)
    g.expect(g("Unsqueeze", g("Squeeze", x, axes=[0]), axes=[3]), v[0, ..., None])
    g.expect(g.outputs(2, "Split", x, axis=1, split=[1, 3])[1], v[:, 1:])
    g.expect(g("ReduceSum", x, axes=[1], keepdims=0), v.sum(1))
    g.expect(g("Upsample", x, scales=[1.0, 1.0, 2.0, 3.0]), v.repeat(2, 2).repeat(3, 3))
    g.expect(g("Dropout", x, ratio=0.9), v)
    scale, mean = g.values(2, 4, 3, 5)
    y = g("BatchNormalization", x, scale, mean, mean, np.full((4, 3, 5), 4.0), spatial=0)
    g.expect(y, (v - mean) / np.sqrt(4 + 1e-5) * scale + mean)
    compiler.check(g)


def test_group_normalisation_scales_whole_groups_at_opset_18(compiler):
    g = Graph(opset=18)
    x, scale = g.random(2, 6, 5), g.values(2)
    v = g.samples[x].reshape(2, 2, 15)
    standard = (v - v.mean(2, keepdims=True)) / np.sqrt(v.var(2, keepdims=True) + 1e-5)
    y = g("GroupNormalization", x, scale, [0.0, 0.0], num_groups=2)
    g.expect(y, (standard * scale[:, None]).reshape(2, 6, 5))
    compiler.check(g)


def test_the_newest_opset(compiler):
    g = Graph(opset=29)
    g.case("RMSNormalization", g.random(3, 19), g.values(19))
    g.case("Mod", g.given([5.5, -5.5, 5.5, -5.5, 4]), g.given([2, 2, -2, -2, -2]))
    g.case("Gemm", g.random(2, 7, 5), g.values(7, 3), g.values(3), transA=1)
    g.case("Gemm", g.random(7), g.values(7, 3), transA=1)
    g.case("SpaceToDepth", g.random(1, 3, 4, 6), blocksize=2, mode="CRD")
    g.case("Range", 0.0, 3.0, 1.0, stash_type=1)
    twice = g.given([[0], [0]], np.int32)
    g.case("ScatterND", g.random(2, 3), twice, g.random(2, 3), reduction="mean")
    floored = g("ScatterND", g.given([-1, 5], np.int64), twice, [-2, -4], reduction="mean")
    g.expect(floored, [-3, 5])
    g.case("ScatterND", g.random(3), np.zeros((1, 0), np.int64), g.random(1, 3))
    compiler.check(g)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_softmax_spans_all_later_axes_before_opset_13(compiler, operator):
    g = Graph(opset=11)
    x = g.random(1, 10, 4, 5)
    shares = np.exp(g.samples[x]) / np.exp(g.samples[x]).sum()
    g.expect(g(operator, x), shares if operator == "Softmax" else np.log(shares))
    compiler.check(g)


def test_slice_bounds_may_be_the_extremes_of_int64(compiler, g):
    x = g.given(range(5))
    g.expect(g("Slice", x, [2], [INT64_MAX]), [2.0, 3, 4])
    g.expect(g("Slice", x, [-INT64_MAX - 1], [INT64_MAX], [0], [INT64_MAX]), [0.0])
    g.expect(g("Slice", x, [INT64_MAX], [-INT64_MAX - 1], [0], [-1]), [4.0, 3, 2, 1, 0])
    compiler.check(g)
