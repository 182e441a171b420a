from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_samples import cleaned, known

from sidemark.common.tables import TableError
from sidemark.deid.reports.cleaned import SiteWords, WithheldError
from sidemark.deid.reports.site_lists import read_site_lists
from sidemark.deid.reports.text import clean_report


def site(keep=(), remove=()):
    return SiteWords(frozenset(keep), frozenset(remove))


@pytest.mark.parametrize(
    "marked",
    [
        "No fracture. Fixed with a «Zorvex» plate.",
        "NO FRACTURE. DISCUSSED WITH «LONG».",
        "NO FRACTURE. FELL IN «READING».",
        "No fracture. «Smith»",
        "Keine Fraktur. «Weber»",
        "No fracture. Discussed in clinic («Bennett»).",
        "No fracture, says «KJT» today.",
        "No fracture, and «J.P.» agrees.",
        "no fracture. phone «oh seven seven one four»",
        "No fracture. Injury «3/4», worse today.",
        "No fracture. Seen «14.06» in clinic.",
        "No fracture in «o k o n k w o» today",
        "No fracture. Card 00*«48*213»",
        "Ingen fraktur. Ramlat, «Handvik» idag.",
        "Keine Fraktur. Wohnhaft in «Paderdorn».",
        "Sin fractura. Control «Luz».",
        "No fracture. The images were reviewed and «adeyemiwale» is happy with the plan.",
        "Ingen fraktur. Bilderna visade och «tesfaldet» instämmer i bedömningen.",
        "Keine Fraktur. Bilder gezeigt und «sebastian» ist informiert.",
        "No hay fractura. Se revisan las imágenes y «sara» está de acuerdo.",
        "Pas de fracture. Les clichés sont relus et «jagapati» est d'accord.",
        "No fracture. «Pipkin» agrees.",
        "No fracture. Read at «Night Shift Radiology».",
        "NO FRACTURE. EMPLOYER: «PRECISION STEEL».",
        "No fracture. Thank you for choosing «Tri-County Imaging».",
        "No fracture. Images reviewed and «Maia» agrees.",
        "No fracture. «Vital Imaging Ltd»",
        "Keine Fraktur. Unfall bei Fa. «Schnell Transport».",
        "Sin fractura. Remitido por «Mutua Universal».",
        "Pas de fracture. Travaille chez «Bois Services».",
        "Pas de fracture. Patiente de «quatre-vingt-douze» ans.",
    ],
)
def test_what_is_not_known_to_be_safe_waits_for_a_person(marked):
    assert cleaned(marked.replace("«", "").replace("»", "")) == marked


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Seen by Dr Berg No fracture", "Seen by Dr [NAME] No fracture"),
        ("DR BERG INGEN FRAKTUR", "DR [NAME] INGEN FRAKTUR"),
        ("Befundet: Dr. Haas Links keine Fraktur", "Befundet: Dr. [NAME] Links keine Fraktur"),
        ("Dr Xu Na saw Cobb 28°", "Dr [NAME] «Na» saw Cobb 28°"),
        ("Mercy Hospital Left wrist", "[PLACE] Left wrist"),
        ("Dr Osei Colles fracture", "Dr [NAME] Colles fracture"),
        ("Wrist 77120345-gauche-2", "Wrist «77120345-gauche-2»"),
        ("Findings in the hand:\n- Zorvex", "Findings in the hand:\n- «Zorvex»"),
    ],
)
def test_a_negation_a_side_or_a_finding_is_never_replaced(text, expected):
    assert cleaned(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ingen fraktur. /Per Åkesson", "Ingen fraktur. /[NAME]"),
        ("Keine Fraktur. OA Lindemann", "Keine Fraktur. OA [NAME]"),
        ("Sin fractura. Cama 412-B.", "Sin fractura. Cama [NUMBER]."),
        ("Referred from Open Door Clinic.", "Referred from «Open» [PLACE]."),
    ],
)
def test_no_part_of_an_identifier_is_left_behind(text, expected):
    assert cleaned(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Referred to Fracture Clinic. Discussed with Emergency Department.",
        "Referred for Left Wrist Pain. He works at a desk.",
        "Treppensturz im Pflegeheim. Keine Fraktur.",
        "Douleur chez un patient sportif. Pas de fracture.",
    ],
)
def test_departments_and_plain_stories_are_no_firms(text):
    assert cleaned(text) == text


def test_a_kept_word_settles_its_doubt_everywhere():
    (doubt,) = clean_report("A Zorvex plate is intact.", known()).doubts
    text = "LEFT ZORVEX PLATE. Model Apex 4400 nail."
    assert cleaned(text, site(keep=[doubt.word, "apex 4400"])) == text


def test_a_word_behind_a_cue_is_settled_only_there():
    (doubt,) = clean_report("No fracture. Daughter Zorvex agrees.", known()).doubts
    assert doubt.word == ""


def test_a_kept_word_is_still_a_name_after_a_title_or_in_the_headers():
    keep = site(keep=["Zorvex", "Okonkwo"])
    assert cleaned("Dr Zorvex saw Okonkwo today", keep) == "Dr [NAME] saw [NAME] today"


def test_a_sites_names_go_but_not_where_they_are_findings():
    staff = site(remove=["Ilse Weber", "Frank Hand", "KJT", "Rückenwind", "left"])
    text = "Weber B fracture of the left hand, says KJT. Frank Hand agrees. Weber too. rueckenwind"
    assert cleaned(text, staff) == (
        "Weber B fracture of the left hand, says [NAME]. [REMOVED] agrees. [NAME] too. [NAME]"
    )


def test_a_site_can_remove_a_short_number():
    assert cleaned("No fracture, 471.", site(remove=["471"])) == "No fracture, [REMOVED]."


def test_a_sites_lists_are_read_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "l.csv").write_text(
        "\ufeffLists\nRemove words;Keep words;keep_columns\nBerg, Anna;Zorvex;Lot No\n;;\nKJT\n",
        encoding="utf-8",
    )
    lists = read_site_lists(tmp_path / "l.csv")
    assert lists.words == site(keep=["Zorvex"], remove=["Berg, Anna", "KJT"])
    assert lists.columns == site(keep=["lot_no"])


def test_a_misspelt_list_is_refused(tmp_path):
    (tmp_path / "l.csv").write_text("keep_words,remov_words\na,b\n")
    with pytest.raises(TableError, match="'remov_words' is none of"):
        read_site_lists(tmp_path / "l.csv")


PIECES = [
    "Dr", "by", "in", "Hospital", "St.", "de", "L", "R.", "no", "left", "Smith", "fracture", "Long",
    "Okonkwo", "Zorvex", "12", "3/4", "2021-03-04", "Street", "two", ",", ".", ":", "\n", "/", "'s",
]  # fmt: skip


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12))
def test_any_text_keeps_its_sides_and_loses_its_names(pieces):
    try:
        report = clean_report(f"The wrist was examined. {' '.join(pieces)}", known())
    except WithheldError:
        return
    spans = sorted(span[:2] for span in [*report.replacements, *report.doubts])
    assert all(a[1] <= b[0] for a, b in pairwise(spans))
    assert all(report.text().count(word) == pieces.count(word) for word in ("left", "fracture"))
    assert report.text().split().count("no") == pieces.count("no")
    assert not any(name in report.text(report.doubts) for name in ("Okonkwo", "Zorvex"))
