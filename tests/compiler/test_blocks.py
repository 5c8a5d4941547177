"""Blocks are found from a graph's structure, give what it gives, and are chosen by the log."""

import numpy as np
import onnx
import pytest
from models import Graph

from tests.support.command import SETTING, Kerntune, proxy

HEADS, TOKENS, WIDTH = 2, 200, 16
LEAST = np.finfo(np.float32).min


def templates(compiler):
    kernels = Kerntune(compiler.folder)("inspect", compiler.artifact)["kernels"]
    return [kernel["schedule"].split()[0] for kernel in kernels]


def check_fused(compiler, g, template, *options):
    with np.errstate(all="ignore"):
        compiler.check(g, None, *options)
    is_of_cpu = template in ("bands", "transposed_winograd")
    assert template in templates(compiler) or (is_of_cpu and compiler.target in ("opencl", "cuda"))


def by_heads(g, x, tokens, perm=(0, 2, 1, 3)):
    projected = g("MatMul", x, g.values(HEADS * WIDTH, HEADS * WIDTH) / 4)
    return g("Transpose", g("Reshape", projected, [1, tokens, HEADS, WIDTH]), perm=perm)


def divided(g, q, k, mask):
    return g("Softmax", g("Add", g("Div", g("MatMul", q, k), 4.0), mask), axis=-1)


def scaled_apart(g, q, k, mask):
    """PyTorch's scaled_dot_product_attention."""
    scores = g("MatMul", g("Mul", q, 0.5), g("Mul", k, 0.5))
    return g("Softmax", g("Add", scores, mask), axis=-1)


def without_nans(g, q, k, mask):
    """What its newer releases add for a mask of booleans."""
    weights = scaled_apart(g, q, k, mask)
    return g("Where", g("IsNaN", weights), 0.0, weights)


@pytest.mark.parametrize("hidden", [LEAST, -np.inf])
@pytest.mark.parametrize("weigh", [divided, scaled_apart, without_nans])
def test_exported_cross_attention_with_a_row_masked_whole(compiler, g, weigh, hidden):
    keys = TOKENS + 37
    x, memory = g.random(1, TOKENS, HEADS * WIDTH), g.random(1, keys, HEADS * WIDTH)
    mask = np.where(g.values(TOKENS, keys) > 1, hidden, g.values(TOKENS, keys))
    mask[5] = hidden
    q, k = by_heads(g, x, TOKENS), by_heads(g, memory, keys, (0, 2, 3, 1))
    y = g("MatMul", weigh(g, q, k, g.given(mask)), by_heads(g, memory, keys))
    g.case("Reshape", g("Transpose", y, perm=[0, 2, 1, 3]), [1, TOKENS, -1])
    check_fused(compiler, g, "attention")


def test_a_causal_table_is_not_stored(compiler, g):
    tokens = 600
    q, k, v = g.random(1, tokens, WIDTH), g.random(1, WIDTH, tokens), g.random(1, tokens, WIDTH)
    g.case("MatMul", divided(g, q, k, np.triu(np.full((tokens, tokens), LEAST), 1)), v)
    check_fused(compiler, g, "attention")
    assert compiler.artifact.stat().st_size < tokens**2 or "attention" not in templates(compiler)


@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"softcap": 2.0, "scale": 0.5}])
def test_the_attention_operator_with_grouped_heads(compiler, attributes):
    g = Graph(opset=23)
    k, v = g.random(1, HEADS, TOKENS, WIDTH), g.random(1, HEADS, TOKENS, WIDTH + 3)
    g.case("Attention", g.random(1, 2 * HEADS, TOKENS, WIDTH), k, v, **attributes)
    check_fused(compiler, g, "attention")


def test_siblings_share_a_kernel(compiler, g):
    x = g("Relu", g("Conv", g.random(1, 8, 6, 6), g.values(16, 8, 1, 1)))
    for columns in (16, 24, 8):
        g.case("Conv", x, g.values(columns, 16, 1, 1))
    check_fused(compiler, g, "siblings", "--threads", "2")


