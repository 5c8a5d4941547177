"""Opset 6 and IR version 3, as old model zoos have them."""

import numpy as np
import pytest
from models import Graph
from onnx import helper


def as_version_3(model):
    """Every initializer is an input too."""
    model.ir_version = 3
    for weight in model.graph.initializer:
        port = helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        model.graph.input.append(port)
    return model


def test_the_second_input_broadcasts_from_an_axis(compiler):
    g = Graph(opset=6)
    a, b = np.abs(np.round(g.values(3, 3, 3, 3))) + 1, np.round(g.values(3, 3)) + 5
    numbers = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
    numbers |= {"Pow": np.power}
    for operator, function in numbers.items():
        g.expect(g(operator, g.input(a), b, broadcast=1, axis=1), function(a, b[..., None]))
    p, q = g.rng.integers(0, 2, (3, 3)), np.array([0, 1, 1])
    for operator, function in {"Less": np.less, "Greater": np.greater, "Equal": np.equal}.items():
        g.expect(g(operator, g.input(p), g.input(q), broadcast=1, axis=0), function(p, q[:, None]))
    p, q = p > 0, q > 0
    logic = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor}
    for operator, function in logic.items():
        g.expect(g(operator, g.input(p), q, broadcast=1, axis=0), function(p, q[:, None]))
    g.expect(g("Add", g.input(a), b, broadcast=1), a + b)
    g.expect(g("Add", g.input(a), [[2.0]], broadcast=1, axis=3), a + 2)
    g.expect(g("Add", g.input(a), b[:, :1], broadcast=1, axis=0), a + b[:, :1, None, None])
    g.expect(g("Mul", g.input(a), a, broadcast=0), a * a)
    g.expect(g("Gemm", g.input(b), b, b[0], broadcast=1, transB=1), b @ b.T + b[0])
    compiler.check(g, as_version_3(g.finish()))


def test_the_attributes_of_opset_6(compiler):
    g = Graph(opset=6)
    v, channels = g.values(2, 3, 4, 3), g.values(3)
    x, each = g.input(v), channels[:, None, None]
    g.expect(g("PRelu", x, channels), np.where(v < 0, v * each, v))
    g.expect(g("PRelu", x, [0.5]), np.where(v < 0, v / 2, v))
    parameters = [channels, channels, channels, np.full(3, 4.0)]
    inferred = (v - each) / np.sqrt(4 + 1e-5) * each + each
    for how in ({"is_test": 1, "consumed_inputs": [0, 0, 0, 1, 1]}, {"spatial": 0}):
        g.expect(g("BatchNormalization", x, *parameters, **how), inferred)
    over = {"axis": (0, 2, 3), "keepdims": True}
    trained = (v - v.mean(**over)) / np.sqrt(v.var(**over) + 1e-5) * each + each
    g.expect(g("BatchNormalization", x, *parameters, is_test=0), trained)
    g.expect(g("Dropout", x, is_test=1, ratio=0.3), v)
    g.expect(g("Upsample", x, height_scale=2.0, width_scale=3.0), v.repeat(2, 2).repeat(3, 3))
    wider = g("Upsample", g.given([[[[1, 3]]]]), height_scale=1.0, width_scale=2.0, mode="bilinear")
    g.expect(wider, [[[[1.0, 2, 3, 3]]]])
    g.expect(g("Clip", g.given([-1, np.inf]), min=0.0), [0, np.finfo(np.float32).max])
    compiler.check(g, as_version_3(g.finish()))


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "cause"),
    [
        ("Add", [np.ones(3)], {"broadcast": 1, "axis": 2}, "3 does not match 1x3x4x4 from axis 2"),
        ("Dropout", [], {"is_test": 0}, "export the model for inference"),
        ("Upsample", [], {"width_scale": 2.0}, "needs the attributes 'height_scale'"),
    ],
)
def test_refusals_at_opset_6(compiler, operator, operands, attributes, cause):
    g = Graph(opset=6)
    y = g(operator, g.random(1, 3, 4, 4), *operands, **attributes)
    assert cause in compiler.refusal(g.model(y))
