"""The spellings of a target, and whose records each finds."""

import json

import pytest

from tests.support.command import ROOT

BOARD = "llvm -device=arm_cpu -model=rk3399 -target=aarch64-linux-gnu -mattr=+neon"


def resolved(kerntune, target):
    return kerntune("devices", "--target", target)["target"]


def test_each_named_target_survives_an_export(kerntune):
    for path in (ROOT / "configs/targets").iterdir():
        exported = kerntune("devices", "--target", path.stem, "--export", "copy.target")
        assert resolved(kerntune, "copy.target") == exported["target"]


@pytest.mark.parametrize(
    ("string", "name"),
    [
        ("llvm -mcpu=haswell", "haswell"),
        ("llvm -keys=cpu  --mcpu 'haswell'", "HASWELL"),
        ("llvm -mtriple=arm64-linux-android", "android-arm64"),
        (BOARD, "rk3399"),
        ("opencl -device=mali -model=rk3399", "rk3399-mali"),
        ("cuda -arch=sm_80", "sm_80"),
    ],
)
def test_two_spellings_are_one_target(kerntune, string, name):
    def identity(target):
        return [word for word in resolved(kerntune, target).split() if "num-cores" not in word]

    assert identity(string) == identity(name)


def test_a_target_file_may_be_saved_by_any_editor(kerntune):
    text = "\ufeff# Mine\r\n\r\nllvm -l2=65536\r\n  -mcpu=znver3\r\n"
    (kerntune.folder / "mine.target").write_bytes(text.encode())
    assert resolved(kerntune, "mine.target") == resolved(kerntune, "llvm -mcpu=znver3 -l2=65536")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("rk3398", "did you mean rk3399?"),
        ("llvm -mcpu=hasswell", "did you mean haswell?"),
        ("llvm -mcup=haswell", "did you mean -mcpu?"),
        ("llvm -mtriple=armv7l-linux-gnueabihf", "targets x86_64 and aarch64"),
        ("vulkan -max_num_threads=256", "start with llvm, cuda or opencl"),
    ],
)
def test_a_bad_target_gets_a_remedy(kerntune, target, words):
    assert words in kerntune.error("compile", "network.onnx", "-o", "n.ktm", "--target", target)


def moved(kerntune, *devices):
    """An export with the log's trials, as if each of these devices had measured them."""
    trials = [{**t, "target": device} for device in devices for t in kerntune.trials()]
    return kerntune.write_trials("moved.jsonl", trials)


def siblings(kerntune, *models):
    level = resolved(kerntune, "host").split()[1]
    return [f"llvm {level} -model='{model}' -l1=32768 -l2=524288" for model in models]


def test_another_devices_records_are_at_best_similar(tuned):
    counts = tuned.compile("--db", moved(tuned, *siblings(tuned, "Other CPU")))["schedules"]
    assert counts["exact"] == 0 and counts["similar"] > 0
    counts = tuned.compile("--db", moved(tuned, "cuda -arch=sm_80"))["schedules"]
    assert counts["exact"] == counts["similar"] == 0


def test_a_model_name_finds_an_absent_device_and_lists_its_namesakes(tuned):
    devices = siblings(tuned, "Acme 100", "Acme 200", "Other CPU")
    options = ["--threads", 1, "--db", moved(tuned, *devices), "--require-tuned", "--json"]
    target = devices[0].split("-model")[0] + "-model=acme"
    done = tuned.execute("compile", "network.onnx", "-o", "n.ktm", "--target", target, *options)
    assert [device in done.stderr for device in devices] == [True, True, False]
    assert json.loads(done.stdout)["schedules"]["exact"] > 0
