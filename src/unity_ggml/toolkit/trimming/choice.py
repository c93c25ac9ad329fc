"""Ranks tokens by how much some languages and texts use them, and keeps the first."""

from __future__ import annotations

import logging
import random
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
import regex

from unity_ggml.base.batches import batched
from unity_ggml.formats import Model, UnityError, Vocabulary
from unity_ggml.formats.protocol import Protocol
from unity_ggml.formats.trimming import Kept, written_languages
from unity_ggml.text_files import read_lines
from unity_ggml.toolkit.trimming.byte_pieces import BytePieces
from unity_ggml.toolkit.trimming.languages import Language, loan_word_counts
from unity_ggml.toolkit.trimming.pieces import Counts, Mask, Pieces, SentencePieces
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
    kept: Kept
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


@dataclass(frozen=True)
class _Side:
    """What the languages and texts ask of one of the model's tokenizers."""

    pieces: Pieces
    required: set[int]
    candidates: list[int]
    """Best first."""
    measured: dict[str, _Demand]


def choose_tokens(
    model: Model,
    names: Sequence[str],
    texts: Sequence[Path],
    max_size: int | None,
    encoding: str | None,
) -> Choice:
    """Returns the tokens to keep for the languages `names` and the files `texts`.

    If only `max_size` is given, they are chosen for all the model's languages.
    """
    protocol = model.protocol
    asked_for = _named_languages(protocol, names, has_texts=bool(texts))
    _check_are_written(model, asked_for)
    languages = asked_for if names or texts else _all_languages(model)
    codes = [language.code for language in asked_for]
    own_lines = _LineSample()
    is_alone = not languages and not max_size
    sides = []
    with ExitStack() as stack:
        cutters = [stack.enter_context(_open_pieces(each)) for each in model.vocabularies]
        of_texts = _of_texts(cutters, texts, encoding, own_lines, is_alone) if texts else []
        for index, own_languages in enumerate(_by_side(protocol, languages, len(cutters))):
            # The protocol's languages and tasks have the source's ids.
            own_protocol = protocol if model.shares_tokens or index == 0 else Protocol()
            text = of_texts[index] if texts else None
            sides.append(_side(cutters[index], own_protocol, codes, own_languages, text, max_size))
    if model.shares_tokens:
        kept = Kept(*[_filled(sides, max_size)] * 2)
    else:
        kept = Kept(*(_filled([side], max_size) for side in sides))

    coverage: dict[str, float] = {}
    for side, ids in zip(sides, kept, strict=False):
        for name, demand in side.measured.items():
            if demand.wanted.any() or len(sides) == 1:
                coverage[name] = min(coverage.get(name, np.inf), float(demand.shares[ids].sum()))
    by_script = [language.code for language in languages if not language.word_list]
    return Choice(kept, codes, coverage, by_script, own_lines.lines)


def _open_pieces(vocabulary: Vocabulary) -> AbstractContextManager[Pieces]:
    if vocabulary.sentencepiece:
        return nullcontext(SentencePieces(vocabulary))
    return BytePieces.open(vocabulary)


def _by_side(protocol: Protocol, languages: list[Language], num_sides: int) -> list[list[Language]]:
    """Returns the languages that each tokenizer must cut: the source's, and then the target's."""
    if num_sides == 1 or not protocol.directions:
        return [languages] * num_sides
    sources = {direction.source for direction in protocol.directions}
    return [
        [each for each in languages if each.code in sources or "" in sources],
        [each for each in languages if each.code in protocol.targets],
    ]


def _side(
    pieces: Pieces,
    protocol: Protocol,
    codes: list[str],
    languages: list[Language],
    text: _Demand | None,
    max_size: int | None,
) -> _Side:
    measured = {OWN_TEXT: text} if text else {}
    measured |= {each.code: _of_word_list(pieces, each) for each in languages if each.word_list}
    demands = [*measured.values(), *_beyond_the_lists(pieces, languages, measured)]
    scripts = {script for language in languages for script in language.scripts}
    required = _required(protocol, pieces, codes, scripts)
    if text:
        required |= _characters_of(pieces, text.wanted)
    candidates = _candidates(demands, text, is_limited=max_size is not None)
    if max_size is not None:
        candidates += pieces.likeliest_first(pieces.spelled_with(required)).tolist()
    return _Side(pieces, required, candidates, measured)


def _filled(sides: Sequence[_Side], max_size: int | None) -> list[int]:
    """Returns the ids to keep of one vocabulary. The sides that share it take turns to choose."""
    kept = {token for side in sides for token in side.required}
    if max_size is not None and len(kept) > max_size:
        raise UnityError(
            f"--vocabulary-size {max_size:,} is too small: the control tokens and single characters"
            f" take {len(kept):,}"
        )
    turns = zip_longest(*([(side, token) for token in side.candidates] for side in sides))
    for side, token in filter(None, chain.from_iterable(turns)):
        if token in kept:
            continue
        missing = side.pieces.with_parts(token) - kept
        if max_size is None or len(kept) + len(missing) <= max_size:
            kept |= missing
    return sorted(kept)


