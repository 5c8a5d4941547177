"""`compile` ships no schedule that the log says fails on the device."""

import json
import re

import pytest

FAILURE = {"samples_ns": [], "baseline_ns": 0, "confirmed": False, "message": "refused"}


def write_log(machine, trials):
    (machine.folder / "log.jsonl").write_text("".join(json.dumps(t) + "\n" for t in trials))


def kernels(machine):
    """By workload, each with the threads of its block."""
    machine.compile("--db", "log.jsonl", "--no-packs", "--dump", "dump")
    found = machine("inspect", "n.ktm")["kernels"]
    for index, kernel in enumerate(found):
        source = (machine.folder / f"dump/{index:03}.cl").read_text()
        kernel["block"] = max(map(int, re.findall(r"reqd_work_group_size\((\d+)", source)))
    return {kernel["text"]: kernel for kernel in found}


@pytest.fixture
def measured(opencl):
    """The trials of the defaults of the untuned network."""
    count = opencl.compile("--no-packs")["schedules"]["default"]
    opencl("tune", "network.onnx", "--target", "opencl", "--trials", count, "--no-packs")
    opencl("db", "export", "-o", "all.jsonl")
    trials = map(json.loads, (opencl.folder / "all.jsonl").read_text().splitlines())
    return [t for t in trials if not t["workload"].startswith("model")]


def test_a_default_that_cannot_launch_gives_way_to_a_smaller_block(opencl, measured):
    write_log(opencl, [])
    defaults = kernels(opencl)
    failures = [t | FAILURE | {"outcome": "launch-failed"} for t in measured]
    later = [t | {"date_us": t["date_us"] + 10**9} for t in failures]
    for trials in (failures, measured + later):
        write_log(opencl, trials)
        replaced = kernels(opencl)
        for text, default in defaults.items():
            assert replaced[text]["layouts"] == default["layouts"]
            assert replaced[text]["schedule"] != default["schedule"]
            assert replaced[text]["block"] <= default["block"] / 2
            assert replaced[text]["origin"] == "default"
    opencl.check_answer()

    # It has run since, so the cause is gone.
    write_log(opencl, measured + [t | {"date_us": 1} for t in failures])
    assert {kernel["origin"] for kernel in kernels(opencl).values()} == {"exact"}


def test_a_similar_schedule_that_was_wrong_is_not_shipped(opencl, measured):
    relatives = [t | {"threads": 2} for t in measured]
    write_log(opencl, relatives)
    similar = kernels(opencl)
    assert {kernel["origin"] for kernel in similar.values()} == {"similar"}
    write_log(opencl, relatives + [t | FAILURE | {"outcome": "wrong"} for t in measured])
    assert all(k["schedule"] != similar[text]["schedule"] for text, k in kernels(opencl).items())


def test_a_device_that_refuses_the_defaults_is_tuned(mock_opencl):
    machine = mock_opencl.where(KT_MOCK_KERNEL_GROUP=8)
    machine.compile("--no-packs")
    assert "threads" in machine.error("run", "n.ktm", "--input", "x=x.npy", "--output-dir", "out")
    result = machine("tune", "network.onnx", "--target", "opencl", "--trials", 16, "--no-packs")
    assert result["failed"] > 0
    assert all(workload["measured"] for workload in result["workloads"])
    machine.compile("--no-packs", "--require-tuned")
    machine.check_answer()
