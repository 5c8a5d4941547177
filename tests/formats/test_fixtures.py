"""Each numbered folder holds files as a release stored them. They are never made again: every
later version must open them whole. A new format version adds a folder."""

import json
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.command import IS_SANITIZED, Kerntune, arm_runner


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return Kerntune(tmp_path)


def exported(stored):
    return [json.loads(line) for line in (stored.folder / "export.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("log", ["log.db", "export.jsonl"])
def test_a_stored_log_is_whole_and_still_tunes_its_model(stored, log):
    trials = exported(stored)
    stored("db", "merge", log, "--db", "new.db")
    for source in (log, "new.db"):
        for now, then in zip(stored.trials("--db", source), trials, strict=True):
            assert all(now[key] == value for key, value in then.items() if key != "version")
    options = ["--db", log, "--target", "device.target", "--require-tuned"]
    assert stored.compile(*options)["schedules"]["exact"] > 0


def test_a_stored_log_takes_new_trials(stored):
    added = stored.tune("--db", "log.db", trials=2)["trials"]
    assert stored("db", "check", "--db", "log.db")["trials"] >= len(exported(stored)) + added


@pytest.mark.parametrize("name", ["x86_64", "aarch64", "opencl"])
def test_a_stored_artifact_gives_its_answer(stored, name):
    (stored.folder / f"{name}.ktm").rename(stored.folder / "n.ktm")
    assert stored("inspect", "n.ktm")["outputs"][0]["shape"] == [1, 5]
    if name == "x86_64" != platform.machine():
        pytest.skip("needs an x86-64 CPU")
    if name == "opencl" and IS_SANITIZED:
        pytest.skip("the OpenCL driver leaks")
    stored.check_answer(*(arm_runner() if name == "aarch64" else []))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 CPU")
def test_a_stored_artifact_with_a_range_a_state_and_two_cpus_gives_its_answer(tmp_path):
    """Its output is the sum of the rows of all inputs so far, times a matrix of 0 to 11."""
    stored, artifact = Kerntune(tmp_path), Path(__file__).parent / "ranges" / "x86_64.ktm"
    assert [state["name"] for state in stored("inspect", artifact)["states"]] == ["past"]
    for rows in (1, 7):
        x = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
        np.save(tmp_path / "x.npy", x)
        stored("run", artifact, "--input", "x=x.npy", "--output-dir", "out")
        right = x.sum(0, keepdims=True) @ np.arange(12).reshape(4, 3)
        np.testing.assert_array_equal(np.load(tmp_path / "out" / "output_0.npy"), right)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 CPU")
def test_a_stored_artifact_with_a_loop_and_a_found_size_gives_its_answer(tmp_path):
    """It halves x, n times and rounding down, and gives the places of what is not then 0."""
    stored, artifact = Kerntune(tmp_path), Path(__file__).parent / "control" / "x86_64.ktm"
    np.save(tmp_path / "x.npy", np.float32([9, 0, 3, 8, 1, 4]))
    for trips, right in ((0, [0, 2, 3, 4, 5]), (3, [0, 3])):
        np.save(tmp_path / "n.npy", np.int64(trips))
        stored("run", artifact, "--input", "x=x.npy", "--input", "n=n.npy", "--output-dir", "out")
        np.testing.assert_array_equal(np.load(tmp_path / "out" / "output_0.npy"), [right])


def test_the_same_model_log_and_options_give_the_same_bytes(stored):
    made = []
    for log in ("log.db", "log.db", "export.jsonl"):
        stored.compile("--db", log, "--target", "device.target")
        made.append((stored.folder / "n.ktm").read_bytes())
    assert made[0] == made[1] == made[2]
