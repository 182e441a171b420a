"""What builds have learnt, a line at a time, so that a stopped one carries on."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from sidemark.dataset.claims import Claims
from sidemark.dataset.folder import DataSetError


@dataclass(frozen=True, slots=True)
class Copy:
    """One object of a source. It names nobody, and its fields are part of the data set's format."""

    image: str
    place: str
    """A keyed hash of where the object was."""
    state: str
    """The same with its stamp, which changes when the object does."""
    sketch: str
    patient: str
    study: str
    accession: str
    source: str
    external: bool
    identity: str
    claims: Claims

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Copy":
        claims = fields["claims"]
        labels = {name: (value, origin) for name, (value, origin) in claims["labels"].items()}
        return cls(**{**fields, "claims": Claims(**claims | {"labels": labels})})


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """A last line that was cut short is taken away, so that the next one starts afresh."""
    if not path.exists():
        return
    with path.open("r+b") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                file.truncate(file.tell() - len(line))
                return
            try:
                yield json.loads(line)
            except ValueError:
                raise DataSetError(f"{path}, line {number}: damaged; restore it") from None


def append_line(path: Path, fields: Mapping[str, object]) -> None:
    with appending(path) as file:
        print(json.dumps(fields), file=file)


def appending(path: Path) -> TextIO:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    return os.fdopen(descriptor, "a", encoding="utf-8", newline="")
