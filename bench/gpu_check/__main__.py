"""Runs the back ends' suite, then tunes products and networks and compares them with PyTorch."""

import argparse
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from bench.gpu_check import cases, decoding, peer
from bench.support.errors import BenchError
from bench.support.process import Argument, execute, execute_json
from bench.support.table import markdown_table

Row = dict[str, str]

PACK = Path(__file__).resolve().parents[2]
KERNTUNE = PACK / "kerntune"
CASES = {"cuda": cases.cases_for(4096), "opencl": cases.cases_for(512)}
PARTS = ("suite", "decoding", *CASES["cuda"])
DETAILS, LOG = "details.txt", "kerntune.db"
RUNS = {"cuda": 50, "opencl": 3}
# Of the whole time. The rest is for compiling and comparing.
TUNING_SHARE, SUITE_SHARE = 0.65, 0.2
LEGEND = """\
Times are medians, taken in turns. On CUDA both sides replay a graph over tensors on the GPU, timed
by events, and TF32 is off but where it is named. Speed is PyTorch's time over the tuned one. Errors
are relative L2 against float64."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("--target", choices=list(CASES), default="cuda", help="default: %(default)s")
    add(
        "--minutes",
        type=float,
        default=9,
        help="about how long all parts take (default: %(default)s)",
    )
    add("--only", choices=PARTS, nargs="+", default=PARTS, help="run just these parts")
    add("--output-dir", type=Path, default="gpu-check-results", help="default: %(default)s")
    options = parser.parse_args()
    options.device = "cuda" if options.target == "cuda" else "cpu"
    return options


def add_detail(options: argparse.Namespace, title: str, text: str) -> None:
    with (options.output_dir / DETAILS).open("a") as details:
        details.write(f"== {title}\n{text}\n")


def run_test(options: argparse.Namespace, program: Path) -> Row:
    seconds = max(60 * options.minutes * SUITE_SHARE, 60)
    environment = {**os.environ, "KT_TEST_TARGET": options.target}
    if options.target == "cuda":
        environment["KT_TEST_LARGE"] = "1"
    try:
        done = subprocess.run(
            [program], capture_output=True, text=True, env=environment, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        return {"Test": program.name, "Failure": f"not over after {seconds:.0f} s"}
    add_detail(options, program.name, done.stdout + done.stderr)
    if done.returncode == 0:
        return {"Test": program.name, "Result": "passed"}
    cause = signal.strsignal(-done.returncode) if done.returncode < 0 else "failed"
    return {"Test": program.name, "Failure": f"{cause}; see {DETAILS}"}


def compiled(model: Path, *options: Argument) -> Any:
    execute_json(
        [KERNTUNE, "compile", model, "--no-packs", "-o", model.with_suffix(".ktm"), *options]
    )
    return importlib.import_module("kerntune").load(model.with_suffix(".ktm"))


def record_error(row: Row, heading: str, error: float, tolerance: float) -> None:
    row[heading] = f"{error:.1e}"
    if not error <= tolerance:
        raise BenchError(f"the answer is wrong: its {heading.lower()} is {error:.1e}")


def check_decoding(dtype: torch.dtype, options: argparse.Namespace, path: Path, row: Row) -> None:
    weights, setting = decoding.write_layer(path, dtype)
    model = compiled(path, "--target", options.target, "--db", "/dev/null", *setting)
    for device in dict.fromkeys(("cpu", options.device)):
        error = decoding.worst_error(model, weights, device)
        record_error(row, f"Error, tensors on {device}", error, cases.TOLERANCES[dtype])


def compare(name: str, options: argparse.Namespace, path: Path, row: Row) -> None:
    """Fills `row` as it goes, so that a failure keeps what came before it."""
    make, share = CASES[options.target][name]
    case, device, log = make(path), options.device, options.output_dir / LOG
    setting: list[Argument] = ["--target", options.target, *["--tf32"] * case.allows_tf32, "--db"]
    expected = peer.reference(case, device)
    inputs = {name: value.to(device) for name, value in case.inputs.items()}

    def checked_call(variant: str, source: Path) -> peer.Call:
        context = compiled(path, *setting, source).context()
        out = {name: torch.from_dlpack(value) for name, value in context.run(inputs).items()}
        (actual,) = out.values()
        record_error(
            row,
            f"{variant} error",
            float((actual - expected).norm() / expected.norm()),
            case.tolerance,
        )
        profile: list[Argument] = [
            KERNTUNE,
            "bench",
            path.with_suffix(".ktm"),
            "--profile",
            "--runs",
        ]
        add_detail(options, f"{name}, {variant}", execute([*profile, RUNS[options.target]]))
        return partial(context.start, inputs, out)

    calls = [checked_call("Untuned", Path("/dev/null"))]
    shares = sum(share for _, share in CASES[options.target].values())
    seconds = max(60 * options.minutes * TUNING_SHARE * share / shares, 1)
    tuning = execute_json(
        [KERNTUNE, "tune", path, "--no-packs", *setting, log, "--time", f"{seconds:.0f}s"],
        show_progress=True,
    )
    row["Trials"] = f"{tuning['trials']} in {tuning['seconds']:.0f} s ({tuning['failed']} failed)"
    calls += [checked_call("Tuned", log), *peer.calls_of(case, device)]
    untuned, tuned, *theirs = peer.medians_ms(calls, device, RUNS[options.target])
    row["Untuned, ms"], row["Tuned, ms"] = f"{untuned:.4g}", f"{tuned:.4g}"
    row["PyTorch, ms"], row["Speed"] = f"{min(theirs):.4g}", f"{min(theirs) / tuned:.2f}x"


def run_part(
    row: Row, fill: Callable[[argparse.Namespace, Path, Row], None], options: argparse.Namespace
) -> Row:
    (name,) = row.values()
    print(f"== {name}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        try:
            fill(options, Path(folder) / "model.onnx", row)
        except (BenchError, RuntimeError, importlib.import_module("kerntune").Error) as error:
            print(f"error: {error}", file=sys.stderr)
            add_detail(options, f"{name} failed", str(error))
            row["Failure"] = f"see {DETAILS}"
    return row


def run_parts(options: argparse.Namespace) -> Iterator[Row]:
    if "suite" in options.only:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            yield from pool.map(partial(run_test, options), sorted(PACK.glob("test_*")))
    for dtype in (torch.float32, torch.float16) if "decoding" in options.only else ():
        yield run_part(
            {"Decoding": str(dtype).removeprefix("torch.")}, partial(check_decoding, dtype), options
        )
    for name in CASES[options.target]:
        if name in options.only:
            yield run_part({"Case": name}, partial(compare, name), options)


def describe(target: str) -> str:
    if target == "cuda" and not torch.cuda.is_available():
        raise BenchError(f"PyTorch {torch.__version__} sees no CUDA GPU; try --target opencl")
    where = torch.cuda.get_device_name() if target == "cuda" else "the CPU"
    versions = f"{execute([KERNTUNE, '--version']).strip()}; PyTorch {torch.__version__} on {where}"
    return f"{versions}\n\n```\n{execute([KERNTUNE, 'devices'])}```"


def check(options: argparse.Namespace) -> bool:
    start, setting, folder = time.monotonic(), describe(options.target), options.output_dir
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DETAILS).write_text("")
    sys.path.insert(0, str(PACK / "python"))
    peer.configure()
    peer.share_nvrtc()
    tables: dict[str, list[Row]] = {}
    path = folder / "results.md"
    for row in run_parts(options):
        tables.setdefault(next(iter(row)), []).append(row)
        taken = f"Target {options.target}, in {time.monotonic() - start:.0f} s."
        parts = [*map(markdown_table, tables.values()), LEGEND, taken, setting]
        path.write_text("\n\n".join(parts) + "\n")
        if "Trials" in row:
            execute(
                [
                    KERNTUNE,
                    "db",
                    "export",
                    "--db",
                    folder / LOG,
                    "--best",
                    "-o",
                    folder / "pack.jsonl",
                ]
            )
    print(f"{path.read_text()}\nThe table, the profiles, the log and its pack are in {folder}")
    return not any("Failure" in row for table in tables.values() for row in table)


if __name__ == "__main__":
    try:
        sys.exit(0 if check(parse_options()) else 1)
    except (BenchError, OSError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
