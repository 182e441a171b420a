"""What a case's page tells, and what one answer on it decides."""

import html
import re
from dataclasses import replace

import pytest
from samples import ONE_HAND, TWO_HANDS, L, R, limb, marker, store
from site_samples import MARKUP, audit, decide, put, serving

import sidemark
from sidemark.laterality.sides import Remark, Saying
from sidemark.laterality.witnesses import Doubt
from sidemark.review.cases import one_key_confirms, open_study
from sidemark.review.whole_study import MOST_IMAGES, taken_along
from sidemark.service.settings import WebSettings

ANN = {"PatientName": "Roe^Ann^B", "PatientID": "P 1&2", "PatientBirthDate": "19700203"}


def section(page, name):
    found = re.search(rf'id="{name}".*?</(section|div)>', page, re.DOTALL)
    return " ".join(re.sub(r"<[^>]*>", " ", "<" + found[0]).split()) if found else ""


def decide_study(api, case_id, choice, **more):
    study_seen = api.get(f"/api/cases/{case_id}").json()["study_seen"]
    return decide(api, case_id, choice, study_seen=study_seen, **more)


def statuses(site, api):
    return {name: api.get(f"/api/cases/{id_}").json()["status"] for name, id_ in site.ids().items()}


def alert_state(api):
    [alert] = api.get("/api/alerts?closed=true").json()
    return alert["closed_as"], alert["closed_by"]


def test_the_patient_and_the_texts_are_shown_and_logged_but_never_stored(db, archive):
    comment = f"fell off a zeppelin {MARKUP}"
    put(archive, "a", L, ImageComments=comment, OperatorsName="Quist", **ANN)
    audit(db, archive)
    with serving(db) as site, site.program() as api:
        page = api.get("/cases/1").text
        with site.database.reading() as connection:
            logged = connection.exec_driver_sql("select account, event, case_id from access_log")
            assert (api.name, "viewed_patient", 1) in logged.all()
    assert "Roe, Ann B</b> P 1&amp;2 · born 1970-02-03" in page
    assert f"zeppelin {html.escape(MARKUP)} Technologist QUIST" in section(page, "order")
    kept = b"".join(file.read_bytes() for file in db.parent.glob("*.db*") if file.is_file())
    assert [word for word in (b"Roe", b"P 1&2", b"19700203", b"zeppelin") if word in kept] == []


@pytest.mark.parametrize("allowed", [False, True])
def test_a_viewer_sees_the_patient_only_where_the_site_allows_it(db, archive, allowed):
    put(archive, "a", L, ImageComments="Mrs Roe moved. Quist", OperatorsName="Quist", **ANN)
    audit(db, archive)
    web = {"viewer_url": "https://pacs/{patient_id}"} | (
        {"viewers_see_patients": True} if allowed else {}
    )
    with serving(db, **web) as site, site.program("viewer") as api:
        page = api.get("/cases/1").text
    assert {word in page for word in ("Roe, Ann", "Mrs Roe", "1970", "P%201")} == {allowed}
    assert "QUIST" not in page.upper()


def test_another_patients_file_at_the_same_path_is_not_named(site, api, archive):
    put(archive, "a", L)
    audit(site.db, archive)
    put(archive, "a", L, **ANN)
    assert "Roe" not in api.get(f"/cases/{site.ids()['a']}").text


def test_the_patient_is_named_where_the_pixels_cannot_be_shown(site, api, archive):
    file = put(archive, "a", L, **ANN)
    file.write_bytes(file.read_bytes()[:-5000])
    audit(site.db, archive)
    page = api.get(f"/cases/{site.ids()['a']}").text
    assert ("Roe, Ann" in page, "cannot be shown" in page) == (True, True)


def test_earlier_sides_are_this_patients_and_those_that_are_known(site, api, archive):
    put(archive, "now", L, "20240601", BodyPartExamined="WRIST", **ANN)
    for name, shows, day, header in (
        ("hand", R, "20220101", {"Laterality": "R", "BodyPartExamined": "HAND"}),
        ("knee", L, "20230101", {"Laterality": "R", "BodyPartExamined": "KNEE"}),
        ("doubtful", L, "20230202", {}),
        ("later", L, "20250101", {"Laterality": "L"}),
        ("namesake", L, "20230303", {"Laterality": "L", "PatientBirthDate": "19990101"}),
    ):
        put(archive, name, shows, day, **ANN | header)
    for name in ("trauma", "other trauma"):
        put(archive, name, L, Laterality="L", **ANN | {"PatientID": "UNKNOWN"})
    audit(site.db, archive)
    ids = site.ids()
    assert section(api.get(f"/cases/{ids['now']}").text, "earlier").endswith(
        "sides 2022-01-01 Hand, right recorded and marked "
        "2023-01-01 Knee, side unsettled its witnesses disagree"
    )
    decide(api, ids["knee"], "L", confirmed=True)
    assert "Knee, left decided" in section(api.get(f"/cases/{ids['now']}").text, "earlier")
    assert section(api.get(f"/cases/{ids['trauma']}").text, "earlier") == ""


