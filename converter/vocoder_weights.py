"""Finds a vocoder's tensors in a checkpoint of Meta's or of transformers'."""

from __future__ import annotations

import re

import numpy as np

from unity_ggml.converter.keys import KeyRules, match
from unity_ggml.converter.readers.checkpoint import Checkpoint
from unity_ggml.formats import Model, Tensor
from unity_ggml.formats.architectures import vocoder
from unity_ggml.formats.architectures.vocoder import VocoderConfig
from unity_ggml.formats.tensor import Floats

META_RULES = KeyRules([
    (r"^vocoder\.(hifi_gan\.)?", ""),
    (r"^unit_embedding", "dict"),
    (r"^speaker_embedding", "spkr"),
    (r"^language_embedding", "lang"),
    (r"^upsampler", "ups"),
])  # fmt: skip
TRANSFORMERS_RULES = KeyRules([(r"^vocoder\.", ""), (r"(\.conv[12])\.0\.", r"\1.")])

# PyTorch has had two ways to save a weight as its rows' norms and their directions.
_WEIGHT_NORM_KEYS = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)
_UPSAMPLER = re.compile(r"(ups|hifi_gan\.upsampler)\.\d+\.weight")


def match_vocoder(
    config: VocoderConfig, checkpoint: Checkpoint, rules: KeyRules, where: object, advice: str
) -> Model:
    """Returns the vocoder, or raises unless `checkpoint` has just the tensors of `config`."""
    tensors = {
        key: _rows_by_tap(tensor) if _UPSAMPLER.fullmatch(key) else tensor
        for key, tensor in _without_weight_norm(checkpoint).items()
    }
    matched = match(vocoder.declare(config), tensors, rules)
    matched.model.check_tensors(str(where), matched.unexpected, matched.keys, advice)
    return matched.model


def _without_weight_norm(checkpoint: Checkpoint) -> Checkpoint:
    """Returns the checkpoint with each pair of norms and directions folded into one weight."""
    folded = dict(checkpoint)
    for norms_key, directions_key in _WEIGHT_NORM_KEYS:
        for key, directions in checkpoint.items():
            layer = key.removesuffix(directions_key)
            norms = checkpoint.get(layer + norms_key) if layer != key else None
            if norms and norms.size == directions.num_rows:
                del folded[key], folded[layer + norms_key]
                folded[f"{layer}weight"] = _with_norms(directions, norms)
    return folded


def _with_norms(directions: Tensor, norms: Tensor) -> Tensor:
    def rows(start: int, stop: int) -> Floats:
        values = directions.floats(start, stop).astype(np.float64)
        wanted = norms.floats().reshape(-1, 1)[start:stop]
        with np.errstate(all="ignore"):  # Encoding reports a NaN, with its tensor's name.
            scaled = values * wanted / np.linalg.norm(values, axis=1, keepdims=True)
        return np.asarray(scaled, np.float32)

    return Tensor.computed(directions.shape, rows)


def _rows_by_tap(weight: Tensor) -> Tensor:
    """Returns a transposed convolution's `(in, out, taps)` as the matrix `(taps * out, in)`."""
    if len(weight.shape) != 3:
        return weight
    in_channels, out_channels, num_taps = weight.shape

    def rows(start: int, stop: int) -> Floats:
        matrix = weight.numpy().transpose(2, 1, 0).reshape(-1, in_channels)
        return np.ascontiguousarray(matrix[start:stop])

    return Tensor.computed((num_taps * out_channels, in_channels), rows)
