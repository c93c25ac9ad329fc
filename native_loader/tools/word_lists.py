"""Prints `src/text/word_lists.inc`, the words that tell whether a dot ends a sentence.

Install babel, sacremoses, stopwordsiso and wordfreq, and pass a checkout of
github.com/wikimedia/sentencex, whose wheel does not expose its lists.

This and `unicode_ranges.py` draw on these sources:

- The Unicode Character Database through `regex`, and CLDR through Babel, for stops, month names and
  ordinals. Unicode License, © Unicode, Inc.
- The Moses project's non-breaking prefixes, as sacremoses ships them. MIT, © 2020 alvations.
- Wikimedia's sentencex, for abbreviations and words that start English sentences. MIT, © 2025
  Santhosh Thottingal.
- Stopwords ISO, for words that start sentences in other languages. MIT.
- wordfreq, by Robyn Speer, only to choose among those entries. Apache 2.0, with data under CC BY-SA
  4.0.
"""

import argparse
import textwrap
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import babel
import regex
import stopwordsiso
import wordfreq
from sacremoses.corpus import NonbreakingPrefixes

# The words of each kind, by two-letter language code. `word_lists.h` describes the kinds.
Lists = dict[str, dict[str, set[str]]]

EVERY_LANGUAGE = ""
# Moses' Estonian is a copy of its Finnish, and its Tetum of its Portuguese. Its Chinese lists
# have English words only.
UNUSED_MOSES_LISTS = {"et", "tdt", "yue", "zh"}
# Punjabi's name for the letter C is also its word for "was", which ends many sentences.
NOT_ABBREVIATIONS = {"ਸੀ"}
# Once in 10,000 words. An entry with a vowel that is this frequent is an ordinary word too.
COMMON_ZIPF = 5.0
# English is the default language, so its rarer words must not be taken for others' abbreviations.
ENGLISH_ZIPF = 3.7
RARE_ZIPF = 4.0
# Those that wordfreq reads without a word segmenter.
FREQUENCY_LANGUAGES = set(wordfreq.available_languages()) - {"ja", "ko", "zh"}
VOWEL = regex.compile(r"[aeiouyà-æè-ïò-öø-ýаеёиіїоуыэюяαεηιουωάέήίόύώ]")


def nllb_codes() -> dict[str, list[str]]:
    """Returns NLLB's codes, less the script, for each two-letter code."""
    table = Path(__file__).parents[1] / "src" / "text" / "language_names.inc"
    codes = defaultdict(list)
    for row in regex.findall(r'^"(.*)",', table.read_text(encoding="utf-8"), regex.MULTILINE):
        code, _, _, *aliases = row.split()
        for alias in aliases:
            if len(alias) == 2:
                codes[alias].append(code[:3])
    return codes


def is_useful(word: str) -> bool:
    """Returns false for what the splitter knows by its shape, or never looks up."""
    is_initial = len(word) == 1 and word.isupper()
    is_word = regex.fullmatch(r"[\p{L}\p{M}\u200c\u200d]{1,10}", word)
    is_roman_number = regex.fullmatch(r"[IVX]+|[ivx]{2,}", word)
    return bool(is_word) and not (is_initial or is_roman_number or word in NOT_ABBREVIATIONS)


def is_common(word: str, language: str, least_zipf: float = COMMON_ZIPF) -> bool:
    if not word.islower() or not VOWEL.search(word) or language not in FREQUENCY_LANGUAGES:
        return False
    return wordfreq.zipf_frequency(word, language, "small") >= least_zipf


def is_long_and_rare(word: str) -> bool:
    if len(word) < 4 or not word.islower() or not regex.match(r"\p{Latin}|\p{Cyrillic}", word):
        return False
    return not any(is_common(word, language, RARE_ZIPF) for language in FREQUENCY_LANGUAGES)


def is_common_elsewhere(word: str, lists: Lists) -> bool:
    """Returns whether a language that does not list a word as a title uses it as a word."""
    english = lists["en"]["before_name"] | lists["en"]["before_lower_case"]
    if word not in english and is_common(word, "en", ENGLISH_ZIPF):
        return True
    others = (each for each in FREQUENCY_LANGUAGES if word not in lists[each]["before_name"])
    return any(is_common(word, language) for language in others)


def read_sentencex(path: Path) -> set[str]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return {line.split("//")[0].strip().rstrip(".") for line in lines} - {""}


