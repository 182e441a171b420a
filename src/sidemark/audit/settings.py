"""Which model reads the images, in a form that can be sent to a worker."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from sidemark.laterality.alphabets import Alphabet
from sidemark.vision.model import Model
from sidemark.vision.reader import Reader


@dataclass(frozen=True)
class ReaderSettings:
    model: Path | None
    alphabet: Alphabet

    def identity(self) -> str:
        """Changes with anything that could change a reading. Raises `ModelError`."""
        return f"{version('sidemark')} {Model.open(self.model).fingerprint} {self.alphabet}"


@cache
def reader_for(settings: ReaderSettings) -> Reader:
    return Reader(Model.open(settings.model), settings.alphabet)