def test_the_viewers_link_is_filled_in_and_left_out_where_a_value_is_lacking(db, archive):
    put(archive, "a", L, AccessionNumber="A/1#x", **ANN)
    put(archive, "b", L, AccessionNumber="", **ANN)
    audit(db, archive)
    template = "https://pacs.example.org/view?acc={accession_number}&pid={patient_id}"
    with serving(db, viewer_url=template) as site, site.program() as api:
        with_link, without = (api.get(f"/cases/{site.ids()[name]}").text for name in "ab")
    assert 'href="https://pacs.example.org/view?acc=A%2F1%23x&amp;pid=P%201%262"' in with_link
    assert "Open in viewer" not in without


@pytest.mark.parametrize(
    "template",
    [
        "https://pacs/view",
        "https://pacs/view?{study}",
        "https://pacs/view?{patient_id.__class__}",
        "https://pacs/view?{patient_id!r}",
        "https://pacs/view?{patient_id",
        "https://{patient_id}/view",
        "pacs/view?{patient_id}",
        "JavaScript:open('{patient_id}')",
    ],
)
def test_a_viewers_address_that_cannot_work_is_refused(template):
    with pytest.raises(ValueError, match=r"viewer|placeholder"):
        WebSettings(viewer_url=template)
    assert WebSettings(viewer_url="weasis://open?studyUID={study_instance_uid}")


@pytest.mark.parametrize(
    ("others", "side", "taken"),
    [
        ({"same": limb(L, recorded=R), "unmarked": limb(recorded=R)}, L, {"same", "unmarked"}),
        ({"same": limb(L, recorded=R), "settled": limb(recorded=R)}, R, {"same"}),
        ({"missing": limb(L), "agrees": limb(L, recorded=L)}, L, {"missing"}),
        ({"agrees": limb(L, recorded=L)}, R, set()),
        ({"other limb": limb(R), "unmarked": limb(), "own": limb(L)}, L, {"own"}),
        ({"unmarked": limb(), "x": limb(L, recorded=L, described="both")}, L, set()),
        ({"knee": limb(body_part="KNEE"), "pair": limb(anatomy=TWO_HANDS)}, L, set()),
        ({"described": limb(described=R), "chest": limb(paired=False)}, L, set()),
        ({str(n): limb(L) for n in range(MOST_IMAGES)}, L, set()),
    ],
)
def test_an_answer_takes_along_only_what_is_surely_the_same_limb(
    site, archive, others, side, taken
):
    def typed(image):
        claims = tuple(replace(c, side=type(L)(c.side)) for c in image.header.described)
        return replace(image, header=replace(image.header, described=claims))

    found = {name: typed(each) for name, each in others.items()}
    store(site.db, archive, {"decided": limb(L, recorded=R)} | found)
    with site.database.reading() as db:
        opened = open_study(db, site.ids()["decided"])
    along = taken_along(opened.current, opened.images, side)
    assert {each.path.rpartition("/")[2] for each in along} == taken


_ORDERED = {"described": R, "remarks": (Remark("Series Description", Saying.RIGHT),)}


@pytest.mark.parametrize(
    ("images", "side", "enough"),
    [
        ([limb(L, recorded=R)], L, True),
        ([limb(L, **_ORDERED), limb(L, **_ORDERED)], L, True),
        ([limb(L, recorded=R, series="s"), limb(recorded=R, series="s")], L, True),
        ([limb(L, recorded=R), limb(recorded=R)], L, False),
        ([limb(L, recorded=R)], R, False),
        ([limb(recorded=R)], L, False),
        ([limb(marker(L, doubt=Doubt.CUT_OFF), recorded=R)], L, False),
        ([limb(L, recorded=R, remarks=(Remark("Image Comments", Saying.RIGHT),))], L, False),
        ([limb(L, recorded=R, anatomy=TWO_HANDS)], L, False),
    ],
)
def test_one_key_decides_a_conflict_only_for_the_side_of_sure_markers(
    site, archive, images, side, enough
):
    store(site.db, archive, {str(number): each for number, each in enumerate(images)})
    with site.database.reading() as db:
        assert one_key_confirms(open_study(db, site.ids()["0"]).images, side) == enough


@pytest.fixture
def study(site, archive):
    """Two views whose marker reads left, both recorded as right, with one alert."""
    for name in "ab":
        put(archive, name, L, study="s", Laterality="R")
    audit(site.db, archive)
    site.alert(site.ids()["a"])
    return site.ids()


def test_one_answer_decides_a_study_and_closes_its_alert_and_one_takes_that_back(site, api, study):
    assert decide_study(api, study["b"], "L").status_code == 409
    decide_study(api, study["b"], "L", confirmed=True).raise_for_status()
    assert statuses(site, api) == {"a": "approved", "b": "approved"}
    assert alert_state(api) == ("decided", api.name)
    decide_study(api, study["a"], "R", confirmed=True).raise_for_status()
    assert {api.get(f"/api/cases/{each}").json()["side"] for each in study.values()} == {"R"}
    decide_study(api, study["b"], "take_back").raise_for_status()
    assert statuses(site, api) == {"a": "pending", "b": "pending"}
    assert alert_state(api) == (None, None)


