"""Says what the words round a word make of it: a title before it, or a finding named after it."""

import re

from sidemark.deid.reports.dates import UNIT
from sidemark.deid.reports.known import KnownIdentifiers, skeleton
from sidemark.deid.reports.lexicon import Kind
from sidemark.deid.reports.words import Words

AND = ("and", "och", "und", "y", "et")
SHORT_FOR_NAMES = ("st", "av", "avda", "bd", "ph", "th", "ch", "chr")
LONGEST_NAME = 7  # in words

_GRADE = re.compile(
    r"[ -](?:(?i:I{1,3}|IV|VI{0,3})[A-Ca-c]{0,2}|[0-6][A-Ca-c]?[1-3]?"
    r"|(?:[A-C]|(?<=-)[a-c])[1-3]?|#)"
    rf"(?!\w|[./:]\d|\. ?[A-Z]\.|{UNIT})"
)
_MEASURE = re.compile(rf" \d{{1,3}}(?:[.,]\d)?{UNIT}")
_LABEL_END = re.compile(r"\.? {0,3}[:=][ \n]{0,20}")
_BELONGING = ("of", "by", "to", "per", "de", "d")
_COMPARING = ("than", "vs", "versus")


class Context:
    """Holds a text's words, and gathers in `found` the replacement of each that is a name."""

    def __init__(self, words: Words, known: KnownIdentifiers, removed: frozenset[str]) -> None:
        self.words, self.known, self._removed = words, known, removed
        self.found: dict[int, str] = {}
        self.eponyms = {index for index in range(len(words)) if self._is_eponym(index)}

    def is_known(self, index: int) -> bool:
        """Tells whether the headers or the site have this word as a name."""
        word = self.words[index]
        return skeleton(word.key) in self._removed or self.known.is_name(word)

    def is_proper(self, index: int) -> bool:
        """Tells whether a word may be part of a name, and can be no finding that the lists have."""
        word = self.words[index]
        if word.kind is Kind.CLINICAL or word.entry.vital or index in self.eponyms:
            return False
        if word.kind is Kind.UNKNOWN:
            return not word.lower or word.entry.listed
        return not word.lower and (word.entry.listed or word.proper)

    def after_title(self, index: int) -> bool:
        words, gap = self.words, self.words[index].gap
        title = words[index - 1]
        if title.key in ("med", "dent") or (gap == " " and words.among(index - 1, "roles")):
            return words.among(index - 2, "titles") and title.gap in (" ", ".", ". ")
        stops = (".", ". ", ".: ") if len(title.key) < 5 else ()
        return words.among(index - 1, "titles") and gap in (" ", "  ", *stops)

    def after_label(self, index: int) -> bool:
        """Tells whether it follows "Radiologist:" or "reported by", where only a person fits."""
        words, gap = self.words, self.words[index].gap
        if self.is_heading(index):
            return False
        labelled = bool(_LABEL_END.fullmatch(gap))
        if words.among(index - 1, "connectors") and words.among(index - 2, "handovers"):
            return labelled or gap == " "
        return labelled and words.among(index - 1, "roles", "relatives")

    def after_role(self, index: int) -> bool:
        words, gap = self.words, self.words[index].gap
        stops = (". ",) if len(words[index - 1].key) < 5 else ()
        joined = gap in (" ", ", ", " (", ",\n", " - ", *stops)
        return joined and words.among(index - 1, "roles", "relatives", "credentials")

    def after_cue(self, index: int) -> bool:
        return self.after_title(index) or self.after_label(index) or self.after_role(index)

    def before(self, index: int, *lists: str) -> bool:
        """Tells whether a word of these lists follows it, with no full stop between."""
        return self.words[index + 1].gap in (" ", ", ", " (", "\n") and self.words.among(
            index + 1, *lists
        )

    def is_heading(self, index: int) -> bool:
        return self.words[index + 1].gap.lstrip(" ").startswith(":")

    def joined(self, index: int) -> bool:
        """Tells whether it and the word before can be of one name."""
        gap, before = self.words[index].gap, self.words[index - 1]
        short = len(before.key) == 1 or before.key in SHORT_FOR_NAMES
        return gap in (" ", "-", "^", "_", "'", "' ", " & ") or (short and gap in (".", ". ", ".-"))

    def beside_found(self, index: int) -> bool:
        return any(
            other in self.found and self.words[max(index, other)].gap in (" ", "-")
            for other in (index - 1, index + 1)
        )

    def beside_known(self, index: int) -> bool:
        words = self.words
        return any(
            words[max(index, other)].gap.strip(" ") in ("", ",", "^", "_", "-")
            and words[other].key != words[index].key
            and not words.among(other, "particles")
            and self.is_known(other)
            for other in (index - 1, index + 1)
        )

    def _is_eponym(self, index: int) -> bool:
        """Tells a name that stands for a finding, as in Smith fracture or fracture de Smith."""
        words, word = self.words, self.words[index]
        famous = word.entry.eponym
        if not (famous or (word.kind is not Kind.CLINICAL and word.entry.listed)):
            return False
        given = self.after_title(index - 1) and len(words[index - 1].key) == 1
        if given or self.after_title(index) or self.after_label(index):
            return False
        theirs = self.is_known(index)
        if theirs and (not famous or self.beside_known(index)):
            return False
        first, last = self._partner(index, -1), self._partner(index, 1)
        # After any other name, one letter may be an initial.
        grade = _GRADE.match(words.text, words[last].end)
        if grade and (famous or (len(grade[0]) > 2 and not self.after_role(first))):
            return True
        if famous and _MEASURE.match(words.text, words[last].end):
            return True
        if words[last + 1].gap == "'":
            # "Smith's fracture is healing" may be about his own.
            if not famous or (theirs and not words.among(first - 1, "articles", "sides")):
                return False
            last += 1
        after = words[last + 1]
        if after.gap in (" ", "-", "' ") and words.among(last + 1, "named"):
            signs = after.titled and after.gap == " " and not famous
            return not signs and not self.before(last + 1, "institutions")
        if not famous:
            return words.among(first - 1, "after") and words.among(first - 2, "named")
        gap = words[first].gap
        if self.after_role(first):
            return False
        # "Nach Smith" and "type Smith" say so themselves, but "de Smith" needs its fracture.
        things = (at for at in range(first - 1, first - 7, -1) if words.among(at, "named"))
        thing = next(things, None)
        near = thing is not None and not any(words[at].opens for at in range(thing + 1, first))
        short = gap == ". " and len(words[first - 1].key) < 4
        if words.among(first - 1, "after") and (short or gap in (" ", "'")):
            rare = not all(words[at].entry.common for at in range(first, last + 1))
            return near or (rare and first < last) or words[first - 1].key not in _BELONGING
        aside = near and gap == " (" and after.gap[:1] == ")"
        double = any(words[at].gap == "-" for at in range(first + 1, last + 1))
        return not theirs and (double or aside or words[first - 1].key in _COMPARING)

    def _partner(self, index: int, step: int) -> int:
        """Gives the far end of a double eponym, such as Salter-Harris or Greulich and Pyle."""
        words, edge = self.words, index
        while abs(edge - index) < LONGEST_NAME:
            ahead = edge + step * (2 if words[edge + step].key in AND else 1)
            if words[max(edge, edge + step)].gap not in ("-", " ", "/"):
                break
            if not words[ahead].entry.eponym:
                break
            edge = ahead
        return edge
