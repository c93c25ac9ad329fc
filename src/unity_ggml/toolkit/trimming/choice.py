"""Ranks tokens by how much some languages and texts use them, and keeps the first."""

from __future__ import annotations

import logging
import random
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import regex

from unity_ggml.base.batches import batched
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.protocol import Protocol
from unity_ggml.text_files import read_lines
from unity_ggml.toolkit.trimming.languages import Language, loan_word_counts
from unity_ggml.toolkit.trimming.pieces import Counts, Mask, Pieces
from unity_ggml.toolkit.trimming.summary import OWN_TEXT

log = logging.getLogger(__name__)

# Numbers and punctuation, which no list has, and their share of a text's tokens.
_SYMBOLS = r"[^\p{L}\p{M}]+"
_SYMBOL_SHARE = 0.15
# English names and loan words, and their share in the text of another language.
_LOAN_SHARE = 0.005
# The share of the words that no list has. Names and inflections are cut into short pieces.
_UNLISTED_SHARE = 0.001
_SHORT_PIECE = "▁?.{1,4}"
# Some hundred languages share these pieces. Any other letter or sign narrows down whose it is.
_PLAIN_LETTERS = "▁?[A-Za-z]+"
# A letter is in a language's alphabet if it is more common than this.
_MIN_LETTER_SHARE = 1e-4
_ALWAYS_KEPT_CHARACTERS = "[A-Za-z]"  # Names and addresses have them in any language.
_HARMLESS_UNSEEN_SHARE = 0.005
_NUM_OWN_LINES, _MAX_OWN_LINE_CHARACTERS = 36, 160


@dataclass(frozen=True)
class Choice:
    kept: list[int]
    languages: list[str]
    """The codes of those that were asked for."""
    coverage: dict[str, float]
    by_script: list[str]
    own_lines: list[str]
    """A seeded sample of the texts' lines."""


@dataclass(frozen=True)
class _Demand:
    """What one language or text asks of the vocabulary."""

    shares: Counts
    """For each id, its share of the tokens in that language or text."""
    wanted: Mask
    """The tokens to keep when no size is given."""


def choose_tokens(
    vocabulary: Vocabulary,
    protocol: Protocol,
    names: Sequence[str],
    texts: Sequence[Path],
    max_size: int | None,
    encoding: str | None,
) -> Choice:
    """Returns the tokens to keep for the languages `names` and the files `texts`.

    If only `max_size` is given, they are chosen for all the model's languages.
    """
    asked_for = _named_languages(protocol, names, has_texts=bool(texts))
    languages = asked_for if names or texts else _all_languages(protocol)

    pieces = Pieces(vocabulary)
    scripts = {script for language in languages for script in language.scripts}
    measured: dict[str, _Demand] = {}
    own_lines = _LineSample()
    if texts:
        is_alone = not languages and not max_size
        measured[OWN_TEXT] = _of_texts(pieces, texts, encoding, own_lines, is_alone)
    measured |= {each.code: _of_word_list(pieces, each) for each in languages if each.word_list}
    unlisted = [language for language in languages if not language.word_list]
    demands = [*measured.values(), *_beyond_the_lists(pieces, languages, measured)]

    kept = _required(protocol, pieces, [language.code for language in asked_for], scripts)
    if texts:
        kept |= _characters_of(pieces, measured[OWN_TEXT].wanted)
    if max_size is not None and len(kept) > max_size:
        raise UnityError(
            f"--vocabulary-size {max_size:,} is too small: the control tokens and single characters"
            f" take {len(kept):,}"
        )
    candidates = _candidates(demands, measured.get(OWN_TEXT), is_limited=max_size is not None)
    if max_size is not None:
        candidates += pieces.likeliest_first(pieces.spelled_with(kept)).tolist()
    for token in candidates:
        if token in kept:
            continue
        missing = pieces.with_parts(token) - kept
        if max_size is None or len(kept) + len(missing) <= max_size:
            kept |= missing

    ids = sorted(kept)
    coverage = {name: float(demand.shares[ids].sum()) for name, demand in measured.items()}
    codes, by_script = [each.code for each in asked_for], [each.code for each in unlisted]
    return Choice(ids, codes, coverage, by_script, own_lines.lines)


