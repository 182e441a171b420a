"""Descriptions written anew from a closed vocabulary, so that no free text can get through."""

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from sidemark.deid.identifiers import Secrets, attributes
from sidemark.deid.profile import DESCRIPTORS
from sidemark.dicom.attributes import texts
from sidemark.dicom.descriptions import part_words, side_words
from sidemark.dicom.descriptions.fields import described
from sidemark.dicom.descriptions.sides import described_side
from sidemark.dicom.descriptions.words import Word, split
from sidemark.laterality.sides import Side

_SIDES = {Side.LEFT: "LEFT", Side.RIGHT: "RIGHT", Side.BOTH: "BILATERAL"}
_SHORT_SIDES = {"LEFT": "LT", "RIGHT": "RT", "BILATERAL": "BOTH"}
_VIEWS = {
    **{view: view for view in ("AP", "PA", "DP", "AXIAL", "AXILLARY", "SKYLINE", "SUNRISE")},
    **{view: view for view in ("TUNNEL", "MORTISE", "FROG", "OUTLET", "INLET", "TANGENTIAL")},
    **{view: view for view in ("SUPINE", "PRONE", "ERECT", "UPRIGHT", "STANDING", "SITTING")},
    **{view: view for view in ("FLEXION", "EXTENSION", "INTERNAL", "EXTERNAL", "STRESS")},
    **{view: view for view in ("PORTABLE", "LORDOTIC", "DECUBITUS")},
    **dict.fromkeys(["FRONTAL", "FACE", "FRENTE"], "FRONTAL"),
    **dict.fromkeys(side_words.LATERAL, "LATERAL"),
    **dict.fromkeys(side_words.OBLIQUE, "OBLIQUE"),
    **dict.fromkeys(["WB", "WEIGHTBEARING", "BEARING"], "WB"),
    **{"ANTEROPOSTERIOR": "AP", "POSTEROANTERIOR": "PA", "DECUB": "DECUBITUS", "NWB": "NWB"},
    **{"STEHEND": "STANDING", "DEBOUT": "STANDING", "PORT": "PORTABLE"},
}
VOCABULARY = frozenset(
    [
        *(*part_words.PAIRED, *part_words.UNPAIRED, *_VIEWS.values()),
        *(*_SHORT_SIDES, *_SHORT_SIDES.values(), "AND", "XR"),
    ]
)
"""Every word that a cleaned description can hold."""

_LONG_STRING = 63
"""One short of the limit: a full field is read as if it had been cut."""
_CODE_STRING = 16


def drop_names(ds: Dataset, secrets: Secrets) -> None:
    """From the descriptions of `ds` itself, before a name can be taken for a part or a side."""
    for item, tag, _ in attributes(ds):
        if keyword_for_tag(tag) in (*DESCRIPTORS, "CodeMeaning"):
            given = " ".join(texts(item, tag))
            if (unnamed := secrets.without_names(given)) != given:
                item.add_new(tag, "UT", unnamed)


class Describer:
    """What a short word means depends on the rest of the header, so there is one for each."""

    def __init__(self, ds: Dataset, secrets: Secrets) -> None:
        self._context = described(ds)
        self._secrets = secrets

    def description(self, text: str) -> str:
        """Such as "LEFT WRIST PA"; empty if the text names no part, side or view."""
        words = split(text)
        named = self._parts(words)
        views = self._views(words)
        if views and len(named) == 1 and named[0] in _SHORT_SIDES:
            named.append("XR")  # "left lateral" would be a position
        return _fitted(named + views, _LONG_STRING)

    def body_part(self, text: str) -> str:
        """The same, within the length of a code string."""
        named = self._parts(split(text))
        if len(" ".join(named)) > _CODE_STRING:
            named = [_SHORT_SIDES.get(word, word) for word in named if word != "AND"]
        return _fitted(named, _CODE_STRING)

    def _parts(self, words: list[Word]) -> list[str]:
        parts = {word.part: word.paired for word in words if word.part}
        named: list[str] = []
        last = None
        for part, paired in parts.items():
            side = self._side(words, part) if paired else None
            named += ["AND"] if named else []
            named += [_SIDES[side], part] if side and side is not last else [part]
            last = side
        if not parts and (side := self._side(words, None)):
            return [_SIDES[side]]
        return named

    def _side(self, words: list[Word], part: str | None) -> Side | None:
        context = self._context
        return described_side(words, paired=context.paired, part=part, languages=context.languages)

    def _views(self, words: list[Word]) -> list[str]:
        found = [word.text for word in words]
        views = [_VIEWS[w] for w in found if w in _VIEWS and not self._secrets.found_in(w)]
        negated = not {"NON", "NONWEIGHT"}.isdisjoint(found)
        return list(dict.fromkeys("NWB" if negated and view == "WB" else view for view in views))


def _fitted(words: list[str], length: int) -> str:
    while words and (len(" ".join(words)) > length or words[-1] == "AND"):
        words = words[:-1]
    return " ".join(words)
