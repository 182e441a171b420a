"""What the words beside a word say of it."""

import re

from sidemark.deid.profile import listed
from sidemark.deid.reports import terms
from sidemark.deid.reports.words import Words

CUES = terms.TITLES | terms.RELATIVES | terms.ROLES
ARTICLES = listed("a an the no old healed healing acute reverse known displaced his her")
_FINDINGS = terms.ANATOMY | terms.FINDINGS | {"x", "xray", "radiograph", "radiographs", "clinic"}
_LABEL_END = re.compile(r" ?[:=] {0,20}\n?")


def after_title(words: Words, index: int) -> bool:
    title, gap = words[index - 1].key, words[index].gap
    stops = (".", ". ", ".\n") if len(title) < 5 and title != "miss" else ()
    return title in terms.TITLES and (gap in (" ", "  ", "\n") or gap in stops)


def after_handover(words: Words, index: int) -> bool:
    return words[index - 1].key in ("by", "with", "to") and words[index - 2].key in terms.HANDOVERS


def after_label(words: Words, index: int) -> bool:
    label = words[index - 1].key
    labelled = label in CUES or (label == "by" and words[index - 2].key in terms.HANDOVERS)
    heading = words[index + 1].gap.startswith(":")
    return labelled and not heading and bool(_LABEL_END.fullmatch(words[index].gap))


def leads_a_finding(words: Words, index: int) -> bool:
    after = words[index + 1]
    return after.gap in (" ", "-") and after.key in _FINDINGS
