"""Running the built programs as a user does, in a folder of the test's own."""

import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest

from bench.support.emulator import arm_command

BUILD = Path(os.environ["KERNTUNE_BUILD"]).resolve()
ROOT = Path(__file__).parents[2]
WORKER = str(BUILD / "kerntune-worker")
IS_SANITIZED = "KT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
PATIENCE = 120
SETTING = ["--threads", 1, "--no-packs"]  # What the packs hold depends on the machine.


def runner(*words):
    return shlex.join(map(str, words))


def proxy(*options, worker=(WORKER,)):
    """A --runner that puts proxy.py before the real worker."""
    return runner(sys.executable, "-BS", Path(__file__).with_name("proxy.py"), *options, *worker)


def arm_runner():
    """The options that reach the cross-built worker under QEMU."""
    if not (command := arm_command(BUILD)):
        pytest.skip("needs QEMU and the worker of ./dev cross")
    return ["--runner", command]


def install(build, prefix):
    if IS_SANITIZED:
        pytest.skip("other programs cannot load libraries that were built with the sanitizer")
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the wait is over"
        time.sleep(0.01)


def inherited():
    kept = ("PATH", "LD_LIBRARY_PATH", "ASAN_OPTIONS")
    return {name: os.environ[name] for name in kept if name in os.environ}


@dataclass(frozen=True)
class Kerntune:
    """Calling it runs a command with --json, and gives the object."""

    folder: Path
    environment: dict = field(default_factory=inherited)
    program: Path = BUILD / "kerntune"

    def where(self, **variables):
        return replace(self, environment={**self.environment, **variables})

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env={name: str(value) for name, value in self.environment.items()},
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def execute(self, *arguments, status=0, **options):
        with self.start(*arguments, **options) as process:
            try:
                out, err = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        assert process.returncode == status, err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def __call__(self, *arguments):
        return json.loads(self.execute(*arguments, "--json").stdout)

    def error(self, *arguments, status=1, **options):
        """The one `error:` line of a command that fails, and has printed no result."""
        done = self.execute(*arguments, status=status, **options)
        (line,) = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
        assert not done.stdout
        return line

    def export(self, *options):
        return self.execute("db", "export", "-o", "/dev/stdout", *options).stdout

    def trials(self, *options):
        return [json.loads(line) for line in self.export(*options).splitlines()]

    def write_trials(self, name, trials):
        (self.folder / name).write_text("".join(json.dumps(trial) + "\n" for trial in trials))
        return name

    def tune(self, *options, trials=8):
        return self("tune", "network.onnx", *SETTING, "--trials", trials, *options)

    def compile(self, *options):
        return self("compile", "network.onnx", "-o", "n.ktm", *SETTING, *options)

    def kernels(self, *options):
        """What each kernel of the compiled network was built from."""
        self.compile(*options)
        return self("inspect", "n.ktm")["kernels"]

    def check_answer(self, *options):
        self("run", "n.ktm", "--input", "x=x.npy", "--output-dir", "out", *options)
        expected = np.load(self.folder / "expected.npy")
        np.testing.assert_allclose(np.load(self.folder / "out/output_0.npy"), expected, atol=1e-5)
