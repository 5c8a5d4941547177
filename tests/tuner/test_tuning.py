"""From `tune` to `compile`: what is stored, found, resumed and warned about."""

import collections
import json
import os
import pty
import shlex
import signal
from pathlib import Path

import pytest

from tests.support.command import proxy, wait_until

TUNE = ["tune", "network.onnx", "--threads", 1]
COMPILE = ["compile", "network.onnx", "-o", "n.ktm", "--threads", 1]


def screened(trials):
    """How often each schedule was tried, leaving out the confirmations of the best."""
    return collections.Counter(
        (t["workload"], t["layouts"], t["schedule"]) for t in trials if not t["confirmed"]
    )


def test_compile_finds_all_that_tune_stored_and_writes_nothing(tuned):
    log = (tuned.folder / "kerntune.db").read_bytes()
    done = tuned.execute(*COMPILE, "--require-tuned", "--json")
    counts = json.loads(done.stdout)["schedules"]
    assert counts["exact"] > 0 and counts["similar"] == counts["default"] == 0
    assert done.stderr == ""
    assert (tuned.folder / "kerntune.db").read_bytes() == log
    stored = {(t["workload"], t["schedule"]) for t in tuned.trials()}
    kernels = [k for k in tuned("inspect", "n.ktm")["kernels"] if k["origin"] != "fixed"]
    assert {(k["text"], k["schedule"]) for k in kernels} <= stored
    tuned.check_answer()


def test_every_default_is_measured(tuned):
    trials = tuned.trials()
    assert {t["workload"] for t in trials if t["default"]} == {t["workload"] for t in trials}


def test_a_miss_warns_once_with_a_command_that_cures_it(kerntune):
    options = ["--db", "my log.db", "--no-packs", "-O2"]
    absent, warning = kerntune.execute(*COMPILE, *options).stderr.splitlines()
    assert "my log.db does not exist" in absent
    count = kerntune.compile(*options)["schedules"]["default"]
    assert warning.startswith(f"warning: {count} of {count} workloads fell back")
    assert "to the default schedule" in warning and "100% of the run time" in warning
    assert kerntune.execute(*COMPILE, *options, "-v").stderr.count("\n  default: ") == count
    assert not (kerntune.folder / "my log.db").exists()
    kerntune.check_answer()

    (kerntune.folder / "n.ktm").unlink()
    assert "fell back" in kerntune.error(*COMPILE, *options, "--require-tuned")
    assert not (kerntune.folder / "n.ktm").exists()
    kerntune(*shlex.split(warning.split("tune with: kerntune ")[1]), "--trials", 12)
    assert kerntune.execute(*COMPILE, *options, "--require-tuned").stderr == ""


def test_another_thread_count_is_similar(tuned):
    counts = tuned("compile", "network.onnx", "-o", "n.ktm", "--threads", 2)["schedules"]
    assert counts["exact"] == 0 and counts["similar"] > 0
    tuned.check_answer()


def test_a_rerun_repeats_no_trial(tuned):
    before = screened(tuned.trials())
    result = tuned.tune(trials=24)
    after = screened(tuned.trials())
    assert 0 < result["trials"] <= 24
    assert after.total() == before.total() + result["trials"]
    assert set(after.values()) == {1}


def test_the_environment_names_the_log(kerntune):
    kerntune.where(KERNTUNE_DB="elsewhere.db").tune(trials=1)
    assert kerntune.trials("--db", "elsewhere.db")
    assert not (kerntune.folder / "kerntune.db").exists()


def test_shards_share_out_the_workloads(kerntune):
    shards = []
    for shard in range(2):
        kerntune.tune("--shard", f"{shard}/2", "--db", f"{shard}.db")
        shards.append({t["workload"] for t in kerntune.trials("--db", f"{shard}.db")})
    assert all(shards) and not shards[0] & shards[1]
    kerntune("db", "merge", "0.db", "1.db")
    kerntune.compile("--require-tuned")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_signal_keeps_what_was_measured_and_ends_the_worker(kerntune, number, status):
    stalled = kerntune.folder / "stalled"
    stall = proxy("--do", "stall", "--at", "workload:7")
    with kerntune.start(*TUNE, "--trials", 500, "--runner", stall, "--json") as process:
        wait_until(lambda: (stalled.exists() and stalled.read_text()) or process.poll() is not None)
        saved = screened(kerntune.trials())
        process.send_signal(number)
        out, err = process.communicate()
    assert process.returncode == status, err
    assert saved and saved <= screened(kerntune.trials())
    if status == 130:
        assert json.loads(out)["interrupted"] and "another run continues" in err
        assert json.loads(out)["trials"] == screened(kerntune.trials()).total()
    wait_until(lambda: not is_running(int(stalled.read_text())))
    kerntune("db", "check")
    kerntune.tune()
    assert set(screened(kerntune.trials()).values()) == {1}


def test_the_ceiling_ends_a_worker_that_never_answers(kerntune):
    done = kerntune.execute(*TUNE, "--time", "0.5s", "--runner", "cat >/dev/null", status=1)
    assert "--time" in done.stderr


def test_progress_is_plain_lines_except_on_a_terminal(kerntune):
    done = kerntune.execute(*TUNE, "--trials", 4)
    assert "estimated" in done.stderr and "\r" not in done.stderr and "\033" not in done.stderr
    assert "Default ms  Tuned ms" in done.stdout

    screen, terminal = pty.openpty()
    kerntune.execute(*TUNE, "--trials", 4, stderr=terminal)
    shown = os.read(screen, 4096)
    assert shown.startswith(b"\r") and b" left, " in shown and shown.endswith(b"\033[K")
    os.close(screen)
    os.close(terminal)
