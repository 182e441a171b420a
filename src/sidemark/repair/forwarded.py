"""Taking back a side that the service filled in, which by now is in the archive too."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.addresses import Reference, is_uid
from sidemark.archives.spool import is_queued
from sidemark.errors import EditError
from sidemark.repair.destination import Content, HaltError
from sidemark.repair.folder import Folder
from sidemark.repair.holdings import Holdings
from sidemark.repair.overwriting import KEPT
from sidemark.store.cases import Version
from sidemark.store.journal import Entry, State


class Forwarded(Folder):
    """Where the service filled in a side: in its own copy, and so in the archive's."""

    def __init__(self, db: Connection, holdings: Holdings) -> None:
        super().__init__(db, None)
        self._holdings = holdings

    def examine(self, entry: Entry) -> tuple[Content, Version | None]:
        path = Path(entry.location)
        if entry.state is State.WRITTEN and not path.exists():
            raise EditError(
                "Sidemark's copy is no longer kept, and the archive's still holds the side: to "
                "change that, audit the archive, approve the right side, and fix it there"
            )
        if is_queued(path):
            raise EditError("it is still to be forwarded: undo it once it has gone")
        return super().examine(entry)

    def restore(self, batch: Sequence[Entry]) -> list[Version | None]:
        """The archive's first, so that ours shows whether the work is done."""
        for entry in batch:
            self._restore_in_archive(entry)
        return super().restore(batch)

    def _restore_in_archive(self, entry: Entry) -> None:
        uids = entry.study_instance_uid, entry.series_instance_uid, entry.sop_instance_uid
        holdings = self._holdings
        location = Reference(*uids).location(holdings.url) if all(map(is_uid, uids)) else None
        if not location or not (held := holdings.at(location)):
            raise EditError("the archive does not list it")
        new = Path(entry.location).read_bytes()
        old = b"".join(entry.patch.inverse().apply(BytesIO(new)))
        if held.equals(old):
            return
        if not held.equals(new):
            raise EditError("the archive's copy is not what was forwarded")
        held = holdings.send(old, location, new)
        if held and held.equals(new):
            raise HaltError(KEPT)
        if not (held and held.equals(old)):
            raise HaltError(
                f"the archive does not give back what it was sent: compare {entry.location}"
            )
