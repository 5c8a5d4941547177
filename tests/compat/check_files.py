"""What the release stored opens whole, and its tuned schedules are still found."""

import json

import pytest

from tests.support.command import SETTING

TUNED = ["--require-tuned"]


def schedules(kernels):
    return sorted((k["text"], k["layouts"], k["schedule"]) for k in kernels)


def origins(listing):
    """A block that is chosen stands for its members."""
    return {
        text: entry["origin"]
        for entry in listing["workloads"]
        for text in entry.get("members") or [entry["text"]]
    }


def timed_whole(kerntune, *options):
    """The estimate is the whole model's time as long as its record is found."""
    return kerntune.compile(*options)["estimated_ms"]


@pytest.mark.parametrize("log", ["kerntune.db", "export.jsonl"])
def test_a_log_keeps_every_trial(release, today, log):
    stored = release.trials()
    assert len(stored) >= 200
    today("db", "merge", log, "--db", "merged.db")
    for source in (log, "merged.db"):
        for now, then in zip(today.trials("--db", source), stored, strict=True):
            assert all(now[key] == value for key, value in then.items() if key != "version")
    assert today("db", "check", "--db", "merged.db") == {"trials": len(stored), "problems": []}


def test_a_log_takes_new_trials_and_can_be_pruned(release, today):
    before = len(release.trials())
    added = today.tune("--preset", "thorough")["trials"]
    assert added and today("db", "check")["trials"] >= before + added
    chosen = schedules(today.kernels(*TUNED))
    assert today("db", "prune")["removed"] > 0
    assert schedules(today.kernels(*TUNED)) == chosen


@pytest.mark.parametrize("later", ["today", "with_knob"])
@pytest.mark.parametrize("log", ["kerntune.db", "export.jsonl"])
@pytest.mark.parametrize("target", ["host", "device.target"])
def test_a_tuned_model_keeps_its_schedules(request, release, later, log, target):
    later, options = request.getfixturevalue(later), ["--db", log, "--target", target]
    then = release.kernels(*options, *TUNED)
    assert schedules(then) != schedules(release.kernels("--db", "/dev/null"))
    assert {"contraction", "map"} <= {kernel["schedule"].split()[0] for kernel in then}
    assert schedules(later.kernels(*options, *TUNED)) == schedules(then)
    later.check_answer()


@pytest.mark.parametrize("later", ["today", "with_knob"])
def test_the_whole_models_record_is_found(request, release, later):
    kernels = [t for t in release.trials() if not t["workload"].startswith("model")]
    without_record = timed_whole(release, "--db", release.write_trials("kernels.jsonl", kernels))
    with_record = timed_whole(release)
    assert with_record != without_record
    assert timed_whole(request.getfixturevalue(later)) == with_record


def test_the_added_knob_is_searched_and_the_log_stays_usable(with_knob):
    def tried():
        return {trial["schedule"] for trial in with_knob.trials()}

    assert "map" not in tried()
    (with_knob.folder / "random.json").write_text(json.dumps({"search": "random", "patience": 0}))
    with_knob.tune("--preset", "random.json", trials=160)
    assert any(text.startswith("contraction ") and "extra=2" in text for text in tried())
    assert "map" in tried()  # Its other value builds the same code, and so is not measured.
    assert not with_knob("db", "check")["problems"]
    with_knob.compile(*TUNED)
    with_knob.check_answer()


@pytest.mark.parametrize(
    "setting",
    [["-O1"], ["--target", "llvm -mcpu=x86-64"], ["--target", "opencl"]],
    ids=" ".join,
)
def test_tunings_under_other_settings_are_found_and_their_artifacts_run(release, today, setting):
    if "opencl" in setting and "opencl:0" not in str(release("devices")["devices"]):
        pytest.skip("needs an OpenCL device")
    if "llvm -mcpu=x86-64" in setting and "x86" not in release("inspect", "n.ktm")["architecture"]:
        pytest.skip("needs an x86-64 CPU")
    options = [*setting, "--db", "other.db"]
    release.tune(*options, trials=16 if "opencl" in setting else 48)
    then = release.kernels(*options, *TUNED)
    today.check_answer()
    assert schedules(today.kernels(*options, *TUNED)) == schedules(then)


def test_an_artifact_runs_and_says_what_it_did(release, today):
    today.check_answer()
    then, now = release("inspect", "n.ktm"), today("inspect", "n.ktm")
    assert schedules(now["kernels"]) == schedules(then.pop("kernels"))
    assert {key: now[key] for key in then} == then
    assert len(today("bench", "n.ktm", "--runs", 3, "--profile")["kernels"]) == len(now["kernels"])


def test_target_files_and_named_targets_mean_what_they_did(release, today):
    names = release("devices")["named_targets"]
    assert set(names) <= set(today("devices")["named_targets"])
    for name in [*names, "device.target"]:
        release("devices", "--target", name, "--export", "stored.target")
        listing = ["workloads", "network.onnx", *SETTING, "--target", "stored.target"]
        then, now = release(*listing), today(*listing)
        # Features and Arm cores, which the release did not name, may be added.
        assert set(then["target"].split()) <= set(now["target"].split())
        assert origins(now) == origins(then)
