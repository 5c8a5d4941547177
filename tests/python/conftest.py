"""The Python package, laid out around this build's libraries as a wheel is."""

import ctypes
import importlib
import shutil
import sys

import pytest

from tests.support.command import BUILD, ROOT, install

GPU = BUILD / "tests/gpu"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "python/kerntune", folder / "kerntune")
    install(BUILD, folder / "kerntune/_native")
    sys.path.insert(0, str(folder))
    return importlib.import_module("kerntune")


@pytest.fixture(scope="session")
def standin():
    """The stand-in for libcuda.so.1, which the runtime then finds loaded already."""
    libraries = [GPU / "standin/libcuda.so.1", GPU / "nvrtc-13/libnvrtc.so.13"]
    if not all(library.exists() for library in libraries):
        pytest.skip("the stand-in driver needs NVIDIA's headers and NVRTC")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNTUNE_NVRTC", str(libraries[1]))
        yield ctypes.CDLL(libraries[0])


@pytest.fixture(params=["host", "opencl", "cuda"])
def target(request):
    if request.param == "cuda":
        request.getfixturevalue("standin")
    return request.param
