"""Models whose weights or arena exceed an OpenCL device's largest buffer."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from bench.models.graph_builder import GraphBuilder

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
WIDTH = 16
SQUARE = WIDTH * WIDTH * 4  # bytes


class Layers(GraphBuilder):
    def __init__(self, rows=WIDTH):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.x = self.input(self.random.normal(size=(rows, WIDTH)).astype(np.float32), "x")

    def layer(self, x, inner=WIDTH, outer=WIDTH):
        return self("MatMul", x, self.random.normal(0, 0.2, (inner, outer)))

    def compile(self, machine, output):
        """Gives the artifact's sizes."""
        model = self.model(output)
        onnx.save(model, machine.folder / "network.onnx")
        np.save(machine.folder / "x.npy", self.samples["x"])
        answer = ReferenceEvaluator(model).run(None, self.samples)[0]
        np.save(machine.folder / "expected.npy", answer)
        machine.compile()
        return machine("inspect", "n.ktm")["bytes"]


def compile_branches(machine, rows=WIDTH):
    """Its arena reuses addresses for tensors of several sizes, and holds a concatenation whose
    parts are written in place, and read apart too."""
    g = Layers(rows)
    first = g.layer(g.x)
    second = g.layer(g.layer(first, outer=WIDTH // 2), inner=WIDTH // 2)
    third = g.layer(second)
    mean = g("ReduceMean", g.layer(g("Concat", second, third, axis=0)), axes=[0])
    return g.compile(machine, g.layer(g("Add", mean, g.layer(g("Add", first, third)))))


@pytest.fixture
def checked(mock_opencl):
    """Oclgrind builds kernels at once, and logs any access outside a buffer."""
    if not OCLGRIND.exists():
        pytest.skip("Oclgrind is not installed")
    return mock_opencl.where(
        OCL_ICD_VENDORS=OCLGRIND, OCLGRIND_COMPUTE_UNITS=40, OCLGRIND_LOG="oclgrind.log"
    )


def test_weights_and_an_arena_that_exceed_a_buffer_run_right(checked):
    sizes = compile_branches(checked)
    assert min(sizes["weights"], sizes["arena"]) > 4 * SQUARE
    for limit in (2 * SQUARE, 5 * SQUARE // 2, 4 * SQUARE):
        checked.where(KT_MOCK_MOST_BYTES=limit).check_answer()
        assert not (checked.folder / "oclgrind.log").read_text()


def test_partial_totals_keep_their_place_from_one_kernel_to_the_next(checked):
    g = Layers()
    first, second = g.layer(g.x), g.layer(g.layer(g.x))
    pairs = g("Mul", g("Reshape", first, [-1, 1]), g("Reshape", second, [1, -1]))
    sizes = g.compile(checked, g("Add", g.layer(first), g("ReduceMean", g("Abs", pairs))))
    schedules = " ".join(kernel["schedule"] for kernel in checked("inspect", "n.ktm")["kernels"])
    assert max(map(int, re.findall(r"split=(\d+)", schedules))) > 1
    assert sizes["arena"] > 2 * SQUARE
    checked.where(KT_MOCK_MOST_BYTES=2 * SQUARE).check_answer()
    assert not (checked.folder / "oclgrind.log").read_text()


@pytest.mark.parametrize(
    ("rows", "size", "where"), [(4, SQUARE, "among the weights"), (WIDTH, 2 * SQUARE, "at matmul")]
)
def test_a_tensor_that_exceeds_a_buffer_is_refused(checked, rows, size, where):
    compile_branches(checked, rows)
    message = checked.where(KT_MOCK_MOST_BYTES=size - 256).error("bench", "n.ktm")
    assert f"a tensor takes {size} bytes, but this device allows {size - 256}" in message
    assert where in message and "CL_DEVICE_MAX_MEM_ALLOC_SIZE" in message and "smaller" in message


def test_such_a_model_is_tuned_and_timed_whole(mock_opencl):
    g = Layers()
    chain = [g.x]
    for _ in range(6):
        chain.append(g.layer(chain[-1]))
    product = chain.pop()
    while chain:
        product = g("MatMul", product, chain.pop())
    sizes = g.compile(mock_opencl, product)
    limit = 5 * SQUARE
    assert min(sizes["weights"], sizes["arena"]) > limit
    machine = mock_opencl.where(KT_MOCK_MOST_BYTES=limit)
    options = "--target", "opencl", "--trials", 2, "--seed", 1, "--json"
    done = machine.execute("kerntune", "tune", "network.onnx", *options)
    summary = json.loads(done.stdout)
    assert (summary["trials"], summary["failed"]) == (2, 0)
    machine("db", "export", "-o", "log.jsonl")
    is_logged = '"schedule":"lineup ' in (machine.folder / "log.jsonl").read_text()
    # On a busy machine the model still runs, but its times are dropped.
    assert is_logged or "times meaningless" in done.stderr, done.stderr
    machine.compile("--require-tuned")
