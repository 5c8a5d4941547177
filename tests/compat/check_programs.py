"""Programs and scripts that were written against the release keep working."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.compat.builds import TODAY
from tests.support.command import SETTING

MODEL = ["network.onnx", *SETTING]

# In an order in which each has something to say.
COMMANDS = [
    ["workloads", *MODEL],
    ["workloads", *MODEL, "--db", "/dev/null"],
    ["compile", *MODEL, "-o", "other.ktm"],
    ["run", "n.ktm", "--input", "x=x.npy", "--output-dir", "out"],
    ["bench", "n.ktm", "--runs", 3, "--profile"],
    ["inspect", "n.ktm"],
    ["devices"],
    ["devices", "--target", "host"],
    ["report", *MODEL, "-o", "report.html"],
    ["db", "list"],
    ["db", "check"],
    ["db", "export", "-o", "other.jsonl"],
    ["db", "merge", "kerntune.db", "--db", "merged.db"],
    ["db", "import", "export.jsonl", "--db", "imported.db"],
    ["db", "prune", "--db", "merged.db"],
    ["tune", *MODEL, "--trials", 48, "--db", "new.db"],
]

# The one result that no command prints.
HISTORY = """
import ctypes, sys
library, job = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
library.kt_job_result.restype = ctypes.c_char_p
assert not library.kt_job_create(ctypes.byref(job))
assert not library.kt_job_set(job, b"threads", b"1")
assert not library.kt_job_add_model_file(job, b"network.onnx")
assert not library.kt_job_history(job)
print(library.kt_job_result(job).decode())
"""

USE_PACKAGE = """
import kerntune, numpy
setting = dict(threads=1, no_packs=True)
assert kerntune.workloads("network.onnx", **setting)["workloads"]
fresh = kerntune.compile("network.onnx", require_tuned=True, **setting).load()
for model in (fresh, kerntune.load("n.ktm")):
    (y,) = model.run({"x": numpy.load("x.npy")}).values()
    numpy.testing.assert_allclose(y, numpy.load("expected.npy"), atol=1e-5)
assert kerntune.tune("network.onnx", trials=2, db="new.db", **setting)["trials"] == 2
"""

DESCRIBE_PACKAGE = """
import inspect, json, kerntune
def parameters(thing):
    if not inspect.isfunction(thing):
        return []
    return [f"{p.name} {p.kind.name}" for p in inspect.signature(thing).parameters.values()]
names = {}
for name in kerntune.__all__:
    thing = getattr(kerntune, name)
    names[name] = parameters(thing)
    fields = getattr(thing, "__annotations__", [])
    members = [*dir(thing), *fields] if inspect.isclass(thing) else []
    for member in (member for member in members if not member.startswith("_")):
        names[f"{name}.{member}"] = parameters(getattr(thing, member, None))
