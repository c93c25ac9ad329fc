"""Packs examples into rows of one width, so that little of a batch is padding."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from unity_ggml.toolkit.calibration.examples import SPEECH, TEXT, Example
from unity_ggml.toolkit.verify.reference import Array

PADDING = -1
# Attention costs little at this width, and few places are left over.
_TEXT_WIDTH = 96
# An example goes into the first of this many unfinished rows that has room.
_OPEN_ROWS = 8


class Side(NamedTuple):
    """What an encoder or the decoder reads. Each field starts with an axis of rows."""

    values: Array
    """Token ids, or frames."""
    positions: Array
    """The place of each token in its own sequence."""
    sequences: Array
    """Which of its row's sequences each token is in, or `PADDING`."""


@dataclass(frozen=True)
class Rows:
    """Examples that go through one encoder. A row of speech has one source, for all its targets."""

    encoder: str
    source: Side
    target: Side
    is_scored: Array
    """Whether the model chooses the token that follows each one of the target."""

    def divided(self, num_positions: int) -> list[Rows]:
        """Returns nearly equal batches, of about that many positions or else of one row."""
        frames_per_position = 2 if self.encoder == SPEECH else 1
        width = self.source.values.shape[1] // frames_per_position + self.target.values.shape[1]
        num_rows = len(self.is_scored)
        count = min(num_rows, max(1, round(num_rows * width / num_positions)))
        bounds = (num_rows * i // count for i in range(count + 1))
        return [self._part(slice(*each)) for each in itertools.pairwise(bounds)]

    def _part(self, rows: slice) -> Rows:
        source, target = (Side(*(x[rows] for x in side)) for side in (self.source, self.target))
        return Rows(self.encoder, source, target, self.is_scored[rows])


def pack(examples: Sequence[Example], prefix_size: int) -> Rows:
    """Returns the examples, which have one encoder, in rows that keep their rough order."""
    encoder = examples[0].encoder
    if encoder == TEXT:
        groups = _text_groups(examples)
    elif encoder == SPEECH:
        groups = [list(same) for _, same in itertools.groupby(examples, lambda e: id(e.source))]
    else:  # A language model's passages are long, and its attention takes no mask.
        groups = [[each] for each in examples]
    if encoder == SPEECH:
        frames = [group[0].whole_source for group in groups]
        length = max(map(len, frames))
        padded = [np.pad(each, [(0, length - len(each)), (0, 0)], "edge") for each in frames]
        no_places = torch.zeros(len(groups), 0, dtype=torch.long)
        source = Side(torch.tensor(np.stack(padded)), no_places, no_places)
    else:
        source = _side([[each.source.tolist() for each in group] for group in groups])
    target = _side([[each.target for each in group] for group in groups])
    is_scored = (target.sequences != PADDING) & (target.positions >= prefix_size - 1)
    return Rows(encoder, source, target, is_scored)


def _text_groups(examples: Sequence[Example]) -> list[list[Example]]:
    sizes = np.array([(len(each.source), len(each.target)) for each in examples])
    # The two sides fill up together, if their widths are in the proportion of their lengths.
    shares = sizes.sum(axis=0) / sizes.sum(axis=0).max()
    widths = np.maximum(sizes.max(axis=0), shares * max(_TEXT_WIDTH, sizes.max()))
    groups: list[list[Example]] = []
    rooms: list[np.ndarray] = []
    for example, size in zip(examples, sizes, strict=True):
        recent = range(max(0, len(groups) - _OPEN_ROWS), len(groups))
        index = next((i for i in recent if (size <= rooms[i]).all()), len(groups))
        if index == len(groups):
            groups.append([])
            rooms.append(widths)
        groups[index].append(example)
        rooms[index] = rooms[index] - size
    return groups


def _side(rows: Sequence[Sequence[Sequence[int]]]) -> Side:
    shape = len(rows), max(sum(map(len, row)) for row in rows)
    tokens, positions, sequences = (
        np.zeros(shape, int),
        np.zeros(shape, int),
        np.full(shape, PADDING),
    )
    for index, row in enumerate(rows):
        start = 0
        for number, sequence in enumerate(row):
            span = index, slice(start, start + len(sequence))
            tokens[span], positions[span], sequences[span] = sequence, range(len(sequence)), number
            start += len(sequence)
    return Side(*map(torch.tensor, (tokens, positions, sequences)))
