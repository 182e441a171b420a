"""What a classifier's predictions add: curves from its chances, and activation maps."""

import base64
import io
import re

import numpy as np
import pytest
from evaluation_samples import scored, write
from PIL import Image
from pytest import approx
from sklearn.metrics import roc_auc_score
from whole_image_samples import SURE_LEFT, SURE_RIGHT, model_folder

import sidemark
from sidemark import SidemarkError


def noisy(head, classes):
    random = np.random.default_rng(0)
    truths = random.choice(classes, 120)
    chances = np.array([random.dirichlet(1 + (truth == np.array(classes))) for truth in truths])
    each = [
        (
            truth,
            classes[row.argmax()],
            {},
            {"chances": {head: dict(zip(classes, row, strict=True))}},
        )
        for truth, row in zip(truths, chances, strict=True)
    ]
    return truths, chances, each


def test_the_side_curves_come_from_the_chances(tmp_path):
    truths, chances, each = noisy("side", ["L", "R", "unknown"])
    curves, sided = scored(tmp_path, *each).roc, truths != "unknown"
    lead = chances[sided, 0] - chances[sided, 1]
    assert curves["L_against_R"].auc == approx(roc_auc_score(truths[sided] == "L", lead))
    assert curves["R"].auc == approx(roc_auc_score(truths == "R", chances[:, 1]))


def test_every_class_of_another_head_gets_a_curve(tmp_path):
    classes = ["$a^$", "b", "c", "d", "e", "f"]
    truths, chances, each = noisy("ward", classes)
    result = scored(tmp_path, *each, outcome="ward", report=tmp_path / "r.html", pictures=0)
    for name, column in zip(classes, chances.T, strict=True):
        assert result.roc[name].auc == approx(roc_auc_score(truths == name, column))
    assert "f against all else" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("chances", [[0.5], {"side": 0.5}, {"side": {"L": 7}}, {"side": {"X": 1}}])
def test_bad_chances_are_refused_by_line(tmp_path, chances):
    with pytest.raises(SidemarkError, match="line 1"):
        scored(tmp_path, ("L", "L", {}, {"chances": chances}))


def test_the_sides_confidence_is_not_taken_for_another_heads(tmp_path):
    line = {"confidence": 0.0, "markers": []}
    assert scored(tmp_path, ("frontal", "lateral", {}, line), outcome="view").errors[0].score == 1


def test_a_map_lies_where_the_evidence_is_and_only_by_the_model_that_predicted(tmp_path):
    model = model_folder(tmp_path / "model", "classifier", classifier={"side": SURE_LEFT})
    pixels = np.full((400, 200), 60, np.uint8)
    pixels[50:100, 150:200] = 255
    Image.fromarray(pixels).save(tmp_path / "1.png")
    lines = [each.as_json() for each in sidemark.read_images(tmp_path / "1.png", model=model)]
    files, report = write(tmp_path, [{"file": "1.png", "marker": "L"}], lines), tmp_path / "r.html"

    sidemark.evaluate(*files, report=report, model=model, workers=1)
    [jpeg] = re.findall('image/jpeg;base64,([^"]*)', report.read_text())
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg))), int)
    warm = (picture[..., 0] - picture[..., 2]) > 35
    rows, columns = np.nonzero(warm)
    assert (rows.mean() / len(warm), columns.mean() / len(warm.T)) == approx((0.19, 0.85), abs=0.08)

    sidemark.evaluate(*files, report=report)
    assert "give the model folder" in report.read_text()
    other = model_folder(tmp_path / "other", classifier={"side": SURE_RIGHT})
    with pytest.raises(SidemarkError, match="not the model that made these predictions"):
        sidemark.evaluate(*files, report=report, model=other)
