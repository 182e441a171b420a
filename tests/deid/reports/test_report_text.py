from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_samples import cleaned, moved

from sidemark.deid.identifiers import IdentifierKind
from sidemark.deid.reports.cleaned import WithheldError

seeded = settings(max_examples=60, derandomize=True, deadline=None)
SPELLINGS = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %B %Y", "%B %d, %Y", "%d-%b-%Y", "%d%b%Y", "%b. %d %Y",
    "%Y %b %d", "%d-%b-%y", "the %dth of %B, %Y", "%Y年%m月%d日",
]  # fmt: skip
AMBIGUOUS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%y", "%d/%m/%y", "%y-%m-%d"]
FINDINGS = [
    "Left Colles fracture with 22° of dorsal tilt and 4.5 mm of shortening.",
    "Salter-Harris II fracture of the right distal tibia. Weber B. Hill-Sachs lesion.",
    "Long oblique fracture of the long finger of the right hand. Hand radiographs in 2 weeks.",
    "XR RIGHT HAND 3 VIEWS. LONG BONES ARE NORMAL. SMITH FRACTURE ON THE LEFT. JONES FRACTURE.",
    "A Smith fracture, R wrist. Old Baker's cyst. Robinson 2B1. AO 23-A2. MR L knee advised.",
    "Lesion of 10 x 20 x 30 mm at C5/6/7, ribs 8/9/10, 1.5-2.5 cm, 95 degrees, 2000 mL, in 6/52.",
    "Fell from a horse. Lucencies at the physes. Fused C5-C6-C7-T1. Graft of 12x14x9mm.",
    "Type 2 may progress. Leg lengths 812 797 mm. Pain 7/10. An 89-year-old. March fracture.",
    "Pt: R Colles fracture. Patient: L Weber B fracture. Rigth wrist, Lfet knee.",
    "Essex-Lopresti. Danis-Weber. Prox phal #. The left 8/9/10 ribs. Injury 1/3 of shaft.",
    "Position checked post reduction, 3/12 ago and in 14/7. CTR 12/30.",
]


@pytest.mark.parametrize("name", ["Okonkwo^Marta", "Wright^Will", "Smith^Jo"])
def test_findings_and_sides_stay_whatever_the_patient_is_called(name):
    assert [cleaned(text, name=name) for text in FINDINGS] == FINDINGS


def test_the_patients_name_waits_only_where_it_may_be_either():
    text = "Hand is stiff. Right Hand: long spiral fracture in the hand."
    assert cleaned(text, name="Hand^Long") == text.replace("Hand", "«Hand»", 1)


@pytest.mark.parametrize("family", ["Wright", "Hand", "Long", "Smith", "Colles"])
def test_a_name_that_is_also_a_finding_goes_where_it_is_a_name(family):
    text = "Mrs {0} hurt her right hand. {0} reports pain. {1}, MARY. {0}'s fracture. mary {2}."
    text = text.format(family, family.upper(), family.lower())
    assert cleaned(text, name=f"{family}^Mary") == (
        "Mrs [NAME] hurt her right hand. [NAME] reports pain. [NAME], [NAME]. [NAME]'s fracture. "
        "[NAME]."
    )


