import subprocess
import sys

import pytest
from report_samples import cleaned, known, moved

from sidemark.deid.reports.cleaned import WithheldError
from sidemark.deid.reports.languages import language_of
from sidemark.deid.reports.text import clean_report

CASES = pytest.mark.parametrize("case", [str, str.upper, str.lower])
FINDINGS = {
    "sv": [
        "Ingen distal radiusfraktur.",
        "Hö handled: odislocerad tvärfraktur genom metakarpale V med 20 graders volarbockning.",
        "Frakturfragmenten är osteosyntetiserade. Vänstersidig mjukdelssvullnad. U.a. i övrigt.",
    ],
    "de": [
        "Keine Fraktur links.",
        "Z. n. Radiusköpfchenmeißelfraktur re., achsgerecht konsolidiert. Weichteilmantel o.B.",
        "Groessenkonstante Gelenkspaltverschmaelerung, V. a. Chondrokalzinose. Weber-B-Fraktur.",
    ],
    "es": [
        "Sin hallazgos.",
        "Fractura conminuta del radio izquierdo, angulada 40º. Signo de Terry Thomas.",
        "No se visualizan osteofitos radiocubitales ni subluxación escafolunar derecha.",
    ],
    "fr": [
        "Fracture du radius gauche",
        "Pas d\u2019anomalie de l\u2019extrémité droite \u2013 fracture de Smith consolidée.",
        "Absence d'épanchement. Ostéophytose trapézo-métacarpienne débutante. Stade II de Dell.",
    ],
}
OTHER_LANGUAGES = [
    "Geen afwijkingen", "Distale radiusfractuur", "Sem fratura.", "Exame normal.",
    "Frattura radio dx", "Non fratture.", "Ei murtumaa.", "Brak złamania.", "Bal radius törés",
    "Kırık yok.", "Tidak ada fraktur", "Перелом слева", "未见骨折", "無", "골절 없음",  # noqa: RUF001
    "لا يوجد كسر", "Walang fracture", "Fracture nahi hai", "Luzuma nav", "Awekho fracture",
    "Ingen fraktur påvist.", "Estruturas ósseas preservadas",
    "Distal radiusfraktur venstre", "Fractura del radi esquerre",
    "Fractură de radius", "Normalny",
    "Ingen fraktur eller luksasjon.", "Ingen skjelettskade.", "Regolare allineamento articolare.",
    "Der ses ingen frakturer. Normale forhold.",
]  # fmt: skip


@CASES
@pytest.mark.parametrize("language", FINDINGS)
def test_findings_are_released_exactly_as_written(language, case):
    texts = [case(text) for text in FINDINGS[language] if case is str or "ß" not in text]
    assert [cleaned(text) for text in texts] == texts
    assert {language_of(text) for text in texts} == {language}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Remiss från dr Per Sundin, Södersjukhuset. Ingen fraktur. Ring 070-174 06 35 kl 14.30",
            "Remiss från dr [NAME], [PLACE]. Ingen fraktur. Ring [NUMBER] kl [TIME]",
        ),
        (
            "570823-1234, 96 år, bor på Lönnvägen 3, 412 58 Göteborg. Ingen fraktur. /Stig Ahl",
            "[NUMBER], 90+ år, bor på [ADDRESS], [ADDRESS] [PLACE]. Ingen fraktur. /[NAME]",
        ),
        (
            "91-jährige Patientin aus Kassel, am Montag. Keine Fraktur. Gez. Dr. med. Klein",
            "90+-jährige Patientin aus [PLACE], am [DATE]. Keine Fraktur. Gez. Dr. med. [NAME]",
        ),
        ("Zweiundneunzigjährige Frau, neunzig Grad", "90+jährige Frau, neunzig Grad"),
        (
            "Klinikum Fulda, Fall-Nr. 4412. Rechts intakt. Ute Niederhuber, Oberärztin",
            "[PLACE], Fall-Nr. [NUMBER]. Rechts intakt. [NAME], Oberärztin",
        ),
        (
            "Mujer de 94 años, Hospital del Mar. Sin fractura. Fdo.: Luz de la Fuente Blanco",
            "Mujer de 90+ años, [PLACE]. Sin fractura. Fdo.: [NAME]",
        ),
        (
            "Mme Petit, 3 rue du Stade à Nice, vue en mars à 9h30. RAS. Dr J.-P. Le Bras",
            "Mme [NAME], [ADDRESS] à [PLACE], vue en [DATE] à [TIME]. RAS. Dr [NAME]",
        ),
    ],
)
def test_identifiers_go_in_each_language(text, expected):
    assert cleaned(text) == expected


@pytest.mark.parametrize(
    "written",
    ["25:e mars 2021", "25/3-21", "25. März 2021", "25 de marzo del 2021", "25 mars 2021"],
)
def test_dates_move_in_each_language(written):
    assert cleaned(f"Fraktur {written}.") == f"Fraktur {moved(2021, 3, 25)}."


@CASES
@pytest.mark.parametrize("text", OTHER_LANGUAGES)
def test_any_other_language_is_withheld_however_short(text, case):
    with pytest.raises(WithheldError, match="not in English, Swedish"):
        cleaned(case(text))
    assert language_of(case(text)) is None


@CASES
@pytest.mark.parametrize(
    "text",
    [
        *("Normal bulgular", "Normale bevindingen", "Fraktura radia", "Bez fraktury"),
        *("Sense fractura", "Fara fractura", "Let artrose", "Gonartrosi bilaterale"),
    ],
)
def test_a_few_words_that_resemble_the_five_languages_are_withheld(text, case):
    with pytest.raises(WithheldError, match="not in English, Swedish"):
        cleaned(case(text))


@CASES
def test_one_sentence_of_another_language_keeps_a_report_back(case):
    for sentence in OTHER_LANGUAGES[:-4]:
        text = case(f"The wrist was examined and there is swelling of the soft tissues. {sentence}")
        try:
            assert clean_report(text, known()).doubts, sentence
        except WithheldError as error:
            assert "not in English" in str(error)


def test_a_report_may_quote_another_of_the_five():
    text = "The outside report says: Dislocerad radiusfraktur, ingen luxation. There is no change."
    assert cleaned(text) == text


def test_the_word_lists_are_not_read_until_a_report_needs_them():
    code = (
        "import sys, sidemark.deid.job; from sidemark.deid.reports import lexicon;"
        "print('faker' in sys.modules, lexicon.vocabulary_of.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False 0\n"
