"""Which rows are scored, and which tables are refused."""

import pytest
from evaluation_samples import counts, images, scored, write
from typer.testing import CliRunner

import sidemark
from sidemark import SidemarkError
from sidemark.cli import app
from sidemark.training.labels import read_labels

MIXED = [
    ("L", "L", {"source": "A", "hardware": "0.0", "group": "Doe"}),
    ("L", "R", {"source": "A", "hardware": "1"}),
    ("R", "R", {"source": "b", "hardware": "0"}),
    ("R", "L", {"source": "c", "hardware": ""}),
]


@pytest.mark.parametrize(
    ("where", "right_of"),
    [
        ({"hardware": 0}, (2, 2)),
        ({"Source": "a", "hardware": "1"}, (0, 1)),
        ({"source": ["a", "b"]}, (2, 3)),
        ({"hardware": ""}, (0, 1)),
    ],
)
def test_a_row_needs_one_of_the_values_in_every_column(tmp_path, where, right_of):
    result = scored(tmp_path, *MIXED, where=where)
    assert (counts(result.overall), result.left_out.filtered) == (right_of, 4 - right_of[1])


@pytest.mark.parametrize(
    ("where", "cause"), [({"ward": "1"}, "no column 'ward'"), ({"source": "d"}, "no row has")]
)
def test_a_filter_that_chooses_nothing_is_refused(tmp_path, where, cause):
    with pytest.raises(SidemarkError, match=cause):
        scored(tmp_path, *MIXED, where=where)


def test_the_option_repeats(tmp_path):
    labels, predictions = images(tmp_path, *MIXED)
    call = ["evaluate", "--labels", str(labels), "--predictions", str(predictions), "--where"]
    done = CliRunner().invoke(app, [*call, "source=a", "--where", "source=b"])
    assert "on 3 images where source is a or b," in done.stdout
    assert CliRunner().invoke(app, [*call, "source"]).exit_code == 2


def test_a_summary_does_not_quote_the_filter(tmp_path):
    scored(tmp_path, *MIXED, where={"group": "Doe"}, report=tmp_path / "r.html", summary_only=True)
    assert "where group had chosen values." in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("lines", [[], [{"path": "gone.png", "error": "No such file"}]])
def test_a_missing_image_is_refused_by_name(tmp_path, lines):
    rows = [{"file": name, "marker": "L"} for name in ("read.png", "unread.png", "gone.png")]
    files = write(tmp_path, rows, [{"path": "read.png", "side": "L"}, *lines])
    for name in ("read.png", "unread.png"):
        (tmp_path / name).touch()
    with pytest.raises(SidemarkError, match=r"neither there nor read: gone\.png;"):
        sidemark.evaluate(*files)
    assert sidemark.evaluate(*files, skip_missing=True).overall.count == 1


def test_a_patient_in_two_splits_that_are_not_scored_is_refused_too(tmp_path):
    each = [("L", "L", {"split": split, "group": "p7"}) for split in ("train", "validation")]
    with pytest.raises(SidemarkError, match="the patient 'p7' is in both train"):
        scored(tmp_path, *each, ("L", "L", {"split": "test"}))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.png,train,p7,\nb.png,test,P7,", "patient 'P7'"),
        ("a.png,train,007,\nb.png,test,7.0,", "patient '7.0'"),
        ("a.png,train,7,Site\nb.png,test,7,site", "patient '7'"),
        ("x/a.png,train,1,\n./x\\a.png,test,2,", "image '.+a.png'"),
    ],
)
def test_another_spelling_does_not_hide_a_leak_from_training(tmp_path, rows, cause):
    (table := tmp_path / "labels.csv").write_text(f"file,split,group,source\n{rows}")
    with pytest.raises(SidemarkError, match=f"the {cause} is in both train"):
        read_labels(table)


def test_one_id_under_two_sources_is_two_patients_with_a_notice(tmp_path):
    each = [("L", "L", {"split": name, "source": name, "group": "7"}) for name in ("train", "test")]
    assert "1 patient ID can be found in two splits" in scored(tmp_path, *each).notices[0]


def test_labels_that_nobody_gave_are_pointed_out_and_do_not_prove_the_header(tmp_path):
    each = [
        ("L", "L", {"recorded_side": side, "marker_from": origin, "group": origin})
        for side, origin in (("L", "header"), ("R", "review"), ("", "proposal"))
    ]
    result = scored(tmp_path, *each)
    assert result.baseline is None
    checked = scored(tmp_path, *each, where={"marker_from": "review"})
    assert counts(checked.baseline.header.overall) == (0, 1)
    assert [notice[:26] for notice in result.notices] == [
        "Nobody has checked 1 label",
        "On 1 image, the label or t",
    ]


def test_an_open_quotation_mark_does_not_swallow_the_rows_below(tmp_path):
    (table := tmp_path / "labels.csv").write_text('file,marker,note\na.png,L,"faint\nb.png,R,\n')
    with pytest.raises(SidemarkError, match=r"line 2: .* stray quotation mark"):
        read_labels(table)
