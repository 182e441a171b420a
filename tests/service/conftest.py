import shutil
import subprocess
from types import SimpleNamespace

import pytest
from in_process import InProcessWorkers
from samples import ONE_HAND, marker
from service_samples import StandIn, image

from sidemark.audit import archive, folder
from sidemark.findings import examine
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Reading
from sidemark.service import pipeline, service


@pytest.fixture
def no_model(monkeypatch):
    """Examines in this process, and reads an image's marker from its Detector Description."""

    def read(ds):
        shows = ds.get("DetectorDescription")
        return Reading((marker(Side(shows)),) if shows else (), ONE_HAND)

    reader = SimpleNamespace(read=read, detail=None)
    reader.read_with_features = lambda images: [(reader.read(ds), None) for ds in images]
    monkeypatch.setattr("sidemark.dicom.pixels.decode", lambda ds, _: ds)
    monkeypatch.setattr(examine, "reader_for", lambda _: reader)
    monkeypatch.setattr(examine, "_remarks_in_pixels", lambda *_: ())
    monkeypatch.setattr(pipeline, "reader_for", lambda _: reader)
    monkeypatch.setattr(pipeline, "Radiograph", lambda _: image("test picture", shows="L"))
    for module in (service, archive, folder):
        monkeypatch.setattr(module, "Workers", InProcessWorkers)
    return reader


@pytest.fixture
def stand_in():
    with StandIn() as archive:
        yield archive


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """Self-signed, each with its key in the same file."""
    if not shutil.which("openssl"):
        pytest.skip("needs the Debian package openssl")
    made_in = tmp_path_factory.mktemp("certificates")
    for name in ("sidemark", "peer", "stranger"):
        made = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -out -"
        named = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        done = subprocess.run(["openssl", *made.split(), *named], capture_output=True, check=True)
        (made_in / name).write_bytes(done.stdout)
    return made_in
