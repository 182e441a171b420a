"""Lets a sample be drawn, looked at and signed off on the site, a page of pictures at a time.

What has been looked at is stored, so a long check can be put down and taken up by a colleague.
"""

import random
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection

from sidemark.common.workers import Failure
from sidemark.errors import SettingError, SidemarkError
from sidemark.laterality.findings import Status
from sidemark.review.cases import NotDecidedError, open_study
from sidemark.review.previews import CasePreviews, why_gone
from sidemark.review.samples import (
    SampleResult,
    as_sampled,
    reject_sampled,
    require_sample_size,
    sign_off,
    why_not_lifted,
)
from sidemark.store.cases import Case, case_at
from sidemark.store.database import Database
from sidemark.store.filters import Filters
from sidemark.store.samples import (
    Sampled,
    SampleState,
    StoredSample,
    automatic_ids,
    load_samples,
    record_shown,
    sampled_images,
    save_sample,
)

PAGE = 12
_TRIES_FOR_EACH = 10  # most received files may have expired


class NoSuchSampleError(SidemarkError):
    def __init__(self) -> None:
        super().__init__("there is no such sample")


@dataclass(frozen=True)
class SampleCheck:
    sample: StoredSample
    images: list[Sampled]
    not_lifting: dict[int, str]
    """Holds each failed sample whose hold this one cannot lift, with the cause."""

    @property
    def to_look_at(self) -> list[int]:
        """Gives the numbers of the images that the site has yet to show."""
        return [number for number, image in enumerate(self.images, 1) if image.shown is None]

    @property
    def can_be_signed(self) -> bool:
        """A signature stands, unless the sample's failure was a mistake that has been explained."""
        return not self.sample.checked_by or self.sample.state is SampleState.EXPLAINED


def draw(database: Database, size: int, filters: Filters) -> int:
    """Picks automatic proposals at random, and gives the new sample's number."""
    require_sample_size(size)
    picked = []
    with database.reading() as db:
        ids = automatic_ids(db, filters)
        for case_id in random.sample(ids, min(len(ids), _TRIES_FOR_EACH * size)):
            image = open_study(db, case_id).current
            if (image.status is Status.AUTOMATIC or image.withheld) and not why_gone(image.case):
                picked.append(as_sampled(image))
            if len(picked) == size:
                break
    if not picked:
        raise SettingError("no automatic proposal that can be shown fits these filters")
    with database.writing() as db:
        return save_sample(db, len(ids), filters, picked)


def open_check(db: Connection, number: int) -> SampleCheck:
    if number not in (samples := load_samples(db)):
        raise NoSuchSampleError
    causes = {other: why for other, why in why_not_lifted(samples, number).items() if why}
    causes.pop(number, None)
    return SampleCheck(samples[number], sampled_images(db, number), causes)


def cases_on_page(db: Connection, check: SampleCheck, first: int) -> dict[int, Case | None]:
    """Gives by number the page's images, with None for one that has left the database."""
    found = {}
    for number, image in enumerate(check.images[first - 1 : first - 1 + PAGE], first):
        case = case_at(db, image.location)
        same = case and case.header.sop_instance_uid == image.sop_instance_uid
        found[number] = case if same else None
    return found


def record_page(
    database: Database,
    previews: CasePreviews,
    sample: int,
    first: int,
    shown: Collection[int],
    wrong: Collection[int],
    by: str,
) -> None:
    """Notes which images of a page were looked at, and at once rejects the wrong ones.

    One without a picture counts for nothing. One whose picture did not reach the browser comes
    round again, so no image can be left out by choice.
    """
    with database.reading() as db:
        cases = cases_on_page(db, open_check(db, sample), first)
    pictured = {n for n, c in cases.items() if c and not isinstance(previews.of(c), Failure)}
    with database.writing() as db:
        check = _still_open(db, sample)
        for number in cases:
            if number in pictured and number in shown:
                record_shown(db, sample, number, shown=True)
            elif number not in pictured and not check.images[number - 1].shown:
                record_shown(db, sample, number, shown=False)
        rejected = [check.images[number - 1] for number in cases if number in wrong]
        reject_sampled(db, rejected, by, f"rejected in sample {sample}")


def sign_off_as_seen(database: Database, sample: int, by: str) -> SampleResult:
    """Signs off a sample whose every picture was shown. What it lifts is then to be judged."""
    with database.writing() as db:
        check = _still_open(db, sample)
        if check.to_look_at:
            raise NotDecidedError(f"image {check.to_look_at[0]} has not been looked at")
        if not check.sample.size:
            raise NotDecidedError("none of its images could be shown")
        return sign_off(db, sample, by)


def _still_open(db: Connection, sample: int) -> SampleCheck:
    if not (check := open_check(db, sample)).can_be_signed:
        raise NotDecidedError(f"{check.sample.checked_by} has already signed off this sample")
    return check
