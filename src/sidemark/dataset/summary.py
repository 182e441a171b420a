"""Sums up a data set, for whoever builds it and for whoever is given its folder."""

import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass

from sidemark.common.files import replace_file
from sidemark.common.text import counted
from sidemark.dataset.curation import Curated
from sidemark.dataset.folder import DataSet
from sidemark.dataset.intake import Identity, SourceCopy
from sidemark.dataset.released import Released
from sidemark.dataset.reports.labels import Says
from sidemark.dataset.sources import (
    SelectionCounts,
)
from sidemark.dataset.table import UNCHECKED, Flag, Origin, contradictions
from sidemark.labels import SPLITS

_SHOWN = 10

_ABOUT = (
    "Made by `sidemark dataset build`. labels.csv has a row for each image. A column that ends in "
    "_from says where a label came from. One that starts with proposed_ is a model's reading, and "
    "is no label."
)


@dataclass(frozen=True)
class BuildSummary:
    """Describes the data set. `added`, `moved`, `withdrawn` and the last five are of one build."""

    images: int
    added: int
    duplicates: int
    splits: dict[str, dict[str, int]]  # the `images` and `patients` in each
    marker_from: dict[str, int]
    fractures: dict[str, int]  # the images with the labels 1 and 0
    fracture_from: dict[str, int]
    report_says: dict[str, int]
    contradictions: int
    not_deidentified: int
    only_said_deidentified: int
    flags: dict[str, int]
    moved: int
    withdrawn: int
    deleted_rows: int
    missing_images: list[str]
    passed_over: int
    failed: list[tuple[str, str]]
    accession_lines_not_found: list[int]
    table_columns: list[str]
    disputed_columns: list[str]

    def as_json(self) -> dict[str, object]:
        return asdict(self)


def in_words(made: BuildSummary) -> Iterator[str]:
    yield (
        f"{counted(made.images, 'image')}, {made.added:,} of them new; "
        f"{counted(made.duplicates, 'duplicate')} removed."
    )
    for split, size in made.splits.items():
        patients = counted(size["patients"], "patient")
        yield f"  {split}: {counted(size['images'], 'image')} of {patients}"
    origins = [f"{count:,} {origin or 'not stated'}" for origin, count in made.marker_from.items()]
    unlabelled = made.images - sum(made.marker_from.values())
    yield f"Marker labels, by origin: {', '.join([*origins, f'{unlabelled:,} without one'])}."
    yield from _reported(made)
    yield from _remarks(made)
    yield from _statements(made)


def summarise(
    data: DataSet,
    curated: Curated,
    copies: Mapping[str, Collection[SourceCopy]],
    counts: SelectionCounts,
    not_found: list[int],
    released: Released,
) -> BuildSummary:
    rows = curated.rows.values()
    images = Counter(row["split"] for row in rows)
    patients = Counter(split for split, _ in {(row["split"], row["group"]) for row in rows})
    # The picture is the first copy's, and is in the folder whether or not it has a row.
    present = {name for name in (*copies, *curated.rows) if data.image(name).is_file()}
    identities = Counter(first.identity for first, *_ in copies.values() if first.image in present)
    shares = dict(zip(SPLITS, data.manifest["split"], strict=False))
    return BuildSummary(
        images=len(rows),
        added=curated.added,
        duplicates=sum(len(each) - 1 for each in copies.values()),
        splits={
            split: {"images": images[split], "patients": patients[split]}
            for split in SPLITS
            if images[split] or shares.get(split)
        },
        marker_from=dict(Counter(row["marker_from"] for row in rows if row["marker"])),
        fractures=dict(Counter(row["fracture"] for row in rows if row["fracture"])),
        fracture_from=dict(Counter(row["fracture_from"] for row in rows if row["fracture"])),
        report_says=dict(Counter(row["report_says"] for row in rows if row["report_says"])),
        contradictions=len(contradictions(rows)),
        not_deidentified=identities[Identity.PRESENT],
        only_said_deidentified=identities[Identity.SAID_REMOVED],
        flags=dict(Counter(flag for row in rows for flag in row["flags"].split())),
        moved=curated.moved,
        withdrawn=curated.withdrawn,
        deleted_rows=curated.removed,
        missing_images=[row["file"] for name, row in curated.rows.items() if name not in present],
        passed_over=counts.passed_over,
        failed=counts.failed,
        accession_lines_not_found=not_found,
        table_columns=released.columns,
        disputed_columns=released.disputed_columns(),
    )


