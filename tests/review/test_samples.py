"""A failed sample stops the writes that it stands for, until its cause is dealt with."""

import pytest
from in_process import InProcessWorkers
from postgres import on_both_databases
from repair_samples import audit, fix, name_of, put, statuses
from samples import L, R
from typer.testing import CliRunner

import sidemark
from sidemark.cli import app
from sidemark.errors import SettingError, StoreError


@pytest.fixture(autouse=True)
def drawing_in_this_process(monkeypatch, tmp_path):
    monkeypatch.setattr("sidemark.review.samples.Workers", InProcessWorkers)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rooms(db, archive):
    for study in "abcdef":
        room = "ROOM 1" if study in "abc" else "ROOM 2"
        put(archive, f"{study}/1", L, StationName=room, StudyDate="20240305")
    audit(db, archive)
    return archive


def automatic(db):
    """The studies with an automatic image, on which the review, the exports and `fix` agree."""
    listed = set(statuses(db, status="automatic"))
    rejected = set(statuses(db, status="rejected")) | set(statuses(db, status="approved"))
    exported = [each for each in sidemark.list_findings(db) if each.automatic]
    assert {name_of(each) for each in exported} - rejected == listed
    assert sidemark.export_findings(db).counts.automatic == len(exported)
    assert {name_of(each) for each in sidemark.plan_fix(db) if each.reason == "automatic"} == listed
    return "".join(sorted(name[0] for name in listed))


def check(db, size=60, veto=(), **filters):
    sample = sidemark.draw_sample(size, db=db, **filters)
    return sidemark.sign_off_sample(sample.id, by="QA", veto=veto, db=db)


@on_both_databases
def test_a_rejection_stops_every_automatic_write_until_it_is_explained_and_a_sample_passes(
    db, rooms
):
    sample = sidemark.draw_sample(3, db=db)
    vetoed = name_of(sample.proposals[0])[0]
    sidemark.sign_off_sample(sample.id, by="QA", veto=[1], db=db)
    put(rooms, "g/1", R)
    audit(db, rooms)
    assert (automatic(db), fix(db)) == ("", {})
    assert {each.reason.split("; ")[1] for each in sidemark.list_findings(db)} == {
        "a person must approve it, because sample 1 failed its check.",
        "a person has rejected it, so no side will be written.",
    }
    assert sidemark.approve_proposals(everything=True, by="QA", reason="go", db=db).count == 0

    lucky = check(db)
    assert (lucky.wrong, lucky.lifted, automatic(db)) == (0, (), "")
    with pytest.raises(SettingError, match="cause"):
        sidemark.explain_sample(1, by="QA", reason=" ", db=db)
    sidemark.explain_sample(1, by="QA", reason="one mislaid marker", db=db)
    assert sidemark.sign_off_sample(lucky.sample, by="QA", db=db).lifted == ()
    assert sidemark.sign_off_sample(1, by="QA", db=db).lifted == ()
    assert automatic(db) == ""

    assert check(db).lifted == (1,)
    assert automatic(db) == "abcdefg".replace(vetoed, "")
    history = [(e.state, e.person, e.note) for e in sidemark.list_samples(db)[0].history]
    assert history == [
        ("failed", "QA", ""),
        ("explained", "QA", "one mislaid marker"),
        ("lifted", "QA", "sample 3 passed"),
    ]
    sidemark.approve_proposals(rooms / vetoed / "1", side="R", by="QA", reason="priors", db=db)
    assert len(fix(db)) == 7
    with pytest.raises(StoreError, match="holds nothing back"):
        sidemark.explain_sample(1, by="QA", reason="again", db=db)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("how", ["rejected", "other side", "vetoed when gone"])
def test_any_decision_against_a_sampled_image_fails_its_sample(db, rooms, signed, how):
    first, second = (each.path for each in sidemark.draw_sample(2, db=db).proposals)
    if signed:
        sidemark.sign_off_sample(1, by="QA", db=db)
    sidemark.approve_proposals(second, by="QA", db=db)
    assert len(automatic(db)) == 5
    if how == "rejected":
        assert sidemark.reject_proposals(first, by="QA", db=db).failed_samples == [1]
    elif how == "other side":
        sidemark.approve_proposals(first, side="R", reason="priors", by="QA", db=db)
    else:
        aside = (rooms / first).rename(rooms.parent / "aside")
        audit(db, rooms)
        assert sidemark.sign_off_sample(1, by="QA", veto=[1], db=db).wrong == 1
        aside.rename(first)
        audit(db, rooms)
        assert [each.path for each in sidemark.list_proposals(db, status="rejected")] == [first]
    assert automatic(db) == ""
    assert second in {each.path for each in fix(db).values()}


def test_mistaken_rejections_are_withdrawn_explained_and_signed_off_again(db, rooms):
    check(db, veto=[1, 2])
    sidemark.withdraw_decisions(everything=True, by="QA", db=db)
    assert (sidemark.sign_off_sample(1, by="QA", db=db).wrong, automatic(db)) == (0, "")
    sidemark.explain_sample(1, by="QA", reason="numbers from another page", db=db)
    assert sidemark.sign_off_sample(1, by="QA", db=db).lifted == (1,)
    assert automatic(db) == "abcdef"
    sidemark.sign_off_sample(1, by="QA", veto=[1], db=db)
    assert automatic(db) == ""


def test_a_sample_stands_only_for_what_fits_its_filters_and_each_hold_is_its_own(db, rooms):
    check(db, veto=[1], station="ROOM 1")
    assert automatic(db) == "def"
    sidemark.explain_sample(1, by="QA", reason="marker replaced", db=db)
    assert check(db, station="ROOM 2").lifted == ()
    sidemark.reject_proposals(rooms / "d/1", by="QA", db=db)
    assert check(db).lifted == (1,)
    assert len(still := automatic(db)) == 2
    assert set(still) < set("abc")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 4}, "fewer than 5"),
        ({"station": "ROOM 2"}, "filters"),
        ({"since": "1990-01-01"}, "filters"),
        ({"until": "2990-01-01"}, "filters"),
        ({"body_part": "leg"}, "filters"),
        ({}, "sample 2, which was drawn before it"),
    ],
)
def test_a_smaller_narrower_or_redrawn_sample_lifts_no_hold(db, rooms, options, cause):
    check(db, size=2, veto=[1])
    sidemark.explain_sample(1, by="QA", reason="marker replaced", db=db)
    if not options:
        sidemark.draw_sample(60, db=db)
    ((number, why),) = check(db, **options).not_lifted
    assert (number, cause in why, automatic(db)) == (1, True, "")


def test_the_commands_say_what_is_held_back_and_what_to_do_next(db, rooms):
    def run(words):
        done = CliRunner().invoke(app, words)
        assert done.exit_code == 0, done.output
        return done.stdout

    run("review --sample 2 --station 'ROOM 1'")
    failed = "Sample 1 failed, with 1 of 2 wrong. Nothing that fits --station=ROOM 1 is automatic"
    for words in (
        "review sign-off 1 --by QA --veto 2",
        "review sign-off 1 --by QA --reject 2",
        "fix --apply --in-place",
        "review",
    ):
        assert failed in (said := run(words))
        assert "sidemark review explain 1 --by" in said
    assert "cannot lift the hold of sample 1, because that failure" in run("review --sample 9")
    said = run("review explain 1 --by QA --reason 'marker replaced'")
    run(said.split("sign it off: sidemark ")[1])
    assert "The hold of sample 1 is lifted" in run("review sign-off 3 --by QA")
    assert "explained by QA: marker replaced" in run("review samples")
    assert "2 files changed" in run("fix --apply --in-place")
