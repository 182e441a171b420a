"""Reads a file's DICOM header, within limits that are checked before pydicom parses it.

pydicom inflates a whole object at once, spends 20 microseconds and 700 bytes on each item of a
sequence, and has no setting that bounds either. So the lengths are followed here first, by its
rules for irregular encodings, and no value is kept. Damage is left for pydicom to report.
"""

import struct
import zlib
from collections.abc import Iterator
from io import SEEK_END, BytesIO
from pathlib import Path
from struct import Struct
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filereader import data_element_offset_to_value, read_partial
from pydicom.tag import BaseTag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from sidemark.dicom.guards import MAX_PIXELS, failing_as, why_packed
from sidemark.errors import NotDicomError, UnreadableError

MAX_ITEMS, MAX_ATTRIBUTES = 200_000, 1_000_000
"""Room for an enhanced CT or MR of several thousand frames. A radiograph has a few hundred."""
MAX_NESTING = 64
MAX_INFLATED_MB, MAX_INFLATED_HEADER_MB = 200, 16
"""Room for the largest image in 16-bit gray, and for its overlay."""

_TRANSFER_SYNTAX = 0x00020010
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_LONG_VRS = {vr.encode() for vr in EXPLICIT_VR_LENGTH_32}
_LITTLE, _BIG = ((Struct(f"{order}HHL"), Struct(f"{order}6xHL")) for order in "<>")

PIXEL_DATA = BaseTag(0x7FE00010)
UNDEFINED_LENGTH = 0xFFFFFFFF
MAX_OBJECT_BYTES = 8 * MAX_PIXELS
"""The largest image in 16-bit colour, with room for its header and overlays."""

_PREAMBLE = 128
_DEFER_ABOVE_BYTES = 64 * 1024
_DAMAGED = "the DICOM header is truncated or damaged"


def read_header(path: Path) -> Dataset:
    """Reads the attributes up to the pixels, which stay on disk until they are used.

    A file that is cut short within its pixels still gives its header, and fails in `decode`.
    Whatever follows the pixels is not read, so never save the result over its source.
    """
    with failing_as(_DAMAGED):
        if path.exists() and not path.is_file():  # opening a pipe would block for ever
            raise NotDicomError("this is not a regular file")
        with path.open("rb") as file:
            _check_signature(file.read(2048), path)
            check_limits(file)
            file.seek(0)
            return _parse(file)


def parse_header(content: bytes) -> Dataset:
    """Does what `read_header` does, for a file that is in memory."""
    with failing_as(_DAMAGED):
        _check_signature(content[:2048], Path())
        check_limits(file := BytesIO(content))
        file.seek(0)
        return _parse(file)


def check_limits(file: BinaryIO) -> None:
    """Raises `UnreadableError`, naming the limit, if the object in a seekable file is past one."""
    file.seek(_PREAMBLE)
    start = _PREAMBLE + 4 if file.read(4) == b"DICM" else 0
    counter = _LimitCounter(file)
    # The meta information ends with its group, whatever its group length says.
    start = counter.data_set(start, counter.size, only_group=2)
    start, syntax = counter.data_set(start, counter.size, only_group=0), counter.syntax
    if uid.DeflatedExplicitVRLittleEndian in syntax:
        counter, start = _LimitCounter(_inflated(file, start)), 0
    elif uid.ExplicitVRBigEndian in syntax or (not syntax and counter.looks_big_endian(start)):
        counter.order = _BIG
    counter.data_set(start, counter.size)
    if counter.file is not file and counter.size - counter.pixels > MAX_INFLATED_HEADER_MB * 1e6:
        raise UnreadableError(f"the file's header inflates to over {MAX_INFLATED_HEADER_MB} MB")


def _inflated(file: BinaryIO, start: int) -> BinaryIO:
    # Measured first, so that a refusal takes no memory.

    def pieces() -> Iterator[bytes]:
        file.seek(start)
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        while not inflater.eof and (deflated := file.read(4096)):
            yield inflater.decompress(deflated)

    size = 0
    for piece in pieces():
        if (size := size + len(piece)) > MAX_INFLATED_MB * 1e6:
            raise UnreadableError(f"the file inflates to over {MAX_INFLATED_MB} MB")
    inflated = BytesIO()
    inflated.writelines(pieces())
    return inflated