def _named_languages(protocol: Protocol, names: Sequence[str], has_texts: bool) -> list[Language]:
    """Returns the languages sorted by code, so that the order of `names` does not matter."""
    found = sorted({Language.named(name, protocol) for name in names}, key=lambda each: each.code)
    for language in found:
        if not language.scripts and not has_texts:
            raise UnityError(f"the script of {language.code} is not known; add --vocabulary-from")
    tasks = [each for each in protocol.directions if each.source]
    if tasks and not protocol.within([language.code for language in found]).directions:
        log.warning(
            "the file will take only prompts, and no --to: none of its tasks, such as"
            " %s to %s, is within these languages",
            tasks[0].source,
            tasks[0].target,
        )
    elif tasks:
        for language in found:
            if language.code not in protocol.languages:
                log.warning(
                    "this model has no task for %s, so that language is kept only for prompts;"
                    " --from and --to know %s",
                    language.code,
                    ", ".join(protocol.languages),
                )
    return found


def _all_languages(protocol: Protocol) -> list[Language]:
    if not protocol.languages:
        raise UnityError("this model names no languages; give --languages or --vocabulary-from")
    return [Language.named(code, protocol) for code in protocol.languages]


def _required(protocol: Protocol, pieces: Pieces, codes: list[str], scripts: set[str]) -> set[int]:
    """Returns the tokens that stay whatever the size. With no `codes`, every language stays."""
    is_required = ~pieces.is_text & ~pieces.is_spare
    is_required |= pieces.written_in(scripts, repeats="")
    is_required |= pieces.matching(_ALWAYS_KEPT_CHARACTERS)
    for code, token in protocol.language_tokens.items():
        is_required[token] = not codes or code in codes
    is_required |= pieces.count([each.task for each in protocol.within(codes).directions]) > 0
    return _with_parts(pieces, is_required)


def _with_parts(pieces: Pieces, tokens: Mask) -> set[int]:
    """Returns the ids of these tokens, and of the pieces that they are made from."""
    ids: set[int] = set()
    for token in np.flatnonzero(tokens).tolist():
        ids |= pieces.with_parts(token)
    return ids


def _characters_of(pieces: Pieces, used: Mask) -> set[int]:
    is_character = pieces.matching("(?s).")
    return {part for part in _with_parts(pieces, used) if is_character[part]}


def _candidates(demands: Sequence[_Demand], text: _Demand | None, is_limited: bool) -> list[int]:
    """Returns the tokens worth keeping, best first. Those of the user's own text come first."""
    priority = np.max([demand.shares for demand in demands], axis=0)
    if text:
        priority += text.wanted
    is_candidate = priority > 0 if is_limited else np.any([d.wanted for d in demands], axis=0)
    ranked = np.argsort(-priority, kind="stable")
    return list(ranked[is_candidate[ranked]].tolist())


def _of_word_list(pieces: Pieces, language: Language) -> _Demand:
    """Returns a demand for every token of every word, however rare.

    A model that lacks a word's token writes another word, and does not spell it with shorter ones.
    """
    return _of_words(pieces, language.token_counts(pieces), 1)


def _of_words(pieces: Pieces, counts: Counts, total_share: float) -> _Demand:
    counts = counts * (pieces.is_text & ~pieces.matching(_SYMBOLS))
    return _Demand(total_share * counts / max(counts.sum(), 1e-30), counts > 0)


