"""Draws an image for a person, and blanks in a cleaned file what they have chosen."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydicom import dcmread

from sidemark.deid.decisions import Decision, Place
from sidemark.deid.pixels.frames import encoded, marker_plane, read_frames, replace_pixels
from sidemark.deid.pixels.painting import blank
from sidemark.dicom.files import read_header
from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.laterality.witnesses import Box
from sidemark.vision.drawing import as_displayed, as_jpeg
from sidemark.vision.inputs import scaled
from sidemark.vision.shapes import Mask, mask_within

_PICTURE_SIZE = 720
_PICTURE_GAP = 12
_BLANKED_COLOUR, _MARKER_COLOUR, _DOUBT_COLOUR = (255, 90, 70), (80, 220, 255), (255, 200, 40)
_FULL_SIZE = 3200


def before_and_after(
    before: Gray, after: Gray, blanked: tuple[Box, ...], kept: tuple[Box, ...], doubts: list[Box]
) -> bytes:
    """Draws the pair as JPEG, with no marks on the second, where they could hide a miss."""
    first = Image.fromarray(scaled(before, _PICTURE_SIZE))
    picture = Image.new("RGB", (2 * first.width + _PICTURE_GAP, first.height), "white")
    picture.paste(first)
    canvas, scale = ImageDraw.Draw(picture), _PICTURE_SIZE / max(before.shape)
    marks = ((blanked, _BLANKED_COLOUR), (kept, _MARKER_COLOUR), (doubts, _DOUBT_COLOUR))
    for boxes, colour in marks:
        for box in boxes:
            x0, y0, x1, y1 = (edge * scale for edge in box)
            right = min(x1 + 3, first.width - 1)
            canvas.rectangle((min(x0 - 3, right), y0 - 3, right, y1 + 3), outline=colour, width=2)
    return _with_after(picture, after)


def in_full(frame: int, path: Path) -> bytes:
    """Draws a frame with its overlay as JPEG, finely enough to read small initials."""
    frames = read_frames(read_header(path))
    shown = as_displayed(Radiograph(frames[min(frame, len(frames) - 1)].gray, frames[0].overlay))
    picture = Image.fromarray(scaled(shown, min(_FULL_SIZE, max(shown.shape))))
    picture.save(buffer := BytesIO(), "JPEG", quality=92)
    return buffer.getvalue()


def blanked_as_decided(decision: Decision, picture: bytes, content: bytes) -> tuple[bytes, bytes]:
    """Gives a cleaned file and its picture, with the decision's boxes blanked in every frame."""
    ds = dcmread(BytesIO(content))
    frames = read_frames(ds)
    shape = frames[0].gray.shape
    letters = mask_within((np.array(each, np.float32) for each in decision.spared), shape)
    mask = (_mask(decision.removed, shape) & ~letters) | _mask(decision.by_hand, shape)
    for frame in frames:
        blank(mask, frame.gray, frame.values)
    attributes, syntax = encoded(ds, frames)
    if (overlay := frames[0].overlay) is not None:
        overlay[mask] = 0
        attributes.update(marker_plane(overlay > 0))
    replace_pixels(ds, attributes, syntax)
    ds.save_as(buffer := BytesIO(), enforce_file_format=True)
    after = as_displayed(Radiograph(frames[0].gray, overlay))
    return buffer.getvalue(), picture and _with_after(Image.open(BytesIO(picture)), after)


def _with_after(picture: Image.Image, after: Gray) -> bytes:
    second = Image.fromarray(scaled(after, _PICTURE_SIZE))
    picture.paste(second, (picture.width - second.width, 0))
    return as_jpeg(picture)


def _mask(boxes: tuple[Place, ...], shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, np.bool_)
    for left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = True
    return mask
