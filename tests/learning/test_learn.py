"""What `learn` adopts and refuses, on sites with made-up marks."""

import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from postgres import on_both_databases
from samples import L, R, limb, store

import sidemark
from sidemark.audit.self_test import self_test_lines
from sidemark.errors import StoreError
from sidemark.laterality.evidence import FileEvidence
from sidemark.laterality.marks import Features, Mark, Thresholds, markers_among
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Anatomy, Doubt, Limbs

THRESHOLDS = Thresholds(0.8, 0.95)
SHAPES = {
    name: np.random.default_rng(seed).uniform(0, 12, 64) * (np.arange(64) % 5 == seed)
    for seed, name in enumerate([L, R, "logo", "bone"])
}
KNEE, HAND = (Anatomy(part, Limbs.ONE, "frontal", True) for part in ("knee", "hand"))


class Hospital:
    """Left and right studies come in turn, and each second pair records its side."""

    alphabet = Alphabet.L_R

    def __init__(self, db, archive):
        self.db, self.archive, self.rng = db, archive, np.random.default_rng(0)
        self.found, self.truth = {}, {}

    def mark(self, shape, letter="L", odds=-6.0, **more):
        features = (SHAPES[shape] + self.rng.uniform(0, 3, 64)).astype(np.int8).tobytes()
        left = 100 * list(SHAPES).index(shape)
        logits = dict.fromkeys("LRDE", -9.0) | {letter: odds}
        return Mark((left, 0, left + 30, 30), logits, features=features, **more)

    def plain(self, side):
        return [self.mark(side, side, 7.0)]

    def unread(self, side):
        return [self.mark(side, "L", self.rng.normal(-3)), self.mark("bone", passed_over=True)]

    def add(self, side, marks, rightness=0.0, anatomy=HAND, **header):
        name = str(len(self.found))
        read = [(each, each.odds([self.alphabet])) for each in marks if not each.passed_over]
        markers, suspected = markers_among(read, THRESHOLDS)
        image = limb(*markers, anatomy=anatomy, study=name, **header)
        image = replace(image, reading=replace(image.reading, suspected=tuple(suspected)))
        features = Features("model", self.alphabet, THRESHOLDS, tuple(marks), rightness)
        self.found[name], self.truth[name] = FileEvidence(image, features=features), side
        return name

    def add_studies(self, count, marks, recorded=lambda side, _: side, bones=0.0, **more):
        for number in range(count):
            side = (L, R)[number % 2]
            its = recorded(side, number) if number % 4 < 2 else ()
            self.add(side, marks(side), bones * (1 if side is R else -1), recorded=its, **more)

    def audit(self):
        store(self.db, self.archive, self.found)

    def learn(self):
        self.audit()
        result = sidemark.learn(self.db)
        for name, finding in self.findings().items():
            assert not finding.automatic or finding.proposal == self.truth[name]
        return result

    def findings(self):
        return {each.location.name: each for each in sidemark.list_findings(self.db)}


