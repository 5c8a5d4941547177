"""tune, compile, run and bench on each GPU back end, and what a person is told when they cannot."""

import json
import shutil

import pytest

PRODUCT = "A:f32[6,20]; B:const f32[20,12]; C:f32[i:6,j:12]=sum[r:20] A[i,r]*B[r,j]"


def tune_product(machine, trials, *options):
    """The summary, what was said on the way, and the logged trials."""
    setting = ["--target", machine.target, "--workload", PRODUCT, "--trials", trials, "--seed", 1]
    done = machine.execute("kerntune", "tune", *setting, "--json", "-v", *options)
    machine("db", "export", "-o", "log.jsonl")
    lines = (machine.folder / "log.jsonl").read_text().splitlines()
    return json.loads(done.stdout), done.stderr, [json.loads(line) for line in lines]


def reasons(machine):
    return {entry["name"]: entry["reason"] for entry in machine("devices")["unavailable"]}


def test_a_network_is_right_untuned_and_tuned(gpu):
    untuned = gpu.compile()["schedules"]
    assert untuned["default"] > 0 == untuned["exact"]
    gpu.check_answer()

    tuning = gpu("tune", "network.onnx", "--target", gpu.target, "--trials", 8, "--seed", 1)
    assert (tuning["trials"], tuning["failed"]) == (8, 0)
    assert gpu.compile("--require-tuned")["schedules"]["exact"] == untuned["default"]
    gpu.check_answer()
    assert gpu("inspect", "n.ktm")["device"] == gpu.target

    timing = gpu("bench", "n.ktm", "--runs", 3, "--profile")
    assert timing["runs"] == 3
    assert 0 < timing["device_median_ms"] <= timing["max_ms"]
    assert "ms without the copies" in gpu.execute("kerntune", "bench", "n.ktm", "--runs", 1).stdout
    assert len(timing["kernels"]) == untuned["default"]


def test_a_thousand_runs_take_no_more_memory(gpu):
    gpu.compile()
    # The least leak, of one block in every other run, would be 16,000 bytes.
    assert int(gpu.execute("tests/gpu/soak", "n.ktm").stdout) < 8000


def test_a_fault_that_does_not_recur_costs_a_restart_and_no_trial(cuda):
    (cuda.folder / "ruin").touch()
    summary, said, _ = tune_product(cuda.where(KT_STANDIN_RUIN=cuda.folder / "ruin"), 3)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS); starting it again" in said
    assert (summary["trials"], summary["failed"]) == (3, 0)


def test_candidates_that_ruin_the_context_are_logged_and_the_run_goes_on(cuda):
    summary, _, trials = tune_product(cuda.where(KT_STANDIN_RUINOUS_BLOCK=32), 6)
    crashed = [trial for trial in trials if trial["outcome"] != "ok"]
    assert summary["trials"] == 6
    assert 0 < summary["failed"] == len(crashed) < 6
    for trial in crashed:
        assert trial["outcome"] == "crashed"
        assert "CUDA_ERROR_ILLEGAL_ADDRESS" in trial["message"]
    assert summary["workloads"][0]["schedule"] not in [trial["schedule"] for trial in crashed]


def test_a_gpu_artifact_is_refused_on_the_cpu(gpu):
    gpu.compile()
    message = gpu.error("bench", "n.ktm", "--device", "cpu")
    assert f"n.ktm was compiled for {gpu.target} (" in message
    assert "not cpu; compile it with --target host" in message


@pytest.mark.parametrize("kind", ["cuda", "opencl"])
def test_a_cpu_artifact_is_refused_on_a_gpu(bare, kind):
    bare.needs_llvm()
    bare.compile(target="haswell")
    message = bare.error("bench", "n.ktm", "--device", f"{kind}:0")
    assert "n.ktm was compiled for cpu (" in message
    assert f"not {kind}:0; compile it with --target {kind}" in message


def test_an_artifact_for_a_newer_gpu_is_refused_and_the_remedy_works(cuda):
    cuda.compile(target="cuda -arch=sm_90")
    message = cuda.error("bench", "n.ktm")
    assert "compiled for cuda (sm_90)" in message
    assert "sm_90 is newer than this GPU's sm_80" in message
    cuda.compile(target=message.split('"')[1])
    cuda.check_answer()


def test_a_gpu_is_not_tuned_for_a_newer_one(cuda):
    message = cuda.error("tune", "network.onnx", "--target", "sm_90")
    assert "sm_90" in message
    assert "sm_80" in message


def test_a_missing_device_is_answered_with_those_there_are(gpu):
    gpu.compile()
    message = gpu.error("bench", "n.ktm", "--device", f"{gpu.target}:7")
    assert f"there is no {gpu.target}:7; this machine has {gpu.target}:0 (" in message


def test_a_second_gpu_can_be_chosen(cuda):
    two = cuda.where(KT_STANDIN_DEVICES=2)
    assert [device["name"] for device in two("devices")["devices"]] == ["cpu", "cuda:0", "cuda:1"]
    assert tune_product(two, 1, "--device", "cuda:1")[0]["failed"] == 0


def test_without_a_device_the_reason_is_given_and_compiling_still_works(cuda):
    none = cuda.where(KT_STANDIN_DEVICES=0)
    why = reasons(none)
    assert "sees no GPU" in why["cuda"]
    assert "install" in why["opencl"]
    for target in ("cuda", "opencl"):
        none.compile(target=target)
        assert why[target] in none.error("bench", "n.ktm")
        assert why[target] in none.error("tune", "network.onnx", "--target", target)


def test_a_file_that_is_no_driver_or_compiler_is_named(bare):
    (bare.folder / "libcuda.so.1").write_text("not a library")
    broken = bare.where(LD_LIBRARY_PATH=bare.folder, KERNTUNE_NVRTC=bare.folder / "absent.so")
    assert "the NVIDIA driver cannot be loaded" in reasons(broken)["cuda"]
    message = broken.error("compile", "network.onnx", "-o", "n.ktm", "--target", "sm_80")
    assert "KERNTUNE_NVRTC" in message
    assert "absent.so" in message


def test_sm_70_compiles_with_nvrtc_12_and_runs_on_a_later_gpu(cuda):
    assert cuda.with_nvrtc(12).compile(target="sm_70")["spilling_kernels"] == 0
    cuda.check_answer()


def test_sm_70_with_nvrtc_13_asks_for_cuda_12(bare):
    command = ["compile", "network.onnx", "-o", "n.ktm", "--target", "cuda -arch=sm_70"]
    assert "sm_70 needs CUDA 12" in bare.with_nvrtc(13).error(*command)


def test_the_second_load_takes_the_cached_binary_and_survives_a_damaged_one(opencl):
    opencl.compile()
    opencl.check_answer()
    folder = opencl.folder / "cache/kerntune/opencl"
    [entry] = folder.iterdir()
    written = entry.stat().st_ino
    opencl.check_answer()
    assert entry.stat().st_ino == written

    entry.write_bytes(entry.read_bytes()[:-100])
    opencl.check_answer()
    assert entry.stat().st_ino != written

    shutil.rmtree(folder)
    folder.touch()
    opencl.check_answer()
