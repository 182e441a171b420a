"""What a report says of a fracture and of the side. A model wrote and labelled the phrases."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidemark.dataset.reports.labels import Answer, Says, read_reports

PHRASES = [
    (line[0].strip("?"), line[2:].replace("\\n", "\n"))
    for line in Path(__file__).with_name("report_phrases.txt").read_text("utf-8").splitlines()
]


def label(*texts):
    return read_reports(texts).answer.label


def test_negation_hedging_age_and_the_question_are_understood_in_five_languages():
    assert [(text, label(text)) for wanted, text in PHRASES if label(text) != wanted] == []


@pytest.mark.parametrize(
    "retyped",
    [
        str.upper,
        str.lower,
        lambda text: text.replace(" ", "  ").replace("\n", "\r\n"),
        lambda text: f"Patient: [NAME], [NUMBER]\n{text}\nSigned: [NAME], 2014-11-02 [TIME]",
    ],
)
def test_no_way_of_typing_gives_the_opposite_label(retyped):
    given = [(text, wanted, label(retyped(text))) for wanted, text in PHRASES if wanted]
    assert [text for text, wanted, got in given if got not in (wanted, "")] == []
    assert sum(not got for *_, got in given) < 0.03 * len(given)


@pytest.mark.parametrize(
    ("text", "says", "sentence"),
    [
        ("Query fracture. Swelling. Torus fracture. No effusion.", "fracture", "Torus fracture."),
        ("Findings: A fracture.\nImpression: Colles fracture.", "fracture", "Colles fracture."),
        ("Fraktur? Keine Fraktur. Arthrose.", "no-fracture", "Keine Fraktur."),
        ("Arthrose. Fracture ancienne.", "old-fracture", "Fracture ancienne."),
        ("Platta. Frakturen är läkt.", "healed-fracture", "Frakturen är läkt."),
        ("Derrame. Posible fractura.", "hedged", "Posible fractura."),
        ("Wrist fracture. No fracture.", "conflicting", "Wrist fracture. … No fracture."),
        ("Indication: fracture.\nMild arthritis.", "not-stated", ""),
        ("", "not-stated", ""),
    ],
)
def test_the_deciding_sentence_is_kept(text, says, sentence):
    assert read_reports([text]).answer == Answer(Says(says), sentence)


def test_an_addendum_overrules_its_report_and_a_second_report_does_not():
    assert label("No fracture.", "Addendum: There is a scaphoid fracture.") == "1"
    assert label("Scaphoid fracture.", "Nachtrag 2014-11-02: Keine Fraktur.") == "0"
    assert label("Radius fracture.", "Addendum: No scaphoid fracture.") == "1"
    assert label("No fracture.", "Addendum: Discussed with [NAME].") == "0"
    assert label("No fracture.", "Scaphoid fracture.") == ""


@pytest.mark.parametrize(
    ("text", "side"),
    [
        ("XR WRIST LT. No fracture.", "L"),
        ("Fx dist rad R.", "R"),
        ("History: old injury of the left hip.\nFindings: Right wrist is normal.", "R"),
        ("History: left wrist pain.\nNo fracture. Signed R. [NAME]", "L"),
        ("Hö handled ua.", "R"),
        ("Radiusfraktur sin.", "L"),
        ("Muñeca derecha sin fractura.", "R"),
        ("Handgelenk li. o.B.", "L"),
        ("Poignet droit normal.", "R"),
        ("Views at right angles. Wire left in place. Fracture of L5. r/o effusion.", ""),
        ("Both wrists are normal.", "both"),
    ],
)
def test_the_side_is_the_one_that_the_findings_name(text, side):
    assert read_reports([text]).side == side


@pytest.mark.parametrize(
    "text",
    [
        "Left wrist: Colles fracture. Right wrist: no fracture.",
        "Left:\nFracture of the radius.\nRight:\nNo fracture.",
        "Fraktur i vänster radius, men ingen fraktur på höger sida.",
    ],
)
def test_a_report_on_both_limbs_gives_each_its_own_label(text):
    by_side = read_reports([text]).by_side
    assert (by_side["L"].label, by_side["R"].label) == ("1", "0")


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.sampled_from([text for _, text in PHRASES]) | st.text(max_size=9), max_size=6))
def test_any_text_is_read_and_a_label_always_has_its_sentence(pieces):
    answer = read_reports([" ".join(pieces)]).answer
    assert answer.sentence or not answer.label


def test_a_sentence_that_never_ends_is_a_hedge():
    assert read_reports(["no fracture or " * 6000]).answer.says is Says.HEDGED
