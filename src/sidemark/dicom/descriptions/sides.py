"""Tells which side a description gives to the examined part."""

from dataclasses import dataclass
from itertools import pairwise

from sidemark.dicom.descriptions import vocabulary as known
from sidemark.dicom.descriptions.words import Word, languages_of
from sidemark.laterality.sides import Side, combine

_NOTHING = Word("")
_VIEWS = known.FRONTAL | known.LATERAL | known.OBLIQUE
_FILLERS = known.LATERAL | {"SIDE", "SIDED"}
_BEFORE_A_COMPARISON = known.word_set("a the / cliche cliches une un una der")
_ONE_OF_A_PAIR = known.word_set("uni unilat unilateral unilaterale einseitig one single either")
_NUMBERED_PARTS = ("FINGER", "TOE", "RIB")


@dataclass(frozen=True)
class _Mention:
    """Holds a word that may name a side, in its place among the others."""

    words: list[Word]
    at: int
    side: Side
    languages: frozenset[str]  # those that the text may be in

    @property
    def text(self) -> str:
        return self.words[self.at].text

    @property
    def plain(self) -> bool:
        return self.text in known.PLAIN_SIDE_WORDS

    def word(self, offset: int) -> Word:
        at = self.at + offset
        return self.words[at] if 0 <= at < len(self.words) else _NOTHING

    def neighbour(self, step: int, skipping: frozenset[str]) -> Word:
        offset = step
        while self.word(offset).text in skipping:
            offset += step
        return self.word(offset)

    @property
    def last_part(self) -> Word:
        return next((word for word in reversed(self.words[: self.at]) if word.part), _NOTHING)

    @property
    def before_a_part(self) -> bool:
        """Tells whether a part follows, with room for an ordinal, as in "L 5th toe"."""
        return any(self.word(offset).part for offset in (1, 2, 3))

    @property
    def ends_phrase(self) -> bool:
        after = self.word(1).text
        return not after or after.isdigit() or after in _VIEWS | known.TECHNIQUE

    @property
    def beside_other_side(self) -> bool:
        """Tells whether the other side stands next to it, as in "L+R" and "dx e sx"."""
        joiners = known.AND | known.OR
        others = (self.word(s * (2 if self.word(s).text in joiners else 1)) for s in (-1, 1))
        return any(map(self.is_opposed_by, others))

    def is_opposed_by(self, other: Word) -> bool:
        """Tells whether another word may name a different side, in the language of this text."""
        _, spoken = known.SHORT_SIDE_WORDS.get(other.text, (None, self.languages))
        return bool(spoken & self.languages) and _side_named(other.text) not in (None, self.side)


def described_side(
    words: list[Word], *, paired: bool | None, part: str | None, languages: frozenset[str]
) -> Side | None:
    """Reads a text's side, given the `paired`, `part` and `languages` of the whole header."""
    parts = [word for word in words if word.part]
    if parts:
        paired = any(word.paired for word in parts)
    if paired is False:
        return None
    if (own := languages_of(words)) != known.LANGUAGES:
        # "Hand DX" may be English, unless the rest of the header is in another of its languages.
        foreign = "en" not in languages and own & languages
        languages = own - {"en"} if foreign else own
    mentions = [
        _Mention(words, at, side, languages)
        for at, w in enumerate(words)
        if (side := _side_named(w.text))
    ]
    mentions = [
        mention
        for mention in mentions
        if _names_a_side(mention, paired) and not _is_position(mention, paired)
    ]
    mentions = _without_obliques(mentions)
    if any(len(mention.text) > 1 for mention in mentions):
        mentions = [m for m in mentions if len(m.text) > 1 or _stands_up_to_a_word(m)]
    if _is_undecided(mentions):
        return None
    if paired and asks_for_comparison(words):
        return Side.BOTH
    return _side_of_part(mentions, words, part) or combine(m.side for m in mentions)


