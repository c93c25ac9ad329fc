"""The text and speech that tuning learns from, as an endless stream, and a part that it holds back.

What a gradient says of rounding errors is mostly chance unless it rests on many tokens. So no
example is used twice: a text comes back in another language or with other words, and a recording
at another speed among other neighbours.
"""

from __future__ import annotations

import hashlib
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from unity_ggml.audio import SAMPLE_RATE
from unity_ggml.base.errors import UnityError
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader.languages import code_among
from unity_ggml.toolkit.calibration.examples import DECODER, SPEECH, Example, Runner
from unity_ggml.toolkit.calibration.recordings import at_speed, packed, sound_pieces
from unity_ggml.toolkit.calibration.sampling import (
    all_targets,
    make_examples,
    sample_texts,
    speech_examples,
)
from unity_ggml.toolkit.calibration.shipped import reads_text, shipped_texts
from unity_ggml.toolkit.calibration.transcripts import TargetDrawer
from unity_ggml.toolkit.tuning.request import TuningRequest
from unity_ggml.toolkit.tuning.rows import Rows, pack

T = TypeVar("T")
OTHER_TARGETS = "other targets"

# More than this would not be read in hours, and would only take memory.
_MAX_TEXTS, _MAX_SECONDS = 100_000, 3 * 3600
_MIN_TEXTS, _MIN_PIECES = 10, 2
_HELD_SHARE = 10
_OTHER_TARGETS_PERIOD = 6
# Texts are translated and packed in lots of about this many characters.
_LOT_CHARACTERS = 16_000
_HELD_WINDOWS = 4
# The length of a piece of speech, for an encoder that takes any.
_CLIP_SAMPLES = 10 * SAMPLE_RATE
_REPLACED_SHARE = 0.15
_SPEEDS = (0.8, 0.85, 0.9, 0.95, 1, 1.05, 1.1, 1.15, 1.25)
_LONE_CLIP_SHARE, _NOISY_SHARE = 0.15, 0.3
# A step of descent sees this many positions, of sources and targets together.
_STEP_POSITIONS = 2400


