"""Contexts: states, ranges, and outputs that are written in place."""

import ctypes
import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bench.models.graph_builder import GraphBuilder
from tests.support.command import BUILD
from tests.support.decoder import HIDDEN, SHARED, WIDTH, decoder, history, whole_sequence

pytestmark = pytest.mark.filterwarnings("ignore:.*fell back")
ROOM = 40
CACHES = {"present.*": "past.*"}
SIZES = {"seq": "1..19", "past": range(ROOM + 1), "total": "1..99"}


def compiled(package, model, **options):
    return package.compile(model, no_packs=True, db="/dev/null", threads=2, **options)


@pytest.fixture(scope="module", params=["Concat", "Attention", "GroupQueryAttention"])
def compilation(package, request):
    return compiled(package, decoder(request.param), dim=SIZES, state=CACHES)


def tokens(count, seed=0):
    return np.random.default_rng(seed).standard_normal((1, count, HIDDEN), np.float32)


def step(context, x, first, end, **options):
    inputs = {"x": x[:, first:end], "mask": np.ones((1, end), np.int64)}
    return context.run(inputs, **options)["y"]


def check_steps(context, ends, seed=0):
    x = tokens(ends[-1], seed)
    parts = [step(context, x, *span) for span in zip([0, *ends], ends, strict=False)]
    np.testing.assert_allclose(np.concatenate(parts, 1), whole_sequence(x), atol=2e-5)


def test_a_prompt_and_then_steps_give_what_the_whole_sequence_does(compilation, tmp_path):
    model = compilation.load()
    assert [port.name for port in model.inputs + model.outputs] == ["x", "mask", "y"]
    context = model.context()
    check_steps(context, [17, 18, 19, 22, 23, 40, 41])
    context.reset()
    check_steps(context, [1, 2, 21], seed=1)
    (tmp_path / "m.ktm").write_bytes(compilation.artifact)
    inspect = [BUILD / "kerntune", "inspect", tmp_path / "m.ktm", "--json"]
    states = json.loads(subprocess.check_output(inspect))["states"]
    assert [state["in_place"] for state in states] == [True, True]
    assert states[0]["shape"][::3] == [1, WIDTH] and states[0]["shape"][1] == SHARED
    timed = ["--dim", "seq=1", "--dim", "past=30", "--dim", "total=31", "--runs", "3"]
    subprocess.run([BUILD / "kerntune", "bench", tmp_path / "m.ktm", *timed], check=True)


def test_a_cache_grows_on_any_device(package, target):
    sizes = {**SIZES, "seq": "1..4", "past": "0..15"}
    model = compiled(
        package, decoder("GroupQueryAttention"), dim=sizes, state=CACHES, target=target
    )
    check_steps(model.load().context(), [3, 4, 8, 9])


def test_a_refused_step_leaves_the_state_whole(package, compilation):
    context, x = compilation.load().context(), tokens(60)
    step(context, x, 0, 19), step(context, x, 19, 38)
    with pytest.raises(package.InvalidError, match=r"'seq' is 20, outside its range 1..19"):
        step(context, x, 38, 58)
    with pytest.raises(package.InvalidError, match=r"cannot run with .*total=41"):
        step(context, x, 39, 41)
    np.testing.assert_allclose(step(context, x, 38, 42), whole_sequence(x)[:, 38:42], atol=2e-5)
    for _ in range(2):
        with pytest.raises(package.InvalidError, match=r"is full: it holds 42 .* 'past'.* 0..40"):
            step(context, x, 42, 43)
    context.reset()
    check_steps(context, [3, 4])


def test_contexts_run_side_by_side_and_outlive_their_model(compilation):
    model = compilation.load(threads=1)
    for _ in range(2):  # Each of the model's own runs starts afresh.
        check_steps(model, [5])
    contexts = [model.context() for _ in range(4)]
    del model
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_steps, contexts, [list(range(1, 40))] * 4, range(4)))


