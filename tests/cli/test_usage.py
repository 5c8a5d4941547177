"""Every command's help, JSON and exit status, and the errors for bad input."""

import json
import re

import numpy as np
import onnx
import pytest

ONE = ["--threads", 1]

# The arguments of a command that succeeds, and the keys that scripts rely on.
COMMANDS = {
    "workloads": (["network.onnx"], "workloads"),
    "tune": (["network.onnx", "--trials", 1, *ONE], "trials failed seconds"),
    "compile": (["network.onnx", "-o", "other.ktm", *ONE], "schedules"),
    "run": (["n.ktm", "--input", "x=x.npy", "--output-dir", "out"], "outputs"),
    "bench": (["n.ktm", "--runs", 3], "median_ms min_ms runs threads"),
    "inspect": (["n.ktm"], "format_version device target inputs outputs"),
    "devices": (["--target", "host"], "device target"),
    "report": (["network.onnx", "-o", "report.html", *ONE], "output trials untuned"),
    "db list": ([], "trials workloads"),
    "db check": ([], "trials problems"),
    "db prune": ([], "kept removed"),
    "db merge": (["kerntune.db", "--db", "other.db"], "added known"),
    "db import": (["/dev/null"], "added known"),
    "db export": (["-o", "log.jsonl"], "trials"),
}


def test_every_command_has_help_text_and_json(tuned):
    names = re.findall(r"^  (\S+(?: \S+)?)  ", tuned.execute("--help").stdout, re.MULTILINE)
    assert set(names) == set(COMMANDS)
    for name in names:
        command, (arguments, keys) = name.split(), COMMANDS[name]
        text = tuned.execute(*command, "--help").stdout
        assert text.startswith(f"Usage: kerntune {name} ") and "--json" in text
        assert max(map(len, text.splitlines())) <= 80
        assert tuned.execute(*command, *arguments).stdout.strip()
        assert set(keys.split()) <= tuned(*command, *arguments).keys()


def test_the_json_describes_the_model(tuned):
    workloads = tuned("workloads", "network.onnx")["workloads"]
    assert all(entry["count"] == 1 and entry["text"] for entry in workloads)
    assert 2 * 8 * 5 in [entry["flops"] for entry in workloads]
    inspected = tuned("inspect", "n.ktm")
    assert inspected["inputs"] == [{"name": "x", "dtype": "float32", "shape": [1, 3, 5, 7]}]
    assert inspected["outputs"] == [{"name": "y", "dtype": "float32", "shape": [1, 5]}]
    timed = tuned("bench", "n.ktm", "--runs", 7, "--profile")
    assert timed["runs"] == 7 and timed["threads"] == 1
    assert 0 < timed["min_ms"] <= timed["median_ms"]
    assert {k["text"] for k in timed["kernels"]} == {k["text"] for k in inspected["kernels"]}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a command"),
        (["tnue"], "did you mean tune?"),
        (["db", "mrege"], "did you mean db merge?"),
        (["compile", "network.onnx"], "needs MODEL -o"),
        (["tune"], "needs a MODEL"),
        (["tune", "network.onnx", "--thread", "1"], "did you mean --threads?"),
        (["tune", "network.onnx", "--threads", "0"], "--threads cannot be '0'"),
        (["tune", "network.onnx", "--time", "2 days"], "--time cannot be '2 days'"),
        (["tune", "network.onnx", "--time"], "--time needs its TIME"),
        (["tune", "network.onnx", "--shard", "4/4"], "I from 0 to N - 1"),
        (["compile", "network.onnx", "-o", "n.ktm", "-O4"], "from 0 to 3"),
        (["inspect", "a", "b"], "'b' is one argument too many"),
    ],
)
def test_wrong_usage_exits_with_2(kerntune, arguments, words):
    assert words in kerntune.error(*arguments, status=2)


def test_a_bad_model_leaves_no_file(kerntune):
    folder = kerntune.folder
    whole = (folder / "network.onnx").read_bytes()
    strange = onnx.load_from_string(whole)
    strange.graph.node[1].op_type = "Frobnicate"
    models = {
        "empty.onnx": (b"", "empty"),
        "cut.onnx": (whole[: len(whole) // 2], "ONNX"),
        "text.onnx": (b"<html>not found</html>\n", "ONNX"),
        "strange.onnx": (strange.SerializeToString(), "Frobnicate"),
    }
    for name, (contents, _) in models.items():
        (folder / name).write_bytes(contents)
    before = set(folder.iterdir())
    for name, (_, cause) in {**models, "absent.onnx": (None, "No such file")}.items():
        for command in (["compile", "-o", "n.ktm"], ["tune"]):
            error = kerntune.error(*command, name)
            assert name in error and cause in error.replace(name, "")
    assert set(folder.iterdir()) == before


def test_a_bad_input_leaves_no_file(tuned):
    x = np.load(tuned.folder / "x.npy")
    np.save(tuned.folder / "shape.npy", x[0])
    np.save(tuned.folder / "type.npy", x.astype(np.int32))
    run = ["run", "n.ktm", "--output-dir", "out"]
    assert "3x5x7, but the model takes 1x3x5x7" in tuned.error(*run, "--input", "x=shape.npy")
    assert "int32, but the model takes float32" in tuned.error(*run, "--input", "x=type.npy")
    assert "give NAME=FILE for 'x'" in tuned.error(*run, "--input", "y=x.npy")
    assert "add --input x=FILE" in tuned.error(*run)
    assert not (tuned.folder / "out").exists()


@pytest.mark.parametrize("name", ["network.onnx", "kerntune.db"])
@pytest.mark.parametrize("command", ["compile", "report"])
def test_an_output_never_replaces_an_input(tuned, command, name):
    before = (tuned.folder / name).read_bytes()
    assert "is an input" in tuned.error(command, "network.onnx", "-o", f"./{name}")
    assert (tuned.folder / name).read_bytes() == before


def test_a_full_standard_output_is_an_error(tuned):
    with open("/dev/full", "w") as full:
        assert "No space left" in tuned.error("inspect", "n.ktm", stdout=full)


def test_awkward_names_stay_text(tuned):
    name = 'it\'s "a" $model; --.onnx'
    (tuned.folder / "network.onnx").rename(tuned.folder / name)
    done = tuned.execute("compile", name, "-o", "a'\"b.ktm", "--db", "file:x?mode=ro", "--json")
    assert json.loads(done.stdout)["output"] == "a'\"b.ktm"
    tuned("tune", name, "--db", "file:x?mode=ro", "--trials", 1)
    assert (tuned.folder / "file:x?mode=ro").stat().st_size


def test_binding_openmp_threads_hides_no_core(kerntune):
    bound = kerntune.where(OMP_PROC_BIND="spread")
    command = ["tune", "network.onnx", "--trials", 1]
    assert bound(*command)["target"] == kerntune(*command)["target"]
    assert bound("devices", "--target", "host") == kerntune("devices", "--target", "host")
