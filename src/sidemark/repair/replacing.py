"""Write-back under a new SOP Instance UID, with a note that rejects the old one.

An archive takes no rejected UID again, so a batch that has begun is finished and never put back.
The replacement is read back before the note is sent: the image is at no time out of sight.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from pydicom import uid

from sidemark.archives.addresses import split_location
from sidemark.archives.errors import RefusedError
from sidemark.dicom.rejection import derived_uid, note_uid, rejection_note
from sidemark.errors import EditError
from sidemark.repair.archive import ArchiveSource
from sidemark.repair.destination import HaltError, Survey, Target
from sidemark.repair.status import Undo
from sidemark.store.cases import Case, Version
from sidemark.store.journal import Entry


class Replacing(ArchiveSource):
    _referred: dict[str, str] | None = None
    """Why each such object of the study in hand must keep its UID, once that has been asked."""

    def survey(self, study: Sequence[Case]) -> Survey:
        self._referred = None
        return super().survey(study)

    def target(self, case: Case) -> Target:
        same, old = super().target(case), self._listed[case.location]
        new_uid = derived_uid(old.sop_uid, self._retrieved(case.location).copy.digest)
        location = replace(old, sop_uid=new_uid).location(self._holdings.url)
        if self._referred is None:
            self._referred = self._references()
        obstacle = same.obstacle or self._referred.get(case.location)
        if location in self._listed:
            obstacle = f"the archive already shows a replacement for it, {new_uid}"
        return Target(
            location, same.current, same.attributes, True, obstacle, Undo.IMPOSSIBLE, new_uid
        )

    def write(self, batch: Sequence[Entry]) -> list[Version]:
        self._keep_originals(batch)
        self._unsent = set()  # if one of them shows, all are finished
        versions = []
        for entry in batch:
            if not (version := self.finish(entry)):
                raise EditError("someone else changed it meanwhile")
            versions.append(version)
        return versions

    def shows(self, entry: Entry) -> bool:
        return self._holdings.listed(entry.location) is not None

    def finish(self, entry: Entry) -> Version | None:
        """Take the steps that remain. None if it has no replacement, and must not get one."""
        holdings, (old, new) = self._holdings, self._versions(entry)
        new_uid = split_location(entry.location)[1].sop_uid
        original, held = holdings.at(entry.source), holdings.at(entry.location)
        as_it_was = original is not None and original.equals(old)
        if held is None and not as_it_was:
            return None
        if original:
            note = rejection_note(old, new_uid, datetime.now())  # while failing costs nothing
            held = held or holdings.send(new, entry.location)
        if held is None:
            raise HaltError("the archive answered that it stored the image, but does not show it")
        version = held.describe()[0]
        if original is None:
            # If someone has changed the replacement since, the audit's reading is not of it.
            return version if held.equals(new) else replace(version, stamp=entry.source_stamp)
        remedy = f"With the archive's own tools, remove the copy {new_uid}"
        if not as_it_was:
            raise EditError(f"someone else changed it after it was copied. {remedy}")
        if not held.equals(new):
            raise HaltError(
                "the archive does not give back what it was sent, so the original was not "
                f"rejected. {remedy}, and set it to store objects unchanged"
            )
        try:
            holdings.store(note)
        except RefusedError as error:
            raise HaltError(
                f"the rejection note was refused ({error}), so the archive shows this image twice. "
                f"Let it take Key Object Selections and run this again. Or else: {remedy}"
            ) from None
        if holdings.soon(lambda: holdings.listed(entry.source), lambda listed: not listed):
            raise HaltError(
                "the archive does not honour IOCM rejection notes, and now shows this image twice. "
                f"{remedy} and the note {note_uid(new_uid)}. Then set it to overwrite, and use "
                "--in-place"
            )
        return version

    def _references(self) -> dict[str, str]:
        """By their bytes, which also finds a UID in a private attribute."""
        if self._gap:
            return dict.fromkeys(self._listed, f"an object may refer to it, since {self._gap}")
        locations = {each.sop_uid.encode(): at for at, each in self._listed.items()}
        longest_first = b"|".join(map(re.escape, sorted(locations, key=len, reverse=True)))
        # One digit and a zero can be the next tag, such as (0032,1060), and not more of a UID.
        any_uid = re.compile(rb"(%b)(?![0-9.][^\0])" % longest_first)
        referred = {}
        for location, instance in self._listed.items():
            try:
                copy = self._retrieved(location).copy
            except RefusedError as error:
                reason = f"{instance.sop_uid} may refer to it, and cannot be retrieved: {error}"
                return dict.fromkeys(self._listed, reason)
            content: bytes | memoryview = copy.data_set
            if copy.transfer_syntax == uid.DeflatedExplicitVRLittleEndian:
                content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content)
            for named in {locations[each] for each in any_uid.findall(content)} - {location}:
                referred[named] = (
                    f"the object {instance.sop_uid} refers to it, and a new UID would break that"
                )
        return referred
