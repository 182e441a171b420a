"""Splits a description into its words, and recognises the body parts among them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache

from sidemark.dicom.descriptions import vocabulary
from sidemark.dicom.descriptions.codes import spelt_out_nicip
from sidemark.dicom.descriptions.vocabulary import (
    LANGUAGES,
    ORDER_WORDS,
    PLAIN_SIDE_WORDS,
    REASONS,
    SHORT_SIDE_WORDS,
    entries,
)

_MAX_CHARACTERS = 512
_FULL_FIELD = 64
_LONGEST_PHRASE = 4
_LOST = "_"
"""This stands for a letter that was lost. Unlike U+FFFD, it counts as part of a word."""
_SIDE_PAIRS = "L.R|R.L|D.[GEIS]|[GEIS].D|H.V|V.H"
_EXTREMITY = r"EXT(?:S|R|Y|RM|RE|REM|RMTY|REMITY|REMITIES)?"
_UPPER, _LOWER = "(?:UPPER|UPPR|UPR|UPP|UP)", "(?:LOWER|LOWR|LWR|LOW|LW|LO)"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[_^]", " "),
        # Where a letter was lost in decoding, the R of "R?ntgen" must not stand alone.
        (r"\ufffd+|(?<=[A-Z])\?+(?=[A-Z])|(?<=\b[A-Z])\?+", _LOST),
        (r"\b[A-Z]*[LD]['`]|['`]S\b|(?<=[A-Z])\(S\)|\bDE L\b", " "),  # l'épaule, finger(s)
        (r"\bB/L\b|\bBI[- ]LAT(ERAL)?\b", "BILATERAL"),
        (r"\bUP TO\b|\bSHOULD (?=BE|HAVE|NOT|READ|SAY|SHOW|STATE)", " "),
        (rf"\b({_UPPER}[ .-]+{_EXTREMITY}|{_EXTREMITY}[ .,-]+{_UPPER})\b", "UPPERLIMB"),
        (rf"\b({_LOWER}[ .-]+{_EXTREMITY}|{_EXTREMITY}[ .,-]+{_LOWER})\b", "LOWERLIMB"),
        (r"(?<=[A-Z.]) ?[-=]*[<>\u2190-\u21ff\u2794-\u27ff]+[-=]* ?(?=[A-Z])", " TO "),
        (r"\b(L-R|R-L)\b", "L TO R"),  # a beam's direction as well as two limbs
        (r"\b(DEUX|2)(?= (GENOUX|(MAIN|PIED|HANCHE|EPAULE|POIGNET|CHEVILLE|COUDE)S)\b)", "BILAT"),
        (r"\bS/P\b", "POST"),
        (r"\bDECUBIT\w+ (SUPIN|PRON|DORSAL|VENTRAL)\w*", " "),  # lying, but on no side
        (r"\b(C[- ]?ARM|ARMS? (UP|DOWN|RAISED)|HAND[- ]?(HELD|DOMINANT))\b", " "),
        (r"\bRE[- ]?(CHECK|EVAL\w*|DO|TAKE|PEAT|X-?RAY|READ|EXAM\w*|OP|CONTROLE)\b|\bRE:", " "),
        (r"\bL ?[1-5] ?[-/ ] ?[LS] ?[1-5]\b|\bL-[1-5]\b|\bL ?[-/&] ?S\b", " LUMBAR "),
        (r"\b(X R|R X|R O|[23][- ]D|(INT|EXT)\.? R)\b", " "),
        (r"\b[A-Z]\d+\b|(?<=\d)[DEGIS]\b", " "),  # L5, D2, 3D
        (r"(?<=\d)[ +]*V\b", " VW"),  # views, and not the Nordic letter for left
        (rf"\b(?!W|{_SIDE_PAIRS})([A-Z])[-/.&]([A-Z])\b", r"\1\2"),  # R/O, a.p.
    ]
]
_ENDINGS = [
    (re.compile(rf"(.+?)(?:{endings})"), frozenset(languages.split()))
    for endings, languages in [
        ("GELENK(E|ES|S)?|GEL|KNOCHEN|S?AUFNAHMEN?|UE?BERSICHT", "de"),
        ("SKELETT", "de sv"),
        ("GEWRICHT(EN)?|FOTO|OPNAME|PROTHESE", "nl de"),
        ("S?LEDD?(E[NRT]|ERNA)?|S?PROTES", "sv da no"),
        ("S", " ".join(LANGUAGES)),
    ]
]
_GLUED = "LEFT|RIGHT|LT|RT|BILAT"
_GLUED_SIDE = re.compile(rf"({_GLUED}|LINKER|RECHTER)?(.{{3,}}?)({_GLUED})?")
_LIMB_ABBREVIATIONS = {
    f"{side[0]}{limb[0]}E": [side, limb]
    for side in ("LEFT", "RIGHT", "BILATERAL")
    for limb in ("UPPERLIMB", "LOWERLIMB")
}
# Eth is a Turkish ğ that was taken for Latin-1. Arabic and Persian spell one letter three ways.
_UNDECOMPOSED = str.maketrans("ØŁĐÐ\u2019يى", "OLDG'یی") | {ord("Æ"): "AE"}
_SHORTEST_MISSPELT = 5
_LIKENESS = 0.85  # one wrong letter in seven, or one missing in five


@dataclass(frozen=True)
class Word:
    text: str
    part: str | None = None  # the Body Part Examined term, if the word or phrase names a part
    languages: frozenset[str] = LANGUAGES
    plural: bool = False  # whether it names both of a pair, as "hands" does

    @property
    def paired(self) -> bool:
        return self.part in vocabulary.PAIRED


def split(description: str) -> list[Word]:
    words = list(_recognise(_tokens(description[:_MAX_CHARACTERS])))
    words = [Word(w.text) if _is_homonym(w, words) else w for w in words]
    if not any(w.part for w in words) and any(w.text in ORDER_WORDS for w in words):
        words = [_misspelt(word.text) or word for word in words]
    return _without_reason(words)


def languages_of(words: Iterable[Word]) -> frozenset[str]:
    """Gives the languages that fit every word, or for a mixed text those that fit any."""
    known = [word.languages for word in words if word.languages != LANGUAGES]
    return LANGUAGES.intersection(*known) or frozenset().union(*known)


def is_listed(folded: str) -> bool:
    """Tells whether a word by itself names a side or a part, or shows an order's language."""
    return folded in _VOCABULARY


