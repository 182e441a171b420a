"""Runs the demo: makes the archive, audits it, and writes the report."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from pathlib import Path

from sidemark.audit.folder import AuditResult, audit_folder
from sidemark.common.files import atomic_write, make_private_folder
from sidemark.common.workers import Progress, unwatched
from sidemark.demo import DEFAULT_FOLDER
from sidemark.demo.archive import demo_files, other_alphabet
from sidemark.demo.department import past_exams
from sidemark.errors import OutputError
from sidemark.store import DEFAULT_DATABASE

_NOTE = "ABOUT-THIS-DEMO.txt"
_NOTE_TEXT = b"""Made by `sidemark demo`, and safe to delete. The headers are made up.
The pixels are the images RG1 and RG3 of the pydicom-data package, some flipped or re-marked.
"""


@dataclass(frozen=True)
class Demo:
    archive: Path
    db: Path
    report: Path
    result: AuditResult


def run_demo(
    folder: str | Path = DEFAULT_FOLDER, *, history: bool = False, progress: Progress = unwatched
) -> Demo:
    """Make a small archive with known faults in `folder`, and audit it.

    `folder` must be new, empty, or that of an earlier demo. `history` adds months of exams.

    Returns the paths `archive`, `db` and `report`, and the audit's `result`.
    """
    folder = Path(folder)
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _NOTE).is_file():
        raise OutputError(f"{folder} holds other files: name a new or empty folder")
    archive, db, report = folder / "archive", folder / DEFAULT_DATABASE, folder / "report.html"
    today = date.today()
    if history:
        files = chain(demo_files(today - timedelta(30)), past_exams(today))
    else:
        files = chain(demo_files(), other_alphabet())
    contents = {folder / _NOTE: _NOTE_TEXT} | {archive / name: data for name, data in files}
    for path, data in contents.items():
        make_private_folder(path.parent)
        with atomic_write(path) as stream:
            stream.write(data)
    result = audit_folder(archive, db=db, report=report, progress=progress)
    return Demo(archive, db, report, result)
