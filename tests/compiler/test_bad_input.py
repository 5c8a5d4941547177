"""Models that are wrong, unsupported or past a limit get one error that says why."""

import numpy as np
import pytest
from models import INT64_MAX, Graph
from onnx import TensorProto, helper


def test_everything_unsupported_is_in_one_error(compiler, g):
    x = g.random(3, 3)
    y = g("Cast", g("com.example.Magic", g("Det", g("Det", x))), to=TensorProto.BFLOAT16)
    g.input(np.zeros(3, np.complex64), "pixels")
    message = compiler.refusal(g.model(g("Add", y, np.ones(3, np.uint64))))
    for part in (
        "operator Det ('det_0', 'det_1')",
        "operator com.example.Magic ('magic_2')",
        "type bfloat16 (Cast 'cast_3')",
        "type uint64 (Add 'add_4')",
        "type complex64 (input 'pixels')",
    ):
        assert part in message


FILTERS = np.ones((2, 4, 3, 3))
CORNERS = {"coordinate_transformation_mode": "align_corners"}

# Each node reads a tensor of 1x4x6x6, and then these.
BAD_NODES = [
    ("Conv", [FILTERS], {"strides": [0, 1]}, "'strides' holds 0"),
    ("Conv", [FILTERS], {"strides": [1]}, "'strides' has 1 values, but needs 2"),
    ("Conv", [FILTERS], {"strides": 1}, "'strides' must be"),
    ("Conv", [FILTERS], {"pads": [-1, 0, 0, 0]}, "'pads' holds -1"),
    ("Conv", [FILTERS], {"dilations": [INT64_MAX, 1]}, f"'dilations' holds {INT64_MAX}"),
    ("Conv", [FILTERS], {"auto_pad": "SAME"}, "'auto_pad' is 'SAME'; the choices are"),
    ("Conv", [FILTERS], {"kernel_shape": [2, 2]}, "but the weights have the shape 2x4x3x3"),
    ("Conv", [FILTERS], {"group": 0}, "do not divide into 0 groups"),
    ("Conv", [FILTERS], {"group": 2}, "need 8 channels"),
    ("Conv", [FILTERS, np.ones(3)], {}, "has the shape 3, but needs 2"),
    ("Conv", [], {}, "input 2 is missing"),
    ("MaxPool", [], {}, "'kernel_shape' is missing"),
    ("MaxPool", [], {"kernel_shape": [7, 7]}, "1x4x6x6"),
    ("Relu", [], {"alpha": 0.1}, "'alpha' is repeated, or unknown at opset 21"),
    ("Relu", [1.0], {}, "too many"),
    ("Add", [np.ones(5)], {}, "does not broadcast"),
    ("Add", [1], {}, "input 2 is int64, but must be float32"),
    ("MatMul", [np.ones((5, 2))], {}, "1x4x6x6 and 5x2 cannot be multiplied"),
    ("Softmax", [], {"axis": 4}, "the axis 4"),
    ("Transpose", [], {"perm": [0, 1, 1, 2]}, "the axis 1 is listed twice"),
    ("Reshape", [[5, -1]], {}, "1x4x6x6 cannot become"),
    ("Reshape", [[1] * 8 + [-1]], {}, "past the limit of 8 axes"),
    ("Slice", [[0], [1], [0], [0]], {}, "a step is 0"),
    ("Gather", [[4]], {"axis": 1}, "the index 4 is out of range for an axis of 4"),
    ("Tile", [[65536, 65536, 1, 1]], {}, "past the limit of 2147483647 elements"),
    ("Pad", [[0] * 7 + [INT64_MAX]], {}, "past the limit"),
    ("Resize", [None, [1.0, 1.0, np.nan, 1.0]], {}, "it must be above 0"),
    ("Resize", [None, [1, 1, 0.6, 1]], CORNERS, "shrinks an axis to 3.6 with align_corners"),
    ("Einsum", [], {"equation": "abcd->e"}, "the equation 'abcd->e'"),
]


@pytest.mark.parametrize(("operator", "operands", "attributes", "cause"), BAD_NODES)
def test_a_bad_node_is_named_with_the_cause(compiler, g, operator, operands, attributes, cause):
    y = g(operator, g.random(1, 4, 6, 6), *operands, **attributes)
    message = compiler.refusal(g.model(y))
    assert f"{operator} '{y}': " in message
    assert cause in message


def test_a_shape_option_that_contradicts_a_reshape(compiler, g):
    model = g.model(g("Reshape", g.random(1, 4, 3), [1, 12]))
    message = compiler.refusal(model, "--shape", "input_0=2x4x3")
    assert "Reshape 'reshape_0': a tensor of shape 2x4x3 cannot become 1x12" in message


def test_axes_that_depend_on_data(compiler, g):
    model = g.model(g("Unsqueeze", g.random(6), g.given([0], np.int64)))
    assert "known only at run time" in compiler.refusal(model)


