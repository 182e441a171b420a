"""Reads the orders in an HL7 v2 ORM or OMI message, and words the acknowledgement.

The fields are those of IHE's Scheduled Workflow. No refusal quotes a message.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import Enum
from itertools import islice
from typing import Any

import hl7

from sidemark.dicom.descriptions.codes import by_word
from sidemark.dicom.descriptions.orders import read_procedure
from sidemark.errors import SidemarkError
from sidemark.laterality.orders import Order, OrderAction, Procedure, id_digest
from sidemark.store.orders import LONGEST_NUMBER, SentOrder, accession_key
from sidemark.store.sql import now

_MOST_ORDERS = 100
_MOST_SEGMENTS = 1000
_MOST_FIELDS = 50_000
_HEADER = re.compile(r"MSH([!-/:-@\[-`{-~])([!-/:-@\[-`{-~]{4,5})\1[^\r\n]*")
_NO_HEADER = r"MSH|^~\&|"
_ACTIONS = by_word(
    {
        OrderAction.NEW: "NW OK SN NA CH RO",
        OrderAction.CHANGE: "XO XX XR",
        OrderAction.STATUS: "SC SR PA HD OH HR RL OE OR RE",
        OrderAction.CANCEL: "CA OC CR DC OD DR RP RU RQ",
    }
)
"""These are the order control codes of ORC-1. RP, RU and RQ name the order that RO replaces."""
_CANCELLED = ("CA", "DC", "RP")  # as the status in ORC-5
_ACCESSIONS = ("IPC-1", "OBR-18")
_PLACERS, _FILLERS = ("ORC-2", "OBR-2"), ("ORC-3", "OBR-3")
_PROCEDURE_IDS = ("IPC-2", "OBR-19")
_DESCRIPTIONS = ("OBR-4", "OBR-44", "IPC-6")
_MODIFIERS = ("OBR-45", "OBR-46", "OBR-47")
_COMMENTS = ("NTE-3", "OBR-13", "OBR-31", "OBR-39", "ORC-16", "DG1-3", "DG1-4")
_TEXT_TYPES = ("ST", "TX", "FT", "CE", "CWE")  # of an OBX, which may also hold a whole document
_CHARACTER_SETS = {
    "UNICODE": "utf-8",
    "UNICODE UTF-8": "utf-8",
    "ISO IR6": "ascii",
    "ISO IR14": "shift_jis",
    "ISO IR87": "iso2022_jp_ext",
    "ISO IR159": "iso2022_jp_ext",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc_kr",
    "BIG-5": "big5",
}


class Fault(Enum):
    """Gives the acknowledgement code, and the error's code and name in HL7's table 0357."""

    MALFORMED = ("AR", "100", "Segment sequence error")
    MISSING = ("AE", "101", "Required field missing")
    UNKNOWN_VALUE = ("AE", "103", "Table value not found")
    UNSUPPORTED = ("AR", "200", "Unsupported message type")
    TOO_LARGE = ("AR", "207", "Application internal error")
    NOT_STORED = ("AR", "206", "Application record locked")


class RefusalError(SidemarkError):
    def __init__(self, fault: Fault, cause: str) -> None:
        super().__init__(cause)
        self.fault = fault


@dataclass(frozen=True)
class _Segments:
    """Gives the values of some segments of a message, by names such as OBR-4."""

    segments: Sequence[hl7.Segment]
    encoding: str

    def named(self, *names: str) -> "_Segments":
        return replace(self, segments=[each for each in self.segments if str(each[0]) in names])

    def values(self, *fields: str) -> Iterator[list[list[str]]]:
        """Yields each repetition of these fields as components, and those as subcomponents."""
        for name, number in (field.split("-") for field in fields):
            for segment in self.named(name).segments:
                _, _, repetition, component, sub = segment.separators
                field = str(segment[int(number)]) if int(number) < len(segment) else ""
                for value in filter(None, field.split(repetition)):
                    parts = value.split(component)
                    yield [[self._unescaped(e, segment) for e in p.split(sub)] for p in parts]

    def first(self, *fields: str) -> str:
        return next(filter(None, (value[0][0] for value in self.values(*fields))), "")

    def _unescaped(self, text: str, segment: hl7.Segment) -> str:
        """The library's own logs the text where it fails, and drops all after a lone backslash."""
        marks: dict[str, str] = dict(
            zip("FRSTE", segment.separators[1:] + segment.esc, strict=True)
        )
        mark = re.escape(segment.esc)

        def meant(escape: re.Match[str]) -> str:
            name: str = escape[1]
            if name.startswith("X"):
                return _decoded(bytes.fromhex(name[1:]), self.encoding)
            return marks.get(name, " " if name.startswith(".") else "")

        known = r"[FRSTEHN]|X(?:[0-9A-Fa-f]{2})+|\.[a-z]{2} ?[+-]?\d*|[CM][0-9A-Fa-f]{4,6}"
        plain = re.sub(f"{mark}({known}){mark}", meant, text).replace("\0", " ").strip()
        return "" if plain == '""' else plain


