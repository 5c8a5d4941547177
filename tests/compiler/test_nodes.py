"""Each kernel names the ONNX nodes that it computes, and its label names its activation."""

import html
import json

import numpy as np
import pytest
from onnx import helper

from tests.support.command import ROOT


def reply(compiler, *arguments):
    return json.loads(compiler.call(*arguments, "--json").stdout)


def calls_in(kernels):
    return sorted(
        [(node["operator"], node["name"]) for node in call["nodes"]]
        for kernel in kernels
        for call in kernel["calls"]
    )


def names_of(compiler, model, *options):
    kernels = reply(compiler, "workloads", compiler.path_of(model), *options)["workloads"]
    return [[name for _, name in call] for call in calls_in(kernels)]


def block(g, x):
    y = g("Conv", x, g.values(4, 4, 1, 1))
    y = g("BatchNormalization", y, *(np.abs(g.values(4)) for _ in range(4)))
    return g("Mul", y, g("Sigmoid", y))


def test_every_view_gives_each_call_its_fused_nodes(compiler, g):
    y = g.random(1, 4, 5, 5)
    for _ in range(4):
        y = block(g, y)
    compiler.compile(g.model(y))
    nodes = [(node.op_type, node.name) for node in g.nodes]
    expected = sorted(nodes[first : first + 4] for first in range(0, 16, 4))
    views = [
        (["workloads", "model.onnx"], "workloads"),
        (["inspect", "model.ktm"], "kernels"),
        (["bench", "model.ktm", "--profile", "--runs", "2", *compiler.runner], "kernels"),
    ]
    lines = [", ".join(f"{operator} '{name}'" for operator, name in call) for call in expected]
    for command, key in views:
        kernels = reply(compiler, *command)[key]
        assert calls_in(kernels) == expected and len(kernels) < 4
        assert all(kernel["label"].endswith(" bias,silu") for kernel in kernels)
        text = compiler.call(*command).stdout
        assert all(line in text for line in lines)
    assert all(call["ms"] > 0 for kernel in kernels for call in kernel["calls"])
    compiler.call("report", "model.onnx", "-o", "report.html")
    page = html.unescape((compiler.folder / "report.html").read_text())
    assert all(line in page for line in lines)


def test_nodes_follow_their_work_through_the_passes(compiler, g):
    product = g("MatMul", g.random(6, 8), g.values(8, 4))
    turned = g("Transpose", product)
    moved = g("Relu", turned)
    scaled = g("Mul", g.random(5, 4), np.float32(3))
    last = g("MatMul", scaled, moved)
    x = g.random(7)
    twins = g("Exp", x), g("Exp", x)
    both = g("Add", *twins)
    copy = g("Identity", x)
    model = g.model(last, both, copy)
    expected = [[product, moved], [turned, scaled, last], [*twins, both], [copy]]
    assert sorted(names_of(compiler, model)) == sorted(expected)
    assert sorted(names_of(compiler, model, "-O0")) == sorted([node.name] for node in g.nodes)


def test_a_functions_nodes_are_named_after_each_call(compiler, g):
    body = [helper.make_node("Tanh", ["a"], ["b"])]
    model = g.model(g("mine.Squash", g.random(3)), g("mine.Squash", g.random(4)))
    opsets = [helper.make_opsetid("", 21)]
    model.functions.append(helper.make_function("mine", "Squash", ["a"], ["b"], body, opsets))
    assert names_of(compiler, model) == [["squash_0/b"], ["squash_1/b"]]


def test_names_stay_text_and_are_bounded(compiler, g):
    y = g("Exp", g("Abs", g.random(3, 4)))
    g.nodes[0].name, g.nodes[1].name = '<script>\x1b[2J"\n', "é" * 10**5 + "end"
    views = g.random(2, 3)
    for _ in range(101):
        views = g("Transpose", g("Unsqueeze", g("Squeeze", views), np.array([0])))
    compiler.compile(g.model(y, views))
    assert compiler.artifact.stat().st_size < 10**5
    (odd,), (many,) = (k["calls"] for k in reply(compiler, "inspect", "model.ktm")["kernels"])
    first, second = (node["name"] for node in odd["nodes"])
    assert first == '<script>\\x1b[2J"\\x0a' and second == "..." + "é" * 97 + "end"
    assert len(many["nodes"]) == 64 and many["has_more_nodes"] and not odd["has_more_nodes"]
    assert "\x1b" not in compiler.call("inspect", "model.ktm").stdout
    compiler.call("report", "model.onnx", "-o", "report.html")
    page = (compiler.folder / "report.html").read_text()
    assert "&lt;script" in page and "<script" not in page


def test_an_artifact_of_the_first_release_has_no_nodes_and_tells_its_kind(compiler):
    artifacts = sorted((ROOT / "tests/formats/1").glob("*.ktm"))
    assert artifacts
    for artifact in artifacts:
        facts = reply(compiler, "inspect", artifact)
        assert all(kernel["calls"] == [] for kernel in facts["kernels"])
        assert facts["strict"] == all("winograd" not in k["schedule"] for k in facts["kernels"])


def number(value):
    return np.float32(value)


def exported_gelu(g, x):
    curve = g("Add", g("Erf", g("Div", x, number(1.4142))), number(1))
    return g("Mul", g("Mul", x, curve), number(0.5))


def exported_hard_swish(g, x):
    ramp = g("Clip", g("Add", x, number(3)), number(0), number(6))
    return g("Div", g("Mul", x, ramp), number(6))


OPERATORS = ["Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Gelu", "Elu", "Selu"]
FORMS = [
    *(
        (name.lower(), lambda g, x, name=name: g(name, x))
        for name in [*OPERATORS, "Softplus", "Mish"]
    ),
    ("silu", lambda g, x: g("Mul", g("Sigmoid", x), x)),
    ("gelu", lambda g, x: g("Gelu", x, approximate="tanh")),
    ("gelu", exported_gelu),
    ("hardswish", exported_hard_swish),
    ("mish", lambda g, x: g("Mul", x, g("Tanh", g("Softplus", x)))),
    ("relu6", lambda g, x: g("Clip", x, number(0), number(6))),
    ("prelu", lambda g, x: g("PRelu", x, g.values(2))),
    ("clip", lambda g, x: g("Clip", x, number(0), number(100))),
    ("sigmoid,mul", lambda g, x: g("Mul", g("Sigmoid", x), g.random(2))),
    ("silu,add", lambda g, x: g("Add", g("Mul", x, g("Sigmoid", x)), g.random(2))),
]


@pytest.mark.parametrize("has_product", [False, True])
def test_a_label_names_its_activation(compiler, g, has_product):
    outputs = []
    for rows, (_, form) in enumerate(FORMS, 2):
        x = g.random(rows, 2)
        outputs.append(form(g, g("Gemm", x, g.values(2, 2), g.values(2)) if has_product else x))
    # At -O3 a hard sigmoid's scale folds into the weights.
    kernels = reply(compiler, "workloads", compiler.path_of(g.model(*outputs)), "-O2")["workloads"]
    start = "bias," if has_product else ""
    assert [k["label"].split()[-1] for k in kernels] == [start + word for word, _ in FORMS]
