"""Single quantised matrix products with constant weights, each with its answer from NumPy."""

from pathlib import Path

import numpy as np
import onnx

from bench.models.graph_builder import GraphBuilder
from bench.models.networks import Model
from bench.support.accuracy import Tensor

ROW_DEPTH = 8192
COLUMNS_AT_A_TIME = 512


def save(g: GraphBuilder, output: str, name: str, folder: Path) -> Model:
    model = Model(name, folder / f"{name}.onnx", {"x": folder / f"{name}.npy"})
    onnx.save(g.model(output), model.path)
    np.save(model.inputs["x"], g.samples["x"])
    return model


def write_int8_product(folder: Path, size: int) -> tuple[Model, Tensor]:
    """Unsigned inputs by signed weights, over their whole ranges."""
    random, g = np.random.default_rng(0), GraphBuilder()
    x = random.integers(0, 256, (size, size), np.uint8)
    weights = random.integers(-128, 128, (size, size), np.int8)
    model = save(g, g("MatMulInteger", g.input(x, "x"), weights), f"product-{size}", folder)
    # Float64 holds these sums exactly, and has a fast product.
    return model, (x.astype(np.float64) @ weights.astype(np.float64)).astype(np.int32)


def int4_answer(x: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    """A byte's low half comes first, and the zero point is 8."""
    values = np.stack([packed & 15, packed >> 4], -1).reshape(*scales.shape, -1) - np.float32(8)
    sums = np.einsum("nbk,bk->nb", values, x.reshape(scales.shape[1], -1))
    answer: Tensor = (sums.astype(np.float64) * scales).sum(1)
    return answer


def write_int4_row(
    folder: Path, megabytes: int, block: int, accuracy_level: int
) -> tuple[Model, Tensor, int]:
    """One row by so many megabytes of 4-bit weights. Also gives their bytes, with the scales'."""
    random, g = np.random.default_rng(0), GraphBuilder()
    parts = max(1, round(megabytes * 10**6 / (COLUMNS_AT_A_TIME * ROW_DEPTH / 2)))
    columns = parts * COLUMNS_AT_A_TIME
    x = random.standard_normal((1, ROW_DEPTH), np.float32)
    packed = random.integers(0, 256, (columns, ROW_DEPTH // block, block // 2), np.uint8)
    scales = random.uniform(0.005, 0.02, packed.shape[:2]).astype(np.float32)
    sizes = {"K": ROW_DEPTH, "N": columns, "bits": 4, "block_size": block}
    operands = g.input(x, "x"), packed, scales.ravel()
    y = g("com.microsoft.MatMulNBits", *operands, accuracy_level=accuracy_level, **sizes)
    model = save(g, y, f"row-{columns}-block{block}-level{accuracy_level}", folder)
    pieces = zip(np.split(packed, parts), np.split(scales, parts), strict=True)
    answer = np.concatenate([int4_answer(x, *piece) for piece in pieces])
    return model, answer[None], packed.nbytes + scales.nbytes