@pytest.mark.parametrize(
    ("header", "written"),
    [
        ("Müller^Jörg", "JOERG MUELLER"),
        ("MUELLER^JOERG", "jörg müller"),
        ("Müller^Jörg", "Mu\u0308ller Jorg"),
        ("Łęcka^Søs", "lecka sos"),
        ("OBRIEN^SEAN", "Seán O\u2019Brien"),
        ("Brown^Rose", "rose brown"),
        ("Bruhn^Rose", "Bru\u200bhn"),
        ("Okonkwo^Marta", "mokonkwo"),
        ("Okonkwo^Marta", "okonkwo_marta"),
        ("Brown^Rose", "\uff32ose"),
        ("Ng^Li", "li ng"),
        ("Wang^Wei=王^伟", "王伟"),
        ("Sharma^Ram", "राम शर्मा"),
    ],
)
def test_the_patients_name_goes_in_any_case_order_or_accent(header, written):
    assert cleaned(f"{written} has a left wrist fracture", name=header) == (
        "[NAME] has a left wrist fracture"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Seen by Dr. Peter Long. Colles fracture.", "Seen by Dr. [NAME]. Colles fracture."),
        ("Dr Jones saw a Jones fracture", "Dr [NAME] saw a Jones fracture"),
        ("her daughter rose and dr brown", "her daughter [NAME] and dr «brown»"),
        ("Signed: J. R. van der Hoek, MD", "Signed: [NAME], MD"),
        ("CALLED TO KOWALSKI AT 14:32", "CALLED TO [NAME] AT [TIME]"),
        ("Fracture on the R. Anna was told.", "Fracture on the R. [NAME] was told."),
        ("MRN 004-8213, or 48213", "[NUMBER], or [NUMBER]"),
        ("call (617) 555-0142 or +44 20 7946 0958", "call [NUMBER] or [NUMBER]"),
        ("NHS 943 476 5919, bleep 4471", "NHS [NUMBER], bleep [NUMBER]"),
        ("to a.b@example.org, see www.example.org/x.", "to [CONTACT], see [CONTACT]."),
        ("at 14 Cromwell Road, Leicester, LE2 1TE", "at [ADDRESS], [PLACE], [ADDRESS]"),
        ("from St. Vincent's Hospital to fracture clinic", "from [PLACE] to fracture clinic"),
        ("LEFT WRIST MERCY HOSPITAL", "LEFT WRIST [PLACE]"),
        ("A 93-year-old, aged 101, 96F", "A 90+-year-old, aged 90+, 90+F"),
        ("This ninety-four year old", "This 90+ year old"),
        ("on Tuesday, in March 2019 and in 2009", "on [DATE], in [DATE] and in [DATE]"),
        ("card 1EG4-TE5-MK73, collar 5521", "card [NUMBER], collar [NUMBER]"),
        ("a teacher from Duluth, Minnesota.", "a teacher from [PLACE], [PLACE]."),
        ("on 31/02/2021", "on [DATE]"),
        ("DOB: 1950-01-31", "DOB: [DATE]"),
        ("on 4 March, 12 screws", "on [DATE] screws"),
        ("DOI 6/14, surgery 25/12, in '19", "DOI [DATE], surgery «25/12», in [DATE]"),
        ("Dictated: KLM. Dr L Hand", "Dictated: [NAME]. Dr [NAME]"),
    ],
)
def test_other_identifiers_go(text, expected):
    assert cleaned(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mrs Okonkwo L. Colles fracture", "Mrs [NAME] L. Colles fracture"),
        ("Side: R. Okonkwo was told.", "Side: R. [NAME] was told."),
        ("Lives in Leeds Left hip fracture", "Lives in [PLACE] Left hip fracture"),
        ("Address: 4 High St left wrist", "Address: [ADDRESS] left wrist"),
        ("XR12345-L wrist, 123456-right knee", "[NUMBER]-L wrist, [NUMBER]-right knee"),
        ("L1 March 2019, grade 2 May 2021", "L1 [DATE], grade 2 [DATE]"),
    ],
)
def test_a_side_or_a_level_does_not_go_with_the_identifier_beside_it(text, expected):
    assert cleaned(text) == expected


@pytest.mark.parametrize(
    "finding", ["No fracture.", "Left wrist: nil acute", "NAD", "Unremarkable"]
)
def test_a_short_report_is_released_among_many_names(finding):
    assert cleaned(finding) == finding
    text = cleaned(f"Marta Okonkwo\n{finding}\nPriyanka Raghunathan\nDr Adeyemi")
    assert text == f"[NAME]\n{finding}\n[NAME]\nDr [NAME]"


def test_what_the_headers_hold_goes_even_if_it_reads_as_words():
    others = [
        (IdentifierKind.PLACE, "Open Arms"),
        (IdentifierKind.PERSON, "Rose^Sky"),
        (IdentifierKind.PERSON, "FRACTURE^CLINIC"),
    ]
    assert cleaned("open arms; rose; fracture clinic", others=others) == (
        "[PLACE]; [NAME]; fracture clinic"
    )


def test_a_bare_age_goes_if_the_patient_is_that_old():
    old = {"born": date(1927, 1, 1), "exam_days": [date(2021, 6, 1)]}
    assert cleaned("Widow, 94, flexion 95°", **old) == "Widow, 90+, flexion 95°"


