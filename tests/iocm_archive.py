"""Small DICOMweb archives on the loopback address that honour IOCM rejection notes."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from urllib.parse import parse_qs, urlsplit

from orthanc import encoded
from pydicom import Dataset, dcmread

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_OF_THE_SERIES = ("Modality", "SeriesDescription", "BodyPartExamined", "SeriesNumber", "Laterality")


@contextmanager
def iocm_archive(like_dcm4chee=False):
    with (_Dcm4chee if like_dcm4chee else _Archive)(("127.0.0.1", 0), _Handler) as server:
        server.shown, server.rejected, server.notes, server.series = {}, {}, [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class _Archive(HTTPServer):
    """`shown` and `rejected` hold files by their UID."""

    forbidden = False

    def url(self):
        return f"http://127.0.0.1:{self.server_port}/web"

    def add(self, *objects):
        for ds in objects:
            self.keep(ds, encoded(ds))

    def keep(self, ds, content):
        self.shown[ds.SOPInstanceUID] = content

    def retrieved(self):
        """The files as a client gets them."""
        return self.shown

    def take(self, content):
        """Gives the HTTP status."""
        ds = dcmread(BytesIO(content))
        if ds.SOPInstanceUID in self.rejected:
            return 409
        if ds.Modality != "KO" or ds.ConceptNameCodeSequence[0].CodeValue != "113037":
            self.keep(ds, content)
            return 200
        self.notes.append(content)
        for series in ds.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence:
            for image in series.ReferencedSOPSequence:
                uid = image.ReferencedSOPInstanceUID
                self.rejected[uid] = self.shown.pop(uid)
        return 200


class _Dcm4chee(_Archive):
    """Keeps a record of each series as dcm4chee-arc-light does, by its source.

    The first image makes the record, with its empty values. A later one fills blanks in it, or with
    the policy MERGE changes values too, but never empties one. The record is written over every
    image that is retrieved. An image that is stored again in another series leaves its old one,
    which is removed once it is empty, unless the archive overwrites only `within_series`.
    """

    policy, within_series = "SUPPLEMENT", False

    def keep(self, ds, content):
        key, series = ds.SOPInstanceUID, ds.SeriesInstanceUID
        was = _series_of(self.shown[key]) if key in self.shown else series
        if was != series and self.within_series:
            key = f"{series}/{key}"
        self.shown[key] = content
        if was not in map(_series_of, [*self.shown.values(), *self.rejected.values()]):
            del self.series[was]
        values = {keyword: ds.get(keyword) for keyword in _OF_THE_SERIES if keyword in ds}
        record = self.series.setdefault(series, values)
        for keyword, value in values.items():
            if value and (self.policy == "MERGE" or not record.get(keyword)):
                record[keyword] = value

    def retrieved(self):
        merged = {}
        for key, content in self.shown.items():
            ds = dcmread(BytesIO(content))
            ds.update(self.series[ds.SeriesInstanceUID])
            merged[key] = encoded(ds)
        return merged


def _series_of(content):
    return dcmread(BytesIO(content), specific_tags=["SeriesInstanceUID"]).SeriesInstanceUID


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.forbidden:
            return self._answer(403, "text/plain", b"")
        url = urlsplit(self.path)
        steps = url.path.split("/")[2:]
        if len(steps) == 6:
            files = self.server.retrieved()
            content = files.get(f"{steps[3]}/{steps[5]}") or files[steps[5]]
            return self._answer(200, "application/dicom", content)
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
