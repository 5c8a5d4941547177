"""Models and tensors as exporters and NumPy write them."""

import json

import numpy as np
import onnx
import pytest
from models import assert_close
from onnx import TensorProto, helper, numpy_helper


def declare(port, *dims):
    """A dimension is a number, a name, or None for one that is unset."""
    port.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, dims))


def ports(compiler):
    reply = json.loads(compiler.call("inspect", compiler.artifact, "--json").stdout)
    return [(port["name"], port["shape"]) for port in (*reply["inputs"], *reply["outputs"])]


@pytest.fixture
def dense(g):
    """relu(x @ w + b), for an x of 1x5x3."""
    x = g.input(g.values(1, 5, 3), "x")
    g.case("Relu", g("Add", g("MatMul", x, g.values(3, 4)), g.values(4)))
    return g


@pytest.mark.parametrize("batch", ["N", None, -1, "?"])
def test_an_open_batch_becomes_1_with_a_note(compiler, dense, batch):
    model = dense.finish()
    declare(model.graph.input[0], batch, 5, 3)
    assert "batch size of 'x' is not fixed" in compiler.compile(model)
    assert ports(compiler)[0] == ("x", [1, 5, 3])
    assert "batch size" not in compiler.compile(model, "--shape", "x=2x5x3")
    assert ports(compiler)[1] == ("relu_2", [2, 5, 4])


@pytest.mark.parametrize("length", ["seq", None, -1])
def test_another_open_dimension_is_named_with_the_option_to_add(compiler, dense, length):
    model = dense.finish()
    declare(model.graph.input[0], "batch", length, 3)
    message = compiler.refusal(model)
    assert "axis 1 of 'x'" in message
    assert "--shape x=1xNx3" in message
    assert ("(seq)" in message) == (length == "seq")
    compiler.check(dense, model, "--shape", "x=1x5x3")


def test_a_named_dimension_is_fixed_in_every_input(compiler, g):
    g.case("Add", g.random(1, 6), g.random(6, 6))
    model = g.finish()
    declare(model.graph.input[0], 1, "seq")
    declare(model.graph.input[1], "seq", "seq")
    assert "named dimensions are: 'seq'" in compiler.refusal(model, "--dim", "sq=6")
    assert "inputs are: 'input_0', 'input_1'" in compiler.refusal(model, "--shape", "x=1x6")
    assert "it has 2 axes" in compiler.refusal(model, "--shape", "input_0=6")
    compiler.check(g, model, "--dim", "seq=6")
    compiler.check(g, model, "--shape", "input_0=1x6")


def test_stale_shapes_listed_weights_a_spelled_domain_and_reversed_nodes(compiler, dense):
    model = dense.finish()
    graph = model.graph
    declare(graph.output[0], 7, 7)
    graph.value_info.append(helper.make_tensor_value_info("matmul_0", TensorProto.FLOAT, [9]))
    for weight in graph.initializer:
        graph.input.insert(0, helper.make_tensor_value_info(weight.name, 1, weight.dims))
    graph.initializer.append(numpy_helper.from_array(np.ones(2, np.complex64), "unused"))
    model.opset_import[0].domain = graph.node[1].domain = "ai.onnx"
    graph.node.reverse()
    compiler.check(dense, model)
    assert ports(compiler) == [("x", [1, 5, 3]), ("relu_2", [1, 5, 4])]


def test_inputs_and_weights_may_be_outputs_or_unused(compiler, g):
    x, weight = g.random(3, 2), g.values(4)
    g.random(5)
    y = g("Relu", x)
    compiler.compile(g.model(x, g.name_of(weight), y, y))
    expected = [g.samples[x], weight, *[np.maximum(g.samples[x], 0)] * 2]
    for actual, right in zip(compiler.run(g.samples), expected, strict=True):
        np.testing.assert_array_equal(actual, right)


def test_empty_names_leave_out_optional_inputs_and_outputs(compiler, g):
    x = g.random(2, 6)
    g.case("Clip", x, None, 0.5)
    g.case("Gemm", x, g.values(6, 3), None)
    y, _, deviation = g.outputs(3, "LayerNormalization", x, g.values(6), None)
    g.expect(y), g.expect(deviation)
    model = g.finish()
    model.graph.node[-1].output[1] = ""
    compiler.check(g, model)


@pytest.fixture
def external(compiler, dense):
    """The path of a model, in a folder of its own, with its weights in data/weights.bin."""
    path = compiler.folder / "a folder" / "model.onnx"
    (path.parent / "data").mkdir(parents=True)
    options = {"save_as_external_data": True, "location": "data/weights.bin", "size_threshold": 0}
    onnx.save(dense.finish(), path, **options)
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for weight in model.graph.initializer:
        next(entry for entry in weight.external_data if entry.key == "location").value = location
    path.write_bytes(model.SerializeToString())


def test_external_weights_are_found_beside_the_model(compiler, dense, external):
    for source, folder in [
        (external, "/"),
        ("model.onnx", external.parent),
        ("../model.onnx", external.parent / "data"),
    ]:
        compiler.compile(source, cwd=folder)
        assert_close(compiler.run(dense.samples)[0], dense.expected()[0])
        compiler.artifact.unlink()


