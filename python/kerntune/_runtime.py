"""Loading a compiled model, and running it."""

import ctypes
import itertools
import math
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerntune._device import Borrowed, DeviceTensor, is_on_gpu, stream_handle
from kerntune._errors import Code, error
from kerntune._library import MANAGED, FilePath, RawShape, check, decode, encode, runtime

Arrays = dict[str, Any]  # NumPy arrays, or tensors on the GPU.
Bound = NDArray[Any] | Borrowed


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # With ranges, the greatest.
    least_shape: tuple[int, ...] | None = None  # None if the shape is fixed.
    # With ranges, the name of the dimension that each axis is, or None.
    dimensions: tuple[str | None, ...] = field(default=(), repr=False)
    depends_on_data: bool = field(default=False, repr=False)  # Only a run tells its shape.


def as_tuple(shape: RawShape) -> tuple[int, ...]:
    return tuple(shape.dims[: shape.rank])


def describe(raw: Any) -> TensorInfo:
    name, dtype = decode(raw.name), np.dtype(decode(runtime.kt_dtype_name(raw.dtype)))
    shape, least = as_tuple(raw.shape), as_tuple(raw.least)
    if least == shape:
        return TensorInfo(name, dtype, shape)
    names = tuple(text and decode(text) for text in raw.dimensions[: len(shape)])
    return TensorInfo(name, dtype, shape, least, names, raw.depends_on_data)


def list_ports(port: Callable[[int, int], Any], model: int) -> tuple[TensorInfo, ...]:
    found = itertools.takewhile(bool, (port(model, index) for index in itertools.count()))
    return tuple(describe(pointer.contents) for pointer in found)


def view(name: str, value: object) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        message = f"'{name}' is a {type(value).__name__}; give a NumPy or DLPack array"
        raise error(Code.INVALID, message)
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as cause:
        message = f"cannot use the tensor for '{name}' ({cause}); give one in host memory"
        raise error(Code.INVALID, message) from cause