print(json.dumps(names))
"""


def call(*words, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    words = [*map(str, words)]
    done = subprocess.run(words, capture_output=True, text=True, cwd=cwd, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def keys_and_types(value, path=""):
    """Such as ".kernels[].label: str". A null may be a value that is unknown, so it has no type."""
    found = {path} if value is None else {path, f"{path}: {type(value).__name__}"}
    if isinstance(value, dict):
        return found.union(*(keys_and_types(each, f"{path}.{key}") for key, each in value.items()))
    if isinstance(value, list):
        return found.union(*(keys_and_types(each, f"{path}[]") for each in value))
    return found


def test_every_json_key_is_still_there_with_its_type(release, today):
    for command in COMMANDS:
        then = keys_and_types(release(*command))
        for leftover in release.folder.glob("new.db*"):
            leftover.unlink()
        assert not then - keys_and_types(today(*command)), command
    libraries = (k.program.parents[1] / "lib/libkerntune_compiler.so" for k in (release, today))
    texts = (call(sys.executable, "-c", HISTORY, path, cwd=today.folder) for path in libraries)
    then, now = (keys_and_types(json.loads(text)) for text in texts)
    assert ".workloads[].candidates[].outcome" in then and not then - now


def test_every_command_and_flag_is_still_there(release, today):
    names = re.findall(r"^  (\S+(?: \S+)?)  ", release.execute("--help").stdout, re.MULTILINE)
    assert len(names) == 14
    for name in names:
        helps = (k.execute(*name.split(), "--help").stdout for k in (release, today))
        then, now = (set(re.findall(r"^  ((?:-\w, )?--[\w-]+)", text, re.M)) for text in helps)
        assert "--json" in then and not then - now, name


def build_examples(release_version, prefix, folder):
    out = folder / "examples"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={folder / 'network.onnx'}"]
    # Without a path of their own, the programs take the libraries that LD_LIBRARY_PATH names.
    settings += ["-DCMAKE_SKIP_RPATH=ON", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"]
    examples = release_version.source / "examples/embed"
    call("cmake", "-G", "Ninja", "-S", examples, "-B", out, *settings)
    call("cmake", "--build", out)
    return out


@pytest.mark.parametrize("built_against", ["today", "the release"])
def test_the_releases_examples_run_with_todays_libraries(release_version, today, built_against):
    prefix = (TODAY if built_against == "today" else release_version).prefix
    out = build_examples(release_version, prefix, today.folder)

    def run(*words):
        return call(*words, cwd=today.folder, LD_LIBRARY_PATH=TODAY.prefix / "lib")

    assert run("ldd", out / "tune").count(str(TODAY.prefix / "lib")) == 2
    (today.folder / "kerntune.db").unlink()
    assert '"schedules"' in run(out / "tune", "network.onnx", "tuned.ktm", "1s")
    zeros = today.folder / "zeros.npy"
    np.save(zeros, np.zeros_like(np.load(today.folder / "x.npy")))
    today("run", "n.ktm", "--input", zeros, "--output-dir", "out")
    expected = pytest.approx(np.load(today.folder / "out/output_0.npy").flat[0], abs=1e-5)
    for artifact in ("n.ktm", "tuned.ktm", out / "model.ktm"):
        assert float(run(out / "infer", artifact).split()[1]) == expected
    assert float(run(out / "serve", out / "model.ktm").split()[0]) == expected


def test_the_releases_declarations_agree_with_todays(release_version, tmp_path):
    """C refuses a function that is declared again with another type."""
    headers = sorted((release_version.prefix / "include/kerntune").iterdir())
    text = "".join(header.read_text() for header in headers)
    declarations = re.findall(r"^KT_API [^;]*;", text, re.MULTILINE)
    includes = [f"#include <kerntune/{header.name}>" for header in headers]
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    constants = re.findall(r"KT_\w+", "".join(re.findall(r"enum \w* ?\{(.*?)\}", code, re.DOTALL)))
    assert len(declarations) > 30 and "KT_FLOAT32" in constants
    prints = [f'printf("{name} %d\\n", (int){name});' for name in constants]
    uses = [f"use((void (*)(void)){re.search(r'(kt_[a-z_]+)[(]', d)[1]});" for d in declarations]
    lines = ["#include <stdio.h>", *includes, *declarations]
    lines += [
        "static void use(void (*volatile f)(void)) {}",
        "int main(void) {",
        *prints,
        *uses,
        "}",
    ]
    source, program, outputs = tmp_path / "api.c", tmp_path / "api", []
    source.write_text("\n".join(lines))
    for prefix in (release_version.prefix, TODAY.prefix):
        libraries = ["-lkerntune_compiler", "-lkerntune_runtime"]
        call("cc", source, "-o", program, f"-I{prefix}/include", f"-L{prefix}/lib", *libraries)
        outputs.append(call(program, LD_LIBRARY_PATH=prefix / "lib"))
    assert outputs[0] == outputs[1]


def test_python_keeps_its_names_and_parameters(release_version, today):
    """The release's package also runs on today's libraries, whose structs it spells out itself."""
    described = []
    for index, version in enumerate((release_version, TODAY)):
        site = today.folder / f"site{index}"
        shutil.copytree(version.source / "python/kerntune", site / "kerntune")
        (site / "kerntune/_native").symlink_to(TODAY.prefix)
        call(sys.executable, "-c", USE_PACKAGE, cwd=today.folder, PYTHONPATH=site)
        described.append(json.loads(call(sys.executable, "-c", DESCRIBE_PACKAGE, PYTHONPATH=site)))
    then, now = described
    assert "Model.run" in then
    for name, parameters in then.items():
        assert [each for each in now[name] if each in parameters] == parameters, name


@pytest.mark.parametrize(("tuner", "worker"), [("today", "release"), ("release", "today")])
def test_one_versions_tuner_works_with_the_others_worker(request, tuner, worker):
    tuner, worker = map(request.getfixturevalue, (tuner, worker))
    runner = ["--runner", shlex.quote(str(worker.program.with_name("kerntune-worker")))]
    result = tuner.tune(*runner, "--db", "new.db", trials=48)
    assert (result["trials"], result["failed"]) == (48, 0) and result["models"]
    tuner("devices", *runner, "--export", "worker.target")
    tuner.compile("--target", "worker.target", "--db", "new.db", "--require-tuned")
    tuner.check_answer(*runner)
    assert tuner("bench", "n.ktm", "--runs", 3, "--profile", *runner)["median_ms"] > 0
