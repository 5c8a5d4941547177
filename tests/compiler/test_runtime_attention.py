"""ONNX Runtime's attention and normalisations, and ONNX's rotary embedding, against NumPy."""

import numpy as np
import pytest
from models import Graph

HEADS, SHARED, WIDTH = 4, 2, 8


def by_heads(x, heads):
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def joined(y):
    return y.swapaxes(1, 2).reshape(y.shape[0], y.shape[2], -1).astype(np.float32)


def attend(q, k, v, bias, scale=None, cap=0):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.astype(float) @ k.swapaxes(2, 3) * (scale or q.shape[-1] ** -0.5)
    scores = (cap * np.tanh(scores / cap) if cap else scores) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return joined(weights / weights.sum(-1, keepdims=True) @ v)


def rotate(x, positions, cosines, sines, interleaved):
    pairs, y = cosines.shape[1], x.copy()
    first, second = (
        (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2))
        if interleaved
        else (slice(0, pairs), slice(pairs, 2 * pairs))
    )
    c, s = cosines[positions][:, None], sines[positions][:, None]
    y[..., first] = x[..., first] * c - x[..., second] * s
    y[..., second] = x[..., second] * c + x[..., first] * s
    return y


def add_group_query_attention(g, room, earlier, tokens, packed=False, **attributes):
    """`earlier` has each batch's tokens in a cache that has `room` for some."""
    batch, total = len(earlier), max(earlier) + tokens
    x = [g.values(batch, tokens, heads * WIDTH) for heads in (HEADS, SHARED, SHARED)]
    past, tables = g.values(2, batch, SHARED, room, WIDTH), g.values(2, 40, WIDTH // 2)
    q, k, v = map(by_heads, x, (HEADS, SHARED, SHARED))
    positions = np.add.outer(earlier, np.arange(tokens))
    if attributes.get("do_rotary"):
        q, k = (rotate(y, positions, *tables, attributes.get("rotary_interleaved")) for y in (q, k))
    present = np.zeros((2, batch, SHARED, max(room, total), WIDTH), np.float32)
    for b, count in enumerate(earlier):
        present[:, b, :, :count] = past[:, b, :, :count]
        present[:, b, :, count : count + tokens] = k[b], v[b]
    distances = positions[:, None, :, None] - np.arange(present.shape[3])
    counts = (distances >= 0) & (distances < attributes.get("local_window_size", 99))
    bias = np.where(counts, 0, -np.inf)
    y = attend(q, *present, bias, attributes.get("scale"), attributes.get("softcap"))

    inputs = [g.given(np.concatenate(x, 2)), None, None] if packed else map(g.given, x)
    lengths = g.given(positions[:, -1], np.int32), np.int32(total)
    operands = (
        *inputs,
        *map(g.given, past),
        *lengths,
        *(tables if "do_rotary" in attributes else ()),
    )
    attributes |= {"num_heads": HEADS, "kv_num_heads": SHARED}
    names = g.outputs(3, "com.microsoft.GroupQueryAttention", *operands, **attributes)
    for name, value in zip(names, (y, *present), strict=True):
        g.expect(name, value)


def test_group_query_attention(compiler, g):
    g.noise = 1e-5
    add_group_query_attention(g, 0, [0, 0], 5)
    add_group_query_attention(g, 7, [7], 3, packed=True, do_rotary=1, scale=0.3)
    add_group_query_attention(g, 7, [7, 4], 1, do_rotary=1, rotary_interleaved=1)
    add_group_query_attention(g, 20, [6, 9], 1, softcap=2.0)
    add_group_query_attention(g, 6, [6], 9, local_window_size=4)
    compiler.check(g)


def add_multi_head_attention(g, mask=None, past=0, keys=5, **attributes):
    tokens, total, hidden = 5, past + keys, HEADS * WIDTH
    x = [g.values(2, count, hidden) for count in (tokens, keys, keys)]
    biases, extra = g.values(3, hidden), g.values(1, HEADS, tokens, total)
    q, k, v = (by_heads(y + bias, HEADS) for y, bias in zip(x, biases, strict=True))
    earlier = g.values(2, 2, HEADS, past, WIDTH)
    k, v = np.concatenate([earlier, [k, v]], 3)
    bias, lengths = extra, np.int32([total, total - 2])
    kept = np.arange(total) < lengths[:, None]
    if mask:
        bias = bias + np.where(kept, 0, -10000)[:, None, None]
        masks = {1: lengths, 2: kept, 3: np.repeat(kept[:, None], tokens, 1)}
        mask = g.given(masks[mask], np.int32)
    if attributes.get("unidirectional"):
        bias = bias + np.triu(np.full((tokens, total), -np.inf), past + 1)
    pasts = map(g.given, earlier) if past else ()
    operands = *map(g.given, x), biases.ravel(), mask, g.given(extra), *pasts
    operator = "com.microsoft.MultiHeadAttention"
    names = g.outputs(3 if past else 1, operator, *operands, num_heads=HEADS, **attributes)
    for name, value in zip(
        names, (attend(q, k, v, bias, attributes.get("scale")), k, v), strict=False
    ):
        g.expect(name, value)


def test_multi_head_attention(compiler, g):
    g.noise = 1e-5
    add_multi_head_attention(g, keys=9, scale=0.2)
    add_multi_head_attention(g, past=4, unidirectional=1)
    for rank in (1, 2, 3):
        add_multi_head_attention(g, mask=rank)
    compiler.check(g)


def test_multi_head_attention_with_packed_inputs(compiler, g):
    g.noise, x = 1e-5, g.values(2, 5, HEADS, 3, WIDTH)
    q, k, v = x.transpose(3, 0, 2, 1, 4)
    for inputs in ([x], [joined(q), x[:, :, :, 1:]], [joined(q), k, v]):
        y = g("com.microsoft.MultiHeadAttention", *map(g.given, inputs), num_heads=HEADS)
        g.expect(y, attend(q, k, v, 0))
    compiler.check(g)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(compiler, g, interleaved):
    g.noise, operator = 1e-6, "com.microsoft.RotaryEmbedding"
    x, tables, positions = (
        g.values(2, HEADS, 5, WIDTH),
        g.values(2, 30, 4),
        g.rng.integers(0, 30, (2, 5)),
    )
    y = g(operator, g.given(x), g.given(positions, np.int64), *tables, interleaved=interleaved)
    g.expect(y, rotate(x, positions, *tables, interleaved))
    following = np.tile(7 + np.arange(5), (2, 1))
    part = {"num_heads": HEADS, "rotary_embedding_dim": 4}
    for cut, attributes in ((tables, {}), (tables[..., :2], part)):
        operands = g.given(joined(x)), g.given([7], np.int64), *cut
        y = g(operator, *operands, interleaved=interleaved, **attributes)
        g.expect(y, joined(rotate(x, following, *cut, interleaved)))
    compiler.check(g)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_standard_rotary_embedding(compiler, interleaved):
    g = Graph(opset=23)
    g.noise, x, tables = 1e-6, g.values(2, HEADS, 5, WIDTH), g.values(2, 30, 4)
    positions = g.rng.integers(0, 30, (2, 5))
    operands = g.given(x), *tables, g.given(positions, np.int64)
    y = g("RotaryEmbedding", *operands, interleaved=interleaved)
    g.expect(y, rotate(x, positions, *tables, interleaved))
    compiler.check(g)


def test_simplified_and_skip_normalizations(compiler, g):
    def normalized(x, epsilon):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + np.float32(epsilon))

    g.noise, (x, skip), (scale, shift, bias) = 1e-6, g.values(2, 2, 3, 20), g.values(3, 20)
    y = g("SimplifiedLayerNormalization", g.given(x), scale, epsilon=0.01, axis=-1, stash_type=1)
    g.expect(y, normalized(x, 0.01) * scale)
    total, inputs = x + skip + bias, (g.given(x), g.given(skip), scale)
    centred = total - total.mean(-1, keepdims=True)
    for kind, more, right in [
        ("Simplified", [bias], normalized(total, 1e-12) * scale),
        ("", [shift, bias], normalized(centred, 1e-12) * scale + shift),
    ]:
        y, _, _, added = g.outputs(4, f"com.microsoft.Skip{kind}LayerNormalization", *inputs, *more)
        g.nodes[-1].output[1:3] = "", ""
        g.expect(y, right), g.expect(added, total)
    compiler.check(g)
