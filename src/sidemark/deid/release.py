"""One source file to the bytes that may be released. This runs in a worker."""

import hashlib
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from io import BytesIO
from pathlib import Path

from pydicom import Dataset, FileMetaDataset, uid

from sidemark.audit.settings import ReaderSettings, reader_for
from sidemark.deid.header import Pseudonyms, cleaned_header
from sidemark.deid.identifiers import Secrets, identifiers_of
from sidemark.deid.keys import Key
from sidemark.deid.moments import exam_date
from sidemark.deid.people import Identifier, Person, person_of
from sidemark.deid.pixels.cleaner import PixelCleaner
from sidemark.deid.proof import prove
from sidemark.deid.sheets import before_and_after
from sidemark.dicom.attributes import file_meta, first, integer, text
from sidemark.dicom.files import PIXEL_DATA, read_header
from sidemark.dicom.guards import failing_as
from sidemark.dicom.scope import out_of_scope, sop_class
from sidemark.dicom.stored import pixel_bytes
from sidemark.errors import NotDicomError, UnreadableError
from sidemark.laterality.reading import Box

_OVERLAY_DATA = range(0x6000_3000, 0x6020_3000, 0x2_0000)
_OVERLAY_ROWS, _OVERLAY_COLUMNS = 0x0010, 0x0011


@dataclass(frozen=True)
class Subject:
    """What the lookup table needs of a file."""

    person: Person
    accession_number: str
    day: date | None
    identifiers: frozenset[Identifier]


@dataclass(frozen=True)
class Stray:
    reason: str


@dataclass(frozen=True)
class Order:
    path: Path
    subject: Subject
    pseudonyms: Pseudonyms


@dataclass(frozen=True)
class Cleaned:
    name: str
    """Its place in the output. Only copies of one object share it."""
    sop_instance_uid: str
    content: bytes = field(repr=False)
    blanked: tuple[Box, ...] = ()
    kept: tuple[Box, ...] = ()
    sheet: bytes = field(default=b"", repr=False)
    """For the summary. It shows the text that was blanked."""


def prepare(settings: ReaderSettings) -> None:
    """Raises `ModelError` if no image could be cleaned."""
    _pixel_cleaner(settings)


def survey(path: Path) -> Subject | Stray:
    try:
        ds = read_header(path)
    except NotDicomError as error:
        return Stray(str(error))
    if sop_class(ds) == uid.MediaStorageDirectoryStorage:
        return Stray("a DICOMDIR only lists the source's files")
    return _subject(ds)


def clean(key: Key, settings: ReaderSettings, order: Order) -> Cleaned:
    """Raises `UnreadableError` with the reason to withhold the file."""
    ds = read_header(order.path)
    if _subject(ds) != order.subject:
        raise UnreadableError("the file changed while it was being read")
    is_image = _is_image(ds)
    _drop_broken_overlays(ds)
    secrets = Secrets(ds)
    out = cleaned_header(ds, secrets, key, order.pseudonyms)
    original = hashlib.sha256(pixel_bytes(ds) if is_image else b"")
    for plane in (ds[tag].value for tag in _OVERLAY_DATA if tag in ds):
        original.update(plane or b"")
    _add_file_meta(out, ds, key, original.hexdigest())
    name = key.pseudonym("I", original.hexdigest(), hashlib.sha256(_encoded(out)).hexdigest())
    pixels = _pixel_cleaner(settings).clean(ds) if is_image else None
    if pixels:
        pixels.apply_to(out)
    content = _encoded(out)
    prove(content, ds, secrets)
    place = f"{order.pseudonyms.patient}/{order.pseudonyms.study}/{name}.dcm"
    shown = (pixels.blanked, pixels.kept, before_and_after(pixels)) if pixels else ((), (), b"")
    return Cleaned(place, str(out.SOPInstanceUID), content, *shown)


@cache
def _pixel_cleaner(settings: ReaderSettings) -> PixelCleaner:
    return PixelCleaner(reader_for(settings))


def _subject(ds: Dataset) -> Subject:
    return Subject(person_of(ds), text(ds, "AccessionNumber"), exam_date(ds), identifiers_of(ds))


def _is_image(ds: Dataset) -> bool:
    """False for a presentation state. Everything else is withheld."""
    if sop_class(ds) == uid.GrayscaleSoftcopyPresentationStateStorage:
        if any(tag in ds for tag in _OVERLAY_DATA):
            raise UnreadableError("a presentation state with its own overlay cannot be cleaned")
        return False
    if kind := out_of_scope(ds):
        raise UnreadableError(f"it is {kind}, and only radiographs can be cleaned")
    if PIXEL_DATA not in ds:
        raise UnreadableError("the file holds no pixel data")
    return True


def _drop_broken_overlays(ds: Dataset) -> None:
    """A plane without a size, or shorter than it, cannot be drawn, and is not worth an image."""
    for tag in (tag for tag in _OVERLAY_DATA if tag in ds):
        group = tag & 0xFFFF_0000
        bits = integer(ds, group + _OVERLAY_ROWS, 0) * integer(ds, group + _OVERLAY_COLUMNS, 0)
        if not 0 < bits <= 8 * len(ds[tag].value or b""):
            del ds[tag]


def _add_file_meta(out: Dataset, ds: Dataset, key: Key, pixel_digest: str) -> None:
    if not out.get("SOPClassUID"):
        stated = uid.UID(sop_class(ds))
        out.SOPClassUID = stated if stated.is_valid else uid.SecondaryCaptureImageStorage
    if not out.get("SOPInstanceUID"):
        stated_instance = first(file_meta(ds), "MediaStorageSOPInstanceUID")
        out.SOPInstanceUID = key.uid(stated_instance or pixel_digest)
    out.file_meta = FileMetaDataset()
    out.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian


def _encoded(out: Dataset) -> bytes:
    with failing_as("the cleaned file cannot be written as valid DICOM"):
        out.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()
