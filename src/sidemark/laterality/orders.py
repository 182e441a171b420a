"""Works out which orders stand for an exam, and adds what they say to an image's header.

Every message is kept, and they are replayed in the order in which they were sent. So neither a
repeat nor a message that was overtaken changes the result.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.sides import Remark, Saying, Side, combine
from sidemark.laterality.witnesses import REGIONS, Claim, HeaderFacts

THE_ORDER = "the order"
THE_EXPORT = "the exported order"
"""An export's claim goes by this name where a message about the same exam says otherwise."""
ANOTHERS_ORDER = "an order under another Patient ID"
UNREAD_LIMB = "its order names a limb, and its pixels have yet to be read"


class OrderAction(StrEnum):
    NEW = "new"
    CHANGE = "change"
    STATUS = "status"
    """It only tells how the order is getting on, and leaves out the earlier comments."""
    CANCEL = "cancel"


@dataclass(frozen=True)
class Procedure:
    """Holds what an order asks for, as it was read. No name is among its words."""

    text: str = ""  # the description's words about the exam, with "…" for all others
    parts: tuple[str, ...] = ()  # the Body Part Examined terms that it names
    sides: Mapping[str, tuple[Side, ...]] = field(default_factory=dict)
    """Maps each paired part, and "" for any other, to its side. Two sides are a contradiction."""
    remarks: tuple[Remark, ...] = ()
    limbs: tuple[str, ...] = ()  # those of its parts that belong to a limb


@dataclass(frozen=True)
class Order:
    """Holds one message's word on one order, or one row of an export. Absent text is empty."""

    accession_number: str
    action: OrderAction
    procedure: Procedure
    sent_at: datetime
    sender: str | None = None  # None for a row of an export
    placer_number: str = ""
    filler_number: str = ""
    procedure_id: str = ""  # one order may have several requested procedures
    patients: tuple[str, ...] = ()
    """Holds the `id_digest` of each of its Patient IDs. The store keeps them keyed."""

    def may_be_for(self, *patients: str) -> bool:
        known = {*patients} - {""}
        return not (known and self.patients and known.isdisjoint(self.patients))

    def may_be(self, other: "Order") -> bool:
        """Says whether none of the numbers that both have tells them apart."""
        names = ("placer_number", "filler_number", "procedure_id")
        return all(len({getattr(self, n), getattr(other, n)} - {""}) < 2 for n in names)


def id_digest(patient_id: str) -> str:
    """Digests a Patient ID, less the letter case and leading zeros in which two systems differ."""
    plain = patient_id.strip().casefold().lstrip("0")
    return plain and hashlib.sha256(plain.encode(errors="replace")).hexdigest()


def orders_for(patient: str, stored: Sequence[Order]) -> tuple[list[Order], list[Order]]:
    """Gives the orders that stand for a patient, and those under another ID that may be theirs.

    Such an order may mean that the accession number was used twice, or that the patient's ID has
    changed. Only an order of their own, with other order numbers, shows that it is the first.
    """
    own = standing_orders([each for each in stored if each.may_be_for(patient)])
    others = standing_orders([each for each in stored if not each.may_be_for(patient)])
    named = [each for each in own if each.patients]
    return own, [
        each for each in others if not named or any(each.sender and each.may_be(o) for o in named)
    ]


def standing_orders(stored: Sequence[Order]) -> list[Order]:
    """Gives the orders that stand, from all that is stored of one exam, oldest first."""
    standing: list[Order] = []
    for update in sorted((o for o in stored if o.sender is not None), key=lambda o: o.sent_at):
        meant = _meant(update, standing)
        if update.action is OrderAction.NEW and any(
            each.action is OrderAction.CHANGE and each.sent_at == update.sent_at for each in meant
        ):
            continue  # within one tick of the sender's clock, the change must have come second
        standing = [each for each in standing if each not in meant] + _updated(meant, update)
    listed = (o for o in stored if o.sender is None and o.action is not OrderAction.CANCEL)
    return [*standing, *listed]


def overtaken_by(update: Order, listed: Sequence[Order]) -> list[Order]:
    """Gives those of an earlier export's orders for an exam that a message replaces or cancels.

    They have no order numbers, so one for another part is meant only by a change to the only one.
    """
    asked, changes = update.procedure, update.action is OrderAction.CHANGE
    if not (update.action is OrderAction.CANCEL or asked.sides or (changes and asked.text)):
        return []
    listed = [each for each in listed if each.may_be_for(*update.patients)]
    any_part = not asked.parts or (changes and len(listed) == 1)
    return [o for o in _meant(update, listed) if any_part or o.procedure.parts == asked.parts]