class _LimitCounter:
    """Counts the attributes and items of one file. Each method gives the offset that it reached."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size, self.order = file, file.seek(0, SEEK_END), _LITTLE
        self.syntax, self.pixels = "", 0
        self._attributes = self._items = 0

    def looks_big_endian(self, at: int) -> bool:
        start = self._read(at, 6)
        return start[4:].isupper() and int.from_bytes(start[:2], "little") >= 1024

    def data_set(
        self, at: int, end: int, depth: int = 0, implicit: bool = False, only_group: int = -1
    ) -> int:
        # The first attribute outranks a transfer syntax that is wrong about it.
        vr = self._read(at + 4, 2)
        implicit = implicit or not (vr.isalpha() and vr.isupper())
        tag_and_length, explicit_lengths = self.order
        while at < end and at + 8 <= self.size:
            header = self._read(at, 12).ljust(12, b"\0")
            group, element, length = tag_and_length.unpack_from(header)
            tag, vr = group << 16 | element, header[4:6]
            if tag == _ITEM_END:
                return at + 8
            if only_group not in (-1, group) or (self.pixels and not tag and not depth):
                break  # the latter is padding after the pixels
            self._count_attribute()
            if implicit or not b"AA" <= vr <= b"ZZ":
                vr, at = b"UN", at + 8
            else:
                short, long = explicit_lengths.unpack(header)
                length, at = (long, at + 12) if vr in _LONG_VRS else (short, at + 8)
            if vr == b"SQ" or (vr == b"UN" and self._is_sequence(tag, at, length)):
                at = self._sequence(at, length, depth + 1, implicit)
                continue
            beyond = self._fragments(at) if length == UNDEFINED_LENGTH else at + length
            if tag == _TRANSFER_SYNTAX and only_group == 2 and not depth:
                self.syntax = self._read(at, min(length, 256)).decode("latin-1")
            elif not depth and tag == PIXEL_DATA:
                self.pixels = beyond - at
            at = beyond
        return at

    def _is_sequence(self, tag: int, at: int, length: int) -> bool:
        """Tells whether an attribute that does not give its VR is a sequence."""
        if dictionary_has_tag(tag):
            return dictionary_VR(tag) == "SQ"
        return length >= 8 and self._tag_and_length(at)[0] == _ITEM

    def _sequence(self, at: int, length: int, depth: int, implicit: bool) -> int:
        if depth > MAX_NESTING:
            raise UnreadableError(f"the file's sequences are nested over {MAX_NESTING} deep")
        end = min(at + length, self.size)
        while at + 8 <= end:
            (tag, its_length), at = self._tag_and_length(at), at + 8
            if tag == _SEQUENCE_END:
                break
            self._items += 1
            if self._items > MAX_ITEMS:
                raise UnreadableError(f"the file holds over {MAX_ITEMS:,} sequence items")
            if its_length:
                at = self.data_set(at, min(at + its_length, end), depth, implicit)
        return at if length == UNDEFINED_LENGTH else end

    def _fragments(self, at: int) -> int:
        """Passes the fragments of a value, counting each as an attribute."""
        while True:
            (tag, length), at = self._tag_and_length(at), at + 8
            if tag != _ITEM:
                return at if tag == _SEQUENCE_END else self._past_delimiter(at - 8)
            self._count_attribute()
            at += length

    def _past_delimiter(self, at: int) -> int:
        """Passes a value of undefined length that is not made of fragments."""
        delimiter = self.order[0].pack(*divmod(_SEQUENCE_END, 0x10000), 0)[:4]
        while len(block := self._read(at, 8192)) >= 4 and delimiter not in block:
            at += len(block) - 3
        return at + block.find(delimiter) + 8

    def _count_attribute(self) -> None:
        self._attributes += 1
        if self._attributes > MAX_ATTRIBUTES:
            raise UnreadableError(
                f"the file holds over {MAX_ATTRIBUTES:,} attributes, or was overwritten with zeros"
            )

    def _tag_and_length(self, at: int) -> tuple[int, int]:
        group, element, length = self.order[0].unpack(self._read(at, 8).ljust(8, b"\0"))
        return group << 16 | element, length

    def _read(self, at: int, count: int) -> bytes:
        self.file.seek(at)
        return self.file.read(count)


def _check_signature(start: bytes, path: Path) -> None:
    if not start:
        raise UnreadableError("the file is empty")
    if start[_PREAMBLE:].startswith(b"DICM") or _opens_with_attribute(start):
        return
    packed = why_packed(path)
    if not packed and not start[: _PREAMBLE + 4].strip(b"\0DICM"):
        raise UnreadableError("the file is truncated or was overwritten with zeros")
    # macOS leaves a "._" twin beside each file that it copies.
    if path.suffix.lower() in (".dcm", ".dicom") and not path.name.startswith("._"):
        raise UnreadableError(packed or "the file is named as DICOM, but its content is not DICOM")
    raise NotDicomError(packed or "the file is not DICOM")


def _opens_with_attribute(start: bytes) -> bool:
    # Without a preamble, the first bytes are the tag of a known early attribute.
    if start.startswith(bytes(4) + b"\4\0\0\0"):  # a command set, as some receivers store it
        return True
    tags = (struct.unpack(order + "HH", start[:4].ljust(4, b"\xff")) for order in "<>")
    return any(
        group in (2, 8)
        and (element == 0 or dictionary_has_tag(group << 16 | element))
        and (start[4:6].isupper() or (any(start[4:6]) and start[6:8] == b"\0\0"))
        for group, element in tags
    )


def _parse(file: BinaryIO) -> Dataset:
    # pydicom drops the whole header when compressed pixels end early, so stop before them.
    pixels: list[tuple[str | None, int]] = []

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        if tag == PIXEL_DATA:
            pixels.append((vr, length))
        return bool(pixels)

    ds = read_partial(file, at_pixels, defer_size=_DEFER_ABOVE_BYTES, force=True)
    source = ds.buffer or file  # a deflated object lives in a buffer
    if pixels:
        vr, length = pixels[-1]
        implicit, little_endian = vr is None, bool(ds.original_encoding[1])
        offset = source.tell() + data_element_offset_to_value(implicit, vr)
        if implicit and length == UNDEFINED_LENGTH:
            vr = dictionary_VR(PIXEL_DATA)  # as pydicom will find it when it reads the value
        ds[PIXEL_DATA] = RawDataElement(
            PIXEL_DATA, vr, length, None, offset, implicit, little_endian
        )
    elif len(ds) == 0 or _declared_end(ds) > source.seek(0, 2):
        # A text that was cut short can say something else: "R" for "REPEAT".
        raise UnreadableError(_DAMAGED)
    return ds


def _declared_end(ds: Dataset) -> int:
    elements: list[object] = [ds.get_item(tag, keep_deferred=True) for tag in list(ds.keys())]
    ends = (
        element.value_tell + element.length
        for element in elements
        if isinstance(element, RawDataElement) and element.length != UNDEFINED_LENGTH
    )
    return max(ends, default=0)
