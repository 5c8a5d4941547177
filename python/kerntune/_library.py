"""The two C libraries, through ctypes, which releases the GIL during each call."""

import ctypes
import os
from ctypes import c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from kerntune._errors import Code, error

NATIVE = Path(__file__).parent / "_native"

FilePath = str | os.PathLike[str]


MAX_RANK = 8


class RawShape(ctypes.Structure):
    _fields_ = (("rank", c_int), ("dims", c_int64 * MAX_RANK))


class RawTensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("shape", RawShape),
        ("bytes", c_size_t),
        ("least", RawShape),
        ("dimensions", c_char_p * MAX_RANK),
        ("depends_on_data", ctypes.c_bool),
    )


class RawTensor(ctypes.Structure):
    """DLTensor, with its device and its type spelled out."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class RawManagedTensor(ctypes.Structure):
    _fields_ = (
        ("tensor", RawTensor),
        ("manager", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
    )


class RawProgress(ctypes.Structure):
    _fields_ = (
        ("seconds", c_double),
        ("seconds_left", c_double),
        ("trials", c_int64),
        ("failed", c_int64),
        ("default_ms", c_double),
        ("estimated_ms", c_double),
        ("label", c_char_p),
    )


MessageHandler = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)
ProgressHandler = ctypes.CFUNCTYPE(None, c_void_p, ctypes.POINTER(RawProgress))

# Each function's result, and then its parameters.
Signatures = dict[str, tuple[Any, ...]]
STATUS = HANDLE = c_void_p
RESULT = ctypes.POINTER(HANDLE)
MANAGED = ctypes.POINTER(RawManagedTensor)

RUNTIME: Signatures = {
    "kt_version": (c_char_p,),
    "kt_dtype_name": (c_char_p, c_int),
    "kt_status_code": (c_int, STATUS),
    "kt_status_message": (c_char_p, STATUS),
    "kt_status_free": (None, STATUS),
    "kt_model_load_file": (STATUS, c_char_p, c_char_p, RESULT),
    "kt_model_load_memory": (STATUS, c_char_p, c_size_t, c_char_p, RESULT),
    "kt_model_free": (None, HANDLE),
    "kt_model_input": (ctypes.POINTER(RawTensorInfo), HANDLE, c_int),
    "kt_model_output": (ctypes.POINTER(RawTensorInfo), HANDLE, c_int),
    "kt_context_create": (STATUS, HANDLE, RESULT),
    "kt_context_free": (None, HANDLE),
    "kt_context_set_threads": (STATUS, HANDLE, c_int),
    "kt_context_threads": (c_int, HANDLE),
    "kt_context_bind_input": (STATUS, HANDLE, c_int, c_void_p, c_size_t),
    "kt_context_bind_output": (STATUS, HANDLE, c_int, c_void_p, c_size_t),
    "kt_context_bind_input_shaped": (STATUS, HANDLE, c_int, c_void_p, ctypes.POINTER(RawShape)),
    "kt_context_interrupt": (None, HANDLE),
    "kt_model_has_open_loop": (ctypes.c_bool, HANDLE),
    "kt_context_output_shape": (STATUS, HANDLE, c_int, ctypes.POINTER(RawShape)),
    "kt_context_run": (STATUS, HANDLE),
    "kt_context_reset": (None, HANDLE),
    "kt_model_backend": (c_char_p, HANDLE),
    "kt_context_bind_input_dlpack": (STATUS, HANDLE, c_int, ctypes.POINTER(RawTensor)),
    "kt_context_bind_output_dlpack": (STATUS, HANDLE, c_int, ctypes.POINTER(RawTensor)),
    "kt_context_allocate_output": (STATUS, HANDLE, c_int, ctypes.POINTER(MANAGED)),
    "kt_dlpack_retain": (None, MANAGED),
    "kt_context_set_stream": (STATUS, HANDLE, c_void_p),
    "kt_context_start": (STATUS, HANDLE),
    "kt_context_wait": (STATUS, HANDLE),
}

COMPILER: Signatures = {
    "kt_job_create": (STATUS, RESULT),
    "kt_job_free": (None, HANDLE),
    "kt_job_set": (STATUS, HANDLE, c_char_p, c_char_p),
    "kt_job_add_model_file": (STATUS, HANDLE, c_char_p),
    "kt_job_add_model_memory": (STATUS, HANDLE, c_char_p, c_size_t, c_char_p),
    "kt_job_on_message": (None, HANDLE, MessageHandler, c_void_p),
    "kt_job_on_progress": (None, HANDLE, ProgressHandler, c_void_p),
    "kt_job_interrupt": (None, HANDLE),
    "kt_job_workloads": (STATUS, HANDLE),
    "kt_job_tune": (STATUS, HANDLE),
    "kt_job_compile": (STATUS, HANDLE, c_char_p),
    "kt_job_configuration": (STATUS, HANDLE),
    "kt_job_result": (c_char_p, HANDLE),
    "kt_job_artifact": (c_void_p, HANDLE, ctypes.POINTER(c_size_t)),
}


def installed(name: str) -> Path:
    if not (NATIVE / name).exists():
        message = f"this installation has no {name}; install Kerntune without KT_RUNTIME_ONLY"
        raise error(Code.UNAVAILABLE, message)
    return NATIVE / name


def open_library(name: str, signatures: Signatures) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(installed(f"lib/libkerntune_{name}.so")))
    except OSError as cause:
        message = f"{cause}; install the system packages that Kerntune's README names"
        raise error(Code.UNAVAILABLE, message) from cause
    for symbol, (result, *parameters) in signatures.items():
        function = getattr(library, symbol)
        function.restype, function.argtypes = result, parameters
    return library


runtime = open_library("runtime", RUNTIME)


@cache
def compiler() -> ctypes.CDLL:
    """Opened on first use, since it brings in LLVM."""
    return open_library("compiler", COMPILER)


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def encode(text: FilePath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise error(Code.INVALID, f"{text!r} holds a zero byte; remove it")
    return encoded


def check(status: int | None) -> None:
    """Raises a failure, and frees it."""
    if status:
        code, message = runtime.kt_status_code(status), runtime.kt_status_message(status)
        runtime.kt_status_free(status)
        raise error(Code(code), decode(message))


def version() -> str:
    return decode(runtime.kt_version())
