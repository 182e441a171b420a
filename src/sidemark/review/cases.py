"""Opens one image within its study, and records what a reviewer decides on either."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from sidemark.common.workers import Failure
from sidemark.errors import SidemarkError
from sidemark.findings.statuses import Proposal, json_digest, review_statuses
from sidemark.laterality.approval import why_confirm
from sidemark.laterality.findings import Status
from sidemark.laterality.sides import Saying, Side
from sidemark.review.decisions import decide, why_no_side
from sidemark.review.previews import CasePreviews, picture_version
from sidemark.review.story import CannotUndoError, ask_undo, state_in_pacs
from sidemark.review.whole_study import decided_together, taken_along
from sidemark.store.cases import Case, case_of, study_of
from sidemark.store.copies import current_case_id
from sidemark.store.database import Database
from sidemark.store.decisions import Action
from sidemark.store.stations import load_stations

_SEEN = "Decided on seeing the image"  # the reason, where the reviewer adds none


class NoSuchCaseError(SidemarkError):
    def __init__(self) -> None:
        super().__init__("there is no such case: it may have been removed, or not yet be judged")


class NotDecidedError(SidemarkError):
    """Says why nothing was recorded."""


class SideChoice(StrEnum):
    LEFT = "L"
    RIGHT = "R"
    BOTH = "both"
    REJECT = "leave_alone"
    WITHDRAW = "take_back"

    @property
    def side(self) -> Side | None:
        return next((side for side in Side if side.value == self.value), None)

    @property
    def action(self) -> Action:
        if self is SideChoice.WITHDRAW:
            return Action.WITHDRAW
        return Action.APPROVE if self.side else Action.REJECT


@dataclass(frozen=True)
class CaseView:
    """Holds a study's `images`, of which `current` is the one that was asked for."""

    current: Proposal
    images: list[Proposal]

    @property
    def seen(self) -> str:
        """Gives a digest that changes with the file, its evidence, and anyone's decision on it."""
        return _digest(self.current)

    @property
    def study_seen(self) -> str:
        """Gives one that changes with any radiograph of the study, and when another arrives."""
        return json_digest(*(_digest(i) for i in self.images if not i.case.header.out_of_scope))


class UndoRequest(BaseModel):
    """Says what a reviewer was looking at."""

    seen: str = Field(description="The case's `seen`, as it was when it was shown")
    study_seen: str = Field("", description="With the case's `study_seen`, its study is meant")


class DecisionRequest(UndoRequest):
    """Holds a reviewer's answer on one image, or on its study."""

    choice: SideChoice
    note: str = Field("", max_length=500)
    confirmed: bool = Field(False, description="Needed for a side in the case's `to_confirm`")


def open_study(db: Connection, case_id: int) -> CaseView:
    case_id = current_case_id(db, case_id)
    images = review_statuses(db, study_of(db, case_id), load_stations(db))
    if current := next((each for each in images if each.case.id == case_id), None):
        return CaseView(current, sorted(images, key=lambda each: each.case.id))
    raise NoSuchCaseError


def open_case(db: Connection, case_id: int) -> Case:
    if case := case_of(db, current_case_id(db, case_id)):
        return case
    raise NoSuchCaseError


def can_withdraw(image: Proposal) -> bool:
    return bool(image.status and image.decision and image.decision.action is not Action.WITHDRAW)


def to_confirm(case: Case, side: Side) -> str | None:
    """Says what a reviewer must confirm before giving a side: one wrong key must not be enough."""
    return why_confirm(case.evidence, case.ruling, side)


def question_on(images: Sequence[Proposal], side: Side) -> str | None:
    """Gives what must be confirmed before the first image, and those taken along, get a side."""
    first, *others = (each.case for each in images)
    if question := to_confirm(first, side):
        return question
    for case in others:
        if question := to_confirm(case, side):
            return f"on another of these images, {question}"
        if case.evidence.shown is not side and not _in_one_series(case, first):
            return "another of these images has no marker to show that it is the same limb"
    return None


