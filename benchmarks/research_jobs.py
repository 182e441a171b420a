"""Times the jobs of a study, for `speed.py`: deid, dataset and evaluate."""

import json
import random
import time
from itertools import cycle, islice
from pathlib import Path

from folder_jobs import audited, ocr
from fracture_labels import reports
from timing import Figure, sidemark

from sidemark.common.tables import write_csv
from sidemark.dataset.reports.labels import read_reports


def deid(bench):
    def job(folder, place):
        # It exits with 1 where an image waits for a person.
        return sidemark(
            "deid", folder, place / "clean", "--key-file", place / "key", statuses=(0, 1)
        )

    count = bench.size(16, 200)
    yield bench.timed(job, count).figure(
        "`deid`", beside=("RapidOCR", bench.timed(ocr, count)), at_most=1.5
    )


def dataset(bench):
    def job(folder, place):
        return sidemark("dataset", "build", folder, place / "set", "--key-file", place / "key")

    for count, stored_as, target in (
        (bench.size(40, 200), "uncompressed", 4),
        (bench.size(10, 50), "JPEG 2000", None),
    ):
        beside = ("`audit`", bench.timed(audited, count, stored_as))
        yield bench.timed(job, count, stored_as).figure(
            "`dataset build`", beside=beside, at_most=target
        )

    count = bench.size(40, 200)
    with bench.temporary() as place:
        job(folder := bench.files(count), place)
        again = job(folder, place)
        options = ("--format", "coco", "--output", place / "coco", "--proposed")
        export = sidemark("dataset", "export", place / "set", *options)
    for name, cost in (("A repeat of `dataset build`", again), ("`dataset export`", export)):
        yield Figure(name, count, "images, with start-up", cost.cpu, cost)

    made_up = reports(Path(__file__).with_name("fracture_reports") / "development.txt")
    texts, began = list(islice(cycle(text for *_, text in made_up), 2000)), time.process_time()
    for text in texts:
        read_reports([text])
    yield Figure("Labels from reports", len(texts), "short reports", time.process_time() - began)


def evaluate(bench):
    for count in bench.size([100, 10_000], [100, 10_000, 200_000]):
        with bench.temporary() as place:
            files = made_up_scores(place, count)
            for job, options in (
                ("`evaluate`", ()),
                (
                    "`evaluate` of fractures, with a report",
                    ("--outcome", "fracture", "--report", place / "report.html", "--summary-only"),
                ),
            ):
                cost = sidemark("evaluate", *files, *options)
                yield Figure(job, count, "rows, with start-up", cost.cpu, cost)


def made_up_scores(place, count):
    """Writes labels and predictions, of two images to a study and two studies to a patient."""
    chance = random.Random(count)
    rows = [("file", "group", "study", "marker", "boxes", "fracture")]
    with (place / "predictions.jsonl").open("w") as lines:
        for number in range(count):
            side, broken = "LR"[number // 2 % 2], number // 2 % 3 == 0
            rows.append(
                (f"{number}.png", number // 4, number // 2, side, f"{side} 9 9 49 49", int(broken))
            )
            read = {"side": side if chance.random() < 0.99 else "L", "confidence": chance.random()}
            line = read | {"path": f"{number}.png", "markers": [read | {"box": [10, 9, 50, 52]}]}
            print(
                json.dumps(line | {"fracture": chance.betavariate(1 + 2 * broken, 2)}), file=lines
            )
    write_csv(place / "labels.csv", rows)
    return "--labels", place / "labels.csv", "--predictions", place / "predictions.jsonl"
