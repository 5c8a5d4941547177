"""RNN, GRU and LSTM against their equations, stepped through in float64."""

import numpy as np
import pytest
from ranged import RangedGraph, check_at

STEPS, BATCH, DEPTH, WIDTH = 4, 3, 5, 19
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(kind, x, h, c, parameters, functions, options):
    w, r, b, p = (
        np.split(values, parts)
        for values, parts in zip(
            parameters, (GATES[kind], GATES[kind], 2 * GATES[kind], 3), strict=True
        )
    )
    limit, rounded = options.get("clip", np.inf), options.get("rounded", lambda x: x)

    def from_state(gate, state):
        return rounded(state) @ r[gate].T + b[GATES[kind] + gate]

    def value(which, gate, recurrent):
        return functions[which](np.clip(x @ w[gate].T + b[gate] + recurrent, -limit, limit))

    if kind == "RNN":
        return value(0, 0, from_state(0, h)), c
    if kind == "GRU":
        update, reset = (value(0, gate, from_state(gate, h)) for gate in (0, 1))
        kept = (
            reset * from_state(2, h)
            if options.get("linear_before_reset")
            else from_state(2, reset * h)
        )
        return (1 - update) * value(1, 2, kept) + update * h, c
    entry, forget = (value(0, gate, from_state(gate, h) + p[gate] * c) for gate in (0, 2))
    c = (1 - entry if options.get("input_forget") else forget) * c + entry * value(
        1, 3, from_state(3, h)
    )
    return value(0, 1, from_state(1, h) + p[1] * c) * functions[2](c), c


def reference(kind, x, parameters, lengths, first, functions, options):
    directions = len(parameters[0])
    y, last = np.zeros((len(x), directions, BATCH, WIDTH)), np.array(first, float)
    for d in range(directions):
        backwards = d == 1 or options.get("direction") == "reverse"
        for t in range(len(x))[:: -1 if backwards else 1]:
            states = step(
                kind, x[t], *last[:, d], [values[d] for values in parameters], functions[d], options
            )
            within = t < lengths
            last[:, d, within] = np.array(states)[:, within]
            y[t, d, within] = states[0][within]
    return y, *last


def make_parameters(g, kind, directions):
    rows = GATES[kind] * WIDTH
    shapes = (rows, DEPTH), (rows, WIDTH), (2 * rows,), (3 * WIDTH,)
    return [g.values(directions, *shape) / 3 for shape in shapes]


def usual_functions(kind):
    return [np.tanh] if kind == "RNN" else [sigmoid, np.tanh, np.tanh]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNN", {"direction": "bidirectional"}),
        ("GRU", {"direction": "reverse", "clip": 0.8}),
        ("GRU", {"linear_before_reset": 1, "layout": 1}),
        ("LSTM", {"direction": "bidirectional", "clip": 1.5}),
        ("LSTM", {"input_forget": 1, "layout": 1}),
    ],
)
@pytest.mark.parametrize("steps", [STEPS, 21])  # Unrolled, and as a loop.
def test_every_input_and_attribute(compiler, g, kind, options, steps):
    directions, count = 1 + (options.get("direction") == "bidirectional"), 2 + (kind == "LSTM")
    g.noise = 1e-6
    x, lengths = g.values(steps, BATCH, DEPTH), np.int32([steps, 1, 3])
    parameters, first = make_parameters(g, kind, directions), g.values(2, directions, BATCH, WIDTH)

    def laid_out(values):
        return np.ascontiguousarray(np.moveaxis(values, -2, 0)) if options.get("layout") else values

    operands = [
        g.input(laid_out(x)),
        *parameters[:3],
        g.input(lengths),
        *(g.input(laid_out(s)) for s in first),
        parameters[3],
    ]
    outputs = g.outputs(
        count, kind, *operands[: 8 if kind == "LSTM" else 6], hidden_size=WIDTH, **options
    )
    right = reference(kind, x, parameters, lengths, first, [usual_functions(kind)] * 2, options)
    for name, values in zip(outputs, right[:count], strict=True):
        g.expect(name, laid_out(values))
    compiler.check(g)


def test_activations_take_their_parameters_in_order(compiler, g):
    x, (w, r, b, p) = g.values(STEPS, BATCH, DEPTH), make_parameters(g, "LSTM", 2)
    functions = [
        [
            lambda x: np.clip(0.3 * x + 0.4, 0, 1),
            lambda x: np.maximum(x, x / 4),
            lambda x: x / (1 + abs(x)),
        ],
        [sigmoid, lambda x: 2 * np.tanh(0.7 * x), lambda x: 0.5 * x + 0.1],
    ]
    y = g(
        "LSTM",
        g.input(x),
        w,
        r,
        hidden_size=WIDTH,
        direction="bidirectional",
        activations=["HardSigmoid", "LeakyRelu", "softsign", "Sigmoid", "ScaledTanh", "Affine"],
        activation_alpha=[0.3, 0.25, 2.0, 0.5],
        activation_beta=[0.4, 0.7, 0.1],
    )
    first = np.zeros((2, 2, BATCH, WIDTH))
    g.expect(
        y,
        reference("LSTM", x, [w, r, 0 * b, 0 * p], np.full(BATCH, STEPS), first, functions, {})[0],
    )
    compiler.check(g)


def test_a_quantised_lstm_rounds_its_input_and_each_state(compiler, g):
    def rounded(x):
        low, high = min(x.min(), 0), max(x.max(), 0)
        scale = (high - low) / 255 or 1
        zero = np.round(-low / scale)
        return (np.clip(np.round(x / scale) + zero, 0, 255) - zero) * scale

    x, (_, _, b, p) = g.values(STEPS, BATCH, DEPTH), make_parameters(g, "LSTM", 1)
    w, r = (g.rng.integers(-63, 64, (1, depth, 4 * WIDTH), np.int8) for depth in (DEPTH, WIDTH))
    each, one = np.float32(g.rng.uniform(0.004, 0.01, (1, 4 * WIDTH))), np.float32([0.006])
    y = g(
        "com.microsoft.DynamicQuantizeLSTM",
        g.input(x),
        w,
        r,
        b,
        *[None] * 4,
        each,
        np.zeros_like(each, np.int8),
        one,
        np.int8([3]),
        hidden_size=WIDTH,
    )
    parameters = [(w * each).swapaxes(1, 2), ((r - 3) * one).swapaxes(1, 2), b, 0 * p]
    g.expect(
        y,
        reference(
            "LSTM",
            rounded(x),
            parameters,
            np.full(BATCH, STEPS),
            np.zeros((2, 1, BATCH, WIDTH)),
            [usual_functions("LSTM")],
            {"rounded": rounded},
        )[0],
    )
    compiler.check(g)


def test_a_recurrence_takes_any_length(compiler):
    g = RangedGraph(steps=(1, 1500))
    x, parameters = g.ranged("steps", BATCH, DEPTH), make_parameters(g, "LSTM", 2)
    parameters[3] *= 0
    for name in g.outputs(3, "LSTM", x, *parameters[:3], direction="bidirectional"):
        g.expect(name)

    def right(inputs):
        first, lengths = np.zeros((2, 2, BATCH, WIDTH)), np.full(BATCH, len(inputs[x]))
        return reference(
            "LSTM", inputs[x], parameters, lengths, first, [usual_functions("LSTM")] * 2, {}
        )

    compiler.compile(g.finish(), *g.options())
    for sizes in g.some_sizes(3):
        check_at(compiler, g, sizes, right)
