"""The Python package: tuning, compiling and running."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from bench.models.graph_builder import GraphBuilder

pytestmark = pytest.mark.filterwarnings("error:.*fell back")


@pytest.fixture
def kt(package, tuned, monkeypatch):
    monkeypatch.chdir(tuned.folder)
    return package


def check(model, x=None):
    (y,) = model.run({"x": np.load("x.npy") if x is None else x}).values()
    np.testing.assert_allclose(y, np.load("expected.npy"), atol=1e-5)


def test_strict_is_an_option(kt):
    listing = kt.workloads("network.onnx", db="/dev/null", no_packs=True, strict=True)
    assert "--strict" in listing["unsearched"]["command"]


def test_a_model_in_memory_is_tuned_compiled_and_run(kt):
    model, setting, steps = onnx.load("network.onnx"), {"db": "new.db", "threads": 1}, []
    with pytest.warns(kt.KerntuneWarning, match="fell back|new.db does not exist") as caught:
        kt.compile(model, **setting)
    assert [warning.filename for warning in caught] == [__file__] * 2
    result = kt.tune(model, trials=12, progress=steps.append, **setting)
    assert result["trials"] == steps[-1].trials == 12
    compiled = kt.compile(model, "out.ktm", require_tuned=True, **setting)
    check(compiled.load())
    check(kt.load("out.ktm"))
    assert kt.workloads("network.onnx", **setting)["workloads"][0]["origin"] == "exact"


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "float16"])
def test_narrow_types_pass_as_arrays_and_as_dlpack_tensors(kt, dtype):
    g, x = GraphBuilder(), np.arange(-60, 60, 7).astype(dtype)
    model = kt.compile(g.model(g("Add", g.input(x, "x"), x)), no_packs=True).load()
    assert model.inputs[0].dtype == model.outputs[0].dtype == dtype
    for given in (x, Foreign(x)):
        (y,) = model.run({"x": given}).values()
        np.testing.assert_array_equal(y, x + x, strict=True)

    # The C API takes NumPy's own DLTensor, and refuses one of the same size but another kind.
    library = sys.modules["kerntune._library"].runtime
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    unwrap = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))
    bind = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    bind = bind(("kt_context_bind_input_dlpack", library))
    own, other = (
        x.__dlpack__(),
        x.view(f"{'u' if x.dtype.kind == 'i' else 'i'}{x.itemsize}").__dlpack__(),
    )
    assert bind(model._idle[0]._handle, 0, unwrap(own, b"dltensor")) is None
    refusal = bind(model._idle[0]._handle, 0, unwrap(other, b"dltensor"))
    assert f"'x' is {dtype}," in library.kt_status_message(refusal).decode()
    library.kt_status_free(refusal)


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dress", [Foreign, np.asfortranarray, lambda x: x.astype(">f4")])
def test_any_array_of_the_right_type_will_do(kt, dress):
    check(kt.load("n.ktm"), dress(np.load("x.npy")))


def test_failures_are_exceptions_that_name_the_cause(kt):
    model, x = kt.load("n.ktm"), np.load("x.npy")
    assert model.inputs == (kt.TensorInfo("x", np.dtype("float32"), (1, 3, 5, 7)),)
    for call, kind, words in [
        (lambda: kt.load("absent.ktm"), kt.NotFoundError, "absent.ktm"),
        (lambda: kt.load("n.ktm", device="cuda:0"), kt.Error, "--target cuda"),
        (lambda: model.run({"x": x[0]}), ValueError, "takes float32 of shape"),
        (lambda: model.run({"y": x}), ValueError, "inputs are"),
        (lambda: kt.compile(b"nonsense"), kt.InvalidError, "ONNX"),
        (lambda: kt.tune("network.onnx", trails=1), kt.Error, "did you mean trials"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_ctrl_c_keeps_the_trials(kt, tuned):
    def interrupt(progress):
        threading.Timer(0, os.kill, [os.getpid(), signal.SIGINT]).start()
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt):
        kt.tune("network.onnx", db="new.db", preset="thorough", progress=interrupt)
    assert tuned.trials("--db", "new.db")


def test_threads_and_forked_children_share_a_model(kt):
    model = kt.load("n.ktm")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [model] * 200))
    child = multiprocessing.get_context("fork").Process(target=check, args=[model])
    child.start()
    child.join()
    assert child.exitcode == 0
