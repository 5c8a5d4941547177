"""Writes the fuzzers' first inputs: `seeds.py FOLDER` fills a folder in FOLDER for each."""

import itertools
import json
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from conformance import (
    DEFAULT_CASES,
    ROOT,
    deciding_names,
    documented_operators,
    fix_inputs,
    is_in_scope,
    unpack,
)
from onnx import helper, numpy_helper
from random_graphs import RandomGraph
from random_programs import random_program

LARGEST_SEED = 4096
STORED = ROOT / "tests/formats/1"
TUPLE = (
    "('conv2d', (1,2,4,4,'float32'), (3,2,1,1,'float32'), (1,1), (0,0), (1,1), 'NCHW', 'float32')"
)
DENSE = ["dense.x86", [["TENSOR", [2, 3], "float32"], ["TENSOR", [4, 3], "float32"]], {}]
TARGETS = [
    json.dumps({"kind": "llvm", "mattr": ["+neon"], "num-cores": 4, "host": {"kind": "llvm"}}),
    json.dumps({"tag": "nvidia/nvidia-h100", "arch": "sm_90a", "from_device": False}),
    "llvm -mcpu=armv8-a -model='Cortex-A53 (unused) + 0x41fff' -num-cores=2",
    "llvm -mcpu=armv8-a -model='AArch64 (implementer 0x41 part 0xd03)'",
]


EXPRESSIONS = [
    "[1, 2.5] + [2**i for i in range(0, 6, 2) if i not in (3,)]",
    "y == 'a' or not 32 <= max(x // -3, abs(7 % 2), math.log2(8)) < 9 and True",
    "sum(int(k / 2) for k in list([1])) if len([x])  else [floor(1e3), ceil(float(1))][-1]",
]


def models():
    for seed in range(600):
        yield RandomGraph(seed, steps=2 + seed % 6).finish()

    yield from (random_program(seed)[0] for seed in range(60))
    if not (ROOT / DEFAULT_CASES).exists():
        print(f"warning: without {DEFAULT_CASES}, few operators have seeds", file=sys.stderr)
        return
    operators = documented_operators()
    with tempfile.TemporaryDirectory() as folder:
        unpack(ROOT / DEFAULT_CASES, Path(folder))
        for path in sorted(Path(folder).rglob("model.onnx")):
            model = onnx.load(path)
            if is_in_scope(model.graph, operators):
                yield model
                if deciding := deciding_names(model.graph):
                    fix_inputs(model, path.parent / "test_data_set_0", deciding)
                    yield model


def write_tensors(folder):
    forms = itertools.product(["<f4", ">f8", "<i4", ">i8", "?"], [(), (0,), (2, 3, 2)], "CF")
    for index, (dtype, shape, order) in enumerate(forms):
        x = np.ones(shape, dtype, order)
        np.save(folder / f"{index}.npy", x)
        raw = numpy_helper.from_array(x.astype(x.dtype.newbyteorder("<")))
        listed = helper.make_tensor("x", raw.data_type, shape, x.ravel().tolist())
        onnx.save_tensor(raw if order == "C" else listed, folder / f"{index}.pb")


def wire(*values):
    def spell(value):
        if isinstance(value, int):
            return struct.pack("<q", value)
        return wire(len(value)) + value + b"\0"

    return b"".join(map(spell, values))


def conversation():
    """HELLO, RESET, UNIT, SUBJECT, ENTER, PLAN, TIME and MODEL; see protocol.h."""
    buffer, kernel = (0, 1, 4, *[0] * 8), (0, 0, 1, 0, 0)
    requests = [
        (0, 1, 0, 0),
        (2, 1, 1, 64),
        (3, b""),
        (4, b"A:f32[4]; B:f32[i:4]=A[i]+1.0", 2, 0, 0),
        (5, 2, *buffer, *buffer, 1, *kernel),
        (2, 0, 1, 0),
        (6, 64, 64, 1, 1, 16, 1, 16, 1, *kernel, 2, 0, 0, 0, 1, 0, 0),
        (7, 2, 1, 1, 0),
        (8, b"", 1, 0, 1, 0, b""),
    ]
    return wire(*(wire(*request) for request in requests))


def write_texts(folder, texts):
    for index, text in enumerate(texts):
        (folder / str(index)).write_text(text)


def main(folder):
    for name in ("importer", "tensors", "loader", "protocol", "target", "workload", "expression"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for artifact in STORED.parent.rglob("*.ktm"):
        shutil.copy(artifact, folder / "loader" / f"{artifact.parent.name}-{artifact.name}")
    (folder / "protocol/0").write_bytes(conversation())
    targets = (ROOT / "configs/targets").iterdir()
    strings = [" ".join(path.read_text().splitlines()[1:]) for path in targets]
    write_texts(folder / "target", [*strings, *TARGETS])
    lines = (STORED / "export.jsonl").read_text().splitlines()
    workloads = sorted({json.loads(line)["workload"] for line in lines})
    record = json.dumps({"input": ["llvm", *DENSE]})
    write_texts(folder / "workload", [lines[0], TUPLE, record, *workloads])
    write_texts(folder / "expression", EXPRESSIONS)
    write_tensors(folder / "tensors")
    for index, model in enumerate(models()):
        if model.ByteSize() <= LARGEST_SEED:
            onnx.save(model, folder / "importer" / f"{index}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
