"""Merging, exporting, pruning and stacking logs; and logs that are foreign, newer or edited."""

import contextlib
import itertools
import json
import sqlite3
import tempfile

import pytest

from tests.support.command import ROOT

COMPILE = ["compile", "network.onnx", "-o", "n.ktm", "--threads", 1]


def change(log, sql):
    with contextlib.closing(sqlite3.connect(log)) as connection, connection:
        connection.executescript(sql)


def artifact(kerntune, *options):
    kerntune.compile(*options)
    return (kerntune.folder / "n.ktm").read_bytes()


def test_a_merge_is_a_union_in_any_order(tuned):
    trials = tuned.trials()
    parts = {"a": trials[::2], "b": trials[1::3], "c": trials[1::2]}
    for name, part in parts.items():
        tuned("db", "import", tuned.write_trials("part.jsonl", part), "--db", name)
    for index, order in enumerate(itertools.permutations(parts)):
        assert tuned("db", "merge", *order, "--db", index)["added"] == len(trials)
        assert tuned.export("--db", index) == tuned.export()
    assert tuned("db", "merge", "a", "b", "--db", 0)["added"] == 0
    assert artifact(tuned, "--db", 5) == artifact(tuned)
    assert artifact(tuned, "--db", "absent", "--db", "c", "--db", "a") == artifact(tuned)


def reordered(line):
    return json.dumps(dict(reversed(json.loads(line).items())))


