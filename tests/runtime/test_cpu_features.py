"""The features that a CPU is found to have, and targets that ask for fewer or more."""

import re
from pathlib import Path

import pytest

from tests.support.boards import emulated
from tests.support.command import SETTING

SUM = ["--workload", "A:f32[64]; B:f32[i:1]=sum[r:64] A[r]", "--trials", 1, *SETTING]

# Linux's names for LLVM's.
FLAGS = {
    **{name: name for name in "sse2 ssse3 popcnt avx avx2 fma f16c bmi2 movbe i8mm bf16".split()},
    **{f"avx512{part}": f"avx512{part}" for part in ("f", "bw", "cd", "dq", "vl")},
    **{f"avx512_{part}": f"avx512{part}" for part in ("vnni", "bf16", "fp16")},
    **{"sse4_1": "sse4.1", "sse4_2": "sse4.2", "bmi1": "bmi", "abm": "lzcnt"},
    **{"amx_tile": "amx-tile", "amx_int8": "amx-int8"},
    **{"avx_vnni": "avxvnni", "asimd": "neon", "asimddp": "dotprod", "asimdhp": "fullfp16"},
}


def test_the_host_has_what_linux_says(kerntune):
    line = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    expected = {FLAGS[flag] for flag in line[1].split() if flag in FLAGS}
    assert set(kerntune("devices", "--target", "host")["features"]) == expected


@pytest.mark.parametrize(
    ("cpu", "name"),
    [
        ("cortex-a53", "raspberry-pi-3"),
        ("cortex-a76", "raspberry-pi-5"),
        ("neoverse-n1", "graviton2"),
        ("a64fx", "llvm -mcpu=a64fx"),
        ("max", "graviton3"),
    ],
)
def test_an_arm_cpu_has_the_features_of_its_target(kerntune, cpu, name):
    probed = kerntune("devices", *emulated("-cpu", cpu), "--export", "board.target")["features"]
    assert probed == kerntune("devices", "--target", name)["features"]
    assert probed == kerntune("devices", "--target", "board.target")["features"]


def test_tuning_uses_the_features_that_both_target_and_device_have(kerntune):
    def tune(target, cpu):
        done = kerntune.execute("tune", *SUM, "--target", target, *emulated("-cpu", cpu), "--json")
        return re.search(r"-mattr=(\S+)", done.stdout)[1], done.stderr

    used, messages = tune("llvm -mcpu=armv8-a -mattr=+dotprod", "max")
    assert used == "+dotprod" and "does not report" not in messages
    used, messages = tune("llvm -mcpu=armv8-a -mattr=+dotprod,+i8mm", "cortex-a76")
    assert used == "+dotprod" and "does not report the target's i8mm," in messages
    assert not any("-mattr" in trial["target"] for trial in kerntune.trials())


@pytest.mark.parametrize(
    ("level", "mattr"), [("x86-64-v4", "+avx512vnni,+avxvnni"), ("armv8-a", "+dotprod,+i8mm")]
)
def test_features_that_no_kernel_uses_leave_the_artifact_alone(kerntune, level, mattr):
    def compiled(target):
        kerntune.compile("--target", target)
        return (kerntune.folder / "n.ktm").read_bytes()

    assert compiled(f"llvm -mcpu={level}") == compiled(f"llvm -mcpu={level} -mattr={mattr}")
    assert kerntune("inspect", "n.ktm")["features"] == []
