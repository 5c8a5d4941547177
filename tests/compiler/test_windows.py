"""Convolutions, pools, their gradients and Resize, on seeded random geometries."""

import itertools
import platform

import numpy as np
import pytest
from models import Graph
from onnx import TensorProto, helper


class Window:
    """A random window, and the plain definition of sliding it over an input."""

    def __init__(self, rng, rank):
        self.kernel, self.strides = rng.integers(1, 4, (2, rank))
        self.dilations = rng.choice([1, 1, 2], rank)
        self.span = (self.kernel - 1) * self.dilations + 1
        self.before, self.after = rng.integers(0, self.kernel, (2, rank))
        self.inputs = self.span + rng.integers(0, 9 - 2 * rank, rank)
        self.outputs = (self.inputs + self.before + self.after - self.span) // self.strides + 1
        self.attributes = {
            "kernel_shape": self.kernel.tolist(),
            "strides": self.strides.tolist(),
            "dilations": self.dilations.tolist(),
            "pads": [*self.before.tolist(), *self.after.tolist()],
        }

    def reach(self):
        """[output, tap, input], each flattened: 1 where that tap of that output is that input."""
        result = np.zeros([np.prod(axes) for axes in (self.outputs, self.kernel, self.inputs)])
        for (o, place), (t, tap) in itertools.product(
            enumerate(np.ndindex(*self.outputs)), enumerate(np.ndindex(*self.kernel))
        ):
            point = place * self.strides + tap * self.dilations - self.before
            if ((point >= 0) & (point < self.inputs)).all():
                result[o, t, np.ravel_multi_index(point, self.inputs)] = 1
        return result


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution_its_transpose_and_its_gradients(compiler, rank):
    g = Graph(seed=rank)
    for groups, inputs, outputs in [(1, 3, 18), (2, 5, 3), (7, 1, 1), (3, 1, 2)]:
        window = Window(g.rng, rank)
        attributes = {**window.attributes, "group": groups}
        x = g.values(2, groups * inputs, *window.inputs)
        dy = g.values(2, groups * outputs, *window.outputs)
        w, bias = g.values(groups * outputs, inputs, *window.kernel), g.values(groups * outputs)
        parts = {"ngci": x.reshape(2, groups, inputs, -1), "oti": window.reach()}
        parts["ngko"] = dy.reshape(2, groups, outputs, -1)
        parts["gkct"] = w.reshape(groups, outputs, inputs, -1)

        def solve(unknown, like, parts=parts):
            known = {axes: part for axes, part in parts.items() if axes != unknown}
            equation = f"{','.join(known)}->{unknown}"
            return np.einsum(equation, *known.values(), optimize=True).reshape(like.shape)

        x_name, dy_name = g.input(x), g.input(dy)
        y = solve("ngko", dy) + bias.reshape(-1, *[1] * rank)
        g.expect(g("Conv", x_name, w, bias, **attributes), y)
        rest = (
            (window.inputs + window.before + window.after - window.span) % window.strides
        ).tolist()
        g.expect(
            g("ConvTranspose", dy_name, w, output_padding=rest, **attributes), solve("ngci", x)
        )
        gradients = g.outputs(
            3, "com.microsoft.ConvGrad", dy_name, x_name, g.input(w), **attributes
        )
        db = parts["ngko"].sum((0, 3)).ravel()
        for name, value in zip(gradients, (solve("ngci", x), solve("gkct", w), db), strict=True):
            g.expect(name, value)
    compiler.check(g)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools_and_the_gradient_of_an_average(compiler, rank):
    g, declared = Graph(seed=10 + rank), []
    for with_padding, channels in enumerate([18, 3]):
        window = Window(g.rng, rank)
        x, dy = g.values(2, channels, *window.inputs), g.values(2, channels, *window.outputs)
        holds = window.reach().sum(1)
        shares = holds / (window.kernel.prod() if with_padding else holds.sum(1, keepdims=True))
        rows, x_name = x.reshape(-1, holds.shape[1]), g.input(x)
        candidates = np.where(holds > 0, rows[:, None], -np.inf)
        maxima, places = g.outputs(2, "MaxPool", x_name, **window.attributes)
        g.expect(maxima, candidates.max(2).reshape(dy.shape))
        first = np.arange(len(rows))[:, None] * holds.shape[1]
        g.expect(places, (first + candidates.argmax(2)).reshape(dy.shape))

        attributes = {**window.attributes, "count_include_pad": with_padding}
        g.expect(g("AveragePool", x_name, **attributes), (rows @ shares.T).reshape(dy.shape))
        dx = (dy.reshape(len(rows), -1) @ shares).reshape(x.shape)
        gradient = g.expect(g("AveragePoolGrad", g.input(dy), **attributes), dx)
        declared.append(helper.make_tensor_value_info(gradient, TensorProto.FLOAT, x.shape))
    g.case("GlobalAveragePool", x_name)
    g.expect(g("GlobalMaxPool", x_name), x.max(tuple(range(2, x.ndim)), keepdims=True))
    g.expect(g("ReluGrad", x_name, g.input(x - 1)), np.where(x > 1, x, 0))
    model = g.finish()
    model.graph.value_info.extend(declared)
    compiler.check(g, model)


