"""Runs the back-end suite, tunes products and ResNet-18, and compares them with PyTorch."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from bench.gpu_check import cases, peer
from bench.models import onnx_writer
from bench.support.errors import BenchError
from bench.support.process import Argument, execute, execute_json
from bench.support.table import markdown_table

Row = dict[str, str]

PACK = Path(__file__).resolve().parents[2]
KERNTUNE = PACK / "kerntune"
TOLERANCE = 1e-4
PARTS = ("suite", "products", "resnet18")
DETAILS = "details.txt"
PRODUCTS = {
    "cuda": [(4096, 4096, 4096), (1024, 1024, 1024), (128, 1536, 384), (16, 500, 64)],
    "opencl": [(512, 512, 512), (128, 1536, 384), (16, 500, 64)],
}
RUNS = {"cuda": 50, "opencl": 5}
# Of the whole time. The rest is for the suite, and for compiling and comparing.
PRODUCTS_SHARE, NETWORK_SHARE, SUITE_SHARE = 0.3, 0.35, 0.2
LEGEND = """\
Float32 with TF32 off. Times are medians on the device, without copies; on CUDA both sides replay
a graph. Speed is PyTorch's time over the tuned one. Errors are relative L2 against float64."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("--target", choices=list(PRODUCTS), default="cuda", help="default: %(default)s")
    add("--minutes", type=float, default=9, help="about how long to take (default: %(default)s)")
    add("--only", choices=PARTS, nargs="+", default=PARTS, help="run just these parts")
    add("--output-dir", type=Path, default="gpu-check-results", help="default: %(default)s")
    return parser.parse_args()


def read_npy(path: Path) -> torch.Tensor:
    """The elements of a float32 file of version 1, flat."""
    data = bytearray(path.read_bytes())
    header = 10 + int.from_bytes(data[8:10], "little")
    return torch.frombuffer(data, dtype=torch.float32, offset=header)


def add_detail(options: argparse.Namespace, title: str, text: str) -> None:
    with (options.output_dir / DETAILS).open("a") as details:
        details.write(f"== {title}\n{text}\n")


def run_test(program: Path, options: argparse.Namespace, seconds: float) -> Row:
    environment = {**os.environ, "KT_TEST_TARGET": options.target}
    add_detail(options, program.name, "")
    with (options.output_dir / DETAILS).open("a") as output:
        try:
            status = subprocess.call(
                [program], stdout=output, stderr=output, env=environment, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return {"Test": program.name, "Failure": f"not over after {seconds:.0f} s"}
    if status == 0:
        return {"Test": program.name, "Result": "passed"}
    cause = signal.strsignal(-status) if status < 0 else "failed"
    return {"Test": program.name, "Failure": f"{cause}; see {DETAILS}"}


def error_of(artifact: Path, case: cases.Case, expected: torch.Tensor) -> float:
    folder = artifact.parent
    inputs = []
    for name, tensor in case.inputs.items():
        path = folder / f"{name}.pb"
        path.write_bytes(onnx_writer.tensor(name, tensor.shape, cases.bytes_of(tensor)))
        inputs += ["--input", f"{name}={path}"]
    execute([KERNTUNE, "run", artifact, *inputs, "--output-dir", folder])
    return float((read_npy(folder / "output_0.npy") - expected.flatten()).norm() / expected.norm())


def compare(case: cases.Case, options: argparse.Namespace, seconds: float, row: Row) -> None:
    """Fills `row` as it goes, so that a failure keeps what came before it."""
    device = "cuda" if options.target == "cuda" else "cpu"
    runs, log = RUNS[options.target], options.output_dir / "kerntune.db"
    setting: list[Argument] = [case.model, "--target", options.target, "--no-packs", "--db"]
    expected = peer.reference(case, device)

    def measure(variant: str, source: Path) -> float:
        artifact = case.model.with_suffix(".ktm")
        execute_json([KERNTUNE, "compile", *setting, source, "-o", artifact])
        error = error_of(artifact, case, expected)
        row[f"{variant} error"] = f"{error:.1e}"
        if not error <= TOLERANCE:
            raise BenchError(f"the {variant} answer is wrong")
        bench: list[Argument] = [KERNTUNE, "bench", artifact, "--runs", runs]
        milliseconds = float(execute_json(bench)["device_median_ms"])
        row[f"{variant}, ms"] = f"{milliseconds:.4g}"
        add_detail(options, f"{case.name}, {variant}", execute([*bench, "--profile"]))
        return milliseconds

    measure("untuned", Path("/dev/null"))
    tune: list[Argument] = [KERNTUNE, "tune", *setting, log, "--time", f"{max(seconds, 1):.0f}s"]
    tuning = execute_json(tune, show_progress=True)
    row["Trials"] = f"{tuning['trials']} ({tuning['failed']} failed)"
    ours, theirs = measure("tuned", log), peer.median_ms(case, device, runs)
    row["PyTorch, ms"], row["Speed"] = f"{theirs:.4g}", f"{theirs / ours:.2f}x"


def run_case(make: Callable[[Path], cases.Case], options: argparse.Namespace, share: float) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        case = make(Path(folder))
        print(f"== {case.name}", file=sys.stderr)
        row = {"Case": case.name}
        try:
            compare(case, options, 60 * options.minutes * share, row)
        except (BenchError, RuntimeError) as error:
            print(f"error: {error}", file=sys.stderr)
            add_detail(options, f"{case.name} failed", str(error))
            row["Failure"] = f"see {DETAILS}"
        return row


def run_parts(options: argparse.Namespace) -> Iterator[Row]:
    if "suite" in options.only:
        for test in sorted(PACK.glob("test_*")):
            yield run_test(test, options, max(60 * options.minutes * SUITE_SHARE, 60))
    if "products" in options.only:
        products = PRODUCTS[options.target]
        for rows, columns, depth in products:
            make = partial(cases.product, rows=rows, columns=columns, depth=depth)
            yield run_case(make, options, PRODUCTS_SHARE / len(products))
    if "resnet18" in options.only:
        yield run_case(cases.resnet18, options, NETWORK_SHARE)


def describe(target: str) -> str:
    if target == "cuda" and not torch.cuda.is_available():
        raise BenchError(f"PyTorch {torch.__version__} sees no CUDA GPU; try --target opencl")
    where = torch.cuda.get_device_name() if target == "cuda" else "the CPU"
    versions = f"{execute([KERNTUNE, '--version']).strip()}; PyTorch {torch.__version__} on {where}"
    return f"{versions}\n\n```\n{execute([KERNTUNE, 'devices'])}```"


def check(options: argparse.Namespace) -> bool:
    start, setting = time.monotonic(), describe(options.target)
    options.output_dir.mkdir(parents=True, exist_ok=True)
    (options.output_dir / DETAILS).write_text("")
    peer.configure()
    peer.share_nvrtc()
    tables: dict[str, list[Row]] = {}
    path = options.output_dir / "results.md"
    for row in run_parts(options):
        tables.setdefault(next(iter(row)), []).append(row)
        taken = f"Target {options.target}, in {time.monotonic() - start:.0f} s."
        parts = [*map(markdown_table, tables.values()), LEGEND, taken, setting]
        path.write_text("\n\n".join(parts) + "\n")
    print(f"{path.read_text()}\nThe table, the profiles and the log are in {options.output_dir}")
    return not any("Failure" in row for table in tables.values() for row in table)


if __name__ == "__main__":
    try:
        sys.exit(0 if check(parse_options()) else 1)
    except (BenchError, OSError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
