"""Defines `sidemark purge`, which removes what is kept of whole studies."""

from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.cli import options
from sidemark.cli.options import option
from sidemark.cli.terminal import print_json, say, showing_progress
from sidemark.common.text import counted

if TYPE_CHECKING:
    from sidemark.service.purge import Purge

_THINGS = {
    "images": "image record",
    "received_files": "received file",
    "originals": "kept original",
    "decisions": "decision",
    "alerts": "alert",
}
_WHY_KEPT = {
    "queued": "with objects still to be judged or forwarded: purge again once they have gone",
    "in_repair": "with a repair that was cut short: run that `fix` or `undo` again first",
    "overruled": "where a person overruled a proposal, which `fix` could otherwise write after all",
}


def purge(
    patient: Annotated[str | None, option("ID", "Every study of this Patient ID.")] = None,
    accession: Annotated[
        list[str] | None, option("NUMBER", "The study with this accession number. May be repeated.")
    ] = None,
    study: Annotated[list[str] | None, option("UID", "This study. May be repeated.")] = None,
    older_than: Annotated[
        float | None, option("DAYS", "Every study that nothing has happened to for so long.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Remove, and not only count.")] = False,
    db: options.DatabaseOverSettings = None,
    settings: options.SettingsFile = None,
    json: options.JsonObject = False,
) -> None:
    """Remove what Sidemark keeps of a patient, or of old studies.

    That is the rows, received files and kept originals of whole studies, for good. Without --apply
    it only counts. Audited folders and archives are not touched. It can run beside `serve`, but not
    beside `audit`, `fix` or `undo`.
    """
    with showing_progress() as progress:
        result = sidemark.purge(
            sidemark.load_settings(settings, db=db).db,
            patient=patient,
            accessions=accession or (),
            studies=study or (),
            older_than=older_than,
            apply=apply,
            progress=progress,
        )
    if json:
        print_json(result.as_json())
    for line in _in_words(result):
        say(line, aside=json)
    raise typer.Exit(1 if result.unfinished else 0)


def _in_words(result: "Purge") -> list[str]:
    removed, lines = result.removed, []
    if removed["studies"]:
        things = ", ".join(counted(removed[name], word) for name, word in _THINGS.items())
        verb = "Removed" if result.applied else "Would remove"
        lines.append(f"{verb} {_studies(removed['studies'])}: {things}.")
    elif not result.kept.total():
        lines.append("No study fits.")
    if removed["orders"]:
        verb = "Removed" if result.applied else "Would remove"
        lines.append(f"{verb} {counted(removed['orders'], 'record')} of orders.")
    if removed["repairs"]:
        verb = "can" if result.applied else "could then"
        lines.append(f"{counted(removed['repairs'], 'repair')} {verb} no longer be undone.")
    if removed["overruled"]:
        lines.append(
            f"A person overruled a proposal in {_studies(removed['overruled'])}. If the source is "
            "audited again, decide that again before any `fix`."
        )
    lines += [f"Kept {_studies(n)} {_WHY_KEPT[why]}." for why, n in result.kept.items() if n]
    if result.unchecked:
        lines.append(
            f"The patient of {counted(result.unchecked, 'image')} cannot be told: in an archive, "
            "gone or unreadable. Look up the patient's studies, and give --accession or --study."
        )
    if result.applied and not result.scrubbed:
        lines.append("A long reader still holds old rows in the database: purge again.")
    if (removed["studies"] or removed["orders"]) and not result.applied:
        lines.append("Nothing was removed. Next: the same command with --apply")
    return lines


def _studies(number: int) -> str:
    return counted(number, "study", "studies")
