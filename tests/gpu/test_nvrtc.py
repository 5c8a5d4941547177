"""Which NVRTC compiles where there are two, and what a driver that is too old for its code says."""

import re

import pytest

from tests.gpu.conftest import GPU

CUDA_12_2, CUDA_12_9, CUDA_13 = 12020, 12090, 13000


@pytest.fixture
def both(cuda):
    """CUDA 13 and 12 on the library path in that order, and 13 as the folder toolkit."""
    cuda.with_nvrtc(12).with_nvrtc(13)
    (cuda.folder / "toolkit").mkdir()
    (cuda.folder / "toolkit/lib64").symlink_to(GPU / "nvrtc-13")
    path = ":".join(str(GPU / name) for name in ("standin", "nvrtc-13", "nvrtc-12"))
    return cuda.where(KERNTUNE_NVRTC="", LD_LIBRARY_PATH=path)


def compiling_version(machine):
    machine.compile(target="sm_80")
    [version] = set(re.findall(rb"tools, release (\d+)", (machine.folder / "n.ktm").read_bytes()))
    return int(version)


@pytest.mark.parametrize(("driver", "nvrtc"), [(CUDA_12_9, 12), (CUDA_13, 13)])
def test_the_toolkit_is_used_unless_the_driver_is_too_old_for_it(both, driver, nvrtc):
    machine = both.where(CUDA_HOME=both.folder / "toolkit", KT_STANDIN_VERSION=driver)
    assert compiling_version(machine) == nvrtc
    machine.check_answer()


def test_a_loadable_cubin_is_better_than_nothing(both):
    machine = both.where(CUDA_HOME=both.folder / "toolkit", KT_STANDIN_VERSION=CUDA_12_2)
    assert compiling_version(machine) == 12


def test_without_a_driver_the_code_suits_the_most_drivers(both):
    (both.folder / "libcuda.so.1").write_text("not a library")
    path = f"{both.folder}:{both.environment['LD_LIBRARY_PATH']}"
    assert compiling_version(both.where(LD_LIBRARY_PATH=path)) == 12


def test_a_worker_may_have_an_older_driver_than_the_tuner(both):
    worker = f"env KT_STANDIN_VERSION={CUDA_12_9} {GPU.parents[1] / 'kerntune-worker'}"
    summary = both("tune", "network.onnx", "--target", "cuda", "--runner", worker, "--trials", 2)
    assert (summary["trials"], summary["failed"]) == (2, 0)


def test_a_driver_that_is_too_old_is_named(cuda):
    old = cuda.with_nvrtc(13).where(KT_STANDIN_VERSION=CUDA_12_2)
    old.compile()
    words = "built by CUDA 13.0, and this NVIDIA driver is for CUDA 12.2"
    assert words in old.error("bench", "n.ktm")
    assert words in old.error("tune", "network.onnx", "--target", "cuda", "--trials", 2)
    assert old("db", "list")["trials"] == 0
