"""Weights of 4 and 8 bits with float inputs: MatMulNBits, and DequantizeLinear before a product."""

import ml_dtypes
import numpy as np
import pytest
from quantised import I8, U8, whole_range

NBITS = "com.microsoft.MatMulNBits"


def two_to_a_byte(fields):
    fields = np.pad(fields, [(0, 0)] * (fields.ndim - 1) + [(0, fields.shape[-1] % 2)])
    return fields[..., ::2] | fields[..., 1::2] << 4


def rounded_by_blocks(x, block):
    blocks = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % block)])
    blocks = blocks.reshape(*x.shape[:-1], -1, block)
    step = np.abs(blocks).max(-1, keepdims=True) / np.float32(127)
    return (np.rint(blocks / step) * step).reshape(*x.shape[:-1], -1)[..., : x.shape[-1]]


def nbits(g, x, columns, block, bits=4, zeros=None, level=0):
    """The node, and its result in float64."""
    depth, count = x.shape[-1], -(-x.shape[-1] // block)
    fields = g.rng.integers(0, 2**bits, (columns, count, block), U8)
    scales = (g.values(columns, count) / 20).astype(x.dtype)
    offsets, stored = np.full((columns, count), 2 ** (bits - 1)), None
    if zeros == "packed":
        offsets = g.rng.integers(0, 2**bits, (columns, count), U8)
        stored = (two_to_a_byte(offsets) if bits == 4 else offsets).ravel()
    elif zeros == "float":
        offsets = stored = (8 + g.values(columns, count)).astype(x.dtype)
    matrix = (fields.astype(np.float64) - offsets[..., None]) * scales[..., None]
    bias = g.values(columns).astype(x.dtype)
    operands = two_to_a_byte(fields) if bits == 4 else fields, scales.ravel(), stored, None, bias
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    seen = rounded_by_blocks(x, block) if (level, bits) == (4, 4) else x
    return g(NBITS, g.input(x), *operands, **sizes), seen @ matrix.reshape(columns, -1).T[
        :depth
    ] + bias


CASES = [
    ((1, 96), 35, 32, 4, None, 0),
    ((1, 300), 9, 128, 4, "packed", 4),
    ((2, 7, 50), 24, 16, 4, "packed", 1),
    ((5, 512), 17, 256, 8, "packed", 4),
    ((40, 64), 50, 64, 4, "float", 4),
    ((3, 40), 1, 16, 8, None, 0),
    ((1,), 8, 16, 4, "float", 0),
    ((1, 8192), 16, 32, 4, None, 4),
]


def test_matmul_nbits(each_compiler, g):
    for shape, *rest in CASES if each_compiler.target == "host" else CASES[:3]:
        g.expect(*nbits(g, g.values(*shape), *rest))
    each_compiler.check(g)


def test_matmul_nbits_in_float16(compiler, g):
    y, right = nbits(g, g.values(3, 64).astype(np.float16), 20, 32, zeros="packed")
    compiler.compile(g.model(y))
    (actual,) = compiler.run(g.samples)
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, right, 1e-3, 1e-4)


@pytest.mark.parametrize("level", [0, 4])
def test_a_nan_spoils_its_own_row_only(compiler, g, level):
    x = g.values(3, 64)
    x[0, 5], x[1, 32:] = np.nan, 0
    with np.errstate(invalid="ignore"):
        y, _ = nbits(g, x, 16, 32, level=level)
    compiler.compile(g.model(y))
    (actual,) = compiler.run(g.samples)
    assert np.isnan(actual[0]).all()
    assert np.isfinite(actual[1:]).all()


