"""Operators whose positions come from the data: scatters, selections and sampling."""

import itertools

import numpy as np
from models import Graph
from onnx import TensorProto


def test_scatters(compiler, g):
    x, updates, indices = g.random(4, 19), g.random(3, 7), g.integers(-19, 19, 3, 7)
    for reduction, join in (
        ("none", lambda _, b: b),
        ("add", np.add),
        ("mul", np.multiply),
        ("min", min),
    ):
        y = g.samples[x].copy()
        for (row, column), target in np.ndenumerate(g.samples[indices]):
            y[row, target] = join(y[row, target], g.samples[updates][row, column])
        g.expect(g("ScatterElements", x, indices, updates, axis=1, reduction=reduction), y)
    g.case("OneHot", g.integers(-6, 6, 3, 4), 6, g.random(2), axis=1)
    g.expect(g("OneHot", g.given([1.9, 7, -4]), 3.0, [0, 5]), [[0, 5, 0], [0, 0, 0], [0, 0, 0]])
    g.case("EyeLike", x, k=-1, dtype=TensorProto.INT32)
    g.case("ReverseSequence", x, g.given([19, 1, 8, 2], np.int64), batch_axis=0, time_axis=1)
    g.case("CenterCropPad", x, [7, 10])
    compiler.check(g)


def test_a_cache_takes_each_batch_at_its_own_index(compiler):
    g = Graph(opset=24)
    cache, update = g.random(2, 3, 5, 4), g.random(2, 3, 2, 4)
    g.case("TensorScatter", cache, update, g.given([3, 0], np.int64))
    g.case("TensorScatter", cache, update, g.given([4, 11], np.int64), mode="circular")
    x = g.random(9)
    g.expect(g("Swish", x, alpha=2.0), g.samples[x] / (1 + np.exp(-2 * g.samples[x])))
    compiler.check(g)


def test_top_k_is_stable_and_takes_a_nan_as_the_greatest(compiler, g):
    cases = [
        ((3, 1000), 1, 1, 1),
        ((2, 977), 1, 21, 0),
        ((70, 3), 0, 70, 1),
        ((5,), 0, 0, 1),
        ((8400,), 0, 300, 1),
    ]
    for shape, axis, k, largest in cases:
        x = np.round(20 * g.values(*shape))
        x.flat[[1, 3, 4]] = np.nan, np.inf, -np.inf
        keys = np.nan_to_num(x, nan=2e9, posinf=1e9, neginf=-1e9) * (-1 if largest else 1)
        order = np.argsort(keys, axis, kind="stable").take(range(k), axis)
        values, indices = g.outputs(2, "TopK", g.input(x), [k], axis=axis, largest=largest)
        g.expect(values, np.take_along_axis(x, order, axis))
        g.expect(indices, order)
    values, _ = g.outputs(2, "TopK", g.given([2**62, -(2**63), 2**62 + 1], np.int64), [2])
    g.expect(values, [2**62 + 1, 2**62])
    compiler.check(g)


def test_grid_sample(compiler, g):
    x, grid = g.random(2, 3, 5, 6), g.given(g.rng.uniform(-1, 1, (2, 4, 3, 2)))
    far = g.given(g.rng.uniform(-4, 4, (2, 4, 3, 2)))
    for mode, padding, corners in itertools.product(
        ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        points = grid if (mode, padding) == ("cubic", "border") else far
        g.case("GridSample", x, points, mode=mode, padding_mode=padding, align_corners=corners)
    volume = g.case("AffineGrid", g.random(1, 3, 4), [1, 2, 3, 2, 4])
    g.case("GridSample", g.random(1, 2, 3, 4, 5), volume)
    g.case("AffineGrid", g.random(2, 2, 3), [2, 1, 4, 5], align_corners=1)
    compiler.check(g)


def test_roi_align(compiler, g):
    x, images = g.random(2, 3, 9, 11), g.given([1, 0, 1, 0], np.int64)
    regions = g.given([[0, 0, 21, 17], [3.3, 2.1, 9.7, 15], [-6, -5, 30, 8], [4, 4, 4.5, 4.2]])
    for mode, ratio, alignment in itertools.product(
        ("avg", "max"), (0, 2), ("half_pixel", "output_half_pixel")
    ):
        g.case(
            "RoiAlign",
            x,
            regions,
            images,
            mode=mode,
            sampling_ratio=ratio,
            spatial_scale=0.5,
            output_height=3,
            output_width=2,
            coordinate_transformation_mode=alignment,
        )
    compiler.check(g)


def test_windows_go_back_into_an_image(compiler, g):
    g.case(
        "Col2Im",
        g.random(2, 12, 24),
        [7, 6],
        [2, 3],
        strides=[2, 1],
        dilations=[2, 1],
        pads=[1, 0, 1, 2],
    )
    for size, options in (
        (8, {"kernel_shape": [2, 2]}),
        (7, {"kernel_shape": [3, 3], "pads": [1] * 4}),
    ):
        x = g.random(2, 3, size, size)
        maxima, indices = g.outputs(2, "MaxPool", x, strides=[2, 2], **options)
        y, v = np.zeros_like(g.samples[x]), g.samples[x]
        for n, c, row, column in np.ndindex(2, 3, 4, 4):
            window = (n, c, *(slice(max(2 * at - size % 2, 0), 2 * at + 2) for at in (row, column)))
            y[window] = np.where(v[window] == v[window].max(), v[window], y[window])
        g.expect(g("MaxUnpool", maxima, indices, strides=[2, 2], **options), y)
    compiler.check(g)


def test_a_position_out_of_range_fails_the_run(compiler):
    for operator, shape, operands, options in (
        ("ScatterElements", [2], [np.int64([2]), np.float32([1])], {}),
        ("ReverseSequence", [2, 1], [np.int64([3])], {}),
        ("MaxUnpool", [1, 1, 2], [np.int64([[[2, 3]]])], {"kernel_shape": [2], "strides": [2]}),
        ("RoiAlign", [1, 1, 2, 2], [np.float32([[0, 0, 99, 1]]), np.int64([0])], {}),
    ):
        g = Graph()
        compiler.compile(g.model(g(operator, g.random(*shape), *map(g.input, operands), **options)))
        arguments = [*compiler.input_options(g.samples), "--output-dir", "out", *compiler.runner]
        assert (
            "out of range" in compiler.call("run", compiler.artifact, *arguments, status=1).stderr
        )
