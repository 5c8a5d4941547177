"""Outputs whose shapes depend on data, and loops that may never end."""

import os
import signal
import threading

import numpy as np
import onnx
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*fell back")


def load(package, text, target="host"):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 21]> {text}')
    return package.compile(model, target=target, no_packs=True, db="/dev/null").load()


def test_an_output_has_the_shape_that_the_run_found(package, target):
    model = load(package, "g (float[3, 4] x) => (int64[2, n] y) { y = NonZero(x) }", target)
    assert model.outputs[0].depends_on_data
    context, room = model.context(), np.empty(10, np.int64)
    for count in (5, 0, 12, 2):
        x = np.float32(np.arange(12).reshape(3, 4) < count)
        np.testing.assert_array_equal(context.run({"x": x})["y"], np.nonzero(x), strict=True)
    assert np.shares_memory(context.run({"x": x}, {"y": room})["y"], room)
    np.testing.assert_array_equal(room[:4], [0, 0, 0, 1])
    with pytest.raises(package.Error, match="2x12, which takes 192 bytes, but 80 are bound"):
        context.run({"x": x + 1}, {"y": room})


def test_a_loop_can_be_interrupted_and_run_again(package):
    text = """g (float[2] x, int64 n) => (float[2] y) { y = Loop<body = g (int64 i, bool on,
        float[2] s) => (bool on, float[2] t) { t = Neg(s) }>(n, , x) }"""
    context, x = load(package, text).context(), np.float32([1, 2])
    threading.Timer(0.1, context.interrupt).start()
    with pytest.raises(package.Error, match="interrupted"):
        context.run({"x": x, "n": np.array(2**62)})
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        context.run({"x": x, "n": np.array(2**62)})
    np.testing.assert_array_equal(context.run({"x": x, "n": np.array(3)})["y"], -x)
