"""Simulates a department for the demo: its exams, a modality that sends them, and a webhook."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle
from secrets import token_hex
from threading import Event, Thread
from uuid import uuid4

from pydicom import Dataset
from pynetdicom import AE

from sidemark.archives.settings import DEFAULT_AE_TITLE
from sidemark.demo.archive import (
    cr_image,
    encoded,
    left_leg,
    mirrored_right_leg,
    right_leg,
    trimmed,
    unmarked_leg,
)

_FAULT_WEIGHTS = {
    # How often each station has each fault, in the order above.
    "ROOM 1": (16, 3, 0, 1, 0),
    "ROOM 2": (10, 4, 4, 1, 1),
    "EMERGENCY": (9, 3, 3, 3, 2),
    "MOBILE": (4, 9, 1, 2, 4),
}
_PARTS = {"LEG": "XR LOWER LEG", "ANKLE": "XR ANKLE", "KNEE": "XR KNEE"}
_PAST_EXAMS, _DAYS = 120, 180
_ARRIVALS = 100
Show = Callable[[str], None]
_LOOPBACK = "127.0.0.1"
_SECONDS_BETWEEN_EXAMS = 15


class Fault(StrEnum):
    NONE = "a correct image"
    NO_SIDE = "an image with no side recorded"
    WRONG_SIDE = "an image recorded as the wrong side"
    NO_MARKER = "an image with no marker"
    ONLY_DESCRIBED = "an image whose side is only in its description"


_ARRIVING = (Fault.WRONG_SIDE, Fault.NO_MARKER, Fault.NONE, Fault.NO_SIDE, Fault.NONE)


def past_exams(today: date) -> Iterator[tuple[str, bytes]]:
    """Yields half a year of exams, as each file's place in the archive and its content."""
    chance = random.Random(1)
    for number, station in zip(range(_PAST_EXAMS), cycle(_FAULT_WEIGHTS)):
        (fault,) = chance.choices(list(Fault), _FAULT_WEIGHTS[station])
        day = today - timedelta(2 + number * _DAYS // _PAST_EXAMS)
        taken = datetime.combine(day, time(chance.randrange(8, 18), chance.randrange(60)))
        image = _exam(f"PAST{number:03}", station, fault, taken, chance)
        yield f"past/{number:03}.dcm", encoded(image)


def arriving_exams() -> Iterator[tuple[Fault, Dataset]]:
    """Yields new studies, each taken at the moment that it is asked for."""
    chance = random.Random(2)
    for _, fault, station in zip(range(_ARRIVALS), cycle(_ARRIVING), cycle(_FAULT_WEIGHTS)):
        accession = f"NEW{uuid4().hex[:8].upper()}"
        yield fault, _exam(accession, station, fault, datetime.now(), chance)


def _exam(name: str, station: str, fault: Fault, taken: datetime, chance: random.Random) -> Dataset:
    side, other = chance.choice([("L", "R"), ("R", "L")])
    right = mirrored_right_leg if chance.random() < 0.15 else right_leg
    unmarked = fault in (Fault.NO_MARKER, Fault.ONLY_DESCRIBED)
    picture = unmarked_leg if unmarked else left_leg if side == "L" else right
    image = cr_image(trimmed(picture()), name, 1)
    image.AccessionNumber, image.StationName = name, station
    image.OperatorsName = f"Technologist^{'ABCD'[sum(name.encode()) % 4]}"
    image.StudyDate, image.StudyTime = f"{taken:%Y%m%d}", f"{taken:%H%M%S}"
    image.BodyPartExamined, image.StudyDescription = chance.choice(list(_PARTS.items()))
    image.Laterality = {Fault.NO_SIDE: "", Fault.WRONG_SIDE: other}.get(fault, side)
    if fault is Fault.ONLY_DESCRIBED:
        image.Laterality = ""
        image.StudyDescription += " LEFT" if side == "L" else " RIGHT"
    return image


@contextmanager
def alert_webhook(show: Show) -> Iterator[str]:
    """Runs a webhook that shows each alert, and gives its Apprise URL."""
    path = f"/{token_hex()}"

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_POST(self) -> None:
            if self.path != path:
                self.send_error(404)
                return
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            show(f"ALERT: {alert['title']}")
            for line in alert["message"].splitlines():
                show(f"    {line}")
            self.send_response(200)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """Logs nothing, since the alert itself is shown."""

    with HTTPServer((_LOOPBACK, 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"json://{_LOOPBACK}:{server.server_port}{path}"
        finally:
            server.shutdown()


def send_exams(port: int, show: Show, stopping: Event) -> None:
    """Sends exams by DICOM until they run out, or the service no longer answers."""
    for fault, image in arriving_exams():
        modality = AE("DEMO")
        modality.add_requested_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
        association = modality.associate(_LOOPBACK, port, ae_title=DEFAULT_AE_TITLE)
        if not association.is_established:
            return
        show(f"{image.StationName} sends {fault}.")
        association.send_c_store(image)
        association.release()
        if stopping.wait(_SECONDS_BETWEEN_EXAMS):
            return
