"""A board, emulated by the cross-built worker under QEMU."""

import os
import re
import shlex

import numpy as np
import onnx
import pytest

from bench.models.graph_builder import GraphBuilder
from tests.support.boards import as_measured_on, big_little, emulated, former
from tests.support.command import SETTING, WORKER, Kerntune, arm_runner, proxy, runner
from tests.support.network import write_network

NAMED = ["rk3399", "raspberry-pi-3", "raspberry-pi-4", "raspberry-pi-5", "graviton2", "graviton4"]


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    kerntune = Kerntune(tmp_path_factory.mktemp("arm"))
    write_network(kerntune.folder)
    kerntune.tune(*arm_runner(), trials=8)
    return kerntune.trials()


def has_exact(kerntune, log, *options):
    workloads = kerntune("workloads", "network.onnx", *SETTING, "--db", log, *options)["workloads"]
    return any(workload["origin"] == "exact" for workload in workloads)


def test_a_board_is_tuned_and_an_emulators_times_never_stand_for_it(kerntune):
    board = arm_runner()
    result = kerntune.tune(*board, trials=12)
    assert result["emulated"] and "armv8-a" in result["target"] and not result["failed"]
    assert {trial["emulated"] for trial in kerntune.trials()} == {True}
    kerntune("devices", *board, "--export", "board.target")
    assert kerntune.compile("--target", "board.target", "--dump", "code")["schedules"]["exact"] == 0
    assert "fmla" in (kerntune.folder / "code/000.s").read_text()
    kerntune.check_answer(*board)
    assert kerntune("bench", "n.ktm", "--runs", 2, *board)["runs"] == 2


def test_a_worker_can_be_pinned_to_chosen_cores(kerntune):
    held = runner(WORKER, "--cores", min(os.sched_getaffinity(0)))
    assert "-num-cores=1 " in kerntune("devices", "--runner", held)["target"]
    assert "cores 1000" in kerntune.error("devices", "--runner", runner(WORKER, "--cores", 1000))


@pytest.mark.parametrize(
    ("cpu", "model", "name"),
    [
        ("cortex-a53", "Cortex-A53", "raspberry-pi-3"),
        ("cortex-a72", "Cortex-A72", "raspberry-pi-4"),
        ("cortex-a76", "Cortex-A76", "raspberry-pi-5"),
        ("neoverse-n1", "Neoverse-N1", "graviton2"),
        (None, "'Cortex-A53 (unused) + Cortex-A72'", "rk3399"),
    ],
)
def test_a_boards_records_are_exact_for_its_name_alone(kerntune, trials, cpu, model, name):
    options = ["-cpu", cpu] if cpu else big_little(kerntune.folder)
    target = kerntune("devices", *emulated(*options))["target"]
    assert f" -model={model} " in target
    log = kerntune.write_trials("log.jsonl", as_measured_on(target, trials))
    assert [other for other in NAMED if has_exact(kerntune, log, "--target", other)] == [name]


def test_the_big_cores_are_the_default_and_the_workers_cores_come_first(kerntune):
    chip = big_little(kerntune.folder)

    def described(*arguments):
        target = kerntune("devices", *emulated(*chip, arguments=arguments))["target"]
        return re.search(r"-model='(.*)' -num-cores=(\d+) .*-l2=(\d+)", target).groups()

    assert described() == ("Cortex-A53 (unused) + Cortex-A72", "1", "1048576")
    assert described("--cores", "0") == ("Cortex-A53 + Cortex-A72 (unused)", "1", "524288")
    assert described("--cores", "0-1") == ("Cortex-A53 + Cortex-A72", "2", "524288")


def test_a_named_board_is_tuned_on_that_board_alone(kerntune):
    def tune(target, qemu, status=0):
        board = proxy("--real", worker=shlex.split(emulated(*qemu)[1]))
        options = ["--target", target, "--runner", board, "--trials", 1, *SETTING]
        workload = "A:f32[64]; B:f32[i:1]=sum[r:64] A[r]"
        return kerntune.execute("tune", "--workload", workload, *options, status=status).stderr

    assert "the target is" not in tune("rk3399", big_little(kerntune.folder))
    assert "error: the target is" in tune("rk3399", ["-cpu", "cortex-a72"], status=1)
    assert "only as similar" in tune("graviton4", ["-cpu", "cortex-a53"])