@seeded
@given(st.dates(date(1990, 1, 1), date(2025, 12, 31)), st.sampled_from(SPELLINGS), st.booleans())
def test_dates_move_with_the_images(day, spelling, capitals):
    written = day.strftime(spelling).removeprefix("the ")
    text = cleaned(f"Left wrist, {written.upper() if capitals else written}.")
    assert text == f"Left wrist, {moved(day.year, day.month, day.day)}."


@seeded
@given(st.dates(date(1990, 1, 1), date(2025, 12, 31)), st.sampled_from(AMBIGUOUS[:-1]))
def test_a_date_is_moved_rightly_or_removed(day, spelling):
    text = cleaned(f"On {day.strftime(spelling)}.")
    assert text in ("On [DATE].", f"On {moved(day.year, day.month, day.day)}.")


@seeded
@given(
    st.dates(date(1915, 1, 1), date(2020, 12, 31)),
    st.sampled_from([*SPELLINGS, *AMBIGUOUS, "%d%m%Y", "%y%m%d"]),
)
def test_a_birth_date_is_removed_and_not_moved(born, spelling):
    text = cleaned(f"Left wrist, {born.strftime(spelling).removeprefix('the ')}.", born=born)
    assert text in ("Left wrist, [DATE].", "Left wrist, [NUMBER].")


def test_an_ambiguous_date_needs_evidence():
    april, march = moved(2021, 4, 3), moved(2021, 3, 4)
    assert cleaned("03/04/2021") == "[DATE]"
    assert cleaned("03/04/2021, 25/04/2021").startswith(april)
    assert cleaned("03/04/2021, 04/25/2021").startswith(march)
    assert cleaned("03/04/2021, 04/25/2021, 25/04/2021").startswith("[DATE]")
    assert cleaned("03/04/2021", exam_days=[date(2021, 4, 3)]) == april
    assert cleaned("03/04/2021", exam_days=[date(2021, 4, 3), date(2021, 3, 4)]) == "[DATE]"
    assert cleaned("03/04/2021, 04/25/2021", exam_days=[date(2021, 4, 3)]).startswith("[DATE]")


def test_a_record_number_that_looks_like_a_date_is_not_moved():
    assert (
        cleaned("Left hip 20190412", others=[(IdentifierKind.NUMBER, "20190412")])
        == "Left hip [NUMBER]"
    )


def test_an_id_that_only_repeats_the_exam_takes_nothing_from_the_report():
    others = [(IdentifierKind.NUMBER, "20190412"), (IdentifierKind.NUMBER, "LEFT WRIST 2")]
    text = cleaned("Left wrist 2 views, 2019-04-12", others=others, exam_days=[date(2019, 4, 12)])
    assert text == f"Left wrist 2 views, {moved(2019, 4, 12)}"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "empty"),
        ("left " * 20_001, "longer than 100,000"),
        ("Marta Okonkwo", "reads as a name"),
    ],
    ids=["empty", "long", "name"],
)
def test_what_cannot_be_cleaned_is_withheld(text, reason):
    with pytest.raises(WithheldError, match=reason):
        cleaned(text)


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_terse_english_is_released_whole(case):
    terse = [
        "Neg for fx.", "Fx dist rad L.", "NBI. NAD.", "Poss scaphoid fx", "Nondispl. fx", "Satis.",
        "Buckle # distal radius", "Mild OA. DJD.", "Effusion. Lipohaemarthrosis.", "Lt hand nml",
        "K-wires in situ", "Hx FOOSH. Imp: neg", "Distl radius fx with dorsl tilt",
        "Distal radius fractrue, no dispalcement",
    ]  # fmt: skip
    assert [cleaned(case(text)) for text in terse] == list(map(case, terse))


@seeded
@given(st.text(max_size=30), st.text("0123456789/-. :MarchDr'²", max_size=30))
def test_no_surrounding_text_lets_the_name_through(before, after):
    try:
        assert "okonkwo" not in cleaned(f"{before} Okonkwo {after} left wrist").lower()
    except WithheldError as error:
        assert "okonkwo" not in str(error).lower()
