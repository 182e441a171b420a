"""A decision is on exactly what was shown, and feeds `fix` and training."""

import csv
import io
import os

import pytest
from orthanc import Orthanc
from PIL import Image
from pydicom import dcmread
from samples import BOTH, TWO_HANDS, L, R, damaged, limb, sample_of, store
from site_samples import PIXELS, audit, decide, put, serving

import sidemark
from sidemark.laterality.witnesses import Limbs
from sidemark.store.arrivals import set_storage_folder
from sidemark.store.schema import RECEIVED
from sidemark.training.labels import read_labels


def decisions(api):
    return [(each["action"], each["side"]) for each in api.get("/api/decisions").json()]


@pytest.fixture
def case_id(site, archive):
    """Its marker reads left, and no side is recorded."""
    put(archive, "a", L)
    audit(site.db, archive)
    return site.ids()["a"]


def test_an_approval_is_written_by_fix_and_appears_in_the_history(site, api, archive, case_id):
    answer = decide(api, case_id, "L").json()
    assert (answer["status"], answer["decision"]["by"]) == ("approved", api.name)
    assert api.get("/api/cases").json() == {"cases": [], "next": None}
    sidemark.apply_fix(site.db, in_place=True)
    assert dcmread(archive / "a").ImageLaterality == "L"
    [repair] = api.get("/api/repairs").json()
    assert (repair["case_id"], repair["state"], repair["approved_by"]) == (
        case_id,
        "written",
        api.name,
    )
    assert "Written" in api.get("/history?of=repairs").text
    assert "Written to the file, which holds left" in api.get(f"/cases/{case_id}").text


def test_rejecting_and_withdrawing_keep_fix_away(site, api, case_id):
    assert decide(api, case_id, "take_back").status_code == 409
    for choices, status in ((("L", "take_back"), "pending"), (("leave_alone",), "rejected")):
        assert [decide(api, case_id, each).json() for each in choices][-1]["status"] == status
        assert sidemark.apply_fix(site.db, in_place=True).counts.get("fixed", 0) == 0
    assert decisions(api) == [("reject", None), ("withdraw", None), ("approve", "L")]


@pytest.mark.parametrize(
    ("header", "side", "asks"),
    [
        ({"Laterality": "R"}, "L", "overwrite"),
        ({"ImageLaterality": "U"}, "L", "overwrite"),
        ({}, "R", "seems to show left"),
        ({"Laterality": "R"}, "R", "seems to show left"),
        ({"SeriesDescription": "Right ankle"}, "L", "Series Description says right"),
        ({}, "L", None),
    ],
)
def test_overwriting_or_contradicting_the_image_needs_confirming(
    site, api, archive, header, side, asks
):
    put(archive, "a", L, **header)
    audit(site.db, archive)
    answer = decide(api, site.ids()["a"], side)
    if asks:
        assert (answer.status_code, decisions(api)) == (409, [])
        assert asks in answer.json()["error"]
        answer = decide(api, site.ids()["a"], side, confirmed=True)
    assert answer.json()["side"] == side


def test_the_command_the_function_the_api_and_the_page_agree_on_extra_care(site, api, archive, cli):
    images = {
        "marked": ("L", {}, {"R", "both"}),
        "described": ("", {"SeriesDescription": "Left ankle"}, {"R", "both"}),
        "recorded": ("", {"Laterality": "L"}, {"R", "both"}),
        "unpaired": ("L", {"ImageLaterality": "U"}, {"L", "R", "both"}),
        "conflict": ("L", {"Laterality": "R"}, {"L", "R", "both"}),
        "silent": ("", {}, set()),
    }
    for name, (shows, header, _) in images.items():
        put(archive, name, shows, **header)
    audit(site.db, archive)
    ids, paths, person = site.ids(), [archive / name for name in images], site.person()
    for side in ("L", "R", "both"):
        asked = {name: api.get(f"/api/cases/{ids[name]}").json()["to_confirm"] for name in images}
        careful = {name: why[side] for name, why in asked.items() if side in why}
        assert set(careful) == {name for name, (*_, sides) in images.items() if side in sides}
        for name in images:
            page = person.get(f"/cases/{ids[name]}").text
            assert (f'data-confirm="confirm-{side}"' in page) == (name in careful)
            assert decide(api, ids[name], side).status_code == (409 if name in careful else 200)
        refused = [
            (str(archive / name), f"approving it needs a reason, because {why}")
            for name, why in careful.items()
        ]
        assert sidemark.approve_proposals(*paths, side=side, by="QA", db=site.db).refused == refused
        if side == "R":
            done = cli(
                "review", "approve", *paths, "--side=R", "--by=QA", "--db", site.db, status=1
            )
            assert done.stderr.splitlines() == [f"sidemark: {p}: {why}" for p, why in refused]


