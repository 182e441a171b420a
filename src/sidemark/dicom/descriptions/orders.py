"""Reads an order's texts as those of a header are read, and keeps only words about the exam."""

import re
from collections.abc import Iterable, Sequence

from sidemark.dicom.attributes import repaired
from sidemark.dicom.descriptions import vocabulary as known
from sidemark.dicom.descriptions.fields import ordered_sides
from sidemark.dicom.descriptions.remarks import name_patterns, sayings_without
from sidemark.dicom.descriptions.words import fold, is_listed, split
from sidemark.laterality.orders import THE_ORDER, Procedure
from sidemark.laterality.sides import Remark, Saying, Side
from sidemark.laterality.witnesses import NOT_LIMBS

A_COMMENT = "a comment on the order"
_MOST_CHARACTERS = 20_000
_LONGEST_SHOWN = 200
_MOST_TEXTS = 20  # that can give a side; any more can still object
_LEFT_OUT = "…"
_TOKEN = re.compile(r"\d+(?:[/.:-]\d+)*|[^\W\d_]+")
_CODE = re.compile(r"\S*\d\S*")
_CPT = re.compile(r"7\d{4}[- ]?(LT|RT|50)")
_COUNT = re.compile(r"\d(-\d)?")
_EXAM_WORDS = frozenset().union(
    known.SHORT_SIDE_WORDS, known.AND, known.OR, known.TO, known.FRONTAL, known.LATERAL,
    known.OBLIQUE, known.TECHNIQUE, known.ORDER_WORDS, known.POSITIONS, known.FRONT_OR_BACK,
    known.JOINT_WORDS, known.NOT_TWO_LIMBS,
    known.word_set(
        """x cr rtg with w without wo no not for of in only plus more minimum limited series survey
        routine comparison comparative side other bearing weightbearing stress skyline mortise frog
        arthritis trauma fracture injury pain cast plaster pre op postop follow up st nd rd th mit
        ohne avec sans con vergleich vergleichsaufnahme gegenseite comparatif comparativa"""
    ),
)  # fmt: skip
_SIDE_CODES = {
    code: side
    for side, codes in {
        Side.LEFT: "L LT 7771000 G-A101",
        Side.RIGHT: "R RT 24028007 G-A100",
        Side.BOTH: "B 50 51440002 G-A102",
    }.items()
    for code in codes.split()
}
"""These are DICOM's letters, CPT's modifiers, and the codes of SNOMED CT and SNOMED RT."""


def read_procedure(
    descriptions: tuple[str, ...],
    modifiers: tuple[str, ...] = (),
    comments: tuple[str, ...] = (),
    names: tuple[str, ...] = (),
) -> Procedure:
    """Reads what one order asks for.

    The `descriptions` are its wordings and codes, the best first. `modifiers` are the values of
    fields that hold its side. `comments` can only object. The patient's `names` are not read.
    """
    descriptions, modifiers, comments = map(_filled, (descriptions, modifiers, comments))
    billed = (found[1] for each in descriptions if (found := _CPT.fullmatch(each)))
    modifiers = _filled(_in_words(each) for each in (*modifiers, *billed))
    texts = [
        words
        for at, (text, words) in enumerate((e, split(e)) for e in descriptions[:_MOST_TEXTS])
        # A catalogue's code, such as RT123, gives a side only together with a part.
        if any(word.part for word in words) or not (at or _CODE.fullmatch(text[:_LONGEST_SHOWN]))
    ]
    named = [word for words in texts for word in words if word.part]
    parts = tuple(sorted({word.part or "" for word in named}))
    # A letter such as D is a side only after a limb.
    limb = next((word.text.replace("_", " ") for word in named if word.paired), "")
    sided = [f"{limb} {each}".strip() for each in modifiers]
    paired = [part for part in parts if part in known.PAIRED]
    given = [split(each) for each in sided[:_MOST_TEXTS]]
    sides = {part: ordered_sides(texts, given, part or None) for part in ("", *paired)}
    remarks = (
        *_remarks(THE_ORDER, (*descriptions, *sided), names, description=True),
        *_remarks(A_COMMENT, comments, names, description=False),
    )
    shown = _exam_words(descriptions[0], names) if descriptions else ""
    added = (_exam_words(each, names).upper() for each in modifiers[:_MOST_TEXTS] if shown)
    if beside := [each for each in dict.fromkeys(added) if each not in (_LEFT_OUT, "")]:
        shown += f" ({', '.join(beside)})"
    limbs = tuple(part for part in paired if part not in NOT_LIMBS)
    return Procedure(shown, parts, {p: each for p, each in sides.items() if each}, remarks, limbs)


def _filled(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(repaired(each.strip()) for each in texts if each.strip()))


def _in_words(modifier: str) -> str:
    side = _SIDE_CODES.get(modifier.upper())
    return side.name if side else modifier


def _remarks(
    field: str, texts: Sequence[str], names: Sequence[str], *, description: bool
) -> list[Remark]:
    if sum(map(len, texts)) > _MOST_CHARACTERS:
        return [Remark(field, Saying.UNCLEAR)]
    people = [(name, True) for name in names]
    said = {
        each for text in texts for each in sayings_without(people, text, description=description)
    }
    return [Remark(field, saying) for saying in sorted(said)]


def _exam_words(text: str, names: Iterable[str]) -> str:
    """Leaves out every word that is not known to be about an exam, since it may be a name."""
    text = " ".join(text[:_LONGEST_SHOWN].split())
    for pattern in name_patterns((name, True) for name in names):
        text = pattern.sub(_LEFT_OUT, text)
    parts = {each for word in split(text) if word.part for each in word.text.split("_")}

    def kept(token: re.Match[str]) -> str:
        word = fold(token[0])
        if word in known.ALSO_NAMES | known.NOT_ENGLISH:
            return token[0] if word in parts else _LEFT_OUT
        listed = word in parts or word in _EXAM_WORDS or is_listed(word)
        return token[0] if listed or _COUNT.fullmatch(word) else _LEFT_OUT

    text = re.sub(rf"[^\w ,./+&()'{_LEFT_OUT}-]|_", " ", _TOKEN.sub(kept, text))
    text = re.sub(rf"{_LEFT_OUT}(\W*{_LEFT_OUT})+", _LEFT_OUT, text)
    return " ".join(text.split()) or _LEFT_OUT
