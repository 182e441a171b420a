"""The note that ties an output folder to its key, and how de-identified data is recognised."""

import json
from pathlib import Path

from pydicom import Dataset

from sidemark.deid.keys import Key, KeyFileError
from sidemark.dicom.attributes import code, texts
from sidemark.store.private import make_private_folder, private_file

NOTE = "sidemark-key-fingerprint.json"
METHOD = "Sidemark deid"
"""How the first value of De-identification Method (0012,0063) starts."""
SIDE_WAS_FIXED = "The recorded side was written by Sidemark fix"
"""A further value of it, in place of the record of that change: such a side is no label."""

_FORMAT = 1


def claim_folder(folder: Path, key: Key) -> None:
    """Make the folder if need be, and refuse one whose pseudonyms come from another key."""
    found = fingerprint_of(folder)
    if found is None:
        make_private_folder(folder)
        with private_file(folder / NOTE) as file:
            file.write(json.dumps({"format": _FORMAT, "key": key.fingerprint}).encode() + b"\n")
    elif found != key.fingerprint:
        raise KeyFileError(
            f"{folder} was made with another key than {key.path}, so its patients would not link "
            "up: give that key, or a new folder"
        )


def fingerprint_of(folder: Path) -> str | None:
    """Of the key that the folder was made with; None for any other folder."""
    note = folder / NOTE
    if not note.is_file():
        return None
    try:
        content = json.loads(note.read_bytes())
        if content["format"] > _FORMAT:
            raise KeyFileError(f"{folder} was made by a later Sidemark")
        return str(content["key"])
    except (ValueError, TypeError, KeyError):
        raise KeyFileError(f"{note} is damaged: restore it, or give a new folder") from None


def is_deidentified(ds: Dataset) -> bool:
    """Whether `sidemark deid` wrote this. Other tools say YES with names still in the pixels."""
    ours = any(method.startswith(METHOD) for method in texts(ds, "DeidentificationMethod"))
    return ours and code(ds, "PatientIdentityRemoved") == "YES"