def _named_languages(protocol: Protocol, names: Sequence[str], has_texts: bool) -> list[Language]:
    """Returns the languages sorted by code, so that the order of `names` does not matter."""
    found = sorted({Language.named(name, protocol) for name in names}, key=lambda each: each.code)
    for language in found:
        if not language.scripts and not has_texts:
            raise UnityError(f"the script of {language.code} is not known; add --vocabulary-from")
    if protocol.markers:  # It transcribes any of its languages, whatever the others are.
        return found
    if protocol.directions and found and not protocol.takes_prompts:
        _check_directions(protocol, [language.code for language in found])
        return found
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


def _check_directions(protocol: Protocol, codes: Sequence[str]) -> None:
    """Raises unless a model that takes no prompts would still translate each of these languages."""
    narrowed = protocol.within(codes)
    if unused := [code for code in codes if code not in narrowed.languages]:
        source, target, _ = protocol.directions[0]
        raise UnityError(
            f"--languages: within these, the model translates nothing from or to {unused[0]}; name"
            f" both languages of each direction, as in {source or 'fra'},{target}"
        )


def _check_are_written(model: Model, languages: Sequence[Language]) -> None:
    for language in languages:
        if model.protocol.markers and language.code not in written_languages(model):
            raise UnityError(f"--languages: this model does not transcribe {language.code}")


def _all_languages(model: Model) -> list[Language]:
    protocol = model.protocol
    has_unnamed_sources = model.target_vocabulary and not all(d.source for d in protocol.directions)
    if not protocol.languages or has_unnamed_sources:
        which = "source languages" if protocol.languages else "languages"
        raise UnityError(f"this model names no {which}; give --languages or --vocabulary-from")
    return [Language.named(code, protocol) for code in written_languages(model)]


def _required(protocol: Protocol, pieces: Pieces, codes: list[str], scripts: set[str]) -> set[int]:
    """Returns the tokens that stay whatever the size. With no `codes`, every language stays."""
    is_required = (~pieces.is_text & ~pieces.is_spare) | pieces.fallbacks()
    is_required |= pieces.written_in(scripts, repeats="")
    is_required |= pieces.matching(_ALWAYS_KEPT_CHARACTERS)
    if protocol.markers:
        # A transcript has no control tokens, such as times, but those of the protocol.
        is_required &= ~pieces.is_control
        is_required[_tokens_for_speech(protocol)] = True
        return _with_parts(pieces, is_required)
    for code, token in protocol.language_tokens.items():
        is_required[token] = not codes or code in codes
    is_required |= pieces.count([each.task for each in protocol.within(codes).directions]) > 0
    return _with_parts(pieces, is_required)


def _tokens_for_speech(protocol: Protocol) -> list[int]:
    """Every language's token is among them, so that the model can still tell what it hears."""
    named = *protocol.ends, *protocol.markers.values(), *protocol.language_tokens.values()
    return [*protocol.filled(protocol.target), *named]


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
    cutters: Sequence[Pieces],
    paths: Sequence[Path],
    encoding: str | None,
    sample: _LineSample,
    is_alone: bool,
) -> list[_Demand]:
    """Returns the texts' demand on each tokenizer, as a text may be in either side's language."""
    totals = [np.zeros(pieces.size) for pieces in cutters]
    for path in paths:
        own = [np.zeros(pieces.size) for pieces in cutters]
        for batch in batched(read_lines(str(path), encoding), 256, 100_000, len):
            own = [counts + each.count(batch) for counts, each in zip(own, cutters, strict=True)]
            for line in batch:
                sample.offer(line)
        counted = list(zip(own, cutters, strict=True))
        if not any(counts[pieces.is_text].any() for counts, pieces in counted):
            raise UnityError(f"{path} has no text that the model's tokenizer knows")
        if num_unknown := min(pieces.num_unknown(counts) for counts, pieces in counted):
            log.warning(
                "%s: the model does not know %d parts of it, which the coverage leaves out",
                path,
                num_unknown,
            )
        for total, (counts, pieces) in zip(totals, counted, strict=True):
            total += counts * pieces.is_text
    # Good-Turing: the tokens seen once estimate how much of another such text would be unseen.
    unseen = max(np.count_nonzero(counts == 1) / max(1, counts.sum()) for counts in totals)
    if is_alone and unseen > _HARMLESS_UNSEEN_SHARE:
        log.warning(
            "about %.1f%% of the tokens in more text of this kind will be missing, which harms"
            " translations; add --languages, or give more text",
            100 * unseen,
        )
    return [_Demand(counts / max(1, counts.sum()), counts > 0) for counts in totals]