@pytest.mark.parametrize("is_uniform", [True, False])
def test_records_under_a_boards_former_name_are_found(kerntune, trials, is_uniform):
    board = emulated(*(["-cpu", "cortex-a53"] if is_uniform else big_little(kerntune.folder)))
    probed = kerntune("devices", *board)["target"]
    target = former(probed, 0xD03)
    if not is_uniform:
        target = target.replace("-l2=1048576", "-l2=524288")  # cpu0's
    (kerntune.folder / "old.target").write_text(target)
    log = kerntune.write_trials("old.jsonl", as_measured_on(target, trials))
    assert has_exact(kerntune, log, "--target", probed)
    assert has_exact(kerntune, log, "--target", "old.target")
    assert not has_exact(kerntune, log, "--target", probed.replace("A53", "A55"))
    kerntune.tune("--target", "old.target", *board, trials=1)
    assert {t["target"] for t in kerntune.trials()} == {kerntune.trials("--db", log)[0]["target"]}


def test_kernels_leave_x18_alone_and_avoid_erratum_835769(kerntune):
    g = GraphBuilder(17)
    # Each operand needs a register for its address, and is loaded just before it is used.
    total, *operands = (g.input(np.zeros(1, np.int64)) for _ in range(25))
    for a, b in zip(operands[::2], operands[1::2], strict=True):
        total = g("Add", total, g("Mul", a, b))
    onnx.save(g.model(total), kerntune.folder / "integers.onnx")
    code = []
    for model in ("network", "integers"):
        options = ["-o", "n.ktm", "--target", "rk3399", "--dump", model]
        kerntune("compile", f"{model}.onnx", *options)
        code += [path.read_text() for path in (kerntune.folder / model).glob("*.s")]
    text = "".join(code)
    assert re.search(r"\bx19\b", text) and not re.search(r"\b[wx]18\b", text)
    # A 64-bit multiply-add must not follow a load or a store directly.
    between = re.findall(r"\t(?:ld|st|prfm).*\n(\tnop\n)?\t[su]?m(?:add|sub)l?\tx", text)
    assert between and all(between)


@pytest.mark.parametrize(
    ("threads", "arguments", "is_pinned"),
    [(1, [], True), (2, [], False), (1, ["--cores=0-1"], False)],
)
def test_threads_that_fit_are_pinned_to_the_big_cores_and_then_unpinned(
    kerntune, threads, arguments, is_pinned
):
    trace = kerntune.folder / "calls"
    board = emulated(*big_little(kerntune.folder), "-strace", "-D", trace, arguments=arguments)
    kerntune.compile("--target", "rk3399")
    kerntune.check_answer(*board, "--threads", threads)
    assert trace.read_text().count("sched_setaffinity(") == len(arguments) + 2 * is_pinned


def test_tuning_one_workload_again_keeps_the_others_former_records(kerntune, trials):
    present = "llvm -mcpu=armv8-a -model=Cortex-A72 -num-cores=4 -l1=32768 -l2=1048576"
    old = as_measured_on(former(present, 0xD08), trials)
    first = old[0]["workload"]
    new = as_measured_on(present, [trial for trial in trials if trial["workload"] == first])
    new = [{**trial, "samples_ns": [1000], "baseline_ns": 1000} for trial in new]

    def times(target, trials):
        options = ["--target", target, "--db", kerntune.write_trials("log.jsonl", trials)]
        found = kerntune("workloads", "network.onnx", *SETTING, *options)["workloads"]
        return {workload["text"]: workload["best_ms"] for workload in found if workload["best_ms"]}

    for target in (present, "raspberry-pi-4"):
        before = times(target, old)
        assert len(before) > 1
        assert times(target, old + new) == {**before, first: pytest.approx(0.001, rel=0.2)}


@pytest.mark.parametrize(
    ("inputs", "weights", "instruction"),
    [("i8", "i8", "sdot"), ("u8", "u8", "udot"), ("u8", "i8", "usdot"), ("i8", "u8", "usdot")],
)
def test_each_dot_product_passes_the_workers_check(kerntune, inputs, weights, instruction):
    text = f"A:{inputs}[9,200]; B:const {weights}[200,21]; C:i32[i:9,j:21]=sum[r:200] A[i,r]*B[r,j]"
    device = ["--target", "llvm -mcpu=neoverse-v1", *emulated("-cpu", "max")]
    kerntune("tune", "--workload", text, "--trials", 4, *SETTING, *device)
    trials = kerntune.trials()
    assert {trial["outcome"] for trial in trials} == {"ok"}
    assert all(f"instruction={instruction} " in trial["schedule"] for trial in trials)
