"""Files that only their owner can read, since pictures and paths can name a patient."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sidemark.errors import OutputError


def refuse_inside(output: Path, sources: Iterable[Path], option: str) -> None:
    real = Path(os.path.realpath(output))
    for source in sources:
        if real.is_relative_to(os.path.realpath(source)):
            raise OutputError(
                f"{output} lies inside {source}, and Sidemark never writes into its source: "
                f"give {option} a place outside it"
            )


def check_writable(output: Path) -> None:
    """Fail now, and not after hours of work."""
    if not os.access(output.parent, os.W_OK | os.X_OK) or not output.parent.is_dir():
        raise OutputError(f"cannot write {output}: its folder is missing or read-only")
    if output.exists() and not output.is_file():
        raise OutputError(f"cannot write {output}: it is not a regular file")


def make_private_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from None


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """A new owner-only file, which takes the place of `path` once it is whole.

    Replacing, unlike rewriting, cannot inherit wide permissions or write through a link.
    """
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".sidemark-")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                yield stream
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from None
