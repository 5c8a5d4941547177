"""A board, played by the cross-built worker under QEMU."""

import os

from tests.support.command import WORKER, arm_runner, runner


def test_a_board_is_tuned_and_an_emulators_times_never_stand_for_it(kerntune):
    board = arm_runner()
    result = kerntune.tune(*board, trials=12)
    assert result["emulated"] and "armv8-a" in result["target"] and not result["failed"]
    assert {trial["emulated"] for trial in kerntune.trials()} == {True}
    kerntune("devices", *board, "--export", "board.target")
    assert kerntune.compile("--target", "board.target", "--dump", "code")["schedules"]["exact"] == 0
    assert "fmla" in (kerntune.folder / "code/000.s").read_text()
    kerntune.check_answer(*board)
    assert kerntune("bench", "n.ktm", "--runs", 2, *board)["runs"] == 2


def test_a_worker_can_be_held_to_chosen_cores(kerntune):
    held = runner(WORKER, "--cores", min(os.sched_getaffinity(0)))
    assert "-num-cores=1 " in kerntune("devices", "--runner", held)["target"]
    assert "cores 1000" in kerntune.error("devices", "--runner", runner(WORKER, "--cores", 1000))