@pytest.fixture
def site(db, archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sidemark.learning.page._fetched", lambda *_: ())  # it has no files
    return Hospital(db, archive)


def adopted(result):
    return [each.subject for each in result.lessons if each.adopted]


@on_both_databases
def test_an_unread_convention_is_learnt_and_can_be_taken_back(site):
    site.add_studies(120, site.unread)
    unmarked = site.add(R, [site.mark("bone", "L", -1.0)])
    result = site.learn()
    assert (adopted(result), result.version, result.automatic_before) == (["Markers"], 1, 0)
    assert result.automatic_after >= 57
    assert site.findings()[unmarked].marker == "unknown"
    assert sidemark.self_test(site.db).overall.agreeing >= 57
    assert not sidemark.learn(site.db).changed

    later = site.add(R, site.unread(R))
    site.audit()
    assert site.findings()[later].automatic

    shown = sidemark.restore_profile(0, by="A", db=site.db)
    assert [each.person for each in shown.versions] == [None, "A"]
    assert not any(each.automatic for each in site.findings().values())
    sidemark.restore_profile(1, by="A", db=site.db)
    assert site.findings()[later].automatic
    with pytest.raises(StoreError, match="no version 9"):
        sidemark.restore_profile(9, by="A", db=site.db)


def test_no_image_is_read_by_weights_that_saw_its_own_header(site):
    """Marks of pure noise can be fitted perfectly, but predict nothing in another study."""

    def noise(_):
        features = site.rng.integers(-15, 15, 512, np.int8).tobytes()
        return [replace(site.mark("bone", "L", -1.0), features=features)]

    site.add_studies(120, noise)
    assert not site.learn().changed


def test_the_alphabet_is_learnt(site):
    site.add_studies(40, lambda side: [site.mark(side, {L: "E", R: "D"}[side], 7.0)])
    wrong = site.add(R, site.plain(R), recorded=L, station="ROOM2")
    site.add(R, [site.mark(R, "D", 7.0), site.mark("bone", "L", 0.5)])
    result = site.learn()
    assert (adopted(result), result.automatic_after) == (["Alphabet"], 21)
    assert site.findings()[wrong].verdict == "conflict"
    assert "D/E" in result.lessons[0].outcome


def test_an_alphabet_is_learnt_though_the_audits_shares_a_letter_with_it(site):
    site.alphabet = Alphabet.D_G
    site.add_studies(40, lambda side: [site.mark(side, {L: "E", R: "D"}[side], 7.0)])
    assert "D/E" in site.learn().lessons[0].outcome


def test_a_mark_that_means_nothing_is_learnt(site):
    site.add_studies(120, lambda side: [*site.plain(side), site.mark("logo", "R", 2.0)])
    result = site.learn()
    assert (result.automatic_before, result.automatic_after) == (0, 60)


@pytest.mark.parametrize(
    ("doubt", "subject"),
    [
        ({"may_be_initial": True}, "Staff codes"),
        ({"doubt": Doubt.IN_CORNER}, "Letters in a corner"),
    ],
)
def test_a_doubt_is_lifted_only_where_such_letters_name_the_side(site, doubt, subject):
    site.add_studies(40, lambda side: [site.mark(side, side, 7.0, **doubt)])
    assert subject in adopted(site.learn())

    site = Hospital(site.db.with_name("other.db"), site.archive)
    site.add_studies(40, lambda _: [site.mark("logo", "L", 7.0, **doubt)])
    result = site.learn()
    assert (subject in adopted(result), result.automatic_after) == (False, 0)


def test_too_little_data_says_how_much_more_is_needed(site):
    for _ in range(6):
        site.add(L, site.unread(L), recorded=L)
    site.add(R, site.unread(R), recorded=R)
    result = site.learn()
    assert "7 studies have a side" in result.shortage
    assert "It needs 8 more, with at least 3 right" in result.shortage
    assert (result.version, result.report) == (0, None)


def test_decisions_teach_where_no_header_does_and_stay_in_force(site):
    site.add_studies(80, site.unread, recorded=lambda *_: ())
    assert site.learn().shortage
    for name in list(site.found)[:50]:
        path = site.archive / name
        sidemark.approve_proposals(path, side=site.truth[name], by="A", reason="seen", db=site.db)
    assert adopted(sidemark.learn(site.db)) == ["Markers"]
    statuses = [each.status for each in site.findings().values()]
    assert statuses.count("approved") == 50 and statuses.count("automatic") >= 27


@pytest.mark.parametrize(
    "recorded",
    [lambda side, number: side.other if number % 20 == 0 else side, lambda *_: L],
    ids=["one in ten wrong", "all left"],
)
def test_wrong_headers_cause_no_wrong_write(site, recorded):
    site.add_studies(200, site.unread, recorded)
    for side in (L, R) * 5:
        site.add(side, [site.mark("bone")])
    site.learn()
    assert all(site.findings()[str(name)].marker == "unknown" for name in range(200, 210))


def test_a_one_sided_rooms_logo_teaches_no_side(site):
    site.add_studies(80, site.unread)
    for _ in range(13):
        site.add(L, [site.mark("logo", "L", -1.0)], recorded=L, station="LEFTS")
    rights = [site.add(R, [site.mark("logo", "L", -1.0)], station=at) for at in ("LEFTS", "NEW")]
    assert adopted(site.learn()) == ["Markers"]
    assert [site.findings()[name].marker for name in rights] == ["unknown"] * 2


def test_a_hold_that_came_from_misreading_is_lifted(site):
    site.add_studies(120, lambda side: [site.mark(side, "L", 4.0 if side is L else -4.0)])
    result = site.learn()
    assert (result.lifted, result.automatic_after) == (("ROOM1",), 60)


def test_trusted_bones_flag_a_wrong_marker_that_the_header_agrees_with(site):
    site.add_studies(60, site.plain, bones=5.0, anatomy=KNEE)
    wrong = site.add(R, site.plain(L), 5.0, KNEE, recorded=L)
    elsewhere = site.add(R, site.plain(L), 5.0, KNEE, recorded=L, station="NEW")
    assert adopted(site.learn()) == ["Side from anatomy"]
    assert [site.findings()[name].verdict for name in (wrong, elsewhere)] == ["conflict", "ok"]


def test_bones_stand_in_for_a_marker_only_above_their_worst_error(site):
    site.add_studies(60, site.plain, bones=6.0, anatomy=KNEE)
    site.add(L, site.plain(L), 4.0, KNEE)
    plain, faint = (site.add(R, [], odds, KNEE, described=R) for odds in (6.0, 4.0))
    comparison = site.add(L, [], -6.0, KNEE, described=R)
    site.learn()
    found = site.findings()
    assert [found[name].route for name in (plain, faint)] == ["unmarked_view", None]
    assert found[comparison].verdict == "conflict"


def test_each_station_may_hang_a_view_its_own_way(site):
    unsure = {}
    for station, bones in (("USUAL", 5.0), ("MIRRORED", -5.0), ("MIXED", 5.0), ("MIXED", -5.0)):
        site.add_studies(16, site.plain, bones=bones, station=station)
        unsure[station] = site.add(R, [site.mark("logo", "R", 2.0)], bones, station=station)
    site.learn()
    found = site.findings()
    assert [found[name].route for name in unsure.values()] == [*["confirmed_marker"] * 2, None]
    assert not any(each.verdict == "conflict" for each in found.values())


def test_bones_stop_objecting_where_people_find_them_wrong(site):
    site.add_studies(60, site.plain, bones=5.0, anatomy=KNEE)
    flipped = [site.add(L, site.plain(L), 4.0, KNEE, recorded=L) for _ in range(5)]
    site.learn()
    assert {site.findings()[name].verdict for name in flipped} == {"conflict"}
    paths = [site.archive / name for name in flipped[:3]]
    sidemark.approve_proposals(*paths, side=L, by="A", reason="only flipped", db=site.db)
    sidemark.learn(site.db)
    assert {site.findings()[name].verdict for name in flipped} == {"ok"}


def test_a_code_is_learnt_unless_its_room_is_one_sided(site):
    for side in (L, R) * 20:
        site.add(side, site.plain(side), recorded=side, phrases=(f"Procedure Code:{side}", "A:all"))
    for _ in range(30):
        site.add(L, site.plain(L), recorded=L, phrases=("Protocol Name:room",), station="LEFTS")
    against = site.add(R, site.plain(R), phrases=("Procedure Code:L",))
    innocent = site.add(R, site.plain(R), phrases=("Protocol Name:room", "A:all"))
    assert adopted(site.learn()) == ["Codes and descriptions"]
    assert "Procedure Code, as learnt here, says left" in site.findings()[against].reason
    assert site.findings()[innocent].automatic


@pytest.mark.parametrize(
    ("rule", "header"),
    [
        ("default-unpaired", {"recorded": "unpaired"}),
        ("no-body-part", {"body_part": None, "paired": None}),
    ],
)
def test_a_rule_is_proposed_and_waits_for_a_person(site, rule, header):
    for side in (L, R) * 4:
        site.add(side, site.plain(side), **header)
    result = site.learn()
    assert [(each.rule, each.station) for each in result.proposed] == [(rule, "ROOM1")]
    assert result.automatic_after == 0
    shown = sidemark.set_rule(rule, "ROOM1", on=True, by="A", db=site.db)
    assert (shown.rules, shown.proposed) == (((rule, "ROOM1"),), [])
    assert site.learn().automatic_after == 8
    sidemark.set_rule(rule, "ROOM1", on=False, by="A", db=site.db)
    assert not any(each.automatic for each in site.findings().values())


def test_weights_are_not_used_on_another_models_features(site):
    site.add_studies(80, site.unread)
    assert site.learn().automatic_after
    for name, each in site.found.items():
        site.found[name] = replace(each, features=replace(each.features, model="another"))
    with sqlite3.connect(site.db) as connection:
        connection.execute("UPDATE files SET examined_with = NULL")
    site.audit()
    assert not any(each.automatic for each in site.findings().values())


def test_a_stop_after_adopting_is_made_good_by_the_next_command(site, monkeypatch, tmp_path):
    site.add_studies(80, site.unread)
    site.audit()

    def stop(*_):
        raise KeyboardInterrupt

    for name, versions in (("staleness.mark_for_profile", 0), ("staleness.unmark_stale", 1)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(f"sidemark.store.{name}", stop)
            sidemark.learn(site.db)
        assert len(sidemark.show_profile(site.db).versions) == versions
    sidemark.write_committee_page(tmp_path / "committee.html", site.db)
    assert sum(each.automatic for each in site.findings().values()) >= 35


@pytest.mark.parametrize("marks", ["plain", "unread"])
def test_a_logo_on_every_recorded_left_teaches_no_side_though_no_room_is_named(site, marks):
    """It is on more of the lefts than their marker is, so it would explain them better."""
    logo = replace(site.mark("logo", "L", 0.5), box=(900, 900, 930, 930))

    def with_logo(side):
        found = getattr(site, marks)(side) if site.rng.random() > 0.2 else [site.mark("bone")]
        places = [(x, y, x + 30, y + 30) for x, y in site.rng.integers(0, 800, (2, 2)).tolist()]
        found = [replace(each, box=box) for each, box in zip(found, places, strict=False)]
        return found + [logo] * (side is L)

    site.add_studies(200, with_logo, station="")
    right = site.add(R, [logo], station="")
    assert site.learn().automatic_after >= 70
    assert site.findings()[right].marker == "unknown"


def test_a_letter_in_a_logo_is_no_alphabet(site):
    def marks(side):
        logo = replace(site.mark("logo"), logits=dict.fromkeys("LRD", -9.0) | {"S": 7.0})
        return [site.mark("bone"), *[logo] * (side is L)]

    site.add_studies(60, marks)
    assert "Alphabet" not in adopted(site.learn())


def test_a_room_that_writes_l_and_r_is_not_read_in_the_other_alphabet(site):
    site.add_studies(40, lambda side: [site.mark(side, {L: "E", R: "D"}[side], 7.0)])
    site.add_studies(40, site.plain, station="ENGLISH")
    erect = site.add(R, [site.mark("logo", "E", 7.0)], station="ENGLISH")
    result = site.learn()
    assert "D/E, except at 1 station" in result.lessons[0].outcome
    assert (result.automatic_after, site.findings()[erect].marker) == (40, "unknown")


def test_a_layer_makes_no_marker_of_a_word_that_it_never_saw(site):
    site.add_studies(120, site.unread)
    assert adopted(site.learn()) == ["Markers"]
    word = site.mark("bone", "L", 12.0, passed_over=True, may_be_initial=True)
    lateral = site.add(R, [replace(word, features=bytes(64))], described=L)
    site.audit()
    assert not site.findings()[lateral].automatic


@pytest.mark.parametrize(
    ("fault", "lifted"),
    [(None, True), ("fixed letter", False), ("console default", False)],
)
def test_a_room_that_really_takes_mostly_lefts_comes_off_hold(site, fault, lifted):
    for number in range(100):
        read = R if number % 10 == 0 else L
        side = R if fault and number % 10 < 4 else read
        marks = [site.mark(read, read, 7.0, typed=fault == "console default")]
        recorded = read if fault == "console default" else side
        site.add(side, marks, recorded=recorded if number % 20 < 10 else ())
    result = site.learn()
    assert (result.automatic_before, result.automatic_after) == (0, 50 * lifted)
    assert result.lifted == ("ROOM1",) * lifted
    sidemark.restore_profile(0, by="A", db=site.db)
    assert not any(each.automatic for each in site.findings().values())


def test_a_hold_stays_where_a_fixed_letter_stands_beside_the_markers(site):
    def marks(side):
        own = replace(site.mark(side, {L: "E", R: "D"}[side], 7.0), features=b"")
        return [own, *[fixed] * (len(site.found) % 8 < 4)]

    fixed = replace(site.mark("logo", "L", 7.0), features=b"")  # so that no layer can dismiss it
    site.add_studies(120, marks)
    unmarked = site.add(R, [fixed])
    assert site.learn().lifted == ()
    assert not site.findings()[unmarked].automatic


def test_an_approval_outlasts_learning_and_restoring_unless_the_image_now_goes_against_it(site):
    site.add_studies(80, site.unread)
    kept = [
        site.add(R, site.unread(R), recorded=L),
        site.add(R, [site.mark("bone")], body_part=None, paired=None),
        site.add(R, site.unread(R), recorded="unpaired"),
    ]
    mistaken = site.add(L, site.unread(L))
    site.audit()
    paths = [site.archive / name for name in (*kept, mistaken)]
    sidemark.approve_proposals(*paths[:3], side=R, by="A", reason="seen", db=site.db)
    assert adopted(sidemark.learn(site.db)) == ["Markers"]
    assert {site.findings()[name].status for name in kept} == {"approved"}

    sidemark.approve_proposals(*paths[:3], side=R, by="A", reason="seen again", db=site.db)
    sidemark.restore_profile(0, by="A", db=site.db)
    assert {site.findings()[name].status for name in kept} == {"approved"}

    sidemark.approve_proposals(paths[3], side=R, by="A", reason="a slip", db=site.db)
    sidemark.restore_profile(1, by="A", db=site.db)
    assert site.findings()[mistaken].status == "pending"


def test_an_audit_that_kept_no_features_is_named_as_the_cause(site):
    site.add_studies(40, site.plain)
    site.found = {name: replace(each, features=None) for name, each in site.found.items()}
    assert site.learn().unread == 20


@on_both_databases
def test_the_self_test_says_how_many_automatic_images_it_does_not_cover(site):
    site.add_studies(40, site.plain)
    site.add_studies(6, site.plain, recorded=lambda *_: (), station="NEVER")
    site.audit()
    test = sidemark.self_test(site.db)
    assert test.untested == 6
    assert "does not cover 6 automatic images" in " ".join(self_test_lines(test))
