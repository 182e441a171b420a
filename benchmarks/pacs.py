"""Times `audit` and `fix` in an Orthanc behind a slow link, beside their bare transfers.

Half of the studies are chests. Each has two 10 MB views, in a series each. A proxy holds all bytes
back for 10 ms each way. Every audit must give the findings that the same files give as a folder.

A bare transfer takes one object at a time over one connection, parses and keeps nothing, and pays
for no start-up. It is timed on a sample, with requests and pynetdicom as they come, and again tuned
as Sidemark's own are: no gzip, large PDUs and no Nagle delay. A bare repair fetches, stores and
fetches. Sidemark fetches once more, so as not to overwrite someone else's change.
"""

import json
import multiprocessing
import socket
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import requests
import timing
from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, build_role, evt

import sidemark
from sidemark.archives.dimse import GET
from sidemark.archives.pynetdicom_patches import transfer_without_delay
from sidemark.archives.receiver import MOST_PDU_BYTES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from orthanc import Orthanc

ROUND_TRIP_SECONDS = 0.02
DICOM_PARTS = 'multipart/related; type="application/dicom"'
AS_STORED = {"Accept": f"{DICOM_PARTS}; transfer-syntax=*"}
KEYS = ("QueryRetrieveLevel", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_PICTURES, _SAMPLE = 8, 16


def measure(bench):
    count = bench.size(96, 240)
    with bench.temporary() as place, Orthanc(place / "orthanc", OverwriteInstances=True) as pacs:
        fill(pacs, place / "export", sorted(bench.files(_PICTURES).iterdir()), count)
        sidemark.audit_folder(place / "export", db=place / "folder.db")
        with slow_link(pacs.http_port) as web_port, slow_link(pacs.dicom_port) as dimse_port:
            web = f"http://127.0.0.1:{web_port}/dicom-web"
            dimse = f"dicom://ORTHANC@127.0.0.1:{dimse_port}"
            sample = [f"2.25.1{n // 2}/2.25.2{n}/2.25.3{n}".split("/") for n in range(_SAMPLE)]
            for name, url, download in (
                ("DICOMweb", web, partial(wado, web, sample)),
                ("DIMSE", dimse, partial(c_get, dimse_port, sample)),
            ):
                cost = timing.sidemark("audit", url, "--db", place / f"{name}.db", cores=2)
                assert findings(place / f"{name}.db") == findings(place / "folder.db")
                yield from figures(
                    f"`audit` by {name}", count, cost, "a bare download", download, 0.5
                )
            written, cost = fix(web, place, studies=count // 8)
            transfers = partial(wado, web, sample, and_back=True)
            yield from figures(
                "`fix` by DICOMweb", written, cost, "its bare transfers", transfers, 1.2
            )


def figures(job, count, cost, beside, bare, at_most):
    usual, tuned = (seconds(partial(bare, tuned=t)) / _SAMPLE * count for t in (False, True))
    yield timing.Figure(job, count, "images", cost.elapsed, cost, beside, usual, at_most)
    yield timing.Figure(
        f"The same {job}", count, "images", cost.elapsed, None, f"{beside}, tuned", tuned
    )


def fix(url, place, studies):
    db, output = place / "DICOMweb.db", place / "fixed.jsonl"
    sidemark.approve_proposals(everything=True, by="benchmark", db=db)
    options = ("--db", db, "--apply", "--in-place", "--limit", studies, "--json")
    cost = timing.sidemark("fix", url, *options, cores=2, output=output)
    results = [json.loads(line)["result"] for line in output.read_text().splitlines()]
    assert set(results) == {"fixed"}
    return len(results), cost


def fill(pacs, folder, limbs, count):
    folder.mkdir()
    for number in range(count):
        study, view = divmod(number, 2)
        ds = dcmread(limbs[study // 2 % len(limbs)])
        ds.StudyInstanceUID, ds.SeriesInstanceUID = f"2.25.1{study}", f"2.25.2{number}"
        ds.SOPInstanceUID = ds.file_meta.MediaStorageSOPInstanceUID = f"2.25.3{number}"
        ds.SeriesNumber, ds.StudyDate = view + 1, f"2024{study % 12 + 1:02}{study % 28 + 1:02}"
        ds.PatientID = ds.AccessionNumber = f"N{study}"
        if study % 2:
            ds.BodyPartExamined, ds.StudyDescription = "CHEST", "XR CHEST 2 VIEWS"
        ds.save_as(folder / str(number))
        pacs.add((folder / str(number)).read_bytes())


def findings(db):
    lines = (each.as_json() | {"path": "", "location": ""} for each in sidemark.list_findings(db))
    return {line["sop_instance_uid"]: line for line in lines}


def seconds(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def wado(url, sample, tuned, and_back=False):
    """Fetches each object. `and_back`, it then stores it and fetches it again, as a repair must."""
    with requests.Session() as web:
        web.trust_env = False
        web.hooks["response"].append(lambda response, **_: response.raise_for_status())
        headers = AS_STORED | ({"Accept-Encoding": "identity"} if tuned else {})

        def fetch(study, series, sop):
            location = f"{url}/studies/{study}/series/{series}/instances/{sop}"
            response = web.get(location, headers=headers, stream=True)
            return response.headers["Content-Type"], b"".join(response.iter_content(1 << 20))

        for uids in sample:
            kind, body = fetch(*uids)
            if and_back:
                kinds = {"Content-Type": kind, "Accept": "application/dicom+json"}
                web.post(f"{url}/studies", body, headers=kinds)
                fetch(*uids)


def c_get(port, sample, tuned):
    kind, received = uid.ComputedRadiographyImageStorage, []
    ae = AE("SIDEMARK")
    for service in (GET, kind):
        ae.add_requested_context(service, uid.ExplicitVRLittleEndian)
    association = ae.associate(
        "127.0.0.1",
        port,
        ae_title="ORTHANC",
        ext_neg=[build_role(kind, scp_role=True)],
        evt_handlers=[(evt.EVT_C_STORE, lambda _: received.append(1) or 0)]
        + [(evt.EVT_CONN_OPEN, transfer_without_delay)] * tuned,
        **({"max_pdu": MOST_PDU_BYTES} if tuned else {}),
    )
    for uids in sample:
        (query := Dataset()).update(dict(zip(KEYS, ("IMAGE", *uids), strict=True)))
        list(association.send_c_get(query, GET))
    association.release()
    assert len(received) == len(sample)


@contextmanager
def slow_link(port):
    """Gives a port of this machine that leads to that one, through a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as front:
        proxy = multiprocessing.get_context("fork").Process(target=relay, args=(front, port))
        proxy.start()
        try:
            yield front.getsockname()[1]
        finally:
            proxy.kill()
            proxy.join()


def relay(front, port):
    def take(source, held):
        with suppress(OSError):
            while piece := source.recv(1 << 20):
                held.put((time.monotonic() + ROUND_TRIP_SECONDS / 2, piece))
        held.put(None)

    def give(sink, held):
        with suppress(OSError):
            for due, piece in iter(held.get, None):
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)

    while True:
        near = no_delay(front.accept()[0])
        far = no_delay(socket.create_connection(("127.0.0.1", port)))
        for source, sink in ((near, far), (far, near)):
            held = SimpleQueue()
            threading.Thread(target=take, args=(source, held), daemon=True).start()
            threading.Thread(target=give, args=(sink, held), daemon=True).start()


def no_delay(connection):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