def one_key_confirms(images: Sequence[Proposal], side: Side) -> bool:
    """Says whether the side is that of sure markers, against only a header or an order.

    The page has just said so, and a second key would only repeat it.
    """
    cases = [each.case for each in images]
    return cases[0].evidence.sure_marker is side and all(
        _only_claims_object(case, side)
        and (
            case.evidence.sure_marker is side
            or (not case.evidence.markers and _in_one_series(case, cases[0]))
        )
        for case in cases
    )


def decide_as_seen(
    database: Database, previews: CasePreviews, case_id: int, request: DecisionRequest, by: str
) -> None:
    """Records a decision if the case is still as the reviewer saw it. Raises `NotDecidedError`."""
    choice, side, note = request.choice, request.choice.side, request.note.strip()
    with database.reading() as db:
        images = _meant(open_study(db, case_id), request)
    # Before the lock is taken, since a picture may have to come from an archive.
    pictured = {i.case.id for i in images if side and not isinstance(previews.of(i.case), Failure)}
    with database.writing() as db:
        image, *others = _meant(open_study(db, case_id), request)
        if side and (cause := why_no_side(image.case)):
            raise NotDecidedError(cause)
        if side and image.case.id not in pictured and not note:
            raise NotDecidedError(
                "the image cannot be shown, so a side needs a note of where you saw it"
            )
        if side and not all(each.case.id in pictured for each in others):
            raise NotDecidedError(
                "another image of the study cannot be shown: decide this one alone"
            )
        if side and not request.confirmed and (question := question_on([image, *others], side)):
            raise NotDecidedError(f"it needs confirming, because {question}")
        if choice is SideChoice.WITHDRAW and not can_withdraw(image):
            raise NotDecidedError("nothing has been decided about it")
        reason = note or (_SEEN if side else "")
        done = decide(db, [image, *others], choice.action, by=by, reason=reason, side=side)
        for _, cause in done.refused:
            raise NotDecidedError(cause)


def undo_as_seen(database: Database, case_id: int, request: UndoRequest, by: str) -> None:
    """Has a write undone in the PACS, with those decided in the same step if the study is meant."""
    with database.writing() as db:
        opened = open_study(db, case_id)
        _require_unchanged(opened, request)
        together = decided_together(opened.current, opened.images) if request.study_seen else []
        try:
            ask_undo(db, opened.current, by)
        except CannotUndoError as error:
            raise NotDecidedError(str(error)) from None
        for image in together:
            if (state := state_in_pacs(db, image)) and state.can_undo:
                ask_undo(db, image, by)
            elif image.status is Status.APPROVED:  # or it would be written after all
                decide(db, [image], Action.WITHDRAW, by=by)


def _in_one_series(case: Case, other: Case) -> bool:
    series = case.header.series_instance_uid
    return bool(series) and series == other.header.series_instance_uid


def _only_claims_object(case: Case, side: Side) -> bool:
    evidence, bones = case.evidence, case.evidence.bones
    claimed = {(claim.field, Saying(claim.side)) for claim in case.header.described}
    return (
        all((each.field, each.says) in claimed for each in evidence.objections(side))
        and not (evidence.reading and set(evidence.reading.suspected) - {side})
        and not (bones and bones.may_object and bones.side is not side)
    )


def _digest(image: Proposal) -> str:
    decision = image.decision and image.decision.id
    return json_digest(picture_version(image.case), image.evidence, image.status, decision)


def _meant(opened: CaseView, request: DecisionRequest) -> list[Proposal]:
    """Gives the images that a request decides, its own first. A rejection is of one image."""
    _require_unchanged(opened, request)
    image, side = opened.current, request.choice.side
    if not request.study_seen or request.choice is SideChoice.REJECT:
        return [image]
    if side:
        return [image, *taken_along(image, opened.images, side)]
    return [image, *filter(can_withdraw, decided_together(image, opened.images))]


def _require_unchanged(opened: CaseView, request: UndoRequest) -> None:
    if request.seen != opened.seen or request.study_seen not in ("", opened.study_seen):
        raise NotDecidedError(
            "the image, its evidence or the decision on it has changed since it was shown"
        )
