"""Runs users' text and audio through a model, and saves the moments of each matrix's inputs."""

from __future__ import annotations

import itertools
import os
import random
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unity_ggml.audio import SAMPLE_RATE, read_audio, stream_array
from unity_ggml.examples import DECODER, ENCODERS, SPEECH, TEXT, Example, Runner, run_block
from unity_ggml.formats import UnityError
from unity_ggml.formats.containers import check_not_a_model
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.formats.output import atomic_output, check_distinct
from unity_ggml.formats.storage import Progress
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize.plan import calibratable
from unity_ggml.quantize.statistics import CalibrationWriter

PathLike = str | os.PathLike[str]

MAX_TOKENS = 8192
_POSITIONS_PER_SECOND = 50
# Where there is little speech, it is played again at these speeds, which sound like other voices.
_SPEEDS = (0.9, 1.1, 0.8, 1.25)
_PIECE_CHARACTERS = 2000
_BATCH_SIZE = 8
_PENDING_ROWS = 1024
# Of the examples that `quantize auto` takes gradients on.
_KEPT_POSITIONS, _KEPT_FRAMES = 1200, 512


@dataclass(frozen=True)
class CalibrationSummary:
    """What was written. It can be used as the file's path."""

    path: Path
    positions: Mapping[str, int]
    """How many tokens or frames went through each part of the model."""
    unreached: Sequence[str]
    """The matrices that the data did not reach."""

    def __fspath__(self) -> str:
        return str(self.path)


def calibrate_model(
    path: PathLike,
    out: PathLike,
    *,
    texts: Iterable[str] = (),
    audio: PathLike | Sequence[PathLike] = (),
    src_lang: str | None = None,
    tgt_langs: str | Sequence[str] = (),
    max_tokens: int = MAX_TOKENS,
    threads: int | None = None,
    progress: Progress | None = None,
) -> CalibrationSummary:
    """Uses a seeded sample of about `max_tokens` tokens of text, and as many frames of speech.

    The decoder runs on the model's own output, in each of `tgt_langs` or else all its languages.
    """
    audio = [audio] if isinstance(audio, str | os.PathLike) else audio
    tgt_langs = [tgt_langs] if isinstance(tgt_langs, str) else tgt_langs
    input_files = InputFiles([path, *audio])
    check_distinct(Path(out), input_files)
    check_not_a_model(Path(out))
    with input_files.recording():
        runner = Runner(Path(path), threads)
    runner.check_options(src_lang, *tgt_langs)
    examples = make_examples(runner, texts, audio, src_lang, tgt_langs, max_tokens)
    if not examples:
        raise UnityError("there is nothing to calibrate on: no text with letters, and no speech")
    parts = [part for part in (TEXT, SPEECH) if any(each.encoder == part for each in examples)]
    blocks = {part: runner.blocks(part) for part in [*parts, *[DECODER] * runner.has(DECODER)]}
    stored = runner.stored
    del runner  # With the weights that it has read.

    done, total = itertools.count(1), sum(map(len, blocks.values()))
    wanted, positions = dict.fromkeys(calibratable(stored)), dict[str, int]()

    def run(part: str, xs: list[np.ndarray], memories: Sequence[Floats | None]) -> list[Floats]:
        for name in blocks[part]:
            native, sums = NativeModel(path, threads), _Sums()
            for index, memory in enumerate(memories):
                products: dict[str, Floats] = {}
                xs[index] = run_block(native, name, xs[index], memory, products)
                sums.add({key: rows for key, rows in products.items() if key in wanted})
            for names, moments, count in sums.results():
                writer.add(names, moments, count)
                for each in names:
                    del wanted[each]
            positions.setdefault(part, sum(map(len, xs)))
            if progress:
                progress(next(done), total)
        return xs

    with (
        atomic_output(Path(out), input_files) as temporary,
        zipfile.ZipFile(temporary, "w") as archive,
    ):
        writer, memories = CalibrationWriter(archive, stored), []
        for part in parts:
            sources = [each.source for each in examples if each.encoder == part]
            memories += run(part, sources, [None] * len(sources))
        if DECODER in blocks:
            targets = [np.array(each.target) for each in examples]
            run(DECODER, targets, memories or [None] * len(targets))
        writer.finish([each.to_json() for each in few_examples(examples)])
    return CalibrationSummary(Path(out), positions, list(wanted))


