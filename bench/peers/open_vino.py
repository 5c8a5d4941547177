"""OpenVINO on the CPU, set up for its lowest latency without lowering float32 to 16 bits."""

import importlib
import importlib.metadata
import sys

from bench.models.networks import Model
from bench.support.accuracy import Tensor
from bench.support.timing import time_calls


class OpenVino:
    name = "OpenVINO"
    version = importlib.metadata.version("openvino")

    def __init__(self, model: Model, threads: int) -> None:
        # Importing the model converter reports usage to its maker, and nothing here needs it.
        sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
        openvino = importlib.import_module("openvino")
        core = openvino.Core()
        inputs = model.load_inputs()
        network = core.read_model(model.path)
        network.reshape({name: list(tensor.shape) for name, tensor in inputs.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
        }
        self._request = core.compile_model(network, "CPU", settings).create_infer_request()
        self.outputs: list[Tensor] = list(self._request.infer(inputs).values())

    def median_ms(self, runs: int) -> float:
        # The inputs stay in the request from the first run, and the outputs are not copied.
        return time_calls(lambda: self._request.infer(share_outputs=True), runs)
