"""Tunes, compiles and runs ONNX models.

kerntune.tune("model.onnx", time=60)
kerntune.compile("model.onnx", "model.ktm")
outputs = kerntune.load("model.ktm").run({"input": x})
"""

from kerntune._compiler import Compilation, Progress, compile, configuration, tune, workloads
from kerntune._device import DeviceTensor
from kerntune._errors import Code, Error, InvalidError, KerntuneWarning, NotFoundError
from kerntune._library import version as _version
from kerntune._runtime import Context, Model, TensorInfo, load

__version__ = _version()

__all__ = [
    "Code",
    "Compilation",
    "Context",
    "DeviceTensor",
    "Error",
    "InvalidError",
    "KerntuneWarning",
    "Model",
    "NotFoundError",
    "Progress",
    "TensorInfo",
    "compile",
    "configuration",
    "load",
    "tune",
    "workloads",
]
