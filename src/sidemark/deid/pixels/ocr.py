"""Finds and reads lines of text with PaddleOCR's networks, however they are turned.

What is read is never stored or logged. RapidOCR's own pipeline is not used: it scales large images
down, reads no mirrored text, drops what it cannot read, and fetches models that it does not find.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime

from sidemark.dicom.radiograph import Gray
from sidemark.vision import text
from sidemark.vision.inputs import Floats, scaled
from sidemark.vision.letters import probabilities
from sidemark.vision.model import SHIPPED
from sidemark.vision.shapes import RotatedRect, Window, components, points_of

_STRIDE = 32
_LINE_HEIGHT = 48
_LONGEST_LINE = 40 * _LINE_HEIGHT

_OVERVIEW_SIDE = 704  # of a square with the same area
_MOST_ENLARGEMENT = 1.5
_BORDER = 8
_HOT = 0.2
_UNCLIP = 1.6
"""The detector marks a line's middle band, shrunk by about this times area over perimeter."""
_MOSAIC_SIDE = 1024
_LEAST_RANGE = 48

_PLAIN = 0.96
_SQUARISH = 1.4
_LIKELY = 0.08
_HALF_A_LETTER = 0.36  # of a line's height
_ONLY_SMALL = frozenset("abdefghijmnqrty")  # small letters that do not look like capitals
_HOLES_AND_RODS = re.compile(r"[\W_O0QDCUI1]")
"""What the recogniser makes of screws, plates and vertebrae."""


class Character(NamedTuple):
    text: str
    place: float  # along the line, from 0 to 1
    confidence: float


class Ocr:
    def __init__(self) -> None:
        folder = Path(str(distribution("rapidocr").locate_file("rapidocr/models")))
        self._detector = _session(folder / "PP-OCRv6_det_small.onnx")
        self._recogniser = _session(folder / "PP-OCRv6_rec_small.onnx")
        listed = self._recogniser.get_modelmeta().custom_metadata_map["character"]
        self._characters = ["", *listed.splitlines(), " "]

    def heat(self, pixels: Gray) -> Floats:
        """Gives each pixel's chance of lying on the middle band of a line of text."""
        rows, columns = pixels.shape
        padded = np.pad(pixels, ((0, -rows % _STRIDE), (0, -columns % _STRIDE)), "edge")
        heat: Floats = self._detector.run(None, {"x": _input(padded)})[0]
        return heat[0, 0, :rows, :columns]

    def characters(self, line: Gray) -> list[Character]:
        """Reads the characters of one upright line."""
        width = np.clip(round(_LINE_HEIGHT * line.shape[1] / len(line)), 16, _LONGEST_LINE)
        sized = cv2.resize(line, (width, _LINE_HEIGHT), interpolation=cv2.INTER_AREA)
        chances = self._recogniser.run(None, {"x": _input(np.asarray(sized, np.uint8))})[0][0]
        best = chances.argmax(1)
        steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0)).tolist()
        return [
            Character(self._characters[best[at]], (at + 0.5) / len(best), float(chances[at].max()))
            for at in steps
        ]


@dataclass(frozen=True)
class TextLine:
    rect: RotatedRect
    score: float


@dataclass(frozen=True)
class CloseUp:
    rect: RotatedRect
    zoom: float


@dataclass(frozen=True)
class OcrWord:
    text: str  # in capitals
    rect: RotatedRect
    titled: bool
    """Whether it began with a capital and ended small, as a name does and initials do not."""


@dataclass(frozen=True)
class Transcript:
    words: tuple[OcrWord, ...]
    confidence: float
    small_letters: int

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words)

    @property
    def telling(self) -> int:
        """Counts the characters that a row of holes or rods would not explain."""
        return len(_HOLES_AND_RODS.sub("", self.text))


class Transcriber:
    """Reads lines of one image. Each reading is costly, so it is made late and only once."""

    def __init__(self, ocr: Ocr, pixels: Gray) -> None:
        self._ocr, self._pixels = ocr, pixels
        self._made: dict[tuple[RotatedRect, bool], Transcript] = {}

    def readings(self, line: RotatedRect) -> Iterator[Transcript]:
        """Yields a reading for each way round, until one is plainly right."""
        for way in self._likely_ways(line):
            if way not in self._made:
                self._made[way] = self._read(*way)
            yield self._made[way]
            if self._made[way].confidence >= _PLAIN and len(self._made[way].text) > 1:
                return

    def best(self, line: RotatedRect) -> Transcript:
        return max(self.readings(line), key=_merit)

    def _likely_ways(self, line: RotatedRect) -> list[tuple[RotatedRect, bool]]:
        """Asks Sidemark's own recogniser, which is ten times as quick, how the line may lie."""
        upright = replace(
            line, length=line.height, height=line.length, angle=line.angle - math.pi / 2
        )
        ways: list[tuple[float, RotatedRect, bool]] = []
        for rect in [line, upright] if line.length < _SQUARISH * line.height else [line]:
            crop = text.line_crop(self._pixels, rect.grown(-rect.height / 2, -0.2 * rect.height))
            chances = probabilities(text.recogniser(SHIPPED)(text.line_input(crop)[None])[1][0])
            for chance, (down, along) in zip(chances.tolist(), text.FLIPS, strict=True):
                turned = replace(rect, angle=rect.angle + math.pi * (along < 0))
                ways.append((chance, turned, down != along))
        ways.sort(key=lambda way: -way[0])
        return [(rect, mirrored) for chance, rect, mirrored in ways if chance >= _LIKELY]

    def _read(self, rect: RotatedRect, mirrored: bool) -> Transcript:
        level = _stretched(rect.cut(self._pixels, _LINE_HEIGHT / rect.height))
        read = self._ocr.characters(level[::-1] if mirrored else level)
        confidence = float(np.mean([character.confidence for character in read] or 0))
        small = sum(character.text in _ONLY_SMALL for character in read)
        return Transcript(tuple(_words(read, rect)), confidence, small)


