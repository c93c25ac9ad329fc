"""Scores and embeddings, as they come out of the C API."""

from __future__ import annotations

import ctypes
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from unity_ggml.native_loader import structures
from unity_ggml.native_loader.calls import interruptibly, with_options
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_texts, library
from unity_ggml.native_loader.speech import SAMPLE_RATE
from unity_ggml.native_loader.translation import make_options

if TYPE_CHECKING:
    from numpy.typing import NDArray

_log = logging.getLogger(__name__)

POOLINGS = ("none", "mean", "max")
"""In the order of `unity_pooling`."""
MAX_EMBED_SECONDS = 120
_SCORE_OPTIONS = ("src_lang", "tgt_lang", "prefix", "truncate", "model_defaults")


@dataclass(frozen=True)
class PairScore:
    """How likely a model finds a translation. The logarithms are natural."""

    log_prob: float
    mean_log_prob: float
    """For each token."""
    tokens: list[int]
    """The translation's and the EOS, without the forced prefix."""
    step_scores: list[float]
    """The log-probability of each token."""
    is_truncated: bool
    has_unknown: bool
    """Whether the vocabulary lacks a few characters of either text."""


def score(
    context: Handle,
    sources: Sequence[str],
    targets: Sequence[str],
    given: Mapping[str, Any],
    model: Handle,
) -> list[PairScore]:
    for name in given:
        if name not in _SCORE_OPTIONS:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(_SCORE_OPTIONS)}")
    if len(sources) != len(targets):
        raise NativeError(
            f"each source needs one target, but there are {len(sources)} and {len(targets)}"
        )
    found = ctypes.POINTER(structures.PairScore)()
    arguments = c_texts(sources), c_texts(targets), len(sources), make_options(given, model), found
    interruptibly(context, lambda: library().unity_score(context, *arguments))
    return [_pair_score(found[index]) for index in range(len(sources))]


def embed_options(src_lang: str | None, layer: int, pooling: str, truncate: bool) -> Any:
    if pooling not in POOLINGS:
        raise NativeError(f"pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}")
    options = library().unity_default_embed_options()
    options.pooling = POOLINGS.index(pooling)
    return with_options(options, {"src_lang": src_lang, "layer": layer, "truncate": truncate})


def embed_texts(context: Handle, texts: Sequence[str], options: Any) -> list[NDArray[np.float32]]:
    """Returns a vector for each text or, without pooling, a row for each of its tokens."""
    found = ctypes.POINTER(structures.Embedding)()
    arguments = c_texts(texts), len(texts), options, found
    interruptibly(context, lambda: library().unity_embed_text(context, *arguments))
    for index, text in enumerate(texts):
        if found[index].is_truncated:
            _log.warning("only the start of the text that begins %r was read", text[:40])
        if found[index].has_unknown:
            _log.warning("the model lacks characters of the text that begins %r", text[:40])
    return [_array(found[index], options) for index in range(len(texts))]


def embed_blocks(
    context: Handle, blocks: Iterable[NDArray[np.float32]], options: Any
) -> NDArray[np.float32]:
    """Returns a recording's vector or its frames. It reads no further than the limit needs."""
    held, size = [np.empty(0, np.float32)], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size > MAX_EMBED_SECONDS * SAMPLE_RATE:
            break
    samples = np.concatenate(held)
    found = ctypes.POINTER(structures.Embedding)()
    arguments = samples.ctypes.data, samples.size, options, found
    interruptibly(context, lambda: library().unity_embed_audio(context, *arguments))
    if found[0].is_truncated:
        _log.warning("only the first %d s of a recording were read", MAX_EMBED_SECONDS)
    return _array(found[0], options)


def _pair_score(c: Any) -> PairScore:
    tokens, step_scores = c.tokens[: c.num_tokens], c.step_scores[: c.num_tokens]
    return PairScore(
        c.log_prob, c.mean_log_prob, tokens, step_scores, c.is_truncated, c.has_unknown
    )


def _array(c: Any, options: Any) -> NDArray[np.float32]:
    shape = (c.num_rows, c.dim) if POOLINGS[options.pooling] == "none" else (c.dim,)
    return np.ctypeslib.as_array(c.values, shape).copy()
