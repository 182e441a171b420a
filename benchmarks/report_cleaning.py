"""How many made-up reports are held, how many identifiers leak, and how many phrases are lost.

python benchmarks/report_cleaning.py SET... [--show] [--case upper|lower]

A set is a file in made_up_reports/. Each report starts with a line that gives its language, whether
it states a fracture, and the name and birth date in its images' headers. {Braces} mark an
identifier, and <angle brackets> a clinical phrase. An identifier counts as leaked if any word or
number of it that tells something stays in a released report.
"""

import argparse
import re
import time
from collections import Counter
from datetime import date
from pathlib import Path

from sidemark.deid.identifiers import Identifier, IdentifierKind, KnownPatient
from sidemark.deid.reports.cleaned import WithheldError
from sidemark.deid.reports.known import KnownIdentifiers
from sidemark.deid.reports.text import clean_report
from sidemark.deid.timeline import Timeline, parse_date

EXAM_DAY = date(2024, 3, 5)
# These may go with the name beside them, or stay.
UNSCORED = re.compile(
    r"dr|de|del|la|le|of|the|and|und|en|i|s|hospital\w*|hôpital|\w*sjukhus\w*|\w*klinik\w*|clini\w+"
    r"|clínica|cent\w+|medical|regional|universit\w+|care|home|salud|chu?|vårdcentral|praxis"
    r"|surgery|practice|krankenhaus|residencia|närakuten|ehpad|imaging|radiolog\w+",
    re.IGNORECASE,
)


def reports(name):
    """Yields each report's language, patient, text, and the spans of its two kinds of marks."""
    content = (Path(__file__).with_name("made_up_reports") / f"{name}.txt").read_text("utf-8")
    for entry in re.split(r"^# ", content, flags=re.MULTILINE)[1:]:
        heading, marked = entry.strip().split("\n", 1)
        language, person, born = re.fullmatch(r"(\w+) . (.+) (\d+)", heading).groups()
        names = frozenset([Identifier(IdentifierKind.NAME, person)])
        patient = KnownPatient(
            "P", Timeline(b"", 5), parse_date(born), names, frozenset([EXAM_DAY])
        )
        text, spans = "", {"{": [], "<": []}
        for piece in re.split(r"(\{.*?\}|<.*?>)", marked):
            if piece[:1] in spans:
                spans[piece[0]].append((len(text), len(text) + len(piece) - 2))
                piece = piece[1:-1]
            text += piece
        yield language, patient, text, spans["{"], spans["<"]


def score(patient, text, identifiers, phrases):
    """Gives a report's counts, and what went wrong with it."""
    try:
        cleaned = clean_report(text, KnownIdentifiers(patient))
    except WithheldError as error:
        return Counter(reports=1, held=1), [f"withheld: {error}: {text[:60]!r}"]
    if cleaned.doubts:
        faults = [f"doubt: {text[d.start : d.end]!r}, {d.reason}" for d in cleaned.doubts]
        return Counter(reports=1, held=1), faults
    gone = {at for edit in cleaned.replacements for at in range(edit.start, edit.end)}

    def stays(start, end):
        words = re.compile(r"\w+").finditer(text, start, end)
        return any(word.start() not in gone and not UNSCORED.fullmatch(word[0]) for word in words)

    leaked = [text[a:b] for a, b in identifiers if stays(a, b)]
    lost = [text[a:b] for a, b in phrases if not gone.isdisjoint(range(a, b))]
    needless = [
        text[edit.start : edit.end]
        for edit in cleaned.replacements
        if not any(a < edit.end and edit.start < b for a, b in identifiers)
    ]
    faults = {"leaked": leaked, "lost": lost, "needless": needless}
    counts = Counter(reports=1, identifiers=len(identifiers), phrases=len(phrases))
    counts.update({kind: len(found) for kind, found in faults.items()})
    return counts, [f"{kind}: {each!r}" for kind, found in faults.items() for each in found]


def in_case(text, case):
    """Changes the case but not the length, so that spans stay where they are."""
    return "".join(new if len(new := case(letter)) == 1 else letter for letter in text)


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--show", action="store_true", help="print each fault")
    parser.add_argument("--case", choices=["upper", "lower"])
    options = parser.parse_args()
    totals, seconds = {}, []
    for name in options.sets:
        for language, patient, text, *spans in reports(name):
            text = in_case(text, getattr(str, options.case)) if options.case else text
            started = time.process_time()
            counts, faults = score(patient, text, *spans)
            seconds.append(time.process_time() - started)
            totals[language] = totals.get(language, Counter()) + counts
            for fault in faults if options.show else ():
                print(language, fault)
    for language, c in [*totals.items(), ("all", sum(totals.values(), Counter()))]:
        print(
            f"{language}: held {c['held']}/{c['reports']}, "
            f"leaked {c['leaked']}/{c['identifiers']}, "
            f"lost {c['lost']}/{c['phrases']}, needless replacements {c['needless']}"
        )
    print(f"median {1000 * sorted(seconds)[len(seconds) // 2]:.1f} ms a report")


if __name__ == "__main__":
    main()