def read_orders(block: bytes, accession_field: str | None = None) -> list[SentOrder]:
    """Gives the orders of one message, or raises `RefusalError`."""
    message = _parse(block)
    kind = message.first("MSH-9").upper()
    if kind not in ("ORM", "OMI"):
        raise RefusalError(Fault.UNSUPPORTED, "only ORM and OMI messages are taken")
    sender = "/".join(message.first(field) for field in ("MSH-3", "MSH-4"))[:LONGEST_NUMBER]
    # A sender that tries again may stamp the message anew, but keeps its control ID.
    control, sent_at = message.first("MSH-10", "MSH-7"), _time(message.first("MSH-7"))
    names = tuple(" ".join(part[0] for part in name[:2]) for name in message.values("PID-5"))
    ids = [each[0][0] for each in message.values("PID-3", "PID-2", "PID-4") if each[0][0]]
    whose: dict[str, Any] = {
        "sender": sender,
        "sent_at": sent_at,
        "patients": tuple(map(id_digest, ids[:10])),
    }
    orders = (o for group in _groups(message) for o in _orders(group, names[:10], accession_field))
    found = [replace(o, **whose) for o in islice(orders, _MOST_ORDERS + 1)]
    if len(found) > _MOST_ORDERS:
        raise RefusalError(Fault.TOO_LARGE, f"it holds more than {_MOST_ORDERS} orders")
    return [
        _with_accession(SentOrder(o, repr((control, at, _numbers(o)))), accession_field)
        for at, o in enumerate(_told_apart(found))
    ]


def acknowledgement(block: bytes, refusal: RefusalError | None = None) -> bytes:
    """Answers a message in HL7's original mode. Only its header is read, which may be missing."""
    start = _header(block) or _NO_HEADER
    separator, component = start[3], start[4]
    fields = ["", "", *start.split(separator)[1:], *[""] * 18]  # by their numbers
    trigger = [*fields[9].split(component), ""][1]
    header = ["MSH", fields[2], fields[5] or "SIDEMARK", fields[6], fields[3], fields[4]]
    header += [f"{datetime.now().astimezone():%Y%m%d%H%M%S%z}", ""]
    header += [component.join(["ACK", trigger, "ACK"]), hl7.generate_message_control_id()]
    segments = [[*header, fields[11] or "P", fields[12] or "2.5.1"]]
    if refusal is None:
        segments.append(["MSA", "AA", fields[10]])
    else:
        code, number, name = refusal.fault.value
        error = component.join([number, name, "HL70357"])
        cause = hl7.parse(f"MSH{separator}{fields[2]}{separator}").escape(str(refusal))
        segments += [
            ["MSA", code, fields[10], cause],
            ["ERR", "", "", error, "E", "", "", "", cause],
        ]
    return "".join(f"{separator.join(each)}\r" for each in segments).encode("latin-1")