def fold(text: str) -> str:
    """Gives the text in capitals and without accents, as the vocabulary is spelt."""
    if text.isascii():
        return text.upper()
    parts = unicodedata.normalize("NFKD", text.upper())
    bare = "".join(c for c in parts if unicodedata.category(c) not in ("Mn", "Mc", "Cf"))
    return unicodedata.normalize("NFC", bare).translate(_UNDECOMPOSED)


def _tokens(description: str) -> list[str]:
    if len(description) == _FULL_FIELD:  # its last letters may be the start of "lateral"
        description = re.sub(r"\b\w{1,2}$", "", description)
    text = fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", description))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return [each for token in re.findall(r"[^\W\d]+|\d+|[/+&]", text) for each in _apart(token)]


def _apart(token: str) -> list[str]:
    """Gives the words that one token holds: LTKNEE, "linkerpols", RLE and XWRIL each hold two."""
    if token in _VOCABULARY:
        return [token]
    if _LOST in token:
        return [_restored(token)]
    glued = _GLUED_SIDE.fullmatch(token)
    if glued and _look_up([glued[2]]):
        return list(filter(None, glued.groups()))
    return _LIMB_ABBREVIATIONS.get(token) or spelt_out_nicip(token) or [token]


def _restored(token: str) -> str:
    """Gives the word that an accented letter would complete, if all that fit mean the same."""
    fits = re.compile(token.replace(_LOST, "(?:[AEIOUCN]|AE|SS)")).fullmatch
    found = [word for text, word in _VOCABULARY.items() if fits(text)]
    meanings = {(word.part, PLAIN_SIDE_WORDS.get(word.text, [None])[0]) for word in found}
    return found[0].text if len(meanings) == 1 else token


