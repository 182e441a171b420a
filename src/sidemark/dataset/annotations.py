"""What COCO and YOLO have in common."""

from dataclasses import dataclass, field
from pathlib import Path

from sidemark.dataset.folder import DataSetError
from sidemark.laterality.reading import Box

LETTERS = ("L", "R")
_NAMES = {"l": "L", "left": "L", "r": "R", "right": "R"}
_MAX_BYTES = 500_000_000

Corners = tuple[float, float, float, float]


@dataclass(frozen=True)
class Annotated:
    """An image on its way out."""

    name: str
    width: int
    height: int
    boxes: tuple[tuple[str, Box], ...]


@dataclass(frozen=True)
class Drawn:
    """An image's boxes on their way in, not yet checked."""

    found_in: Path
    file_name: str
    size: tuple[int, int] | None
    """None where the corners are fractions of the image."""
    boxes: list[tuple[str | None, Corners]] = field(default_factory=list)
    """A box of another class has no letter."""


def letter_of(name: object) -> str | None:
    return _NAMES.get(name.strip().lower()) if isinstance(name, str) else None


def read_text(file: Path, max_bytes: int = _MAX_BYTES) -> str:
    if not file.is_file() or file.stat().st_size > max_bytes:
        raise DataSetError(f"{file}: not a file of at most {max_bytes // 10**6} MB")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataSetError(f"{file}: not UTF-8 text") from None
