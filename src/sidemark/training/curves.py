"""Learning curves, as a table and a picture."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

Record = dict[str, float]
"""What was measured in one epoch, by name."""
ERROR = "validation_error"


def write_curves(history: Sequence[Record], folder: Path, name: str) -> None:
    folder.mkdir(exist_ok=True)
    write_records(history, folder / f"{name}.csv")
    losses = [key for key in history[0] if key.endswith(("_loss", "_error"))]
    shares = [key for key in history[0] if key not in (*losses, "step", "learning_rate")]
    panels = [keys for keys in (losses, shares, ["learning_rate"]) if keys]
    figure = Figure(figsize=(4.4 * len(panels), 3.4), layout="constrained")
    figure.suptitle(name, parse_math=False)
    steps, best = [record["step"] for record in history], min(history, key=lambda r: r[ERROR])
    for axes, keys in zip(figure.subplots(1, len(panels)), panels, strict=True):
        for key in keys:
            axes.plot(steps, [record[key] for record in history], ".-", label=key.replace("_", " "))
        axes.axvline(best["step"], color="gray", linestyle=":", label="kept")
        axes.set_xlabel("step")
        axes.legend(fontsize="small")
    figure.savefig(folder / f"{name}.png")


def write_records(records: Sequence[Record | dict[str, object]], file: Path) -> None:
    with file.open("w", encoding="utf-8", newline="") as stream:
        table = csv.DictWriter(stream, list(dict.fromkeys(key for row in records for key in row)))
        table.writeheader()
        table.writerows(records)
