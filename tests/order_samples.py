"""HL7 order messages, a sender for them, and tables of orders."""

import csv
import socket
from itertools import count

import hl7

from sidemark.audit.order_table import check_order_table
from sidemark.common.workers import unwatched
from sidemark.findings.judging import judge_all
from sidemark.store.database import open_database

_numbers = count(1)


def segment(name, **fields):
    """Fields are given by number, as f4="..."."""
    last = max(int(key[1:]) for key in fields)
    return "|".join([name, *(str(fields.get(f"f{n}", "")) for n in range(1, last + 1))])


def message(*segments, kind="ORM^O01", at=None, charset="", name="SECRET^NAME"):
    """Each is sent a second after the last, unless it is `at` another time."""
    number = next(_numbers)
    at = at or f"20240305{10 + number // 3600}{number // 60 % 60:02}{number % 60:02}"
    header = f"MSH|^~\\&|RIS|HOSPITAL|SIDEMARK||{at}||{kind}|M{number}|P|2.5.1||||||{charset}"
    return "\r".join([header, f"PID|1||SECRET-ID^^^HOSPITAL||{name}||19610203", *segments, ""])


def requested(accession, description, control="NW", number=None, **obr):
    numbers = {"f2": f"P-{number or accession}", "f3": f"F-{number or accession}"}
    asked = {"f1": 1, "f4": f"1234^{description}^LOCAL", "f18": accession} | numbers | obr
    return segment("ORC", f1=control, **numbers), segment("OBR", **asked)


def order(accession, description, control="NW", *more, number=None, obr=(), **header):
    return message(
        *requested(accession, description, control, number, **dict(obr)), *more, **header
    )


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def framed(sent):
    return b"\x0b" + (sent.encode() if isinstance(sent, str) else sent) + b"\x1c\r"


def answer(connection):
    """The next acknowledgement, or None if the connection was closed."""
    received = b""
    while not received.endswith(b"\x1c\r"):
        if not (piece := connection.recv(1)):
            return None
        received += piece
    return hl7.parse(received[1:-2].decode("latin-1"))


def send_hl7(port, *messages):
    """Each one's acknowledgement code."""
    with connect(port) as connection:
        return [connection.sendall(framed(m)) or answer(connection)["MSA.F1"] for m in messages]


def write_table(path, *rows, columns=("accession_number", "description")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *rows])
    return path


def import_table(db, path, judge=True):
    """As `audit --orders` does, for a database that was filled by hand."""
    with open_database(db, write=True, create=True) as connection:
        check_order_table(path).store(connection, unwatched)
        if judge:
            judge_all(connection)
