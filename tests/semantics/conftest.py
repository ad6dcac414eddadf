import pytest

from tests.support.programs import write_network


@pytest.fixture
def folder(tmp_path):
    write_network(tmp_path)
    return tmp_path
