"""Times the exports and the review site's pages, for `speed.py`, on a million made-up findings.

The database takes 1.5 GB, and a later run uses it again.
"""

import sys
import time
from itertools import islice
from pathlib import Path

import httpx
import timing
from sqlalchemy import text
from timing import Figure

import sidemark
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.service.settings import Settings
from sidemark.service.status import ServiceStatus
from sidemark.store.connections import after_changing, on_a_server
from sidemark.store.database import share_database
from sidemark.store.evidence import encode
from sidemark.store.people import operator_code
from sidemark.store.rated import recount_rates
from sidemark.store.scans import audited_roots, begin_scan, finish_scan
from sidemark.store.schema import Fact, save_fact
from sidemark.web.app import serve_site

ROOT = Path("/sidemark-benchmark")
# Two images a study, over ten years, 23 stations and 13 body parts. Of the studies, 1% conflict,
# 10% need confirming and 35% are automatic. The newest that waited, 5% of all, are approved.
FILES = """
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count)
    INSERT INTO files (location, scan_id, stamp, study_instance_uid, sop_instance_uid, header)
    SELECT CAST(:root || '/' || (:count + i) AS {bytes}), :scan, '1', :uid || (:count + i / 2),
        :uid || i || '.1', :header FROM n
"""
FINDINGS = """
    INSERT INTO findings (file_id, verdict, automatic, proposal, marker, reason, confidence,
        markers, mirrored, body_part, station, study_date, accession_number, status)
    SELECT id, CASE WHEN kind = 0 THEN 'conflict' WHEN kind < 46 THEN 'missing' ELSE 'ok' END,
        kind BETWEEN 11 AND 45, 'L', 'L', :reason, 1, '[]', false, 'PART' || (study % 13),
        'ROOM' || (study % 23), (2016 + day / 336) || '-' || substr('' || (101 + day / 28 % 12), 2)
        || '-' || substr('' || (101 + day % 28), 2), 'A' || study,
        CASE WHEN id > :count * 0.545 AND kind < 11 THEN 'approved' END
    FROM (
        SELECT id, id / 2 AS study, id / 2 % 100 AS kind, id / (:count / 3355 + 1) AS day FROM files
    ) AS made
"""
APPROVALS = """
    INSERT INTO decisions (location, study_instance_uid, sop_instance_uid, stamp, evidence, action,
        side, person, reason, at)
    SELECT location, study_instance_uid, sop_instance_uid, stamp, '', 'approve', 'L', 'QA', '',
        CURRENT_TIMESTAMP FROM files JOIN findings ON file_id = id WHERE status = 'approved'
"""
# 47 technologists, each at every station, which makes the most monthly sums.
RATED = """
    INSERT INTO rated (image, study, file_id, stamp, recorded, study_date, operator, station,
        body_part, checked, studies, conflicts, missing, no_marker, mirrored)
    SELECT '' || (:count + file_id), '' || (:count + file_id / 2), file_id, '1', '', study_date,
        'NAME' || (file_id / 2 % 47), station, body_part, 1, file_id % 2,
        CASE verdict WHEN 'conflict' THEN 1 ELSE 0 END,
        CASE verdict WHEN 'missing' THEN 1 ELSE 0 END, 0, 0 FROM findings
"""
KEY = b"benchmark"
ONE = f"technologist={operator_code(KEY, 'NAME5')}"
PAGES = {
    "The worklist, as it opens": ["/"],
    "The worklist, with the slowest of six filters": [
        "/?queue=all",
        "/?queue=automatic&station=ROOM3&body_part=PART2",
        "/?station=ROOM3&body_part=PART2",
        "/?station=NOWHERE&queue=all",
        "/?since=2019-03-15&until=2019-04-15",
        "/?accession=A300",
    ],
    "The slowest of a case, the next case, the alerts, the samples and the history": [
        "/cases/200",
        "/cases/200/next",
        "/alerts",
        "/samples",
        "/history",
        "/history?of=repairs",
    ],
    "The dashboard, with the slowest of six filters": [
        "/dashboard",
        "/dashboard?station=ROOM3",
        "/dashboard?since=2016-01-15&until=2025-12-15",
        "/dashboard?station=ROOM3&body_part=PART2",
        f"/dashboard?{ONE}",
        f"/dashboard?{ONE}&station=ROOM3&body_part=PART2",
    ],
    "The images of a figure, with the slowest of four": [
        "/dashboard/images?fault=conflicting",
        "/dashboard/images?fault=unmarked",
        "/dashboard/images?fault=missing&month=2018-03",
        f"/dashboard/images?fault=conflicting&{ONE}&station=ROOM3&body_part=PART2",
    ],
    "The slowest of 1,000 cases, the rates and the metrics from the API": [
        "/api/cases?limit=1000",
        "/api/rates",
        "/metrics",
    ],
}


def fill(db, count):
    finish_scan(db, scan := begin_scan(db, ROOT, str(ROOT)))
    values = {
        "count": count,
        "root": str(ROOT),
        "scan": scan,
        "uid": "1.2.826.0.1.3680043.8.498.",
        "header": encode(HeaderFacts(study_date="2024-01-01")),
        "reason": "No side is recorded, and the marker reads left.",
    }
    files = FILES.format(bytes="bytea" if on_a_server(db) else "BLOB")
    for statement in (files, FINDINGS, APPROVALS, RATED, "DELETE FROM changes"):
        db.execute(text(statement), values)
    recount_rates(db)
    save_fact(db, Fact.STATUSES, b"")
    save_fact(db, Fact.PEOPLE_KEY, KEY)
    after_changing(db, count)


def seconds(job, *arguments, **options):
    began = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - began


def pages(place, database, things):
    token = {"Authorization": f"Bearer {sidemark.issue_token('benchmark', db=place)}"}
    with (
        serve_site(Settings(db=place, web={"port": 0}), database, ServiceStatus) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=token, timeout=120) as client,
    ):
        for name, paths in PAGES.items():
            medians = []
            for path in paths:
                assert not client.get(path).is_error  # templates are compiled at first use
                medians.append(sorted(seconds(client.get, path) for _ in range(3))[1])
            yield Figure(name, 1, things, max(medians))


def jobs(bench, place, things):
    with bench.temporary() as folder:
        for job, options in (
            (
                "`export` of a report without pictures",
                ("--report", folder / "report.html", "--pictures", "0"),
            ),
            ("`export --csv`", ("--csv", folder / "table.csv")),
            ("`export --json`", ("--json",)),
        ):
            cost = timing.sidemark("export", "--db", place, *options, cores=2)
            yield Figure(job, 1, things, cost.elapsed, cost)
    first = islice(sidemark.list_proposals(place, status="automatic"), 10_000)
    yield Figure(
        "10,000 proposals, as `review` and `fix` read them", 1, things, seconds(list, first)
    )


def measure(bench):
    count = bench.size(50_000, 1_000_000)
    places = {"SQLite": str(bench.scratch / f"findings-{count}.db"), "PostgreSQL": bench.postgres}
    for name, place in places.items():
        if not place:
            continue
        things = f"{count:,} findings in {name}"
        with share_database(place) as database:
            with database.writing() as db:
                if is_new := not audited_roots(db):
                    fill(db, count)
                elif audited_roots(db) != [ROOT]:
                    sys.exit(f"the {name} database is in use")
            if is_new:
                sidemark.add_account("benchmark", password=None, db=place)
            yield from pages(place, database, things)
        yield from jobs(bench, place, things)
