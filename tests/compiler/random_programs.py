"""Random models of nested branches and loops, each with a function that computes it."""

import numpy as np
import onnx


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 21]> {text}')


class Program:
    """Random nested control flow over vectors. Few operators and weights make equal stages meet."""

    def __init__(self, seed):
        self.rng, self.count = np.random.default_rng(seed), 0
        self.weights = self.rng.standard_normal((6, 6)).astype(np.float32) / 3

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def block(self, names, depth):
        """Gives its text, a function that adds its values to a dict, and its last name."""
        names, texts, steps = list(names), [], []
        for _ in range(self.rng.integers(2, 5)):
            kinds = [self.arithmetic] + [self.branch, self.loop] * (depth > 0)
            a, b = (names[-1 - min(self.rng.geometric(0.4) - 1, len(names) - 1)] for _ in "ab")
            names.append(self.name())
            text, step = kinds[self.rng.integers(len(kinds))](names, a, b, depth - 1)
            texts.append(text), steps.append(step)

        def run(values):
            for name, step in zip(names[-len(steps) :], steps, strict=True):
                values[name] = step(values)
            return values[names[-1]]

        return "\n".join(texts), run, names[-1]

    def arithmetic(self, names, a, b, _):
        y = names[-1]
        return [
            (f"{y} = Sub({a}, {b})", lambda v: v[a] - v[b]),
            (f"{y} = Cos({a})", lambda v: np.cos(v[a])),
            (f"{y} = Identity({a})", lambda v: v[a]),
            (f"{y}p = MatMul({a}, w) {y} = Tanh({y}p)", lambda v: np.tanh(v[a] @ self.weights)),
        ][self.rng.integers(4)]

    def branch(self, names, _a, _b, depth):
        y, flag = names[-1], f"flag{self.rng.integers(2)}"
        sides = [self.block(names[:-1], depth) for _ in range(2)]
        then, otherwise = (f"g () => (float[6] {last}) {{ {text} }}" for text, _, last in sides)
        text = f"{y} = If<then_branch = {then}, else_branch = {otherwise}>({flag})"
        return text, lambda v: sides[not v[flag]][1](dict(v))

    def loop(self, names, a, b, depth):
        """It carries two values, which it swaps, and sums what it collects."""
        y = names[-1]
        inner, run, last = self.block([*names[:-1], f"{y}a", f"{y}b"], depth)
        text = f"""{y}f, {y}g, {y}all = Loop<body = g (int64 {y}i, bool {y}on, float[6] {y}a,
            float[6] {y}b) => (bool {y}on, float[6] {last}, float[6] {y}a, float[6] {y}b)
            {{ {inner} }}>(trips, , {a}, {b})
            {y}s = ReduceSum<keepdims = 0>({y}all, zero) {y} = Sum({y}f, {y}g, {y}s)"""

        def step(v):
            first, second, total = v[a], v[b], 0
            for _ in range(v["trips"]):
                total = total + second
                first, second = run(v | {f"{y}a": first, f"{y}b": second}), first
            return first + second + total

        return text, step


def random_program(seed):
    program = Program(seed)
    text, run, last = program.block(["x"], 2)
    model = parse(f"""g (float[6] x, bool flag0, bool flag1, int64 trips) => (float[6] {last})
        <int64[1] zero = {{0}}> {{ {text} }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(program.weights, "w"))
    return model, run
