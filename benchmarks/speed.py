"""Times every interface of Sidemark, each beside what it is measured against in the same run.

    python benchmarks/speed.py SCRATCH labels.csv [--only PART...] [--quick] [--write PAGE.md]

The images are single limbs from the table's `test` and `external` splits, drawn by --seed. SCRATCH
keeps the inputs for a later run: 10 GB, or 1.5 GB with --quick. It prints a Markdown table for each
part, and exits with 1 if a target is missed. Linux only.
"""

import argparse
import compileall
import json
import os
import random
import re
import sys
from dataclasses import asdict
from importlib import import_module
from itertools import chain
from pathlib import Path

from timing import Bench

import sidemark
from sidemark.labels import read_rows

PARTS = {
    "read": "folder_jobs.read",
    "audit": "folder_jobs.audit",
    "growth": "folder_jobs.growth",
    "learn": "folder_jobs.learn",
    "fix": "folder_jobs.fix_and_undo",
    "pacs": "pacs.measure",
    "serve": "alert_latency.measure",
    "export": "site_pages.measure",
    "deid": "research_jobs.deid",
    "dataset": "research_jobs.dataset",
    "evaluate": "research_jobs.evaluate",
}
HEADINGS = ("Job", "Input", "Each", "Start-up", "In the same run", "Target", "MB", "A worker's MB")
ARCHIVE = 5_000_000
MEGABYTES = {"uncompressed": 10.2, "lossless JPEG": 4.3, "JPEG 2000": 4.0}
STORAGE, NETWORK = 1000, 115  # megabytes a second: fast storage, and a gigabit line
MOST_WORKER_MEGABYTES = 500


def limbs(table, seed):
    """Gives pictures with their sides, in pairs of one side, since two make a study."""
    by_side = {"L": [], "R": []}
    for _, row in read_rows(table):
        if row["split"] in ("test", "external") and row["limbs"] == "one":
            by_side.get(row["marker"], []).append(table.parent / row["file"])
    chance, pairs = random.Random(seed), []
    for side, files in by_side.items():
        chance.shuffle(files)
        pairs += [
            [(one, side), (other, side)]
            for one, other in zip(files[::2], files[1::2], strict=False)
        ]
    chance.shuffle(pairs)
    return dict(chain(*pairs))


def duration(seconds):
    for unit, length, least in (
        ("days", 86400, 3),
        ("hours", 3600, 2),
        ("minutes", 60, 2),
        ("s", 1, 1),
    ):
        if seconds >= least * length:
            return f"{seconds / length:.{0 if seconds >= 10 * length else 1}f} {unit}"
    return f"{1000 * seconds:.0f} ms" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def ratio(figure):
    """Gives it the same way round as its target."""
    share = figure.seconds / figure.beside_seconds
    as_speed = (figure.at_most or share) < 0.4
    return f"{1 / share:.1f} times as fast" if as_speed else f"{share:.2f} times as long"


def is_met(figure):
    if figure.limit:
        return figure.seconds <= figure.limit
    return figure.at_most is None or figure.seconds <= figure.at_most * figure.beside_seconds


def cells(figure):
    cost, beside, target = figure.cost, "", ""
    worker = cost.worker_megabytes if cost else 0
    if figure.beside:
        each = duration(figure.beside_seconds / figure.count)
        beside = f"{ratio(figure)} as {figure.beside} ({each})"
    if bound := figure.at_most:
        target = f"{1 / bound:g} times as fast" if bound < 0.4 else f"At most {bound:g}"
    elif figure.limit:
        target = f"At most {figure.limit:g} s"
    if target:
        target += ": met" if is_met(figure) else ": **missed**"
    return (
        figure.job,
        figure.things if figure.count == 1 else f"{figure.count:,} {figure.things}",
        duration(figure.seconds / figure.count),
        duration(figure.start_up) if figure.start_up else "",
        beside,
        target,
        f"{cost.megabytes:.0f}" if cost and cost.megabytes else "",
        f"{worker:.0f}" + ": **too much**" * (worker > MOST_WORKER_MEGABYTES) if worker else "",
    )


def markdown(headings, rows):
    """Gives a table without its empty columns."""
    used = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    lines = ["| " + " | ".join(row[at] for at in used) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(used) + "|", *lines[1:]])


def conditions(bench, load):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else 'a CPU'}"
    size = "quick" if bench.quick else "full"
    return f"At the {size} size, on {cores}, with a load average of {load:.1f} beforehand."


def estimate(measured):
    """Multiplies out the latest times of an audit, of this run or an earlier one."""
    rows = []
    for figure in measured.get("audit", []) + measured.get("pacs", []):
        seconds = ARCHIVE * figure["seconds"] / figure["count"]
        if (
            figure["job"] == "`audit`"
            and (stored := figure["things"].removesuffix(" images")) in MEGABYTES
        ):
            reading = ARCHIVE * MEGABYTES[stored] / STORAGE
            limits = (seconds, max(seconds / 16, reading))
            rows.append((f"A folder, {stored}", *map(duration, limits), "", ""))
        elif figure["job"].startswith("`audit` by "):
            moving = ARCHIVE / 2 * MEGABYTES["uncompressed"] / NETWORK
            source = f"A PACS, {figure['job'].removeprefix('`audit` ')}"
            rows.append((source, "", "", duration(seconds), duration(max(seconds, moving))))
    headings = ("Source", "One core", "16 cores", "As measured", "On a gigabit line")
    return markdown(headings, rows) if rows else None


def show(name, table, page):
    print(f"## {name}\n\n{table}\n", flush=True)
    if page:
        block = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        text, found = block.subn(lambda ends: f"{ends[1]}{table}\n{ends[2]}", page.read_text())
        if not found:
            sys.exit(f"{page} has no line <!-- {name} -->")
        page.write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS)
    )
    parser.add_argument("--quick", action="store_true", help="about three minutes in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", type=Path, metavar="PAGE.md", help="replace this page's tables")
    parser.add_argument("--postgres", metavar="URL", help="an empty database, for the part export")
    given = parser.parse_args()
    (scratch := given.scratch.absolute() / f"seed-{given.seed}").mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(Path(sidemark.__file__).parent, quiet=1)  # as installing it does
    sides = limbs(given.labels, given.seed)
    bench = Bench(scratch, list(sides), given.quick, sides, given.postgres)

    record, missed = scratch / "measured.json", False
    measured = json.loads(record.read_text()) if record.exists() else {}
    for name in given.only:
        module, function = PARTS[name].split(".")
        load = os.getloadavg()[0]
        figures = list(getattr(import_module(module), function)(bench))
        table = markdown(HEADINGS, [cells(figure) for figure in figures])
        show(name, f"{table}\n\n{conditions(bench, load)}", given.write)
        measured[name] = [asdict(figure) for figure in figures]
        record.write_text(json.dumps(measured))
        peak = max(figure.cost.worker_megabytes if figure.cost else 0 for figure in figures)
        missed |= peak > MOST_WORKER_MEGABYTES or not all(map(is_met, figures))
    if {"audit", "pacs"} & {*given.only} and (table := estimate(measured)):
        show("estimate", table, given.write)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
