"""Seeded random networks that mix anchors, views and element-wise work in every order.

The passes, the layouts and the code generators meet in combinations that no one would list.
Every step is continuous and keeps values near 1, so one tolerance fits all.
"""

import numpy as np
import onnx
from models import Graph
from onnx.reference import ReferenceEvaluator

MOST_ELEMENTS = 6000
CHANNELS = [1, 3, 4, 8, 12, 16, 18, 32]


class RandomGraph(Graph):
    noise = 2e-5

    def __init__(self, seed, steps):
        super().__init__(seed=seed)
        self.known = {}
        self.latest = self.feature_map()
        while len(self.nodes) < steps:
            x = self.latest if self.rng.random() < 0.8 else self.pick(list(self.known))
            if self.known[x].size > MOST_ELEMENTS:
                self.latest = self.slice(x, *self.known[x].shape)
            else:
                self.latest = self.pick(STEPS)(self, x, *self.known[x].shape) or self.latest
        used = {name for node in self.nodes for name in node.input}
        for name, value in self.known.items():
            if name not in used or self.rng.random() < 0.03:
                self.expect(name, value)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def fresh(self, *shape):
        name = self.random(*shape)
        self.known[name] = self.samples[name]
        return name

    def feature_map(self):
        return self.fresh(self.pick([1, 1, 2]), self.pick(CHANNELS), *self.rng.integers(2, 11, 2))

    def add(self, operator, *operands, **attributes):
        """Adds a node, and evaluates it alone."""
        name = self(operator, *operands, **attributes)
        node = self.nodes[-1]
        weights = {w.name: onnx.numpy_helper.to_array(w) for w in self.weights[-len(operands) :]}
        graph = onnx.helper.make_graph(
            [node], "step", [], [onnx.helper.make_empty_tensor_value_info(name)]
        )
        evaluator = ReferenceEvaluator(graph, opsets={"": self.opset})
        self.known[name] = np.asarray(evaluator.run(None, {**self.known, **weights})[0])
        return name

    def filters(self, *shape):
        return self.values(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def convolve(self, x, *shape):
        if len(shape) not in (3, 4):
            return None
        spatial, kernel = len(shape) - 2, self.pick([1, 1, 2, 3, 3, 5])
        groups = self.pick([1, 1, shape[1], 2 - shape[1] % 2])
        outputs = groups * (1 if groups == shape[1] > 1 else self.pick(CHANNELS))
        pads = [self.between(0, kernel // 2) for _ in range(2 * spatial)]
        if min(shape[2:]) < kernel:
            pads = [kernel // 2] * (2 * spatial)
        w = self.filters(outputs, shape[1] // groups, *[kernel] * spatial)
        strides = [self.pick([1, 1, 2])] * spatial
        bias = [self.values(outputs)] * self.between(0, 1)
        return self.add("Conv", x, w, *bias, group=groups, pads=pads, strides=strides)

    def convolve_transposed(self, x, *shape):
        if len(shape) != 4:
            return None
        kernel = self.between(2, 4)
        w = self.filters(self.pick(CHANNELS[:5]), shape[1], kernel, kernel).swapaxes(0, 1)
        return self.add("ConvTranspose", x, w, strides=[2, 2], pads=[kernel // 3] * 4)

    def pool(self, x, *shape):
        if len(shape) != 4 or min(shape[2:]) < 3:
            return None
        operator = self.pick(["MaxPool", "AveragePool", "GlobalAveragePool"])
        if operator == "GlobalAveragePool":
            return self.add("Mul", x, self.add("Sigmoid", self.add(operator, x)))
        kernel = self.between(2, 3)
        window = {"kernel_shape": [kernel] * 2, "strides": [2, 2], "pads": [kernel // 3] * 4}
        return self.add(operator, x, **window)

    def multiply(self, x, *shape):
        if len(shape) > 1 and self.rng.random() < 0.3:
            order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            square = self.add("MatMul", x, self.add("Transpose", x, perm=order))
            return self.add("Div", square, float(shape[-1]))
        return self.add("MatMul", x, self.filters(self.pick(CHANNELS), shape[-1]).T)

    def reduce(self, x, *shape):
        operator = self.pick(["ReduceMean", "ReduceMax", "Softmax", "LayerNormalization"])
        axis = self.between(0, len(shape) - 1)
        if operator == "Softmax":
            return self.add("Mul", self.add(operator, x, axis=axis), float(shape[axis]))
        if operator == "LayerNormalization":
            return self.add(operator, x, self.values(shape[-1]), epsilon=0.1)
        return self.add(operator, x, [axis], keepdims=int(len(shape) < 3) or self.between(0, 1))

    def activate(self, x, *shape):
        if self.rng.random() < 0.2:
            return self.add("Clip", x, -0.5, 1.0)
        return self.add(self.pick(["Relu", "Sigmoid", "Tanh", "HardSwish", "Neg", "Gelu"]), x)

    def combine(self, x, *shape):
        operator = self.pick(["Add", "Add", "Sub", "Mul", "Max"])
        alike = [name for name, value in self.known.items() if value.shape == shape and name != x]
        part = [self.pick([1, extent]) for extent in shape][self.between(0, len(shape) - 1) :]
        if alike and self.rng.random() < 0.6:
            other = self.pick(alike)
        else:
            other = self.values(*part) if self.rng.random() < 0.8 else self.fresh(*part)
        return self.add(operator, *self.pick([(x, other), (other, x)]))

    def normalize(self, x, *shape):
        if len(shape) < 2:
            return None
        scale, shift, mean, variance = self.values(4, shape[1])
        return self.add("BatchNormalization", x, scale, shift, mean, 1 + np.abs(variance))

    def transpose(self, x, *shape):
        return self.add("Transpose", x, perm=self.rng.permutation(len(shape)).tolist())

    def reshape(self, x, *shape):
        """Cuts an axis in two, joins two, or deals the elements out anew."""
        axis, how = self.between(0, len(shape) - 1), self.rng.random()
        if how < 0.4 and len(shape) < 6:
            part = self.pick([d for d in range(1, shape[axis] + 1) if shape[axis] % d == 0])
            return self.add("Reshape", x, [*shape[:axis], part, -1, *shape[axis + 1 :]])
        if how < 0.7:
            return self.add("Reshape", x, [*shape[:axis], -1, *shape[axis + 2 :]])
        dims, rest = [], int(np.prod(shape))
        for most in (2, 32, 12):
            dims.append(self.pick([d for d in range(1, most + 1) if rest % d == 0]))
            rest //= dims[-1]
        return self.add("Reshape", x, [*dims, rest])

    def slice(self, x, *shape):
        axis = self.pick([int(np.argmax(shape)), self.between(0, len(shape) - 1)])
        first = self.between(0, shape[axis] // 2)
        last, step = self.between(first, shape[axis] - 1), self.pick([1, 1, 1, 2, -1])
        bounds = (first, last + 1) if step > 0 else (last, first - 1 - shape[axis])
        return self.add("Slice", x, [bounds[0]], [bounds[1]], [axis], [step])

    def concatenate(self, x, *shape):
        axis = self.pick([min(1, len(shape) - 1), self.between(0, len(shape) - 1)])
        fitting = [
            name
            for name, value in self.known.items()
            if value.ndim == len(shape)
            and np.array_equal(np.delete(value.shape, axis), np.delete(shape, axis))
        ]
        others = [self.pick(fitting) for _ in range(self.between(1, 2))]
        return self.add("Concat", *self.rng.permutation([x, *others]).tolist(), axis=axis)

    def pad(self, x, *shape):
        axes = list(range(len(shape)))[-2:]
        pads = [self.between(0, 2) for _ in 2 * axes]
        mode = self.pick(["constant", "constant", "reflect" if min(shape[-2:]) > 2 else "edge"])
        return self.add("Pad", x, pads, self.pick([0.0, 0.0, 0.5]), axes, mode=mode)

    def repeat(self, x, *shape):
        axis = self.between(0, len(shape) - 1)
        twice = [1 + (axis == other) for other in range(len(shape))]
        operator = self.pick(["Tile", "Resize", "Gather"])
        if operator == "Gather":
            return self.add(operator, x, self.rng.integers(0, shape[axis], 5), axis=axis)
        if operator == "Resize":
            mode = self.pick(["nearest", "linear"])
            return self.add(operator, x, None, np.float32(twice), mode=mode)
        return self.add(operator, x, twice)


STEPS = [
    getattr(RandomGraph, name)
    for name in """convolve convolve convolve convolve_transposed pool multiply reduce activate
    activate combine combine normalize transpose reshape slice concatenate pad repeat""".split()
]
