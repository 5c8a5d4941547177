"""ONNX Runtime on the CPU, set up for its lowest latency."""

import numpy as np
import onnxruntime

from bench.models.networks import Model
from bench.support.accuracy import Tensor
from bench.support.timing import time_calls


class OnnxRuntime:
    name = "ONNX Runtime"
    version: str = onnxruntime.__version__

    def __init__(
        self, model: Model, threads: int, optimised: bool = True, length: int | None = None
    ) -> None:
        """With a `length`, the samples are repeated along their last axis to have it."""
        # The pool keeps its default of spinning between runs, which is its fastest setting.
        # `timing.alternate` waits for it to fall asleep before another engine's turn.
        options = onnxruntime.SessionOptions()
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = (
            levels.ORT_ENABLE_ALL if optimised else levels.ORT_DISABLE_ALL
        )
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(
            str(model.path), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = {
            name: np.resize(x, (*x.shape[:-1], length)) if length else x
            for name, x in model.load_inputs().items()
        }
        self.outputs: list[Tensor] = self._session.run(None, self._inputs)

        # With both ends bound to buffers, a timed run neither copies nor allocates them.
        self._binding = self._session.io_binding()
        for name, tensor in self._inputs.items():
            self._binding.bind_cpu_input(name, tensor)
        self._buffers = [onnxruntime.OrtValue.ortvalue_from_numpy(t.copy()) for t in self.outputs]
        for output, buffer in zip(self._session.get_outputs(), self._buffers, strict=True):
            self._binding.bind_ortvalue_output(output.name, buffer)

    def median_ms(self, runs: int) -> float:
        return time_calls(lambda: self._session.run_with_iobinding(self._binding), runs)