def make_examples(
    runner: Runner,
    texts: Iterable[str],
    audio: Sequence[PathLike],
    src_lang: str | None,
    tgt_langs: Sequence[str],
    max_tokens: int,
) -> list[Example]:
    """Those of text, then those of speech."""
    if audio:
        runner.require(SPEECH, "audio")
    languages = [*tgt_langs] or random.Random(0).sample(runner.languages, len(runner.languages))
    turns = itertools.cycle(languages or [None])
    examples: list[Example] = []
    texts = [texts] if isinstance(texts, str) else texts
    if lines := _sample(texts if runner.text_encoder else _joined(texts), max_tokens // 4 + 1):
        runner.require(runner.text_encoder, "text")
        batch_size = min(_BATCH_SIZE, 1 + len(lines) // max(1, len(languages)))
        pieces, num_tokens = (p for line in lines for p in _pieces(runner, line)), 0
        while num_tokens < max_tokens and (
            batch := list(itertools.islice(pieces, batch_size if languages else _BATCH_SIZE))
        ):
            found = list(_text_examples(runner, batch, src_lang, next(turns)))
            num_tokens += sum(len(each.source) or len(each.target) for each in found)
            examples += found
    seconds, recordings = max_tokens / _POSITIONS_PER_SECOND, []
    for index, path in enumerate(audio):
        if seconds > 0:
            recordings.append(read_audio(Path(path), max(15, int(seconds / (len(audio) - index)))))
            seconds -= len(recordings[-1]) / SAMPLE_RATE
            examples += speech_examples(runner, recordings[-1], next(turns))
    for speed, samples in itertools.product(_SPEEDS, recordings):
        if (seconds := seconds - len(samples) / speed / SAMPLE_RATE) > 0:
            faster = np.concatenate(
                [samples[:0], *stream_array(samples, round(speed * SAMPLE_RATE))]
            )
            examples += speech_examples(runner, faster, next(turns))
    return examples


def speech_examples(runner: Runner, samples: Floats, language: str | None) -> Iterator[Example]:
    translation = None
    if runner.has(DECODER):
        translation = runner.native.translate_audio(
            samples, tgt_lang=language, beam_size=1, max_length=100, model_defaults=False
        )
    return runner.speech_examples(samples, translation)


def few_examples(examples: Sequence[Example]) -> Iterator[Example]:
    """Some of each kind, short enough to take gradients on."""
    for part in ENCODERS:
        left = _KEPT_POSITIONS * (2 if part == SPEECH else 1)
        for each in examples:
            if each.encoder == part and left > 0:
                length = len(each.source) or len(each.target)
                kept = min(length, _KEPT_FRAMES)
                left -= max(50, kept)
                yield Example(
                    part, each.source[:kept], each.target[: 1 + len(each.target) * kept // length]
                )


def _joined(lines: Iterable[str]) -> Iterator[str]:
    """A language model reads running text, and not a line at a time."""
    passage = ""
    for line in lines:
        if len(passage) + len(line) >= _PIECE_CHARACTERS:
            yield passage
            passage = ""
        passage += line + "\n"
    yield passage


def _sample(texts: Iterable[str], size: int) -> list[str]:
    """A seeded sample from all of `texts`, in a seeded order."""
    rng, kept = random.Random(0), list[str]()
    starts = ((text, i) for text in texts for i in range(0, len(text), _PIECE_CHARACTERS))
    pieces = filter(None, (text[i : i + _PIECE_CHARACTERS].strip() for text, i in starts))
    for count, piece in enumerate(pieces, 1):
        if count <= size:
            kept.append(piece)
        elif (place := rng.randrange(count)) < size:
            kept[place] = piece
    return rng.sample(kept, len(kept))


def _pieces(runner: Runner, text: str) -> Iterator[str]:
    """`text`, halved until the model has enough positions for it."""
    if len(text) < 2 or len(runner.native.tokenize(text)) <= runner.max_length(TEXT):
        yield text
        return
    middle = text.rfind(" ", 1, len(text) // 2) + 1 or len(text) // 2
    for half in text[:middle], text[middle:]:
        yield from _pieces(runner, half.strip())


def _text_examples(
    runner: Runner, texts: list[str], src_lang: str | None, tgt_lang: str | None
) -> Iterator[Example]:
    if not runner.text_encoder:
        yield from (runner.plain_example(runner.native.tokenize(text)) for text in texts if text)
        return
    if not runner.has(DECODER):
        yield from (runner.text_example(text, src_lang, []) for text in texts)
        return
    options = {"src_lang": src_lang, "tgt_lang": tgt_lang, "beam_size": 1, "model_defaults": False}
    for translation in runner.native.translate(texts, soft_max_a=1.5, soft_max_b=10, **options):
        yield from runner.text_examples(translation)
        if runner.stored.target_vocabulary:
            continue
        # The way back shows the encoder other languages, and the decoder the user's own words.
        for segment in translation.segments:
            if tokens := segment.hypotheses[0].tokens:
                source = runner.native.tokenize(segment.source, src_lang)
                text = segment.text if tgt_lang else segment.source
                yield runner.text_example(text, tgt_lang, [tokens[0], *source])


class _Sums:
    """Adds up the outer products of the inputs of one block's matrices."""

    def __init__(self) -> None:
        self._users: dict[str, list[str]] = {}
        self._pending: dict[str, list[Floats]] = {}
        self._sums: dict[str, Floats] = {}
        self._counts: dict[str, int] = {}

    def add(self, products: Mapping[str, Floats]) -> None:
        if not self._users:  # The first example shows which matrices share their input.
            for name, rows in products.items():
                first = next(key for key in products if np.array_equal(products[key], rows, True))
                self._users.setdefault(first, []).append(name)
        for name in self._users:
            self._pending.setdefault(name, []).append(products[name])
            self._counts[name] = self._counts.get(name, 0) + len(products[name])
            if sum(map(len, self._pending[name])) >= _PENDING_ROWS:
                self._flush(name)

    def results(self) -> Iterator[tuple[list[str], Floats, int]]:
        for name, users in self._users.items():
            self._flush(name)
            yield users, self._sums.pop(name), self._counts[name]

    def _flush(self, name: str) -> None:
        if pending := self._pending.pop(name, None):
            rows = np.concatenate(pending)
            products = rows.T @ rows
            products += self._sums.get(name, 0)
            self._sums[name] = products
