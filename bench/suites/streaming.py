"""The `streaming` suite: recurrent audio models, a frame at a time, against ONNX Runtime."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.models.networks import SHARED_DATA
from bench.suites.ranges import Inputs, open_session, time_streams
from bench.support.accuracy import TOLERANCE, Tensor, worst_error
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.options import positive
from bench.support.package import import_package
from bench.support.process import Argument, execute, execute_json
from bench.support.results import Results

FRAMES = 500
LEGEND = f"""\
The mean time of a call in µs, over a stream of {FRAMES} frames on one thread, from Python. ONNX
Runtime's caller passes the state back in. The error is relative L2 over the whole stream."""


@dataclass(frozen=True)
class Case:
    frame: tuple[str, tuple[int, ...]]
    state: tuple[str, tuple[int, ...]]
    next_state: str
    constants: dict[str, int]

    def options(self) -> list[Argument]:
        words: list[Argument] = ["--state", f"{self.next_state}={self.state[0]}"]
        for name, shape in (self.frame, self.state):
            words += ["--shape", f"{name}={'x'.join(map(str, shape))}"]
        for name, value in self.constants.items():
            words += ["--constant", f"{name}={value}"]
        return words


CASES = {
    "silero-vad": Case(("input", (1, 576)), ("state", (2, 1, 128)), "stateN", {"sr": 16000}),
    "dtln-1": Case(
        ("input_2", (1, 1, 257)), ("input_3", (1, 2, 128, 2)), "tf_op_layer_stack_2", {}
    ),
}


class Peer:
    def __init__(self, path: Path, case: Case) -> None:
        self.session, self.state = open_session(path, 1), case.state[0]
        self.feeds: Inputs = {name: np.array(value) for name, value in case.constants.items()}
        self.feeds[self.state] = np.zeros(case.state[1], np.float32)

    def run(self, frame: Inputs) -> Any:
        output, self.feeds[self.state] = self.session.run(None, self.feeds | frame)
        return output


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files = " and ".join(f"{name}.onnx" for name in CASES)
    add(
        "--models",
        type=Path,
        default=SHARED_DATA,
        help=f"the folder of {files} (default: %(default)s)",
    )
    add("--time", default="20s", help="to tune each (default: %(default)s)")
    add("--rounds", type=positive, default=21, help="turns of each engine (default: %(default)s)")


def make_frames(shape: tuple[int, ...]) -> list[Tensor]:
    """Tones and noise, of a loudness that comes and goes."""
    rng, places = np.random.default_rng(0), np.arange(np.prod(shape)).reshape(shape)
    return [
        (
            np.sin(k / 20)
            * (np.sin(places * rng.uniform(0.05, 0.2)) + rng.normal(0, 0.1, shape)) ** 2
        ).astype(np.float32)
        for k in range(FRAMES)
    ]


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    package = import_package(kerntune, folder)
    page = Results(kerntune, folder, LEGEND, **{"ONNX Runtime": onnxruntime.__version__})
    for name, case in CASES.items():
        path = options.models / f"{name}.onnx"
        if not path.exists():
            raise BenchError(f"{path} does not exist; give its folder with --models")
        log, artifact = folder / f"{name}.db", folder / f"{name}.ktm"
        setting = [path, *case.options(), "--db", log, "--no-packs", "--threads", 1]
        remove_log(log)
        execute_json([kerntune.program, "tune", *setting, "--time", options.time])
        execute([kerntune.program, "compile", *setting, "-o", artifact])

        own, peer = package.load(artifact).context(), Peer(path, case)
        stream = [{case.frame[0]: frame} for frame in make_frames(case.frame[1])]
        outputs = np.stack([x for frame in stream for x in own.run(frame).values()])
        error = worst_error([outputs], [np.stack([peer.run(frame) for frame in stream])])
        if error > TOLERANCE:
            raise BenchError(f"{name} has an error of {error:.1e}")
        times = time_streams(
            {"ONNX Runtime": peer.run, "Kerntune": own.run}, stream, options.rounds
        )
        row = {
            "Model": name,
            **{engine: f"{1000 * x.median_ms:.1f}" for engine, x in times.items()},
        }
        ratio = times["ONNX Runtime"].over(times["Kerntune"])
        page.add(row | {"Over ORT": f"{ratio:.2f}x", "Error": f"{error:.0e}"})
    page.show()
