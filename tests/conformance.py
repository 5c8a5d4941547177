"""Runs ONNX's operator test cases through `kerntune compile` and `kerntune run`.

A case is in scope if it uses only the operators and types of docs/operators.md. The run fails if
any case crashes or gives a wrong value, or if under 97% of those in scope pass.
"""

import argparse
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parent.parent
DEFAULT_CASES = "../shared/data/onnx-node-tests.tar.xz"
REQUIRED_SHARE = 0.97
TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}  # those of ONNX's own runner
TYPE_NAMES = "FLOAT FLOAT16 DOUBLE INT64 INT32 INT16 INT8 UINT32 UINT16 UINT8 BOOL"
TYPES = {getattr(TensorProto, name) for name in TYPE_NAMES.split()}

# These inputs decide a shape. A case that is refused as it stands is tried with them as constants.
SECOND = """Reshape Expand Tile Squeeze Unsqueeze Split CumSum Upsample TopK OneHot AffineGrid
    CenterCropPad SplitToSequence SequenceAt SequenceErase"""
REDUCTIONS = """ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2
    ReduceSumSquare ReduceLogSum ReduceLogSumExp"""
DECIDING_INPUTS = {
    **dict.fromkeys(f"{SECOND} {REDUCTIONS}".split(), (1,)),
    **dict.fromkeys("ConstantOfShape HannWindow HammingWindow BlackmanWindow".split(), (0,)),
    "Col2Im": (1, 2),
    "DFT": (1, 2),
    "Dropout": (1, 2),
    "If": (0,),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
    "Pad": (1, 3),
    "STFT": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}

# ONNX has since defined the norm of a vector of zeros to give zeros, where these cases have NaNs.
OUTDATED_NANS = {"test_l2normalization_axis_0"}
# ONNX has since corrected these. The products wrap around where the specification saturates, and
# the attention's scores were taken at another step than it names.
OUTDATED_VALUES = re.compile(
    r"test_qlinearmatmul_[23]D_int8_|test_attention_.*qk_matmul_(bias|softcap)"
)
# These hold NumPy's random values, so only their shape, type and set of values can be compared.
RANDOM_VALUES = re.compile(r"test_bernoulli")
# These expect the rounding of their input, 2e-7 among values up to 99, to survive float32 sums.
FINER_THAN_FLOAT32 = re.compile(r"test_dft_inverse")
# Only weights may have these types, so inputs of them become initializers.
WEIGHT_TYPES = {TensorProto.INT4, TensorProto.UINT4}


@dataclass(frozen=True)
class Outcome:
    case: str
    in_scope: bool
    verdict: str  # passed, refused, wrong or crashed
    detail: str = ""


def documented_operators():
    page = (ROOT / "docs" / "operators.md").read_text()
    table = page[page.index("| Family |") :].split("\n\n")[0]
    return set(re.findall(r"`(\w+)`", table))


def is_in_scope(graph, operators):
    types = [port.type.tensor_type.elem_type for port in graph.input]
    if [node.op_type for node in graph.node] == ["DequantizeLinear"]:
        types = list(set(types) - WEIGHT_TYPES)
    types += [port.type.tensor_type.elem_type for port in graph.output]
    types += [weight.data_type for weight in graph.initializer]
    for node in graph.node:
        if node.op_type not in operators or node.domain not in ("", "ai.onnx"):
            return False
        for attribute in node.attribute:
            if attribute.HasField("g") and not is_in_scope(attribute.g, operators):
                return False
            if attribute.HasField("t"):
                types.append(attribute.t.data_type)
            if attribute.name == "to":
                types.append(attribute.i)
    return TYPES.issuperset(types)


def deciding_names(graph):
    """The tensors on whose values some shape depends."""
    names = set()
    for node in reversed(graph.node):
        places = DECIDING_INPUTS.get(node.op_type, ())
        names.update(name for place, name in enumerate(node.input) if place in places)
        if names.intersection(filter(None, node.output)) and node.op_type not in ("Shape", "Size"):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
    return names


def fix_inputs(model, data, deciding):
    """Makes the deciding inputs initializers, and returns the `--input` options of the rest."""
    options = []
    weights = {weight.name for weight in model.graph.initializer}
    for index, port in enumerate(port for port in model.graph.input if port.name not in weights):
        path = data / f"input_{index}.pb"
        is_weight = port.type.tensor_type.elem_type in WEIGHT_TYPES
        if (is_weight or port.name in deciding) and port.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.load_tensor(path))
            model.graph.initializer[-1].name = port.name
        else:
            options += ["--input", f"{port.name}={path}"]
    return options


