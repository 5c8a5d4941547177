"""Random networks with random ranges. KERNTUNE_TEST_SEEDS=500 searches further."""

import os

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from ranged import RangedGraph, check_ranges

SEEDS = int(os.environ.get("KERNTUNE_TEST_SEEDS", "4"))
CHANNELS = [1, 3, 8, 12, 16, 18, 32]
MOST_ELEMENTS = 40_000


class RandomRanges(RangedGraph):
    """A step gets a tensor's least shape, with None for each extent that has a range."""

    def __init__(self, seed, steps):
        super().__init__(seed=seed)
        for name, least, spread in (("n", 1, 2), ("h", 3, 14), ("w", 3, 30)):
            first = self.between(least, least + 2)
            self.ranges[name] = first, first + self.between(1, spread)
        axes = [self.pick([name, name, self.ranges[name][0]]) for name in "nh"]
        x = self.ranged(axes[0], self.pick(CHANNELS), axes[1], "w")
        self.ends = [self.inputs_at(**sizes) for sizes in self.some_sizes(2)]
        while len(self.nodes) < steps:
            least, most = self.shapes_of(x)
            shape = [a if a == b else None for a, b in zip(least, most, strict=True)]
            step = self.pick(STEPS) if np.prod(most) < MOST_ELEMENTS else RandomRanges.reduce
            if None not in shape:
                break
            self.least = least
            x = step(self, x, *shape) or x
            if self.rng.random() < 0.1:
                self.expect(x)
        self.expect(x)

    def shapes_of(self, x):
        evaluator = ReferenceEvaluator(self.model(x))
        return [evaluator.run(None, inputs)[0].shape for inputs in self.ends]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def filters(self, *shape):
        return self.values(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def convolve(self, x, *shape):
        if len(shape) not in (3, 4) or not shape[1]:
            return None
        spatial, kernel = len(shape) - 2, self.pick([1, 1, 2, 3, 3, 3, 5])
        groups = self.pick([1, 1, shape[1], 2 - shape[1] % 2])
        outputs = groups * (1 if groups == shape[1] > 1 else self.pick(CHANNELS))
        padding = kernel // 2 if min(self.least[2:]) < kernel else self.pick([0, kernel // 2])
        w = self.filters(outputs, shape[1] // groups, *[kernel] * spatial)
        window = {"pads": [padding] * 2 * spatial, "strides": [self.pick([1, 1, 2])] * spatial}
        return self("Conv", x, w, self.values(outputs), group=groups, **window)

    def convolve_transposed(self, x, *shape):
        if len(shape) != 4 or not shape[1]:
            return None
        kernel = self.between(2, 4)
        w = self.filters(self.pick(CHANNELS[:3]), shape[1], kernel, kernel).swapaxes(0, 1)
        return self("ConvTranspose", x, w, strides=[2, 2], pads=[kernel // 3] * 4)

    def pool(self, x, *shape):
        if len(shape) != 4 or min(self.least[2:]) < 3:
            return None
        operator = self.pick(["MaxPool", "AveragePool", "GlobalAveragePool"])
        if operator == "GlobalAveragePool":
            return self("Mul", x, self("Sigmoid", self(operator, x)))
        kernel = self.between(2, 3)
        return self(operator, x, kernel_shape=[kernel] * 2, strides=[2, 2], pads=[kernel // 3] * 4)

    def multiply(self, x, *shape):
        if len(shape) < 2:
            return None
        if shape[-1] and self.rng.random() < 0.7:
            return self("MatMul", x, self.filters(self.pick(CHANNELS), shape[-1]).T)
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        square = self("MatMul", x, self("Transpose", x, perm=order))
        if self.shapes_of(x)[1][-2] > 64:
            return None
        weights = self("Softmax", self("Mul", square, 0.1), axis=-1)
        return self("MatMul", weights, x) if self.rng.random() < 0.7 else self("Tanh", square)

    def reduce(self, x, *shape):
        operator = self.pick(["ReduceMean", "ReduceMax", "Softmax", "LayerNormalization"])
        axis = self.between(0, len(shape) - 1)
        if operator == "Softmax":
            return self(operator, x, axis=axis)
        if operator == "LayerNormalization":
            return self(operator, x, self.values(shape[-1] or 1), epsilon=0.1)
        return self(operator, x, [axis], keepdims=int(len(shape) < 3) or self.between(0, 1))

    def activate(self, x, *shape):
        y = self(self.pick(["Relu", "Sigmoid", "Tanh", "HardSwish", "Gelu"]), x)
        other = self.values(*[self.pick([1, extent or 1]) for extent in shape])
        return self(self.pick(["Add", "Mul"]), y, self.pick([x, other]))

    def transpose(self, x, *shape):
        return self("Transpose", x, perm=self.rng.permutation(len(shape)).tolist())

    def reshape(self, x, *shape):
        """Joins two axes, and maybe parts them again by the shape that they had."""
        if len(shape) < 2:
            return None
        axis = self.between(0, len(shape) - 2)
        parts = [self("Shape", x, end=axis), [-1], self("Shape", x, start=axis + 2)]
        y = self("Reshape", x, self("Concat", *parts, axis=0))
        return self.pick([y, self("Reshape", self("Softmax", y, axis=axis), self("Shape", x))])

    def slice(self, x, *shape):
        axis = self.between(0, len(shape) - 1)
        bounds = self.pick([(1, 1 << 40, 1), (0, -1, 1), (0, 1 << 40, 2), (-1, -(1 << 40), -1)])
        if self.least[axis] < 2:
            return None
        return self("Slice", x, [bounds[0]], [bounds[1]], [axis], [bounds[2]])

    def concatenate(self, x, *shape):
        return self("Concat", x, self("Neg", x), axis=self.between(0, len(shape) - 1))

    def pad(self, x, *shape):
        axes = list(range(len(shape)))[-2:]
        mode = self.pick(["constant", "edge", "reflect" if min(self.least[-2:]) > 2 else "edge"])
        pads = [self.between(0, 2) for _ in 2 * axes]
        return self("Pad", x, pads, self.pick([0.0, 0.5]), axes, mode=mode)

    def repeat(self, x, *shape):
        axis = self.between(0, len(shape) - 1)
        twice = [1 + (axis == other) for other in range(len(shape))]
        operator = self.pick(["Tile", "Resize", "Gather"])
        if operator == "Gather":
            return self(operator, x, self.rng.integers(-1, self.least[axis], 3), axis=axis)
        if operator == "Resize":
            return self(operator, x, None, np.float32(twice), mode=self.pick(["nearest", "linear"]))
        return self(operator, x, twice)


STEPS = [
    getattr(RandomRanges, name)
    for name in """convolve convolve convolve convolve convolve_transposed pool multiply multiply
    reduce activate activate transpose reshape slice concatenate pad repeat""".split()
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_network_is_right_at_any_size(compiler, seed):
    if compiler.runner:
        pytest.skip("the guard pages are this machine's")
    check_ranges(compiler, RandomRanges(seed, steps=12))