def _meant(update: Order, standing: Iterable[Order]) -> list[Order]:
    """Gives the orders that an update replaces, adds to or cancels.

    Some systems give all of an exam's procedures the same numbers, so the likest are chosen.
    """
    same, asked = [each for each in standing if each.may_be(update)], update.procedure
    if not (asked.text or asked.sides):
        return same
    alike = [each for each in same if each.procedure.parts == asked.parts]
    equal = [each for each in alike if each.procedure.sides == asked.sides]
    if update.action is not OrderAction.NEW:
        return equal or alike or same
    return equal or (alike if update.placer_number or update.filler_number else [])


def with_orders(image: Evidence, standing: Sequence[Order]) -> Evidence:
    """Adds the orders' sides and remarks to an image's header, as if it held their texts."""
    if (header := _with_orders(image.header, standing)) is image.header:
        return image
    unread = image.header.paired is False and not (image.reading or image.error)
    return replace(image, header=header, error=UNREAD_LIMB if unread else image.error)


def with_anothers_orders(image: Evidence, standing: Sequence[Order]) -> Evidence:
    """Lets orders under another Patient ID go against an image, but give or confirm no side."""
    header, procedures = image.header, [each.procedure for each in standing]
    if not procedures or header.out_of_scope or header.paired is False:
        return image
    sides = _sides_for(header, procedures)
    own = {image.marker, image.recorded} & {Side.LEFT, Side.RIGHT}
    claims = [Claim(ANOTHERS_ORDER, s) for s in sides if s is not Side.BOTH and own - {s}]
    said = (*map(Saying, sides), *(remark.says for each in procedures for remark in each.remarks))
    remarks = (*header.remarks, *(Remark(ANOTHERS_ORDER, says) for says in dict.fromkeys(said)))
    header = replace(header, described=(*header.described, *claims), remarks=remarks)
    return replace(image, header=header)


def _with_orders(header: HeaderFacts, standing: Sequence[Order]) -> HeaderFacts:
    if not standing or header.out_of_scope:
        return header
    if header.paired is False:
        # A limb may be taken on any protocol, so where only limbs are ordered the pixels decide.
        parts = [part for each in standing for part in each.procedure.parts]
        limbs = [part for each in standing for part in each.procedure.limbs]
        if not limbs or limbs != parts:
            return header
        header = replace(header, paired=None, ordered_limb=limbs[0])
    sent = _sides_for(header, [o.procedure for o in standing if o.sender is not None])
    listed = _sides_for(header, [o.procedure for o in standing if o.sender is None])
    claims = [Claim(THE_ORDER, side) for side in sent or listed]
    claims += [Claim(THE_EXPORT, side) for side in listed if sent and side not in sent]
    remarks = dict.fromkeys(remark for each in standing for remark in each.procedure.remarks)
    return replace(
        header, described=(*header.described, *claims), remarks=(*header.remarks, *remarks)
    )


def _updated(meant: Sequence[Order], update: Order) -> list[Order]:
    asked = update.procedure
    if update.action is OrderAction.CANCEL:
        return []
    if not asked.text and meant:  # it brings only a comment or a side
        return [replace(each, procedure=_added_to(each.procedure, asked)) for each in meant]
    if update.action is OrderAction.STATUS:
        kept = (remark for each in meant for remark in each.procedure.remarks)
        remarks = tuple(dict.fromkeys((*kept, *asked.remarks)))
        sided = (each.procedure for each in meant if each.procedure.sides and not asked.sides)
        asked = replace(next(sided, asked), remarks=remarks)
    patients = update.patients or tuple(p for each in meant[:1] for p in each.patients)
    return [replace(update, procedure=asked, patients=patients)]


def _added_to(procedure: Procedure, more: Procedure) -> Procedure:
    sides = {
        part: tuple(dict.fromkeys((*procedure.sides.get(part, ()), *more.sides.get("", ()))))
        for part in (*procedure.sides, *more.sides)
    }
    remarks = tuple(dict.fromkeys((*procedure.remarks, *more.remarks)))
    return replace(procedure, sides=sides, remarks=remarks)


def _sides_for(header: HeaderFacts, procedures: Sequence[Procedure]) -> Sequence[Side]:
    """Gives the ordered side of its part. A left wrist and a right knee are not bilateral."""
    part = header.ordered_limb or header.body_part or ""
    region = REGIONS.get(part, part)
    own = [(each, part) for each in procedures if part in each.parts] or [
        (each, near) for each in procedures for near in each.parts if REGIONS.get(near) == region
    ]
    said = [each.sides.get(name, ()) for each, name in own or [(other, "") for other in procedures]]
    if contradiction := next((sides for sides in said if len(sides) > 1), None):
        return contradiction
    named = {side for sides in said for side in sides}
    side = combine(named) if own or len(named) == 1 else None
    return [side] if side else []
