"""TVM's MetaSchedule on a layer, in a process of its own.

`python -m bench.peers.metaschedule LAYER FOLDER THREADS` tunes until it is killed, and appends each
candidate's date and time to FOLDER/timeline. With RUNS added, it prints the best one's median.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import te, topi
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule

from bench.models.layers import LAYERS, Layer


def describe(layer: Layer) -> Any:
    """As for Kerntune, the weights are constant, and may be packed in any way beforehand."""
    x, k = te.placeholder(layer.shapes()[0]), layer.kernel
    bias = te.placeholder((layer.outputs,))
    if not k:
        weights = te.placeholder((layer.outputs, layer.inputs))
        y = topi.nn.dense(x, weights)
    elif layer.groups > 1:
        weights = te.placeholder((k, k, layer.inputs, 1))
        y = topi.nn.depthwise_conv2d_nhwc(x, weights, layer.stride, k // 2, 1)
    else:
        weights = te.placeholder((k, k, layer.inputs, layer.outputs))
        y = topi.nn.conv2d_nhwc(x, weights, layer.stride, k // 2, 1)
    function = te.create_prim_func([x, weights, bias, topi.nn.relu(topi.add(y, bias))])
    return function.with_attr("layout_free_buffers", [1])


def tune(function: Any, target: Any, folder: Path) -> None:
    def note(self: Any, scheduler: Any, task: int, candidates: Any, builds: Any, runs: Any) -> None:
        with (folder / "timeline").open("a") as timeline:
            for samples in filter(None, (run.run_secs for run in runs)):
                print(time.time(), 1000 * np.median([float(s) for s in samples]), file=timeline)

    callbacks = meta_schedule.measure_callback
    recorder = derived_object(type("Recorder", (callbacks.PyMeasureCallback,), {"apply": note}))
    meta_schedule.tune_tir(
        function,
        target,
        str(folder),
        max_trials_global=20000,
        measure_callbacks=[*callbacks.MeasureCallback.create("default"), recorder()],
        seed=1,
    )


def median_ms(function: Any, target: Any, folder: Path, runs: int) -> float:
    database = meta_schedule.database.JSONDatabase(work_dir=str(folder))
    best = meta_schedule.tir_integration.compile_tir(database, function, target).mod
    best = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(best)
    ports = meta_schedule.arg_info.ArgInfo.from_prim_func(best["main"])
    random = np.random.default_rng(0)
    arrays = [tvm.runtime.tensor(random.random([*map(int, p.shape)], np.float32)) for p in ports]
    timer = tvm.tirx.build(best, target).time_evaluator("main", tvm.cpu(), number=1, repeat=runs)
    timer(*arrays)
    return 1000 * float(timer(*arrays).median)


def main(layer: str, folder: str, threads: str, runs: str | None = None) -> None:
    processor = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": int(threads)})
    if runs:
        print(median_ms(describe(LAYERS[layer]), target, Path(folder), int(runs)))
    else:
        tune(describe(LAYERS[layer]), target, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
