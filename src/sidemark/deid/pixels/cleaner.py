"""Turns a DICOM image into pixel data that names nobody.

It refuses paperwork, since handwriting and signatures cannot be found and blanked.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from pydicom import Dataset, uid

from sidemark.deid.doubts import DoubtKind, PixelDoubt
from sidemark.deid.pixels.barcodes import barcodes_in
from sidemark.deid.pixels.checks import checked_masks, possible_initials
from sidemark.deid.pixels.frames import Frame, encoded, marker_plane, read_frames, replace_pixels
from sidemark.deid.pixels.markers import initials_mask, protected_mask
from sidemark.deid.pixels.ocr import Ocr
from sidemark.deid.pixels.painting import blank
from sidemark.deid.pixels.search import TextRegions, TextSearch
from sidemark.dicom.guards import failing_as
from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.errors import UnreadableError
from sidemark.laterality.witnesses import Box, Marker, Method
from sidemark.vision.drawing import as_displayed
from sidemark.vision.finder import Candidate
from sidemark.vision.inputs import scaled
from sidemark.vision.reader import Reader
from sidemark.vision.shapes import Mask, RotatedRect, boxes_of, mask_of

_MOST_LINES = 60
_MOST_BLANKED = 0.3
_THUMBNAIL_SIDE = 384
_WIDER_THAN_A_PEN = np.ones((9, 9), np.uint8)
_EVEN = 14  # gray levels by which a sheet of paper varies
_BARE = 0.97


@dataclass(frozen=True, eq=False)
class CleanedPixels:
    attributes: Dataset
    """Pixel Data, what describes its encoding, and an overlay plane of the side letter alone."""
    transfer_syntax: uid.UID  # lossless and little endian, with explicit VRs
    blanked: tuple[Box, ...]
    kept: tuple[Box, ...]  # the side letters
    doubts: tuple[PixelDoubt, ...]
    before: Gray
    """The first frame and its overlay as they came, which never go into the output."""
    after: Gray

    def apply_to(self, ds: Dataset) -> None:
        """Replaces the pixels and all overlay planes of `ds`, and sets its transfer syntax."""
        replace_pixels(ds, self.attributes, self.transfer_syntax)


@dataclass(frozen=True, eq=False)
class _Found:
    text: Mask  # with bar codes and initials
    regions: TextRegions
    read: list[Marker]
    doubts: list[PixelDoubt]


class PixelCleaner:
    """Cleans images. It loads the networks, so make one for each process."""

    def __init__(self, reader: Reader | None = None) -> None:
        self._reader = reader or Reader(method=Method.DETECTOR)
        self._ocr = Ocr()
        self._search = TextSearch(self._reader, self._ocr)

    def clean(self, ds: Dataset) -> CleanedPixels:
        """Cleans the pixels, leaving `ds` as it is and ignoring its word on burnt-in text.

        Raises `UnreadableError` if the image must be withheld. The message is the reason, and
        quotes nothing from the file.
        """
        frames = read_frames(ds)
        overlay = frames[0].overlay
        before = as_displayed(Radiograph(frames[0].gray, overlay)).copy()
        found = [self._search_frame(frame) for frame in frames]
        # What one frame shows plainly may be hard to see in the next.
        text = np.logical_or.reduce([each.text for each in found])
        shown: list[tuple[Box, ...]] = []
        doubts: list[PixelDoubt] = []
        for number, (frame, each) in enumerate(zip(frames, found, strict=True)):
            blanked, protected, more = checked_masks(
                self._reader, frame.gray, text, each.regions, each.read
            )
            blank(blanked, frame.gray, frame.values)
            more += [*each.doubts, *possible_initials(frame.gray, blanked, each.regions, self._ocr)]
            known = [doubt.box for doubt in doubts]
            doubts += [replace(doubt, frame=number) for doubt in more if doubt.box not in known]
            shown = shown or [boxes_of(blanked), boxes_of(protected)]
        with failing_as("the cleaned pixels cannot be encoded"):
            attributes, syntax = encoded(ds, frames)
        after = frames[0].gray
        if overlay is not None:
            drawn = self._search.in_image(overlay, self._reader.detections(overlay))
            ink = overlay > 0
            letters = protected_mask(drawn.markers, overlay.shape) & ink
            attributes.update(marker_plane(letters))
            shown = [shown[0] + _groups(ink & ~letters), shown[1] + _groups(letters)]
            after = as_displayed(Radiograph(after, 255 * letters.view(np.uint8)))
        return CleanedPixels(attributes, syntax, shown[0], shown[1], tuple(doubts), before, after)

    def _search_frame(self, frame: Frame) -> _Found:
        _refuse_paperwork(frame.gray)
        shape = frame.gray.shape
        masks, doubtful, found, read = [], [], [], []
        for view in (view for view in (frame.gray, frame.colour) if view is not None):
            codes = barcodes_in(view)
            sure = [code.rect for code in codes if code.sure]
            detections = [
                each
                for each in self._reader.detections(view, passed_over=True)
                if not any(_is_a_corner(each.place, code) for code in sure)
            ]
            regions = self._search.in_image(view, detections)
            lines = mask_of((line.corners for line in regions.text), shape)
            _refuse_wordy(len(regions.text), lines)
            masks += [lines, mask_of((code.corners for code in sure), shape)]
            unsure = regions.doubtful + [code.rect for code in codes if not code.sure]
            doubtful += [rect for rect in unsure if all(rect.share_in(c) < 0.7 for c in sure)]
            found.append(regions)
            read += self._reader.markers(detections, view)
        regions = replace(found[0], markers=[m for each in found for m in each.markers])
        text = np.logical_or.reduce([*masks, initials_mask(regions.markers, shape)])
        doubts = [PixelDoubt.at(DoubtKind.IMPLANT, rect, shape) for rect in doubtful]
        return _Found(text, regions, read, doubts)


def _is_a_corner(place: Candidate, code: RotatedRect) -> bool:
    """Tells whether what looks like a letter, as a corner looks like an L, is a part of a code."""
    return code.holds(place.x, place.y) and place.height < 0.3 * max(code.length, code.height)


def _groups(ink: Mask) -> tuple[Box, ...]:
    """Gives a box for each word or drawing in an overlay."""
    gap = np.ones((max(ink.shape) // 50 | 1,) * 2, np.uint8)
    return boxes_of(cv2.morphologyEx(ink.view(np.uint8), cv2.MORPH_CLOSE, gap) > 0)


def _refuse_paperwork(pixels: Gray) -> None:
    # Once pen strokes and print are closed over, a form is an empty sheet. A limb remains.
    small = scaled(pixels, _THUMBNAIL_SIDE)
    light = np.median(small) > 127
    closing = cv2.MORPH_CLOSE if light else cv2.MORPH_OPEN
    paper = np.asarray(cv2.morphologyEx(small, closing, _WIDER_THAN_A_PEN), np.int16)
    if (np.abs(paper - np.median(paper)) <= _EVEN).mean() >= _BARE:
        raise UnreadableError("the image shows no anatomy, and may be a scanned form")


def _refuse_wordy(lines: int, mask: Mask) -> None:
    if lines > _MOST_LINES or mask.mean() > _MOST_BLANKED:
        raise UnreadableError("the image is largely text, like a form or a screen capture")