def _beyond_the_lists(
    pieces: Pieces, languages: Sequence[Language], measured: Mapping[str, _Demand]
) -> Iterator[_Demand]:
    """Yields the demands for what a text in these languages has, and their word lists do not."""
    scripts = {script for language in languages for script in language.scripts}
    yield _by_rank(pieces, pieces.written_in(scripts) & pieces.matching(_SYMBOLS), _SYMBOL_SHARE)
    for own_scripts in {language.scripts for language in languages if not language.word_list}:
        yield _by_rank(pieces, pieces.written_in(own_scripts), 1)
    if languages and not any(language.word_list == "en" for language in languages):
        yield _of_words(pieces, loan_word_counts(pieces), _LOAN_SHARE)
    if listed := [measured[each.code].shares for each in languages if each.word_list]:
        letters = "".join(sorted({letter for each in listed for letter in _alphabet(pieces, each)}))
        is_spelled = pieces.written_in({*scripts, "Latn"}) & pieces.matching(
            rf"(?i)[{regex.escape(letters)}\P{{L}}]+"
        )
        is_likely = pieces.matching(_SHORT_PIECE) | ~pieces.matching(_PLAIN_LETTERS)
        yield _by_rank(pieces, is_spelled & is_likely, _UNLISTED_SHARE)


def _alphabet(pieces: Pieces, shares: Counts) -> list[str]:
    """Returns the small letters that are usual in a text whose tokens have these shares."""
    counts: defaultdict[str, float] = defaultdict(float)
    for token in np.flatnonzero(shares).tolist():
        for letter in filter(str.isalpha, pieces.texts[token].lower()):
            counts[letter] += shares[token]
    least = _MIN_LETTER_SHARE * sum(counts.values())
    return [letter for letter, count in counts.items() if count >= least]


def _by_rank(pieces: Pieces, among: Mask, total_share: float) -> _Demand:
    """Returns a demand for pieces that nothing has counted, with shares by Zipf's law."""
    ranked = pieces.likeliest_first(among)
    weights = 1 / np.arange(1, len(ranked) + 1)
    shares = np.zeros(pieces.size)
    shares[ranked] = total_share * weights / weights.sum()
    return _Demand(shares, among)


class _LineSample:
    """Gives every line an equal chance in one pass, since a text may come through a pipe."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._random, self._num_seen = random.Random(0), 0

    def offer(self, line: str) -> None:
        if not any(map(str.isalpha, line)):
            return
        self._num_seen += 1
        place = self._random.randrange(self._num_seen)
        if len(self.lines) < _NUM_OWN_LINES:
            self.lines.append(_start_of(line))
        elif place < _NUM_OWN_LINES:
            self.lines[place] = _start_of(line)


def _start_of(line: str) -> str:
    """Returns as many whole words as a sample has room for."""
    return textwrap.wrap(line, _MAX_OWN_LINE_CHARACTERS, max_lines=1, placeholder="")[0]


def _of_texts(
    pieces: Pieces, paths: Sequence[Path], encoding: str | None, sample: _LineSample, is_alone: bool
) -> _Demand:
    counts = np.zeros(pieces.size)
    for path in paths:
        own = np.zeros(pieces.size)
        for batch in batched(read_lines(str(path), encoding), 256, 100_000, len):
            own += pieces.count(batch)
            for line in batch:
                sample.offer(line)
        if not own[pieces.is_text].any():
            raise UnityError(f"{path} has no text that the model's tokenizer knows")
        if num_unknown := int(own[pieces.unknown]):
            log.warning(
                "%s: the model does not know %d parts of it, which the coverage leaves out",
                path,
                num_unknown,
            )
        counts += own * pieces.is_text
    # Good-Turing: the tokens seen once estimate how much of another such text would be unseen.
    unseen = np.count_nonzero(counts == 1) / counts.sum()
    if is_alone and unseen > _HARMLESS_UNSEEN_SHARE:
        log.warning(
            "about %.1f%% of the tokens in more text of this kind will be missing, which harms"
            " translations; add --languages, or give more text",
            100 * unseen,
        )
    return _Demand(counts / counts.sum(), counts > 0)