@pytest.mark.parametrize(
    "resave",
    [
        lambda lines: "\r\n".join(lines),
        lambda lines: "\ufeff" + "\n".join(lines),
        lambda lines: "\n \n".join(["", *lines, ""]),
        lambda lines: "\n".join(map(reordered, reversed(lines))),
    ],
)
def test_an_import_restores_an_export_however_it_was_saved(tuned, resave):
    (tuned.folder / "saved.jsonl").write_bytes(resave(tuned.export().splitlines()).encode())
    tuned("db", "import", "saved.jsonl", "--db", "new.db")
    assert tuned.export("--db", "new.db") == tuned.export("--db", "saved.jsonl") == tuned.export()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"threads": "two"}, '"threads" is not'),
        ({"samples_ns": []}, "sample"),
        ({"outcome": "great"}, "outcome"),
        ({"version": 2}, "version 2, and Kerntune"),
        ({"schedule": ""}, "schedule is empty"),
        ({"schedule": "  "}, "schedule is empty"),
        ({"schedule": "rows=2"}, "'rows=2' where a template's name belongs"),
        ({"schedule": "garbage"}, "is no template and has no knobs"),
        ({"schedule": "window order=;;"}, "'order=;;' where KNOB=VALUE belongs"),
        ({"schedule": "window rows"}, "'rows' where KNOB=VALUE belongs"),
        ({"schedule": "window rows="}, "'rows=' where KNOB=VALUE belongs"),
        ({"schedule": "window =2"}, "'=2' where KNOB=VALUE belongs"),
        ({"schedule": "window rows=1 rows=2"}, "sets rows twice"),
        ({"schedule": "window rows=two", "template_version": 1}, "is a whole number"),
        ({"schedule": "lineup plain", "template_version": 1}, "where a lineup has layouts"),
        ({"schedule": "lineup plain*2 12>", "template_version": 1}, "where a lineup has a hash"),
        ({"schedule": "lineup plain*2 fused=1", "template_version": 1}, "has a hash"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(tuned, damage, words):
    before = tuned.export()
    trials = [{**trial, "date_us": 1} for trial in tuned.trials()[:4]]
    trials[2].update(damage)
    error = tuned.error("db", "import", tuned.write_trials("bad.jsonl", trials))
    assert "bad.jsonl, line 3" in error and words in error
    assert tuned.export() == before


def test_what_a_later_release_might_write_is_imported(tuned):
    schedules = [
        ("attention heads=2", 1),
        ("window rows=2 novelty=some", 1),
        ("window rows=many", 99),
        ("contraction epilogue=novel", 1),
        ("lineup block32*2,plain*1 3fa2c1d0 77aa01bc>0c41e9d2", 1),
        ("lineup last*12 fused=3-7,9-11 3fa2c1d0", 1),
        ("lineup of another form", 2),
    ]
    trial = tuned.trials()[0]
    later = [{**trial, "schedule": text, "template_version": n} for text, n in schedules]
    assert tuned("db", "import", tuned.write_trials("later.jsonl", later))["added"] == len(later)
    assert not tuned("db", "check")["problems"]


def test_a_malformed_schedule_in_a_log_is_found_and_both_remedies_work(tuned):
    """The row is as the first release imported it, with the hash that it gave."""
    sound, before = tuned.export(), artifact(tuned)
    change(
        tuned.folder / "kerntune.db",
        """INSERT INTO workloads VALUES (9999, 0, 1, 'A:f32[1]');
           INSERT INTO devices VALUES (9999, 'llvm');
           INSERT INTO subjects VALUES (9999, 9999, 9999, 1, 'plain', 1);
           INSERT INTO trials VALUES (9999, 9999, x'326f27e7d1a3a2ea782d978e132cf0aa',
                                      '', 1, 'ok', '', '[5]', 5, '', 0, 0, 0, 0, '', 0)""",
    )
    assert artifact(tuned) == before
    done = tuned.execute("db", "check", status=1)
    assert "row 9999 of trials: its schedule is empty" in done.stdout
    assert "db merge" in done.stderr and "db prune" in done.stderr
    assert tuned("db", "merge", "kerntune.db", "--db", "new.db")["skipped"] == 1
    assert (
        "1 damaged row skipped" in tuned.execute("db", "merge", "kerntune.db", "--db", "b").stdout
    )
    assert tuned.export("--db", "new.db") == tuned.export() == sound
    tuned("db", "prune")
    assert not tuned("db", "check")["problems"]


def test_no_output_replaces_a_log(tuned):
    log = (tuned.folder / "kerntune.db").rename(tuned.folder / "team.db")
    before = log.read_bytes()
    for command in ("compile", "report"):
        assert "team.db is a Kerntune log" in tuned.error(command, "network.onnx", "-o", "team.db")
    assert log.read_bytes() == before


def test_an_export_without_a_name_is_imported(tuned):
    with tempfile.TemporaryFile("w+") as unnamed:
        unnamed.write(tuned.export())
        unnamed.flush()
        tuned.execute("db", "import", "/dev/stdin", "--db", "new.db", stdin=unnamed)
    assert tuned.export("--db", "new.db") == tuned.export()


def test_a_long_history_ranks_alike_stacked_merged_and_pruned(tuned):
    won = next(
        t for t in tuned.trials() if t["confirmed"] and not t["workload"].startswith("model")
    )
    won.update(default=False, baseline_ns=1000)
    history = [
        {**won, "schedule": f"window rows={n % 7}", "samples_ns": [500 + n], "date_us": n // 3}
        for n in range(400)
    ]
    for name, part in {"a": history[::2], "b": history[1::2] + history[-50:], "c": history}.items():
        tuned("db", "import", tuned.write_trials("part.jsonl", part), "--db", name)
    best = tuned.export("--best", "--db", "c")
    assert (
        len(best.splitlines()) == 130
    )  # The latest 128, and the rest of the oldest one's confirmation.
    assert tuned.export("--best", "--db", "a", "--db", "b") == best
    (before,) = tuned("db", "list", "--db", "c")["workloads"]
    tuned("db", "prune", "--db", "c")
    assert tuned.export("--db", "c") == best
    assert tuned("db", "list", "--db", "c")["workloads"][0]["best_ms"] == before["best_ms"]


def test_pruning_keeps_the_defaults_and_changes_no_lookup(tuned):
    screened = next(t for t in tuned.trials() if not t["confirmed"] and not t["default"])
    slow = [{**screened, "schedule": f"window rows={n}", "samples_ns": [10**9]} for n in range(20)]
    tuned("db", "import", tuned.write_trials("slow.jsonl", slow))
    before, trials, best = artifact(tuned), tuned.trials(), tuned.export("--best")
    result = tuned("db", "prune")
    assert result["removed"] >= 15 and result["kept"] + result["removed"] == len(trials)
    assert tuned.export() == best
    assert [t for t in tuned.trials() if t["default"]] == [t for t in trials if t["default"]]
    assert artifact(tuned) == before


def test_a_teams_log_is_only_read(tuned):
    team = tuned.folder / "team"
    team.mkdir()
    log = (tuned.folder / "kerntune.db").rename(team / "log.db")
    before = log.read_bytes()
    tuned.compile("--db", "mine.db", "--db", log, "--require-tuned")
    assert tuned.tune("--db", "mine.db", "--db", log)["trials"]
    assert list(team.iterdir()) == [log] and log.read_bytes() == before


def test_a_list_can_be_narrowed(tuned):
    def labels(*options):
        return [entry["label"] for entry in tuned("db", "list", *options)["workloads"]]

    assert {label.split()[0] for label in labels("--operator", "depthwise")} == {"depthwise"}
    assert labels("--target", "host") == labels("--model", "network.onnx") == labels()
    assert not labels("--target", "rk3399")


@pytest.mark.parametrize("contents", [b"x", b"my notes\n", b"SQLite format 3\0" + bytes(4080)])
def test_a_foreign_file_is_left_alone(tuned, contents):
    (tuned.folder / "other").write_bytes(contents)
    for command in (["tune", "network.onnx"], ["db", "merge", "kerntune.db"], ["db", "prune"]):
        assert "is not a Kerntune log" in tuned.error(*command, "--db", "other")
    assert (tuned.folder / "other").read_bytes() == contents


def test_a_newer_schema_is_refused_untouched(tuned):
    log = tuned.folder / "kerntune.db"
    change(log, "PRAGMA user_version = 99")
    before = log.read_bytes()
    for command in (COMPILE, ["tune", "network.onnx"]):
        error = tuned.error(*command)
        assert "schema version 99" in error and "up to version 1" in error
    assert log.read_bytes() == before


def test_rows_that_were_edited_are_skipped(tuned):
    change(tuned.folder / "kerntune.db", "UPDATE trials SET schedule = schedule || '0'")
    assert "edited or damaged" in tuned.execute(*COMPILE).stderr
    tuned.check_answer()
    assert "hash does not match" in tuned.execute("db", "check", status=1).stdout


@pytest.mark.parametrize(
    "damage",
    [
        lambda trial: {"template_version": 99},
        lambda trial: {"schedule": "'); DROP TABLE trials; --"},
        lambda trial: {"schedule": trial["schedule"].replace("lanes=", "lanes=99999")},
        lambda trial: {"schedule": trial["schedule"].replace("lanes=", "lanes=-")},
    ],
)
def test_a_record_that_is_not_legal_is_skipped(tuned, damage):
    log = tuned.write_trials("odd.jsonl", [{**t, **damage(t)} for t in tuned.trials()])
    done = tuned.execute(*COMPILE, "--db", log, "--json")
    assert "warning: skipped the record" in done.stderr
    assert json.loads(done.stdout)["schedules"]["exact"] == 0
    tuned.check_answer()


@pytest.mark.parametrize("confirmed", [True, False])
def test_trials_of_another_template_version_crowd_out_no_record(tuned, confirmed):
    """Each key gets more of them than a ranking reads, all later and faster than its own."""
    own = [t for t in tuned.trials() if confirmed or not t["confirmed"]]
    tuned("db", "import", tuned.write_trials("own.jsonl", own), "--db", "mixed.db")
    before = artifact(tuned, "--db", "mixed.db")
    assert tuned.compile("--db", "mixed.db")["schedules"]["exact"]
    latest = max(t["date_us"] for t in own)
    others = [
        {**t, "schedule": f"{t['schedule'].split()[0]} n={n}", "date_us": latest + 1 + n}
        | {"template_version": 2, "samples_ns": [1], "confirmed": confirmed, "default": False}
        for t in {(t["workload"], t["layouts"]): t for t in own if t["outcome"] == "ok"}.values()
        for n in range(140)
    ]
    tuned.write_trials("others.jsonl", others)
    their_best = tuned.export("--best", "--db", "others.jsonl").splitlines()
    assert artifact(tuned, "--db", "mixed.db", "--db", "others.jsonl") == before
    tuned("db", "import", "others.jsonl", "--db", "mixed.db")
    assert artifact(tuned, "--db", "mixed.db") == before
    assert tuned("db", "prune", "--db", "mixed.db")["removed"]
    assert artifact(tuned, "--db", "mixed.db") == before
    assert set(their_best) <= set(tuned.export("--db", "mixed.db").splitlines())


def test_a_record_from_before_a_knob_was_added_is_usable(tuned):
    trials = [t for t in tuned.trials() if t["default"] and " epilogue=unrolled" in t["schedule"]]
    old = [{**t, "schedule": t["schedule"].replace(" epilogue=unrolled", "")} for t in trials]
    kernels = tuned.kernels("--db", tuned.write_trials("old.jsonl", old))
    used = {kernel["schedule"] for kernel in kernels if kernel["origin"] == "exact"}
    assert used and used <= {t["schedule"] for t in trials}


@pytest.mark.parametrize(
    "pack", sorted((ROOT / "configs/packs").glob("*.jsonl")), ids=lambda p: p.stem
)
def test_a_pack_is_whole_and_serves_its_device(kerntune, pack):
    trials = [t for t in map(json.loads, pack.read_text().splitlines()) if t["threads"] == 1]
    listed = kerntune("db", "list", "--db", pack)["workloads"]
    assert {t["workload"] for t in trials} <= {entry["text"] for entry in listed}
    plain = next(t for t in trials if t["layouts"] == "plain->plain")
    (kerntune.folder / "list.txt").write_text(plain["workload"])
    query = ["workloads", "list.txt", "--target", plain["target"], "--threads", 1]
    assert kerntune(*query)["workloads"][0]["origin"] == "exact"
    assert kerntune(*query, "--no-packs")["workloads"][0]["origin"] == "default"
