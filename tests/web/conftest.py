import pytest
from site_samples import serving

_EMPTIED = (
    "journal", "runs", "decisions", "alerts", "files", "scans", "station_events", "stations",
    "access_log", "sample_events", "sampled", "samples", "rated", "rate_counts",
)  # fmt: skip


@pytest.fixture(scope="session")
def shared_site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("site") / "sidemark.db", max_upload_mb=2) as served:
        yield served


@pytest.fixture
def site(shared_site):
    """With no images."""
    for table in _EMPTIED:
        shared_site.execute(f"delete from {table}")
    return shared_site


@pytest.fixture
def api(site):
    """An approver's."""
    with site.program() as client:
        yield client
