"""Stores orders, finds those of an image by its accession number, and marks what they bear on."""

import hashlib
import json
import string
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache

from sqlalchemy import ColumnElement, Connection, and_, case, false, func, or_, select, true, tuple_

from sidemark.errors import SidemarkError
from sidemark.laterality.orders import (
    Order,
    OrderAction,
    Procedure,
    id_digest,
    orders_for,
    overtaken_by,
)
from sidemark.laterality.sides import Remark, Saying, Side
from sidemark.store.people import made_key, patient_code, people_key
from sidemark.store.schema import ACCESSION_KEY, files, findings, orders
from sidemark.store.sql import AnyRow, JsonText, insert, now

LONGEST_NUMBER = 199  # as HL7 allows, and short enough for an index
MOST_MESSAGES = 1000
"""So many are kept of one exam. More mean that the field is not an accession number."""
_PAGE = 500
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)  # as the database does it
_NUMBERS = ("placer_number", "filler_number")
_LISTED = orders.c.sender.is_(None)


class OrderError(SidemarkError):
    """An order cannot be used. The message is the cause, and quotes nothing."""


@dataclass(frozen=True)
class Exam:
    """Holds what the RIS has said of one accession number."""

    stored: tuple[Order, ...] = ()
    changed_at: datetime | None = None
    patient: str = ""  # the keyed Patient ID of the image that it is held against, if known

    def of(self, patient: str | None) -> "Exam":
        return replace(self, patient=patient or "") if self.stored else self

    @property
    def orders(self) -> list[Order]:
        """Gives those that stand. With none of either kind but `changed_at`, all were cancelled."""
        return self._standing[0]

    @property
    def anothers_orders(self) -> list[Order]:
        return self._standing[1]

    @property
    def asked(self) -> list[list[str]]:
        return [sorted(repr(order.procedure) for order in kind) for kind in self._standing]

    @cached_property
    def _standing(self) -> tuple[list[Order], list[Order]]:
        return orders_for(self.patient, self.stored)


@dataclass(frozen=True)
class SentOrder:
    order: Order
    identity: str
    """It is the same when its message is sent again, and differs between the orders in one."""
    likely_accession: str = ""
    """It stands in for a missing accession number, if no stored order has this one's numbers."""


def accession_key(number: str) -> str:
    return number.translate(_UPPER).lstrip("0")


def load_exams(db: Connection, numbers: Iterable[str]) -> defaultdict[str, Exam]:
    """Gives the exam of each of these accession numbers, as a header spells them."""
    wanted = {number: key for number in numbers if (key := accession_key(number))}
    keys = sorted(set(wanted.values()))
    by_key: dict[str, list[tuple[str, AnyRow]]] = defaultdict(list)
    for start in range(0, len(keys), _PAGE):
        page = orders.c.accession_key.in_(keys[start : start + _PAGE])
        rows = db.execute(select(orders).where(page)).all()
        unnamed = _unnamed_by_number(db, rows)
        for row in rows:
            later = (each for number in _numbers(row) for each in unnamed[number])
            by_key[row.accession_key] += [(row.accession_number, e) for e in (row, *later)]
    found = {number: _exam(number, by_key[key]) for number, key in wanted.items() if by_key[key]}
    return defaultdict(Exam, found)


def save_message(db: Connection, sent: Sequence[SentOrder]) -> set[str]:
    """Stores a message's orders under the write lock, and gives the keys of the exams changed."""
    changed: set[str] = set()
    key = made_key(db)
    for each in (replace(each, order=_keyed(each.order, key)) for each in sent):
        if number := each.order.accession_number:
            changed |= _save(db, each, {number})
            continue
        numbered = select(orders.c.accession_number).where(_numbered_as([each.order]))
        numbers = set(db.scalars(numbered)) - {""}
        changed |= _save(db, each, numbers)
        if each.likely_accession and not numbers:
            named = replace(each.order, accession_number=each.likely_accession)
            changed |= _save(db, replace(each, order=named), {each.likely_accession})
    return changed


def save_listed(db: Connection, listed: Sequence[Order], read_at: datetime) -> set[str]:
    """Stores a page of an export that was `read_at`, and gives the keys of the exams changed."""
    key = made_key(db)
    rows = [_row(_keyed(each, key), "") | {"stored_at": read_at} for each in listed]
    unique = list({(row["accession_key"], row["digest"]): row for row in rows}.values())
    adding = insert(db, orders).on_conflict_do_update(
        index_elements=orders.c["accession_key", "digest"], set_={"sent_at": read_at}
    )
    db.execute(adding, unique)
    these = orders.c.accession_key.in_({row["accession_key"] for row in unique})
    return set(
        db.scalars(select(orders.c.accession_key).where(these, orders.c.stored_at == read_at))
    )