def inverted_residual(g, side):
    x = g.random(1, 16, side, side)
    y = g("Relu", g("Conv", x, g.values(96, 16, 1, 1) / 4))
    y = g("Relu", g("Conv", y, g.values(96, 1, 3, 3) / 3, group=96, pads=[1] * 4))
    g.case("Add", x, g("Conv", y, g.values(16, 96, 1, 1) / 10))


def test_a_large_map_is_taken_by_bands_and_only_at_the_highest_level(compiler, g):
    inverted_residual(g, 112)
    check_fused(compiler, g, "bands")
    compiler.check(g, None, "-O2")
    assert "bands" not in templates(compiler)


def test_the_log_decides_between_a_block_and_its_members(tmp_path, g):
    inverted_residual(g, 112)
    onnx.save(g.finish(), tmp_path / "network.onnx")
    kerntune = Kerntune(tmp_path)
    assert kerntune.tune(trials=40)["failed"] == 0
    kerntune.compile("--require-tuned")
    trials = [trial for trial in kerntune.trials() if not trial["workload"].startswith("model ")]
    blocks = [trial for trial in trials if trial["schedule"].startswith("bands ")]
    members = [trial for trial in trials if trial not in blocks]

    def is_fused(*kept):
        log = kerntune.write_trials("log.jsonl", kept)
        kernels = kerntune.kernels("--db", log, "--require-tuned")
        return any(kernel["schedule"].startswith("bands ") for kernel in kernels)

    def taking(nanoseconds):
        return [{**t, "samples_ns": [nanoseconds], "baseline_ns": nanoseconds} for t in blocks]

    assert is_fused(*members, *taking(1))
    assert not is_fused(*members, *taking(10**10))
    assert not is_fused(*members)
    listed = kerntune("workloads", "network.onnx", *SETTING, "--db", "/dev/null")["workloads"]
    assert {text for w in listed for text in w["members"]} & {t["workload"] for t in members}


def test_candidates_are_timed_whole_during_the_search_and_their_records_are_sound(tmp_path, g):
    inverted_residual(g, 112)
    onnx.save(g.finish(), tmp_path / "network.onnx")
    kerntune = Kerntune(tmp_path)
    done = kerntune.execute(
        "tune", "network.onnx", *SETTING, "--trials", 48, "--time", "1h", "--runner", proxy()
    )
    requests = [line.split()[0] for line in (tmp_path / "proxy.requests").read_text().splitlines()]
    assert "check" in requests[requests.index("plan") :]
    assert not kerntune("db", "check")["problems"]
    is_fused = any(" fused=" in trial["schedule"] for trial in kerntune.trials())
    assert is_fused or "other work on the device" in done.stderr


def test_a_concatenation_in_place_leaves_the_model_a_time(tmp_path, g):
    x = g.random(1, 32, 28, 28)
    for _ in range(2):
        halves = [g("Conv", x, g.values(16, 32, n, n), pads=[n // 2] * 4) for n in (1, 3)]
        x = g("Concat", *halves, axis=1)
    g.case("Conv", x, g.values(16, 32, 1, 1))
    onnx.save(g.finish(), tmp_path / "network.onnx")
    done = Kerntune(tmp_path).execute(
        "tune", "network.onnx", *SETTING, "--trials", 48, "--time", "1h"
    )
    assert "nan" not in done.stdout + done.stderr
    assert "timed whole" in done.stdout or "other work on the device" in done.stderr


def test_an_older_worker_is_named_and_gets_no_block(tmp_path, g):
    inverted_residual(g, 112)
    onnx.save(g.finish(), tmp_path / "network.onnx")
    kerntune = Kerntune(tmp_path)
    older = ["--runner", proxy("--no-blocks"), "--trials", 12]
    assert (
        "older kerntune-worker" in kerntune.execute("tune", "network.onnx", *SETTING, *older).stderr
    )
    assert not any(trial["schedule"].startswith("bands ") for trial in kerntune.trials())


def test_winograd_serves_a_graph_s_input_and_output(compiler, g):
    x = g.random(1, 48, 30, 33)
    g.case("Add", x, g("Conv", x, g.values(48, 48, 3, 3) / 20, pads=[1] * 4))
    g.noise = 1e-4
    check_fused(compiler, g, "transposed_winograd")
