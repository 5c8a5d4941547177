"""Candidates that crash, hang or are wrong, and connections that drop, through a proxy runner."""

import json

import pytest

from tests.support.command import WORKER, proxy, runner

TUNE = ["tune", "network.onnx", "--threads", 1, "--trials", 16]


def requests(kerntune, name="proxy"):
    lines = (kerntune.folder / f"{name}.requests").read_text().splitlines()
    return [line.split()[0] for line in lines]


def failures(kerntune):
    return [trial for trial in kerntune.trials() if trial["outcome"] != "ok"]


@pytest.mark.parametrize(
    ("fault", "outcome"), [("crash", "crashed"), ("hang", "timed-out"), ("wrong", "wrong")]
)
def test_a_faulty_candidate_is_logged_and_the_run_goes_on(kerntune, fault, outcome):
    result = kerntune(*TUNE, "--runner", proxy("--fault", fault, "--victim", 10))
    assert result["failed"] == 1 and result["trials"] == 16
    (failed,) = failures(kerntune)
    assert failed["outcome"] == outcome and failed["message"] and not failed["samples_ns"]
    used = [(k["text"], k["layouts"], k["schedule"]) for k in kerntune.kernels("--require-tuned")]
    assert (failed["workload"], failed["layouts"], failed["schedule"]) not in used
    kerntune.check_answer()


def test_a_wrong_default_is_replaced(kerntune):
    done = kerntune.execute(
        *TUNE, "--trials", 48, "--runner", proxy("--fault", "wrong", "--victim", 0)
    )
    assert "the default `" in done.stderr and "is logged as wrong" in done.stderr
    (failed,) = failures(kerntune)
    used = [(k["text"], k["layouts"], k["schedule"]) for k in kerntune.kernels()]
    assert (failed["workload"], failed["layouts"], failed["schedule"]) not in used


def test_tuning_stops_when_nothing_works(kerntune):
    error = kerntune.error(*TUNE, "--runner", proxy("--fault", "wrong"))
    assert "no candidate works" in error and "failed the check of its answer" in error


@pytest.mark.parametrize(
    ("action", "place"),
    [
        ("drop", "unit:1"),
        ("drop", "workload:2"),
        ("drop", "check:6"),
        ("drop", "time:3"),
        ("drop", "peak:1"),
        ("garbage", "check:6"),
        ("garbage", "time:3"),
        ("short", "check:6"),
        ("short", "time:3"),
        ("huge", "check:6"),
        ("stall", "check:6"),
    ],
)
def test_a_broken_connection_costs_no_trial_and_fails_no_candidate(kerntune, action, place):
    result = kerntune(*TUNE, "--runner", proxy("--do", action, "--at", place))
    assert "dropped" in requests(kerntune)
    assert (result["trials"], result["failed"]) == (16, 0)
    assert failures(kerntune) == []


def test_a_rebooting_board_is_waited_for(kerntune):
    rebooting = proxy("--do", "drop", "--at", "check:6", "--down", 2)
    done = kerntune.execute(*TUNE, "--runner", rebooting, "--json")
    assert "No route to host; trying again" in done.stderr
    assert json.loads(done.stdout)["trials"] == 16 and failures(kerntune) == []


def test_another_device_behind_the_same_command_ends_the_run(kerntune):
    first, second = proxy("--do", "drop", "--at", "check:6"), proxy("--model", "Other")
    either = f"if grep -qs dropped proxy.requests; then {second}; else {first}; fi"
    assert "now reaches 'Other'" in kerntune.error(*TUNE, "--runner", either)
    assert kerntune.trials() and all("Other" not in t["target"] for t in kerntune.trials())


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("./no-such-worker", "exited with status 127"),
        ("echo Permission denied >&2; exit 255", "status 255: Permission denied"),
        ("yes", "none of it came from kerntune-worker"),
        (proxy("--version", 99), "and not 99; install the same release"),
        (runner(WORKER, "--cores", "1000"), "not all of the cores 1000"),
        (runner(WORKER, "--cores", "1-"), "--cores cannot be '1-'"),
    ],
    ids=range(6),
)
def test_a_runner_that_cannot_be_used_says_why(kerntune, command, words):
    assert words in kerntune.error(*TUNE, "--runner", command)
    assert not (kerntune.folder / "kerntune.db").exists()


def test_a_runner_that_prompts_is_not_waited_for(kerntune):
    assert "work without a prompt" in kerntune.error(*TUNE, "--runner", "kill -TTIN $$")


def test_the_device_must_be_the_target(kerntune):
    error = kerntune.error(*TUNE, "--target", "raspberry-pi-4", "--runner", proxy("--model", "PC"))
    assert "the target is [" in error and "-model=PC" in error


def test_runners_of_one_kind_share_the_work(kerntune):
    runners = [word for name in "ab" for word in ("--runner", proxy("--name", name))]
    assert kerntune(*TUNE, "--trials", 48, *runners)["trials"] == 48
    assert "time" in requests(kerntune, "a") and "time" in requests(kerntune, "b")


def test_runners_of_two_kinds_are_refused(kerntune):
    error = kerntune.error(*TUNE, "--runner", proxy(), "--runner", proxy("--model", "Other"))
    assert "Other" in error
    assert kerntune("db", "list")["trials"] == 0


def test_a_runner_that_lingers_is_asked_to_end_before_it_is_killed(kerntune):
    script = f"trap 'touch released; exit' TERM; {runner(WORKER)}; sleep 100 & wait"
    kerntune.tune("--runner", script, trials=2)
    assert (kerntune.folder / "released").exists()
