"""Arm boards, played by the cross-built worker under QEMU."""

import os
import shlex

import pytest

from tests.support.command import arm_runner

A53, A72 = 0x410FD034, 0x410FD082


def emulated(*options, arguments=()):
    """A --runner, with more options for QEMU and arguments for the worker."""
    *qemu, worker = shlex.split(arm_runner()[1])
    return ["--runner", shlex.join(map(str, [*qemu, *options, worker, *arguments]))]


def big_little(folder):
    """QEMU's options for a chip of Cortex-A53s whose core 1 is a Cortex-A72. QEMU looks for each
    file under its -L first."""
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs the cores 0 and 1")
    for core in range(os.cpu_count()):
        midr, capacity, cache = (A72, 1024, "1024K") if core == 1 else (A53, 381, "512K")
        files = {
            "regs/identification/midr_el1": f"{midr:#018x}",
            "cpu_capacity": capacity,
            **{f"cache/index{i}/level": 2 for i in range(8)},
            **{f"cache/index{i}/type": "Unified" for i in range(8)},
            **{f"cache/index{i}/size": cache for i in range(8)},
        }
        for name, value in files.items():
            path = folder / f"board/sys/devices/system/cpu/cpu{core}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
    (folder / "board/lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    return ["-L", folder / "board"]


def former(target, part):
    """The target as Kerntune 0.1.0 wrote it."""
    model = f"-model=AArch64 (implementer 0x41 part {part:#x})"
    return shlex.join(model if word.startswith("-model") else word for word in shlex.split(target))


def as_measured_on(target, trials):
    """Emulated trials, as if that device had measured them."""
    words = [word for word in shlex.split(target) if not word.startswith(("-num-cores", "-mattr"))]
    pairs = [word.partition("=") for word in words]
    identity = " ".join(key + sign + (value and shlex.quote(value)) for key, sign, value in pairs)
    return [{**trial, "target": identity, "emulated": False} for trial in trials]