def _statements(made: BuildSummary) -> Iterator[str]:
    """Yields what anyone who is given the folder must know."""
    if unchecked := sum(made.marker_from.get(origin, 0) for origin in UNCHECKED):
        yield (
            f"Nobody has checked {counted(unchecked, 'marker label')} against the image: "
            "a header can be wrong, and it does not say whether there is a marker."
        )
    if reported := made.fracture_from.get(Origin.REPORT):
        yield (
            f"Nobody has checked {counted(reported, 'fracture label')} from a report against the "
            "image: a report is about a whole study, and a fracture need not show on each view."
        )
    if unnamed := made.flags.get(Flag.NO_PATIENT):
        yield (
            f"No patient is named for {counted(unnamed, 'image')}, so each study stands in for "
            "one. A patient with several studies may be in two splits: if you can tell who is "
            "who, give them one `group` and build again."
        )
    if made.not_deidentified:
        yield (
            f"NOT DE-IDENTIFIED: {counted(made.not_deidentified, 'image')} came from files that "
            "are not de-identified. No header was copied, but any name or date in the pixels was. "
            "To share a data set, build a new one from the output of `sidemark deid`."
        )
    if made.only_said_deidentified:
        yield (
            f"NOT KNOWN TO BE DE-IDENTIFIED: {counted(made.only_said_deidentified, 'image')} came "
            "from files that another program has de-identified. Their pixels were not checked."
        )


def _reported(made: BuildSummary) -> Iterator[str]:
    if says := made.report_says:
        yes, no = (made.fractures.get(label, 0) for label in "10")
        yield f"Fracture labels: {yes:,} with a fracture, {no:,} without."
        left = [f"{says[why]:,} {why}" for why in Says if why in says and not why.label]
        if unreported := made.images - sum(says.values()):
            left.append(f"{unreported:,} with no released report")
        if left:
            yield f"  The reports gave no label for: {', '.join(left)}."
    if made.table_columns:
        yield f"Joined from the clinical table: {_some(made.table_columns)}."
    if disputed := made.disputed_columns:
        yield f"  Left empty where it has several values for one image: {_some(disputed)}."


def _remarks(made: BuildSummary) -> Iterator[str]:
    if made.failed:
        yield f"Left out what could not be read: {counted(len(made.failed), 'failure')}."
    if made.passed_over:
        yield f"Passed over {counted(made.passed_over, 'file')} with no DICOM radiograph."
    if lines := made.accession_lines_not_found:
        yield f"No study was found for {counted(len(lines), 'line')} of the list: {_some(lines)}."
    if shared := made.flags.get(Flag.SEVERAL_PATIENTS):
        yield f"Found {counted(shared, 'image')} under several patients, who now count as one."
    if made.moved:
        yield f"Moved {counted(made.moved, 'image')} to another split, to keep a patient in one."
    if fixed := made.flags.get(Flag.FIXED):
        yield f"Ignored the side that `sidemark fix` wrote into {counted(fixed, 'header')}."
    if made.withdrawn:
        yield f"Deleted {counted(made.withdrawn, 'image')} that `deid` no longer releases."
    if made.deleted_rows:
        yield f"Kept out {counted(made.deleted_rows, 'row')} that somebody had deleted."
    if made.missing_images:
        yield f"Delete the rows of images that are gone: {_some(made.missing_images)}."
    if empty := [split for split, size in made.splits.items() if not size["images"]]:
        yield f"No patient was drawn for {' or '.join(empty)}: there are too few."


def _some(items: list[int] | list[str]) -> str:
    return ", ".join(map(str, items[:_SHOWN])) + (", ..." if len(items) > _SHOWN else "")


def describe(data: DataSet, summary: BuildSummary) -> None:
    about = "\n\n".join(map(textwrap.fill, (_ABOUT, *_statements(summary))))
    replace_file(data.folder / "README.txt", f"{about}\n".encode())
    if not (summary.not_deidentified or summary.only_said_deidentified):
        DataSet.create(data.folder, **{**data.manifest, "deidentified": True})
