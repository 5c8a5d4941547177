"""The `pipelines` suite: speech, a detector with its tail and a text recogniser, against ORT."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from bench.suites.ranges import Inputs, open_session, time_streams
from bench.support.accuracy import TOLERANCE, worst_error
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.machine import usable_cores
from bench.support.options import name_list, positive
from bench.support.package import import_package
from bench.support.process import Argument, execute, execute_json
from bench.support.results import Results

LEGEND = """\
The mean time of a request in ms, from Python and from one artifact. The error is the worst relative
L2 against ONNX Runtime. Piper speaks random phonemes, with noise scales of 0. Kokoro's source is
the phase of a long sum, which a rounding changes wholly; so its pitch is compared, and then its
sound with ONNX Runtime's source in both engines. The detector and the recogniser have random
weights."""
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"
KOKORO_PITCH = "/decoder/decoder/generator/f0_upsamp/Resize_output_0"
KOKORO_SOURCE = "/decoder/decoder/generator/Concat_3_output_0"


def download(repository: str, file: str) -> Path:
    import huggingface_hub

    return Path(huggingface_hub.hf_hub_download(repository, file))


class Suite:
    def __init__(self, options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
        self.options, self.kerntune, self.folder = options, kerntune, folder
        self.package, self.rng = import_package(kerntune, folder), np.random.default_rng(0)
        self.page = Results(kerntune, folder, LEGEND, **{"ONNX Runtime": onnxruntime.__version__})

    def engines(self, name: str, path: Path, words: list[Argument], tunes: bool) -> tuple[Any, Any]:
        threads = self.options.threads
        log, artifact = self.folder / f"{name}-t{threads}.db", self.folder / f"{name}.ktm"
        setting = [path, *words, "--db", log, "--no-packs", "--threads", threads]
        if tunes and not (self.options.reuse_log and log.exists()):
            remove_log(log)
            typical = ["--typical", TYPICAL[name]] if name in TYPICAL else []
            tune = [self.kerntune.program, "tune", *setting, *typical]
            execute_json([*tune, "--time", self.options.time])
        execute([self.kerntune.program, "compile", *setting, "-o", artifact])
        return self.package.load(artifact).context(), open_session(path, threads)

    def compare(
        self, title: str, engines: tuple[Any, Any], stream: list[Inputs], is_timed: bool = True
    ) -> None:
        own, peer = engines
        error = 0.0
        for request in stream:
            outputs, expected = [*own.run(request).values()], peer.run(None, request)
            if [x.shape for x in outputs] != [x.shape for x in expected]:
                raise BenchError(f"{title} gives {[x.shape for x in outputs]}, which is wrong")
            error = max(error, worst_error(outputs, expected) if expected[0].size else 0)
        if error > TOLERANCE:
            raise BenchError(f"{title} has an error of {error:.1e}")
        row = {"Model": title, "ONNX Runtime": "-", "Kerntune": "-", "Over ORT": "-"}
        if is_timed:
            runs = {"ONNX Runtime": lambda request: peer.run(None, request), "Kerntune": own.run}
            times = time_streams(runs, stream, self.options.rounds)
            row |= {engine: f"{x.median_ms:.1f}" for engine, x in times.items()}
            row["Over ORT"] = f"{times['ONNX Runtime'].over(times['Kerntune']):.2f}x"
        self.page.add(row | {"Error": f"{error:.0e}"})

    def piper(self) -> None:
        stream = []
        for length in (5, 21, 43, 87, 151, 301):
            phonemes = np.zeros((1, length), np.int64)
            phonemes[0, 1::2] = self.rng.integers(14, 60, length // 2)
            phonemes[0, [0, -1]] = 1, 2
            scales = np.array([0, 1, 0], np.float32)
            stream.append(
                {"input": phonemes, "input_lengths": np.array([length]), "scales": scales}
            )
        words: list[Argument] = ["--dim", "batch_size=1", "--dim", "phonemes=1..512"]
        engines = self.engines("piper", download(*PIPER), words, True)
        self.compare("Piper, 5 to 301 phonemes", engines, stream)

    def kokoro(self) -> None:
        tokens = np.pad(self.rng.integers(43, 70, (1, 28)), ((0, 0), (1, 1)))
        style = self.rng.normal(0, 0.1, (1, 256)).astype(np.float32)
        request: Inputs = {"input_ids": tokens, "style": style, "speed": np.ones(1, np.float32)}
        model, path = onnx.load(download(*KOKORO)), self.folder / "kokoro.onnx"
        words: list[Argument] = ["--dim", "sequence_length=3..512"]

        def keep(*names: str) -> None:
            del model.graph.output[:]
            model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
            onnx.save(model, path)

        keep(KOKORO_SOURCE)
        source = open_session(path, self.options.threads).run(None, request)[0]
        keep(KOKORO_PITCH)
        self.compare("Kokoro's pitch", self.engines("kokoro", path, words, False), [request], False)
        for node in model.graph.node:
            node.input[:] = ["source" if name == KOKORO_SOURCE else name for name in node.input]
        port = onnx.helper.make_tensor_value_info("source", onnx.TensorProto.FLOAT, source.shape)
        model.graph.input.append(port)
        keep("waveform")
        engines = self.engines("kokoro", path, words, False)
        self.compare("Kokoro's sound, untuned", engines, [request | {"source": source}])

    def detector(self) -> None:
        from bench.models.pipelines import MOST_BOXES, export_detector

        path = self.folder / "detector.onnx"
        image = export_detector(path)
        engines = self.engines("detector", path, [], True)

        def request(threshold: float) -> Inputs:
            return {"image": image, "threshold": np.array(threshold, np.float32)}

        scores = engines[1].run(None, request(0))[1]
        for count, threshold in ((0, 1), (1, scores[:2].mean()), (MOST_BOXES, scores[-1] * 0.98)):
            if len(engines[1].run(None, request(threshold))[1]) != count:
                raise BenchError(f"the detector's threshold does not give {count} boxes")
            self.compare(f"Detector, {count} found", engines, [request(threshold)] * 10)

    def recogniser(self) -> None:
        from bench.models.pipelines import LINE_HEIGHT, export_recogniser

        path = self.folder / "recogniser.onnx"
        export_recogniser(path)
        stream: list[Inputs] = [
            {"image": self.rng.standard_normal((1, 1, LINE_HEIGHT, width), np.float32)}
            for width in (4, 37, 100, 255, 640, 2048)
        ]
        engines = self.engines("recogniser", path, ["--dim", "width=4..2048"], True)
        self.compare("Recogniser, 4 to 2,048 wide", engines, stream)


TYPICAL = {"piper": "phonemes=100", "recogniser": "width=512"}
CASES: dict[str, Callable[[Suite], None]] = {
    case.__name__: case for case in (Suite.piper, Suite.kokoro, Suite.detector, Suite.recogniser)
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    models = name_list("model", CASES)
    add("--models", type=models, default=",".join(CASES), help="default: %(default)s")
    add("--threads", type=positive, default=usable_cores(), help="default: %(default)s")
    add("--time", default="1m", help="to tune each (default: %(default)s)")
    add("--rounds", type=positive, default=5, help="turns of each engine (default: %(default)s)")
    add("--reuse-log", action="store_true", help="compile from the last run's logs, if it has any")


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    suite = Suite(options, kerntune, folder)
    for name in options.models:
        CASES[name](suite)
    suite.page.show()
