"""Lets a person check a random sample of the automatic proposals, before trusting the rest.

One wrong image fails a sample, and nothing that it stands for is then automatic. That hold is
lifted in two steps: a person records the cause, and a check that is made after that passes.
"""

import random
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from sqlalchemy import Connection, select

from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings
from sidemark.audit.exports import Exports
from sidemark.audit.previews import fetch_images, render_cards
from sidemark.common.files import atomic_write
from sidemark.common.templates import templates_of
from sidemark.common.text import printable
from sidemark.common.workers import Progress, Workers, unwatched
from sidemark.errors import SettingError, StoreError
from sidemark.findings.judging import judge_all
from sidemark.findings.statuses import Proposal
from sidemark.laterality.approval import CONFIDENCE, error_bound
from sidemark.laterality.findings import Status
from sidemark.laterality.wording import SIDE_WORDS
from sidemark.review import DEFAULT_SAMPLE_PAGE, MAX_SAMPLE
from sidemark.review.decisions import decide, find_by_name, matching_proposals, require_person
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.address import ServerAddress, parse_address
from sidemark.store.connections import take_write_lock
from sidemark.store.database import open_database
from sidemark.store.decisions import Action, decisions_elsewhere, record_rejection
from sidemark.store.filters import Filters
from sidemark.store.findings import stream_findings
from sidemark.store.samples import (
    Sampled,
    SampleState,
    StoredSample,
    clear_wrong,
    fail_samples,
    load_samples,
    record_check,
    record_state,
    sampled_images,
    save_sample,
)
from sidemark.store.scans import audited_roots
from sidemark.store.schema import files, findings
from sidemark.store.staleness import mark_stale
from sidemark.vision.previews import Preview

_LEAST_TO_LIFT = 60  # the size at which a sample with none wrong bounds the error rate below 5%


@dataclass(frozen=True)
class Sample:
    id: int
    population: int  # how many automatic proposals it was drawn from
    proposals: tuple[Proposal, ...]  # numbered from 1 on the page
    page: Path
    unseen: tuple[tuple[str, str], ...]
    """Holds each image that was drawn but has no picture, with the cause. They count for
    nothing."""
    not_lifting: tuple[tuple[int, str], ...] = ()
    """Holds each failed sample whose hold this one cannot lift even if it passes, with the
    cause."""

    @property
    def best_bound(self) -> float:
        """Gives the bound on the error rate if none of them is wrong."""
        return error_bound(0, len(self.proposals))


@dataclass(frozen=True)
class SampleResult:
    sample: int
    population: int
    checked: int
    wrong: int
    lifted: tuple[int, ...] = ()  # the failed samples whose hold this sign-off lifted
    not_lifted: tuple[tuple[int, str], ...] = ()
    """Holds those whose hold it leaves although none of its images is wrong, each with the
    cause."""

    @property
    def error_rate(self) -> float:
        """Gives the largest share of the population that is wrong, with 95% confidence."""
        return error_bound(self.wrong, self.checked)

    def as_json(self) -> dict[str, object]:
        counts = {name: value for name, value in vars(self).items() if name != "not_lifted"}
        return counts | {"error_rate": self.error_rate, "confidence": CONFIDENCE}


def draw_sample(
    size: int,
    *,
    db: str | Path = DEFAULT_DATABASE,
    report: str | Path = DEFAULT_SAMPLE_PAGE,
    archive: str | None = None,
    settings: ArchiveSettings | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    workers: int | None = None,
    progress: Progress = unwatched,
) -> Sample:
    """Pick automatic proposals at random, and write a page with their pictures to `report`.

    Those that only a failed sample holds back are picked from too. The `archive` with this URL is
    reached with `settings`, and any other without credentials.

    Returns the sample's `id`, `population`, `proposals` and `page`.
    """
    require_sample_size(size)
    filters = Filters.of(since, until, station, body_part)
    opening = (
        nullcontext()
        if archive is None
        else open_archive(archive, settings, lambda why: progress(why, 0, None))
    )
    with opening as opened, open_database(db, write=True) as connection, Workers(workers) as pool:
        Exports(report, summary_only=False, pictures=0, table=None).check(
            db, audited_roots(connection)
        )
        fitting = matching_proposals(connection, filters)
        automatic = (each for each in fitting if each.status is Status.AUTOMATIC or each.withheld)
        picked, population = _pick(automatic, size)
        if not picked:
            raise StoreError("there is no automatic proposal to sample")
        found = [each for p in picked for each in stream_findings(connection, p.case.location)]
        fetched = fetch_images(found, opened, "--archive")
        drawn = list(zip(picked, render_cards(fetched, len(picked), pool, progress), strict=True))
        cards = [(proposal, card.pictures) for proposal, card in drawn if card.pictures]
        unseen = [(each.path, card.why_no_picture) for each, card in drawn if not card.pictures]
        if not cards:
            raise StoreError(f"no image of the sample can be shown: {unseen[0][1]}")
        proposals = tuple(proposal for proposal, _ in cards)
        # The station as the headers spell it, which may not be as it was typed.
        if station is not None:
            filters = replace(filters, station=proposals[0].case.header.station)
        sample_id = save_sample(connection, population, filters, list(map(as_sampled, proposals)))
        causes = why_not_lifted(load_samples(connection), sample_id)
        not_lifting = tuple((number, cause) for number, cause in causes.items() if cause)
        sample = Sample(sample_id, population, proposals, Path(report), tuple(unseen), not_lifting)
        _write_page(sample, cards, parse_address(db))
        connection.commit()
        return sample


