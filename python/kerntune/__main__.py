"""The commands `kerntune` and `kerntune-worker`: this process becomes the native program."""

import os
import signal
import sys

from kerntune._errors import Error
from kerntune._library import installed


def become(name: str) -> None:
    try:
        program = installed(f"bin/{name}")
    except Error as failure:
        sys.exit(f"error: {failure}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec keeps that.
    os.execv(program, [name, *sys.argv[1:]])


def main() -> None:
    become("kerntune")


def worker() -> None:
    become("kerntune-worker")


if __name__ == "__main__":
    main()
