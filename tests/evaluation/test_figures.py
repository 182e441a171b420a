import json

import numpy as np
import pytest
from evaluation_samples import counts, images, scored
from pytest import approx
from sklearn.metrics import confusion_matrix, recall_score, roc_auc_score

import sidemark

TABLE_2 = {
    "L": {"L": 1383, "R": 14, "unknown": 22},
    "R": {"L": 6, "R": 1341, "unknown": 10},
    "unknown": {"L": 3, "R": 5, "unknown": 38},
}


def test_the_papers_table_2(cli, tmp_path):
    labels, predictions = images(
        tmp_path,
        *(
            (truth.replace("unknown", "none"), side)
            for truth, row in TABLE_2.items()
            for side, count in row.items()
            for _ in range(count)
        ),
    )
    result = json.loads(
        cli("evaluate", "--labels", labels, "--predictions", predictions, "--json").stdout
    )
    assert result["confusion"] == TABLE_2
    assert [f"{x:.2%}" for x in result["per_class_accuracy"].values()] == [
        "97.46%",
        "98.82%",
        "82.61%",
    ]
    assert result["accuracy"] == 2762 / 2822
    found = {name: (b["wrong"], b["checked"]) for name, b in result["wrong_side"].items()}
    assert found == {"swapped": (20, 2744), "any": (28, 2752)}


def test_a_probability_is_scored_by_study_too_with_predictive_values(tmp_path):
    studies = [
        [("1", 0.9), ("1", 0.0)],  # it shows on one view
        [("1", 0.3), ("0", 0.1)],
        [("1", None), ("", 0.8)],
        [("0", 0.6), ("0", 0.2)],
        [("0", 0.1), ("0", 0.2)],
        [("0", 0.1), ("", 0.9)],  # not known to have none
    ]
    each = [
        (label, chance, {"study": n}, {} if chance is not None else {"error": "damaged"})
        for n, study in enumerate(studies)
        for label, chance in study
    ]
    result = scored(tmp_path, *each, outcome="fracture")
    images, highest = result.rates["yes"], result.studies["highest"].rates["yes"]
    assert counts(images.positive_predictive_value) == (1, 2)
    assert counts(images.negative_predictive_value) == (5, 7)
    assert [counts(each) for each in vars(highest).values()] == [
        (2, 3),
        (1, 2),
        (3, 5),
        (2, 3),
        (1, 2),
    ]
    assert result.studies["highest"].roc["yes"].auc == pytest.approx(5 / 6)
    assert result.studies["mean"].confusion == {
        "yes": {"yes": 1, "no": 2},
        "no": {"yes": 0, "no": 2},
    }


def test_a_class_is_scored_by_each_studys_majority_where_its_labels_agree(tmp_path):
    studies = [("aaa", "aab"), ("bb", "ab"), ("ab", "ab"), ("b", "a")]
    each = [
        (label, answer, {"study": n})
        for n, study in enumerate(studies)
        for label, answer in zip(*study, strict=True)
    ]
    result = scored(tmp_path, *each, outcome="grade")
    assert result.studies["majority"].confusion == {
        "a": {"a": 1, "b": 0, "unknown": 0},
        "b": {"a": 1, "b": 0, "unknown": 1},
    }
    assert any("leave out 1 study" in notice for notice in result.notices)


def test_a_prediction_is_scored_against_another_column(tmp_path):
    each = [("0", 0.9, {"On CT": "Yes", "age": 60}), ("1", 0.1, {"On CT": "no", "age": 70})]
    result = scored(tmp_path, *each, outcome="fracture", truth="On CT")
    assert (result.truth, result.accuracy) == ("on_ct", 1)
    with pytest.raises(sidemark.SidemarkError, match="line 2: 'age' is '60'"):
        scored(tmp_path, *each, outcome="fracture", truth="age")


def test_the_papers_table_3_for_right_studies(tmp_path):
    """Its one split study is left undecided by equal confidences."""
    studies = [("L", "LL")] * 50 + [("R", "RR")] * 46 + [("R", "RRL")] * 3 + [("R", "RL")]
    each = [
        (truth, side, {"study": n}) for n, (truth, sides) in enumerate(studies) for side in sides
    ]
    rates = scored(tmp_path, *each).studies["majority"].rates
    assert [share.value for share in vars(rates["R"]).values()] == [0.98, 1, 0.99, 1, 50 / 51]
    assert [share.value for share in vars(rates["L"]).values()] == [1] * 5


