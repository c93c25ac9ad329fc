"""Compares the runtime's tokenizer with the source's own, on texts that are hard to get right."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import sentencepiece

from unity_ggml.converter.tokenizers.pipeline import TOKEN_FLAGS
from unity_ggml.formats import Model, Vocabulary
from unity_ggml.formats.byte_spelling import unspell
from unity_ggml.formats.pieces import is_text
from unity_ggml.formats.pipeline import unpack_steps
from unity_ggml.formats.protocol import Direction, Protocol
from unity_ggml.formats.sentencepiece_model import has_byte_fallback, parse_model, placeholder
from unity_ggml.formats.trimming import places_in
from unity_ggml.native_loader import NativeError, NativeModel
from unity_ggml.toolkit.verify.report import Check

_PLAIN_TEXTS = (
    "Three blue birds sing, and twelve cows sleep.",
    "It's 3.14 o'clock: (really?) -- yes!",
    "Où est la fenêtre ? Über größere Straßen.",
    "Три синие птицы поют. 猫が三匹います。",
)
_AWKWARD_TEXTS = (
    " spaces  before,   between and after ",
    "tabs\tand\nnew\r\nlines\u00a0too",
    "cafe\u0301 ﬁne Ａ² ½… 한 \u1112\u1161\u11ab",
    "zero\u200bwidth, soft\u00adhyphen, 🐈 and ▁",
)
_GPT2_WORD = r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_MAX_ADDED_TOKENS = 200
_MAX_WORDS = 500
_LACKS_RULES = (
    "; the file lacks the source's rules for normalizing text, so convert the source again"
)


class _Reference(NamedTuple):
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    is_exact: bool
    """False if it is only a part of the source's tokenizer, and right for plain texts alone."""


def check_tokenization(native: NativeModel, model: Model, source: Model) -> tuple[list[Check], str]:
    """Returns the check of tokenization, if it can be made, and a note on what was left out."""
    found, expected = model.vocabulary, source.vocabulary
    if not found or not expected or not expected.origin:
        return [], ""
    if found.lacks_merges:
        return [], "The file has no merges, so its tokenization was not compared."
    if expected.origin.suffix.lower() == ".json" and not _has_tokenizers():
        return [], "To compare tokenization too, run: pip install 'tokenizers<1'"
    try:
        references = list(map(_reference, source.vocabularies))
    except Exception as error:  # `tokenizers` raises nothing narrower.
        return [], f"Tokenization was not compared, as {expected.origin} did not load: {error}"

    # Meta's files lack the rules for normalizing, as do ours from before pipelines were stored.
    has_rules = bool(found.pipeline if expected.pipeline else found.sentencepiece)
    sides = zip(model.vocabularies, source.vocabularies, references, strict=False)
    trials = [_trial(*side, has_rules, is_trimmed=bool(found.trimming)) for side in sides]
    try:
        difference = _encoding_difference(native, model.protocol, expected, *trials[0])
        if references[-1].is_exact and has_rules and not difference:
            difference = _decoding_difference(native, model.vocabularies[-1], *trials[-1])
    except NativeError as error:
        difference = str(error)
    if difference and not has_rules:
        difference += _LACKS_RULES
    return [Check.mismatch("vocabulary", "tokens", difference)], ""


def _trial(
    found: Vocabulary,
    expected: Vocabulary,
    reference: _Reference,
    has_rules: bool,
    is_trimmed: bool,
) -> tuple[_Reference, list[str]]:
    """Returns the reference in the file's ids, and the texts on which it can be trusted."""
    texts = list(_PLAIN_TEXTS)
    if reference.is_exact:
        texts += _texts_with_added_tokens(expected, with_special=has_rules)
        texts += [*_AWKWARD_TEXTS, *_words_outside_sentencepiece(expected)]
    if is_trimmed and (kept := places_in(found, expected)):
        return _within(kept, reference, [*texts, *_words_of(found)])
    return reference, texts