def test_external_weights_never_come_from_outside_the_folder(compiler, external):
    outside = (external.parent / "data" / "weights.bin").rename(compiler.folder / "weights.bin")
    assert "belongs beside the model" in compiler.refusal(external)
    (external.parent / "link.bin").symlink_to(outside)
    (external.parent / "up").symlink_to(compiler.folder)
    for location in (
        "../weights.bin",
        "data/../../weights.bin",
        outside,
        "link.bin",
        "up/weights.bin",
    ):
        relocate(external, str(location))
        assert "outside the model's folder" in compiler.refusal(external)


def test_truncated_external_weights_are_refused(compiler, external):
    data = external.parent / "data" / "weights.bin"
    data.write_bytes(data.read_bytes()[:-1])
    assert "weights.bin is truncated" in compiler.refusal(external)


def test_any_bytes_in_a_name_stay_text(compiler, g):
    raw = b'../"*/ %s%n\\ <b>\xc3\xa9\n\x00\xff\x1b'
    spelled = '../"*/ %s%n\\ <b>\u00e9\\x0a\\x00\\xff\\x1b'
    stand_in = "?" * len(raw)
    x = g.input(g.values(5), stand_in)
    g("Neg", x)
    g.nodes[0].name, g.nodes[0].output[0] = stand_in, f"{stand_in}2"
    model = g.model(f"{stand_in}2").SerializeToString().replace(stand_in.encode(), raw)
    compiler.compile(model, "--shape", f"{spelled}=5", "--dump", "dump")
    assert ports(compiler) == [(spelled, [5]), (f"{spelled}2", [5])]
    np.testing.assert_array_equal(compiler.run({spelled: g.samples[x]})[0], -g.samples[x])
    assert [path.name for path in (compiler.folder / "out").iterdir()] == ["output_0.npy"]
    assert all(path.is_file() for path in (compiler.folder / "dump").iterdir())


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [helper.make_empty_tensor_value_info("result")])


def test_if_takes_the_branch_that_a_shape_decides(compiler, g):
    x = g.random(2, 3)
    negated = branch(helper.make_node("Neg", [x], ["result"]))
    unknown = branch(helper.make_node("Det", [x], ["result"]))
    for size, sides in ((6, (negated, unknown)), (7, (unknown, negated))):
        y = g("If", g("Equal", g("Size", x), size), then_branch=sides[0], else_branch=sides[1])
        g.expect(y, -g.samples[x])
    compiler.check(g)
    compiler.artifact.unlink()
    g.expect(g("If", g.given(True, bool), then_branch=negated, else_branch=negated))
    assert "operator Det" in compiler.refusal(g.finish())


def test_local_functions_nest_and_pass_their_attributes(compiler, g):
    x = g.random(7)
    g.expect(g("local.Twice", x, slope=0.5), np.maximum(g.samples[x], g.samples[x] / 4))
    g.expect(g("local.Twice", x), np.maximum(g.samples[x], g.samples[x] / 16))
    model = g.finish()
    opsets = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    for text in (
        "Leak <a> (x) => (y) { y = LeakyRelu <alpha: float = @a> (x) }",
        """Twice <slope: float = 0.25> (x) => (y) {
            t = local.Leak <a: float = @slope> (x)
            y = local.Leak <a: float = @slope> (t) }""",
    ):
        model.functions.append(onnx.parser.parse_function(opsets + text))
    compiler.check(g, model)


@pytest.fixture
def echo(compiler, g):
    """Runs the file `x` through a model that copies its 2x3x4 floats."""
    compiler.compile(g.model(g("Identity", g.input(g.values(2, 3, 4), "x"))))
    arguments = ["run", compiler.artifact, "--input", "x=x", "--output-dir", "out"]
    return lambda status=0: compiler.call(*arguments, status=status).stderr


def test_tensor_files_in_every_order_and_format(compiler, echo):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    path = compiler.folder / "x"
    for dtype, order, version in [
        ("<f4", "F", (1, 0)),
        (">f4", "C", (2, 0)),
        (">f8", "F", (3, 0)),
        ("<f8", "C", (1, 0)),
    ]:
        with path.open("wb") as file:
            np.lib.format.write_array(file, x.astype(dtype, order), version)
        assert ("converted to float32" in echo()) == dtype.endswith("8")
        np.testing.assert_array_equal(compiler.outputs()[0], x, strict=True)
    for tensor in (numpy_helper.from_array(x), helper.make_tensor("x", 1, x.shape, x.ravel())):
        path.write_bytes(tensor.SerializeToString())
        echo()
        np.testing.assert_array_equal(compiler.outputs()[0], x, strict=True)


def test_a_tensor_file_that_does_not_fit_is_refused(compiler, echo):
    x, path = np.zeros((2, 3, 4), np.float32), compiler.folder / "x"
    for values, cut, message in [
        (x.T, None, "has the shape 4x3x2, but the model takes 2x3x4"),
        (x.astype(np.int64), None, "holds int64, but the model takes float32"),
        (x.astype(np.uint64), None, "its NumPy type is 'u8'"),
        (x.astype(object), None, "its NumPy type is 'O'"),
        (x, -1, "holds 95 bytes of elements"),
        (x, 40, "header is damaged or truncated"),
        (x, 3, "neither a .npy file nor an ONNX tensor"),
    ]:
        with path.open("wb") as file:
            np.save(file, values)
        path.write_bytes(path.read_bytes()[:cut])
        assert message in echo(status=1)
        assert compiler.outputs() == []