def as_input(info: TensorInfo, value: object) -> NDArray[Any]:
    """Copies only what is not already row-major, aligned and in this machine's byte order."""
    array = value if type(value) is np.ndarray else view(info.name, value)
    fits = array.ndim == len(info.shape) if info.least_shape else array.shape == info.shape
    if fits and array.dtype == info.dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if not fits or array.dtype.newbyteorder("=") != info.dtype:
        least = f"{info.least_shape} to " if info.least_shape else ""
        raise error(
            Code.INVALID,
            f"'{info.name}' is {array.dtype} of shape {array.shape}, "
            f"but the model takes {info.dtype} of shape {least}{info.shape}",
        )
    return np.require(array, info.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def as_output(info: TensorInfo, shape: tuple[int, ...], value: object) -> NDArray[Any]:
    """Never copies. An output with ranges may take the start of a larger array."""
    array = view(info.name, value)
    if array.dtype != info.dtype or (array.shape != shape and not info.least_shape):
        raise error(
            Code.INVALID,
            f"out['{info.name}'] is {array.dtype} of shape {array.shape}, "
            f"but the model gives {info.dtype} of shape {shape}",
        )
    if not (array.flags.c_contiguous and array.flags.aligned and array.flags.writeable):
        message = f"out['{info.name}'] is strided, unaligned or read-only; give a new array"
        raise error(Code.INVALID, message)
    if array.shape == shape or info.depends_on_data:
        return array
    size = int(np.prod(shape))
    if array.size < size:
        message = f"out['{info.name}'] has {array.size} elements, but these inputs give {shape}"
        raise error(Code.INVALID, message)
    return array.reshape(-1)[:size].reshape(shape)


class Weights:
    """A `kt_model`, which each of its contexts keeps alive."""

    def __init__(self, source: FilePath | bytes, device: str | None) -> None:
        handle, name = ctypes.c_void_p(), encode(device) if device else None
        if isinstance(source, bytes):
            check(runtime.kt_model_load_memory(source, len(source), name, handle))
        else:
            check(runtime.kt_model_load_file(encode(source), name, handle))
        self.handle = handle.value or 0
        # Not at exit, when a daemon thread may still be running the model.
        weakref.finalize(self, runtime.kt_model_free, self.handle).atexit = False
        self.inputs = list_ports(runtime.kt_model_input, self.handle)
        self.outputs = list_ports(runtime.kt_model_output, self.handle)
        self.is_for_cuda: bool = runtime.kt_model_backend(self.handle) == b"cuda"


def overlap(a: Bound, b: Bound) -> bool:
    if isinstance(a, Borrowed):
        return isinstance(b, Borrowed) and a.overlaps(b)
    return not isinstance(b, Borrowed) and np.may_share_memory(a, b)


def free_context(context: int, _kept_alive: Weights) -> None:
    runtime.kt_context_free(context)


class Context:
    """What `Model.context` gives: the memory of one inference at a time, and the model's states.

    Threads that each have their own run side by side.
    """

    def __init__(self, weights: Weights, threads: int) -> None:
        handle = ctypes.c_void_p()
        check(runtime.kt_context_create(weights.handle, handle))
        self._handle = handle.value or 0
        weakref.finalize(self, free_context, self._handle, weights).atexit = False
        check(runtime.kt_context_set_threads(self._handle, threads))
        self.threads: int = runtime.kt_context_threads(self._handle)
        self._inputs, self._outputs = weights.inputs, weights.outputs
        self._names = {info.name for info in weights.inputs}
        self._output_names = {info.name for info in weights.outputs}
        self._is_for_cuda = weights.is_for_cuda
        self._found = [i for i, info in enumerate(weights.outputs) if info.depends_on_data]
        self._has_open_loop: bool = runtime.kt_model_has_open_loop(weights.handle)
        self._threads: dict[int, ThreadPoolExecutor] = {}  # By process, since a fork keeps none.
        self._lock = threading.RLock()
        self._started: list[Bound] = []  # What the latest run may still be using.

    def run(
        self,
        inputs: Mapping[str, object],
        out: Mapping[str, object] | None = None,
        *,
        stream: object = None,
    ) -> Arrays:
        """As `Model.run`, but each run starts from the states that the last one left."""
        with self._lock:
            _kept_alive, outputs = self._bind(inputs, out or {}, stream)
            self._call(runtime.kt_context_run, outputs, out or {})
        return outputs

    def start(
        self,
        inputs: Mapping[str, object],
        out: Mapping[str, object] | None = None,
        *,
        stream: object = None,
    ) -> Arrays:
        """As `run`, but if all the tensors are on the GPU and there are no states, it returns once
        the run is queued on `stream`."""
        with self._lock:
            self._started, outputs = self._bind(inputs, out or {}, stream)
            self._call(runtime.kt_context_start, outputs, out or {})
        return outputs

    def interrupt(self) -> None:
        """Ends the run under way, or else the next, when it next repeats a loop."""
        runtime.kt_context_interrupt(self._handle)

    def wait(self) -> None:
        """Waits for the runs that were started, and raises if an index was out of range in one."""
        with self._lock:
            check(runtime.kt_context_wait(self._handle))
            self._started = []

    def reset(self) -> None:
        """Makes the states what they were at first: empty, or zero."""
        with self._lock:
            runtime.kt_context_reset(self._handle)

    def _call(self, run: Callable[[int], int], outputs: Arrays, out: Mapping[str, object]) -> None:
        check(self._call_interruptibly(run) if self._has_open_loop else run(self._handle))
        for index in self._found:
            name, shape = self._outputs[index].name, self._output_shape(index)
            y = outputs[name]
            if isinstance(y, DeviceTensor):
                y._shrink(shape)
            elif isinstance(y, np.ndarray):
                y = y.reshape(-1)[: math.prod(shape)].reshape(shape)
                outputs[name] = y if name in out else y.copy()

    def _call_interruptibly(self, run: Callable[[int], int]) -> int:
        """Python raises KeyboardInterrupt only in a thread that is not within a call of C."""
        if os.getpid() not in self._threads:
            self._threads[os.getpid()] = ThreadPoolExecutor(1, "kerntune")
        future = self._threads[os.getpid()].submit(run, self._handle)
        try:
            while not future.done():
                wait([future], 0.1)  # A signal that another thread takes would not end the wait.
            return future.result()
        except BaseException:
            self.interrupt()
            wait([future])
            runtime.kt_status_free(future.result())
            raise

    def _bind(
        self, inputs: Mapping[str, object], out: Mapping[str, object], stream: object
    ) -> tuple[list[Bound], Arrays]:
        if inputs.keys() != self._names:
            wanted = [info.name for info in self._inputs]
            raise error(Code.INVALID, f"the model's inputs are {wanted}, not {list(inputs)}")
        if not out.keys() <= self._output_names:
            wanted = [info.name for info in self._outputs]
            raise error(Code.INVALID, f"the model's outputs are {wanted}, not {list(out)}")
        gives_to_gpu = self._is_for_cuda and any(map(is_on_gpu, inputs.values()))
        handle = 0
        if (
            gives_to_gpu
            or stream is not None
            or (self._is_for_cuda and any(map(is_on_gpu, out.values())))
        ):
            handle = stream_handle(stream)
            check(runtime.kt_context_set_stream(self._handle, handle))
        bound = [self._bind_input(i, inputs[x.name], handle) for i, x in enumerate(self._inputs)]
        outputs: Arrays = {}
        for index, info in enumerate(self._outputs):
            if info.name in out:
                outputs[info.name] = self._bind_given(index, out[info.name], handle, bound)
            elif gives_to_gpu:
                outputs[info.name] = self._bind_new_on_gpu(index, handle)
            else:
                y = outputs[info.name] = np.empty(self._output_shape(index), info.dtype)
                check(runtime.kt_context_bind_output(self._handle, index, y.ctypes.data, y.nbytes))
        return bound, outputs

    def _bind_input(self, index: int, value: object, stream: int) -> Bound:
        info = self._inputs[index]
        if stream and is_on_gpu(value):
            borrowed = Borrowed(info.name, value, stream)
            check(runtime.kt_context_bind_input_dlpack(self._handle, index, borrowed.raw))
            return borrowed
        x = as_input(info, value)
        if info.least_shape:
            shape = RawShape(x.ndim, x.shape)
            check(runtime.kt_context_bind_input_shaped(self._handle, index, x.ctypes.data, shape))
        else:
            check(runtime.kt_context_bind_input(self._handle, index, x.ctypes.data, x.nbytes))
        return x

    def _output_shape(self, index: int) -> tuple[int, ...]:
        if not self._outputs[index].least_shape:
            return self._outputs[index].shape
        shape = RawShape()
        check(runtime.kt_context_output_shape(self._handle, index, shape))
        return as_tuple(shape)

    def _bind_given(self, index: int, value: object, stream: int, bound: list[Bound]) -> object:
        info = self._outputs[index]
        y: Bound
        if stream and is_on_gpu(value):
            y = Borrowed(info.name, value, stream)
            check(runtime.kt_context_bind_output_dlpack(self._handle, index, y.raw))
        else:
            value = y = as_output(info, self._output_shape(index), value)
            check(runtime.kt_context_bind_output(self._handle, index, y.ctypes.data, y.nbytes))
        if any(overlap(y, other) for other in bound):
            message = f"out['{info.name}'] overlaps an input or another output; give it "
            raise error(Code.INVALID, message + "memory of its own")
        bound.append(y)
        return value

    def _bind_new_on_gpu(self, index: int, stream: int) -> DeviceTensor:
        managed = MANAGED()
        check(runtime.kt_context_allocate_output(self._handle, index, managed))
        y = DeviceTensor(managed.contents, self._outputs[index].dtype, stream, self.wait)
        check(runtime.kt_context_bind_output_dlpack(self._handle, index, managed.contents.tensor))
        return y


class Model:
    """What `load` gives. Any number of threads may run it at once, and they share its weights."""

    def __init__(self, source: FilePath | bytes, device: str | None, threads: int | None) -> None:
        self._weights = Weights(source, device)
        self.inputs, self.outputs = self._weights.inputs, self._weights.outputs
        self._idle = [Context(self._weights, threads or 0)]
        self.threads = self._idle[0].threads

    def context(self, *, threads: int | None = None) -> Context:
        """A context of the caller's own, which keeps the states from run to run."""
        return Context(self._weights, threads or self.threads)

    def run(
        self,
        inputs: Mapping[str, object],
        out: Mapping[str, object] | None = None,
        *,
        stream: object = None,
    ) -> Arrays:
        """Takes NumPy or DLPack arrays by name. Gives arrays by name, in the graph's order.

        Those that `out` names are written in place, and the others are new. States start afresh.
        A CUDA model uses tensors on the GPU where they are, after the work that is on `stream`. If
        an input is there, so are the new outputs.
        """
        try:
            context = self._idle.pop()
        except IndexError:
            context = self.context()
        try:
            context.reset()
            return context.run(inputs, out, stream=stream)
        finally:
            self._idle.append(context)


def load(
    source: FilePath | bytes, *, device: str | None = None, threads: int | None = None
) -> Model:
    """Loads a .ktm file, or its bytes. It holds native code: trust it as you would a library.

    `device` is "cpu", "cuda:N" or "opencl:N"; by default, the first of the kind compiled for.
    """
    return Model(source, device, threads)
