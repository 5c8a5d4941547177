"""Each version's command, in a folder where the release has tuned and compiled a network.
The checks are not named test_*.py, because CTest would then run them without the builds."""

import shutil

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from bench.models.graph_builder import GraphBuilder
from tests.compat import builds
from tests.support.command import Kerntune


def write_network(folder):
    """It needs each of the CPU's templates, and has layouts to choose."""
    random, g = np.random.default_rng(0), GraphBuilder()

    def weights(*shape):
        return random.normal(0, np.prod(shape[1:]) ** -0.5, shape)

    x = g.input(random.normal(size=(1, 3, 24, 24)).astype(np.float32), "x")
    stem = g("Relu", g("Conv", x, weights(32, 3, 3, 3), weights(32) / 4, strides=[2, 2]))
    y = g("Relu", g("Conv", stem, weights(32, 32, 3, 3), pads=[1] * 4))
    y = g("Conv", g("Conv", y, weights(32, 1, 3, 3), pads=[1] * 4, group=32), weights(32, 32, 1, 1))
    y = g("Softmax", g("Reshape", g("Add", stem, y), [1, 32, 121]))
    y = g("Softmax", g("MatMul", y, 8 * weights(121, 10)))
    model = g.model(y)
    onnx.save(model, folder / "network.onnx")
    np.save(folder / "x.npy", g.samples["x"])
    np.save(folder / "expected.npy", ReferenceEvaluator(model).run(None, g.samples)[0])


@pytest.fixture(scope="session")
def release_version():
    return builds.commit_version(builds.RELEASE)


@pytest.fixture(scope="session")
def release_folder(tmp_path_factory, release_version):
    release = Kerntune(tmp_path_factory.mktemp("release"), program=release_version.program)
    write_network(release.folder)
    release.tune(trials=200)
    release.compile("--require-tuned")
    release("db", "export", "-o", "export.jsonl")
    release("devices", "--export", "device.target")
    return release.folder


@pytest.fixture
def release(tmp_path, release_folder, release_version):
    """With network.onnx, x.npy, expected.npy, kerntune.db, export.jsonl, device.target, n.ktm."""
    shutil.copytree(release_folder, tmp_path, dirs_exist_ok=True)
    return Kerntune(tmp_path, program=release_version.program)


@pytest.fixture
def today(release):
    return Kerntune(release.folder, program=builds.TODAY.program)


@pytest.fixture
def with_knob(release):
    return Kerntune(release.folder, program=builds.ADDED_KNOB.program)
