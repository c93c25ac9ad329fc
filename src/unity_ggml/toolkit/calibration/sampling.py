"""Chooses a seeded sample of users' text and audio, and makes examples of it."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from unity_ggml.base.inputs import PathLike
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import TranslateOptions
from unity_ggml.native_loader.languages import code_among
from unity_ggml.toolkit.calibration.examples import DECODER, ENCODERS, SPEECH, TEXT, Example, Runner
from unity_ggml.toolkit.calibration.recordings import sample_seconds, sample_windows

_POSITIONS_PER_SECOND = 50
# The targets that are drawn for 30 s of speech have about this many tokens together.
_TOKENS_PER_WINDOW = 400
_PIECE_CHARACTERS = 2000
_BATCH_SIZE = 8
# `quantize auto` takes gradients on this many positions of text, and on twice as many of speech.
_KEPT_POSITIONS = 1200
_MAX_KEPT_LENGTH = 512
# A shorter example counts as this long, which limits their number.
_MIN_COUNTED_LENGTH = 50
# A window cannot be cut short.
_KEPT_WINDOWS = 3


def make_examples(
    runner: Runner,
    texts: Iterable[str],
    audio: Sequence[PathLike],
    src_lang: str | None,
    tgt_langs: Sequence[str | None],
    max_tokens: int,
) -> list[Example]:
    """Returns about `max_tokens` positions of text, and then as many of speech."""
    if audio:
        runner.require(SPEECH, "audio")
    languages = list(tgt_langs) or all_targets(runner, src_lang)
    target_languages = itertools.cycle(languages or [None])

    examples: list[Example] = []
    num_tokens = 0
    for batch in _text_batches(runner, texts, max_tokens, len(languages)):
        found = list(_text_examples(runner, batch, src_lang, next(target_languages)))
        examples += found
        num_tokens += sum(each.length for each in found)
        if num_tokens >= max_tokens:
            break
    for samples in sample_seconds(audio, max_tokens / _POSITIONS_PER_SECOND):
        examples += speech_examples(runner, samples, next(target_languages))
    return examples


def make_windows(
    runner: Runner, texts: Iterable[str], audio: Sequence[Path], max_tokens: int
) -> list[Example]:
    """Returns enough windows for about `max_tokens` tokens of targets, which they still lack."""
    if sample_texts(texts, 1):
        runner.require(TEXT, "text")
    for part in SPEECH, DECODER:
        runner.require(part, "audio")
    count = math.ceil(max_tokens / _TOKENS_PER_WINDOW)
    windows = sample_windows(audio, runner.window_samples, count)
    return [runner.window_example(samples, []) for samples in windows]


def all_targets(runner: Runner, src_lang: str | None) -> list[str | None]:
    """Returns the target languages in a seeded order. None means taking a text as a prompt."""
    protocol = runner.protocol
    source = code_among(src_lang, list(protocol.languages)) if src_lang else None
    reachable = [each for each in protocol.targets if protocol.translates(source, each)]
    targets: list[str | None] = [*(reachable if source and reachable else protocol.targets)]
    if protocol.takes_prompts and not src_lang:
        targets.append(None)
    return random.Random(0).sample(targets, len(targets))


def _text_batches(
    runner: Runner, texts: Iterable[str], max_tokens: int, num_languages: int
) -> Iterator[list[str]]:
    if isinstance(texts, str):
        texts = [texts]
    if runner.is_language_model:
        texts = _joined(texts)
    lines = sample_texts(texts, max_tokens // 4 + 1)  # Enough if a line has four tokens or more.
    if not lines:
        return
    runner.require(runner.text_encoder, "text")
    batch_size = _BATCH_SIZE
    if num_languages:  # A batch has one target language, and each language should get a turn.
        batch_size = min(_BATCH_SIZE, 1 + len(lines) // num_languages)
    pieces = (piece for line in lines for piece in _pieces(runner, line))
    while max_tokens > 0 and (batch := list(itertools.islice(pieces, batch_size))):
        yield batch


def speech_examples(runner: Runner, samples: Floats, language: str | None) -> Iterator[Example]:
    translation = None
    if runner.has(DECODER):
        translation = runner.native.translate_audio(
            samples, tgt_lang=language, beam_size=1, max_length=100, model_defaults=False
        )
    return runner.speech_examples(samples, translation)


def few_examples(examples: Sequence[Example]) -> Iterator[Example]:
    """Yields the first few examples of each kind, cut short enough to take gradients on."""
    if examples and examples[0].window_frames:
        # A window's targets are next to each other, so these are of different windows and kinds.
        yield from examples[:: len(examples) // _KEPT_WINDOWS + 1]
        return
    for part in ENCODERS:
        positions_left = 2 * _KEPT_POSITIONS if part == SPEECH else _KEPT_POSITIONS
        for each in examples:
            if each.encoder == part and positions_left > 0:
                length = min(each.length, _MAX_KEPT_LENGTH)
                target_length = 1 + len(each.target) * length // each.length  # In proportion.
                positions_left -= max(_MIN_COUNTED_LENGTH, length)
                yield Example(part, each.source[:length], each.target[:target_length])


def _joined(lines: Iterable[str]) -> Iterator[str]:
    """Yields the lines joined into passages, because a language model reads running text."""
    passage = ""
    for line in lines:
        if len(passage) + len(line) >= _PIECE_CHARACTERS:
            yield passage
            passage = ""
        passage += line + "\n"
    yield passage


def sample_texts(texts: Iterable[str], size: int) -> list[str]:
    """Returns a seeded sample of all of `texts`, holding no more than `size` pieces at a time."""
    rng = random.Random(0)
    kept: list[str] = []
    starts = ((text, i) for text in texts for i in range(0, len(text), _PIECE_CHARACTERS))
    pieces = filter(None, (text[i : i + _PIECE_CHARACTERS].strip() for text, i in starts))
    for count, piece in enumerate(pieces, 1):
        if count <= size:
            kept.append(piece)
            continue
        place = rng.randrange(count)
        if place < size:
            kept[place] = piece
    return rng.sample(kept, len(kept))


def _pieces(runner: Runner, text: str) -> Iterator[str]:
    """Halves `text`, at spaces if it can, until each piece fits the model's positions."""
    if len(text) < 2 or len(runner.native.tokenize(text)) <= runner.max_length(TEXT):
        yield text
        return
    last_space = text.rfind(" ", 1, len(text) // 2)
    middle = last_space + 1 if last_space > 0 else len(text) // 2
    for half in text[:middle], text[middle:]:
        yield from _pieces(runner, half.strip())


def _text_examples(
    runner: Runner, texts: list[str], src_lang: str | None, tgt_lang: str | None
) -> Iterator[Example]:
    if runner.is_language_model:
        yield from (runner.plain_example(runner.native.tokenize(text)) for text in texts if text)
        return
    if not runner.has(DECODER):
        yield from (runner.text_example(text, (src_lang, None), []) for text in texts)
        return
    options = TranslateOptions(
        src_lang=src_lang,
        tgt_lang=tgt_lang,
        beam_size=1,
        model_defaults=False,
        soft_max_a=1.5,
        soft_max_b=10,
    )
    for translation in runner.native.translate(texts, **options):
        yield from runner.text_examples(translation)
        protocol = runner.protocol
        if runner.stored.target_vocabulary or protocol.takes_prompts or protocol.directions:
            continue
        # Also read each output back, so that the encoder is calibrated on the target languages.
        for segment in translation.segments:
            if segment.hypotheses[0].tokens:
                target = runner.as_target(segment.source, translation.source_language)
                text = segment.text if tgt_lang else segment.source
                yield runner.text_example(text, (tgt_lang, None), target)
