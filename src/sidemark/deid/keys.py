"""Keeps the key file, derives pseudonyms from it, and ties an output folder to its key."""

import base64
import hmac
import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from filelock import FileLock, Timeout
from pydicom import Dataset

from sidemark.common.files import atomic_write, make_private_folder, spelt_out, sync_file
from sidemark.deid.timeline import DEFAULT_STRETCH, MAX_STRETCH, Timeline
from sidemark.dicom.attributes import code, texts
from sidemark.errors import OutputError, SettingError, SidemarkError

_FORMAT = 1
_SECRET_BYTES = 32
_MAX_FILE_BYTES = 4096

NOTE = "sidemark-key-fingerprint.json"
METHOD = "Sidemark deid"  # how the first value of De-identification Method (0012,0063) starts
SIDE_WAS_FIXED = "The recorded side was written by Sidemark fix"
"""This further value replaces the record of that change, since such a side is no label."""


class KeyFileError(SidemarkError):
    """A key file or its lookup table cannot be used, or does not fit the output folder."""


@dataclass(frozen=True)
class Key:
    """Derives pseudonyms. Each derivation is part of the format: a change unlinks batches."""

    path: Path
    secret: bytes = field(repr=False)
    stretch: int
    """The most that an interval grows, in percent. Batches must share it to stay in order."""
    notice: str | None = None  # to be shown to the user, if the key was made just now

    @property
    def fingerprint(self) -> str:
        """Gives a hash that tells keys apart, and reveals nothing of them."""
        return self.digest("fingerprint").hex()[:16]

    def digest(self, purpose: str, *parts: str) -> bytes:
        return hmac.digest(self.secret, json.dumps([purpose, *parts]).encode(), "sha256")

    def pseudonym(self, initial: str, *parts: str) -> str:
        """Derives 16 capitals and digits, which is what an accession number has room for."""
        return initial + base64.b32encode(self.digest(initial, *parts)).decode()[:15]

    def uid(self, original: str) -> str:
        return f"2.25.{UUID(bytes=self.digest('uid', original)[:16], version=4).int}"

    def timeline(self, patient_pseudonym: str) -> Timeline:
        return Timeline(self.digest("time", patient_pseudonym), self.stretch)

    def beside(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{ending}")


def open_key(path: str | Path, outputs: Iterable[Path] = (), stretch: int | None = None) -> Key:
    """Reads the key, or makes it. It and the files beside it must lie outside all `outputs`."""
    path = spelt_out(path)
    if stretch is not None and not 0 <= stretch <= MAX_STRETCH:
        raise SettingError(f"stretch must be from 0 to {MAX_STRETCH} percent")
    for output in outputs:
        refuse_in_output(path, output, "--key-file")
    made = not path.exists() and _make(path, DEFAULT_STRETCH if stretch is None else stretch)
    secret, its_stretch = _read(path)
    if stretch not in (None, its_stretch):
        raise SettingError(
            f"the key {path} was made with a stretch of {its_stretch}, and another would put its "
            "batches out of order: leave --stretch out, or use a new key"
        )
    notice = (
        f"Made a new key: {path}\n"
        "Keep it secret and back it up, with the files beside it. Whoever has them can tell who "
        "the patients are, and without them a later batch cannot be linked to this one."
    )
    return Key(path, secret, its_stretch, notice if made else None)


@contextmanager
def locked(key: Key) -> Iterator[None]:
    """Lets one run, or one decision, at a time change what is kept beside the key."""
    try:
        lock = FileLock(key.beside("lock"), timeout=0, mode=0o600).acquire()
    except Timeout:
        raise KeyFileError(f"another run is using the key {key.path}: wait for it") from None
    with lock:
        yield


def refuse_in_output(private: Path, output: Path, option: str) -> None:
    # A link in the output is followed by whoever copies it, so its own place counts too.
    places = [Path(os.path.realpath(place)) for place in (private, *spelt_out(private).parents)]
    if any(place.is_relative_to(os.path.realpath(output)) for place in places):
        raise OutputError(
            f"{private} lies inside {output}, where it would give the patients away: "
            f"give {option} a place outside it"
        )


def claim_folder(folder: Path, key: Key) -> None:
    """Makes the folder if need be, and refuses one whose pseudonyms come from another key."""
    found = fingerprint_of(folder)
    if found is None:
        make_private_folder(folder)
        with atomic_write(folder / NOTE) as file:
            file.write(json.dumps({"format": _FORMAT, "key": key.fingerprint}).encode() + b"\n")
    elif found != key.fingerprint:
        raise KeyFileError(
            f"{folder} was made with another key than {key.path}, so its patients would not link "
            "up: give that key, or a new folder"
        )


def fingerprint_of(folder: Path) -> str | None:
    """Gives the fingerprint of the key that made the folder, or None for any other folder."""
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
    """Tells whether `sidemark deid` wrote this. Other tools say YES with names in the pixels."""
    ours = any(method.startswith(METHOD) for method in texts(ds, "DeidentificationMethod"))
    return ours and code(ds, "PatientIdentityRemoved") == "YES"


def _make(path: Path, stretch: int) -> bool:
    """Makes the key, unless another run just has. Linking, unlike renaming, replaces nothing."""
    content = {"sidemark_key": _FORMAT, "secret": secrets.token_hex(_SECRET_BYTES)}
    make_private_folder(path.parent)
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".sidemark-") as draft:
            draft.write(json.dumps(content | {"stretch": stretch}).encode() + b"\n")
            sync_file(draft)
            os.link(draft.name, path)
    except FileExistsError:
        return False
    except OSError as error:
        raise KeyFileError(f"cannot make the key {path}: {error.strerror}") from None
    return True


def _read(path: Path) -> tuple[bytes, int]:
    if not path.is_file():
        raise KeyFileError(f"the key {path} is not a regular file")
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(_MAX_FILE_BYTES))
        if content["sidemark_key"] > _FORMAT:
            raise KeyFileError(f"the key {path} was made by a later Sidemark")
        secret, stretch = bytes.fromhex(content["secret"]), content["stretch"]
        if len(secret) == _SECRET_BYTES and stretch in range(MAX_STRETCH + 1):
            return secret, int(stretch)
    except OSError as error:
        raise KeyFileError(f"cannot read the key {path}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise KeyFileError(
        f"{path} is damaged or is not a Sidemark key: to make a key, name a file that does not "
        "exist yet"
    )