def test_broken_wiring(compiler, g):
    y = g("Add", g.random(3), "neg_1")
    assert "reads 'neg_1', which nothing defines" in compiler.refusal(g.model(y))
    g("Neg", y)
    assert "the graph has a cycle" in compiler.refusal(g.model(y))
    g.nodes[1].output[0] = y
    assert "'add_0' is defined twice" in compiler.refusal(g.model(y))


def test_files_that_are_not_models(compiler, g):
    whole = g.model(g("MatMul", g.random(2, 9), g.values(9, 9))).SerializeToString()
    for content, cause in [
        (b"", "it is empty"),
        (whole[: len(whole) // 2], "truncated"),
        (whole[:-6], "truncated"),
        (b"<!DOCTYPE html><title>404</title>", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ]:
        assert cause in compiler.refusal(content)
    assert "absent.onnx" in compiler.refusal("absent.onnx")


def test_a_weight_with_too_few_bytes(compiler, g):
    model = g.model(g("Add", g.random(4), g.values(4)))
    model.graph.initializer[0].raw_data = bytes(12)
    assert "'weight_0': it holds 12 bytes, but float32 4 needs 16" in compiler.refusal(model)


@pytest.mark.parametrize(
    ("opset", "cause"), [(5, "opset 5 is too old; convert"), (99, "opset 99 is unknown")]
)
def test_opsets_out_of_range(compiler, opset, cause):
    g = Graph(opset)
    assert cause in compiler.refusal(g.model(g("Add", g.random(3), 1.0)))


def test_an_older_opset_compiles_where_its_operators_are_unchanged(compiler):
    g = Graph(opset=4)
    x = g.values(2, 3)
    g.expect(g("Transpose", g.input(x)), x.T)
    compiler.check(g)


def test_an_index_out_of_range_fails_the_run(each_compiler, g):
    x, index = g.random(5, 19), g.given([[4]], np.int64)
    outputs = [g("Relu", g("Gather", x, index))]
    others = [g.given([[4]], np.int64) for _ in range(3)]
    outputs += [g("GatherElements", x, others[0]), g("GatherND", x, others[1])]
    outputs += [g("ScatterND", x, others[2], g.values(1, 19))]
    each_compiler.compile(g.model(*outputs))
    for name, wrong in zip([index, *others], (5, -6, INT64_MAX, -INT64_MAX - 1), strict=True):
        options = each_compiler.input_options({**g.samples, name: np.array([[wrong]])})
        arguments = ["run", each_compiler.artifact, *options, "--output-dir", "out"]
        failed = each_compiler.call(*arguments, *each_compiler.runner, status=1)
        assert "out of range" in failed.stderr
        assert each_compiler.outputs() == []
    np.testing.assert_array_equal(each_compiler.run(g.samples)[2], g.samples[x][4:])


def calls(depth, width):
    """A model whose function calls the next one `width` times, and so on for `depth` levels."""
    g = Graph()
    model = g.model(g("local.F0", g.random(1)))
    for level in range(depth):
        callee = {"op_type": f"F{level + 1}", "domain": "local"}
        callee = callee if level + 1 < depth else {"op_type": "Identity"}
        nodes = [
            helper.make_node(inputs=[f"x{i}"], outputs=[f"x{i + 1}"], **callee)
            for i in range(width)
        ]
        model.functions.append(
            helper.make_function(
                "local", f"F{level}", ["x0"], [f"x{width}"], nodes, model.opset_import
            )
        )
    return model


def test_the_limits_on_nodes_and_nesting(compiler):
    assert "past the limit of 200000 nodes" in compiler.refusal(calls(30, 2))
    assert "nest past the limit of 32" in compiler.refusal(calls(33, 1))
    endless = calls(2, 1)
    endless.functions[0].node[0].op_type = "F0"
    assert "a function calls itself" in compiler.refusal(endless)
    compiler.compile(calls(32, 1))


def test_deeply_nested_messages_do_not_overflow_the_stack(compiler):
    graph_in_model, node_in_graph, attribute_in_node, graph_in_attribute = 7, 1, 5, 6
    fields = [graph_in_model, *[node_in_graph, attribute_in_node, graph_in_attribute] * 30000]
    model = bytearray()
    for place, field in enumerate(fields):
        size = 4 * (len(fields) - 1 - place)
        model += bytes([field << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14])
    assert "past the limit of 128 messages" in compiler.refusal(bytes(model))


def test_the_limits_on_tensors(compiler, g):
    model = g.model(g("Relu", g.random(1, 1)))
    assert "under 2^31" in compiler.compile(model, "--shape", "input_0=65536x32768", status=2)
    for dims, cause in [
        ([65536, 32768], "past the limit of 2147483647"),
        ([1] * 9, "9 axes, past the limit of 8"),
    ]:
        model.graph.input[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, dims))
        assert cause in compiler.refusal(model)
    huge = g.model(g("ReduceSum", g("ConstantOfShape", [2**31 - 1])))
    assert "constants is past the limit" in compiler.refusal(huge)
