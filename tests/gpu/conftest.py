"""The `kerntune` command on PoCL and on the stand-in CUDA driver, and a small network for it."""

import json
import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.network import write_network

BUILD = Path(os.environ["KERNTUNE_BUILD"])
GPU = BUILD / "tests" / "gpu"
POCL = Path("/etc/OpenCL/vendors/pocl.icd")


@dataclass(frozen=True)
class Machine:
    """An environment to run programs in, from a folder that holds network.onnx and x.npy."""

    target: str
    folder: Path
    environment: dict

    def where(self, **variables):
        return replace(self, environment={**self.environment, **variables})

    def with_nvrtc(self, version):
        library = GPU / f"nvrtc-{version}" / f"libnvrtc.so.{version}"
        if not library.exists():
            pytest.skip(f"NVRTC {version} is not installed")
        return self.where(KERNTUNE_NVRTC=library)

    def needs_llvm(self):
        if "KT_WITH_LLVM:BOOL=OFF" in (BUILD / "CMakeCache.txt").read_text():
            pytest.skip("this build generates no CPU code")

    def execute(self, program, *arguments, status=0):
        environment = {name: str(value) for name, value in self.environment.items()}
        done = subprocess.run(
            [BUILD / program, *map(str, arguments)],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    def __call__(self, *arguments):
        return json.loads(self.execute("kerntune", *arguments, "--json").stdout)

    def error(self, *arguments):
        return self.execute("kerntune", *arguments, status=1).stderr

    def compile(self, *options, target=None):
        target = target or self.target
        return self("compile", "network.onnx", "-o", "n.ktm", "--target", target, *options)

    def check_answer(self, *options):
        self("run", "n.ktm", "--input", "x=x.npy", "--output-dir", "out", *options)
        expected = np.load(self.folder / "expected.npy")
        np.testing.assert_allclose(np.load(self.folder / "out/output_0.npy"), expected, atol=1e-5)


@pytest.fixture
def bare(tmp_path):
    """A machine without any OpenCL platform."""
    write_network(tmp_path)
    (tmp_path / "vendors").mkdir()
    environment = {
        "PATH": os.environ["PATH"],
        "XDG_CACHE_HOME": tmp_path / "cache",
        "OCL_ICD_VENDORS": tmp_path / "vendors",
        "ASAN_OPTIONS": "intercept_tls_get_addr=0",  # See devices.cmake.
        "LSAN_OPTIONS": f"print_suppressions=0:suppressions={Path(__file__).parent / 'leaks.txt'}",
    }
    return Machine("host", tmp_path, environment)


@pytest.fixture
def opencl(bare):
    if not POCL.exists():
        pytest.skip("PoCL is not installed")
    return replace(bare, target="opencl").where(OCL_ICD_VENDORS=POCL, POCL_CACHE_DIR=GPU / "pocl")


@pytest.fixture
def mock_opencl(opencl):
    """PoCL behind mock_opencl.c, which lists what `.where(KT_MOCK_...=...)` can change."""
    if not (GPU / "libmock_opencl.so").exists():
        pytest.skip("the mock OpenCL library needs Khronos's headers")
    return opencl.where(KERNTUNE_OPENCL=GPU / "libmock_opencl.so")


@pytest.fixture
def cuda(bare):
    if not (GPU / "standin" / "libcuda.so.1").exists():
        pytest.skip("the stand-in driver needs NVIDIA's headers and NVRTC")
    machine = replace(bare, target="cuda").where(LD_LIBRARY_PATH=GPU / "standin")
    return machine.with_nvrtc(13 if (GPU / "nvrtc-13").exists() else 12)


@pytest.fixture(params=["opencl", "cuda"])
def gpu(request):
    return request.getfixturevalue(request.param)
