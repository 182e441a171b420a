"""Tells which of the five languages a report is in, by the words that each one's lists have."""

from collections import Counter
from collections.abc import Collection, Sequence

from sidemark.deid.reports.lexicon import LANGUAGES, Kind, fold, languages_with, vocabulary_of
from sidemark.deid.reports.words import ReportWord, Words, is_other_script, spellings, tidy


def language_of(text: str) -> str | None:
    """Gives en, sv, de, es or fr for a report, or None if it is in another language."""
    text = tidy(text)
    words = Words(text, language := likeliest_language(text))
    return None if is_foreign(words.all, language) else language


def likeliest_language(text: str, names: Collection[str] = ()) -> str:
    """Gives the language with the most words in the text. `names` and eponyms do not count."""
    eponyms = vocabulary_of("en")["eponyms"]
    votes: Counter[str] = Counter()
    for word in spellings(text):
        key = fold(word)
        silent = is_other_script(word) or len(key) < 2 or key in names or key in eponyms
        languages = () if silent else languages_with(key)
        votes.update(dict.fromkeys(languages, 60 // max(len(languages), 1)))
    return max(LANGUAGES, key=lambda language: votes[language])


def is_foreign(
    words: Sequence[ReportWord], language: str, names: Sequence[ReportWord] = ()
) -> bool:
    """Tells whether half of the words are of no known language, or one is plainly another's.

    `names` are words that were taken for names, as those of another language could be.
    """
    if any(_is_foreign_word(word, language) for word in [*words, *names]):
        return True
    counted = [word for word in words if len(word.text) > 1 or is_other_script(word.text)]
    known = sum(w.kind in (Kind.CLINICAL, Kind.EVERYDAY) or w.entry.eponym for w in counted)
    unknown = sum(w.kind is Kind.UNKNOWN and not (w.proper or w.entry.eponym) for w in counted)
    # Dictionaries and Latin roots also take in many words of the languages next door.
    unknown += sum(w.kind is Kind.DICTIONARY and not w.proper for w in counted) // 2
    return bool(counted) and unknown >= known


def _is_foreign_word(word: ReportWord, language: str) -> bool:
    vocabulary = vocabulary_of(language)
    heads = (word.key[cut:] for cut in range(1, min(len(word.key), 40) - 6))
    if vocabulary["foreign"].isdisjoint([word.key, *heads]):
        return False
    inflected = word.text.isascii() and vocabulary.inflected(word.key)
    if word.kind is not Kind.UNKNOWN and (inflected or not word.entry.derived):
        return False
    # Initials and names may be spelt like another language's small words.
    return word.text.islower() or (len(word.key) > 2 and not (word.proper and word.entry.listed))
