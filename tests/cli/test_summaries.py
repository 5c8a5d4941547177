"""What the commands say: what was never searched, how many trials, and bad paths and keys."""

import json
import shlex
import shutil

import numpy as np
import onnx
import pytest

from bench.models.graph_builder import GraphBuilder
from tests.support.command import BUILD, SETTING

MODEL = ["network.onnx", *SETTING]
READERS = [
    ["compile", *MODEL, "-o", "n.ktm"],
    ["workloads", *MODEL],
    ["report", *MODEL, "-o", "report.html"],
]


def defaults_of(kerntune):
    return [t for t in kerntune.trials() if t["default"] and not t["workload"].startswith("model")]


def test_measured_defaults_are_exact_but_never_searched(kerntune):
    count = kerntune.compile()["schedules"]["default"]
    tuning = kerntune.execute("tune", *MODEL, "--trials", count).stdout
    assert all(trial["default"] for trial in kerntune.trials())
    assert kerntune.compile("--require-tuned")["schedules"]["exact"] == count

    command = "kerntune tune network.onnx --threads 1 --no-packs"
    said = f"{count} of {count} workloads were never searched ({count} had only the default"
    line, _, needed = tuning.splitlines()[-1].partition(" --time ")
    assert said in line and line.endswith(f"100% of the kernels' time; search with: {command}")
    assert int(needed.removesuffix("s")) > 0
    for reader in READERS:
        assert line in kerntune.execute(*reader).stdout
        facts = kerntune(*reader)["unsearched"]
        assert (facts["workloads"], facts["default_only"], facts["share"]) == (count, count, 1)
    page = (kerntune.folder / "report.html").read_text()
    assert said in page and command in page and "Nothing" not in page

    (kerntune.folder / "brief.json").write_text(json.dumps({"batch": 1}))
    further = ["--trials", 24, "--preset", "brief.json"]
    after = kerntune(*shlex.split(command)[1:], *further)["unsearched"]
    assert after["workloads"] < count and after["share"] < 1
    assert after == kerntune.compile()["unsearched"]


def test_the_share_is_that_of_the_workloads_never_searched(tuned):
    kernels = tuned.kernels()
    used = {(k["text"], k["layouts"]) for k in kernels}
    firsts = {(t["workload"], t["layouts"]): t for t in defaults_of(tuned)}
    times = {"confirmed": True, "samples_ns": [1000], "baseline_ns": 1000}
    trials = [firsts[key] | times for key in sorted(used)]
    failure = {"outcome": "wrong", "samples_ns": [], "confirmed": False, "default": False}
    candidates = [trial | failure | {"schedule": "other"} for trial in trials]

    def listing(trials):
        return tuned("workloads", *MODEL, "--db", tuned.write_trials("log.jsonl", trials))

    result = listing(trials + candidates[1:])
    assert [w["text"] for w in result["workloads"] if w["unsearched"]] == [trials[0]["workload"]]
    assert result["unsearched"]["share"] == pytest.approx(1 / len(trials))
    nothing = listing(trials + candidates)["unsearched"]
    assert (nothing["workloads"], nothing["share"], nothing["command"]) == (0, 0, None)


def test_a_packs_one_record_stands_for_a_search(tuned, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "configs/packs").mkdir(parents=True)
    packed = type(tuned)(tuned.folder, program=shutil.copy(BUILD / "kerntune", home))
    alone = {(t["workload"], t["layouts"]): t | {"confirmed": True} for t in defaults_of(tuned)}
    best = tuned.write_trials("best.jsonl", alone.values())
    listing = ["workloads", "network.onnx", "--threads", 1, "--db"]
    assert packed(*listing, best)["unsearched"]["default_only"] > 0
    shutil.copy(tuned.folder / best, home / "configs/packs")
    assert packed(*listing, "/dev/null")["unsearched"]["workloads"] == 0


def test_trials_are_counted_alike_everywhere(kerntune):
    g = GraphBuilder()
    y = g.input(np.ones((1, 32, 8, 8), np.float32))
    for _ in range(2):
        y = g("Conv", y, np.ones((32, 32, 1, 1)))
    onnx.save(g.model(y), kerntune.folder / "network.onnx")
    text = kerntune.execute("tune", *MODEL, "--trials", 30).stdout
    header, *rows = text.split("\nSum of the kernels")[0].splitlines()
    end = header.index("Trials") + len("Trials")
    assert sum(int(row[:end].split()[-1]) for row in rows) == 30 and "\n30 trials" in text
    assert "In layouts that were not chosen" in text and len(kerntune.trials()) > 30

    shutil.copy(kerntune.folder / "kerntune.db", kerntune.folder / "copy.db")
    for logs in ([], ["--db", "kerntune.db", "--db", "copy.db"]):
        listed = kerntune("workloads", *MODEL, *logs)["workloads"]
        texts = [trial["workload"] for trial in kerntune.trials() if not trial["confirmed"]]
        assert [w["all_trials"] for w in listed] == [texts.count(w["text"]) for w in listed]
        assert kerntune("report", *MODEL, *logs, "-o", "report.html")["all_trials"] == 30
    assert 0 < kerntune("report", *MODEL, "-o", "report.html")["trials"] < 30


@pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader[0])
def test_a_named_log_that_does_not_exist_is_warned_of(kerntune, reader):
    warning = "warning: the log no/such.db does not exist"
    assert warning in kerntune.execute(*reader, "--db", "/dev/null", "--db", "no/such.db").stderr
    said = kerntune.where(KERNTUNE_DB="no/such.db").execute(*reader).stderr
    assert warning in said and "$KERNTUNE_DB" in said
    assert "does not exist" not in kerntune.execute(*reader).stderr


def test_tune_warns_only_of_a_log_that_it_would_read(kerntune):
    said = kerntune.execute("tune", *MODEL, "--trials", 1, "--db", "new", "--db", "old").stderr
    assert said.count("does not exist") == 1 and "the log old does not" in said


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("batch", "8", "must be a whole number"),
        ("patience", 1.5, "must be a whole number"),
        ("batch", 2**32 + 8, "is out of range"),
        ("seconds", "2m", "must be a number"),
        ("descent", 1, "must be true or false"),
        ("search", None, "must be a strategy's name"),
    ],
)
def test_a_presets_wrong_type_names_its_key(kerntune, key, value, words):
    (kerntune.folder / "mine.json").write_text(json.dumps({"rehearsal": 0, key: value}))
    assert f"'{key}' {words}" in kerntune.error("tune", *MODEL, "--preset", "mine.json")
