"""Loading a compiled model, and running it."""

import ctypes
import itertools
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerntune._errors import Code, error
from kerntune._library import FilePath, check, decode, encode, runtime


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def list_ports(port: Callable[[int, int], Any], model: int) -> tuple[TensorInfo, ...]:
    found = itertools.takewhile(bool, (port(model, index) for index in itertools.count()))
    return tuple(
        TensorInfo(
            decode(raw.name),
            np.dtype(decode(runtime.kt_dtype_name(raw.dtype))),
            tuple(raw.shape.dims[: raw.shape.rank]),
        )
        for raw in (pointer.contents for pointer in found)
    )


def as_array(info: TensorInfo, value: object) -> NDArray[Any]:
    """Copies only what is not already row-major, aligned and in this machine's byte order."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        try:
            array = np.from_dlpack(value)
        except (BufferError, RuntimeError) as cause:
            message = f"cannot use the tensor for '{info.name}' ({cause}); give one in host memory"
            raise error(Code.INVALID, message) from cause
    else:
        message = f"'{info.name}' is a {type(value).__name__}; give a NumPy or DLPack array"
        raise error(Code.INVALID, message)
    if array.shape != info.shape or array.dtype.newbyteorder("=") != info.dtype:
        raise error(
            Code.INVALID,
            f"'{info.name}' is {array.dtype} of shape {array.shape}, "
            f"but the model takes {info.dtype} of shape {info.shape}",
        )
    return np.require(array, info.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def release(model: int, contexts: list[int]) -> None:
    for context in contexts:
        runtime.kt_context_free(context)
    runtime.kt_model_free(model)


class Model:
    """What `load` gives. Any number of threads may run it at once, and they share its weights."""

    def __init__(self, source: FilePath | bytes, device: str | None, threads: int | None) -> None:
        handle, name = ctypes.c_void_p(), encode(device) if device else None
        if isinstance(source, bytes):
            check(runtime.kt_model_load_memory(source, len(source), name, handle))
        else:
            check(runtime.kt_model_load_file(encode(source), name, handle))
        self._handle = handle.value or 0
        self._contexts: list[int] = []
        # Not at exit, when a daemon thread may still be running the model.
        weakref.finalize(self, release, self._handle, self._contexts).atexit = False
        self.inputs = list_ports(runtime.kt_model_input, self._handle)
        self.outputs = list_ports(runtime.kt_model_output, self._handle)
        self._names = {info.name for info in self.inputs}
        self._idle = [self._new_context(threads or 0)]
        self.threads: int = runtime.kt_context_threads(self._idle[0])

    def _new_context(self, threads: int) -> int:
        context = ctypes.c_void_p()
        check(runtime.kt_context_create(self._handle, context))
        self._contexts.append(context.value or 0)
        check(runtime.kt_context_set_threads(context, threads))
        return context.value or 0

    def run(self, inputs: Mapping[str, object]) -> dict[str, NDArray[Any]]:
        """Takes NumPy or DLPack arrays by name. Gives new arrays by name, in the graph's order."""
        if inputs.keys() != self._names:
            wanted = [info.name for info in self.inputs]
            raise error(Code.INVALID, f"the model's inputs are {wanted}, not {list(inputs)}")
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context(self.threads)
        try:
            return self._run(context, inputs)
        finally:
            self._idle.append(context)

    def _run(self, context: int, inputs: Mapping[str, object]) -> dict[str, NDArray[Any]]:
        bound = []  # Keeps each array alive until the run has ended.
        for index, info in enumerate(self.inputs):
            x = inputs[info.name]
            if not (
                type(x) is np.ndarray
                and x.shape == info.shape
                and x.dtype == info.dtype
                and x.flags.c_contiguous
                and x.flags.aligned
            ):
                x = as_array(info, x)
            bound.append(x)
            check(runtime.kt_context_bind_input(context, index, x.ctypes.data, x.nbytes))
        outputs = {}
        for index, info in enumerate(self.outputs):
            y = outputs[info.name] = np.empty(info.shape, info.dtype)
            bound.append(y)
            check(runtime.kt_context_bind_output(context, index, y.ctypes.data, y.nbytes))
        check(runtime.kt_context_run(context))
        return outputs


def load(
    source: FilePath | bytes, *, device: str | None = None, threads: int | None = None
) -> Model:
    """Loads a .ktm file, or its bytes. It holds native code: trust it as you would a library.

    `device` is "cpu", "cuda:N" or "opencl:N"; by default, the first of the kind compiled for.
    """
    return Model(source, device, threads)
