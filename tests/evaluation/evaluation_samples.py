"""Label tables and predictions, written from a few words each."""

import csv
import json

import sidemark


def write(folder, rows, lines):
    folder.mkdir(parents=True, exist_ok=True)
    labels, predictions = folder / "labels.csv", folder / "predictions.jsonl"
    with labels.open("w", newline="", encoding="utf-8") as stream:
        table = csv.DictWriter(stream, list(dict.fromkeys(name for row in rows for name in row)))
        table.writeheader()
        table.writerows(rows)
    predictions.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return labels, predictions


def images(folder, *images, column="marker", field="side"):
    """Each is a label and an answer, then any other cells, then any other fields."""
    rows, lines = [], []
    for number, (label, answer, *rest) in enumerate(images):
        cells, fields = (*rest, {}, {})[:2]
        rows.append({"file": f"{number}.png", column: label} | cells)
        lines.append({"path": f"{number}.png", field: answer} | fields)
    return write(folder, rows, lines)


def scored(folder, *each, **options):
    if column := options.get("outcome"):
        return sidemark.evaluate(*images(folder, *each, column=column, field=column), **options)
    return sidemark.evaluate(*images(folder, *each), **options)


def counts(share):
    return share.count, share.total
