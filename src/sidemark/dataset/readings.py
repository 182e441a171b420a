"""Records what the model reads on a data set's images. It ranks labels, and never becomes one."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from sidemark.common.jsonl import append_line, read_journal
from sidemark.common.workers import Failure, Progress, Workers
from sidemark.dataset.folder import DataSet, DataSetError
from sidemark.dataset.table import PROPOSED, Row
from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Radiograph
from sidemark.findings.examine import ReaderSettings, reader_for
from sidemark.labels import boxes_cell


class Readings:
    def __init__(self, data: DataSet, reader: ReaderSettings) -> None:
        self._data, self.reader, self._model = data, reader, reader.identity()
        self._journal = data.build_folder / "readings.jsonl"
        lines = read_journal(self._journal, json.loads, DataSetError)
        self.cells: dict[str, Row] = {
            line["image"]: line["cells"] for line in lines if line["model"] == self._model
        }

    def add(self, name: str, cells: Row) -> None:
        line = json.dumps({"image": name, "model": self._model, "cells": cells})
        append_line(self._journal, line.encode())
        self.cells[name] = cells

    def complete(self, names: Iterable[str], pool: Workers, progress: Progress) -> None:
        """Reads again those of the images that were taken in with another model."""
        paths = (self._data.image(name) for name in names if name not in self.cells)
        unread = [path for path in paths if path.exists()]
        for done, (path, cells) in enumerate(pool.map(partial(_read, self.reader), unread), 1):
            if not isinstance(cells, Failure):
                self.add(path.stem, cells)
            progress("Reading markers", done, len(unread))


def proposed_cells(reader: ReaderSettings, radiograph: Radiograph) -> Row:
    reading = reader_for(reader).read(radiograph)
    boxes = boxes_cell((each.side, each.box) for each in reading.standing if each.box)
    cells = (str(reading.side or "none"), f"{reading.confidence:.5f}", boxes)
    return dict(zip(PROPOSED, cells, strict=True))


def _read(reader: ReaderSettings, path: Path) -> Row:
    return proposed_cells(reader, load_radiograph(path))