def test_automatic_padding(compiler, g):
    row = g.given([[[1, 5, 2, 4, 3]]])
    window = {"kernel_shape": [3], "strides": [2]}
    g.expect(g("MaxPool", row, auto_pad="SAME_LOWER", **window), [[[5.0, 5, 4]]])
    g.expect(g("MaxPool", row, auto_pad="VALID", **window), [[[5.0, 4]]])
    for padding, sums in (("SAME_LOWER", [1.0, 7, 7]), ("SAME_UPPER", [6.0, 6, 3])):
        g.expect(g("Conv", row, np.ones((1, 1, 2)), strides=[2], auto_pad=padding), [[sums]])

    x, w = g.values(4, 4), g.values(3, 3)
    full = np.zeros((9, 9))
    for i, j in np.ndindex(4, 4):
        full[2 * i : 2 * i + 3, 2 * j : 2 * j + 3] += x[i, j] * w
    operands = g.given([[x]]), w[None, None]
    for attributes, part in [
        ({"auto_pad": "SAME_UPPER"}, full[:8, :8]),
        ({"auto_pad": "SAME_LOWER"}, full[1:, 1:]),
        ({"output_shape": [6, 9]}, full[2:8]),
    ]:
        g.expect(g("ConvTranspose", *operands, strides=[2, 2], **attributes), [[part]])
    compiler.check(g)


def test_what_hangs_over_the_padding_under_ceil_mode_does_not_count(compiler, g):
    x = g.given(np.arange(1, 17).reshape(1, 1, 4, 4))
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    means = [[14 / 9, 10 / 3, 2], [19 / 3, 11, 6], [4.5, 7.5, 4]]
    g.expect(g("AveragePool", x, count_include_pad=1, **window), [[means]])
    # A window that would start in the padding is dropped.
    y = g("MaxPool", x, kernel_shape=[2, 2], strides=[5, 5], pads=[0, 0, 1, 1], ceil_mode=1)
    g.expect(y, [[[[6.0]]]])
    compiler.check(g)


def test_an_empty_list_means_the_default(compiler, g):
    x, dy = g.random(1, 2, 4, 4), g.random(1, 2, 1, 1)
    empty = {"dilations": [], "strides": [], "pads": []}
    g.expect(g("Conv", x, np.eye(2)[..., None, None], kernel_shape=[], **empty), g.samples[x])
    spread = np.broadcast_to(g.samples[dy] / 16, (1, 2, 4, 4))
    g.expect(g("com.microsoft.AveragePoolGrad", dy, kernel_shape=[4, 4], **empty), spread)
    compiler.check(g)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(compiler, g, mode):
    x = g.random(1, 2, 5, 7)
    alignments = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    roundings = itertools.cycle(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    for alignment, rounding in zip(alignments.split(), roundings, strict=False):
        how = {"mode": mode, "coordinate_transformation_mode": alignment, "nearest_mode": rounding}
        g.case("Resize", x, None, [1, 1, 1.75, 1.25 if "corners" in alignment else 0.625], **how)
        g.case("Resize", x, None, None, [10, 4], axes=[2, 3], **how)
    how = {"mode": mode, "axes": [3, 2]}
    g.case("Resize", x, None, None, [3, 9], keep_aspect_ratio_policy="not_smaller", **how)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    g.case("Resize", x, [0.3, -0.2, 1.3, 0.9], None, [5, 4], **crop, **how)
    if mode != "nearest":
        g.case("Resize", x, None, [0.3, 0.7], antialias=1, exclude_outside=1, **how)
    compiler.check(g)


@pytest.mark.parametrize("cpu", ["host", "llvm -mcpu=nehalem"])
def test_resize_along_the_last_axis_by_any_ratio(compiler, g, cpu):
    if platform.machine() == "x86_64" and compiler.target == "host":
        compiler.target = cpu
    x = g.random(301)
    for size in (9, 37, 70, 100, 163, 300, 777):
        at = (np.arange(size) + 0.5) * 301 / size - 0.5
        right = np.interp(at, range(301), g.samples[x])
        g.expect(g("Resize", x, None, None, [size], mode="linear"), right)
    compiler.check(g)


def test_resize_takes_its_coordinates_from_the_scale_not_the_sizes(compiler, g):
    x = np.arange(9.0).reshape(3, 3)
    rows = [0, 0, 0, 1, 1, 2, 2]  # 7 / 3 would give 0, 0, 1, 1, 1, 2, 2
    g.expect(g("Resize", g.given(x), None, [2.5, 2.5]), x[rows][:, rows])
    # In float32, as exporters mean them, 10 * 0.7 is 7 and 1 / (1 / 3) is 3.
    floored = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    g.expect(g("Resize", g.given(range(10)), None, [0.7], **floored), [0.0, 1, 2, 4, 5, 7, 8])
    g.expect(g("Resize", g.given(range(10)), None, [1 / 3], **floored), [0.0, 3, 6])
    compiler.check(g)


def test_resize_at_opset_10_is_asymmetric(compiler):
    g = Graph(opset=10)
    x = g.given([1, 2, 3, 4])
    g.expect(g("Resize", x, [0.6]), [1.0, 3])
    g.expect(g("Resize", x, [2.0], mode="linear"), [1, 1.5, 2, 2.5, 3, 3.5, 4, 4])
    compiler.check(g)
