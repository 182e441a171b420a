import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import settings
from orthanc import Orthanc
from playwright.sync_api import sync_playwright
from postgres import Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_site_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SIDEMARK_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def db(request, tmp_path):
    """An SQLite file, and PostgreSQL too for a test that is marked `on_both_databases`."""
    on_a_server = getattr(request, "param", None) == "postgres"
    return request.getfixturevalue("url") if on_a_server else tmp_path / "sidemark.db"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def url(postgres, tmp_path, monkeypatch):
    """Of an empty PostgreSQL database, whose side folder will be in `data`."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    yield postgres.new_database()
    postgres.drop_databases()


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "archive").mkdir()
    return tmp_path / "archive"


@pytest.fixture(scope="session")
def shared_orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc"), OverwriteInstances=True) as server:
        yield server


@pytest.fixture
def pacs(shared_orthanc):
    """An empty Orthanc that overwrites."""
    shared_orthanc.empty()
    return shared_orthanc


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed (Debian package chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_umask():
    """So that a file is private only if Sidemark made it so."""
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.fixture
def cli(tmp_path):
    """Runs the command in a process of its own, in the test's folder."""

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "sidemark.cli", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
