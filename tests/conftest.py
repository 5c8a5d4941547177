"""The `kerntune` command in a new folder that holds a small network."""

import shutil

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.command import Kerntune  # noqa: E402
from tests.support.network import write_network  # noqa: E402


@pytest.fixture(scope="session")
def network_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    write_network(folder)
    return folder


@pytest.fixture(scope="session")
def tuned_folder(tmp_path_factory, network_folder):
    folder = tmp_path_factory.mktemp("tuned")
    shutil.copytree(network_folder, folder, dirs_exist_ok=True)
    Kerntune(folder).tune(trials=48)
    Kerntune(folder).compile()
    return folder


@pytest.fixture
def kerntune(tmp_path, network_folder):
    """With network.onnx, x.npy and expected.npy."""
    shutil.copytree(network_folder, tmp_path, dirs_exist_ok=True)
    return Kerntune(tmp_path)


@pytest.fixture
def tuned(tmp_path, tuned_folder):
    """With those, a kerntune.db that was tuned on one thread, and n.ktm compiled from it."""
    shutil.copytree(tuned_folder, tmp_path, dirs_exist_ok=True)
    return Kerntune(tmp_path)
