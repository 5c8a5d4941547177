"""Shape ranges: models as they are exported, every element type, tuning, and the refusals."""

import json

import numpy as np
import pytest
from models import assert_close
from ranged import RangedGraph, check_at, check_ranges

from tests.support.command import Kerntune, arm_runner

HEADS, WIDTH = 2, 16
HIDDEN = HEADS * WIDTH


@pytest.fixture(autouse=True)
def on_this_machine(compiler):
    if compiler.runner:
        pytest.skip("the guard pages are this machine's")


def encoder(**ranges):
    """A layer of BERT, with the shape arithmetic that PyTorch writes."""
    g = RangedGraph(**ranges)
    tokens = g.ranged("batch", "seq", dtype=np.int64, name="tokens", below=50)
    mask = g.ranged("batch", "seq", dtype=np.int64, name="mask", below=4)
    shape = g("Shape", tokens)
    positions = g("Range", 0, g("Gather", shape, 1), 1)
    x = g(
        "Add",
        g("Gather", g.values(50, HIDDEN), tokens),
        g("Gather", g.values(80, HIDDEN), positions),
    )
    x = g("LayerNormalization", x, g.values(HIDDEN), g.values(HIDDEN))
    split = g("Concat", shape, [HEADS, WIDTH], axis=0)
    q, k, v = (
        g("Transpose", g("Reshape", g("MatMul", x, g.values(HIDDEN, HIDDEN) / 8), split), perm=perm)
        for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    hidden = g("Where", g("Equal", g("Unsqueeze", mask, [1, 2]), 0), -10.0, 0.0)
    weights = g("Softmax", g("Add", g("Div", g("MatMul", q, k), 4.0), hidden), axis=-1)
    y = g("Transpose", g("MatMul", weights, v), perm=[0, 2, 1, 3])
    y = g("Add", x, g("Reshape", y, g("Concat", shape, [-1], axis=0)))
    g.case("ReduceMean", g.expect(g("Gelu", g("MatMul", y, g.values(HIDDEN, 40) / 6))), [1])
    return g


def test_an_encoder_runs_at_any_length_from_one_copy_of_its_weights(compiler):
    g = encoder(batch=(1, 3), seq=(1, 70))
    check_ranges(compiler, g, [*g.some_sizes(6), *({"batch": 1, "seq": n} for n in (2, 16, 17))])
    facts = Kerntune(compiler.folder)("inspect", compiler.artifact)
    assert facts["bytes"]["weights"] < 1.1 * sum(len(w.raw_data) for w in g.weights)
    assert {"attention", "decoding"} & {x["schedule"].split()[0] for x in facts["kernels"]}
    assert facts["inputs"][0]["dimensions"] == ["batch", "seq"]
    assert facts["outputs"][0]["least_shape"] == [1, 1, 40]
    assert "tokens: int64 1..3x1..70" in compiler.call("inspect", compiler.artifact).stdout


def test_a_detector_takes_any_height_and_width_that_its_branches_agree_on(compiler):
    g = RangedGraph(height=(8, 40), width=(8, 56))
    x = g.ranged(1, 3, "height", "width")
    fine = g("Relu", g("Conv", x, g.values(16, 3, 3, 3) / 5, pads=[1] * 4, strides=[2, 2]))
    fine = g("Relu", g("Conv", fine, g.values(16, 16, 3, 3) / 12, pads=[1] * 4))
    coarse = g("MaxPool", fine, kernel_shape=[2, 2], strides=[2, 2])
    joined = g("Concat", fine, g("Resize", coarse, None, np.float32([1, 1, 2, 2])), axis=1)
    g.case("Reshape", g("Conv", joined, g.values(5, 32, 1, 1) / 6), [1, 5, -1])
    sizes = [(8, 8), (40, 56), (12, 36), (27, 19)]
    check_ranges(compiler, g, [{"height": h, "width": w} for h, w in sizes])
    files = [*compiler.input_options(g.inputs_at(height=10, width=8)), "--output-dir", "out"]
    refusal = compiler.call("run", compiler.artifact, *files, status=1).stderr
    assert "cannot run with height=10, width=8" in refusal and "Concat" in refusal


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8, np.int16, np.int32, np.bool_])
def test_every_element_type_takes_a_range(compiler, dtype):
    g = RangedGraph(rows=(0, 37))
    x = g.ranged("rows", 5, dtype=dtype, below=100)
    g.case("Transpose", g("Concat", x, np.ones((2, 5), dtype), x, axis=0))
    g.case("ReduceSum", g("Cast", x, to=1), [0])
    g.noise = 1e-2 if dtype == np.float16 else 0
    check_ranges(compiler, g)