def asks_for_comparison(words: list[Word]) -> bool:
    """Tells whether a text asks for the other limb too, as "with comparison view" does."""
    texts = [word.text for word in words if word.text not in _BEFORE_A_COMPARISON]
    return any(
        before in known.WITH
        and text in known.COMPARISON
        and known.EARLIER.isdisjoint(texts[at + 2 : at + 5])
        for at, (before, text) in enumerate(pairwise(texts))
    )


def names_a_pair(words: list[Word]) -> bool:
    """Tells an exam such as "hands, arthritis series". A plural alone may be a menu's heading."""
    limbs = [word for word in words if word.paired]
    sided = (word for word, after in pairwise([*words, _NOTHING]) if not _leads_on(word, after))
    return (
        len(words) > 1
        and bool(limbs)
        and all(word.plural for word in limbs)
        and not any(_side_named(word.text) for word in sided)
        and _ONE_OF_A_PAIR.isdisjoint(word.text for word in words)
    )


def _leads_on(word: Word, after: Word) -> bool:
    """Tells an article, an "and" or a modality before a part, as in "der Hände" and "DX feet"."""
    return word.text in ("DER", "E", "DX") and after.paired


def _side_named(text: str) -> Side | None:
    entry = known.PLAIN_SIDE_WORDS.get(text) or known.SHORT_SIDE_WORDS.get(text)
    return entry[0] if entry else None


def _names_a_side(mention: _Mention, paired: bool | None) -> bool:
    if mention.plain:
        return not (mention.text == "HOGER" and "nl" in mention.languages)  # Dutch for "higher"
    if paired:
        return _abbreviates_a_side(mention)
    # A billing list may cut the part past recognition, and still end in its modifier.
    ends_an_order = mention.at > 0 and (mention.ends_phrase or mention.word(-1).text == "XR")
    return (
        mention.text in ("LT", "RT")
        and (ends_an_order or mention.beside_other_side)
        and not _is_another_word(mention)
    )


def _abbreviates_a_side(mention: _Mention) -> bool:
    text, languages = mention.text, mention.languages
    if not known.SHORT_SIDE_WORDS[text][1] & languages or _is_another_word(mention):
        return False
    if mention.beside_other_side:
        return True
    if text in known.NEVER_IN_ENGLISH and "en" in languages:
        return False
    if text not in known.BEFORE_THE_PART and not mention.last_part.paired:
        partless = not any(word.part for word in mention.words)
        return partless and mention.at > 0 and "en" not in languages and mention.ends_phrase
    if len(text) > 1 and text != "RE":
        return True
    opens = mention.word(1).paired or (mention.at == 0 and mention.before_a_part)
    closes = mention.ends_phrase and not (mention.last_part.part or "").endswith("SPINE")
    return mention.word(-1).paired or opens or closes


def _is_another_word(mention: _Mention) -> bool:
    """Tells whether a side's abbreviation here means something else."""
    before, after, languages = mention.word(-1), mention.word(1), mention.languages
    after_a_view = before.text in known.AND and mention.word(-2).text in _VIEWS - known.LATERAL
    match mention.text:
        case "L" | "LT" if after_a_view:  # "AP/LT", a lateral view
            return not after.paired
        case "L" if after.paired:  # "l'épaule" without its apostrophe
            return not after.languages & {"en", "de", "nl"}
        case "LT" if "en" not in languages:  # German for "according to"
            return not (mention.ends_phrase or after.paired)
        case "E":  # "and"
            joins = mention.before_a_part or after.text in known.LATERAL | known.OBLIQUE
            return joins or not (
                mention.ends_phrase and (before.paired or mention.beside_other_side)
            )
        case "BI":
            return after.text in known.BI_PREFIXES
        case "H" if not mention.beside_other_side:  # "hours"
            return not before.paired
        case "I" | "V" if not mention.beside_other_side:  # "first", "fifth"
            return not before.paired or before.part in _NUMBERED_PARTS or bool(after.part)
        case "D" if before.part in _NUMBERED_PARTS:  # "digit"
            return after.text in ("I", "II", "III", "IV", "V")
        case "SIN":  # Spanish for "without"
            return "es" in languages and not mention.ends_phrase
        case "DER":  # a German article
            return "de" in languages and bool(after.part)
    return False