def drop_outdated(db: Connection, read_at: datetime) -> Iterator[set[str]]:
    """Deletes earlier exports' rows for the exams that this one lists, and yields their keys.

    It goes page by page, so that the caller can commit in between.
    """
    newer, key, last = orders.alias(), orders.c.accession_key, 0
    its = (newer.c[name] == orders.c[name] for name in ("accession_key", "accession_number"))
    replaced = select(newer).where(*its, newer.c.sender.is_(None), newer.c.sent_at == read_at)
    old = select(orders.c.id, key).where(_LISTED, orders.c.sent_at != read_at, replaced.exists())
    old = old.order_by(orders.c.id).limit(_PAGE)
    while page := dict(db.execute(old.where(orders.c.id > last)).all()):
        keys, last = set(page.values()), max(page)
        db.execute(orders.delete().where(orders.c.id.in_(page)))
        kept = orders.update().where(key.in_(keys), _LISTED, orders.c.sent_at == read_at)
        db.execute(kept, {"stored_at": now()})
        yield keys


def files_ordered(keys: Collection[str]) -> ColumnElement[bool]:
    """Selects the judged files of these exams."""
    return files.c.id.in_(select(findings.c.file_id).where(ACCESSION_KEY.in_(keys)))


def count_ordered(db: Connection, which: ColumnElement[bool]) -> int:
    """Counts the studies among these files that the latest export lists."""
    key, read_at = (
        orders.c.accession_key,
        db.scalar(select(func.max(orders.c.sent_at)).where(_LISTED)),
    )
    latest = _LISTED & (orders.c.sent_at == read_at)
    ordered = select(key).where(key == ACCESSION_KEY, key != "", latest).exists()
    studies = select(func.count(files.c.study_instance_uid.distinct()))
    return db.execute(studies.join_from(files, findings).where(which, ordered)).scalar_one()


def ordered_studies(db: Connection, keys: Collection[str]) -> list[tuple[str, dict[int, str]]]:
    """Gives each study of these exams, with the reasons of its findings on radiographs, by file."""
    query = select(files.c.id, files.c.study_instance_uid, findings.c.reason).join(findings)
    radiograph = JsonText(files.c.header, "out_of_scope").is_(None)
    studies: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for file_id, study, reason in db.execute(query.where(ACCESSION_KEY.in_(keys), radiograph)):
        studies[study or "", 0 if study else file_id][file_id] = reason
    return [(study, reasons) for (study, _), reasons in studies.items()]


def purge_orders_of(db: Connection, which: ColumnElement[bool], *, apply: bool) -> int:
    """Counts or deletes the orders of these files, unless another file rests on them."""
    numbers = db.scalars(select(JsonText(files.c.header, "accession_number")).where(which))
    theirs = orders.c.accession_key.in_({accession_key(number or "") for number in numbers})
    others = findings.c.file_id.not_in(select(files.c.id).where(which))
    return _purge(db, theirs, others, apply=apply)


def purge_orders_without_images(
    db: Connection,
    patient_id: str | None,
    numbers: Iterable[str],
    idle_since: datetime | None,
    *,
    apply: bool,
) -> int:
    """Counts or deletes those of a patient, those with these numbers, and those that are idle."""
    keys, key = set(map(accession_key, numbers)), orders.c.accession_key
    chosen: ColumnElement[bool] = key.in_(keys)
    if code := patient_code(people_key(db), id_digest(patient_id or "")):
        theirs = orders.c.patient_digests.contains(code)
        keys = set(db.scalars(select(key).where(theirs)))
        chosen |= theirs | (key.in_(keys) & orders.c.patient_digests.is_(None))
    if idle_since is not None:
        same = orders.alias()
        heard_at = case((same.c.sender.is_(None), same.c.sent_at), else_=same.c.stored_at)
        chosen = ~select(same).where(same.c.accession_key == key, heard_at > idle_since).exists()
    count = _purge(db, chosen, true(), apply=apply)
    if apply:  # a message that names its order by a number alone goes with that order
        named = orders.alias()
        partners = (
            select(named).where(
                named.c[name] == orders.c[name],
                named.c.sender == orders.c.sender,
                named.c.accession_key != "",
            )
            for name in _NUMBERS
        )
        db.execute(orders.delete().where(key == "", *(~each.exists() for each in partners)))
    return count


def _purge(
    db: Connection, chosen: ColumnElement[bool], remaining: ColumnElement[bool], *, apply: bool
) -> int:
    key = orders.c.accession_key
    # + "": SQLite uses an expression's index only for a value that is no column's.
    needed = select(findings.c.file_id).where(key + "" == ACCESSION_KEY, remaining).exists()
    these = (chosen, key != "", ~needed)
    if apply:
        return db.execute(orders.delete().where(*these)).rowcount
    return db.execute(select(func.count()).select_from(orders).where(*these)).scalar_one()


