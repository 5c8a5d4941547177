"""An installed copy that has been moved: its libraries, its manual, and the examples."""

import os
import re
import subprocess

import pytest

from tests.support.command import BUILD, ROOT, Kerntune, install

EXAMPLES = ROOT / "examples/embed"


def call(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation")
    install(BUILD, folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_program_finds_its_worker_and_its_targets(prefix, kerntune):
    installed = Kerntune(kerntune.folder, program=prefix / "bin/kerntune")
    assert installed.tune(trials=2)["trials"] == 2
    assert installed.compile("--target", "rk3399")["architecture"] == "armv8-a"


def test_the_libraries_export_just_what_the_headers_declare(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include/kerntune").iterdir())
    exported = []
    for name in ("runtime", "compiler"):
        library = prefix / f"lib/libkerntune_{name}.so"
        exported += call("nm", "-Dj", "--defined-only", library).split()
        assert f"soname: [{library.name}.0]" in call("readelf", "-d", library)
    assert sorted(exported) == sorted(re.findall(r"^KT_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    archive = call("nm", "-gj", "--defined-only", prefix / "lib/libkerntune_runtime.a").split()
    assert all(name.startswith("kt_") for name in archive if not name.endswith(":"))


def test_the_runtime_is_small_and_needs_little(prefix, tmp_path):
    stripped = tmp_path / "stripped.so"
    call("strip", "-o", stripped, prefix / "lib/libkerntune_runtime.so")
    assert stripped.stat().st_size < 300_000
    needs = re.findall(r"NEEDED.*\[(\w+)", call("readelf", "-d", stripped))
    assert "libc" in needs and set(needs) <= {"libc", "libm", "libgomp"}


def test_the_examples_build_and_agree(prefix, tuned):
    out, model = tuned.folder / "out", tuned.folder / "network.onnx"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={model}"]
    call("cmake", "-G", "Ninja", "-S", EXAMPLES, "-B", out, *settings)
    call("cmake", "--build", out)
    name, value = call(out / "infer", out / "model.ktm").split()
    served = call(out / "serve", out / "model.ktm").split()
    assert name == "y" and served[0] == value and len(set(served)) == 4
    assert '"schedules"' in call(out / "tune", model, "tuned.ktm", "1s", cwd=tuned.folder)

    found = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = call("pkg-config", "--cflags", "--libs", "kerntune-runtime", env=found).split()
    call("cc", EXAMPLES / "infer.c", "-o", out / "plain", *flags, f"-Wl,-rpath,{prefix}/lib")
    answer = call(out / "plain", tuned.folder / "tuned.ktm").split()[1]
    assert float(answer) == pytest.approx(float(value), abs=1e-5)


def test_the_cmake_function_passes_strict_on(prefix, kerntune):
    (kerntune.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user C)\nfind_package(Kerntune REQUIRED)\n"
        "kerntune_compile(model MODEL network.onnx STRICT OPTIONS --no-packs)\n"
    )
    out = kerntune.folder / "out"
    call("cmake", "-G", "Ninja", "-S", kerntune.folder, "-B", out, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert re.search(r"tune with: .* --strict", call("cmake", "--build", out))


def test_the_manual_and_the_completion_follow_the_help(prefix, kerntune):
    manual = (prefix / "share/man/man1/kerntune.1").read_text().replace("\\-", "-")
    options = re.findall(r"^  (?:-\w, )?(--[\w-]+)", kerntune.execute("tune", "-h").stdout, re.M)
    assert "--time" in options and all(option in manual for option in options)
    script = """source "$0"; COMP_WORDS=(kerntune "$@"); COMP_CWORD=$#
        $(complete -p kerntune | sed 's/.*-F \\([^ ]*\\).*/\\1/') kerntune "${@: -1}" ""
        echo "${COMPREPLY[@]}"
    """
    complete = ["bash", "-c", script, prefix / "share/bash-completion/completions/kerntune"]
    assert sorted(call(*complete, "tune", "--").split()) == sorted(options)
    assert call(*complete, "db", "me").split() == ["merge"]


def test_the_kernels_build_with_their_tuned_headers(prefix, kerntune):
    kernels, out, log = ROOT / "examples/kernels", kerntune.folder / "out", kerntune.folder / "k.db"
    cache = {"POCL_CACHE_DIR": str(BUILD / "tests/gpu/pocl")}
    best = {}
    for name in ("stencil", "product"):
        result = kerntune.where(**cache)(
            "tune", kernels / f"{name}.json", "--trials=3", "--db", log
        )
        best[name] = result["best"]["parameters"]
        assert result["failed"] == 0
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLOG={log}"]
    call("cmake", "-G", "Ninja", "-S", kernels, "-B", out, *settings)
    assert "warning" not in call("cmake", "--build", out)
    for name, parameters in best.items():
        text = (out / f"{name}_tuned_include/{name}_tuned.h").read_text()
        assert re.findall(r"#define (.*)", text) == [f"{n} {x}" for n, x in parameters.items()]
        call(out / f"run_{name}", kernels / "product.cl", env=os.environ | cache)
    answer = call(out / "ask", kernels / "stencil.json", log, "900x700", "TILE_WIDTH")
    assert int(answer) == best["stencil"]["TILE_WIDTH"]
