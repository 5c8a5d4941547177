"""The `attention` suite: attention alone, over long sequences, against the FMA peak."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from bench.models.networks import Model
from bench.peers.onnx_runtime import OnnxRuntime
from bench.support.accuracy import TOLERANCE, worst_error
from bench.support.command import Kerntune
from bench.support.errors import BenchError
from bench.support.options import positive, thread_list
from bench.support.results import Results, Row
from bench.support.timing import Timer, alternate

HEADS, WIDTH, ROUNDS = 8, 64, 7
LEGEND = f"""\
{HEADS} heads, {WIDTH} wide; times in ms, over {ROUNDS} rounds. The share of the FMA peak counts the
two products alone. Memory is what a run adds at its peak, with its inputs and output. The error is
relative L2 against ONNX Runtime, the worse of plain and causal."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tokens", type=positive, nargs="+", default=[1024, 4096], help="default: %(default)s")
    add("--threads", type=thread_list, default="1,all", help="default: %(default)s")
    add("--time", default="20s", help="to tune a case (default: %(default)s)")


def write_attention(folder: Path, tokens: int, is_causal: bool) -> Model:
    name, shape = "causal" if is_causal else "plain", (1, HEADS, tokens, WIDTH)
    model = Model(name, folder / f"{name}.onnx", {x: folder / f"{x}.npy" for x in "qkv"})
    *inputs, output = (
        helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, shape) for port in "qkvy"
    )
    node = helper.make_node("Attention", [*"qkv"], ["y"], is_causal=int(is_causal))
    graph = helper.make_graph([node], name, inputs, [output])
    opsets = [helper.make_opsetid("", 23)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), model.path)
    random = np.random.default_rng(0)
    for path in model.inputs.values():
        np.save(path, random.standard_normal(shape, np.float32))
    return model


def measure(kerntune: Kerntune, folder: Path, tokens: int, threads: int, time: str) -> Row:
    timers: dict[str, Timer] = {}
    error = 0.0
    for is_causal in (True, False):
        model = write_attention(folder, tokens, is_causal)
        artifact = model.path.with_suffix(".ktm")
        kerntune.tune_from_empty_log(model, artifact, threads, "--time", time)
        peer = OnnxRuntime(model, threads)
        error = max(error, worst_error(kerntune.run(model, artifact), peer.outputs))
        timers[model.name] = partial(kerntune.median_ms, model, artifact, threads)
    if error > TOLERANCE:
        raise BenchError(f"attention over {tokens} tokens has a relative error of {error:.1e}")
    flops = 4 * HEADS * WIDTH * tokens**2
    timers[peer.name] = peer.median_ms
    timers["peak"] = lambda _: (
        flops / kerntune.bench(artifact, "--profile", "--runs", 1)["peak_gflops"] / 1e6
    )
    times = alternate(timers, ROUNDS, turn_ms=150)
    idle = kerntune.run_with_peak_memory("devices", "--target", "host")[1]
    megabytes = kerntune.run_with_peak_memory("bench", artifact, "--runs", 1)[1] - idle
    return {
        peer.name: str(times[peer.name]),
        "Kerntune": str(times["plain"]),
        "Of the peak": f"{times['peak'].over(times['plain']):.0%}",
        "Causal takes": f"{times['causal'].over(times['plain']):.2f}",
        "Memory, MB": f"{megabytes:.0f}",
        "Error": f"{error:.0e}",
    }


def run(options: argparse.Namespace, kerntune: Kerntune, folder: Path) -> None:
    page = Results(kerntune, folder, LEGEND, **{OnnxRuntime.name: OnnxRuntime.version})
    for threads in options.threads:
        for tokens in options.tokens:
            row = measure(kerntune, folder, tokens, threads, options.time)
            page.add({"Tokens": str(tokens), "Threads": str(threads), **row})
    page.show()