def _exam(number: str, stored: Sequence[tuple[str, AnyRow]]) -> Exam:
    """Takes the rows that spell the number so, and a later export's that have lost its zeros."""
    spelt = number.translate(_UPPER)
    rows = [row for its, row in stored if its == spelt]
    if spelt.isdigit():
        exact_at = max((row.stored_at for row in rows if row.sender is None), default=datetime.min)
        short = (row for its, row in stored if row.sender is None and its == spelt.lstrip("0"))
        rows += [row for row in short if row.stored_at > exact_at]
    once = {row.digest: row for row in sorted(rows, key=lambda row: row.id)}.values()
    changed_at = max((row.stored_at for row in once), default=None)
    return Exam(tuple(map(_order, once)), changed_at)


def _unnamed_by_number(
    db: Connection, rows: Sequence[AnyRow]
) -> defaultdict[tuple[str, ...], list[AnyRow]]:
    """Finds the messages that name one of these orders by its number alone."""
    found, sent = defaultdict(list), [row for row in rows if row.sender is not None]
    for start in range(0, len(sent), _PAGE):
        unnamed = orders.c.accession_key + "" == ""  # + "": go by the numbers' indexes
        page = _numbered_as(sent[start : start + _PAGE])
        for row in db.execute(select(orders).where(page, unnamed)):
            for number in _numbers(row):
                found[number].append(row)
    return found


def _numbers(order: Order | AnyRow) -> list[tuple[str, ...]]:
    return [(name, order.sender or "", n) for name in _NUMBERS if (n := getattr(order, name))]


def _numbered_as(sent: Sequence[Order | AnyRow]) -> ColumnElement[bool]:
    """Selects the rows that have a number of one of these orders, from the same sender."""
    conditions = []
    for name in _NUMBERS:
        if pairs := {(each.sender, n) for each in sent if (n := getattr(each, name))}:
            numbered = orders.c[name].in_({number for _, number in pairs})
            conditions.append(numbered & tuple_(orders.c.sender, orders.c[name]).in_(pairs))
    return or_(false(), *conditions)


def _save(db: Connection, sent: SentOrder, numbers: Collection[str]) -> set[str]:
    """Stores one order of a message, which is about the exams with these accession numbers."""
    row = _row(sent.order, sent.identity)
    this = and_(*(orders.c[name] == row[name] for name in ("accession_key", "digest")))
    if db.scalar(select(orders.c.id).where(this)):
        return set()
    keys, before = set(map(accession_key, numbers)), load_exams(db, numbers)
    count = select(func.count()).where(orders.c.accession_key.in_(keys), ~_LISTED)
    if db.execute(count).scalar_one() >= MOST_MESSAGES:
        raise OrderError(f"its accession number has had {MOST_MESSAGES:,} messages already")
    db.execute(orders.insert(), row)
    rows = db.execute(select(orders).where(orders.c.accession_key.in_(keys), _LISTED))
    listed = {each.id: _order(each) for each in rows}
    gone = overtaken_by(sent.order, list(listed.values()))
    db.execute(orders.delete().where(orders.c.id.in_([i for i in listed if listed[i] in gone])))
    after = load_exams(db, numbers)
    if any(
        not before[n].changed_at or before[n].of(patient).asked != after[n].of(patient).asked
        for n in numbers
        for patient in ("", *sent.order.patients)
    ):
        return keys
    # News of its progress must not reopen what a person has decided.
    if times := [exam.changed_at for exam in before.values() if exam.changed_at]:
        db.execute(orders.update().where(this), {"stored_at": min(times)})
    return set()


def _row(order: Order, identity: str) -> dict[str, object]:
    number = order.accession_number.translate(_UPPER)
    procedure = json.dumps(vars(order.procedure), default=vars, separators=(",", ":"))
    numbers = {name: getattr(order, name) or None for name in (*_NUMBERS, "procedure_id")}
    return numbers | {
        "accession_key": accession_key(number),
        "digest": _digest(identity or number, order.action, procedure, *order.patients),
        "accession_number": number,
        "action": order.action,
        "procedure": procedure,
        "sender": order.sender,
        "patient_digests": " ".join(order.patients) or None,
        "sent_at": order.sent_at,
        "stored_at": now(),
    }


def _order(row: AnyRow) -> Order:
    numbers = (row.placer_number or "", row.filler_number or "", row.procedure_id or "")
    asked = (OrderAction(row.action), _procedure(row.procedure))
    patients = tuple((row.patient_digests or "").split())
    return Order(row.accession_number, *asked, row.sent_at, row.sender, *numbers, patients)


@lru_cache(maxsize=4096)
def _procedure(text: str) -> Procedure:
    fields = json.loads(text)
    sides = {part: tuple(map(Side, each)) for part, each in fields["sides"].items()}
    remarks = tuple(Remark(each["field"], Saying(each["says"])) for each in fields["remarks"])
    return Procedure(fields["text"], tuple(fields["parts"]), sides, remarks, tuple(fields["limbs"]))


def _keyed(order: Order, key: bytes) -> Order:
    patients = tuple(patient_code(key, each) for each in order.patients if each)
    return replace(order, patients=patients) if order.patients else order


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]
