"""The `gpu` suite: products and networks on the first OpenCL device, and CUDA's register spills."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.models.networks import NETWORKS, Model, get_model
from bench.models.onnx_writer import save_product
from bench.peers.clblast import ClBlast
from bench.peers.onnx_runtime import OnnxRuntime
from bench.support.accuracy import TOLERANCE, Tensor, worst_error
from bench.support.command import Kerntune, remove_log
from bench.support.errors import BenchError
from bench.support.options import positive
from bench.support.process import Argument, execute_json
from bench.support.results import Results, Row
from bench.support.timing import Timer, alternate

SPILLS = "spills"
DEFAULT_CASES = f"512x512x512,1024x1024x1024,128x1536x384,resnet18,mobilenet_v2,{SPILLS}"
SPILL_NETWORKS = (
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "resnet50_float16",
    "mobilenet_v2_float16",
    "bert_base_float16",
    "resnet50_int8",
    "mobilenet_v2_int8",
    "vit_small_int4",
)
ARCHITECTURES = ("sm_75", "sm_80", "sm_90")
LEGEND = """\
Float32. A time is the median of the rounds ± half their interquartile range, and leaves out
copies to and from the device. Errors are relative L2: of a product against float64, and of a
network against ONNX Runtime. A product is rows x columns x depth."""


def case_list(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    for name in names:
        if name not in (*NETWORKS, SPILLS) and len([*map(positive, name.split("x"))]) != 3:
            raise argparse.ArgumentTypeError(f"'{name}' is not of the form ROWSxCOLUMNSxDEPTH")
    return names


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = f"products, networks, or {SPILLS} (default: %(default)s)"
    add("--cases", type=case_list, default=DEFAULT_CASES, help=kinds)
    add("--product-time", default="1m", help="to tune a product (default: %(default)s)")
    add("--time", default="2m", help="to tune a network (default: %(default)s)")
    add("--rounds", type=positive, default=5, help="turns of each engine (default: %(default)s)")
    add("--reuse-log", action="store_true", help="compile from the last run's logs; do not tune")


@dataclass
class Session:
    options: argparse.Namespace
    kerntune: Kerntune
    folder: Path
    failures: int = 0

    def compile(self, model: Model, log: Path, artifact: Path, target: str = "opencl") -> int:
        """Returns the number of kernels that spill."""
        options: list[Argument] = ["--target", target, "--db", log, "--no-packs"]
        return self.kerntune.compile(model, artifact, *options).spilling_kernels

    def measure(
        self, model: Model, expected: list[Tensor], time: str, peers: dict[str, Timer]
    ) -> Row:
        log = self.folder / f"{model.name}.db"
        notes = {}
        if not self.options.reuse_log:
            remove_log(log)
            options: list[Argument] = ["--target", "opencl", "--db", log, "--no-packs"]
            tuning = self.kerntune.tune(model, *options, "--time", time)
            notes["Trials"] = f"{tuning.trials} in {tuning.seconds:.0f} s"
        elif not log.exists():
            raise BenchError(f"there is no {log} to reuse; run once without --reuse-log")

        timers = dict(peers)
        for variant, source in {"untuned": Path("/dev/null"), "tuned": log}.items():
            artifact = self.folder / f"{model.name}-{variant}.ktm"
            self.compile(model, source, artifact)
            error = worst_error(self.kerntune.run(model, artifact), expected)
            self.failures += error > TOLERANCE
            notes[f"{variant} error"] = f"{error:.1e}"
            timers[variant] = partial(self.kerntune.device_median_ms, artifact)
        timings = alternate(timers, self.options.rounds)
        baseline = next(iter(timings))
        speed = timings[baseline].median_ms / timings["tuned"].median_ms
        return {
            **{f"{engine}, ms": str(timing) for engine, timing in timings.items()},
            f"Against {baseline}": f"{speed:.2f}x",
            **notes,
        }

    def product(self, name: str) -> Row:
        rows, columns, depth = map(int, name.split("x"))
        random = np.random.default_rng(0)
        a, b = (random.standard_normal(s, np.float32) for s in ((rows, depth), (depth, columns)))
        model = Model(
            name, self.folder / "product.onnx", {n: self.folder / f"{n}.npy" for n in "ab"}
        )
        save_product(model.path, rows, columns, depth)
        np.save(model.inputs["a"], a)
        np.save(model.inputs["b"], b)
        expected = [a.astype(np.float64) @ b]
        peer = ClBlast(a, b)
        if worst_error(peer.outputs, expected) > TOLERANCE:
            raise BenchError(f"CLBlast's own answer for {name} is wrong on this device")
        peers: dict[str, Timer] = {peer.name: peer.median_ms}
        return {"Product": name, **self.measure(model, expected, self.options.product_time, peers)}

    def network(self, name: str) -> Row:
        model = get_model(name)
        expected = OnnxRuntime(model, 1).outputs
        return {"Network": name, **self.measure(model, expected, self.options.time, {})}

    def spills(self, name: str) -> Row:
        model, files = get_model(name), (Path("/dev/null"), self.folder / "cuda.ktm")
        row = {"Launches (kernels that spill)": name}
        for arch in ARCHITECTURES:
            spilling = self.compile(model, *files, f"cuda -arch={arch}")
            launches = execute_json([self.kerntune.program, "inspect", files[1]])["launches"]
            self.failures += spilling > 0
            row[arch] = f"{launches} ({spilling})"
        return row

    def rows(self) -> Iterator[Row]:
        for name in self.options.cases:
            print(name, file=sys.stderr)
            if name == SPILLS:
                yield from map(self.spills, SPILL_NETWORKS)
            else:
                yield self.network(name) if name in NETWORKS else self.product(name)


def opencl_device(kerntune: Kerntune) -> str:
    devices = execute_json([kerntune.program, "devices"])["devices"]
    return next((str(d["target"]) for d in devices if d["name"] == "opencl:0"), "none")


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND, Device=opencl_device(kerntune))
    session = Session(options, kerntune, folder)
    for row in session.rows():
        page.add(row)
    page.show()
    if session.failures:
        raise BenchError(f"{session.failures} have an error above {TOLERANCE:.0e}, or spill")