class Material:
    def __init__(self, runner: Runner, request: TuningRequest) -> None:
        self._runner, self._src_lang = runner, request.src_lang
        runner.check_options(request.src_lang, *request.tgt_langs)
        if runner.has(SPEECH) and not request.audio:
            # Tuned on text alone, a decoder could get worse at speech without anyone seeing it.
            raise UnityError(f"{runner.path} hears speech, and none is shipped; give --audio")
        for target in request.tgt_langs if reads_text(runner) else ():
            runner.native.resolve_options("text", src_lang=request.src_lang, tgt_lang=target)
        texts = request.texts
        if texts is None and runner.has(SPEECH) and not reads_text(runner):
            texts = ()
        elif texts is None:
            texts, self._src_lang = shipped_texts(runner, request.src_lang, 8 * _LOT_CHARACTERS)
        texts = list(dict.fromkeys(sample_texts(texts, _MAX_TEXTS)))
        known = all_targets(runner, self._src_lang)
        self._targets = list(request.tgt_langs) or known
        asked = {code_among(each, runner.protocol.targets) for each in request.tgt_langs}
        self._other_targets = [each for each in known if each not in asked] if asked else []
        self._size = runner.window_samples or _CLIP_SAMPLES
        if texts:
            runner.require(runner.text_encoder, "text")
        if request.audio:
            runner.require(SPEECH, "audio")
        pieces = _read_pieces(request, self._size)
        _check_amounts(request, len(texts), len(pieces))
        self._drawer = None
        if pieces and runner.window_samples and runner.has(DECODER):
            self._drawer = TargetDrawer(runner, request.src_lang, request.tgt_langs)

        self.fingerprint = _fingerprint([*texts, repr([self._src_lang, self._targets])], pieces)
        self._lot_size = max(4, _LOT_CHARACTERS * len(texts) // max(1, sum(map(len, texts))))
        self._held_texts, self._texts = _divided(texts, self._lot_size)
        self._held_pieces, self._pieces = _divided(pieces, 4 * _HELD_WINDOWS)
        self._words = _whole_words(runner) if texts else []
        self.num_lots = 0
        """How many lots `batches` has begun. Setting it skips those before."""

    def held_back(self) -> dict[str, list[Rows]]:
        """Returns the batches of each kind of input. Only `OTHER_TARGETS` was not asked for."""
        sounds = list(itertools.islice(packed(self._held_pieces, self._size), _HELD_WINDOWS))
        rng, texts = random.Random(0), self._held_texts
        kinds = {
            "text": self._text_examples(texts, self._targets, rng),
            "speech": self._speech_examples(sounds, rng),
        }
        if not any(kinds.values()):
            raise UnityError("there is nothing to tune on: no text with letters, and no speech")
        if self._other_targets:
            some = texts[: 1 + len(texts) // 3]
            kinds[OTHER_TARGETS] = self._text_examples(some, self._other_targets, rng)
        return {kind: self._in_batches(examples) for kind, examples in kinds.items() if examples}

    def batches(self) -> Iterator[Rows | None]:
        """Yields None after each lot, so that the caller sees the time even if lots are empty."""
        while True:
            number, rng = self.num_lots, random.Random(self.num_lots)
            self.num_lots += 1
            found = self._in_batches(self._mixed_examples(self._lot_of_texts(number, rng), rng))
            sounds = [self._varied_sound(rng) for _ in range(len(found) or 1) if self._pieces]
            found += self._in_batches(self._speech_examples(sounds, rng))
            yield from rng.sample(found, len(found))
            yield None

    def _in_batches(self, examples: Sequence[Example]) -> list[Rows]:
        if not examples:
            return []
        rows = pack(examples, self._runner.prefix_size)
        return rows.divided(_STEP_POSITIONS)

    def _lot_of_texts(self, number: int, rng: random.Random) -> list[str]:
        size = min(self._lot_size, len(self._texts))
        places = (divmod(i, len(self._texts)) for i in range(number * size, (number + 1) * size))
        # The first rounds are as written. After them, a text has met a few languages.
        num_plain = min(2, max(1, len(self._targets)))
        return [
            self._texts[index] if turn < num_plain else self._reworded(self._texts[index], rng)
            for turn, index in places
        ]

    def _reworded(self, text: str, rng: random.Random) -> str:
        """Replaces some words by others of the vocabulary, which reaches its rare tokens too."""
        words = text.split(" ")
        return " ".join(
            rng.choice(self._words or words) if rng.random() < _REPLACED_SHARE else word
            for word in words
        )

    def _mixed_examples(self, texts: Sequence[str], rng: random.Random) -> list[Example]:
        """Some go into the languages that were not asked for, which would otherwise get worse."""
        count = len(texts) // _OTHER_TARGETS_PERIOD if self._other_targets else 0
        examples = self._text_examples(texts[count:], self._targets, rng)
        examples += self._text_examples(texts[:count], self._other_targets, rng) if count else []
        return rng.sample(examples, len(examples))

    def _text_examples(
        self, texts: Sequence[str], targets: Sequence[str | None], rng: random.Random
    ) -> list[Example]:
        targets = rng.sample(targets, len(targets))
        examples = make_examples(self._runner, texts, (), self._src_lang, targets, 1 << 20)
        return [each for each in examples if _is_scored(each, self._runner)]

    def _varied_sound(self, rng: random.Random) -> Floats:
        clips = (
            at_speed(rng.choice(self._pieces), rng.choice(_SPEEDS))[: self._size]
            for _ in itertools.count()
        )
        sound = next(clips if rng.random() < _LONE_CLIP_SHARE else packed(clips, self._size))
        if rng.random() < _NOISY_SHARE:
            noise = np.random.default_rng(rng.getrandbits(32)).normal(size=len(sound))
            sound = sound + noise * sound.std() * 10 ** -rng.uniform(0.75, 2)
        return np.asarray(sound * 10 ** -rng.uniform(0, 0.7), np.float32)

    def _speech_examples(self, sounds: Sequence[Floats], rng: random.Random) -> list[Example]:
        runner = self._runner
        if not sounds or not self._drawer:
            found = (
                speech_examples(runner, s, rng.choice(self._targets or [None])) for s in sounds
            )
            return [each for examples in found for each in examples if _is_scored(each, runner)]
        windows, run = [runner.window_example(each, []) for each in sounds], runner.native.forward
        memories = [run(SPEECH, run(f"{SPEECH}_frontend", each.whole_source)) for each in windows]
        return self._drawer.with_targets(runner.native, windows, memories)[0]


def _is_scored(example: Example, runner: Runner) -> bool:
    return len(example.target) >= runner.prefix_size or not runner.has(DECODER)


def _read_pieces(request: TuningRequest, size: int) -> list[Floats]:
    """Returns pieces of the recordings, from all over their list."""
    pieces: list[Floats] = []
    num_left = _MAX_SECONDS * SAMPLE_RATE
    for index, path in enumerate(random.Random(0).sample(request.audio, len(request.audio))):
        share = max(1, num_left // size // (len(request.audio) - index))
        own = list(itertools.islice(sound_pieces(path, size), share))
        pieces += [each for each in own if len(each) >= SAMPLE_RATE // 2]
        num_left -= sum(map(len, own))
        if num_left <= 0:
            break
    return random.Random(0).sample(pieces, len(pieces))


def _check_amounts(request: TuningRequest, num_texts: int, num_pieces: int) -> None:
    """Tuning must hold some back, and could only learn a handful by heart."""
    if (num_texts or not request.audio) and num_texts < _MIN_TEXTS:
        raise UnityError(
            f"--tune needs at least {_MIN_TEXTS} different lines of text, and has {num_texts};"
            " without --input it uses text of its own"
        )
    if request.audio and num_pieces < _MIN_PIECES:
        raise UnityError("--tune needs more speech: two recordings, or a minute of one")


def _divided(items: list[T], max_held: int) -> tuple[list[T], list[T]]:
    count = min(max_held, max(1, len(items) // _HELD_SHARE))
    return items[:count], items[count:]


def _whole_words(runner: Runner) -> list[str]:
    pieces = runner.stored.vocabularies[0].pieces
    return [
        each[1:] for each in pieces if each[:1] in "▁Ġ" and len(each) > 3 and each[1:].isalpha()
    ]


def _fingerprint(texts: Sequence[str], pieces: Sequence[Floats]) -> str:
    digest = hashlib.sha256(ascii(texts).encode())
    for piece in pieces:
        digest.update(piece.tobytes())
    return digest.hexdigest()
