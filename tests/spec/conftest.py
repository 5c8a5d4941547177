import pytest

from tests.support.command import Kerntune


@pytest.fixture
def kerntune(tmp_path):
    return Kerntune(tmp_path)
