"""What loading says of an artifact that is damaged, newer, or for another CPU."""

import platform
import shutil
import struct

import pytest

from tests.support.command import IS_SANITIZED, WORKER, runner

RUN = ["run", "n.ktm", "--input", "x=x.npy", "--output-dir", "out"]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "fails its checksum"),
        (lambda data: flipped(data, 40), "fails its checksum"),
        (lambda data: flipped(data, len(data) - 1), "fails its checksum"),
        (lambda data: data.replace(b"\r\n", b"\n"), "not a compiled model"),
        (
            lambda data: data[:8] + struct.pack("<q", 7) + data[16:],
            "version 7, and this release reads up to version 1; upgrade",
        ),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tuned, damage, words):
    path = tuned.folder / "n.ktm"
    path.write_bytes(damage(path.read_bytes()))
    assert words in tuned.error(*RUN) and words in tuned.error("inspect", "n.ktm")


def test_another_architecture_is_named_and_can_be_inspected(kerntune):
    is_x86 = platform.machine() == "x86_64"
    target, architecture = ("rk3399", "armv8-a") if is_x86 else ("haswell", "x86-64-v3")
    kerntune.compile("--target", target)
    assert f"compiled for cpu ({architecture})" in kerntune.error(*RUN)
    assert architecture in kerntune("inspect", "n.ktm")["target"]


@pytest.mark.skipif(
    IS_SANITIZED or platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs QEMU, which cannot map the sanitizer's memory",
)
def test_a_missing_feature_is_named_before_it_is_used(kerntune):
    old = ["--runner", runner("qemu-x86_64", "-cpu", "Nehalem", WORKER)]
    kerntune.compile("--target", "haswell")
    error = kerntune.error(*RUN, *old)
    assert "lacks avx,avx2," in error and '--target "llvm -mcpu=x86-64-v2"' in error
    kerntune.compile("--target", "llvm -mcpu=x86-64-v2")
    kerntune.check_answer(*old)
