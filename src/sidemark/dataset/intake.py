"""Takes DICOM objects into a data set, each in one pass over its pixels, and drops duplicates."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from sidemark.archives.folder import temporary_copy
from sidemark.common.files import replace_file
from sidemark.common.jsonl import append_line, read_journal
from sidemark.common.tables import read_table, write_rows
from sidemark.dataset.folder import DataSet, DataSetError, image_file
from sidemark.dataset.header_labels import HeaderLabels, header_labels
from sidemark.dataset.pictures import (
    DuplicateIndex,
    as_png,
    from_png,
    perceptual_hash,
    same_picture,
)
from sidemark.dataset.readings import Readings, proposed_cells
from sidemark.dataset.table import Flag, Row, image_id
from sidemark.deid.decisions import open_decisions
from sidemark.deid.identifiers import Person, person_of
from sidemark.deid.keys import is_deidentified
from sidemark.deid.lookup import Lookup
from sidemark.dicom.attributes import code, first
from sidemark.dicom.files import read_header
from sidemark.dicom.pixels import decode
from sidemark.dicom.radiograph import Radiograph
from sidemark.dicom.scope import out_of_scope
from sidemark.errors import NotDicomError
from sidemark.findings.examine import ReaderSettings
from sidemark.vision.drawing import as_displayed

_PSEUDONYMS = re.compile(r"P[A-Z2-7]{15} (A[A-Z2-7]{15})?")
_TRACED = ("file", "location", "sop_instance_uid", "patient_pseudonym", "accession_pseudonym")


@dataclass(frozen=True, slots=True)
class SourceCopy:
    """Records one object of a source. It names nobody, and its fields are part of the format."""

    image: str
    place: str  # a keyed hash of where the object was
    state: str  # the same with its stamp, which changes when the object does
    sketch: str  # its perceptual hash
    patient: str
    study: str
    accession: str
    source: str
    external: bool
    identity: str
    claims: HeaderLabels

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "SourceCopy":
        claims = fields["claims"]
        labels = {name: (value, origin) for name, (value, origin) in claims["labels"].items()}
        return cls(**{**fields, "claims": HeaderLabels(**claims | {"labels": labels})})


class Identity(StrEnum):
    REMOVED = "removed"  # by `sidemark deid`, from the pixels too
    SAID_REMOVED = "said-removed"
    PRESENT = "present"


@dataclass(frozen=True)
class FoundObject:
    location: str
    stamp: str
    content: bytes | None = field(default=None, repr=False)
    """Only an archive's object has it. A file is read from its location."""


@dataclass(frozen=True)
class StudyNames:
    uid: str
    accession_number: str


@dataclass(frozen=True, repr=False)
class ExtractedImage:
    """Holds what a worker takes from one object. It names the patient."""

    png: bytes
    digest: str
    perceptual_hash: str
    claims: HeaderLabels
    identity: Identity
    person: Person
    study: StudyNames
    sop_instance_uid: str
    proposed: Row