def abbreviations(sentencex: Path) -> Lists:
    """Returns each language's own abbreviations, from Moses, sentencex and CLDR."""
    lists: Lists = defaultdict(lambda: defaultdict(set))
    moses = NonbreakingPrefixes()
    for language in set(moses.available_langs.values()) - UNUSED_MOSES_LISTS:
        for entry in moses.words(language):
            kind = "before_number" if "#NUMERIC_ONLY#" in entry else "before_name"
            lists[language][kind].add(entry.split("#")[0].strip())
    for path in (sentencex / "abbrev").glob("*.txt"):
        # These lists include words that often end a sentence, so Moses' decide where both exist.
        words = read_sentencex(path)
        has_case = any(word.islower() for word in words if not word.isascii() or len(word) > 2)
        kind = "before_lower_case" if path.stem in lists and has_case else "before_name"
        lists[path.stem][kind] |= words
    for language, kinds in lists.items():
        months = babel.Locale(language).months["format"]
        short_months = set(months["abbreviated"].values()) - set(months["wide"].values())
        short_months = {month.rstrip(".") for month in short_months}
        cased_months = {month for month in short_months if month.lower() != month.upper()}
        kinds["before_name"] -= cased_months
        kinds["before_lower_case"] |= cased_months
        for kind in list(kinds):
            kinds[kind] = set(filter(is_useful, kinds[kind]))
    return lists


def shared_abbreviations(lists: Lists) -> dict[str, set[str]]:
    """Returns the abbreviations that hold in any language: those on which its script agrees."""

    def votes_needed(word: str) -> int:
        if regex.match(r"\p{Latin}", word):
            return 4 if word.islower() else 3
        return 2 if regex.match(r"\p{Cyrillic}", word) else 1

    shared = {}
    votes: dict[str, set[str]] = defaultdict(set)
    # A word that may stand before a name may stand before the rest too, so votes carry over.
    for kind in ("before_name", "before_lower_case", "before_number"):
        for language, kinds in lists.items():
            for word in kinds[kind]:
                votes[word].add(language)
        shared[kind] = {word for word in votes if len(votes[word]) >= votes_needed(word)}
        # English titles turn up untranslated in every language.
        shared[kind] |= {word for word in lists["en"][kind] if not word.islower()}
    # A small letter is little sign of a new sentence, so there one language's word is enough.
    for kinds in lists.values():
        words = kinds["before_name"] | kinds["before_lower_case"]
        shared["before_lower_case"] |= set(filter(is_long_and_rare, words))
    return shared


def weaken_common_words(kinds: dict[str, set[str]], is_a_word: Callable[[str], bool]) -> None:
    """Lets common words hold before a number only, and leaves each entry in one list."""
    common = set(filter(is_a_word, kinds["before_name"] | kinds["before_lower_case"]))
    kinds["before_name"] -= common
    kinds["before_lower_case"] -= common | kinds["before_name"]
    kinds["before_number"] |= common
    kinds["before_number"] -= kinds["before_name"] | kinds["before_lower_case"]


def writes_ordinals_with_a_dot(language: str) -> bool:
    # Turkish and Polish do so too, though not in dates.
    if language in ("tr", "pl"):
        return True
    if not babel.localedata.exists(language):
        return False
    return "d." in babel.Locale(language).date_formats["long"].pattern


def starters(language: str) -> set[str]:
    """Returns the most frequent function words, capitalised, if the language's script has case."""
    if language not in FREQUENCY_LANGUAGES:
        return set()
    words = stopwordsiso.stopwords(language) & set(wordfreq.top_n_list(language, 100))
    return {word.capitalize() for word in words if word.islower() and word.isalpha()}


def print_row(code: str, kind: str, words: set[str]) -> None:
    if words:
        lines = textwrap.wrap(" ".join(sorted(words)), 92)
        literals = "\n".join(f'    U"{line} "' for line in lines)
        print(f'{{"{code}", WordKind::{kind},\n{literals}}},')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentencex", type=Path)
    sentencex = parser.parse_args().sentencex / "src" / "languages"

    lists = abbreviations(sentencex)
    shared = defaultdict(set, shared_abbreviations(lists))
    weaken_common_words(shared, partial(is_common_elsewhere, lists=lists))
    shared["starter"] = read_sentencex(sentencex / "starters" / "en.txt")
    for language, kinds in lists.items():
        weaken_common_words(kinds, partial(is_common, language=language))

    codes = nllb_codes()
    ordinal_languages = list(filter(writes_ordinals_with_a_dot, codes))
    for language in ordinal_languages:
        months = babel.Locale(language).months["format"]["wide"].values()
        shared["month"] |= {month for month in months if month.istitle() and month.isalpha()}
    for language in codes.keys() - {"en"}:
        lists[language]["starter"] = starters(language)

    packages = ("babel", "sacremoses", "stopwordsiso", "wordfreq")
    print("// Generated by tools/word_lists.py from sentencex's lists, with")
    print(f"// {', '.join(f'{name} {version(name)}' for name in packages)}.")
    print("// That script credits the sources, and gives their licences.")
    dotted = sorted({code for language in ordinal_languages for code in codes[language]})
    print("constexpr std::string_view ordinal_dot_languages =")
    print('    "' + " ".join(dotted) + '";')
    print("constexpr WordList word_lists[] = {")
    for kind, words in sorted(shared.items()):
        print_row(EVERY_LANGUAGE, kind, words)
    for language, kinds in sorted(lists.items()):
        for code in sorted(set(codes[language])):
            for kind, words in sorted(kinds.items()):
                print_row(code, kind, words if kind == "starter" else words - shared[kind])
    print("};")


if __name__ == "__main__":
    main()
