"""A small DICOMweb archive on the loopback address that honours IOCM rejection notes."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from urllib.parse import parse_qs, urlsplit

from orthanc import encoded
from pydicom import Dataset, dcmread

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


@contextmanager
def iocm_archive():
    with _Archive(("127.0.0.1", 0), _Handler) as server:
        server.shown, server.rejected, server.notes = {}, {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class _Archive(HTTPServer):
    """`shown` and `rejected` hold files by their UID."""

    def url(self):
        return f"http://127.0.0.1:{self.server_port}/web"

    def add(self, *objects):
        for ds in objects:
            self.shown[ds.SOPInstanceUID] = encoded(ds)

    def take(self, content):
        """Gives the HTTP status."""
        ds = dcmread(BytesIO(content))
        if ds.SOPInstanceUID in self.rejected:
            return 409
        if ds.Modality != "KO" or ds.ConceptNameCodeSequence[0].CodeValue != "113037":
            self.shown[ds.SOPInstanceUID] = content
            return 200
        self.notes.append(content)
        for series in ds.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence:
            for image in series.ReferencedSOPSequence:
                uid = image.ReferencedSOPInstanceUID
                self.rejected[uid] = self.shown.pop(uid)
        return 200


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        steps = url.path.split("/")[2:]
        if len(steps) == 6:
            return self._answer(200, "application/dicom", self.server.shown[steps[5]])
        within = steps[1::2] or parse_qs(url.query).get("StudyInstanceUID", [])
        rows = {}
        for content in self.server.shown.values():
            ds = dcmread(BytesIO(content), specific_tags=[*_UIDS, "SOPClassUID", "Modality"])
            uids = [ds[keyword].value for keyword in _UIDS]
            if uids[: len(within)] == within:
                rows[uids[len(steps) // 2]] = ds.to_json_dict()
        return self._answer(200, "application/dicom+json", json.dumps([*rows.values()]).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        content = body.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0]
        receipt, stored = Dataset(), Dataset()
        stored.ReferencedSOPInstanceUID = dcmread(BytesIO(content)).SOPInstanceUID
        receipt.ReferencedSOPSequence = [stored]
        status = self.server.take(content)
        self._answer(status, "application/dicom+json", receipt.to_json().encode())

    def _answer(self, status, kind, body):
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
