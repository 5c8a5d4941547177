"""OpenCL as phones and boards have it: other libraries, other names and lower limits."""

import shlex

import pytest


def model_of(machine):
    target = next(d["target"] for d in machine("devices")["devices"] if d["name"] == "opencl:0")
    return next(word[7:] for word in shlex.split(target) if word.startswith("-model="))


def reason_of(machine):
    return next(d["reason"] for d in machine("devices")["unavailable"] if d["name"] == "opencl")


def with_libraries(mock, *, spoilt=(), mocked=()):
    """Without the override, and with these names first on the library path."""
    for name in spoilt:
        (mock.folder / name).write_text("not a library")
    for name in mocked:
        (mock.folder / name).symlink_to(mock.environment["KERNTUNE_OPENCL"])
    return mock.where(KERNTUNE_OPENCL="", LD_LIBRARY_PATH=mock.folder, KT_MOCK_NAME="Mock")


@pytest.mark.parametrize(
    "name", ["libOpenCL.so", "libOpenCL-pixel.so", "libGLES_mali.so", "libPVROCL.so"]
)
def test_without_a_loader_the_vendors_library_is_found(mock_opencl, name):
    loaders = {"libOpenCL.so.1", "libOpenCL.so"} - {name}
    assert model_of(with_libraries(mock_opencl, spoilt=loaders, mocked=[name])) == "Mock"


def test_a_library_without_a_platform_is_passed_over(mock_opencl):
    machine = with_libraries(mock_opencl, mocked=["libOpenCL.so.1"])
    assert model_of(machine) == "Mock"
    assert model_of(machine.where(KT_MOCK_NO_PLATFORM=1)) == model_of(mock_opencl)


def test_without_any_library_the_override_is_suggested(mock_opencl):
    machine = with_libraries(mock_opencl, spoilt=["libOpenCL.so.1", "libOpenCL.so"])
    assert "set KERNTUNE_OPENCL" in reason_of(machine)


def test_the_override_is_the_only_library_that_is_tried(mock_opencl):
    assert model_of(mock_opencl.where(KT_MOCK_NAME="Mock")) == "Mock"
    assert "has no platform" in reason_of(mock_opencl.where(KT_MOCK_NO_PLATFORM=1))
    reason = reason_of(mock_opencl.where(KERNTUNE_OPENCL="/absent.so"))
    assert "KERNTUNE_OPENCL names /absent.so, which cannot be loaded" in reason
    assert "has no clGet" in reason_of(mock_opencl.where(KERNTUNE_OPENCL="libm.so.6"))


@pytest.mark.parametrize(
    ("name", "version", "model"),
    [
        ("QUALCOMM Adreno(TM)", "OpenCL 2.0 Adreno(TM) 640", "QUALCOMM Adreno(TM) 640"),
        ("QUALCOMM Adreno(TM) 750", "OpenCL 3.0 Adreno(TM) 750", "QUALCOMM Adreno(TM) 750"),
        ("QUALCOMM Adreno(TM)", "OpenCL 2.0 Adreno(TM)", "QUALCOMM Adreno(TM)"),
        ("Mali-T860", "OpenCL 1.2 v1.r14p0-01rel0", "Mali-T860"),
    ],
)
def test_an_adreno_alone_takes_its_model_from_its_version(mock_opencl, name, version, model):
    assert model_of(mock_opencl.where(KT_MOCK_NAME=name, KT_MOCK_VERSION=version)) == model


def test_a_kernels_own_limit_on_its_block_is_named_and_the_remedy_works(mock_opencl):
    mock_opencl.compile()
    assert "tune the model" in mock_opencl.where(KT_MOCK_KERNEL_GROUP=8).error("bench", "n.ktm")
    machine = mock_opencl.where(KT_MOCK_KERNEL_GROUP=32)
    message = machine.error("bench", "n.ktm")
    assert "threads, but this device runs it with at most 32" in message
    machine.compile(target=message.split('"')[1])
    machine.check_answer()
