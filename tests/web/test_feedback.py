"""The rates: what they count, where each figure leads, and who is shown a name."""

import csv
import html
import io
import logging
import random
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from postgres import on_both_databases
from samples import CHEST, L, R, limb, marker, store
from site_samples import audit, decide, put, serving

import sidemark
from sidemark.laterality.witnesses import People
from sidemark.review.feedback import Group, load_feedback
from sidemark.store.database import open_database
from sidemark.store.filters import Filters
from sidemark.store.rated import recount_rates
from sidemark.store.rates import Fault, Selection, Tally
from sidemark.store.schema import rate_counts

FAULTS = ("conflicting", "missing", "unmarked", "mirrored")


def counts(rate):
    return tuple(rate[name] for name in ("checked", *FAULTS))


def total(api):
    return counts(api.get("/api/rates").json()["total"])


def table(answer):
    return list(csv.DictReader(io.StringIO(answer.raise_for_status().content.decode("utf-8-sig"))))


def department(rng, size):
    def image(number):
        read = [marker(rng.choice([L, R]), mirrored=rng.random() < 0.2)] * (rng.random() < 0.8)
        return limb(
            *read,
            recorded=rng.choice([(), L, R]),
            study=number // 2,
            station=rng.choice(["ROOM 1", "A&B", ""]),
            body_part=rng.choice(["HAND", "KNEE"]),
            study_date=rng.choice(["", "2024-01-05", "2024-01-31", "2024-02-01", "2024-04-30"]),
            accession_number=f"A{number}",
            people=People(rng.choice(["ROE, ANN", "DOE, BO", ""])),
        )

    return {str(number): image(number) for number in range(size)}


@on_both_databases
def test_every_figure_leads_to_exactly_its_images(db, archive):
    store(db, archive, department(random.Random(0), 30))
    findings = list(sidemark.list_findings(db))
    with serving(db) as site, site.program() as api:
        code = max(api.get("/api/rates").json()["by_technologist"])
        for query in ("", f"?technologist={code}&station=A%26B&since=2024-01-06&until=2024-04-29"):
            page = api.get(f"/dashboard{query}").text
            links = re.findall(r'href="(/dashboard/images[^"]*)" data-count="(\d+)"', page)
            assert len(links) >= 25
            for link, count in links:
                listed = api.get(html.unescape(link)).text
                assert listed.count('" data-row=') == int(count), link
                assert re.search(rf"<h1>(.*: )?{count} ", listed), link
        unmarked = table(api.get("/api/rates/images.csv?fault=unmarked&month=2024-01"))
    assert sorted(row["accession_number"] for row in unmarked) == sorted(
        each.accession_number
        for each in findings
        if each.marker == "unknown" and each.study_date.startswith("2024-01")
    )


def test_a_long_list_and_its_export_go_on_page_by_page(site, api, archive, monkeypatch):
    monkeypatch.setattr("sidemark.review.feedback._PAGE", 7)
    store(site.db, archive, department(random.Random(1), 120))
    first = api.get("/dashboard/images").text
    second = api.get(html.unescape(re.search(r'href="([^"]+)">Next page', first)[1])).text
    listed = re.findall(r'data-row="(\d+)"', first + second)
    assert listed == [row["case_id"] for row in table(api.get("/api/rates/images.csv"))]
    assert len(set(listed)) == 120


@on_both_databases
def test_the_monthly_sums_follow_any_history(db, archive):
    rng = random.Random(2)
    found = department(rng, 40)
    for _ in range(4):
        store(db, archive, found)
        sidemark.purge(db, accessions=f"A{rng.randrange(40)}", apply=True)
        with open_database(db, write=True) as connection:
            kept = set(connection.execute(rate_counts.select()))
            recount_rates(connection)
            assert kept == set(connection.execute(rate_counts.select()))
        other = department(rng, 40)
        for name in rng.sample(sorted(found), 10):
            uid = found[name].header.sop_instance_uid
            found[name] = replace(
                other[name], header=replace(other[name].header, sop_instance_uid=uid)
            )
        found = {name: each for name, each in found.items() if rng.random() < 0.95}
        with open_database(db, write=True) as connection:
            connection.exec_driver_sql("update files set examined_with = null")
            connection.commit()


