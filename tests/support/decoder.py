"""Small models with a cache, in the forms that exporters write."""

import numpy as np
import onnx

from bench.models.graph_builder import GraphBuilder

HEADS, SHARED, WIDTH = 4, 2, 16
HIDDEN = HEADS * WIDTH
PROJECTIONS = [
    np.random.default_rng(seed).standard_normal((HIDDEN, heads * WIDTH), np.float32) / 8
    for seed, heads in enumerate((HEADS, SHARED, SHARED))
]


def whole_sequence(x):
    """What the decoder gives for all the tokens at once."""
    count = x.shape[1]
    q, k, v = ((x[0] @ w).reshape(count, -1, WIDTH).swapaxes(0, 1) for w in PROJECTIONS)
    k, v = (np.repeat(y, HEADS // SHARED, 0) for y in (k, v))
    weights = np.tril(np.exp(q @ k.swapaxes(1, 2) / 4))
    return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)


def declare(g, outputs, shapes):
    for name, source in outputs.items():
        g.nodes.append(onnx.helper.make_node("Identity", [source], [name]))
    model = g.model(*outputs)
    ports = (onnx.helper.make_tensor_value_info(name, *kind) for name, kind in shapes.items())
    model.graph.input.extend(ports)
    return model


def written_out(g, q, k, v):
    """As PyTorch exports it, with the keys repeated for each head and a mask from the positions."""
    q, k, v = (
        g("Transpose", g("Reshape", x, [0, 0, -1, WIDTH]), perm=[0, 2, 1, 3]) for x in (q, k, v)
    )
    present = g("Concat", "past.key", k, axis=2), g("Concat", "past.value", v, axis=2)
    k, v = (
        g("Reshape", g("Expand", g("Unsqueeze", x, [2]), [1, 1, 2, 1, 1]), [1, HEADS, -1, WIDTH])
        for x in present
    )
    before, total = (g("Gather", g("Shape", x), 2) for x in ("past.key", present[0]))
    rows = g("Unsqueeze", g("Range", before, total, 1), [1])
    counts = g("And", g("LessOrEqual", g("Range", 0, total, 1), rows), g("Cast", "mask", to=9))
    scores = g("Div", g("MatMul", q, g("Transpose", k, perm=[0, 1, 3, 2])), 4.0)
    weights = g("Softmax", g("Add", scores, g("Where", counts, 0.0, -3e38)), axis=-1)
    y = g("Transpose", g("MatMul", weights, v), perm=[0, 2, 1, 3])
    return g("Reshape", y, [0, 0, -1]), *present


def decoder(form):
    g, pasts = GraphBuilder(24), ("past.key", "past.value")
    q, k, v = (g("MatMul", "x", w) for w in PROJECTIONS)
    if form == "Attention":
        heads = {"q_num_heads": HEADS, "kv_num_heads": SHARED}
        mask = g("Cast", "mask", to=onnx.TensorProto.BOOL)
        results = g.outputs(3, form, q, k, v, mask, *pasts, is_causal=1, **heads)
    elif form == "GroupQueryAttention":
        last = g("Cast", g("Sub", g("ReduceSum", "mask", [1]), 1), to=onnx.TensorProto.INT32)
        total = g("Cast", g("Gather", g("Shape", "mask"), 1), to=onnx.TensorProto.INT32)
        heads = {"num_heads": HEADS, "kv_num_heads": SHARED}
        results = g.outputs(3, f"com.microsoft.{form}", q, k, v, *pasts, last, total, **heads)
    else:
        results = written_out(g, q, k, v)
    shapes = {
        "x": (onnx.TensorProto.FLOAT, [1, "seq", HIDDEN]),
        **dict.fromkeys(pasts, (onnx.TensorProto.FLOAT, [1, SHARED, "past", WIDTH])),
        "mask": (onnx.TensorProto.INT64, [1, "total"]),
    }
    return declare(
        g, dict(zip(("y", "present.key", "present.value"), results, strict=True)), shapes
    )


def history():
    """The model, and those of its outputs that can be kept as `past`."""
    g = GraphBuilder()
    joined = g("Concat", "past", "x", axis=1)
    outputs = {"all": joined, "same": joined, "recent": g("Slice", joined, [-2], [99], [1])}
    shapes = {x: (onnx.TensorProto.FLOAT, [2, size]) for x, size in (("past", "past"), ("x", "n"))}
    return declare(g, outputs, shapes), ("same", "recent")
