"""A description to its words, with the body parts among them recognised."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sidemark.dicom.descriptions import part_words
from sidemark.dicom.descriptions.side_words import LANGUAGES, PLAIN_SIDE_WORDS, REASONS, entries

_MAX_CHARACTERS = 512
_FULL_FIELD = 64
_LONGEST_PHRASE = 4
_SIDE_PAIRS = "L.R|R.L|D.[GEIS]|[GEIS].D"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[_^]", " "),
        (r"\b[A-Z]*[LD]['`]|['`]S\b|(?<=[A-Z])\(S\)|\bDE L\b", " "),  # l'épaule, finger(s)
        (r"\bB/L\b", "BILATERAL"),
        (r"\b(DEUX|2)(?= (GENOUX|(MAIN|PIED|HANCHE|EPAULE|POIGNET|CHEVILLE|COUDE)S)\b)", "BILAT"),
        (r"\bS/P\b", "POST"),
        (r"\bDECUBIT\w+ (SUPIN|PRON|DORSAL|VENTRAL)\w*", " "),  # lying, but on no side
        (r"\b(C[- ]?ARM|ARMS? (UP|DOWN|RAISED)|HAND[- ]?(HELD|DOMINANT))\b", " "),
        (r"\bRE[- ]?(CHECK|EVAL\w*|DO|TAKE|PEAT|X-?RAY|READ|EXAM\w*|OP)\b|\bRE:", " "),
        (r"\bL ?[1-5] ?[-/ ] ?[LS] ?[1-5]\b|\bL-[1-5]\b|\bL ?[-/&] ?S\b", " LUMBAR "),
        (r"\b(X R|R X|R O|[23][- ]D|(INT|EXT)\.? R)\b", " "),
        (r"\b[A-Z]\d+\b|(?<=\d)[DEGIS]\b", " "),  # L5, D2, 3D
        (rf"\b(?!W|{_SIDE_PAIRS})([A-Z])[-/.&]([A-Z])\b", r"\1\2"),  # R/O, a.p.
    ]
]
_ENDINGS = re.compile(r"(GELENK(E|ES|S)?|GEL|KNOCHEN|SKELETT|S?AUFNAHMEN?|UE?BERSICHT|S)$")
_GLUED_SIDE = re.compile(r"(LEFT|RIGHT|LT|RT|BILAT)?(.+?)(LEFT|RIGHT|LT|RT|BILAT)?")


@dataclass(frozen=True)
class Word:
    text: str
    part: str | None = None
    """The Body Part Examined term, if the word or phrase names a part."""
    languages: frozenset[str] = LANGUAGES

    @property
    def paired(self) -> bool:
        return self.part in part_words.PAIRED


def split(description: str) -> list[Word]:
    words = list(_recognise(_tokens(description[:_MAX_CHARACTERS])))
    if any(word.part and word.languages == {"en"} for word in words):
        # In English "main", "pie" and "PE" are no parts.
        words = [Word(w.text) if w.text in ("MAIN", "PIE", "PE", "ATM") else w for w in words]
    return _without_reason(words)


def languages_of(words: Iterable[Word]) -> frozenset[str]:
    """Those that fit every word; for a mixed text, those that fit any."""
    known = [word.languages for word in words if word.languages != LANGUAGES]
    return LANGUAGES.intersection(*known) or frozenset().union(*known)


def _fold(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text.replace("\u2019", "'").upper())
    return "".join(c for c in decomposed if not unicodedata.combining(c))


def _tokens(description: str) -> list[str]:
    if len(description) == _FULL_FIELD:  # its last letters may be the start of "lateral"
        description = re.sub(r"\b\w{1,2}$", "", description)
    text = _fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", description))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    tokens: list[str] = []
    for token in re.findall(r"[^\W\d]+|\d+|[/+&]", text):
        glued = _GLUED_SIDE.fullmatch(token)
        if glued and token not in _VOCABULARY and glued[2] in _VOCABULARY:
            tokens += filter(None, glued.groups())
        else:
            tokens.append(token)
    return tokens


def _recognise(tokens: list[str]) -> Iterator[Word]:
    at = 0
    while at < len(tokens):
        for length in range(min(_LONGEST_PHRASE, len(tokens) - at), 0, -1):
            if word := _look_up(tokens[at : at + length]):
                break
        yield word or Word(tokens[at])
        at += length


def _look_up(phrase: list[str]) -> Word | None:
    inner = [t for t in phrase[1:-1] if t not in part_words.LINKING_WORDS and t != "/"]
    key = "_".join([phrase[0], *inner, phrase[-1]] if len(phrase) > 1 else phrase)
    if key in _VOCABULARY:
        return _VOCABULARY[key]
    stem = _VOCABULARY.get(_ENDINGS.sub("", key))
    return stem if stem and stem.part else None


def _without_reason(words: list[Word]) -> list[Word]:
    """In "chest, rule out left rib fracture" the image is of the chest."""
    for at, word in enumerate(words):
        if word.paired:
            break
        if word.text in REASONS and any(earlier.part == "CHEST" for earlier in words[:at]):
            return words[:at]
    if any(word.text == "PICC" for word in words):
        return [word for word in words if word.part != "ARM"]
    return words


def _vocabulary() -> dict[str, Word]:
    listed = [(None, part_words.LANGUAGE_HINTS), *part_words.PAIRED.items()]
    found = {text: Word(text, None, spoken) for text, (_, spoken) in PLAIN_SIDE_WORDS.items()}
    spelt_out = str.maketrans({"Ä": "AE", "Ö": "OE", "Ü": "UE"})
    for part, listing in [*listed, *part_words.UNPAIRED.items()]:
        for name, languages in entries(listing).items():
            for text in (_fold(name), _fold(name.translate(spelt_out))):
                found[text] = Word(text, part, languages)
        if part:
            found.setdefault(part, Word(part, part, frozenset(["en"])))
    return found


_VOCABULARY = _vocabulary()
