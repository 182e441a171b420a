"""Write-back under the same SOP Instance UID, for an archive that overwrites."""

from collections.abc import Sequence

from sidemark.dicom.comparison import holds_correction
from sidemark.errors import EditError
from sidemark.repair.archive import ArchiveSource
from sidemark.repair.destination import Content, HaltError
from sidemark.store.archive_scans import digest_in
from sidemark.store.cases import Version
from sidemark.store.journal import Entry, State, record_altered

KEPT = (
    "the archive answered that it stored the image, but kept the one that it had. Set it to "
    'overwrite an object of the same SOP Instance UID (in Orthanc, "OverwriteInstances": true). '
    "If it is only slow to show what it takes, run this again: that finds the change"
)


class Overwriting(ArchiveSource):
    def write(self, batch: Sequence[Entry]) -> list[Version]:
        self._keep_originals(batch)
        versions = []
        for entry in batch:
            old, new = self._versions(entry)
            if not self._holdings.fetch(self._listed[entry.location]).equals(old):
                raise EditError("someone else changed it meanwhile")
            self._unsent -= {entry.id}
            versions.append(self._overwrite(entry, old, new))
        return versions

    def examine(self, entry: Entry) -> tuple[Content, Version | None]:
        held = self._holdings.at(entry.location)
        if held is None:
            return Content.GONE, None
        if entry.state is State.PENDING and not self._originals.path(entry).exists():
            untouched = held.copy.digest == digest_in(entry.stamp)  # nothing is sent before that
            return (Content.OLD, held.describe()[0]) if untouched else (Content.OTHER, None)
        for content, version in zip((Content.OLD, Content.NEW), self._versions(entry), strict=True):
            if held.equals(version):
                return content, held.describe()[0]
        if held.copy.digest == entry.new_digest:  # what the archive made of our last store
            return Content.NEW, held.describe()[0]
        return Content.OTHER, None

    def shows(self, entry: Entry) -> bool:
        held, (_, new) = self._holdings.at(entry.location), self._versions(entry)
        return bool(held and held.equals(new) and holds_correction(held.copy.content, new))

    def restore(self, batch: Sequence[Entry]) -> list[Version | None]:
        return [self._overwrite(entry, *reversed(self._versions(entry))) for entry in batch]

    def tidy(self, batch: Sequence[Entry]) -> None:
        """An archive may drop the old object before it has the new one, and fail in between."""
        for entry in batch:
            in_doubt = entry.state is not State.WRITTEN and self.may_have_sent(entry)
            lost = in_doubt and not self._holdings.listed(entry.location)
            if lost and not self._holdings.send(self._originals.load(entry), entry.location):
                raise EditError(
                    f"the archive has lost it: its original is {self._originals.path(entry)}"
                )

    def _overwrite(self, entry: Entry, was: bytes, content: bytes) -> Version:
        held = self._holdings.send(content, entry.location, was)
        if held and held.equals(content):
            return held.describe()[0]
        if held and held.equals(was):
            raise HaltError(KEPT)
        if held:
            record_altered(self._db, entry, held.copy.digest)
        raise HaltError(
            "the archive does not give back what it was sent. Set it to store objects unchanged, "
            "with no transcoding or coercion, and run this again: that puts back the original, "
            f"which is kept as {self._originals.path(entry)}"
        )
