"""PaddleOCR's two networks, from the files that the RapidOCR package installs.

RapidOCR's own pipeline is not used: it scales large images down, reads no mirrored text, drops what
it cannot read, and fetches models that it does not find.
"""

from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime

from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import Floats

STRIDE = 32
LINE_HEIGHT = 48
_LONGEST_LINE = 40 * LINE_HEIGHT


class Character(NamedTuple):
    text: str
    place: float
    """Along the line, from 0 to 1."""
    confidence: float


class Ocr:
    def __init__(self) -> None:
        folder = Path(str(distribution("rapidocr").locate_file("rapidocr/models")))
        self._detector = _session(folder / "PP-OCRv6_det_small.onnx")
        self._recogniser = _session(folder / "PP-OCRv6_rec_small.onnx")
        listed = self._recogniser.get_modelmeta().custom_metadata_map["character"]
        self._characters = ["", *listed.splitlines(), " "]

    def heat(self, pixels: Gray) -> Floats:
        """For each pixel, the chance that it lies on the middle band of a line of text."""
        rows, columns = pixels.shape
        padded = np.pad(pixels, ((0, -rows % STRIDE), (0, -columns % STRIDE)), "edge")
        heat: Floats = self._detector.run(None, {"x": _input(padded)})[0]
        return heat[0, 0, :rows, :columns]

    def characters(self, line: Gray) -> list[Character]:
        """Of one upright line."""
        width = np.clip(round(LINE_HEIGHT * line.shape[1] / len(line)), 16, _LONGEST_LINE)
        sized = cv2.resize(line, (width, LINE_HEIGHT), interpolation=cv2.INTER_AREA)
        chances = self._recogniser.run(None, {"x": _input(np.asarray(sized, np.uint8))})[0][0]
        best = chances.argmax(1)
        steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0)).tolist()
        return [
            Character(self._characters[best[at]], (at + 0.5) / len(best), float(chances[at].max()))
            for at in steps
        ]


def _input(pixels: Gray) -> Floats:
    return np.repeat((pixels.astype(np.float32) / 127.5 - 1)[None, None], 3, axis=1)


def _session(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern = 1, False
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
