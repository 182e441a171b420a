"""Keeps on disk each object that is overwritten or replaced in an archive, for `undo`."""

import hashlib
from pathlib import Path

from sidemark.archives.folder import DRAFT_PREFIX
from sidemark.common.files import atomic_write, make_synced_folders, renaming_in
from sidemark.errors import EditError, OutputError
from sidemark.repair.destination import cause_of
from sidemark.store.journal import JournalEntry


class Originals:
    """Keeps them in a folder, each named by its digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, entry: JournalEntry) -> Path:
        return self._folder / entry.old_digest[:2] / f"{entry.old_digest}.dcm"

    def keep(self, entry: JournalEntry, content: bytes) -> None:
        """Put the original on disk, and read it back."""
        if hashlib.sha256(content).hexdigest() != entry.old_digest:
            raise EditError("someone else changed it meanwhile")
        path = self.path(entry)
        draft = path.with_name(f"{DRAFT_PREFIX}original")
        try:
            make_synced_folders(path.parent)
            with renaming_in(path.parent), atomic_write(path, sync=True, draft=draft) as file:
                file.write(content)
        except (OSError, OutputError) as error:
            cause = cause_of(error.__cause__ or error)
            raise EditError(f"its original cannot be kept in {self._folder}: {cause}") from None
        if path.read_bytes() != content:
            raise EditError(f"the original that was kept as {path} is damaged")

    def load(self, entry: JournalEntry) -> bytes:
        path = self.path(entry)
        content = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(content).hexdigest() != entry.old_digest:
            raise EditError(f"the original that was kept as {path} is missing or damaged")
        return content
