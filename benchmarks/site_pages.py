"""The processor time of the review site's pages over a million findings. Needs 2 GB of disk.

python benchmarks/site_pages.py
"""

import tempfile
import time
from pathlib import Path

import httpx
from sqlalchemy import true

import sidemark
from sidemark.laterality.header import HeaderFacts
from sidemark.live.settings import Settings
from sidemark.live.status import Status
from sidemark.store.database import Database, share_database
from sidemark.store.encoding import encode
from sidemark.store.scans import begin_scan, finish_scan
from sidemark.store.settled import record_grounds
from sidemark.web.server import serve_site

# Two images a study. Of the studies, 1% conflict, 10% need confirming and 35% are automatic.
FILES = """
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000000)
    insert into files (id, location, scan_id, stamp, study_instance_uid, sop_instance_uid, header)
    select i, cast(printf('/export/%07d', i) as blob), ?, '1', printf('1.%07d', i / 2), i, ? from n
"""
FINDINGS = """
    insert into findings (file_id, verdict, automatic, proposal, marker, reason, confidence,
        markers, mirrored, body_part, station, study_date, accession_number)
    select id, case when kind = 0 then 'conflict' when kind < 46 then 'missing' else 'ok' end,
        kind between 11 and 45, 'L', 'L', '', 1, '[]', 0, 'PART' || (study % 13),
        'ROOM' || (study % 23), date('2024-01-01', (study / 700) || ' days'), 'A' || study
    from (select id, study, study % 100 as kind from (select id, id / 2 as study from files))
"""
APPROVALS = """
    insert into decisions (location, study_instance_uid, sop_instance_uid, stamp, evidence, action,
        side, person, reason, at)
    select location, study_instance_uid, sop_instance_uid, stamp, '', 'approve', 'L', 'QA', '',
        datetime() from files where id > 545000 and id / 2 % 100 < 11
"""
PAGES = (
    "/",
    "/?queue=all",
    "/?station=ROOM3&body_part=PART2",
    "/?accession=A300",
    "/cases/200/next",
    "/history",
    "/dashboard",
    "/dashboard?station=ROOM3",
)


def fill(database: Database) -> None:
    with database.writing() as db:
        finish_scan(db, scan := begin_scan(db, Path("/export"), "/export"))
        db.exec_driver_sql(FILES, (scan, encode(HeaderFacts(study_date="2024-01-01"))))
        db.exec_driver_sql(FINDINGS)
        db.exec_driver_sql(APPROVALS)
        record_grounds(db, true())


with tempfile.TemporaryDirectory() as folder, share_database(Path(folder, "db")) as database:
    fill(database)
    sidemark.add_account("benchmark", password=None, db=database.path)
    token = {"Authorization": f"Bearer {sidemark.issue_token('benchmark', db=database.path)}"}
    with (
        serve_site(Settings(db=database.path, web={"port": 0}), database, Status) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=token, timeout=120) as client,
    ):
        client.get("/")  # templates are compiled at first use
        for path in PAGES:
            began = time.process_time()
            status = client.get(path).status_code
            print(f"{time.process_time() - began:5.2f} s  {status}  {path}")