def _has_tokenizers() -> bool:
    """Returns whether `tokenizers` is installed with the interface that it had before version 1."""
    if not find_spec("tokenizers"):
        return False
    return bool(import_module("tokenizers").__version__.startswith("0."))


def _reference(vocabulary: Vocabulary) -> _Reference:
    path = vocabulary.origin
    assert path
    if path.suffix == ".tiktoken":
        return _tiktoken_reference(vocabulary)
    if path.suffix.lower() != ".json":
        return _sentencepiece_reference(vocabulary)
    tokenizers = import_module("tokenizers")
    is_combined = path.name != "vocab.json"
    has_prefix_space = any(s.name == "leading_space" for s in unpack_steps(vocabulary.pipeline))
    if is_combined:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        # transformers saves T5's id for it, even in MADLAD's order.
        if vocabulary.sentencepiece and "unk_id" in document["model"]:
            document["model"]["unk_id"] = vocabulary.pieces.index("<unk>")
        if vocabulary.sentencepiece and has_byte_fallback(vocabulary.pieces):
            _turn_on_byte_fallback(document)
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document))
        listed = {token["content"] for token in document.get("added_tokens", ())}
        # The folder's other files may add tokens, or turn the prefix space on or off.
        tokenizer.add_tokens([
            tokenizers.AddedToken(content, **{flag: flag in flags for flag in TOKEN_FLAGS})
            for content, flags in _added_tokens(vocabulary).items()
            if content not in listed
        ])  # fmt: skip
        if not vocabulary.sentencepiece:
            tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(has_prefix_space)
    else:
        merges = path.with_name("merges.txt")
        tokenizer = tokenizers.ByteLevelBPETokenizer(str(path), str(merges), has_prefix_space)
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    return _Reference(encode, tokenizer.decode, is_combined)


def _turn_on_byte_fallback(document: dict[str, Any]) -> None:
    """transformers turns it off when it saves a SentencePiece model that was trained with it."""
    document["model"]["byte_fallback"] = True
    if decoder := document.get("decoder"):
        document["decoder"] = {"type": "Sequence", "decoders": [decoder, {"type": "ByteFallback"}]}


def _sentencepiece_reference(vocabulary: Vocabulary) -> _Reference:
    processor = sentencepiece.SentencePieceProcessor(str(vocabulary.origin))
    ids = {piece: index for index, piece in enumerate(vocabulary.pieces)}

    def encode(text: str) -> list[int]:
        return [ids.get(piece, ids["<unk>"]) for piece in processor.encode(text, out_type=str)]

    def decode(tokens: list[int]) -> str:
        return str(processor.decode([vocabulary.pieces[token] for token in tokens]))

    return _Reference(encode, decode, is_exact=not vocabulary.pipeline)


def _tiktoken_reference(vocabulary: Vocabulary) -> _Reference:
    """Follows tiktoken, which has no merges: it joins the pair that makes the lowest id."""
    import regex  # Slow to import.

    ids = {unspell(piece): index for index, piece in enumerate(vocabulary.pieces)}

    def encode_word(word: bytes) -> list[int]:
        parts = [word] if word in ids else [bytes([byte]) for byte in word]
        while True:
            pairs = enumerate(map(b"".join, itertools.pairwise(parts)))
            if not (offers := [(ids[pair], place) for place, pair in pairs if pair in ids]):
                return [ids[part] for part in parts]
            _, place = min(offers)
            parts[place : place + 2] = [parts[place] + parts[place + 1]]

    def encode(text: str) -> list[int]:
        words = regex.findall(_GPT2_WORD, text)
        return [token for word in words for token in encode_word(word.encode())]

    def decode(tokens: list[int]) -> str:
        return unspell("".join(vocabulary.pieces[each] for each in tokens)).decode(errors="replace")

    return _Reference(encode, decode, is_exact=True)


