"""What the model reads on each image. It ranks the labels to check, and never becomes one."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from sidemark.audit.progress import Progress
from sidemark.audit.settings import ReaderSettings, reader_for
from sidemark.audit.workers import Failure, Workers
from sidemark.dataset.folder import DataSet
from sidemark.dataset.journal import append_line, read_lines
from sidemark.dataset.table import PROPOSED, Row, boxes_cell
from sidemark.dicom.pictures import load_radiograph


def propose(
    data: DataSet, names: Collection[str], reader: ReaderSettings, pool: Workers, progress: Progress
) -> dict[str, Row]:
    """The `PROPOSED` cells of each image. One is read again only when the model has changed."""
    journal, model = data.workings / "readings.jsonl", reader.identity()
    known = {line["image"]: line["cells"] for line in read_lines(journal) if line["model"] == model}
    unread = [path for name in names if name not in known and (path := data.image(name)).exists()]
    for done, (path, cells) in enumerate(pool.map(partial(_read, reader), unread), 1):
        if not isinstance(cells, Failure):
            append_line(journal, {"image": path.stem, "model": model, "cells": cells})
            known[path.stem] = cells
        progress("Reading markers", done, len(unread))
    return known


def _read(reader: ReaderSettings, path: Path) -> Row:
    reading = reader_for(reader).read(load_radiograph(path))
    boxes = boxes_cell((each.side, each.box) for each in reading.standing if each.box)
    cells = (str(reading.side or "none"), f"{reading.confidence:.5f}", boxes)
    return dict(zip(PROPOSED, cells, strict=True))
