"""Tells which of the five languages a report is in, by the words that each one's lists have."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from sidemark.deid.reports.lexicon import LANGUAGES, Kind, fold, languages_with, vocabulary_of
from sidemark.deid.reports.words import ReportWord, Words, is_other_script, spellings, tidy

_NEIGHBOURS = ("no", "nn", "da", "fi", "nl", "it", "pt", "gl", "ca", "ro", "pl", "cs", "hr", "tr")
_SURE_MARGIN = 8  # in the identifier's log-likelihood
_FEW, _ENOUGH = 4, 300  # words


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
        # A word that a list has says more than one that endings and compounds can make.
        listing = [each for each in languages if vocabulary_of(each).as_listed(key)]
        voters, weight = (listing, 240) if listing else (list(languages), 60)
        votes.update(dict.fromkeys(voters, weight // max(len(voters), 1)))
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
    return bool(counted) and (unknown >= known or _is_spelt_like_another(counted, language))


def _is_spelt_like_another(words: Sequence[ReportWord], language: str) -> bool:
    """Tells Norwegian or Portuguese, whose words the rules would take for their neighbours'."""
    vocabulary = vocabulary_of(language)
    plain = [word for word in words if not (word.proper or word.entry.eponym)]
    derived = [word.key for word in plain if word.entry.derived]
    # The identifier errs on a few words, so it is not asked if the lists have them all.
    if all(map(vocabulary.inflected, derived)):
        return False
    scores = dict(_identifier().rank(" ".join(word.text.lower() for word in plain[:_ENOUGH])))
    # So few words must show their language, since no margin can.
    if len(words) <= _FEW and any(
        vocabulary.derived(key) is not Kind.CLINICAL and not vocabulary.inflected(key)
        for key in derived
    ):
        return bool(scores[language] < max(scores.values()))
    return bool(max(scores.values()) - max(scores[each] for each in LANGUAGES) > _SURE_MARGIN)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages([*LANGUAGES, *_NEIGHBOURS])
    return identifier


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
