"""Times the review site's pages and the jobs that read a store of a million findings.

    python benchmarks/site_pages.py DB

DB is a new SQLite file, or the URL of an empty PostgreSQL database. It takes 1.2 GB, and a later
run uses it again.
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import httpx
from sqlalchemy import text

import sidemark
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.service.settings import Settings
from sidemark.service.status import ServiceStatus
from sidemark.store.connections import after_changing, on_a_server
from sidemark.store.database import share_database
from sidemark.store.evidence import encode
from sidemark.store.scans import audited_roots, begin_scan, finish_scan
from sidemark.store.schema import Fact, save_fact
from sidemark.web.app import serve_site

ROOT = Path("/sidemark-benchmark")
COUNT = 1_000_000
# Two images a study, over ten years, 23 stations and 13 body parts. Of the studies, 1% conflict,
# 10% need confirming and 35% are automatic. The newest 50,000 that waited are approved.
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
        CASE WHEN id > 545000 AND kind < 11 THEN 'approved' END
    FROM (SELECT id, id / 2 AS study, id / 2 % 100 AS kind, id / 298 AS day FROM files) AS made
"""
APPROVALS = """
    INSERT INTO decisions (location, study_instance_uid, sop_instance_uid, stamp, evidence, action,
        side, person, reason, at)
    SELECT location, study_instance_uid, sop_instance_uid, stamp, '', 'approve', 'L', 'QA', '',
        CURRENT_TIMESTAMP FROM files JOIN findings ON file_id = id WHERE status = 'approved'
"""
PAGES = (
    "/",
    "/?queue=all",
    "/?queue=automatic&station=ROOM3&body_part=PART2",
    "/?station=ROOM3&body_part=PART2",
    "/?station=NOWHERE&queue=all",
    "/?since=2019-03-15&until=2019-04-15",
    "/?accession=A300",
    "/cases/200",
    "/cases/200/next",
    "/alerts",
    "/history",
    "/history?of=repairs",
    "/dashboard",
    "/dashboard?station=ROOM3",
    "/dashboard?since=2016-01-15&until=2025-12-15",
    "/api/cases?limit=1000",
    "/api/rates",
    "/metrics",
)


def fill(db):
    finish_scan(db, scan := begin_scan(db, ROOT, str(ROOT)))
    values = {
        "count": COUNT,
        "root": str(ROOT),
        "scan": scan,
        "uid": "1.2.826.0.1.3680043.8.498.",
        "header": encode(HeaderFacts(study_date="2024-01-01")),
        "reason": "No side is recorded, and the marker reads left.",
    }
    files = FILES.format(bytes="bytea" if on_a_server(db) else "BLOB")
    for statement in (files, FINDINGS, APPROVALS, "DELETE FROM changes"):
        db.execute(text(statement), values)
    save_fact(db, Fact.STATUSES, b"")
    after_changing(db, COUNT)


def seconds(job, *arguments, **options):
    began = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - began


def time_pages(place, database):
    token = {"Authorization": f"Bearer {sidemark.issue_token('benchmark', db=place)}"}
    with (
        serve_site(Settings(db=place, web={"port": 0}), database, ServiceStatus) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=token, timeout=120) as client,
    ):
        for path in PAGES:
            assert not client.get(path).is_error  # templates are compiled at first use
            print(f"{sorted(seconds(client.get, path) for _ in range(3))[1]:6.2f} s  {path}")


def time_jobs(place):
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "the summary": {},
            "a report without pictures": {"report": Path(folder, "report"), "pictures": 0},
            "every finding as CSV": {"csv": Path(folder, "table")},
        }
        for name, options in jobs.items():
            print(f"{seconds(sidemark.export_findings, place, **options):6.2f} s  {name}")
    first = islice(sidemark.list_proposals(place, status="automatic"), 10_000)
    print(f"{seconds(list, first):6.2f} s  10,000 proposals, as `review` and `fix` read them")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("db")
    place = parser.parse_args().db
    with share_database(place) as database:
        with database.writing() as db:
            if is_new := not audited_roots(db):
                fill(db)
            elif audited_roots(db) != [ROOT]:
                parser.error("that database is in use")
        if is_new:
            sidemark.add_account("benchmark", password=None, db=place)
        time_pages(place, database)
    time_jobs(place)


if __name__ == "__main__":
    main()
