"""Takes out of a tied table what all its rows share, so that its few bits go to what differs.

Most of each of Whisper's embeddings is one common vector. Without it, every token's logit moves by
the same amount, which changes no probability. Added to the learned positions instead, it leaves the
decoder's input as it was. So no runtime needs to know.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from unity_ggml.formats import Model, Tensor
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.tensor import Floats
from unity_ggml.quantize.plan import OUTPUT

_POSITIONS = "text_decoder_frontend.pos_encoder.weight"
# A centre is a multiple of this, so that it can be found again exactly from the positions.
_STEP = 2.0**-12
_NUM_BYTE_TOKENS = 256


def can_centre(model: Model) -> bool:
    is_tied = OUTPUT in model.ties.values()
    return traits_of(model).has_off_centre_table and is_tied and _POSITIONS in model.tensors


def centre_of(model: Model) -> Floats:
    """Returns the mean of the table's rows, each weighted by how often its token is likely used.

    Byte pairs are numbered from the commonest, so Zipf's law gives the weights.
    """
    table = model.tensor(OUTPUT)
    weights = 1 / (_NUM_BYTE_TOKENS + np.arange(table.num_rows))
    # Damaged weights are reported when they are encoded.
    sums = [
        weights[a:b] @ np.nan_to_num(table.floats(a, b), posinf=0, neginf=0)
        for a, b in table.chunks()
    ]
    return _rounded(np.sum(sums, axis=0) / weights.sum())


def centred(model: Model) -> Model:
    """Returns the model with its table centred. No weights are read until the result's are."""
    return _moved(model, cache(lambda: centre_of(model)))


def centred_like(model: Model, source: Model, whole_source: Model) -> Model:
    """Returns `source`, centred if `model` is. That may have been before or after trimming."""
    if not can_centre(source) or _POSITIONS not in model.tensors:
        return source
    found, original = model.tensor(_POSITIONS), source.tensor(_POSITIONS)
    if found.shape != original.shape:
        return source
    with np.errstate(invalid="ignore"):
        shift = _rounded((found.floats() - original.floats()).astype(float).mean(axis=0))
    # The model may have been centred from a copy in f16, whose centre can differ by a step.
    centres = (centre_of(each) for each in (source, whole_source))
    if shift.any() and any(np.abs(shift - each).max() <= 2 * _STEP for each in centres):
        return _moved(source, lambda: shift)
    return source


def _rounded(vector: np.ndarray) -> Floats:
    return np.asarray(np.rint(vector / _STEP) * _STEP, np.float32)


def _moved(model: Model, centre: Callable[[], Floats]) -> Model:
    def shifted(name: str, sign: int) -> Tensor:
        tensor = model.tensors[name]
        new = Tensor.computed(tensor.shape, lambda a, b: tensor.floats(a, b) + sign * centre())
        return replace(tensor, type=new.type, read=new.read)

    moved = {OUTPUT: shifted(OUTPUT, -1), _POSITIONS: shifted(_POSITIONS, 1)}
    return replace(model, tensors={**model.tensors, **moved})