def _header(block: bytes) -> str | None:
    found = _HEADER.match(block.removeprefix(codecs.BOM_UTF8).lstrip()[:4096].decode("latin-1"))
    distinct = found and len({*found[0][3:8]}) == 5
    return re.sub("[\x0b\x1c]", "", found[0]) if found and distinct else None


def _parse(block: bytes) -> _Segments:
    if not (header := _header(block)):
        raise RefusalError(Fault.MALFORMED, "it does not start with a valid MSH segment")
    encoding = _encoding(header, block)
    text = _decoded(block.removeprefix(codecs.BOM_UTF8), encoding).strip()
    if max(map(text.count, "\r\n")) > _MOST_SEGMENTS:
        raise RefusalError(Fault.TOO_LARGE, f"it holds more than {_MOST_SEGMENTS:,} segments")
    if sum(map(text.count, header[3:8])) > _MOST_FIELDS:
        raise RefusalError(Fault.TOO_LARGE, f"it holds more than {_MOST_FIELDS:,} fields")
    # Some senders end a segment with a line feed, and others leave one within a comment.
    text = re.sub(rf"[\r\n]+(?=[A-Z][A-Z0-9]{{2}}{re.escape(header[3])})", "\0\r", text)
    text = re.sub(r"(?<!\0)\r|\n", " ", text).replace("\0\r", "\r")
    if re.search("\r(MSH|BHS|FHS)", text) or "\x0b" in text:
        raise RefusalError(Fault.MALFORMED, "it holds several messages: send each by itself")
    return _Segments(hl7.parse(text), encoding)


def _encoding(header: str, block: bytes) -> str:
    """Gives the codec that MSH-18 names. With none, it is UTF-8 if it can be, else Windows'."""
    declared = [*header.split(header[3]), *[""] * 18][17].split(header[5])[-1].strip().upper()
    name = _CHARACTER_SETS.get(declared) or re.sub("^8859/", "iso8859-", declared)
    if name in ("", "ASCII", "ascii"):
        return ""
    with suppress(LookupError, ValueError):
        if header.encode("latin-1")[:8].decode(name) == header[:8]:
            return name
    if not block.isascii():
        raise RefusalError(Fault.UNKNOWN_VALUE, "the character set in MSH-18 is not known")
    return ""


def _decoded(content: bytes, encoding: str) -> str:
    """What cannot be decoded is replaced, and the loose reading then takes the text as unclear."""
    with suppress(UnicodeError):
        return content.decode(encoding or "utf-8")
    return content.decode(encoding or "cp1252", "replace")


def _time(stamp: str) -> datetime:
    with suppress(ValueError, OverflowError, OSError):
        at: datetime | None = hl7.parse_datetime(stamp)
        if at:  # with no offset, it is by this machine's zone
            return at.astimezone(UTC).replace(tzinfo=None)
    return now()


def _groups(message: _Segments) -> list[_Segments]:
    """Gives each order's segments, with the comments that come before the first."""
    groups: list[list[hl7.Segment]] = [[]]
    for segment in message.segments:
        name, last = str(segment[0]), groups[-1]
        if name == "ORC" or (name == "OBR" and len(groups) == 1):
            groups.append([])
        elif name == "OBR" and any(str(each[0]) == "OBR" for each in last):
            groups.append([each for each in last if str(each[0]) == "ORC"])
        groups[-1].append(segment)
    if len(groups) == 1:
        raise RefusalError(Fault.MISSING, "it has no ORC or OBR segment")
    shared = replace(message, segments=groups[0]).named("NTE", "DG1", "OBX").segments
    return [replace(message, segments=[*own, *shared]) for own in groups[1:]]


