"""Boxes as YOLO's text files: class, centre and size, as fractions of the image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from sidemark.dataset.annotations import LETTERS, Annotated, Drawn, letter_of, read_text
from sidemark.dataset.folder import IMAGE_ID, DataSetError, write_whole
from sidemark.store.private import make_private_folder

CLASS_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_MAX_BYTES = 1_000_000
_KEYS = {"train": "train", "val": "validation", "test": "test"}


def write_yolo(folder: Path, splits: Mapping[str, Sequence[Annotated]]) -> None:
    for split, annotated in splits.items():
        make_private_folder(folder / "labels" / split)
        for image in annotated:
            write_whole(folder / "labels" / split / f"{image.name}.txt", _lines(image).encode())
    # Without `path`, the folders are taken from beside this file, wherever it is moved.
    places = {key: f"images/{split}" if split in splits else None for key, split in _KEYS.items()}
    settings = {**places, "names": dict(enumerate(LETTERS))}
    write_whole(folder / "data.yaml", yaml.safe_dump(settings, sort_keys=False).encode())


def _lines(image: Annotated) -> str:
    width, height = image.width, image.height
    return "".join(
        f"{LETTERS.index(letter)} {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
        f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
        for letter, (x0, y0, x1, y1) in image.boxes
    )


def class_files(folder: Path) -> list[Path]:
    return sorted(file for name in CLASS_FILES for file in folder.rglob(name))


def read_yolo(folder: Path) -> list[Drawn]:
    """The class names are never guessed: a swapped order would swap every side."""
    first, *others = class_files(folder)
    letters = _letters(first)
    if not any(letters.values()):
        raise DataSetError(f"{first}: no class is named L, R, left or right")
    if other := next((file for file in others if _letters(file) != letters), None):
        raise DataSetError(f"{first} and {other} number the classes differently")
    files = (file for file in sorted(folder.rglob("*.txt")) if not file.name.startswith("._"))
    return [_drawn(file, letters) for file in files if IMAGE_ID.search(file.name)]


def _letters(file: Path) -> dict[int, str | None]:
    text = read_text(file, _MAX_BYTES)
    try:
        is_yaml = file.suffix in (".yaml", ".yml")
        names = yaml.safe_load(text)["names"] if is_yaml else text.rstrip().splitlines()
        numbered = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): letter_of(name) for number, name in numbered}
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError, RecursionError):
        raise DataSetError(f"{file}: it does not list the classes under 'names'") from None


def _drawn(file: Path, letters: Mapping[int, str | None]) -> Drawn:
    drawn = Drawn(file, file.name, None)
    for number, line in enumerate(read_text(file, _MAX_BYTES).splitlines(), 1):
        if not line.strip():
            continue
        try:
            kind, x, y, width, height = map(float, line.split())
        except ValueError:
            problem = "not of the form 'class x_centre y_centre width height'"
            raise DataSetError(f"{file}, line {number}: {problem}") from None
        if not kind.is_integer() or int(kind) not in letters:
            raise DataSetError(f"{file}, line {number}: the class {kind:g} has no name")
        if not all(0 <= value <= 1 for value in (x, y, width, height)):
            raise DataSetError(f"{file}, line {number}: the numbers are not fractions from 0 to 1")
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        drawn.boxes.append((letters[int(kind)], corners))
    return drawn