def test_unsure_other_both_and_failures(tmp_path):
    result = scored(
        tmp_path,
        ("unsure", "L"),
        ("", "L"),
        ("other", "unknown"),
        ("both", "both"),
        ("both", "L"),
        ("none", None, {}, {"error": "damaged"}),
    )
    assert result.confusion == {
        "both": {"L": 1, "both": 1, "unknown": 0, "failed": 0},
        "unknown": {"L": 0, "both": 0, "unknown": 1, "failed": 1},
    }
    assert (result.accuracy, result.failed, result.left_out.no_label) == (0.5, 1, 2)
    assert [counts(result.rates[side].sensitivity) for side in "LR"] == [(2, 2), (1, 2)]
    assert counts(result.rates["L"].specificity) == (1, 2)
    assert result.wrong_side["swapped"].upper_bound is result.roc["L_against_R"] is None
    assert (result.wrong_side["any"].wrong, result.wrong_side["any"].checked) == (1, 1)
    json.dumps(result.as_json(), allow_nan=False)


@pytest.mark.parametrize(
    ("study", "truth", "majority", "signed_mean"),
    [
        ([("L", "L", 0.4), ("L", "L", 0.4), ("L", "R", 0.99)], "L", "L", "R"),
        ([("L", "L", 0.9), ("L", "R", 0.95)], "L", "R", "R"),
        ([("L", "L", 0.9), ("L", "R", 0.9)], "L", "unknown", "unknown"),
        ([("L", "L", 0.9), ("L", "L", 0.9), ("R", "R", 0.9)], "both", "L", "L"),
        ([("none", "unknown", 0), ("R", "R", 0.9)], "R", "R", "R"),
        ([("unsure", "L", 0.99), ("R", "R", 0.9)], "R", "L", "L"),
    ],
)
def test_the_two_study_rules(tmp_path, study, truth, majority, signed_mean):
    each = [(label, side, {"study": "a"}, {"confidence": sure}) for label, side, sure in study]
    studies = scored(tmp_path, *each).studies
    assert studies["majority"].confusion[truth][majority] == 1
    assert studies["signed_mean"].confusion[truth][signed_mean] == 1


def test_study_numbers_are_each_patients_own(tmp_path):
    result = scored(tmp_path, *((side, side, {"group": side, "study": 1}) for side in "LLRR"))
    assert counts(result.studies["majority"].overall) == (2, 2)
    assert (result.patients, result.notices) == (2, [])


def test_an_audit_gives_studies_the_header_and_automatic_proposals(tmp_path):
    def audited(label, marker, verdict, study, **fields):
        return label, marker, {}, {"verdict": verdict, "study_instance_uid": study} | fields

    files = images(
        tmp_path,
        audited("L", "L", "conflict", "1", recorded="R"),
        audited("L", "unknown", "unmarked", "2", recorded="L"),
        audited("R", "R", "ok", "3", recorded="R"),
        audited("R", "L", "missing", "4", automatic=True, proposal="L"),
        audited("L", "unknown", "not_applicable", "5"),
        audited("none", "unknown", "unreadable", "6", reason="It is damaged."),
        field="marker",
    )
    result = sidemark.evaluate(*files)
    assert (counts(result.overall), result.failed) == ((2, 5), 1)
    assert result.left_out.not_applicable == ["4.png"]
    assert (result.wrong_side["automatic"].wrong, result.wrong_side["automatic"].checked) == (1, 1)
    baseline = result.baseline
    assert counts(baseline.header.overall) == counts(baseline.header_studies.overall) == (2, 3)
    assert (baseline.only_header_right, baseline.only_reader_right, baseline.not_recorded) == (
        1,
        1,
        1,
    )


def test_a_header_is_not_blamed_for_one_letter_on_two_limbs(tmp_path):
    each = [("R", "R", {"recorded_side": "B", "limbs": limbs}) for limbs in ("one", "both", "")]
    assert counts(scored(tmp_path, *each).baseline.header.overall) == (0, 1)


def test_coverage_against_error(tmp_path):
    each = [
        ("L", "L", 0.99),
        ("R", "R", 0.9),
        ("none", "R", 0.9),
        ("L", "R", 0.8),
        ("L", "unknown", 0),
    ]
    result = scored(tmp_path, *((label, side, {}, {"confidence": c}) for label, side, c in each))
    steps = [(step.threshold, step.coverage, step.error, step.swapped) for step in result.coverage]
    assert steps == [(0.99, 0.25, 0, 0), (0.9, 0.5, 1 / 3, 0), (0.8, 0.75, 0.5, 1)]
    assert [error.file for error in result.errors] == ["3.png", "2.png", "4.png"]
    assert result.roc["L_against_R"].auc == 1