def in_overview(ocr: Ocr, pixels: Gray) -> list[TextLine]:
    zoom = _overview_zoom(pixels)
    small = scaled(pixels, zoom * max(pixels.shape))
    heat = ocr.heat(np.pad(small, _BORDER, "edge"))[_BORDER:-_BORDER, _BORDER:-_BORDER]
    return [replace(line, rect=line.rect.zoomed(1 / zoom)) for line in _lines(heat)]


def in_close_ups(ocr: Ocr, pixels: Gray, close_ups: Sequence[CloseUp]) -> list[TextLine]:
    """Finds lines in close-ups, each levelled, stretched in contrast and tiled with the rest."""
    tiles = [(each, _stretched(each.rect.cut(pixels, each.zoom))) for each in close_ups]
    found = []
    for close_up, heat in _heats(ocr, sorted(tiles, key=lambda tile: -len(tile[1]))):
        centre = (np.array(heat.shape[::-1]) - 1) / 2
        for line in _lines(heat):
            rect = line.rect
            x, y = close_up.rect.to_image(((rect.x, rect.y) - centre) / close_up.zoom).tolist()
            placed = replace(rect.zoomed(1 / close_up.zoom), x=x, y=y)
            found.append(
                TextLine(replace(placed, angle=rect.angle + close_up.rect.angle), line.score)
            )
    return found


def _input(pixels: Gray) -> Floats:
    return np.repeat((pixels.astype(np.float32) / 127.5 - 1)[None, None], 3, axis=1)


def _session(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern = 1, False
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def _stretched(pixels: Gray) -> Gray:
    low, high = int(pixels.min()), int(pixels.max())
    return np.asarray(cv2.convertScaleAbs(pixels - low, alpha=255 / max(high - low, _LEAST_RANGE)))


def _overview_zoom(pixels: Gray) -> float:
    return min(_MOST_ENLARGEMENT, _OVERVIEW_SIDE / math.sqrt(pixels.size))


def _heats(ocr: Ocr, tiles: list[tuple[CloseUp, Gray]]) -> Iterator[tuple[CloseUp, Floats]]:
    # Tiles come tallest first, and fill shelves.
    while tiles:
        area = sum((len(tile) + _BORDER) * (tile.shape[1] + _BORDER) for _, tile in tiles)
        width = max(min(_MOSAIC_SIDE, math.isqrt(area)), *(tile.shape[1] for _, tile in tiles))
        windows: list[Window] = []
        left = top = bottom = 0
        for _, tile in tiles:
            if left + tile.shape[1] > width:
                left, top = 0, bottom + _BORDER
            if top > _MOSAIC_SIDE:
                break
            windows.append(np.s_[top : top + len(tile), left : left + tile.shape[1]])
            left, bottom = left + tile.shape[1] + _BORDER, max(bottom, top + len(tile))
        pasted, tiles = list(zip(tiles, windows, strict=False)), tiles[len(windows) :]
        mosaic = np.full((bottom, width), 128, np.uint8)
        for (_, tile), window in pasted:
            mosaic[window] = tile
        heat = ocr.heat(mosaic)
        yield from ((close_up, heat[window]) for (close_up, _), window in pasted)


def _lines(heat: Floats) -> Iterator[TextLine]:
    for window, hot in components(heat > _HOT):
        band = RotatedRect.around(points_of(hot, window))
        if band.height >= 3:
            margin = _UNCLIP * band.length * band.height / (2 * (band.length + band.height))
            yield TextLine(band.grown(margin, margin), float(heat[window][hot].mean()))


def _merit(transcript: Transcript) -> float:
    # Text that is read the wrong way round comes out unsure, or with characters missing.
    return transcript.confidence**4 * math.sqrt(min(len(transcript.text), 12))


def _words(characters: list[Character], line: RotatedRect) -> Iterator[OcrWord]:
    for is_word, group in itertools.groupby(characters, lambda each: each.text.isalnum()):
        if is_word:
            run = list(group)
            start, end = ((each.place - 0.5) * line.length for each in (run[0], run[-1]))
            x, y = line.to_image(np.array([(start + end) / 2, 0])).tolist()
            rect = replace(line, x=x, y=y, length=end - start + 2 * _HALF_A_LETTER * line.height)
            word = "".join(each.text for each in run)
            yield OcrWord(word.upper(), rect, word[0].isupper() and word[-1].islower())