def difference(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    if expected.dtype.kind == "f":
        right = np.isclose(
            actual.astype(float), expected.astype(float), equal_nan=True, **TOLERANCE
        )
    else:
        right = actual == expected
    return "" if right.all() else f"{actual[~right][:4]}, not {expected[~right][:4]}"


def evaluated(model, data):
    tensors = (onnx.load_tensor(path) for path in data.glob("input_*.pb"))
    feeds = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    return ReferenceEvaluator(model).run(None, feeds)


def judge(model, data, options, folder, deciding):
    inputs = fix_inputs(model, data, deciding)
    source, artifact = folder / "model.onnx", folder / "model.ktm"
    onnx.save(model, source)
    log = ["--db", folder / "absent.db"]
    for arguments in (
        ["compile", source, "-o", artifact, "--target", options.target, *log],
        ["run", artifact, *inputs, "--output-dir", folder],
    ):
        try:
            done = subprocess.run([options.kerntune, *arguments], capture_output=True, timeout=120)
        except subprocess.TimeoutExpired:
            return "crashed", f"{arguments[0]} hung"
        last = (done.stderr.decode(errors="replace").splitlines() or [""])[-1]
        # Only the importer's messages start with the path; any other failure is Kerntune's own.
        if done.returncode == 1 and last.startswith(f"error: {source}: "):
            return "refused", last.removeprefix(f"error: {source}: ")
        if done.returncode != 0:
            return "crashed", f"{arguments[0]} ended with {done.returncode}: {last}"
    for index in range(len(model.graph.output)):
        expected = numpy_helper.to_array(onnx.load_tensor(data / f"output_{index}.pb"))
        if data.parent.name in OUTDATED_NANS:
            print(f"note: {data.parent.name}: expecting 0 where the case has NaN", flush=True)
            expected = np.nan_to_num(expected)
        if OUTDATED_VALUES.match(data.parent.name):
            print(f"note: {data.parent.name}: expecting what ONNX's evaluator gives", flush=True)
            expected = evaluated(model, data)[index]
        actual = np.load(folder / f"output_{index}.npy")
        if RANDOM_VALUES.match(data.parent.name) and actual.shape == expected.shape:
            print(f"note: {data.parent.name}: comparing the sets of values", flush=True)
            actual, expected = np.unique(actual), np.unique(expected)
        if FINER_THAN_FLOAT32.match(data.parent.name):
            print(f"note: {data.parent.name}: comparing to four decimals", flush=True)
            actual, expected = actual.round(4), expected.round(4)
        if detail := difference(actual, expected):
            return "wrong", f"output {index} has {detail}"
    return "passed", "with constants" if deciding else ""


def run_case(case, options, operators):
    verdict, detail = "crashed", "it has no data"
    for data in sorted(case.glob("test_data_set_*")):
        for takes_constants in (False, True):
            model = onnx.load(case / "model.onnx")
            deciding = deciding_names(model.graph) if takes_constants else set()
            with tempfile.TemporaryDirectory() as folder:
                verdict, detail = judge(model, data, options, Path(folder), deciding)
            if verdict != "refused":
                break
        if verdict != "passed":
            break
    in_scope = is_in_scope(onnx.load(case / "model.onnx").graph, operators)
    outcome = Outcome(case.name, in_scope, verdict, detail)
    if verdict != "passed" and (in_scope or verdict != "refused" or options.verbose):
        print(f"{verdict}: {case.name}: {detail}", flush=True)
    return outcome


def unpack(archive, folder):
    """Only plain files, and only below `folder`."""
    with tarfile.open(archive) as tar:
        for member in tar:
            path = (folder / member.name).resolve()
            if member.isfile() and path.is_relative_to(folder.resolve()):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(tar.extractfile(member).read())


def summarize(outcomes):
    """Prints the counts, and returns whether they are good enough."""
    counts = Counter((outcome.in_scope, outcome.verdict) for outcome in outcomes)
    verdicts = ("passed", "refused", "wrong", "crashed")
    for in_scope, title in ((True, "in scope"), (False, "out of scope")):
        print(f"{title}: " + ", ".join(f"{counts[in_scope, word]} {word}" for word in verdicts))
    fixed = sum(outcome.detail == "with constants" for outcome in outcomes)
    print(f"{fixed} of those that pass need their deciding inputs as constants")
    share = counts[True, "passed"] / max(sum(counts[True, word] for word in verdicts), 1)
    print(f"{share:.1%} of the cases in scope pass")
    return share >= REQUIRED_SHARE and all(o.verdict in verdicts[:2] for o in outcomes)


def main():
    parser = argparse.ArgumentParser(prog="./dev conformance", description=__doc__)
    add = parser.add_argument
    add("--target", default="host", help="default: %(default)s")
    add("--cases", type=Path, help=f"an archive or a folder of cases (default: {DEFAULT_CASES})")
    add("--match", metavar="REGEX", default="", help="run only the cases whose names match")
    add("--verbose", action="store_true", help="also say why each case out of scope is refused")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: %(default)s")
    add("--kerntune", metavar="PROGRAM", default=ROOT / "build" / "kerntune")
    options = parser.parse_args()
    source = options.cases or ROOT / DEFAULT_CASES
    if not source.exists():
        sys.exit(
            f"error: {source} does not exist; pass --cases with a copy of "
            "onnx/backend/test/data/node from ONNX's repository"
        )
    operators = documented_operators()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as threads:
        if source.is_file():
            unpack(source, Path(folder))
            source = Path(folder)
        cases = sorted(model.parent for model in source.rglob("model.onnx"))
        cases = [case for case in cases if re.search(options.match, case.name)]
        outcomes = list(threads.map(lambda case: run_case(case, options, operators), cases))
    return 0 if summarize(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
