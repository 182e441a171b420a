"""Holds the words and small formats that the site's templates use."""

import math
from calendar import month_abbr
from collections.abc import Iterable
from datetime import datetime

from sidemark.common.text import part_name
from sidemark.dataset.labelling.journal import LabelReview
from sidemark.dataset.labelling.rows import ReviewState
from sidemark.dataset.labelling.session import LabellingQueue
from sidemark.findings.statuses import Proposal
from sidemark.laterality.alerts import Cause
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import OPEN_VERDICTS, Status, Verdict
from sidemark.laterality.witnesses import Anatomy, Box, Claim, Doubt, Limbs, Reading, Source
from sidemark.review.story import PacsState
from sidemark.review.worklist import MOST_COUNTED, Queue
from sidemark.store.alerts import Closure
from sidemark.store.filters import Filters
from sidemark.store.journal import WriteState
from sidemark.store.rates import Fault
from sidemark.store.samples import SampleState, StoredSample
from sidemark.store.stations import NO_NAME

VERDICTS = {
    Verdict.CONFLICT: "Conflict",
    Verdict.MISSING: "Side missing",
    Verdict.UNMARKED: "Side unchecked",
    Verdict.OK: "Side agrees",
    Verdict.UNREADABLE: "Unreadable",
    Verdict.NOT_APPLICABLE: "Not applicable",
}
DECIDED = {Status.APPROVED: "Approved", Status.RECORDED: "Approved", Status.REJECTED: "Rejected"}
QUEUES = {
    Queue.REVIEW: ("To review", "No conflict or doubtful side is waiting."),
    Queue.UNMARKED: ("Unchecked", "No image is left with neither a marker nor a proposal."),
    Queue.AUTOMATIC: ("Automatic", "No side is waiting to be filled in automatically."),
    Queue.UNREADABLE: ("Unreadable", "No unreadable image is waiting."),
    Queue.ALL: ("All", "No image has been received or audited."),
}
CAUSES = {
    Cause.CONFLICT: "Conflict",
    Cause.MISSING_MARKER: "Missing marker",
    Cause.CORRECTION_LOST: "Correction overwritten",
    Cause.FILL_CONTRADICTED: "Filled side in doubt",
}
CLOSURES = {
    Closure.REPEATED: "Repeated",
    Closure.ANNOTATED: "Annotated",
    Closure.FALSE_ALARM: "False alarm",
    Closure.DECIDED: "Decided",
    Closure.CORRECTED: "Corrected",
}
CLOSURE_MEANINGS = {
    Closure.REPEATED: "The exposure was taken again.",
    Closure.ANNOTATED: "The side was added at the console.",
    Closure.FALSE_ALARM: "Nothing was wrong with the image.",
}
PACS_TIMES = {
    PacsState.WAITING: "Due",
    PacsState.FAILED: "Next try",
    PacsState.UNDO_FAILED: "Next try",
}
LIMBS = {Limbs.ONE: "1 limb", Limbs.BOTH: "2 limbs", Limbs.UNCLEAR: "Unclear"}
SOURCES = {
    Source.PIXELS: "in the pixels",
    Source.OVERLAY: "in an overlay",
    Source.PRESENTATION_STATE: "in an annotation",
    Source.CLASSIFIER: "by the classifier",
}
DOUBTS = {
    Doubt.LOW_CONFIDENCE: "not sure enough to use unchecked",
    Doubt.CUT_OFF: "cut off by the edge",
    Doubt.IN_CORNER: "where a cassette's own mark would be",
    Doubt.RIVAL_LETTER: "something else may be the other letter",
    Doubt.STATE_NOT_AUDITED: "its presentation state may have been deleted since",
    Doubt.CLASSIFIER_ONLY: "no letter was read that says so",
    Doubt.CLASSIFIER_DIFFERS: "the classifier does not agree",
    Doubt.OVERRULED: "the other side was read more surely",
}
STATES = {
    WriteState.PENDING: "Being written",
    WriteState.WRITTEN: "Written",
    WriteState.UNSEEN: "Sent, not yet seen",
    WriteState.UNDOING: "Being undone",
    WriteState.UNDONE: "Undone",
}
SAMPLE_STATES = {
    SampleState.DRAWN: "To check",
    SampleState.PASSED: "Passed",
    SampleState.FAILED: "Failed",
    SampleState.EXPLAINED: "Explained",
    SampleState.LIFTED: "Hold lifted",
}
FAULT_MEANINGS = {
    Fault.CONFLICT: "The marker, the header or the order named different sides.",
    Fault.MISSING: "The header had no side, though the image or its order gave one.",
    Fault.NO_MARKER: "No side marker was read on the image.",
    Fault.MIRRORED: "Usual on a PA view, but it can mean a flipped image.",
}
_FILTER_PROBLEMS = {"since is later than until": "“From” is later than “To”"}
_SIDES = {"L": "Left", "R": "Right", "both": "Both", "unpaired": "Unpaired", None: "\N{EN DASH}"}
LABEL_COLUMNS = {
    "marker": "Marker",
    "side": "Limb's side",
    "body_part": "Body part",
    "view": "View",
    "limbs": "Limbs",
    "fracture": "Fracture",
    "boxes": "Boxes",
}
LABELLING_QUEUES = {
    LabellingQueue.TO_DO: ("To review", "No image is waiting for your answer."),
    LabellingQueue.CONTRADICTED: (
        "Contradicted",
        "No contradicted label is waiting for your answer.",
    ),
    LabellingQueue.REPORT_IN_DOUBT: (
        "Report in doubt",
        "No image whose report gave no label is waiting for your answer.",
    ),
    LabellingQueue.WAITING: (
        "With the other reviewer",
        "None of your answers is waiting for a second.",
    ),
    LabellingQueue.DONE: ("Done", "No image's review is complete yet."),
    LabellingQueue.ALL: ("All", "The table has no rows."),
}
REVIEW_STATES = {
    ReviewState.OPEN: "Not reviewed",
    ReviewState.WAITING: "1 of 2 answers",
    ReviewState.SINGLE: "Reviewed",
    ReviewState.AGREED: "Agreed",
    ReviewState.DISPUTED: "Disputed",
    ReviewState.SETTLED: "Settled",
}
_LABELS = {"L": "Left", "R": "Right", "0": "No", "1": "Yes", "": "Not known"}