def test_quantised_products_take_a_range(compiler):
    g = RangedGraph(seq=(1, 40), side=(3, 20))
    x, scale, zero = g.outputs(3, "DynamicQuantizeLinear", g.ranged(1, "seq", 48))
    w = g.rng.integers(-128, 128, (48, 35)).astype(np.int8)
    g.case("Mul", g("Cast", g("MatMulInteger", x, w, zero), to=1), scale)
    image = g.ranged(1, 8, "side", "side", dtype=np.uint8, below=256)
    for groups in (1, 8):
        w = g.rng.integers(-128, 128, (8, 8 // groups, 3, 3)).astype(np.int8)
        g.case("ConvInteger", image, w, np.uint8(7), pads=[1] * 4, group=groups)
    check_ranges(compiler, g)


def test_packed_weights_take_a_range(compiler):
    g = RangedGraph(seq=(1, 23))
    x = g.ranged(1, "seq", 64, name="x")
    packed, scales = g.rng.integers(0, 256, (24, 2, 16)).astype(np.uint8), g.values(24, 2) / 20
    attributes = {"K": 64, "N": 24, "bits": 4, "block_size": 32}
    g.case("com.microsoft.MatMulNBits", x, packed, scales, **attributes)
    levels = np.stack([packed & 15, packed >> 4], -1).reshape(24, 2, 32) - 8.0
    w = (levels * scales[..., None]).reshape(24, 64).astype(np.float32)
    check_ranges(compiler, g, reference=lambda inputs: [inputs["x"] @ w.T])


def test_a_shape_option_gives_ranges_to_a_fixed_model(compiler, g):
    w = g.values(6, 4)
    g.case("MatMul", g.input(g.values(1, 6), "x"), w)
    compiler.compile(g.finish(), "--shape", "x=1..8x6")
    x = g.values(5, 6)
    assert_close(compiler.run({"x": x})[0], x @ w)
    files = [*compiler.input_options({"x": g.values(9, 6)}), "--output-dir", "out"]
    refusal = compiler.call("run", compiler.artifact, *files, status=1).stderr
    assert "the dimension 'x.0' is 9, outside its range 1..8" in refusal


def test_tuning_goes_to_the_typical_sizes_and_compiling_finds_them(compiler):
    g, kerntune = encoder(batch=(1, 1), seq=(1, 70)), Kerntune(compiler.folder)
    setting = [compiler.path_of(g.finish()), *g.options(), "--threads", 1, "--no-packs"]
    assert "--dim seq=1..70" in compiler.compile(g.finish(), *g.options())
    tuned = kerntune("tune", *setting, "--typical", "seq=9,33", "--trials", 40)
    products = [x["label"] for x in tuned["workloads"] if x["label"].endswith("gelu")]
    assert {label.split("x")[-2] for label in products} == {"9", "33"}
    kerntune("db", "check"), kerntune("db", "prune")
    assert kerntune("compile", *setting, "-o", compiler.artifact, "--require-tuned")
    for seq in (1, 9, 20, 70):
        check_at(compiler, g, {"batch": 1, "seq": seq})
    profile = kerntune("bench", compiler.artifact, "--dim", "seq=30", "--runs", 1, "--profile")
    assert {x["label"].split()[-1] for x in profile["kernels"]} == {"seq=33"}
    # The times decide whose packing the products share. The other kernels have none to share.
    others = [x for x in profile["kernels"] if not x["label"].startswith("matmul")]
    assert {x["origin"] for x in others} == {"exact", "fixed"}
    listed = kerntune("workloads", *setting)["workloads"]
    assert {x["origin"] for x in listed} <= {"exact", "fixed"}


def test_a_range_with_one_plan_takes_the_records_of_its_products(compiler):
    g, kerntune = encoder(batch=(1, 1), seq=(30, 36)), Kerntune(compiler.folder)
    setting = [compiler.path_of(g.finish()), *g.options(), "--threads", 1, "--no-packs"]
    kerntune("tune", *setting, "--typical", "seq=33", "--trials", 20)
    kerntune("compile", *setting, "-o", compiler.artifact, "--require-tuned")
    kernels = kerntune("inspect", compiler.artifact)["kernels"]
    assert {x["origin"] for x in kernels if x["label"].startswith("matmul")} == {"exact"}


def test_ranges_run_on_arm(compiler):
    g = encoder(batch=(1, 2), seq=(1, 20))
    compiler.target, compiler.runner = "rk3399", arm_runner()
    compiler.compile(g.finish(), *g.options())
    for sizes in g.some_sizes(3):
        check_at(compiler, g, sizes)


def test_refusals_name_the_dimension(compiler):
    g, kerntune = encoder(batch=(1, 2), seq=(1, 70)), Kerntune(compiler.folder)
    model = g.finish()
    unfixed = compiler.refusal(model)
    assert "--dim NAME=N" in unfixed and "--dim NAME=M..N" in unfixed
    path = compiler.path_of(model)
    for value in ("seq=9..3", "seq=1..", "seq=..4", "seq=1...4"):
        assert "rising range" in kerntune.error("workloads", path, "--dim", value, status=2)
    for typical, words in [("seq=99", "outside its range 1..70"), ("sq=4", "'batch', 'seq'")]:
        assert words in kerntune.error("tune", path, *g.options(), "--typical", typical)

    compiler.compile(model, *g.options())
    assert "--dim batch=N" in kerntune.error("bench", compiler.artifact)
    inputs = g.inputs_at(batch=1, seq=5) | {"mask": np.ones((1, 6), np.int64)}
    files = [*compiler.input_options(inputs), "--output-dir", "out"]
    refusal = kerntune.error("run", compiler.artifact, *files)
    assert "'seq' is 5 in 'tokens', but 6 in 'mask'" in refusal
    timed = ["--shape", "tokens=2x7", "--runs", "1", "--json"]
    assert json.loads(compiler.call("bench", compiler.artifact, *timed).stdout)["runs"] == 1


def test_selections_recurrences_and_sampling_take_ranges(compiler):
    g = RangedGraph(n=(5, 150), batch=(1, 4))
    x, labels = g.ranged("batch", "n"), g.ranged("batch", dtype=np.int64, below=5)
    for name in g.outputs(2, "TopK", x, [5]):
        g.expect(name)
    g.case("Hardmax", x)
    g.case("ReduceLogSumExp", x, [1])
    g.case("SoftmaxCrossEntropyLoss", x, labels)
    g.case("OneHot", labels, g("Gather", g("Shape", x), 1), [0.0, 1.0])
    g.case("CenterCropPad", x, [20], axes=[1])
    g.case(
        "ScatterElements",
        x,
        g.ranged("batch", "n", dtype=np.int64, below=5),
        x,
        axis=1,
        reduction="add",
    )
    g.case(
        "GridSample",
        g.ranged("batch", 2, 3, "n"),
        g.ranged("batch", 2, 3, 2),
        padding_mode="reflection",
    )
    g.case("LSTM", g.ranged(3, "batch", 4), g.values(1, 20, 4), g.values(1, 20, 5), hidden_size=5)
    g.case("STFT", g.ranged("batch", "n", 1), 3, g.values(4))
    check_ranges(compiler, g)
