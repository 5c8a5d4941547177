"""The cross-built worker under QEMU, as a --runner."""

import shlex
import shutil
from pathlib import Path


def arm_command(build: Path) -> str | None:
    """None unless QEMU is installed and `./dev cross` has built the worker within `build`."""
    worker = build / "aarch64/kerntune-worker"
    if not worker.exists() or not shutil.which("qemu-aarch64"):
        return None
    return shlex.join(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", str(worker)])