def side(value: str | None) -> str:
    return _SIDES[value]


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."


def reason(image: Proposal) -> str:
    """Gives a finding's reason, less its call for a person once one has decided."""
    ruling = image.case.ruling
    grounds = ruling.reason.rpartition("; ")[0]
    answered = grounds and image.status in DECIDED and ruling.verdict in OPEN_VERDICTS
    return f"{grounds}." if answered else ruling.reason


def filter_problem(cause: str) -> str:
    return sentence(_FILTER_PROBLEMS.get(cause, cause))


def month(key: str) -> str:
    return f"{month_abbr[int(key[5:]) % 13]} {key[:4]}" if key else "(no date)"


def upper_limit(share: float) -> str:
    """Rounds up, as a limit must."""
    return f"{math.ceil(share * 10_000) / 100:g}%"


def stands_for(filters: Filters) -> str:
    station = None if filters.station is None else f"from {filters.station or NO_NAME}"
    part = filters.body_part and f"of the {part_name(filters.body_part).lower()}"
    days = (filters.since and f"since {filters.since}", filters.until and f"until {filters.until}")
    return " ".join(filter(None, ("all automatic proposals", part, station, *days)))


def same_sample(filters: Filters, size: int) -> dict[str, object]:
    """Gives the form's values for a new sample that stands for the same images."""
    given = filters.as_request().items()
    return {name: value or NO_NAME for name, value in given if value is not None} | {"size": size}


def sample_events(sample: StoredSample) -> list[tuple[datetime, str, str]]:
    events = [
        (each.at, ": ".join(filter(None, (SAMPLE_STATES[each.state], each.note))), each.person)
        for each in sample.history
    ]
    if sample.checked_at and sample.checked_by:
        events.append((sample.checked_at, "Signed off", sample.checked_by))
    return sorted(events)


def placed(end: float, start: float, stop: float, *shares: float) -> list[float]:
    """Gives the places of shares on an axis from `start` for none to `stop` for `end`."""
    return [round(start + (stop - start) * min(share / end, 1), 1) for share in shares]


def capped(count: int) -> str:
    return f"{count:,}" + "+" * (count >= MOST_COUNTED)


def claimed(claims: Iterable[Claim]) -> list[tuple[str, str]]:
    """Gives each side that a witness claims, once, with the first field that claims it."""
    return _each_once((side(claim.side), claim.field) for claim in claims)


def marked(reading: Reading | None) -> list[tuple[str, str]]:
    markers = reading.markers if reading else ()
    return _each_once((side(marker.side), SOURCES[marker.source]) for marker in markers)


def limbs(anatomy: Anatomy) -> str:
    return LIMBS[anatomy.limbs] if anatomy.paired else "Unpaired"


def shaped(image: Evidence) -> list[tuple[str, str]]:
    """Gives the side that the bones show, with how far it counts, or else the number of limbs."""
    if image.reading is None:
        return []
    anatomy = image.reading.anatomy
    if image.bones:
        trust = "proved" if image.bones.sure else "usually right"
        return [(side(image.bones.side), f"by the bones, {trust} on this view here")]
    if anatomy.side is None:
        return [(limbs(anatomy), f"seen as {anatomy.body_part}")]
    return [(f"{side(anatomy.side)}?", f"{anatomy.body_part}, if hung the usual way")]


def _each_once(statements: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    first: dict[str, str] = {}
    for word, source in statements:
        first.setdefault(word, source)
    return list(first.items())


def label(cell: str) -> str:
    return _LABELS.get(cell, cell[:1].upper() + cell[1:])


def view_box(boxes: list[Box], review: LabelReview) -> str:
    """Gives an SVG viewBox: a square about the boxes, or the whole image if that is no larger."""
    whole = f"0 0 {review.width} {review.height}"
    if not boxes:
        return whole
    left, top, right, bottom = zip(*boxes, strict=True)
    x0, y0, x1, y1 = min(left), min(top), max(right), max(bottom)
    side = max(x1 - x0, y1 - y0) + 1.5 * max(box[3] - box[1] for box in boxes)
    square = f"{(x0 + x1 - side) / 2} {(y0 + y1 - side) / 2} {side} {side}"
    return square if side < max(review.width, review.height) else whole