def test_past_rates_stay_however_the_images_are_mended(site, api, archive):
    names = ("fixed", "corrected", "deleted")
    for name in names:
        put(archive, name, L, Laterality="R", SOPInstanceUID=f"1.2.{len(name)}")
    put(archive, "missing", L)
    audit(site.db, archive)
    assert total(api) == (4, 3, 1, 0, 0)
    for name in ("fixed", "missing"):
        decide(api, site.ids()[name], "L", confirmed=True).raise_for_status()
    sidemark.apply_fix(site.db, in_place=True)
    put(archive, "corrected", R, Laterality="R", SOPInstanceUID="1.2.9")
    (archive / "deleted").unlink()
    audit(site.db, archive)
    assert {each.verdict for each in sidemark.list_findings(site.db)} == {"ok"}
    assert total(api) == (4, 3, 1, 0, 0)
    listed = api.get("/dashboard/images?fault=conflicting").text
    assert (listed.count('" data-row='), listed.count("No longer kept")) == (2, 1)
    sidemark.purge(site.db, older_than=0, apply=True)
    assert total(api) == (0, 0, 0, 0, 0)


def test_an_upgrade_counts_what_was_fixed_before_it_as_it_was_made(db):
    with closing(sqlite3.connect(db)) as old:
        old.executescript((Path(__file__).parents[1] / "store/format-3.sql").read_text())
        query = "select verdict, count(*) from findings group by 1"
        verdicts = dict(old.execute(query))
        [(fixed,)] = old.execute("select count(*) from journal where state = 'written'")
    with open_database(db) as connection:
        tally = load_feedback(connection, Selection(Filters()), with_names=False).total.tally
    assert fixed
    assert tally.checked == sum(verdicts.values())
    assert tally.conflicts + tally.missing == tally.checked - verdicts["ok"] + fixed


def test_a_late_order_counts_and_changing_it_afterwards_does_not_hide_that(db, archive, tmp_path):
    put(archive, "a", Laterality="R", BodyPartExamined="WRIST")
    counted = []
    for side in ("", "LEFT", "RIGHT"):
        (tmp_path / "orders.csv").write_text(f"accession_number,description\nACC-a,WRIST {side}")
        sidemark.audit_folder(archive, db=db, orders=tmp_path / "orders.csv", workers=1)
        with open_database(db) as connection:
            rates = load_feedback(connection, Selection(Filters()), with_names=False)
        counted.append((next(sidemark.list_findings(db)).verdict, rates.total.tally.conflicts))
    assert counted == [("unmarked", 0), ("conflict", 1), ("unmarked", 1)]


def test_a_misjudged_image_blames_nobody_and_a_copy_counts_once(site, api, archive):
    misread, unread, chest = limb(L, recorded=R), limb(recorded=R, study=2), limb(L, study=3)
    chest = replace(chest, header=replace(chest.header, paired=None))
    store(site.db, archive, {"a": misread, "b": unread, "c": chest, "copy": unread})
    assert total(api) == (3, 1, 1, 1, 0)
    site.execute("update files set examined_with = null")
    better = {
        name: replace(each, reading=replace(each.reading, markers=(marker(R),)))
        for name, each in {"a": misread, "b": unread, "copy": unread}.items()
    }
    chest = replace(chest, reading=replace(chest.reading, anatomy=CHEST))
    store(site.db, archive, better | {"c": chest})
    assert total(api) == (2, 0, 0, 0, 0)


