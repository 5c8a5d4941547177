"""CLBlast's matrix product, on the OpenCL device that Kerntune numbers 0."""

import ctypes
from ctypes import byref, c_float, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from bench.support.accuracy import Tensor
from bench.support.errors import BenchError
from bench.support.timing import time_calls

GPU, ALL_DEVICES = 1 << 2, 0xFFFFFFFF
COPY_HOST_POINTER = 1 << 5
ROW_MAJOR, NO_TRANSPOSE = 101, 111
MOST_PLATFORMS = 32
# Products are queued back to back, so that the host's wait is not counted against each.
QUEUED = 4


def check(result: int, action: str) -> None:
    if result:
        raise BenchError(f"{action} failed with OpenCL error {result}")


class ClBlast:
    name = "CLBlast"

    def __init__(self, a: Tensor, b: Tensor) -> None:
        self._cl = ctypes.CDLL("libOpenCL.so.1")
        self._blast = ctypes.CDLL("libclblast.so.1")
        device = self._first_device()
        context = self._create("clCreateContext", None, 1, byref(device), None, None)
        self._queue = self._create("clCreateCommandQueue", context, device, c_uint64(0))
        product = np.zeros((a.shape[0], b.shape[1]), np.float32)
        self._sizes = [c_size_t(size) for size in (*product.shape, a.shape[1])]
        self._matrices = [self._upload(context, matrix) for matrix in (a, b, product)]
        self._multiply(1)
        buffer, start, _ = self._matrices[2]
        where = (start, c_size_t(product.nbytes), c_void_p(product.ctypes.data))
        result = self._cl.clEnqueueReadBuffer(self._queue, buffer, 1, *where, 0, None, None)
        check(result, "reading the product")
        self.outputs: list[Tensor] = [product]

    def _first_device(self) -> c_void_p:
        platforms, count, device = (c_void_p * MOST_PLATFORMS)(), c_uint(), c_void_p()
        check(self._cl.clGetPlatformIDs(MOST_PLATFORMS, platforms, byref(count)), "listing devices")
        for kind in (GPU, ALL_DEVICES):
            for platform in map(c_void_p, platforms[: count.value]):
                if not self._cl.clGetDeviceIDs(platform, c_uint64(kind), 1, byref(device), None):
                    return device
        raise BenchError("there is no OpenCL device; see kerntune devices")

    def _create(self, name: str, *arguments: Any) -> c_void_p:
        function, result = getattr(self._cl, name), ctypes.c_int()
        function.restype = c_void_p
        created = c_void_p(function(*arguments, byref(result)))
        check(result.value, name)
        return created

    def _upload(self, context: c_void_p, matrix: Tensor) -> tuple[c_void_p, c_size_t, c_size_t]:
        """The buffer, the offset and the row length, as CLBlast takes a matrix."""
        contents = (c_size_t(matrix.nbytes), c_void_p(matrix.ctypes.data))
        buffer = self._create("clCreateBuffer", context, c_uint64(COPY_HOST_POINTER), *contents)
        return buffer, c_size_t(0), c_size_t(matrix.shape[1])

    def _multiply(self, times: int) -> None:
        a, b, c = self._matrices
        form = (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, *self._sizes)
        for _ in range(times):
            result = self._blast.CLBlastSgemm(
                *form, c_float(1), *a, *b, c_float(0), *c, byref(self._queue), None
            )
            check(result, "CLBlastSgemm")
        check(self._cl.clFinish(self._queue), "clFinish")

    def median_ms(self, runs: int) -> float:
        return time_calls(lambda: self._multiply(QUEUED), -(-runs // QUEUED)) / QUEUED
