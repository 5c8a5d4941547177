"""If, Loop and Scan that are decided at run time."""

import json
import os
import signal
import subprocess

import numpy as np
import onnx
import pytest
from models import assert_close
from random_programs import parse, random_program
from ranged import RangedGraph, check_at

body = onnx.parser.parse_graph


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERNTUNE_TEST_PROGRAMS", "6"))))
def test_random_programs(compiler, seed):
    (model, run), rng = random_program(seed), np.random.default_rng(seed)
    compiler.compile(model, f"-O{3 * (seed % 3 > 0)}")
    for trips, flags in ((3, (True, False)), (0, (True, True)), (2, (False, True))):
        inputs = {"x": rng.standard_normal(6).astype(np.float32), "trips": np.array(trips)}
        inputs |= {f"flag{i}": np.array(flag) for i, flag in enumerate(flags)}
        assert_close(compiler.run(inputs)[0], run(dict(inputs)), noise=1e-4)


GROWING = """g (float[1, 2] x, float limit) => (float[n, 2] all, int64[m] numbers) {
    on = Constant<value = bool {1}>()
    all, numbers = Loop<body = g (int64 i, bool on2, float[k, 2] s)
        => (bool more, float[j, 2] t, int64 i) {
      total = ReduceSum<keepdims = 0>(s) more = Less(total, limit)
      row = Add(x, total) t = Concat<axis = 0>(s, row) }>(, on, x) }"""


def test_a_carried_value_may_grow(each_compiler):
    x = np.array([[0.25, 0.5]], np.float32)
    each_compiler.compile(parse(GROWING), "--dim", "found2=0..8")
    for limit in (0, 300):
        rows, more = x, True
        while more:
            more, rows = rows.sum() < limit, np.concatenate([rows, x + rows.sum()])
        grown, numbers = each_compiler.run({"x": x, "limit": np.float32(limit)})
        assert_close(grown, rows)
        assert_close(numbers, np.arange(len(rows) - 1))
    message = each_compiler.failure({"x": x, "limit": np.float32(1e9)})
    assert "past its bound of 8" in message
    assert "--dim found2=0.." in message


def test_only_the_branch_that_is_taken_can_fail(compiler):
    branch = """If<then_branch = g () => (float[1] a) { a = Gather(x, at) },
        else_branch = g () => (float[3] b) { b = Neg(x) }>"""
    compiler.compile(
        parse(f"""g (float[3] x, int64[1] at, bool p, bool q) => (float[n] y, float[m] z) {{
        y = {branch}(p) z = {branch}(q) }}""")
    )
    x, no = np.arange(3, dtype=np.float32), np.array(False)
    for at, q, right in ((7, no, -x), (1, ~no, x[1:2])):
        y, z = compiler.run({"x": x, "at": np.array([at]), "p": no, "q": q})
        assert_close(y, -x), assert_close(z, right)


def test_a_branch_makes_its_own_demands_on_sizes(compiler):
    compiler.compile(
        parse("""g (float[n] x, float[4] w, bool p) => (float[m] y) { y = If<
        then_branch = g () => (float[4] a) { a = Add(x, w) },
        else_branch = g () => (float[n] b) { b = Neg(x) }>(p) }"""),
        *("--dim", "n=1..9"),
    )
    inputs = {"x": np.ones(7, np.float32), "w": np.ones(4, np.float32), "p": np.array(False)}
    assert_close(compiler.run(inputs)[0], -inputs["x"])
    assert "cannot run with n=7" in compiler.failure(inputs | {"p": np.array(True)})


def test_a_scan_takes_any_length(compiler):
    g = RangedGraph(steps=(0, 70), width=(1, 9))
    rows, first = g.ranged("width", "steps"), g.ranged("width")
    options = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [-1]}
    trip = body("g (float[w] s, float[w] r) => (float[w] t, float[w] t) { t = Add(s, r) }")
    for name in g.outputs(2, "Scan", first, rows, body=trip, num_scan_inputs=1, **options):
        g.expect(name)

    def reference(v):
        return v[first] + v[rows].sum(1), v[first][:, None] + v[rows][:, ::-1].cumsum(1)

    compiler.compile(g.finish(), *g.options())
    for sizes in g.some_sizes(3):
        check_at(compiler, g, sizes, reference)


def test_what_precedes_a_loop_runs_once(compiler):
    """An index check would keep the Gather in the loop, were it made there."""
    model = parse("""g (float[9, 5] x, int64[4] at, int64 trips, float[4, 4] s) => (float[4, 4] y) {
        rows = Gather(x, at) gram = Gemm<transB = 1>(rows, rows)
        y = Loop<body = g (int64 i, bool on, float[4, 4] a) => (bool on, float[4, 4] b) {
            b = MatMul(a, gram) }>(trips, , s) }""")
    compiler.compile(model)
    inputs = {"x": np.ones((9, 5), np.float32), "at": np.arange(4), "trips": np.array(0)}
    options = list(compiler.input_options(inputs | {"s": np.eye(4, dtype=np.float32)}))
    reply = compiler.call("bench", "model.ktm", *options, "--profile", "--json")
    seconds = {
        node["operator"]: call["ms"]
        for kernel in json.loads(reply.stdout)["kernels"]
        for call in kernel["calls"]
        for node in call["nodes"]
    }
    assert seconds["Gemm"] > 0
    assert seconds["MatMul"] == 0


ENDLESS = """g (float[2] x) => (float[2] y) { y = Loop<body = g (int64 i, bool on, float[2] s)
    => (bool on, float[2] t) { t = Neg(s) }>(, , x) }"""


def test_an_endless_loop_can_be_interrupted(compiler):
    compiler.compile(parse(ENDLESS))
    command = [compiler.program, "bench", compiler.artifact]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            """y = If<then_branch = g () => (float[2] a) { a = Neg(x) },
            else_branch = g () => (float b) { b = ReduceMax<keepdims = 0>(x) }>(p)""",
            "float32 of 1 axes and then float32 of 0",
        ),
        (
            """y = Loop<body = g (int64 i, bool on, float[2] s) => (bool on, float[2] t) {
            t = RandomNormalLike(s) }>(, p, x)""",
            "draws random numbers",
        ),
        (
            """y = Loop<body = g (int64 i, bool on) => (bool on, int64[1, n] t) {
            t = NonZero(x) }>(, p)""",
            "may change its shape between trips",
        ),
        (
            """y = If<then_branch = g () => (float[2] a) { a = Neg(later) },
            else_branch = g () => (float[2] b) { b = Abs(x) }>(p) later = Exp(x)""",
            "sort the model's nodes",
        ),
    ],
)
def test_what_a_run_cannot_do_is_refused(compiler, text, message):
    assert message in compiler.refusal(
        parse(f"g (float[2] x, bool p) => (float[2] y) {{ {text} }}")
    )
