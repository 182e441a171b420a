"""Decisions, and how long they hold."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from repair_samples import audit, contents, evidence_of, fix, put, results, sides, statuses, undo
from samples import L, R, mode, store

import sidemark
from sidemark.errors import OutputError, SettingError, StoreError
from sidemark.findings import judging
from sidemark.laterality.approval import error_bound
from sidemark.laterality.sides import Remark, Saying
from sidemark.laterality.study import judge_study
from sidemark.review.decisions import decide, find_by_name
from sidemark.store.database import share_database
from sidemark.store.decisions import Action


@pytest.fixture
def mixed(db, archive):
    put(archive, "sure/1", L)
    put(archive, "described/1", StudyDescription="XR LEG RIGHT")
    put(archive, "conflict/1", R, Laterality="L")
    put(archive, "unmarked/1")
    put(archive, "chest/1", L, BodyPartExamined="CHEST", StudyDescription="XR CHEST")
    audit(db, archive)
    return archive


def test_a_decision_records_who_when_and_why(db, mixed):
    assert statuses(db) == {
        "sure/1": "automatic",
        "described/1": "pending",
        "conflict/1": "pending",
    }
    started = datetime.now(UTC)
    sidemark.approve_proposals(mixed / "conflict/1", by="QA", reason="per request", db=db)
    (approved,) = sidemark.list_proposals(db, status="approved")
    decision = approved.decision
    assert (decision.side, decision.person, decision.reason) == (R, "QA", "per request")
    assert started <= decision.at <= datetime.now(UTC)


def test_a_filter_approves_no_conflict_and_no_rejected_image(db, mixed):
    sidemark.reject_proposals(mixed / "sure/1", by="QA", db=db)
    decided = sidemark.approve_proposals(station="ROOM 1", by="QA", reason="trusted", db=db)
    assert decided.count == 1
    assert ["is a conflict" in cause for _, cause in decided.refused] == [True]
    assert results(fix(db)) == {"described/1": "fixed"}
    assert statuses(db) == {
        "sure/1": "rejected",
        "described/1": "recorded",
        "conflict/1": "pending",
    }
    sidemark.withdraw_decisions(everything=True, by="QA", db=db)
    assert results(fix(db)) == {"sure/1": "fixed"}


def test_a_filter_takes_a_consoles_default_but_nothing_that_is_in_doubt(db, archive):
    put(archive, "default/1", L, ImageLaterality="U")
    put(archive, "recorded/1", L, ImageLaterality="R")
    put(archive, "described/1", L, ImageLaterality="U", StudyDescription="XR LEG RIGHT")
    put(archive, "described/2", series=2, StudyDescription="XR LEG RIGHT")
    corrected = put(archive, "corrected/1", L, ImageLaterality="U")
    put(archive, "corrected/2", L, series=2, ImageLaterality="U")
    rival = evidence_of(put(archive, "rival/1", StudyDescription="XR LEG RIGHT"))
    found = {name: evidence_of(archive / name) for name in contents(archive)}
    found["rival/1"] = replace(rival, reading=replace(rival.reading, suspected=(L,)))
    store(db, archive, found)
    sidemark.approve_proposals(corrected, side="R", by="QA", reason="wrong marker", db=db)

    assert sidemark.approve_proposals(station="ROOM 1", by="QA", db=db).count == 0
    decided = sidemark.approve_proposals(station="ROOM 1", by="QA", reason="default is U", db=db)
    assert (decided.count, len(decided.refused)) == (1, 5)
    assert set(statuses(db, status="approved")) == {"default/1", "corrected/1"}


def test_a_filter_takes_nothing_whose_texts_object_or_were_not_read(db, archive):
    put(archive, "objected/1", L, ReasonForStudy="pain in the right leg")
    unread = evidence_of(put(archive, "unread/1", L))
    found = {name: evidence_of(archive / name) for name in contents(archive)}
    remarks = (Remark("", Saying.UNREAD),)
    store(
        db,
        archive,
        found | {"unread/1": replace(unread, header=replace(unread.header, remarks=remarks))},
    )
    decided = sidemark.approve_proposals(everything=True, by="QA", reason="go", db=db)
    assert (decided.count, len(decided.refused)) == (0, 2)


def test_a_filter_approves_only_what_it_has_shown(db, archive):
    for study in "abc":
        put(archive, f"{study}/1", StudyDescription="XR LEG RIGHT")
    audit(db, archive)
    previews = []
    sidemark.approve_proposals(everything=True, by="QA", confirm=previews.append, db=db)
    assert sorted(previews[0].approvals) == [(str(archive / study / "1"), R) for study in "abc"]
    assert set(statuses(db).values()) == {"pending"}

    def a_colleague_rejects_one(_):
        with share_database(db) as site, site.writing() as connection:
            (found,) = find_by_name(connection, [archive / "a/1"]).values()
            decide(connection, found, Action.REJECT, by="Ann")
        return True

    decided = sidemark.approve_proposals(
        everything=True, by="QA", confirm=a_colleague_rejects_one, db=db
    )
    assert decided.refused == [(str(archive / "a/1"), "it has changed since it was shown")]
    assert statuses(db) == {"a/1": "rejected", "b/1": "approved", "c/1": "approved"}


def test_a_person_may_give_any_side_but_not_to_a_chest(db, mixed):
    names = ("unmarked/1", "chest/1", "absent/1")
    decided = sidemark.approve_proposals(*(mixed / n for n in names), side="both", by="QA", db=db)
    assert (decided.count, len(decided.refused)) == (1, 2)
    fix(db)
    assert sides(mixed)["unmarked/1"] == (None, "B")


def test_images_are_named_by_instance_or_study_uid(db, mixed):
    (sure,) = sidemark.list_proposals(db, status="automatic")
    sidemark.reject_proposals(sure.case.header.sop_instance_uid, by="QA", db=db)
    assert statuses(db)["sure/1"] == "rejected"
    sidemark.withdraw_decisions(sure.case.study_instance_uid, by="QA", db=db)
    assert statuses(db)["sure/1"] == "automatic"


def test_a_side_given_against_the_marker_is_not_overturned_by_a_filter(db, archive):
    path = put(archive, "a/1", L)
    put(archive, "a/2", L, series=2)
    audit(db, archive)
    assert sidemark.approve_proposals(path, side="R", by="QA", db=db).refused
    sidemark.approve_proposals(path, side="R", reason="wrong marker", by="QA", db=db)
    assert statuses(db) == {"a/1": "approved", "a/2": "pending"}
    fix(db)
    audit(db, archive)
    sidemark.approve_proposals(everything=True, reason="markers are right", by="QA", db=db)
    assert statuses(db)["a/1"] == "recorded"
    fix(db)
    assert sides(archive)["a/1"] == (None, "R")


@pytest.mark.parametrize("change", ["content", "evidence", "hold"])
def test_an_approval_lapses_when_what_was_seen_changes(db, archive, change):
    path = put(archive, "a/1", StudyDescription="XR LEG RIGHT")
    audit(db, archive)
    sidemark.approve_proposals(path, by="QA", db=db)
    if change == "content":
        put(archive, "a/1", StudyDescription="XR LEG RIGHT", PixelData=bytes(48 * 64))
    elif change == "evidence":
        put(archive, "a/2", L, series=2)
    else:
        sidemark.hold_station("ROOM 1", by="QA", db=db)
    audit(db, archive)
    assert statuses(db)["a/1"] == "pending"
    sidemark.approve_proposals(everything=True, by="QA", db=db)
    assert "a/1" not in fix(db)
    sidemark.approve_proposals(path, by="QA", db=db)
    assert results(fix(db)) == {"a/1": "fixed"}


def test_an_approval_outlives_audits_fixes_and_undo(db, archive):
    put(archive, "a/1", L, Laterality="")
    unmarked = put(archive, "a/2", Laterality="", StationName="ROOM 2")
    audit(db, archive)
    sidemark.approve_proposals(unmarked, by="QA", db=db)
    for step in (lambda: fix(db, station="ROOM 1"), lambda: undo(db)):
        assert len(step()) == 2
        audit(db, archive)
        assert statuses(db)["a/2"] == "approved"


def test_a_rejection_follows_the_image_to_copies_and_new_places(db, archive):
    path = put(archive, "a/1", L)
    audit(db, archive)
    sidemark.reject_proposals(path, by="QA", db=db)
    shutil.copy(path.rename(archive / "a/moved"), archive / "a/copy")
    audit(db, archive)
    assert statuses(db) == {"a/moved": "rejected", "a/copy": "rejected"}
    assert fix(db) == {}


@pytest.mark.parametrize(
    "options",
    [{"by": "QA"}, {"by": " ", "everything": True}, {"by": "QA", "everything": True, "side": "L"}],
)
def test_a_decision_needs_a_person_and_a_choice_of_images(db, options):
    with pytest.raises(SettingError):
        sidemark.approve_proposals(db=db, **options)


def test_a_sample_shows_pictures_takes_rejections_and_bounds_the_error(db, archive, open_umask):
    for study in "abcdef":
        put(archive, f"{study}/1", L, StationName="<b>ROOM</b>")
    put(archive, "g/1", StudyDescription="XR LEG RIGHT")
    audit(db, archive)
    page = db.with_name("sample.html")
    with pytest.raises(OutputError, match="inside"):
        sidemark.draw_sample(4, db=db, report=archive / "sample.html")
    sample = sidemark.draw_sample(4, db=db, report=page, workers=1)
    html = page.read_text()
    assert (sample.population, html.count("<article>"), html.count("<img")) == (6, 4, 8)
    assert ("<b>" in html, "SECRET" in html, mode(page)) == (False, False, 0o600)

    assert f"sign-off {sample.id} --db {db} " in html
    with pytest.raises(StoreError, match="no sample"):
        sidemark.sign_off_sample(2**63, by="QA", db=db)

    sidemark.reject_proposals(sample.proposals[0].path, by="QA", db=db)
    bound = sidemark.sign_off_sample(sample.id, by="QA", veto=[2], db=db)
    assert (bound.checked, bound.wrong, bound.error_rate) == (4, 2, error_bound(2, 4))
    rejected = {each.path for each in sidemark.list_proposals(db, status="rejected")}
    assert rejected == {proposal.path for proposal in sample.proposals[:2]}


@pytest.mark.parametrize(
    ("wrong", "checked", "bound"),
    [(0, 59, 1 - 0.05 ** (1 / 59)), (1, 100, 0.04656), (2, 3, 0.95 ** (1 / 3)), (5, 5, 1)],
)
def test_the_bound_is_clopper_and_pearsons(wrong, checked, bound):
    assert error_bound(wrong, checked) == pytest.approx(bound, abs=1e-5)


@pytest.mark.parametrize("side", [None, R])
def test_an_overruled_side_is_not_written_once_its_image_moves_to_another_study(db, archive, side):
    path = put(archive, "a/1", L)
    audit(db, archive)
    if side:
        sidemark.approve_proposals(path, side=side, reason="priors", by="QA", db=db)
    else:
        sidemark.reject_proposals(path, by="QA", db=db)
    put(archive, "a/1", L, StudyInstanceUID="1.2.3")
    audit(db, archive)
    assert (statuses(db), fix(db)) == ({"a/1": "pending"}, {})
    sidemark.approve_proposals(path, by="QA", db=db)
    assert results(fix(db)) == {"a/1": "fixed"}


def test_no_side_is_written_on_a_finding_that_this_release_would_not_make(db, archive, monkeypatch):
    put(archive, "a/1", L)
    put(archive, "a/2", R)
    put(archive, "b/1", L)
    with monkeypatch.context() as earlier:  # a release that judged each image by itself
        earlier.setattr(judging, "_RULES_DIGEST", b"")
        earlier.setattr(
            judging, "judge_study", lambda s, *more: [judge_study([i], *more)[0] for i in s]
        )
        audit(db, archive)
    assert set(statuses(db).values()) == {"automatic"}
    assert results(fix(db)) == {"a/1": "left_alone", "a/2": "left_alone", "b/1": "fixed"}
    audit(db, archive)
    assert statuses(db) == {"a/1": "pending", "a/2": "pending"}