def sign_off_sample(
    sample: int,
    *,
    by: str,
    reject: Collection[int] = (),
    reason: str = "",
    db: str | Path = DEFAULT_DATABASE,
    veto: Collection[int] = (),
) -> SampleResult:
    """Sign off a sample that `by` has looked at, and `reject` the images with these numbers.

    Any wrong image fails the sample. One with none lifts the holds of the explained samples that it
    can answer for. `veto` is another name for `reject`.

    Returns the numbers `checked` and `wrong`, the bound as `error_rate`, and the samples whose hold
    it `lifted`.
    """
    require_person(by)
    person = printable(by.strip())
    with open_database(db, write=True) as connection:
        take_write_lock(connection)
        _load(connection, sample)
        images, numbers = sampled_images(connection, sample), sorted({*reject, *veto})
        if not all(1 <= number <= len(images) for number in numbers):
            raise SettingError(f"the images of sample {sample} are 1 to {len(images)}")
        rejected, why = [images[n - 1] for n in numbers], reason.strip()
        reject_sampled(connection, rejected, person, why or f"rejected in sample {sample}")
        result = sign_off(connection, sample, person)
        connection.commit()
        if result.lifted:
            judge_all(connection)
        return result


def explain_sample(
    sample: int, *, by: str, reason: str, db: str | Path = DEFAULT_DATABASE
) -> StoredSample:
    """Explain why a sample failed and what was done. Its hold stays until a new check passes.

    Returns the failed sample.
    """
    require_person(by)
    with open_database(db, write=True) as connection:
        take_write_lock(connection)
        explain(connection, sample, printable(by.strip()), reason)
        connection.commit()
        return _load(connection, sample)


def list_samples(db: str | Path = DEFAULT_DATABASE) -> list[StoredSample]:
    """Give every sample that was drawn, oldest first.

    Each has an `id`, a `state`, a `size`, the number `wrong`, `holds` and a `history`.
    """
    with open_database(db) as connection:
        return list(load_samples(connection).values())


def size_to_lift(failed: StoredSample) -> int:
    """Gives how many images a new sample needs, unless it holds all that there are."""
    return max(failed.size, _LEAST_TO_LIFT)


def require_sample_size(size: int) -> None:
    if not 1 <= size <= MAX_SAMPLE:
        raise SettingError(f"a sample holds from 1 to {MAX_SAMPLE:,} images")


def sign_off(db: Connection, sample: int, person: str) -> SampleResult:
    """Records the check, and lifts the holds that it can. The caller commits, and then judges."""
    if not (stored := _load(db, sample)).size:
        raise StoreError(f"no image of sample {sample} could be shown")
    record_check(db, sample, person)
    wrong = _count_wrong(db, sampled_images(db, sample))
    causes = {} if wrong else why_not_lifted(load_samples(db), sample)
    lifted = tuple(number for number, cause in causes.items() if cause is None)
    for number in lifted:
        _lift(db, number, sample, person)
    not_lifted = tuple((number, cause) for number, cause in causes.items() if cause)
    return SampleResult(sample, stored.population, stored.size, wrong, lifted, not_lifted)


def explain(db: Connection, sample: int, person: str, reason: str) -> None:
    if not reason.strip():
        raise SettingError("give as the reason what the cause was, and what was done about it")
    if not _load(db, sample).holds:
        raise StoreError(f"sample {sample} holds nothing back: see `sidemark review samples`")
    record_state(db, sample, SampleState.EXPLAINED, person, printable(reason.strip()))


