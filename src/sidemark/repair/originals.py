"""The objects that a fix replaced in an archive, kept beside the database. None is ever removed."""

import hashlib
import os
from pathlib import Path

from sidemark.archives.folder import DRAFT_PREFIX
from sidemark.errors import EditError
from sidemark.repair.drafts import holding, make_folders, private
from sidemark.store.journal import Entry


class Originals:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, entry: Entry) -> Path:
        return self._folder / entry.old_digest[:2] / f"{entry.old_digest}.dcm"

    def keep(self, entry: Entry, content: bytes) -> None:
        """On disk, and read back, before it returns."""
        if hashlib.sha256(content).hexdigest() != entry.old_digest:
            raise EditError("someone else changed it meanwhile")
        path = self.path(entry)
        draft = path.with_name(f"{DRAFT_PREFIX}original")
        try:
            make_folders(path.parent)
            with holding([path.parent]):
                with open(draft, "wb", opener=private) as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except OSError as error:
            raise EditError(
                f"its original cannot be kept in {self._folder}: {error.strerror}"
            ) from None
        self.load(entry)

    def load(self, entry: Entry) -> bytes:
        path = self.path(entry)
        content = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(content).hexdigest() != entry.old_digest:
            raise EditError(f"the original that was kept as {path} is missing or damaged")
        return content
