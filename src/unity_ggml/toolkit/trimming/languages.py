"""A language's scripts, and how often its words use each token, from `wordfreq`'s lists."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

import langcodes
import numpy as np
import regex
from langcodes.data_dicts import LIKELY_SUBTAGS

from unity_ggml.base.errors import errors_about
from unity_ggml.formats.protocol import Protocol
from unity_ggml.native_loader import NativeError
from unity_ggml.native_loader.languages import find_language
from unity_ggml.toolkit.trimming.pieces import Counts, Pieces

# Unicode's scripts for those of ISO 15924's codes that are not its own.
_UNICODE_SCRIPTS = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hang",),
}
# Their lists cut a text into other words than SentencePiece sees, whose pieces span several.
_UNSERVED_SCRIPTS = {"Hani", "Hang"}
# wordfreq's codes, where they are not the usual ones. Its `sh` is in Latin letters.
_LIST_NAMES = {"no": "nb", "hr": "sh", "bs": "sh"}
# The lists fold these spellings, which texts have, into one.
_FOLDED_SPELLINGS = {
    "de": ("ss", "ß"),
    "el": (r"σ\b", "ς"),
    "ro": ("ș", "ş"),
    "tr": (r"\bi", "İ"),
}
# The share of a word's uses that have each form. Tokens differ after a hyphen or a quotation mark.
_CAPITALIZED, _UPPER_CASE, _RESPELLED, _ATTACHED = 0.3, 0.005, 0.5, 0.03
_MIXED_CASE = 0.001
# This takes in the longest list. The rarest words are tried only as they are and capitalized.
_MAX_LISTED_WORDS, _WORDS_IN_EVERY_FORM = 1_000_000, 200_000
_NUM_LOAN_WORDS, _NUM_COMMON_WORDS = 20_000, 3000


@dataclass(frozen=True)
class Language:
    code: str
    """The model's code for it or, if the model has none, NLLB's."""
    scripts: tuple[str, ...]
    """Empty if they are not known."""
    word_list: str | None

    @staticmethod
    def named(name: str, protocol: Protocol) -> Language:
        """Returns the language called `name`.

        It must be one of the model's, unless the model is not told its source and so may read any.
        """
        with errors_about("--languages", NativeError):
            try:
                code, full_code = find_language(name, list(protocol.languages))
            except NativeError:
                reads_any = any(not each.source and not each.task for each in protocol.directions)
                if protocol.language_tokens and not reads_any:
                    raise
                code, full_code = find_language(name)
        return _described(code, full_code)

    def token_counts(self, pieces: Pieces, max_words: float = math.inf) -> Counts:
        """Returns how often each token occurs in a text of the language's words, up to a factor."""
        import wordfreq  # The lite package trims by texts without it.

        assert self.word_list
        counts, num_words = np.zeros(pieces.size), 0
        for centibels, words in enumerate(wordfreq.get_frequency_list(self.word_list)):
            if num_words >= min(max_words, _MAX_LISTED_WORDS):
                break
            if not words:
                continue
            frequency = 10 ** (-centibels / 100)
            np.add.at(counts, pieces.in_any_case(words), frequency * _MIXED_CASE)
            for forms, share in self._forms(words, is_rare=num_words >= _WORDS_IN_EVERY_FORM):
                np.add.at(counts, pieces.tokens_of(forms), frequency * share)
            num_words += len(words)
        return counts

    def common_words(self) -> list[str]:
        """Returns the commonest words first, or none if the language has no list."""
        if not self.word_list:
            return []
        import wordfreq

        return list(wordfreq.top_n_list(self.word_list, _NUM_COMMON_WORDS, "small"))

    def _forms(self, words: list[str], is_rare: bool) -> Iterator[tuple[list[str], float]]:
        """Yields the forms that the words take in a text, each with its share of their uses.

        A list has only lower case, and does not show what stands before a word.
        """
        spellings = [(words, 1.0)]
        if self.word_list in _FOLDED_SPELLINGS:
            folded, written = _FOLDED_SPELLINGS[self.word_list]
            respelled = [re.sub(folded, written, word) for word in words if re.search(folded, word)]
            spellings.append((respelled, _RESPELLED))
        for plain, share in spellings:
            capitalized = [word[:1].upper() + word[1:] for word in plain]
            for forms, own_share in (plain, share), (capitalized, share * _CAPITALIZED):
                yield forms, own_share
                if not is_rare:
                    yield [f'"{word}' for word in forms], own_share * _ATTACHED
        if not is_rare:
            yield [word.upper() for word in words], _UPPER_CASE


def loan_word_counts(pieces: Pieces) -> Counts:
    """Returns the counts for common English words and names, which text in any language has."""
    return Language("eng", ("Latn",), "en").token_counts(pieces, _NUM_LOAN_WORDS)


def guess_languages(
    lines: Sequence[str], codes: Sequence[str], protocol: Protocol
) -> list[str | None]:
    """Returns which of `codes` each line seems to be in, or None if it is in none of their scripts.

    Common words decide between the languages of one script.
    """
    if not lines:
        return []
    scores = np.zeros((len(codes), len(lines)))
    words = [regex.findall(r"[\p{L}\p{M}]+", line.casefold()) for line in lines]
    for row, code in zip(scores, codes, strict=True):
        language = Language.named(code, protocol)
        ranks = {word: rank for rank, word in enumerate(language.common_words(), 1)}
        letter = "|".join(rf"\p{{Script={script}}}" for script in language.scripts)
        for index, line in enumerate(lines):
            if letter and regex.search(letter, line):
                found = [ranks[word] for word in words[index] if word in ranks]
                row[index] = sum(math.log(2 * _NUM_COMMON_WORDS / rank) for rank in found)
                row[index] += len(regex.findall(letter, line))
    return [codes[int(each.argmax())] if each.any() else None for each in scores.T]


def _described(code: str, full_code: str) -> Language:
    base, *subtags = re.split("[_-]", full_code or code)
    standard = _standard_code(base)
    usual = _unicode_scripts(LIKELY_SUBTAGS.get(standard, "").split("-"))
    scripts = _unicode_scripts(subtags) or usual
    if base == "sat":  # NLLB's `sat_Beng` is written in Ol Chiki.
        scripts = (*scripts, "Olck")
    if code == "sr":  # Serbian has two scripts, and this code does not say which a model writes.
        scripts = ("Cyrl", "Latn")
    name = _LIST_NAMES.get(standard, standard)
    is_served = scripts == usual and _UNSERVED_SCRIPTS.isdisjoint(scripts)
    has_list = is_served and name in _word_lists()
    return Language(code, scripts, name if has_list else None)


@cache
def _word_lists() -> set[str]:
    if not find_spec("wordfreq"):
        return set()
    import wordfreq

    return set(wordfreq.available_languages())


def _standard_code(code: str) -> str:
    """Returns `de` for `deu`, and `ar` for `arb`."""
    try:
        return str(langcodes.Language.get(code).prefer_macrolanguage().language)
    except ValueError:
        return code


def _unicode_scripts(subtags: Iterable[str]) -> tuple[str, ...]:
    """Returns the Unicode scripts of the first subtag that names a script, or () if none does."""
    for subtag in subtags:
        scripts = _UNICODE_SCRIPTS.get(subtag, (subtag,))
        if re.fullmatch("[A-Z][a-z]{3}", subtag):
            with contextlib.suppress(regex.error):
                regex.compile(rf"\p{{Script={scripts[0]}}}")
                return scripts
    return ()
