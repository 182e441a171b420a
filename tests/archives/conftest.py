import pytest
from orthanc import Orthanc


@pytest.fixture(scope="session")
def shared_orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc"), OverwriteInstances=True) as server:
        yield server


@pytest.fixture
def pacs(shared_orthanc):
    """An empty Orthanc that overwrites."""
    shared_orthanc.empty()
    return shared_orthanc
