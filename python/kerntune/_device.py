"""Tensors in a CUDA GPU's memory, which come and go by DLPack."""

import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from kerntune._errors import Code, error
from kerntune._library import RawManagedTensor, RawTensor, runtime

CUDA, CUDA_MANAGED = 2, 13
LEGACY_STREAM = 1  # DLPack's number for the stream that CUDA's own calls name 0.
CAPSULE = b"dltensor"

# Prototypes of their own, since other modules set the types of `ctypes.pythonapi`'s functions.
pointer_in = ctypes.PYFUNCTYPE(ctypes.POINTER(RawTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


def is_on_gpu(value: object) -> bool:
    device = getattr(value, "__dlpack_device__", None)
    return device is not None and device()[0] in (CUDA, CUDA_MANAGED)


def stream_handle(stream: object) -> int:
    """Of a handle, or a stream of PyTorch or CuPy. None is the legacy default stream."""
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if handle is None or isinstance(handle, int):
        return handle or LEGACY_STREAM
    message = f"the stream is a {type(stream).__name__}; give its handle, as an int"
    raise error(Code.INVALID, message)


class Borrowed:
    """A caller's tensor, made ready for work on `stream`. It stays alive as long as this does."""

    def __init__(self, name: str, value: Any, stream: int) -> None:
        try:
            self._capsule = value.__dlpack__(stream=stream)
        except (BufferError, RuntimeError) as cause:
            raise error(Code.INVALID, f"cannot use the tensor for '{name}': {cause}") from cause
        self.raw: RawTensor = pointer_in(self._capsule, CAPSULE).contents

    def overlaps(self, other: "Borrowed") -> bool:
        own, theirs = self._addresses(), other._addresses()
        return max(own.start, theirs.start) < min(own.stop, theirs.stop)

    def _addresses(self) -> range:
        first = (self.raw.data or 0) + self.raw.byte_offset
        return range(first, first + math.prod(self.raw.shape[: self.raw.ndim]) * self.raw.bits // 8)


class DeviceTensor:
    """An output on the GPU. `torch.from_dlpack` and its like take it without a copy."""

    def __init__(
        self, managed: RawManagedTensor, dtype: np.dtype[Any], stream: int, wait: Callable[[], None]
    ) -> None:
        self._managed, self._stream, self._wait = managed, stream, wait
        weakref.finalize(self, managed.deleter, ctypes.addressof(managed)).atexit = False
        self.dtype = dtype
        self.shape: tuple[int, ...] = tuple(managed.tensor.shape[: managed.tensor.ndim])

    def _shrink(self, shape: tuple[int, ...]) -> None:
        """To the shape that a run found, whose elements lie at the start of the memory."""
        self.shape = shape
        for axis, extent in enumerate(shape):
            self._managed.tensor.shape[axis] = extent
            if self._managed.tensor.strides:
                self._managed.tensor.strides[axis] = math.prod(shape[axis + 1 :])

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._managed.tensor.device_id

    def __dlpack__(self, *, stream: int | None = None, **options: object) -> object:
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("the tensor can only be used where it is; copy it afterwards")
        if (stream or LEGACY_STREAM) not in (self._stream, -1):
            self._wait()
        runtime.kt_dlpack_retain(self._managed)
        return new_capsule(ctypes.addressof(self._managed), CAPSULE, None)

    def __repr__(self) -> str:
        return f"DeviceTensor({self.dtype}, {self.shape}, cuda:{self._managed.tensor.device_id})"