def dequantised(g, dtype, shape, axis, block, has_zeros):
    limits, each = ml_dtypes.iinfo(dtype), list(shape) if block else [shape[axis]]
    if block:
        each[axis] = -(-shape[axis] // block)
    values, zeros = (
        g.rng.integers(limits.min, limits.max + 1, s).astype(dtype) for s in (shape, each)
    )
    scales = g.values(*each) / 30
    return g(
        "DequantizeLinear",
        values,
        scales,
        zeros if has_zeros else None,
        axis=axis,
        block_size=block,
    )


def test_dequantised_weights(compiler, g):
    x, indices = g.random(3, 70), g.integers(0, 70, 5)
    for number, dtype in enumerate([ml_dtypes.int4, ml_dtypes.uint4, I8, U8]):
        g.case("MatMul", x, dequantised(g, dtype, (70, 21), 0, 32, number % 2))
        g.case(
            "Gemm",
            x,
            dequantised(g, dtype, (21, 70), number % 2, 16 * (number % 2), True),
            transB=1,
        )
    # Blocks across the sum, blocks that are no whole words, and a table.
    g.case("MatMul", x, dequantised(g, ml_dtypes.int4, (70, 21), 1, 8, True))
    g.case("MatMul", x, dequantised(g, I8, (70, 21), 0, 7, False))
    g.case("Gather", dequantised(g, ml_dtypes.int4, (70, 33), 1, 16, True), indices)
    compiler.check(g)


def test_weights_stay_packed_in_the_artifact(compiler, g):
    rows, columns = 1024, 512
    x = g.random(1, rows)
    models = [
        (nbits(g, g.values(1, rows), columns, 32, zeros="packed")[0], 0.18),
        (g("MatMul", x, dequantised(g, ml_dtypes.int4, (rows, columns), 0, 32, False)), 0.18),
        (
            g(
                "Gather",
                dequantised(g, ml_dtypes.uint4, (rows, columns), 1, 32, True),
                g.integers(0, 9, 2),
            ),
            0.18,
        ),
        (g("MatMul", x, g("DequantizeLinear", whole_range(g, I8, rows, columns), 0.1)), 0.27),
    ]
    for y, share in models:
        compiler.compile(g.nodes_for([y]))
        assert compiler.artifact.stat().st_size < share * 4 * rows * columns


def test_what_is_malformed_or_unsupported_is_refused(compiler, g):
    x, packed, scales = g.random(1, 32), np.zeros((4, 2, 8), U8), np.ones(8)
    sizes = {"K": 32, "N": 4, "block_size": 16}
    cases = [
        (g(NBITS, x, packed, scales, **sizes, bits=3), "quantise them to 4 or 8"),
        (g(NBITS, x, packed, scales, **{**sizes, "block_size": 24}), "power of 2"),
        (g(NBITS, x, packed, scales, **{**sizes, "K": 31}), "the input has the shape 1x32"),
        (g(NBITS, x, packed[:3], scales, **sizes), "its weights have the shape 3x2x8"),
        (g(NBITS, x, packed, scales, np.zeros(8, U8), **sizes), "its zero points have"),
        (g(NBITS, x, packed, scales, None, np.arange(32, dtype=np.int32) % 2, **sizes), "g_idx"),
        (g(NBITS, x, g.input(packed), scales, **sizes), "store them as an initializer"),
        (g("Identity", np.zeros(4, ml_dtypes.int4)), "type int4"),
    ]
    for y, words in cases:
        assert words in compiler.refusal(g.nodes_for([y]))


@pytest.mark.parametrize(("bits", "has_zeros"), [(4, False), (4, True), (8, False)])
def test_rows_are_gathered_from_a_packed_table(compiler, g, bits, has_zeros):
    fields, scales = g.rng.integers(0, 2**bits, (9, 3, 16), U8), g.values(9, 3)
    zeros = (
        g.rng.integers(0, 2**bits, (9, 3), U8) if has_zeros else np.full((9, 3), 2 ** (bits - 1))
    )
    table = ((fields - zeros[..., None].astype(np.float32)) * scales[..., None]).reshape(9, 48)
    pack, rows = two_to_a_byte if bits == 4 else np.array, np.int64([[8, 0], [-2, 3]])
    operands = (
        pack(fields.reshape(9, 48)),
        g.input(rows),
        scales,
        pack(zeros) if has_zeros else None,
    )
    y = g("com.microsoft.GatherBlockQuantized", *operands, bits=bits, block_size=16)
    g.expect(y, table[rows])
    compiler.check(g)
