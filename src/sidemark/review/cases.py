"""Opens one image within its study, and records what a reviewer decides on it and its alerts."""

from dataclasses import dataclass
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from sidemark.common.workers import Failure
from sidemark.errors import SidemarkError, StoreError
from sidemark.findings.statuses import Proposal, json_digest, review_statuses
from sidemark.laterality.approval import why_confirm
from sidemark.laterality.sides import Side
from sidemark.review.decisions import decide, why_no_side
from sidemark.review.previews import CasePreviews, picture_version
from sidemark.store.alerts import Alert, Closure, close_alert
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


class NoSuchAlertError(SidemarkError):
    """Says that an alert is not there. It may have been purged."""


class DecisionRequest(BaseModel):
    """Holds a reviewer's answer on one image."""

    choice: SideChoice
    seen: str = Field(description="The case's `seen`, as it was when it was shown")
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


def seen(image: Proposal) -> str:
    """Gives a digest that changes with the file, its evidence, and anyone's decision on it."""
    decision = image.decision and image.decision.id
    return json_digest(picture_version(image.case), image.evidence, image.status, decision)


def can_withdraw(image: Proposal) -> bool:
    return bool(image.status and image.decision and image.decision.action is not Action.WITHDRAW)


def to_confirm(case: Case, side: Side) -> str | None:
    """Says what a reviewer must confirm before giving a side: one wrong key must not be enough."""
    return why_confirm(case.evidence, case.ruling, side)


def settle_alert(database: Database, alert_id: int, closure: Closure, by: str) -> Alert:
    with database.writing() as db:
        try:
            return close_alert(db, alert_id, closure, by)
        except StoreError as error:
            raise NoSuchAlertError(str(error)) from None


def decide_as_seen(
    database: Database, previews: CasePreviews, case_id: int, request: DecisionRequest, by: str
) -> None:
    """Records a decision if the case is still as the reviewer saw it. Raises `NotDecidedError`."""
    choice, side, note = request.choice, request.choice.side, request.note.strip()
    with database.reading() as db:
        case = open_case(db, case_id)
    pictured = side and not isinstance(previews.of(case), Failure)
    with database.writing() as db:
        image = open_study(db, case_id).current
        if request.seen != seen(image):
            raise NotDecidedError(
                "the image, its evidence or the decision on it has changed since it was shown"
            )
        if side and (cause := why_no_side(image.case)):
            raise NotDecidedError(cause)
        if side and not pictured and not note:
            raise NotDecidedError(
                "the image cannot be shown, so a side needs a note of where you saw it"
            )
        if side and not request.confirmed and (question := to_confirm(image.case, side)):
            raise NotDecidedError(f"it needs confirming, because {question}")
        if choice is SideChoice.WITHDRAW and not can_withdraw(image):
            raise NotDecidedError("nothing has been decided about it")
        reason = note or (_SEEN if side else "")
        for _, cause in decide(db, [image], choice.action, by=by, reason=reason, side=side).refused:
            raise NotDecidedError(cause)