def _is_position(mention: _Mention, paired: bool | None) -> bool:
    """Tells whether the side is that of the patient's position or of the beam."""
    before, after = mention.word(-1), mention.word(1)
    for step in (-1, 1):  # "left to right"
        if mention.word(step).text in known.TO and mention.is_opposed_by(mention.word(2 * step)):
            return True
    if after.paired:
        return False
    if mention.side is Side.BOTH and after.text in known.NOT_TWO_LIMBS | known.OBLIQUE:
        return not (before.paired and mention.text.startswith("BI"))
    following = mention.neighbour(1, _FILLERS).text
    preceding = mention.neighbour(-1, _FILLERS | {"TO", "THE", "ON"}).text
    if following in known.NO_SIDE_BEFORE:
        return True
    # "Knee left flexion" bends the knee, but "flexion left" after a spine bends the patient.
    if {following, preceding} & (known.POSITIONS - ({"FLEXION"} if paired else set())):
        return True
    if after.text in known.FRONT_OR_BACK and mention.word(2).text in known.OBLIQUE:
        return True
    if before.text in known.FRONT_OR_BACK and mention.word(-2).text in known.OBLIQUE:
        return True
    of_a_limb = mention.last_part.paired if mention.last_part.part else paired
    return not of_a_limb and bool({before.text, after.text} & (known.LATERAL | known.OBLIQUE))


def _without_obliques(mentions: list[_Mention]) -> list[_Mention]:
    # In "wrist, left, AP and right oblique", the first side is the part's, the second a view's.
    if not mentions or not (mentions[0].word(-1).paired or mentions[0].word(1).paired):
        return mentions
    first, *later = mentions
    if first.beside_other_side or first.word(1).text in known.OBLIQUE:
        return mentions
    beside = known.AND | {mention.text for mention in later}
    return [first] + [
        mention
        for mention in later
        if mention.neighbour(1, beside).text not in known.OBLIQUE
        or mention.before_a_part
        or any(word.paired for word in mention.words[first.at + 2 : mention.at])
    ]


def _stands_up_to_a_word(letter: _Mention) -> bool:
    # Beside a spelt-out side, a lone letter counts only with a part or a partner of its own.
    if letter.word(1).paired:
        return True
    if letter.word(-1).paired:
        return sum(word.paired for word in letter.words) > 1
    return letter.beside_other_side and not known.AND.isdisjoint(
        [letter.word(-1).text, letter.word(1).text]
    )


def _is_undecided(mentions: list[_Mention]) -> bool:
    if any(mention.word(-1).text in ("NOT", "NICHT") for mention in mentions):
        return True
    if len({mention.side for mention in mentions}) < 2:
        return False
    if len({m.side for m in mentions if m.beside_other_side}) == len(Side):
        return True  # an order form's "RT/LT/BIL"
    return any(
        (mention.beside_other_side and mention.word(1).text in known.OR)
        # "Right hip, left lateral" may be a second hip or a position.
        or (
            mention.word(1).text in known.LATERAL | known.OBLIQUE
            and not mention.beside_other_side
            and sum(word.paired for word in mention.words) < 2
        )
        for mention in mentions
    )


def _side_of_part(mentions: list[_Mention], words: list[Word], part: str | None) -> Side | None:
    """Gives the side of the image's own part, in a text like "left hand and wrist, right foot"."""
    sides = {mention.at: mention.side for mention in mentions}
    places = [at for at, word in enumerate(words) if word.paired or at in sides]
    if places and places[-1] in sides:  # each side follows its parts
        places.reverse()
    if not places or places[0] not in sides or places[-1] in sides:
        return None
    if any(one in sides and other in sides for one, other in pairwise(places)):
        return None
    own: list[Side] = []
    side = sides[places[0]]
    for at in places:
        side = sides.get(at, side)
        if words[at].paired and words[at].part == part:
            own.append(side)
    return combine(own)