@pytest.mark.parametrize("change", ["file", "study", "colleague", "other case"])
def test_nothing_is_decided_on_what_the_reviewer_did_not_see(site, api, archive, case_id, change):
    shown = api.get(f"/api/cases/{case_id}").json()
    if change == "colleague":
        decide(site.program(), case_id, "leave_alone")
    else:
        name, study = {"file": "aa", "study": "ba", "other case": "bb"}[change]
        put(archive, name, R if change == "study" else L, study=study)
        audit(site.db, archive)
    target, before = site.ids()["b"] if change == "other case" else case_id, decisions(api)
    ruling = {"choice": "L", "seen": shown["seen"], "confirmed": True, "note": "sure"}
    assert api.post(f"/api/cases/{target}/decision", json=ruling).status_code == 409
    page = api.post(f"/cases/{target}/decision", data=ruling)
    assert (page.status_code, "Nothing was saved" in page.text) == (409, True)
    assert decisions(api) == before
    assert api.get(shown["picture"]).status_code == (410 if change == "file" else 200)


@pytest.mark.parametrize(("replace", "words"), [(False, "moved or removed"), (True, "has changed")])
def test_a_file_that_has_gone_is_not_shown_even_from_memory(api, archive, case_id, replace, words):
    picture = api.get(f"/api/cases/{case_id}").json()["picture"]
    assert Image.open(io.BytesIO(api.get(picture).content)).size == PIXELS.shape[::-1]
    put(archive, "a", R) if replace else (archive / "a").unlink()
    assert api.get(picture).status_code == 410
    assert words in api.get(f"/cases/{case_id}").text
    assert "where you saw it" in decide(api, case_id, "L").json()["error"]
    assert decide(api, case_id, "L", note="in the archive's viewer").status_code == 200


def test_a_received_image_says_when_it_is_no_longer_kept(site, api, archive, case_id):
    with site.database.writing() as db:
        set_storage_folder(db, archive)
    site.execute(f"update files set scan_id = {RECEIVED}")
    assert "cannot be shown" not in api.get(f"/cases/{case_id}").text
    (archive / "a").unlink()
    assert "kept only for a time" in api.get(f"/cases/{case_id}").text


def test_no_side_is_taken_for_an_image_that_has_none(site, api, archive):
    store(site.db, archive, {"bad": damaged(), "chest": limb(paired=False)})
    ids, sure = site.ids(), {"confirmed": True, "note": "sure"}
    assert "cannot be read" in decide(api, ids["bad"], "L", **sure).text
    assert "not a radiograph of a part" in decide(api, ids["chest"], "L", **sure).text
    assert all('data-key="l"' not in api.get(f"/cases/{each}").text for each in ids.values())


def test_an_archives_image_is_fetched_with_the_credentials_given_for_it(db, tmp_path, archive):
    file = put(archive, "a", BodyPartExamined="HAND")
    (tmp_path / "credentials").write_text("username = site\npassword = pass-word")
    with Orthanc(tmp_path / "orthanc") as pacs:
        pacs.rest.post(f"{pacs.base}/instances", data=file.read_bytes()).raise_for_status()
        sidemark.audit_archive(pacs.url(), db=db, workers=1)
        pacs.kill()
        pacs.rest.auth = ("site", "pass-word")
        pacs.start(AuthenticationEnabled=True, RegisteredUsers={"site": "pass-word"})
        source = {"url": pacs.url(), "credentials": tmp_path / "credentials"}
        for sources, shown in (([], False), ([source], True)):
            with serving(db, archives=sources) as site:
                [case_id] = site.ids().values()
                page = site.program().get(f"/cases/{case_id}").text
            assert ("cannot be shown" not in page) == shown
            assert "pass-word" not in page


