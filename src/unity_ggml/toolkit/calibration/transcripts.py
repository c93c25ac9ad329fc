"""Draws several targets for a window of speech, so that a decoder is calibrated on all its uses.

A window has only about a hundred tokens of transcript, in one language and with no times. Other
programs ask for times and give earlier text, users translate and speak other languages, and a
search tries tokens that it then drops.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import NativeModel, State
from unity_ggml.toolkit.calibration.examples import DECODER, Example, Runner

_MAX_NO_SPEECH = 0.5
_NUM_CANDIDATES = 8
_LOOP_LENGTH = 16


class _Start(NamedTuple):
    tokens: list[int]
    temperature: float


class _Decoding:
    """A batch of targets that attend to one window."""

    def __init__(self, native: NativeModel, memory: Floats) -> None:
        self._run, self._memory = native.forward, memory[None]
        self._positions, self._caches = State(), State()

    def step(self, tokens: Sequence[int]) -> Floats:
        """Reads a token of each target, and returns the scores of the next ones."""
        x = self._run(f"{DECODER}_frontend", np.array(tokens)[:, None], state=self._positions)
        # Only the first step reads the memory, and the caches then hold all that it gives.
        memory, self._memory = self._memory, self._memory[:1, :1]
        x = self._run(DECODER, x, memory.repeat(len(tokens), 0), state=self._caches)
        return self._run("final_proj", x[:, 0])

    def reorder(self, rows: Sequence[int]) -> None:
        for state in self._positions, self._caches:
            state.reorder(rows)


class TargetDrawer:
    """Gives the targets of one window after another, from a seeded generator."""

    def __init__(self, runner: Runner, src_lang: str | None, tgt_langs: Sequence[str]) -> None:
        """Without `src_lang`, it finds each window's language. `tgt_langs` are only checked."""
        for target in (*tgt_langs, None):
            resolved = runner.native.resolve_options("speech", src_lang=src_lang, tgt_lang=target)
        self._language = resolved.src_lang
        self._protocol = protocol = runner.protocol
        self._max_length = runner.max_length(DECODER)
        self._rng = np.random.default_rng(0)
        codes = list(protocol.languages)
        self._foreign = itertools.cycle(random.Random(0).sample(codes, len(codes)))
        self._start = protocol.filled(protocol.target, codes[0])
        # Without the token that ends a start, which says "no times", the model writes times.
        self._banned = [*protocol.never_written, *self._start, *protocol.language_tokens.values()]
        self._earlier: list[int] = []

    def with_targets(
        self, native: NativeModel, windows: Sequence[Example], memories: Sequence[Floats]
    ) -> tuple[list[Example], list[Floats]]:
        """Returns an example for each target of each window, and the encoder's output for it."""
        drawn = [
            (replace(window, target=target), memory)
            for window, memory in zip(windows, memories, strict=True)
            for target in self._draw(_Decoding(native, memory))
        ]
        return [example for example, _ in drawn], [memory for _, memory in drawn]

    def _draw(self, decoding: _Decoding) -> list[list[int]]:
        """Returns a window's targets, of which there are none if it has no speech."""
        logits = decoding.step(self._start[:1])[0]
        if self._is_without_speech(logits):
            return []
        starts = self._starts(self._language or self._likeliest_language(logits))
        plain, timed, *others = self._continue(starts, decoding, logits)
        context, self._earlier = self._earlier, timed[len(self._start) - 1 :]
        if context and "context" in self._protocol.markers:
            timed = [self._protocol.markers["context"], *context, *timed]
        return [plain, timed, *others]

    def _is_without_speech(self, logits: Floats) -> bool:
        token = self._protocol.markers.get("no_speech")
        weights = np.exp(logits - logits.max())
        return token is not None and bool(weights[token] > _MAX_NO_SPEECH * weights.sum())

    def _likeliest_language(self, logits: Floats) -> str:
        tokens = self._protocol.language_tokens
        if not tokens:
            return next(iter(self._protocol.languages))
        return max(tokens, key=lambda code: float(logits[tokens[code]]))

    def _starts(self, language: str) -> list[_Start]:
        def start(source: str, target: str = "") -> list[int]:
            return self._protocol.filled(self._protocol.target, source, target)

        # Told that it hears another language, the model writes something like that language.
        foreign, translated = next(self._foreign), self._protocol.targets[0]
        return [
            _Start(start(language), temperature=0),
            _Start(start(language)[:-1], temperature=0.5),
            _Start(start(foreign), temperature=1),
            _Start(start(foreign if language == translated else language, translated)[:-1], 1),
        ]

    def _continue(
        self, starts: Sequence[_Start], decoding: _Decoding, first_logits: Floats
    ) -> list[list[int]]:
        """Draws all the targets in one batch, from where it has read their common first token."""
        targets = [list(each.tokens) for each in starts]
        rows = dict.fromkeys(range(len(starts)), 0)  # Of each unfinished target in the batch.
        logits = first_logits[None]
        for position in range(1, self._max_length // 2):
            for index, row in list(rows.items()):
                if position < len(targets[index]):
                    continue
                token = self._next_token(logits[row], starts[index].temperature)
                if token in self._protocol.ends or _is_looping(targets[index]):
                    del rows[index]
                else:
                    targets[index].append(token)
            if not rows:
                break
            decoding.reorder(list(rows.values()))
            logits = decoding.step([targets[index][position] for index in rows])
            rows = {index: row for row, index in enumerate(rows)}
        return targets

    def _next_token(self, logits: Floats, temperature: float) -> int:
        """Draws from the few likeliest tokens, which are those that a beam search would try."""
        logits[self._banned] = -np.inf
        best = np.sort(np.argpartition(logits, -_NUM_CANDIDATES)[-_NUM_CANDIDATES:])
        return int(best[np.argmax(logits[best] + temperature * self._rng.gumbel(size=len(best)))])


def _is_looping(tokens: Sequence[int]) -> bool:
    """Returns whether a target repeats a few tokens, which would go on to swamp the statistics."""
    return len(tokens) > _LOOP_LENGTH and 2 * len(set(tokens[-_LOOP_LENGTH:])) < _LOOP_LENGTH
