import pytest

from sidemark.deid.keys import open_key
from sidemark.deid.lookup import open_lookup


@pytest.fixture
def lookup(tmp_path):
    with open_lookup(open_key(tmp_path / "key")) as lookup:
        yield lookup


@pytest.fixture
def dest(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"
