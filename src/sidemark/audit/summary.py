"""Words an audit's totals, the same in the terminal and in the report."""

from dataclasses import dataclass

from sidemark.common.text import counted
from sidemark.laterality.wording import SIDE_WORDS
from sidemark.store.counts import Counts, Totals
from sidemark.store.scans import Extent
from sidemark.store.stations import Station


@dataclass(frozen=True)
class SummaryRow:
    label: str
    meaning: str


OUTCOMES = {
    # Keyed by the fields of `Counts`.
    "conflicts": SummaryRow(
        "Conflict",
        "The marker, the recorded side, the order or the bones disagree. "
        "A person must decide which is correct.",
    ),
    "to_confirm": SummaryRow(
        "Side missing, approve first",
        "No side is recorded. A person must approve the proposed one.",
    ),
    "automatic": SummaryRow(
        "Side missing, safe to fill in",
        "No side is recorded. The image shows one limb, with a clear marker or with witnesses "
        "that agree, and its study raises no doubt.",
    ),
    "approved": SummaryRow(
        "Side missing, approved", "A person has given the side, and it has yet to be written."
    ),
    "rejected": SummaryRow(
        "Side missing, rejected", "A person has decided that no side is to be written."
    ),
    "unmarked": SummaryRow(
        "Side unchecked",
        "The image has no marker, or none that Sidemark could read, and no side is proposed.",
    ),
    "ok": SummaryRow("Side agrees", "The recorded side agrees with the image."),
    "unreadable": SummaryRow("Unreadable", "The file is damaged or could not be opened."),
    "not_applicable": SummaryRow(
        "Not applicable",
        "Chests, spines and other parts with no left or right, and anything that is not a "
        "plain radiograph.",
    ),
}


def outcomes_of(counts: Counts) -> dict[str, SummaryRow]:
    """Gives the summary's rows. Those for people's decisions appear once there are any."""
    unused = {key for key in ("approved", "rejected") if not getattr(counts, key)}
    return {key: row for key, row in OUTCOMES.items() if key not in unused}


def changes_notice(totals: Totals) -> str:
    """Says what has been done about the findings since they were made."""
    done = (
        (totals.written, "image holds", "images hold", "a side that Sidemark wrote."),
        (totals.copied, "unchanged image has", "unchanged images have", "a corrected copy."),
        (totals.counts.decided_conflicts, "conflict has", "conflicts have", "been decided."),
    )
    return " ".join(f"{counted(n, one, many)} {what}" for n, one, many, what in done if n)


def hold_notice(station: Station) -> str:
    hold, tally = station.history[-1], station.tally
    if hold.person is not None:
        cause = "a person put it on hold"
    elif side := tally.implausible_side:
        cause = (
            f"{max(tally.left, tally.right):,} of its {tally.left + tally.right:,} single-limb "
            f"studies read {SIDE_WORDS[side]}, which suggests a letter fixed to a cassette or "
            "added by the console"
        )
    else:
        cause = "an earlier audit found that implausibly many of its studies read the same side"
    return (
        f"Station {station.label} is on hold: {cause}. "
        "Nothing from it counts as safe to fill in until a person clears it."
    )


def omissions(totals: Totals) -> list[str]:
    """Says what the counts leave out."""
    notes = (
        (totals.strays, "file that is", "files that are", "not DICOM."),
        (totals.unlisted, "folder or link", "folders or links", "that could not be opened."),
        (totals.unfinished, "file", "files", "whose study an audit has yet to read whole."),
    )
    return [f"Left out: {counted(n, one, many)} {what}" for n, one, many, what in notes if n]


def extent_notice(extent: Extent) -> str:
    things = "studies" if extent.of_studies else "files"
    how_far = f"{extent.done:,} {things}, and is still listing the rest"
    if extent.total is not None:
        how_far = f"{extent.done:,} of {extent.total:,} {things}"
    if extent.reached:
        how_far = how_far.replace(things, f"{things}, from the newest back to {extent.reached}")
    return (
        f"Unfinished: an audit is still running, or was stopped. It has got through {how_far}. "
        "Only whole studies have findings. If it was stopped, run it again and it carries on."
    )


def gap_notices(totals: Totals, most: int) -> list[str]:
    """Says where a source may hold more than was audited, naming no study."""
    notices = [f"Gap: the archive may hold studies that it did not list: {g}." for g in totals.gaps]
    if len(notices) > most:
        notices[most:] = [f"Gap: the same in {counted(len(notices) - most, 'further period')}."]
    if totals.partial_studies:
        studies = counted(totals.partial_studies, "study", "studies")
        notices.append(
            f"Gap: the archive may not have listed all of {studies}. "
            "Nothing in such a study counts as safe to fill in. The full report names each."
        )
    return [*map(extent_notice, totals.under_way), *notices]
