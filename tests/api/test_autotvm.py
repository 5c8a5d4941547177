"""AutoTVM's warnings and logs, as lists of workloads."""

import json

import pytest

STEM = "('conv2d', (1, 3, 5, 7, 'float32'), (8, 3, 3, 3, 'float32'), (2, 2), (1, 1), (1, 1), 'NCHW', 'float32')"  # noqa: E501
X, W = [1, 8, 6, 6], [4, 8, 3, 3]


def tensors(*shapes, dtype="float32"):
    return [["TENSOR", shape, dtype] for shape in shapes]


def record(task, *arguments):
    return json.dumps({"input": ["llvm", task, arguments, {}], "result": [[1e-9], 0, 1, 1]})


def old_record(*workload):
    return json.dumps({"i": ["llvm", "topi_nn_conv2d", [], {}, workload, {}], "r": [[1e-9], 0]})


ONE = [1, 1]
LOG = [
    "# Tuned last year",
    record("conv2d_NCHWc.x86", *tensors(X, W), ONE, [1] * 4, ONE, "NCHW", "NCHW", "float32"),
    old_record("conv2d", [*X, "float32"], [*W, "float32"], ONE, ONE, ONE, "NCHW", "float32"),
    record("depthwise_conv2d_nchw.cuda", *tensors(X, [8, 1, 3, 3]), [2, 2], ONE, ONE, "float32"),
    record("conv2d_transpose_nchw.cuda", *tensors(X, [8, 4, 3, 3]), [2, 2], ONE, "float32", ONE),
    record("dense_pack.x86", *tensors([2, 16], [5, 16]), None, "float32"),
    record("dense_int8.cuda", *tensors([2, 16], [5, 16], dtype="int8"), None, "int32"),
    record("softmax.cuda", *tensors([2, 16])),
]


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n\r\n")])
def test_a_log_is_a_list_of_workloads(kerntune, start, ending):
    (kerntune.folder / "tvm.log").write_bytes((start + ending.join(LOG)).encode())
    listed = kerntune("workloads", "tvm.log")
    assert listed["skipped"] == 2
    assert [w["best_ms"] for w in listed["workloads"]] == [None] * 4
    convolution, depthwise, transposed, dense = listed["workloads"]
    assert convolution["flops"] == 2 * 4 * 36 * 72 and dense["flops"] == 2 * 2 * 16 * 5
    assert depthwise["label"].endswith("1x8x3x3") and "1x8x6x6 -> 1x4x" in transposed["label"]
    assert kerntune("tune", "--workloads", "tvm.log", "--trials", 4)["trials"] == 4
    assert "tune --workloads" in kerntune.error("db", "import", "tvm.log")


@pytest.mark.parametrize("text", [STEM, f"Cannot find config for target=llvm, workload={STEM}. A"])
def test_a_tuple_is_tuned_and_then_serves_the_fused_layer(kerntune, text):
    kerntune("tune", "--workload", text, "--threads", 1, "--trials", 4)
    assert kerntune.kernels()[0]["origin"] == "similar"
    kerntune.check_answer()


def test_a_broken_line_is_named(kerntune):
    (kerntune.folder / "tvm.log").write_text("\n".join([*LOG[:2], LOG[2][:50]]))
    assert "tvm.log, line 3" in kerntune.error("workloads", "tvm.log")
