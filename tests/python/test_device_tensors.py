"""Tensors in CUDA memory, on the stand-in driver, whose streams do nothing until waited for."""

import ctypes
import gc
import importlib

import numpy as np
import pytest
from onnx import helper

from bench.models.graph_builder import GraphBuilder

pytestmark = pytest.mark.filterwarnings("ignore:.*fell back")
LEGACY = 1
X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


class Gpu:
    def __init__(self, driver):
        self.driver, self.context = driver, ctypes.c_void_p()
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), 0)
        self.call("cuCtxPushCurrent_v2", self.context)
        self.held, self.stream = [], ctypes.c_void_p()
        self.call("cuStreamCreate", ctypes.byref(self.stream), 1)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def tensor(self, values, offset=0):
        address = ctypes.c_void_p()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(values.nbytes + offset))
        self.held.append(address)
        return Tensor(address.value + offset, values)

    def close(self):
        """The stand-in aborts if the last release leaves anything behind."""
        for address in self.held:
            self.call("cuMemFree_v2", address)
        self.call("cuStreamDestroy_v2", self.stream)
        self.call("cuCtxPopCurrent_v2", ctypes.byref(self.context))
        gc.collect()
        self.call("cuDevicePrimaryCtxRelease_v2", 0)


class Tensor:
    """The stand-in's memory is the host's, so NumPy can look at it, and describe it."""

    def __init__(self, address, values):
        memory = (ctypes.c_char * values.nbytes).from_address(address)
        self.values = np.frombuffer(memory, values.dtype).reshape(values.shape)
        self.values[...] = values
        self.streams = []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule = self.values.__dlpack__()
        raw_of(capsule).device_type = 2
        return capsule


def raw_of(capsule):
    return importlib.import_module("kerntune._device").pointer_in(capsule, b"dltensor").contents


@pytest.fixture
def gpu(standin):
    opened = Gpu(standin)
    yield opened
    opened.close()


def load(package, model, **options):
    return package.compile(
        model, no_packs=True, db="/dev/null", **{"target": "cuda", **options}
    ).load()


def doubling(ranged=False):
    g = GraphBuilder()
    model = g.model(g("Add", g.input(X, "x"), "x"))
    if ranged:
        model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, ["m", "n"]))
    return model


def test_a_run_is_queued_on_the_callers_stream_and_uses_its_tensors_in_place(package, gpu):
    model = load(package, doubling())
    context, name = model.context(), model.outputs[0].name
    x, y, z = gpu.tensor(X), gpu.tensor(0 * X), gpu.tensor(0 * X)
    assert context.start({"x": x}, {name: y}, stream=gpu.stream.value)[name] is y
    context.start({"x": y}, {name: z}, stream=gpu.stream.value)
    assert not y.values.any() and x.streams == [gpu.stream.value]
    x.values[0, 0] = 100  # After the start, and so not through any copy that it made.
    gpu.call("cuStreamSynchronize", gpu.stream)
    np.testing.assert_array_equal(z.values, 4 * x.values)
    np.testing.assert_array_equal(context.run({"x": X})[name], 2 * X)


@pytest.mark.parametrize(("shape", "offset"), [((3, 4), 4), ((2, 3), 0)])
def test_what_is_unaligned_or_has_a_range_is_copied_within_the_gpu(package, gpu, shape, offset):
    ranges = {"dim": {"m": "1..5", "n": "1..7"}} if shape != X.shape else {}
    model, values = load(package, doubling(bool(ranges)), **ranges), X[: shape[0], : shape[1]]
    x, y = gpu.tensor(values, offset), gpu.tensor(0 * values, offset)
    model.run({"x": x}, {model.outputs[0].name: y})
    np.testing.assert_array_equal(y.values, 2 * values)
    assert x.streams == [LEGACY]


def test_new_outputs_stay_on_the_gpu_and_outlive_their_model(package, gpu):
    model = load(package, doubling())
    (y,) = model.context().start({"x": gpu.tensor(X)}, stream=gpu.stream.value).values()
    assert isinstance(y, package.DeviceTensor) and (y.shape, y.dtype) == (X.shape, X.dtype)
    capsule = y.__dlpack__(stream=LEGACY)  # Another stream, which must not see it unfinished.
    del model, y
    gc.collect()
    raw = raw_of(capsule)
    assert (raw.device_type, raw.code, raw.bits, raw.shape[:2]) == (2, 2, 32, [3, 4])
    assert ctypes.string_at(raw.data, X.nbytes) == (2 * X).tobytes()
    address = ctypes.addressof(raw)
    importlib.import_module("kerntune._library").RawManagedTensor.from_address(address).deleter(
        address
    )


def test_a_bad_index_in_a_started_run_is_reported_by_waiting(package, gpu):
    g = GraphBuilder()
    picked = g("Gather", X, g.input(np.int64([0]), "at"))
    context, y = load(package, g.model(picked)).context(), gpu.tensor(X[:1])
    for index in (3, 2):
        context.start({"at": gpu.tensor(np.int64([index]))}, {picked: y})
    with pytest.raises(package.InvalidError, match="out of range"):
        context.wait()
    context.wait()
    np.testing.assert_array_equal(y.values, X[2:])


def test_wrong_tensors_and_streams_are_refused(package, gpu):
    model, x, host = load(package, doubling()), gpu.tensor(X), X.copy()
    for inputs, out, words in [
        (Tensor(host.ctypes.data, X), None, "not in a GPU's memory"),
        (gpu.tensor(X.astype(np.float16)), None, "is float32, not"),
        (gpu.tensor(X[:2]), None, "is 2x4, but the model takes 3x4"),
        (x, {model.outputs[0].name: x}, "overlaps"),
    ]:
        with pytest.raises(package.InvalidError, match=words):
            model.run({"x": inputs}, out)
    with pytest.raises(package.InvalidError, match="give its handle"):
        model.run({"x": x}, stream="mine")
    with pytest.raises(package.Error, match="a model for cpu has no stream"):
        load(package, doubling(), target="host").run({"x": X}, stream=1)
