"""Models with ranges in a test: declaring them, and checking them at many sizes."""

import os
import subprocess

import numpy as np
from models import Graph, assert_close
from onnx.reference import ReferenceEvaluator

from tests.support.command import BUILD


class RangedGraph(Graph):
    """An input's shape may hold the names of `ranges`."""

    noise = 2e-5

    def __init__(self, opset=21, seed=0, **ranges):
        super().__init__(opset, seed)
        self.ranges, self.shapes = ranges, {}

    def ranged(self, *shape, dtype=np.float32, name="", below=2):
        """Integers are from 0 up to `below`."""
        name = self.input(np.zeros((), dtype), name)
        self.shapes[name] = shape, below
        self.samples[name] = self.sample(name, {x: ends[0] for x, ends in self.ranges.items()})
        return name

    def sample(self, name, sizes):
        (shape, below), dtype = self.shapes[name], self.samples[name].dtype
        shape = [sizes.get(extent, extent) for extent in shape]
        values = self.values(*shape) if dtype.kind == "f" else self.rng.integers(0, below, shape)
        return values.astype(dtype)

    def inputs_at(self, **sizes):
        return self.samples | {name: self.sample(name, sizes) for name in self.shapes}

    def model(self, *outputs):
        model = super().model(*outputs)
        for port in model.graph.input:
            shape = self.shapes.get(port.name, [()])[0]
            for dimension, extent in zip(port.type.tensor_type.shape.dim, shape, strict=False):
                if isinstance(extent, str):
                    dimension.dim_param = extent
        return model

    def options(self):
        used = {extent for shape, _ in self.shapes.values() for extent in shape}
        ranges = (f"{x}={ends[0]}..{ends[1]}" for x, ends in self.ranges.items() if x in used)
        return [word for text in ranges for word in ("--dim", text)]

    def some_sizes(self, count):
        """Both ends, and then any."""
        for end in range(2):
            yield {name: ends[end] for name, ends in self.ranges.items()}
        for _ in range(count - 2):
            yield {x: int(self.rng.integers(a, b + 1)) for x, (a, b) in self.ranges.items()}


def check_at(compiler, g, sizes, reference=None):
    """The compiled model against ONNX's evaluator, or against `reference(inputs)`."""
    inputs = g.inputs_at(**sizes)
    with np.errstate(all="ignore"):
        expected = (
            reference(inputs) if reference else ReferenceEvaluator(g.finish()).run(None, inputs)
        )
    for name, actual, right in zip(g.cases, compiler.run(inputs), expected, strict=True):
        assert_close(actual, np.asarray(right), f"{g.describe(name)} at {sizes}", g.noise)


def check_kernels(compiler, seed, *options):
    """The last compiled model's kernels, under random schedules and between guard pages."""
    command = [BUILD / "tests/check_ranges", compiler.folder / "model.onnx", str(seed), *options]
    environment = {**os.environ, "KT_TEST_TARGET": compiler.target}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    assert done.returncode == 0, done.stdout[-600:] + done.stderr


def check_ranges(compiler, g, sizes=None, reference=None):
    compiler.compile(g.finish(), *g.options())
    for each in sizes or g.some_sizes(5):
        check_at(compiler, g, each, reference)
    check_kernels(compiler, g.rng.integers(1 << 30), *g.options())
