"""Other tuners' results: replaying, importing and exporting them."""

import gzip
import itertools
import json
import math

from tests.support.kernels import write_kernel


def milliseconds(x, y, kind):
    return None if x * y > 900 else 1 + abs(math.log(x / 24)) + abs(y - 13) / 9 + (kind != "b")


def write_results(folder):
    points = itertools.product(range(4, 100, 4), range(1, 21), "abc")
    rows = [({"x": x, "y": y, "kind": k}, milliseconds(x, y, k)) for x, y, k in points if x != y]
    cache = {
        str(i): row | {"time": ms or "RuntimeFailedConfig"} for i, (row, ms) in enumerate(rows)
    }
    text = json.dumps(
        {
            "device_name": "First",
            "kernel_name": "scale",
            "tune_params_keys": [*rows[0][0]],
            "cache": cache,
        }
    )
    (folder / "cache.json.gz").write_bytes(gzip.compress(text.encode()))
    results = [
        {
            "configuration": row,
            "invalidity": "correct" if ms else "correctness",
            "measurements": [{"name": "time", "value": ms or 1e-3}],
        }
        for row, ms in rows
    ]
    (folder / "t4.json").write_text(json.dumps({"results": results}, indent=1), newline="\r\n")
    return rows


def test_a_replay_finds_the_optimum_in_few_trials(kerntune):
    write_results(kerntune.folder)
    for file, seed in (("cache.json.gz", 0), ("t4.json", 1), ("t4.json", 2)):
        result = kerntune("tune", "--replay", file, "--trials", 60, "--seed", seed)
        assert result["trials"] == 60
        assert result["best"] == {"parameters": {"x": 24, "y": 13, "kind": "b"}, "ms": 1}


def test_a_replay_tries_each_configuration_once(kerntune):
    rows = write_results(kerntune.folder)
    result = kerntune("tune", "--replay", "t4.json", "--search", "random", "--trials", 9999)
    assert (result["trials"], result["failed"]) == (len(rows), sum(not ms for _, ms in rows))


def test_a_damaged_file_of_results_is_refused(kerntune):
    write_results(kerntune.folder)
    whole = (kerntune.folder / "cache.json.gz").read_bytes()
    for contents, message in (
        (whole[:999], "end of file"),
        (b"{}", "no results"),
        (b"x", "not JSON"),
    ):
        (kerntune.folder / "bad").write_bytes(contents)
        assert message in kerntune.error("tune", "--replay", "bad")


def test_a_replay_starts_from_other_devices_and_never_from_its_own(kerntune):
    write_results(kerntune.folder)
    kerntune("db", "import", "cache.json.gz")
    assert kerntune("tune", "--replay", "cache.json.gz", "--trials", 2)["priors"] == 0
    result = kerntune("tune", "--replay", "t4.json", "--trials", 2)
    assert (result["priors"], result["best"]["ms"]) == (1, 1)


def test_results_go_through_the_log_and_back(kerntune):
    rows = write_results(kerntune.folder)
    whole = gzip.decompress((kerntune.folder / "cache.json.gz").read_bytes())
    (kerntune.folder / "open.json").write_bytes(whole[:-2] + b",\r\n")
    (kerntune.folder / "bad.json").write_bytes(whole[:-9])
    assert "bad.json" in kerntune.error("db", "import", "t4.json", "bad.json")
    assert kerntune("db", "import", "cache.json.gz", "t4.json")["added"] == 2 * len(rows)
    assert kerntune("db", "import", "open.json")["known"] == len(rows)
    listed = kerntune("db", "list")["workloads"]
    assert [(w["label"], w["best_ms"]) for w in listed] == [("scale", 1), ("unnamed kernel", 1)]

    export = ["db", "export", "--format", "T4", "-o"]
    kerntune(*export, "one.json", "--target", "imported First")
    whole = ["db", "export", "--format", "jsonl", "-o", "all.jsonl", "--target", "imported First"]
    assert "whole log" in kerntune.error(*whole, status=2)
    assert "belong to no model" in kerntune.error(
        *export, "none.json", "--target", "imported First", "--model", "t4.json"
    )
    written = json.loads((kerntune.folder / "one.json").read_text())["results"]
    times = {
        json.dumps(r["configuration"], sort_keys=True): [m["value"] for m in r["measurements"]]
        for r in written
    }
    assert times == {
        json.dumps(row, sort_keys=True): [round(ms, 6)] if ms else [] for row, ms in rows
    }
    kerntune(*export, "both.json")
    kerntune("db", "import", "both.json", "--db", "new.db")
    assert kerntune("db", "list", "--db", "new.db")["workloads"] == listed
    assert "export one with" in kerntune.error("tune", "--replay", "both.json")

    write_kernel(kerntune.folder, "", {"x": [4, 24], "y": [1, 13], "kind": ["a", "b"]})
    result = kerntune("compile", "spec.json", "-o", "t.h")
    assert (result["origin"], result["parameters"]) == ("similar", {"x": 24, "y": 13, "kind": "b"})