class ImageIntake:
    def __init__(self, data: DataSet, lookup: Lookup, source: str, external: bool) -> None:
        self._data, self._lookup, self._key = data, lookup, lookup.key
        self._source, self._external = source, external
        self._journal = data.build_folder / "copies.jsonl"
        self._states: dict[str, SourceCopy] = {}
        self._latest: dict[str, str] = {}  # the image that each place held last
        self.met: dict[str, SourceCopy] = {}
        """They are the images of this build's source, whether or not they are new."""
        self._forgot = False
        self._duplicates = DuplicateIndex()
        self.copies: dict[str, dict[str, SourceCopy]] = {}
        """They are listed by image and by place, the earliest first."""
        for fields in read_journal(self._journal, json.loads, DataSetError):
            self._note(SourceCopy.from_json(fields))

    def is_new(self, location: str, stamp: str) -> bool:
        if known := self._states.get(self._hashed("state", location, stamp)):
            self.met.setdefault(known.image, known)
        return known is None

    def take(self, found: FoundObject, extract: ExtractedImage, readings: Readings) -> None:
        """Adds an image. The journal comes last, so what it lists is whole and can be traced."""
        name = f"i{self._hashed('image', extract.digest)}"
        if name not in self.copies:
            name = self._duplicate_of(extract) or name
        if name not in self.copies:
            replace_file(self._data.image(name), extract.png)
            readings.add(name, extract.proposed)
        patient, study, accession = self._pseudonyms(extract)
        self._trace(image_file(name), found.location, extract.sop_instance_uid, patient, accession)
        copy = SourceCopy(
            image=name,
            place=self._hashed("place", found.location),
            state=self._hashed("state", found.location, found.stamp),
            sketch=extract.perceptual_hash,
            patient=patient,
            study=study,
            accession=accession,
            source=self._source,
            external=self._external,
            identity=extract.identity,
            claims=extract.claims,
        )
        append_line(self._journal, _line(copy))
        self._note(copy)
        self.met.setdefault(name, copy)

    def follow_release(self, release: Path) -> tuple[set[str], int]:
        """Forgets what a person has withdrawn from an output of `deid`, or blanked further.

        Gives the images that were lost, and counts the files that are gone with no such decision.
        Their images stay, since the files may have been deleted only to save space.
        """
        held, lost, trace, gone = set(), set(), self._key.beside("images.csv"), set()
        rows = read_table(trace, ["file"], max_bytes=10**12) if trace.exists() else ()
        with open_decisions(self._key) as decisions:
            for _, row in rows:
                name, path = image_id(row), Path(row["location"])
                place = self._hashed("place", row["location"])
                if place not in self.copies.get(name, ()) or not path.is_relative_to(release):
                    continue
                absent = not path.exists()
                file, uid = path.relative_to(release), row["sop_instance_uid"]
                if self._latest[place] != name or (absent and decisions.keeps_out(file, uid)):
                    lost.add(name)
                    del self.copies[name][place]
                else:
                    held.add(name)
                    gone |= {place} if absent else set()
        self._forgot = bool(lost)
        for name in lost - held:
            del self.copies[name]
            self.met.pop(name, None)
        return lost - held, len(gone)

    def delete(self, names: Iterable[str]) -> None:
        """Deletes what `follow_release` forgot. The journal comes last, so a stop loses nothing."""
        for name in names:
            self._data.image(name).unlink(missing_ok=True)
        if self._forgot:
            kept = (copy for places in self.copies.values() for copy in places.values())
            replace_file(self._journal, b"".join(_line(copy) + b"\n" for copy in kept))

    def _note(self, copy: SourceCopy) -> None:
        if copy.image not in self.copies:
            self._duplicates.add(copy.image, copy.sketch)
        self.copies.setdefault(copy.image, {})[copy.place] = copy
        self._states[copy.state], self._latest[copy.place] = copy, copy.image

    def _duplicate_of(self, extract: ExtractedImage) -> str | None:
        for name in self._duplicates.like(extract.perceptual_hash):
            path = self._data.image(name)
            if path.is_file() and same_picture(from_png(path.read_bytes()), from_png(extract.png)):
                return name
        return None

    def _pseudonyms(self, extract: ExtractedImage) -> tuple[str, str, str]:
        # Those of `deid` are kept, so that the table joins its reports.
        patient, uid = extract.person.patient_id, extract.study.uid
        accession = extract.study.accession_number
        hidden = _PSEUDONYMS.fullmatch(f"{patient} {accession}")
        if not (hidden and extract.identity is Identity.REMOVED):
            patient, uid = self._lookup.patient(extract.person), uid and self._key.uid(uid)
            accession = self._lookup.accession(accession, patient)
            self._lookup.database.commit()
        return patient, uid and self._key.pseudonym("S", uid), accession

    def _trace(self, *cells: str) -> None:
        table = self._key.beside("images.csv")
        rows = [cells] if table.exists() else [_TRACED, cells]
        table.touch(mode=0o600)
        with table.open("a", encoding="utf-8", newline="") as file:
            write_rows(file, rows)

    def _hashed(self, purpose: str, *parts: str) -> str:
        return self._key.digest(f"dataset {purpose}", *parts).hex()[:24]


def extract(reader: ReaderSettings, found: FoundObject) -> ExtractedImage | None:
    """Decodes, labels and reads an object in a worker, or gives None if it is no radiograph."""
    with _radiograph(found) as ds:
        if ds is None:
            return None
        pixels = as_displayed(decode(ds))  # an overlay plane may hold the only marker
        person, claims = person_of(ds), header_labels(ds)
        if not (person.patient_id or (person.name and person.birth_date)):
            claims.flags.append(Flag.NO_PATIENT)
        digest = hashlib.sha256(repr(pixels.shape).encode())
        digest.update(np.ascontiguousarray(pixels).data)
        return ExtractedImage(
            png=as_png(pixels),
            digest=digest.hexdigest(),
            perceptual_hash=perceptual_hash(pixels),
            identity=_identity(ds),
            person=person,
            study=_study(ds),
            sop_instance_uid=first(ds, "SOPInstanceUID"),
            claims=claims,
            proposed=proposed_cells(reader, Radiograph(pixels)),
        )


def study_of(found: FoundObject) -> StudyNames | None:
    with _radiograph(found) as ds:
        return None if ds is None else _study(ds)


@contextmanager
def _radiograph(found: FoundObject) -> Iterator[Dataset | None]:
    content = found.content
    with nullcontext(Path(found.location)) if content is None else temporary_copy(content) as path:
        try:
            ds = read_header(path)
        except NotDicomError:
            yield None
        else:
            yield None if out_of_scope(ds) else ds


def _line(copy: SourceCopy) -> bytes:
    return json.dumps(asdict(copy)).encode()


def _study(ds: Dataset) -> StudyNames:
    uid = first(ds, "StudyInstanceUID") or first(ds, "SOPInstanceUID")
    return StudyNames(uid, first(ds, "AccessionNumber"))


def _identity(ds: Dataset) -> Identity:
    if is_deidentified(ds):
        return Identity.REMOVED
    said = code(ds, "PatientIdentityRemoved") == "YES"
    return Identity.SAID_REMOVED if said else Identity.PRESENT
