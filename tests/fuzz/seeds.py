"""Writes the fuzzers' first inputs: `seeds.py FOLDER` fills FOLDER/importer and FOLDER/tensors."""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from conformance import DEFAULT_CASES, ROOT, documented_operators, fix_inputs, is_in_scope, unpack
from onnx import helper, numpy_helper
from random_graphs import RandomGraph

LARGEST_SEED = 4096


def models():
    for seed in range(600):
        yield RandomGraph(seed, steps=2 + seed % 6).finish()
    if not (ROOT / DEFAULT_CASES).exists():
        print(f"warning: without {DEFAULT_CASES}, few operators have seeds", file=sys.stderr)
        return
    operators = documented_operators()
    with tempfile.TemporaryDirectory() as folder:
        unpack(ROOT / DEFAULT_CASES, Path(folder))
        for path in sorted(Path(folder).rglob("model.onnx")):
            model = onnx.load(path)
            if is_in_scope(model.graph, operators):
                fix_inputs(model, path.parent / "test_data_set_0")
                yield model


def write_tensors(folder):
    forms = itertools.product(["<f4", ">f8", "<i4", ">i8", "?"], [(), (0,), (2, 3, 2)], "CF")
    for index, (dtype, shape, order) in enumerate(forms):
        x = np.ones(shape, dtype, order)
        np.save(folder / f"{index}.npy", x)
        raw = numpy_helper.from_array(x.astype(x.dtype.newbyteorder("<")))
        listed = helper.make_tensor("x", raw.data_type, shape, x.ravel().tolist())
        onnx.save_tensor(raw if order == "C" else listed, folder / f"{index}.pb")


def main(folder):
    for name in ("importer", "tensors"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    write_tensors(folder / "tensors")
    for index, model in enumerate(models()):
        if model.ByteSize() <= LARGEST_SEED:
            onnx.save(model, folder / "importer" / f"{index}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
