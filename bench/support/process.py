"""Runs programs. It imports no package, since `./dev gpu-check` has none but PyTorch."""

import contextlib
import json
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.support.errors import BenchError

Argument = str | int | Path


def execute(command: Sequence[Argument], show_progress: bool = False) -> str:
    """Returns the standard output. Standard error shows with `show_progress`, or on failure."""
    words = [str(word) for word in command]
    stderr = None if show_progress else subprocess.PIPE
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=stderr, text=True, check=False)
    if done.returncode != 0:
        message = f"`{shlex.join(words)}` ended with status {done.returncode}\n{done.stderr or ''}"
        raise BenchError(message.rstrip())
    return done.stdout


def execute_json(command: Sequence[Argument], show_progress: bool = False) -> Any:
    output = execute([*command, "--json"], show_progress)
    try:
        return json.loads(output)
    except json.JSONDecodeError as error:
        raise BenchError(f"`{shlex.join(map(str, command))} --json` printed {output!r}") from error


@contextlib.contextmanager
def busy_process() -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(["sha256sum", "/dev/zero"]) as process:
        try:
            yield process
        finally:
            process.kill()