def test_labels_give_a_letter_only_where_the_reviewer_agreed_with_it(site, api, archive, tmp_path):
    found = {
        "agreed": (limb(L, study=1), "L"),
        "overruled": (limb(L, study=2), "R"),
        "unmarked": (limb(study=3), "R"),
        "two hands": (limb(R, anatomy=TWO_HANDS, study=4), BOTH),
        "no study": (limb(R, study_instance_uid="", sop_instance_uid="=1+1"), "R"),
        "rejected": (limb(L, study=5), "leave_alone"),
        "withdrawn": (limb(L, study=6), "L"),
        "replaced": (limb(L, study=7), "L"),
    }
    for name in found:
        put(archive, name)
    store(site.db, archive, {name: evidence for name, (evidence, _) in found.items()})
    for name, case_id in site.ids().items():
        decide(api, case_id, found[name][1], confirmed=True).raise_for_status()
    decide(api, site.ids()["withdrawn"], "take_back")
    put(archive, "replaced")
    (table := tmp_path / "labels.csv").write_bytes(api.get("/api/labels.csv").content)
    box = (265, 690, 310, 740)
    assert {e.path: (e.marker, e.boxes, e.limbs, e.body_part) for e in read_labels(table)} == {
        archive / "agreed": ("L", (("L", box),), Limbs.ONE, "hand"),
        archive / "overruled": ("unsure", (), Limbs.ONE, "hand"),
        archive / "unmarked": (None, (), Limbs.ONE, "hand"),
        archive / "two hands": ("R", (("R", box),), Limbs.BOTH, "hand"),
        archive / "no study": ("R", (("R", box),), Limbs.ONE, "hand"),
    }
    rows = csv.DictReader(table.read_text().splitlines())
    assert "'=1+1" in [row["sop_instance_uid"] for row in rows]


def test_labels_are_grouped_by_a_keyed_hash_of_the_patient(site, api, archive, tmp_path):
    whose = {"a": "ID-1", "b": "id-1", "c": "ID-2", "d": "UNKNOWN", "e": ""}
    for name, patient in whose.items():
        put(archive, name, L, PatientID=patient)
    put(archive, "f", L, study="c", PatientID="")
    audit(site.db, archive)

    def exported(client, served):
        for case_id in served.ids().values():
            decide(client, case_id, "L", confirmed=True)
        text = client.get("/api/labels.csv").content.decode("utf-8-sig")
        assert "ID-1" not in text.upper()
        return {
            r["file"][-1]: (r["group"], r["grouped_by"]) for r in csv.DictReader(io.StringIO(text))
        }

    groups = exported(api, site)
    assert (groups["a"], groups["c"]) == (groups["b"], groups["f"])
    assert len(set(groups.values())) == 4
    assert [groups[name][1] for name in "acde"] == ["patient", "patient", "study", "study"]
    assert exported(api, site) == groups
    audit(tmp_path / "other.db", archive)
    with serving(tmp_path / "other.db") as other:
        assert set(exported(other.program(), other).values()).isdisjoint(groups.values())


def test_a_file_name_that_is_not_text_breaks_nothing(site, api, archive):
    put(archive, "a", L).rename(archive / os.fsdecode(b"\xff"))
    audit(site.db, archive)
    [case_id] = site.ids().values()
    decide(api, case_id, "L").raise_for_status()
    sidemark.apply_fix(site.db, in_place=True)
    for path in (f"/cases/{case_id}", "/history?of=repairs", "/api/decisions", "/api/labels.csv"):
        assert api.get(path).status_code == 200


def test_overruling_a_sampled_image_on_the_site_empties_the_automatic_list(site, api, archive):
    def queue(name):
        return [each["status"] for each in api.get(f"/api/cases?queue={name}").json()["cases"]]

    store(site.db, archive, {name: limb(L, study=name) for name in "abc"})
    number = sample_of(site.db, archive / "a")
    assert queue("automatic") == ["automatic"] * 3
    for choice in ("leave_alone", "take_back"):
        decide(api, site.ids()["a"], choice).raise_for_status()
    assert (queue("automatic"), queue("review")) == ([], ["pending"] * 3)
    assert f"Sample {number} of the automatic proposals failed" in site.person().get("/").text