def test_mean_average_precision(tmp_path):
    def found(*boxes):
        return {
            "markers": [
                {"side": s, "box": [x, 0, x + 100, 100], "confidence": c} for s, x, c in boxes
            ]
        }

    left, right = ({"boxes": f"{side} 0 0 100 100"} for side in "LR")
    detector = scored(
        tmp_path,
        ("L", "L", left, found(("L", 0, 0.9), ("L", 1, 0.8))),
        ("none", "L", {}, found(("L", 0, 0.7))),
        ("L", "L", left, found(("L", 0, 0.6))),
        ("R", "R", right, found(("R", 20, 0.9))),
        ("R", "R", {}, found(("R", 0, 0.99))),
    ).detector
    # L: a precision of 1 up to half the recall, and then of a half. R: an IoU of 2/3.
    assert detector.average_precision_50 == approx({"L": 76 / 101, "R": 1})
    assert detector.map_50_95 == approx((76 / 101 + 0.4) / 2)
    assert (detector.images, detector.without_boxes) == (4, 1)


def test_results_by_source_and_body_part(tmp_path):
    result = scored(
        tmp_path,
        ("L", "R", {"source": "a", "body_part": "Wrist"}),
        ("none", "R", {"source": "b", "body_part": "wrist"}),
        ("R", "R", {"source": "b"}, {"body_part": "hand"}),
    )
    assert list(map(counts, result.by_source["b"].values())) == [(1, 2), (1, 1), (0, 1), (1, 1)]
    assert {part: row["accuracy"].total for part, row in result.by_body_part.items()} == {
        "": 1,
        "wrist": 2,
    }


def test_a_categorical_outcome_is_scored_as_scikit_learn_does(tmp_path):
    truths, answers = np.random.default_rng(1).choice(["a", "b", "c"], (2, 200)).tolist()
    result = scored(tmp_path, *zip(map(str.upper, truths), answers, strict=True), outcome="grade")
    matrix = [list(row.values()) for row in result.confusion.values()]
    assert matrix == confusion_matrix(truths, answers).tolist()
    assert list(result.per_class_accuracy.values()) == approx(
        recall_score(truths, answers, average=None)
    )


def test_a_probability_is_scored_as_scikit_learn_does(tmp_path):
    random = np.random.default_rng(1)
    chances = random.random(200).round(2)
    truths = random.random(200) < chances
    labels = [
        random.choice(["1", "1.0", "TRUE", "yes"] if truth else ["0", "no"]) for truth in truths
    ]
    result = scored(tmp_path, *zip(labels, chances, strict=True), outcome="fracture", threshold=0.3)
    assert result.roc["yes"].auc == approx(roc_auc_score(truths, chances))
    assert result.rates["yes"].sensitivity.value == approx(recall_score(truths, chances >= 0.3))


@pytest.mark.parametrize(
    ("outcome", "right", "unscored"),
    [
        ("view", ("Frontal", "frontal"), "frontal+lateral"),
        ("limbs", ("multiple-views", "unclear"), ""),
        ("body_part", ("hand", "hand"), "other"),
    ],
)
def test_the_shipped_heads_are_labelled_as_for_training(tmp_path, outcome, right, unscored):
    assert counts(scored(tmp_path, right, (unscored, right[1]), outcome=outcome).overall) == (1, 1)


@pytest.mark.parametrize(
    ("outcome", "image", "cause"),
    [
        ("marker", ("left?", "L"), r"labels\.csv, line 2: 'marker' is 'left\?'"),
        ("marker", ("unsure", "L"), "no predicted image has a 'marker'"),
        ("marker", ("L", "X"), r"predictions\.jsonl, line 1: 'marker' is 'x'"),
        ("marker", ("L", "L", {}, {"confidence": 97}), "line 1: 'confidence'"),
        ("marker", ("L", "L", {}, {"markers": [{"side": "L"}]}), "line 1: 'markers'"),
        ("view", ("AP", "frontal"), "line 2: 'view' is 'ap'"),
        ("fracture", ("2", 0.5), "line 2: 'fracture' is '2'"),
        ("fracture", ("1", 97.5), "neither as a class nor from 0 to 1"),
        ("fracture", ("1", float("nan")), "neither as a class nor from 0 to 1"),
        ("fracture", ("1", None), "no line gives 'fracture'"),
        ("cast", ("1", "present"), "predicted in others"),
    ],
)
def test_what_cannot_be_scored_is_refused(tmp_path, outcome, image, cause):
    with pytest.raises(sidemark.SidemarkError, match=cause):
        scored(tmp_path, image, outcome=outcome)