def _recognise(tokens: list[str]) -> Iterator[Word]:
    at = 0
    while at < len(tokens):
        for length in range(min(_LONGEST_PHRASE, len(tokens) - at), 0, -1):
            if word := _look_up(tokens[at : at + length]):
                break
        if word and tokens[at + length - 1] in vocabulary.BOTH_OF_A_PAIR:
            word = replace(word, plural=True)
        yield word or Word(tokens[at])
        at += length
        if word and word.part and at < len(tokens) and tokens[at] in vocabulary.JOINT_WORDS:
            at += 1


def _look_up(phrase: list[str]) -> Word | None:
    inner = [t for t in phrase[1:-1] if t not in vocabulary.LINKING_WORDS and t != "/"]
    key = "_".join([phrase[0], *inner, phrase[-1]] if len(phrase) > 1 else phrase)
    if key in _VOCABULARY:
        return _VOCABULARY[key]
    for ending, languages in _ENDINGS:
        compound = ending.fullmatch(key)
        stem = _VOCABULARY.get(compound[1]) if compound else None
        if not (stem and stem.part):
            continue
        if languages == LANGUAGES:
            return stem
        # "Axelled" is a shoulder, and no name, but "Bengel" is no leg.
        if stem.languages & languages or stem.text not in vocabulary.ALSO_NAMES:
            return Word(key, stem.part, languages)
    return None


def _is_homonym(word: Word, words: list[Word]) -> bool:
    """Tells whether a word that can name a part is here an English word or a person's name."""
    if word.text in vocabulary.NOT_ENGLISH and any(w.languages == {"en"} for w in words):
        return True
    if word.text not in vocabulary.ALSO_NAMES:
        return False
    for other in words:
        _, short_in = SHORT_SIDE_WORDS.get(other.text, (None, frozenset()))
        spoken = short_in if other.languages == LANGUAGES else other.languages
        if other.text in ("X", "XR", "RTG", "RG", "CR") or (
            spoken & word.languages and other.text not in vocabulary.ALSO_NAMES
        ):
            return False
    return True


@lru_cache(maxsize=4096)
def _misspelt(text: str) -> Word | None:
    """Gives the English part that a billing list has misspelt or cut short, as in SHOULDR."""
    if len(text) < _SHORTEST_MISSPELT or text in _VOCABULARY:
        return None
    alike = [name for name in _ENGLISH_PARTS if name[:2] == text[:2]]
    return next((_VOCABULARY[n] for n in get_close_matches(text, alike, 1, _LIKENESS)), None)


def _without_reason(words: list[Word]) -> list[Word]:
    # In "chest, rule out left rib fracture" the image is of the chest.
    for at, word in enumerate(words):
        if word.paired:
            break
        if word.text in REASONS and any(earlier.part == "CHEST" for earlier in words[:at]):
            return words[:at]
    if any(word.text == "PICC" for word in words):
        return [word for word in words if word.part not in ("ARM", "UPPERLIMB")]
    return words


def _vocabulary() -> dict[str, Word]:
    listed = [(None, vocabulary.LANGUAGE_HINTS), *vocabulary.PAIRED.items()]
    found = {text: Word(text, None, spoken) for text, (_, spoken) in PLAIN_SIDE_WORDS.items()}
    spelt_out = str.maketrans({"Ä": "AE", "Ö": "OE", "Ü": "UE", "Å": "AA", "Ø": "OE"})
    for part, listing in [*listed, *vocabulary.UNPAIRED.items()]:
        for name, languages in entries(listing).items():
            for text in (fold(name), fold(name.translate(spelt_out))):
                earlier = found[text].languages if text in found else frozenset()
                found[text] = Word(text, part, languages | earlier)
        if part:
            found.setdefault(part, Word(part, part, frozenset(["en"])))
    return found


_VOCABULARY = _vocabulary()
_ENGLISH_PARTS = [
    text for text, word in _VOCABULARY.items() if word.part and "en" in word.languages
]
