"""Credentials, and a DICOMweb server that misbehaves."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from archive_samples import chest
from orthanc import Orthanc, encoded
from samples import L, R, limb

import sidemark
from sidemark.archives.addresses import Reference
from sidemark.archives.credentials import Credentials
from sidemark.archives.protocol import ArchiveError, RefusedError, UnavailableError
from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings, StudySelection
from sidemark.audit.archive import audit_archive
from sidemark.errors import SettingError
from sidemark.findings.judging import judge_all
from sidemark.laterality.evidence import FileEvidence
from sidemark.store.archive_scans import ArchiveScan, ListedObject
from sidemark.store.database import open_database
from sidemark.store.evidence import save_evidence
from sidemark.store.scans import finish_scan

NOTHING = (200, {}, b"[]")
TOKEN = ArchiveSettings(Credentials(token="SECRET"), retries=0)


@pytest.fixture
def server():
    """Gives its `replies` in turn, and keeps the `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            http.requests.append(self)
            status, headers, body = http.replies.pop(0)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.requests, http.url = [], f"http://127.0.0.1:{http.server_port}/web"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def check(url, settings=TOKEN):
    with open_archive(url, settings) as archive:
        archive.check()


def test_orthanc_behind_a_password(tmp_path, db, cli, monkeypatch):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"audit": "SECRET word"}}
    with Orthanc(tmp_path / "pacs", **users) as pacs:
        pacs.rest.auth = ("audit", "SECRET word")
        pacs.add(chest())
        for cause, given in {"asks for": None, "not accept": Credentials("audit", "x")}.items():
            with pytest.raises(ArchiveError, match=cause):
                audit_archive(pacs.url(), settings=ArchiveSettings(given), db=db)
        assert not db.exists()
        monkeypatch.setenv("SIDEMARK_USERNAME", "audit")
        monkeypatch.setenv("SIDEMARK_PASSWORD", "SECRET word")
        done = cli("audit", pacs.url(), "--report", "report.html")
    assert "1 DICOM file" in done.stdout
    written = db.read_bytes() + (tmp_path / "report.html").read_bytes()
    assert b"SECRET" not in written + (done.stdout + done.stderr).encode()


def test_no_redirect_and_no_proxy_is_followed(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.delenv("no_proxy", raising=False)
    server.replies = [(302, {"Location": f"{server.url}/elsewhere"}, b"")]
    with pytest.raises(ArchiveError, match="no redirect is followed"):
        check(server.url)
    (request,) = server.requests
    assert request.path.startswith("/web/studies?")
    assert request.headers["Authorization"] == "Bearer SECRET"
    assert request.headers["Host"] == urlsplit(server.url).netloc


def test_credentials_need_tls_to_leave_this_machine():
    with (
        pytest.raises(SettingError, match="--plain-http"),
        open_archive("http://pacs.invalid", TOKEN),
    ):
        pass


def test_a_report_sends_credentials_only_to_the_archive_that_was_named(server, db, tmp_path):
    conflict = limb(R, recorded=L)
    with open_database(db, write=True, create=True) as connection:
        scan = ArchiveScan(connection, server.url, "by hand")
        location = Reference("1", "2", "3").location(server.url)
        found = scan.register("1", [ListedObject(location, "stamp", True)], None)
        save_evidence(connection, found.pending[location].id, FileEvidence(conflict), "by hand")
        judge_all(connection, scan.id)
        finish_scan(connection, scan.id)
        connection.commit()
    server.replies = [(401, {}, b"")] * 2
    report = tmp_path / "report.html"
    for source in (server.url + "/", None):
        sidemark.export_findings(db, source=source, report=report, settings=TOKEN)
    assert [each.headers["Authorization"] for each in server.requests] == ["Bearer SECRET", None]
    assert f"sidemark export {server.url}" in report.read_text()


@pytest.mark.parametrize("status", [401, 403, 302])
def test_a_token_is_read_again_when_it_has_expired(server, tmp_path, status):
    (file := tmp_path / "credentials").write_text("token = old")
    settings = ArchiveSettings(Credentials.from_file(file))
    file.write_text("token = new")
    server.replies = [(status, {}, b""), NOTHING]
    check(server.url, settings)
    assert server.requests[1].headers["Authorization"] == "Bearer new"


def test_a_busy_archive_is_tried_again_after_longer_and_longer(server, monkeypatch):
    waits = []
    clock = SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits))
    monkeypatch.setattr("sidemark.archives.queries.time", clock)
    broken = (200, {"Content-Length": 99}, b"[")
    server.replies = [
        (503, {}, b""),
        broken,
        (504, {}, b""),
        (429, {"Retry-After": 30}, b""),
        NOTHING,
    ]
    check(server.url, ArchiveSettings())
    assert waits == [1, 2, 4, 30]
    server.replies = [(503, {}, b"")] * 2
    with pytest.raises(UnavailableError, match="HTTP 503"):
        check(server.url, ArchiveSettings(retries=1))


@pytest.mark.parametrize("body", [b"<html>SECRET", b"[1]", b"[" * 100_000, b'[{"0020000D": 7}]'])
def test_an_answer_that_is_not_dicom_json_is_named(server, body):
    server.replies = [(200, {}, body)]
    with pytest.raises(ArchiveError, match=r"^the answer is not DICOM JSON"):
        check(server.url)


def test_pages_are_followed(server):
    def page(*numbers):
        return json.dumps([{"0020000D": {"Value": [f"1.{n}"]}} for n in numbers]).encode()

    more = {"Warning": "299 web: There are 1 additional results that can be requested"}
    server.replies = [(200, more, page(1, 2)), (200, {}, page(3))]
    with open_archive(server.url) as archive:
        assert [study.uid for study in archive.studies(StudySelection())] == ["1.1", "1.2", "1.3"]
    assert parse_qs(urlsplit(server.requests[1].path).query)["offset"] == ["2"]


def test_half_an_object_is_not_an_object(server):
    ds = chest()
    kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=edge'}
    server.replies = [(200, kind, b"--edge\r\n\r\n" + encoded(ds)[:-100])]
    with open_archive(server.url) as archive, pytest.raises(RefusedError, match="cut short"):
        archive.retrieve(Reference(ds.StudyInstanceUID, ds.SeriesInstanceUID, ds.SOPInstanceUID))
    assert server.requests[0].headers["Accept"].endswith("transfer-syntax=*")


@pytest.mark.parametrize(
    "reply", [(409, {}, b""), (200, {}, b""), (202, {}, b'{"00081198": {"Value": [{}]}}')]
)
def test_a_store_counts_only_with_a_receipt(server, reply):
    server.replies = [reply]
    with open_archive(server.url) as archive, pytest.raises(RefusedError):
        archive.store(encoded(chest()))