def test_outputs_are_written_in_place(package, compilation):
    model, x = compilation.load(), tokens(5)
    for room in (np.empty_like(x), np.empty(model.outputs[0].shape, np.float32)):
        y = step(model, x, 0, 5, out={"y": room})
        assert y.ctypes.data == room.ctypes.data
        np.testing.assert_allclose(y, whole_sequence(x), atol=2e-5)
    for out, words in [
        ({"y": np.empty(7, np.float32)}, "has 7 elements"),
        ({"y": np.empty(x.shape)}, "is float64"),
        ({"y": np.empty((1, 10, HIDDEN), np.float32)[:, ::2]}, "strided"),
        ({"y": x}, "overlaps"),
        ({"z": x}, "outputs are"),
    ]:
        with pytest.raises(package.InvalidError, match=words):
            step(model, x, 0, 5, out=out)


def test_dlpack_tensors_bring_their_shapes(compilation):
    context, x = compilation.load().context(), tokens(5)
    library = sys.modules["kerntune._library"].runtime
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    unwrap = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))
    binder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)

    def bind(kind, index, array):
        function, capsule = binder((f"kt_context_bind_{kind}_dlpack", library)), array.__dlpack__()
        assert function(context._handle, index, unwrap(capsule, b"dltensor")) is None

    mask, y, longer = np.ones((1, 5), np.int64), np.empty_like(x), tokens(6)
    bind("input", 0, x), bind("input", 1, mask), bind("output", 0, longer)
    refusal = library.kt_context_run(context._handle)
    assert f"these inputs give 1x5x{HIDDEN}" in library.kt_status_message(refusal).decode()
    library.kt_status_free(refusal)
    bind("output", 0, y)
    assert library.kt_context_run(context._handle) is None
    np.testing.assert_allclose(y, whole_sequence(x), atol=2e-5)


def test_a_state_of_fixed_shape_starts_at_zero(package, target):
    g, x = GraphBuilder(), np.arange(6, dtype=np.int32)
    picked = g("Gather", g.input(x, "sum"), g.input(np.int64([0]), "at"))
    added = g("Add", "sum", g.input(x, "x"))
    model = compiled(package, g.model(added, picked), state={added: "sum"}, target=target).load()
    context = model.context()
    seen = [context.run({"x": x, "at": np.int64([5])})[picked][0] for _ in range(3)]
    with pytest.raises(package.InvalidError, match="out of range"):
        context.run({"x": x, "at": np.int64([6])})
    seen.append(context.run({"x": x, "at": np.int64([5])})[picked][0])
    context.reset()
    seen.append(context.run({"x": x, "at": np.int64([5])})[picked][0])
    assert seen == [0, 5, 10, 15, 0]


def test_a_state_that_is_also_read_or_slides_is_copied(package, target):
    model, kept = history()
    sizes = {"n": "1..4", "past": "0..9"}
    for state in kept:
        compilation = compiled(package, model, dim=sizes, state={state: "past"}, target=target)
        context = compilation.load().context()
        past = np.zeros((2, 0), np.float32)
        for count in (3, 1, 4):
            x = tokens(2 * count, count)[0, :, 0].reshape(2, count)
            past = np.concatenate([past, x], 1)
            np.testing.assert_array_equal(context.run({"x": x})["all"], past)
            past = past[:, -2:] if state == "recent" else past


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"presents.*": "past.*"}, "outputs that are left are 'y'"),
        ({"present.*": "last.*"}, "with 'last.key', but the inputs"),
        ({"present.key": "mask"}, "float32 of 4 axes, with 'mask'"),
        ({"present.*": "past"}, "one . in each"),
    ],
)
def test_a_wrong_state_is_refused(package, state, words):
    with pytest.raises(package.Error, match=words):
        compiled(package, decoder("Concat"), dim=SIZES, state=state)


def test_each_run_draws_afresh_until_a_reset(package):
    g = GraphBuilder()
    noise = g("RandomUniformLike", g.input(np.zeros(64, np.float32), "x"), seed=3.0)
    y = g("Mul", noise, g.input(np.zeros(2, np.float32)[:, None], "gains"))
    model = compiled(package, g.model(y), constant={"gains": [1, -0.5]}).load()
    context, inputs = model.context(), {"x": g.samples["x"]}
    first, second = (context.run(inputs)[y] for _ in range(2))
    assert (first != second).all()
    np.testing.assert_array_equal(first[1], first[0] / -2)
    context.reset()
    np.testing.assert_array_equal(context.run(inputs)[y], first)
