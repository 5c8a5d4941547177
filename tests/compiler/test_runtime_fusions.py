"""What ONNX Runtime's optimiser fuses, against the operators that it stands for."""

import numpy as np


def expect_like(g, operator, plain, *operands, **attributes):
    """`plain` is the same in ONNX's own operators, which the evaluator has."""
    g.cases, earlier = {plain: None}, g.cases
    (right,) = g.expected()
    g.cases = earlier
    g.expect(g(f"com.microsoft.{operator}", *operands, **attributes), right)


def test_fused_products(compiler, g):
    x, w, bias, skip = g.random(1, 4, 6, 6), g.values(5, 4, 3, 3), g.values(5), g.random(1, 5, 4, 4)
    plain = g("Clip", g("Add", g("Conv", x, w, bias), skip), -1.0, 2.0)
    expect_like(
        g, "FusedConv", plain, x, w, bias, skip, activation="Clip", activation_params=[-1.0, 2.0]
    )
    a, b = g.random(3, 7), g.values(5, 7)
    plain = g("LeakyRelu", g("Gemm", a, b, bias, transB=1, alpha=0.5), alpha=0.2)
    expect_like(
        g,
        "FusedGemm",
        plain,
        a,
        b,
        bias,
        transB=1,
        alpha=0.5,
        activation="LeakyRelu",
        activation_alpha=0.2,
    )
    a, b = g.random(7, 2, 3, 4), g.random(5, 2, 3, 7)
    plain = g("MatMul", g("Transpose", a, perm=[1, 2, 3, 0]), g("Transpose", b, perm=[1, 2, 3, 0]))
    flags = dict.fromkeys(("transA", "transB", "transBatchA", "transBatchB"), 1)
    expect_like(g, "FusedMatMul", g("Mul", plain, 0.25), a, b, alpha=0.25, **flags)
    compiler.check(g)


def test_embeddings(compiler, g):
    tokens, segments = (
        g.integers(0, 9, 2, 5, dtype=np.int32),
        g.integers(0, 2, 2, 5, dtype=np.int32),
    )
    words, places, kinds, scale, shift = (
        g.values(9, 8),
        g.values(6, 8),
        g.values(2, 8),
        g.values(8),
        g.values(8),
    )
    mask = g.given(np.arange(5) < [[5], [2]], np.int32)
    y, lengths = g.outputs(
        2,
        "com.microsoft.EmbedLayerNormalization",
        tokens,
        segments,
        words,
        places,
        kinds,
        scale,
        shift,
        mask,
    )
    total = words[g.samples[tokens]] + places[:5] + kinds[g.samples[segments]]
    g.expect(
        y, (total - total.mean(2, keepdims=True)) / total.std(2, keepdims=True) * scale + shift
    )
    g.expect(lengths, [5, 2])
    compiler.check(g)


def test_attention_with_its_projections(compiler, g):
    x, matrix, bias, past = (
        g.random(2, 3, 6),
        g.values(6, 24),
        g.values(24),
        g.random(2, 2, 2, 4, 4),
    )
    q, k, v = (g.samples[x] @ matrix + bias).reshape(2, 3, 3, 2, 4).transpose(2, 0, 3, 1, 4)

    def attend(k, v, counts):
        scores = np.where(counts, q @ k.swapaxes(2, 3) / 2, -np.inf)
        weights = np.exp(scores - scores.max(3, keepdims=True))
        return (weights / weights.sum(3, keepdims=True) @ v).swapaxes(1, 2).reshape(2, 3, 8)

    counts = np.arange(3) < [[3], [2]]
    for mask in (counts, counts.sum(1)):
        y = g("com.microsoft.Attention", x, matrix, bias, g.given(mask, np.int32), num_heads=2)
        g.expect(y, attend(k, v, counts[:, None, None]))
    y, present = g.outputs(
        2, "com.microsoft.Attention", x, matrix, bias, None, past, num_heads=2, unidirectional=1
    )
    both = np.concatenate([g.samples[past], [k, v]], 3)
    g.expect(y, attend(*both, np.tri(3, 7, 4, bool)))
    g.expect(present, both)
    compiler.check(g)