def _words_of(vocabulary: Vocabulary) -> list[str]:
    """Returns words from all over a vocabulary, as trimming may leave no usual text whole."""
    if vocabulary.sentencepiece:
        words = [piece[1:] for piece in vocabulary.pieces if piece[:1] == "▁"]
    else:
        words = [unspell(piece).decode(errors="replace") for piece in vocabulary.pieces]
    words = [word for word in words if word.removeprefix(" ").isalpha()]
    return words[:: 1 + len(words) // _MAX_WORDS]


def _words_outside_sentencepiece(vocabulary: Vocabulary) -> list[str]:
    """Returns words that have a token and no piece in SentencePiece, as a few of M2M-100's do."""
    if vocabulary.pipeline:
        return []
    own = zip(vocabulary.pieces, parse_model(vocabulary.sentencepiece).pieces, strict=False)
    words = [word for index, (word, each) in enumerate(own) if each.piece == placeholder(index)]
    return sorted(filter(is_text, words), key=len, reverse=True)[:_MAX_WORDS]


def _within(kept: list[int], whole: _Reference, texts: list[str]) -> tuple[_Reference, list[str]]:
    """Returns the reference with a trimmed file's ids, and the texts that need no other tokens."""
    new_ids = {old: new for new, old in enumerate(kept)}
    renumbered = whole._replace(
        encode=lambda text: [new_ids[token] for token in whole.encode(text)],
        decode=lambda tokens: whole.decode([kept[token] for token in tokens]),
    )
    return renumbered, [text for text in texts if new_ids.keys() >= set(whole.encode(text))]


def _added_tokens(vocabulary: Vocabulary) -> dict[str, list[str]]:
    """Returns the flags of each added token, by its text."""
    added = (step for step in unpack_steps(vocabulary.pipeline) if step.name == "added")
    return {step.data.decode(): step.argument.split()[1:] for step in added}


def _texts_with_added_tokens(vocabulary: Vocabulary, with_special: bool) -> list[str]:
    """Returns a text for each added token, with it at the start, between words and inside one.

    Control tokens are left out, because the runtime reads them as text.
    """
    left_out = "control" if with_special else "special"
    words = [word for word, flags in _added_tokens(vocabulary).items() if left_out not in flags]
    words = list(filter(is_text, words))  # A text has no NUL.
    return [f"{word} a {word} cat{word}s" for word in words[-_MAX_ADDED_TOKENS:]]


def _encoding_difference(
    native: NativeModel,
    protocol: Protocol,
    vocabulary: Vocabulary,
    reference: _Reference,
    texts: Sequence[str],
) -> str:
    """Compares whole sources, each in another of the model's directions."""
    steps = unpack_steps(vocabulary.pipeline)
    start = [int(step.argument) for step in steps if step.name == "start_token"]
    codes = list(protocol.languages)
    pairs = map(Direction, codes, reversed(codes))
    directions = list(protocol.directions or pairs) or [Direction("", "")]
    for text, (source, target, task) in zip(texts, itertools.cycle(directions)):
        try:
            found = native.tokenize(text, source or None, target or None)
        except NativeError as error:
            if "for which the vocabulary has no token" in str(error):
                continue  # `tokenizers` drops such a byte in silence, and the runtime refuses it.
            raise
        words = [*(reference.encode(task) if task else ()), *reference.encode(text)]
        expected = start + protocol.filled(protocol.source, source, target, words)
        if found != expected:
            return f"{text!r} becomes {found}, but the source's tokenizer gives {expected}"
    return ""


def _decoding_difference(
    native: NativeModel, vocabulary: Vocabulary, reference: _Reference, texts: Sequence[str]
) -> str:
    for text in texts:
        # Whether a text shows an `<unk>` is up to the library that runs the tokenizer.
        tokens = [token for token in reference.encode(text) if vocabulary.pieces[token] != "<unk>"]
        found, expected = native.detokenize(tokens), reference.decode(tokens)
        # `tokenizers` garbles an added token that has a letter of Latin-1. The runtime does not.
        if found != expected and "\ufffd" not in expected:
            return f"{tokens} becomes {found!r}, but the source's tokenizer gives {expected!r}"
    return ""