def _load(db: Connection, sample: int) -> StoredSample:
    if (stored := load_samples(db).get(sample)) is None:
        raise StoreError(f"there is no sample {sample}: draw one with `review --sample`")
    return stored


def reject_sampled(db: Connection, images: Collection[Sampled], person: str, reason: str) -> None:
    """Rejects the images. One that has left the audit was wrong all the same."""
    found = find_by_name(db, (image.sop_instance_uid for image in images))
    copies = (each for proposals in found.values() for each in proposals)
    decide(db, copies, Action.REJECT, by=person, reason=reason)
    gone = [image for image in images if not found[image.sop_instance_uid]]
    for image in (image for image in gone if not image.purged):
        record_rejection(db, image, person, printable(reason))
    fail_samples(db, dict.fromkeys(image.sop_instance_uid for image in gone), person)


def _count_wrong(db: Connection, images: Collection[Sampled]) -> int:
    """Counts the images that stand rejected or given another side, however that was decided."""
    doubted = [image for image in images if image.wrong]
    decisions = decisions_elsewhere(db, "", {image.sop_instance_uid for image in doubted})
    standing = defaultdict(set)
    for decision in (each for each in decisions if each.action is not Action.WITHDRAW):
        standing[decision.sop_instance_uid].add(decision.side)
    return sum(i.purged or bool(standing[i.sop_instance_uid] - {i.side}) for i in doubted)


def why_not_lifted(samples: Mapping[int, StoredSample], passing: int) -> dict[int, str | None]:
    """Gives for each failed sample why its hold outlasts this one's passing, or else None."""
    check, causes = samples[passing], dict[int, str | None]()
    for failed in (each for each in samples.values() if each.holds):
        since, size = failed.history[-1].at, size_to_lift(failed)
        skipped = [
            each.id
            for each in samples.values()
            if since < each.drawn_at and each.id < check.id and each.size and not each.checked_by
        ]
        if failed.state is SampleState.FAILED:
            cause = "that failure has not been explained"
        elif check is failed:
            cause = None  # every rejection was withdrawn, and the images were looked at again
        elif check.drawn_at < since:
            cause = "it was drawn before that failure was explained"
        elif not check.filters.covers(failed.filters):
            cause = "its filters leave out images that the failed sample stands for"
        elif check.size < min(size, check.population):
            cause = f"it shows fewer than {min(size, check.population):,} images"
        elif skipped:  # or one could draw until a sample looks clean
            cause = f"sample {skipped[0]}, which was drawn before it, has not been signed off"
        else:
            cause = None
        causes[failed.id] = cause
    return causes


def _lift(db: Connection, failed: int, passed: int, person: str) -> None:
    """Ends the hold, and marks what it held back to be judged again."""
    record_state(db, failed, SampleState.LIFTED, person, f"sample {passed} passed")
    if failed == passed:
        clear_wrong(db, failed)
    withheld = select(findings.c.file_id).where(findings.c.failed_sample == failed)
    mark_stale(db, files.c.id.in_(withheld))


def _pick(proposals: Iterable[Proposal], size: int) -> tuple[list[Proposal], int]:
    """Picks by reservoir sampling, and also gives the number that it picked from."""
    picked: list[Proposal] = []
    seen = 0
    for seen, proposal in enumerate(proposals, 1):
        if seen <= size:
            picked.append(proposal)
        elif (place := random.randrange(seen)) < size:
            picked[place] = proposal
    return picked, seen


def as_sampled(proposal: Proposal) -> Sampled:
    case = proposal.case
    assert proposal.side
    return Sampled(
        case.location, case.study_instance_uid, case.header.sop_instance_uid, proposal.side
    )


def _write_page(
    sample: Sample, cards: list[tuple[Proposal, Preview]], db: Path | ServerAddress
) -> None:
    """Writes the page. It names the database, or a sign-off could go to another one's sample."""
    name = str(db.absolute()) if isinstance(db, Path) else db.url
    packages = ("sidemark.review", "sidemark.audit")  # the second has the style sheet
    page = templates_of(*packages).get_template("sample.html")
    with atomic_write(sample.page) as stream:
        pieces = page.generate(sample=sample, cards=cards, words=SIDE_WORDS, db=shlex.quote(name))
        stream.writelines(piece.encode() for piece in pieces)