def test_an_alert_stays_open_until_its_last_conflict_is_decided_by_any_path(
    site, api, archive, study
):
    decide(api, study["a"], "L", confirmed=True).raise_for_status()
    assert alert_state(api) == (None, None)
    sidemark.approve_proposals(archive / "b", by="QA", reason="seen", db=site.db)
    assert alert_state(api) == ("decided", "QA")


def test_an_unmarked_image_of_another_series_is_taken_along_only_when_confirmed(site, api, archive):
    put(archive, "a", L, study="s", SeriesInstanceUID="1.1")
    put(archive, "b", study="s", SeriesInstanceUID="1.2")
    audit(site.db, archive)
    assert "has no marker" in decide_study(api, site.ids()["a"], "L").json()["error"]
    decide_study(api, site.ids()["a"], "L", confirmed=True).raise_for_status()
    assert statuses(site, api) == {"a": "approved", "b": "approved"}


def test_bones_that_look_like_the_other_limb_keep_an_image_apart(site, archive):
    left, right = (replace(ONE_HAND, side=side) for side in (L, R))
    found = {"a": limb(L, anatomy=left), "same": limb(anatomy=left), "other": limb(anatomy=right)}
    store(site.db, archive, found)
    with site.database.reading() as db:
        opened = open_study(db, site.ids()["a"])
    assert [e.case.id for e in taken_along(opened.current, opened.images, L)] == [
        site.ids()["same"]
    ]


@pytest.mark.parametrize("change", ["arrived", "decided", "gone"])
def test_no_image_is_taken_along_unseen(site, api, archive, study, change):
    shown = api.get(f"/api/cases/{study['a']}").json()
    if change == "arrived":
        put(archive, "c", L, study="s", Laterality="R")
        audit(site.db, archive)
    elif change == "decided":
        decide(site.program(), study["b"], "leave_alone")
    else:
        (archive / "b").unlink()
    ruling = {"choice": "L", "confirmed": True} | {k: shown[k] for k in ("seen", "study_seen")}
    assert api.post(f"/api/cases/{study['a']}/decision", json=ruling).status_code == 409
    assert "approved" not in statuses(site, api).values()


def test_the_second_approver_is_shown_the_first_answer(site, api, study):
    [alert] = api.get("/api/alerts").json()
    path, first, second = f"/alerts/{alert['id']}/close", site.person(), site.person()

    def close(person, closure, **more):
        form = {"csrf": person.csrf, "closure": closure, "case": study["a"]}
        return person.post(path, data=form | more)

    assert close(first, "repeated").status_code == 303
    refused = close(second, "false_alarm")
    assert refused.status_code == 409
    assert f"Closed as repeated by {first.name}" in refused.text
    assert f"Nothing was saved: {first.name} has already closed" in refused.text
    assert api.post(f"/api{path}", json={"closure": "annotated"}).status_code == 409
    assert api.post(f"/api{path}", json={"closure": "decided"}).status_code == 400
    assert alert_state(api) == ("repeated", first.name)
    assert close(second, "false_alarm", replacing="repeated").status_code == 303
    assert alert_state(api) == ("false_alarm", second.name)
    assert second.get(path).headers["location"] == "/alerts"


@pytest.mark.parametrize("choice", ["take_back", "leave_alone"])
def test_an_image_that_was_written_says_that_it_keeps_the_side(site, api, archive, choice):
    put(archive, "a", L)
    audit(site.db, archive)
    decide(api, case_id := site.ids()["a"], "L")
    assert "no PACS is changed" in section(api.get(f"/cases/{case_id}").text, "delivery")
    sidemark.apply_fix(site.db, in_place=True)
    ruling = {"choice": choice, "seen": api.get(f"/api/cases/{case_id}").json()["seen"]}
    answer = api.post(f"/cases/{case_id}/decision?queue=all", data=ruling, follow_redirects=True)
    said = section(answer.text, "delivery")
    assert "It keeps that side until the write is undone" in said
    assert "sidemark undo --run" in said
    assert "Sidemark wrote left" in section(answer.text, "story")
    seen = api.get(f"/api/cases/{case_id}").json()["seen"]
    assert api.post(f"/api/cases/{case_id}/undo", json={"seen": seen}).status_code == 409


def test_the_worklist_says_when_a_write_has_failed(site, api, study):
    assert "could not be carried out" not in api.get("/").text
    site.execute(
        "insert into write_backs select study_instance_uid, sop_instance_uid, 1, 0, "
        f"'2100-01-01 00:00:00', 1, 'refused' from files where id = {study['b']}"
    )
    page = api.get("/").text
    site.execute("delete from write_backs")
    assert "1 decision could not be carried out in the PACS" in page
