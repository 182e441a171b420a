import csv

import pytest
from evaluation_samples import counts, images
from pytest import approx
from typer.testing import CliRunner

import sidemark
from sidemark.cli import app

# Numbers 0 to 79 agree, and 80 to 99 do not.
IMAGES = [("L", "L")] * 80 + [("L", "R")] * 20


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    files = images(folder, *IMAGES)
    sidemark.evaluate(*files, draw_review=folder / "sheet.csv", sample=10, workers=1)
    with (folder / "sheet.csv").open(encoding="utf-8-sig") as stream:
        return files, list(csv.DictReader(stream))


def is_error(row):
    return int(row["file"].removesuffix(".png")) >= 80


def reviewed(drawn, sheet, errors=(), agreements=()):
    files, rows = drawn
    words = {True: iter(errors), False: iter(agreements)}
    lines = [f"{row['file']};{row['key']};{next(words[is_error(row)], '')}" for row in rows]
    sheet.write_text("\n".join(["File;Key;Reviewed", *lines]))
    return sidemark.evaluate(*files, review=sheet).review


def test_the_sheet_is_blind_and_is_never_overwritten(drawn):
    files, rows = drawn
    kinds = list(map(is_error, rows))
    assert (len(rows), sum(kinds)) == (20, 10)
    assert sorted(kinds) not in (kinds, kinds[::-1])
    assert not {"L", "R"} & {cell for row in rows for cell in row.values()}
    assert "Number 20" in files[0].with_name("sheet.html").read_text()
    with pytest.raises(sidemark.SidemarkError, match="may hold someone's review"):
        sidemark.evaluate(*files, draw_review=files[0].with_name("sheet.csv"))


def test_errors_alone_give_the_published_revision(drawn, tmp_path):
    review = reviewed(drawn, tmp_path / "s.csv", ["R", "r", "L", "none", "unsure"])
    assert (counts(review.errors_overturned), review.not_reviewed) == ((2, 5), 15)
    assert (review.revised_by_errors, review.revised) == (approx(0.8 + 0.2 * 0.4), None)


def test_agreements_can_lower_it(drawn, tmp_path):
    review = reviewed(drawn, tmp_path / "s.csv", "RRLLL", "LLLLLLLLRR")
    assert review.revised.accuracy == approx(0.8 * 0.8 + 0.2 * 0.4)
    assert 0.4 < review.revised.low < review.revised.accuracy < review.revised.high < 0.9


def test_the_command_and_the_report_give_the_revision(drawn, tmp_path):
    reviewed(drawn, tmp_path / "s.csv", "RRLLL", "LLLLLLLLRR")
    (labels, predictions), report = drawn[0], tmp_path / "r.html"
    call = ["evaluate", "--labels", labels, "--predictions", predictions, "--summary-only"]
    call += ["--review", tmp_path / "s.csv", "--report", report]
    said = CliRunner().invoke(app, list(map(str, call))).stdout
    assert "revised by both: 72.00%" in said
    assert "unlikely at the rate found" in said
    assert "<strong>72.00%</strong>" in report.read_text()


def test_a_sheet_for_other_predictions_or_with_a_typo_is_refused(drawn, tmp_path):
    with pytest.raises(sidemark.SidemarkError, match=r"s\.csv, line \d+: 'marker' is 'x'"):
        reviewed(drawn, tmp_path / "s.csv", "X")
    changed = images(tmp_path, ("L", "R"), *IMAGES[1:])
    with pytest.raises(sidemark.SidemarkError, match="drawn for other labels, predictions"):
        reviewed((changed, drawn[1]), tmp_path / "s.csv", "R")