def _orders(
    group: _Segments, names: tuple[str, ...], accession_field: str | None
) -> Iterator[Order]:
    """Yields an order for each accession number that its segments give, or one with none."""
    if not (action := _ACTIONS.get(group.first("ORC-1").upper() or "NW")):
        raise RefusalError(Fault.UNKNOWN_VALUE, "the order control code in ORC-1 is not known")
    if group.first("ORC-5").upper() in _CANCELLED:
        action = OrderAction.CANCEL
    steps: dict[str, list[hl7.Segment]] = {}
    for step in group.named("IPC").segments:
        steps.setdefault(replace(group, segments=[step]).first("IPC-1"), []).append(step)
    others = [each for each in group.segments if str(each[0]) != "IPC"]
    for own in steps.values() or [[]]:
        part = replace(group, segments=[*own, *others])
        accession = part.first(*[accession_field] if accession_field else _ACCESSIONS)
        numbers = part.first(*_PLACERS), part.first(*_FILLERS), part.first(*_PROCEDURE_IDS)
        if max(map(len, (accession, *numbers))) > LONGEST_NUMBER:
            raise RefusalError(Fault.TOO_LARGE, f"a number has over {LONGEST_NUMBER} characters")
        yield Order(accession, OrderAction(action), _procedure(part, names), now(), "", *numbers)


def _procedure(order: _Segments, names: tuple[str, ...]) -> Procedure:
    coded = [[" & ".join(part) for part in value] for value in order.values(*_DESCRIPTIONS)]
    # A code's two meanings come before its values, which only some tables spell out.
    descriptions = [value[at] for at in (1, 4, 8, 0, 3) for value in coded if at < len(value)]
    sided = [[part[0] for part in value] for value in order.values(*_MODIFIERS)]
    sided += [part for value in order.values("OBR-15") for part in value[4:5]]
    # With a meaning beside it, a code of one letter may be anything, as in R for routine.
    modifiers = [each for code in sided for each in code[len(code[0]) == 1 and any(code[1:2]) : 2]]
    sites = [each for value in order.values("OBR-15") for part in value[3:4] for each in part[:2]]
    observations = (replace(order, segments=[each]) for each in order.named("OBX").segments)
    textual = (each for each in observations if each.first("OBX-2") in _TEXT_TYPES)
    answers = (value for each in textual for value in each.values("OBX-5"))
    comments = [" ".join(map(" ".join, value)) for value in (*order.values(*_COMMENTS), *answers)]
    return read_procedure(tuple(descriptions), tuple(modifiers), (*sites, *comments), names)


def _numbers(order: Order) -> tuple[str | None, ...]:
    return (order.sender, order.placer_number, order.filler_number, order.procedure_id)


def _told_apart(orders: Sequence[Order]) -> Iterator[Order]:
    """Numbers the procedures of one message that would otherwise replace each other."""
    keys = [(each.accession_number, each.action, _numbers(each)) for each in orders]
    counts = Counter(keys)
    for at, (order, key) in enumerate(zip(orders, keys, strict=True)):
        alike = counts[key] > 1 and not order.procedure_id
        yield replace(order, procedure_id=f"#{keys[:at].count(key)}") if alike else order


def _with_accession(sent: SentOrder, accession_field: str | None) -> SentOrder:
    """Falls back on the filler's number. An update may also name its order by a number alone."""
    order = sent.order
    if accession_key(order.accession_number):
        return sent
    filler = (
        order.filler_number if accession_key(order.filler_number) and not accession_field else ""
    )
    if order.action is not OrderAction.NEW and (order.placer_number or order.filler_number):
        return replace(sent, order=replace(order, accession_number=""), likely_accession=filler)
    if not filler:
        where = accession_field or "IPC-1, OBR-18, ORC-3 or OBR-3; or set hl7.accession_field"
        raise RefusalError(Fault.MISSING, f"an order has no accession number in {where}")
    return replace(sent, order=replace(order, accession_number=filler))
