"""Loops, sequences and inputs that --constant fixes."""

import numpy as np
import onnx
import pytest


def body(text):
    return onnx.parser.parse_graph(text)


def test_loops_nest_and_read_outer_values(compiler, g):
    x, rows = g.input(g.values(5), "x"), g.input(g.values(5, 3), "rows")
    inner = """(float[5] t, float[5] row) => (float[5] u, float[5] each) {
        u = Add(t, row) each = Mul(u, x) }"""
    trip = body(f"""trip (int64 i, bool on, float[5] s)
        => (bool more, float[5] next, float[5, 3] all) {{
        last = Constant<value_int = 1>()
        more = Less(i, last)
        next, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = inner {inner}>(s, rows) }}""")
    v, table = g.samples[x], g.samples[rows]
    sums = np.cumsum(table[:, ::-1], 1)[:, ::-1]
    for most, condition, trips in ((9, True, 2), (3, None, 3), (None, False, 0)):
        last, each = g.outputs(2, "Loop", most, condition, x, body=trip)
        g.expect(last, v + trips * sums[:, 0])
        starts = v + np.arange(trips)[:, None] * sums[:, 0]
        g.expect(each, (starts[..., None] + sums) * v[:, None])
    compiler.check(g)


def test_sequences(compiler, g):
    x, y = g.random(7, 2), g.input(g.values(1, 2), "y")
    v, w = g.samples[x], g.samples[y]
    parts = g("SplitToSequence", x, 3)
    edited = g("SequenceErase", g("SequenceInsert", parts, y, -1), 0)
    g.expect(g("ConcatFromSequence", edited, axis=0), np.concatenate([v[3:6], w, v[6:]]))
    g.expect(g("SequenceLength", edited), 3)
    g.expect(g("SequenceAt", g("SequenceConstruct", x, y), -1), w)
    sums = g(
        "SequenceMap",
        g("SplitToSequence", x, keepdims=0),
        y,
        body=body("add (float[2] a, float[1, 2] b) => (float[1, 2] c) { c = Add(a, b) }"),
    )
    g.expect(g("ConcatFromSequence", sums, axis=1, new_axis=1), (v + w)[None])
    append = body("""append (int64 i, bool on, seq(float[1, 2]) s)
        => (bool more, seq(float[1, 2]) t) { more = Identity(on) t = SequenceInsert(s, y) }""")
    g.expect(
        g("ConcatFromSequence", g("Loop", 2, None, g("SequenceEmpty"), body=append), axis=1),
        np.tile(w, 2),
    )
    compiler.check(g)


ENDLESS, UNKNOWN = (
    body(f"""again (int64 i, bool on, float[2] s) => (bool more, float[2] t) {{
        more = Identity(on) t = {operator}(s) }}""")
    for operator in ("Neg", "Det")
)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g, x: g("Loop", 2, None, x, x, body=ENDLESS), "an output for each"),
        (lambda g, x: g("Loop", 2, None, x, body=UNKNOWN), "operator Det"),
        (lambda g, x: g("SequenceConstruct", x), "is a sequence"),
        (lambda g, x: g("Neg", g("SequenceConstruct", x)), "input 1 must be a tensor"),
        (lambda g, x: g("SequenceAt", g("SequenceConstruct", x), 1), "out of range for a sequence"),
        (lambda g, _: g("SequenceErase", g("SequenceEmpty")), "out of range for a sequence"),
    ],
)
def test_what_cannot_be_unrolled_is_refused(compiler, g, make, message):
    assert message in compiler.refusal(g.model(make(g, g.random(2))))


@pytest.fixture
def switched(g):
    """A model whose branch and shape follow from its inputs."""
    g.input(g.values(6), "x"), g.input(np.array(0), "rate"), g.input(np.zeros(2, int), "shape")
    g.input(np.zeros((1, 3), np.float32), "gains")
    branches = {
        f"{side}_branch": body(f"{side} () => (float[6] y) {{ y = {operator}(x) }}")
        for side, operator in (("then", "Neg"), ("else", "Abs"))
    }
    y = g("Reshape", g("If", g("Equal", "rate", 16000), **branches), "shape")
    return g.model(g("Mul", y, "gains"))


def test_constants_replace_inputs(compiler, g, switched):
    x = g.samples["x"]
    np.save(compiler.folder / "Gains.npy", [[0.5, 1, -2]])
    for rate, gains, right in (("16000", "0.5, 1,-2e0", -x), ("8000", "Gains.npy", abs(x))):
        values = ["rate=1", f"rate={rate}", "shape=2,-1", f"gains={gains}"]
        compiler.compile(switched, *(word for value in values for word in ("--constant", value)))
        np.testing.assert_array_equal(compiler.run({"x": x})[0], right.reshape(2, 3) * [0.5, 1, -2])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("sr=1", "--constant names 'sr', but the model's inputs are: 'x', 'rate'"),
        ("rate=1.5", "value 1 is not one that int64 holds"),
        ("rate=16k", "'16k' is neither numbers"),
        ("rate=absent.npy", "absent.npy"),
        ("gains=1,2", "has the shape 2, but the input takes one such as 1x3"),
        ("gains=1,2,1e39", "value 3 is not one that float32 holds"),
    ],
)
def test_a_bad_constant_is_refused(compiler, switched, value, message):
    assert message in compiler.refusal(switched, "--constant", value)


def test_a_constant_replaces_an_inputs_default(compiler, g, switched):
    switched.graph.initializer.append(onnx.numpy_helper.from_array(np.array(8000), "rate"))
    compiler.compile(switched, "--constant", "rate=16000", "--constant", "shape=2,3")
    x, gains = g.samples["x"], np.ones((1, 3), np.float32)
    np.testing.assert_array_equal(compiler.run({"x": x, "gains": gains})[0], -x.reshape(2, 3))