def test_only_approvers_are_given_names(site, api, archive, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    for name, operator in {
        "a": "Zwicky^Ann",
        "b": "ZWICKY^ANN^^",
        "c": "=Quist^Bo\\Zwicky^Ann",
    }.items():
        put(archive, name, L, Laterality="R", OperatorsName=operator, ImageComments="by Zwicky")
    put(archive, "d", L, OperatorsName="UNKNOWN")
    audit(site.db, archive)
    site.alert(case_id := site.ids()["a"])
    named = api.get("/api/rates").json()["by_technologist"]
    assert {each["name"]: each["checked"] for each in named.values()} == {
        "ZWICKY, ANN": 2,
        "QUIST, BO + ZWICKY, ANN": 1,
        "": 1,
    }
    code, viewer = next(iter(named)), site.program("viewer")
    for path in (
        "/dashboard",
        f"/dashboard?technologist={code}",
        f"/dashboard/images?technologist={code}",
        "/api/rates",
        "/api/rates.csv",
        "/api/rates/images.csv",
    ):
        assert "ZWICKY" in api.get(path).text, path
        assert not re.search(r'href="[^"]*ZWICKY', api.get(path).text)
        seen = viewer.get(path).text
        assert (code in seen, "ZWICKY" in seen.upper()) == (True, False), path
    assert viewer.get("/api/rates", params={"technologist": "ZWICKY, ANN"}).status_code == 400

    sidemark.export_findings(site.db, report=tmp_path / "r", csv=tmp_path / "c", pictures=0)
    elsewhere = [
        *(viewer.get(p).text for p in ("/", f"/cases/{case_id}", f"/api/cases/{case_id}")),
        *(api.get(path).text for path in ("/api/alerts", "/metrics", "/api/cases")),
        *((tmp_path / name).read_text() for name in "rc"),
        repr([(each, each.as_json()) for each in sidemark.list_findings(site.db)]),
        "".join(each.getMessage() for each in caplog.records if each.name.startswith("sidemark")),
    ]
    assert "ZWICKY" not in "".join(elsewhere).upper()


def test_a_purge_leaves_no_operator_and_no_patient_digest(db, archive):
    put(archive, "a", L, OperatorsName="Zwicky^Ann", PatientID="P1")
    put(archive, "b", L, OperatorsName="Quist^Bo", PatientID="P2")
    audit(db, archive)
    with open_database(db) as connection:
        digest = connection.exec_driver_sql("select patient from files order by id").scalar()
    assert sidemark.purge(db, patient="P1", apply=True).scrubbed
    kept = b"".join(file.read_bytes() for file in db.parent.glob(f"{db.name}*") if file.is_file())
    assert [each.encode() in kept for each in ("ZWICKY", digest, "QUIST")] == [False, False, True]


def test_the_export_holds_each_figure_with_its_interval(site, api, archive):
    found = {str(n): limb(L, recorded=L if n else R, study=n, station="=1+1") for n in range(10)}
    store(site.db, archive, found)
    [row] = [each for each in table(api.get("/api/rates.csv")) if each["by"] == "station"]
    assert (row["key"], row["checked"], row["conflicting"]) == ("'=1+1", "10", "1")
    shares = [float(row[f"conflicting_{end}"]) for end in ("share", "low", "high")]
    assert shares == pytest.approx([0.1, 0.0179, 0.4042], abs=1e-4)  # Wilson's, for 1 of 10


def test_the_views_of_one_study_are_not_independent():
    views, exams = (Group("", Tally(40, studies, conflicts=4)) for studies in (10, 40))
    assert views.interval(Fault.CONFLICT)[1] > exams.interval(Fault.CONFLICT)[1] + 0.1


def test_a_real_difference_stands_out_and_small_counts_and_chance_do_not(db, archive):
    rng, found = random.Random(3), {}
    staff = {f"USUAL {n}": (40, 0.05) for n in range(12)} | {"NEW": (4, 1), "WORSE": (40, 0.4)}
    for name, (studies, rate) in staff.items():
        for study in (f"{name}{number}" for number in range(studies)):
            read = [rng.choice([L, R])] * (rng.random() >= rate)
            found[study] = limb(*read, recorded=read, study=study, people=People(name))
    store(db, archive, found)
    with open_database(db) as connection:
        groups = load_feedback(connection, Selection(Filters()), with_names=True).by["technologist"]
    assert {each.name: each.stands_out for each in groups if each.stands_out} == {
        "WORSE": (Fault.NO_MARKER,)
    }


@pytest.mark.parametrize("path", ["/", "/dashboard"])
def test_dates_in_the_wrong_order_keep_the_form(api, path):
    page = api.get(path, params={"since": "2024-02-01", "until": "2024-01-01"})
    assert page.status_code == 400
    assert all(each in page.text for each in ('value="2024-02-01"', "“From” is later than “To”"))
