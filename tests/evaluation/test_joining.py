"""Every prediction meets its own label, or none."""

import pytest
from evaluation_samples import counts, scored, write

import sidemark
from sidemark import SidemarkError


@pytest.fixture
def join(tmp_path, monkeypatch):
    """With the table in `data`, below the working folder."""
    monkeypatch.chdir(tmp_path)

    def join(labels, answers, **options):
        rows = [{"file": f.format(tmp_path), "marker": marker} for f, marker in labels]
        lines = [{"path": path.format(tmp_path), "side": side} for path, side in answers]
        return sidemark.evaluate(*write(tmp_path / "data", rows, lines), **options)

    return join


@pytest.mark.parametrize(
    ("labelled", "predicted"),
    [
        ("", ""),
        ("", "data/"),
        ("", "./data//x/../"),
        ("", "{}/data/"),
        ("{}/data/", "data/"),
        ("{}/data/", ""),
        ("", "data\\"),
        (".\\", "link/"),
        ("images/", "{}/images/"),
        ("", "D:\\export\\"),
        ("D:\\export\\", "D:/export/"),
        ("D:\\export\\", ""),
        ("é/", "e\u0301/"),
    ],
)
def test_paths_in_any_form_with_equal_names_in_different_folders(
    join, tmp_path, labelled, predicted
):
    (tmp_path / "link").symlink_to("data")
    images = [("1.png", "both"), ("a/1.png", "L"), ("b\\1.png", "R")]
    result = join(
        [(labelled + name, side) for name, side in images],
        [(predicted + name, side) for name, side in reversed(images)],
    )
    assert counts(result.overall) == (3, 3)


def test_bare_names_find_their_folders_if_they_are_unique(join):
    labels = [("1.png", "L"), ("2.png", "R")]
    assert counts(join(labels, [("/x/a/1.png", "L"), ("/x/b/2.png", "R")]).overall) == (2, 2)
    with pytest.raises(SidemarkError, match="fits the predictions for both"):
        join(labels, [("/x/a/1.png", "L"), ("/x/b/1.png", "R"), ("/x/b/2.png", "R")])


def test_a_path_that_fits_two_rows_is_refused(join):
    with pytest.raises(SidemarkError, match="fits the labels of both"):
        join([("a/1.png", "L"), ("b/1.png", "R")], [("1.png", "L")])
    with pytest.raises(SidemarkError, match="fits the labels of both"):
        join([("1.png", "L"), ("data/1.png", "R")], [("data/1.png", "L")])


def test_a_namesake_does_not_stand_in_for_a_missing_prediction(join, tmp_path):
    answers = [("data/1.png", "L"), ("other/2.png", "R")]
    result = join([("1.png", "L"), ("2.png", "R")], answers, skip_missing=True)
    assert (result.left_out.no_prediction, result.left_out.other_predictions) == (["2.png"], 1)
    assert "the accuracy is 50.0%" in result.notices[0]

    (tmp_path / "other").mkdir()
    for folder in ("data", "other"):
        (tmp_path / folder / "2.png").write_text(folder)
    with pytest.raises(SidemarkError, match="different images"):
        join([("2.png", "R")], [("other/2.png", "R")])


def test_no_match_shows_a_path_of_each(join):
    with pytest.raises(SidemarkError, match=r"none of the 1 paths.*b/1\.png.*a/1\.png"):
        join([("a/1.png", "L")], [("b/1.png", "L")])


def test_an_audits_location_tells_two_folders_apart(tmp_path):
    lines = [{"path": "IM1", "location": str(tmp_path / s / "IM1"), "marker": s} for s in "LR"]
    rows = [{"file": f"{side}/IM1", "marker": side} for side in "RL"]
    assert counts(sidemark.evaluate(*write(tmp_path, rows, lines)).overall) == (2, 2)


def test_repeats_count_once_and_contradictions_are_refused(join):
    twice, at_odds = ([("1.png", "L"), ("./1.png", side)] for side in "LR")
    result = join(twice, twice)
    assert (result.images, result.left_out.repeated_rows, result.left_out.other_predictions) == (
        1,
        1,
        1,
    )
    with pytest.raises(SidemarkError, match=r"lines 2 and 3: \./1\.png is labelled twice"):
        join(at_odds, twice)
    with pytest.raises(SidemarkError, match=r"lines 1 and 2: 1\.png is predicted twice"):
        join(twice, at_odds)


@pytest.mark.parametrize("order", [1, -1])
def test_a_second_try_replaces_a_failure(tmp_path, order):
    lines = [{"path": "1", "error": "busy"}, {"path": "1", "side": "L"}][::order]
    assert sidemark.evaluate(*write(tmp_path, [{"file": "1", "marker": "L"}], lines)).accuracy == 1


def test_only_held_out_splits_are_scored_unless_others_are_named(tmp_path):
    each = [("L", "L", {"split": split}) for split in ("train", "validation", "test", "external")]
    result = scored(tmp_path, *each)
    assert (result.images, result.splits, result.left_out.other_splits) == (
        2,
        ["test", "external"],
        2,
    )
    assert "has seen: train" in scored(tmp_path, *each, splits=["train"]).notices[0]
    with pytest.raises(SidemarkError, match="name another with --split"):
        scored(tmp_path, *each[:2])
    with pytest.raises(SidemarkError, match="no column 'split'"):
        scored(tmp_path, ("L", "L"), splits=["test"])


@pytest.mark.parametrize("column", ["group", "Patient ID", "study_instance_uid"])
def test_a_patient_in_two_splits_is_refused_by_name(tmp_path, column):
    each = [("L", "L", {"split": split, column: "p7"}) for split in ("train", "test")]
    with pytest.raises(
        SidemarkError, match=r"'p7' is in both train \(0\.png\) and test \(1\.png\)"
    ):
        scored(tmp_path, *each)
    each[0][2]["source"] = "another hospital"
    assert scored(tmp_path, *each).images == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1.png: L (confidence 0.999)", "line 1: not a JSON object"),
        (b'{"path": "1", "side": "L"}\n\n{"path": "2", "si', "line 3: not a JSON object"),
        (b"[" * 100_000, "line 1: not a JSON object"),
        (b"x" * 2_000_000, "line 1: longer than"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b"", "none of the 0 paths"),
    ],
    ids=range(6),
)
def test_a_bad_file_of_predictions_is_refused(tmp_path, content, cause):
    labels, predictions = write(tmp_path, [{"file": "1", "marker": "L"}], [])
    predictions.write_bytes(content)
    with pytest.raises(SidemarkError, match=cause):
        sidemark.evaluate(labels, predictions)


def test_identifiers_as_spreadsheets_save_them(tmp_path):
    names = ("7", "\uff17", "N/A", "N/A", "#REF!", "#REF!")
    assert scored(tmp_path, *(("L", "L", {"group": name}) for name in names)).patients == 5
    with pytest.raises(SidemarkError, match=r"line 2: 'accession_number' is '1\.23E\+15', rounded"):
        scored(tmp_path, ("L", "L", {"accession_number": "1.23E+15"}))
