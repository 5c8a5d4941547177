"""The strategies and presets, the timing of whole models, and transfer to new shapes."""

import json
import re

import pytest

from tests.support.command import SETTING


@pytest.mark.parametrize("search", ["guided", "random", "grid", "genetic"])
def test_each_strategy_spends_its_trials_on_distinct_candidates(kerntune, search):
    workload = kerntune("workloads", "network.onnx")["workloads"][0]["text"]
    options = ["--search", search, "--preset", "thorough", "--trials", 30, "--threads", 1]
    result = kerntune("tune", "--workload", workload, *options)
    tried = {(t["layouts"], t["schedule"]) for t in kerntune.trials() if not t["confirmed"]}
    assert result["trials"] == len(tried) == 30 and not result["failed"]


def test_the_ranking_model_starts_from_other_workloads_in_the_log(kerntune):
    first, second = (w["text"] for w in kerntune("workloads", "network.onnx")["workloads"][:2])

    def said(workload, trials, *others, threads=1):
        options = ["--preset", "thorough", "--trials", trials, "--threads", threads, "-v", *others]
        return kerntune.execute("tune", "--workload", workload, *options).stderr

    assert "starts from" not in said(first, 80)
    assert "starts from" not in said(first, 1)
    known = {(t["layouts"], t["schedule"]) for t in kerntune.trials()}
    (count,) = re.findall(r"starts from (\d+) candidates", said(second, 8))
    assert 10 <= int(count) <= len(known)
    assert "starts from" in said(second, 1, threads=2)
    assert "starts from" not in said(second, 1, "--search", "random")

    trials = kerntune.trials()
    similar = trials[0]["target"].partition(" -model")[0] + " -model=other"
    for target, helps in (similar, True), ("cuda -arch=sm_80", False), ("?", False):
        lines = (json.dumps(t | {"target": target}) + "\n" for t in trials)
        (kerntune.folder / "theirs.jsonl").write_text("".join(lines))
        stack = ["--db", "mine.db", "--db", "theirs.jsonl", "--no-packs"]
        assert ("starts from" in said(first, 1, *stack)) == helps


def test_a_preset_is_a_file_of_differences(kerntune):
    (kerntune.folder / "mine.json").write_text(json.dumps({"rehearsal": 0}))
    assert kerntune.tune("--preset", "mine.json", trials=12)["models"] == []
    (kerntune.folder / "mine.json").write_text(json.dumps({"pateince": 1}))
    assert "pateince" in kerntune.error("tune", "network.onnx", "--preset", "mine.json")


def test_a_model_that_is_slower_tuned_is_compiled_with_the_defaults(tuned):
    defaults = [kernel["schedule"] for kernel in tuned.kernels("--db", "absent.db")]
    trials = [t for t in tuned.trials() if not t["workload"].startswith("model")]
    # Each workload gets a winner that is ten times as fast on paper, and so not in the model.
    for trial in [t for t in trials if not t["confirmed"] and not t["default"]]:
        inflated = {"confirmed": True, "baseline_ns": 10**6, "samples_ns": [10**5] * 999}
        trials.append({**trial, **inflated, "date_us": len(trials)})
    tuned("db", "import", tuned.write_trials("inflated.jsonl", trials), "--db", "new.db")
    assert [kernel["schedule"] for kernel in tuned.kernels("--db", "new.db")] != defaults

    (timed,) = tuned.tune("--db", "new.db", trials=1)["models"]
    assert timed["tuned_ms"] <= timed["default_ms"]
    trials = tuned.trials("--db", "new.db")
    for trial in trials:
        if trial["workload"].startswith("model") and not trial["default"]:
            trial["samples_ns"] = [2 * trial["baseline_ns"]] * 9
    kernels = tuned.kernels("--db", tuned.write_trials("slower.jsonl", trials))
    assert [kernel["schedule"] for kernel in kernels] == defaults


def test_a_model_too_slow_to_time_whole_is_warned_of(tuned):
    trials = [t for t in tuned.trials() if not t["workload"].startswith("model")]
    for trial in trials:
        trial.update(baseline_ns=10**11, samples_ns=[10**11] * 9)
    tuned("db", "import", tuned.write_trials("slow.jsonl", trials), "--db", "new.db")
    done = tuned.execute("tune", "network.onnx", *SETTING, "--db", "new.db", "--time", "30s")
    assert "warning: there was no time to compare the whole model" in done.stderr
    assert "timed whole" not in done.stdout


def test_another_resolution_takes_legalized_knobs(tuned):
    counts = tuned.compile("--shape", "x=1x3x9x11")["schedules"]
    assert counts["similar"] > 0
