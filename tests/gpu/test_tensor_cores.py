"""Tensor cores on CUDA: their machine code, their shared memory, and when they are kept out."""

import json
import re
import struct
import subprocess

import numpy as np
import onnx
import pytest

from bench.models.graph_builder import GraphBuilder
from tests.gpu.conftest import GPU
from tests.support.command import proxy

TYPES = {
    "float16": ("MatMul", "HMMA"),
    "int8": ("MatMulInteger", "IMMA"),
    "float32": ("MatMul", ""),
}


def write_product(machine, dtype, rows, columns, depth):
    """Of small integers, so that any right answer is exact."""
    random, g = np.random.default_rng(0), GraphBuilder()
    x = random.integers(0, 2, (rows, depth)).astype("uint8" if dtype == "int8" else dtype)
    weights = random.integers(-2, 3, (depth, columns)).astype(dtype)
    onnx.save(
        g.model(g(TYPES[dtype][0], g.input(x, "x"), weights)), machine.folder / "network.onnx"
    )
    np.save(machine.folder / "x.npy", x)
    np.save(machine.folder / "expected.npy", x.astype(np.float32) @ weights.astype(np.float32))


def schedule_of(machine):
    [kernel] = machine("inspect", "n.ktm")["kernels"]
    return kernel["schedule"]


def innermost_loops(machine):
    """The instructions of each, in the artifact's one cubin."""
    program = GPU / "nvrtc-13/../bin/nvdisasm"
    if not program.exists():
        pytest.skip("nvdisasm is not installed")
    artifact = (machine.folder / "n.ktm").read_bytes()
    start = artifact.index(b"\x7fELF")
    [size] = struct.unpack_from("<q", artifact, start - 8)
    (machine.folder / "k.cubin").write_bytes(artifact[start : start + size])
    text = subprocess.check_output([program, "-c", machine.folder / "k.cubin"], text=True)
    assert not re.search(r"\b(LDL|STL)\b", text)
    loops = []
    for branch in re.finditer(r"BRA.*`\((\.L_x_\d+)\)", text):
        label = text.index(f"\n{branch[1]}:")
        if label < branch.start():
            loops.append(text[label : branch.start()])
    return [loop for loop in loops if not any(other in loop for other in loops if other != loop)]


def counts_of_a_run(machine):
    """Accesses to shared memory, their bank conflicts, and matrix instructions."""
    path = machine.folder / "counts.txt"
    path.write_text("")
    machine.where(KT_STANDIN_COUNTS=path).check_answer()
    return np.loadtxt(path, ndmin=2).sum(0)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize("capability", [75, 80, 90])
def test_default_products_loop_on_tensor_cores_without_spills_or_conflicts(cuda, capability, dtype):
    machine, target = cuda.where(KT_STANDIN_CAPABILITY=capability), f"cuda -arch=sm_{capability}"
    write_product(machine, dtype, 2048, 2048, 2048)
    assert machine.compile("--no-packs", target=target)["spilling_kernels"] == 0
    assert any(TYPES[dtype][1] in loop and "LDSM" in loop for loop in innermost_loops(machine))
    # One multiprocessor gets the tiles of a large product for a size that the stand-in can run.
    write_product(machine, dtype, 128, 128, 384)
    machine.compile("--no-packs", target=f"{target} -num-cores=1")
    accesses, conflicts, products = counts_of_a_run(machine)
    assert accesses > 0 and products > 0 and conflicts == 0, schedule_of(machine)


def use_schedule(machine, schedule):
    machine("tune", "network.onnx", "--target", "cuda", "--trials", 1, "--no-packs")
    machine("db", "export", "-o", "all.jsonl")
    trial = json.loads((machine.folder / "all.jsonl").read_text().splitlines()[0])
    (machine.folder / "log.jsonl").write_text(json.dumps(trial | {"schedule": schedule}) + "\n")
    machine.compile("--db", "log.jsonl", "--no-packs", "--require-tuned")


def test_the_stand_in_counts_bank_conflicts(cuda):
    write_product(cuda, "float32", 32, 32, 32)
    tiles = "rows=4 columns=4 row_threads=8 column_threads=8 split=1 vector=4 depth=32"
    rest = "staging=single padding=0 unroll=1 weights=packed order=rows warp=line registers=255"
    use_schedule(cuda, f"contraction {tiles} {rest}")
    # Eight threads store the steps of one row, which lie a multiple of 128 bytes apart.
    assert counts_of_a_run(cuda)[1] >= 32 * 7


def test_tuning_finds_wrong_tensor_cores_and_compiling_then_avoids_them(cuda):
    faulty = cuda.where(KT_STANDIN_WRONG_MMA=1)
    write_product(faulty, "float16", 64, 64, 256)
    faulty.compile("--no-packs", target="cuda -arch=sm_80 -num-cores=1")
    assert "instruction=mma_" in schedule_of(faulty)
    with pytest.raises(AssertionError, match="Mismatched"):
        faulty.check_answer()
    faulty("tune", "network.onnx", "--target", "cuda", "--trials", 3, "--no-packs")
    faulty("db", "export", "-o", "all.jsonl")
    assert '"outcome":"wrong"' in (faulty.folder / "all.jsonl").read_text()
    faulty.compile("--no-packs")
    faulty.check_answer()


def test_float32_is_rounded_to_tf32_only_on_request(cuda):
    write_product(cuda, "float32", 32, 32, 64)
    setting = ["network.onnx", "--target", "cuda", "--no-packs"]
    assert cuda("tune", *setting, "--tf32", "--trials", 2)["failed"] == 0
    assert cuda.compile("--no-packs", "--tf32")["schedules"]["exact"] == 1
    write_product(cuda, "float32", 512, 512, 512)
    cuda.compile("--no-packs", "--tf32")
    assert "instruction=mma_tf32" in schedule_of(cuda)
    cuda.compile("--no-packs")
    assert "mma" not in schedule_of(cuda)


def test_a_kernel_that_may_start_early_reads_no_input_through_the_constant_path(cuda):
    """Such a load could be moved above the wait for the kernel that writes the input."""
    g = GraphBuilder()
    onnx.save(g.model(g("Relu", g.input(np.zeros(999, np.float32)))), cuda.folder / "network.onnx")
    for architecture, waits in (("sm_80", False), ("sm_90", True)):
        cuda.compile("--dump", architecture, target=architecture)
        ptx = (cuda.folder / architecture / "000.ptx").read_text()
        assert ("griddepcontrol.wait" in ptx, "ld.global.nc" in ptx) == (waits, not waits)


def test_a_worker_of_the_first_release_gets_only_launches_that_it_knows(cuda):
    write_product(cuda, "float32", 4, 16, 512)
    schedules = {}
    for log, runner in (("new.db", []), ("old.db", ["--runner", proxy("--no-blocks")])):
        setting = ["--target", "cuda", "--db", log, "--no-packs", "--seed", 1]
        cuda("tune", "network.onnx", *setting, "--search", "random", "--trials", 10, *runner)
        cuda("db", "export", "--db", log, "-o", "all.jsonl")
        schedules[log] = (cuda.folder / "all.jsonl").read_text()
    assert "join=last_block" in schedules["new.db"]
    assert "join=last_block" not in schedules["old.db"]
