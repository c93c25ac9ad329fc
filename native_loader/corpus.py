"""Scores and embeddings, as they come out of the C API."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from unity_ggml.native_loader.calls import all_good, run
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_texts
from unity_ggml.native_loader.options import EmbedOptions, checked, defaults, set_fields
from unity_ggml.native_loader.speech import SAMPLE_RATE

if TYPE_CHECKING:
    from numpy.typing import NDArray

POOLINGS = ("none", "mean", "max")
"""In the order of `unity_pooling`."""
MAX_EMBED_SECONDS = 120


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


@dataclass(frozen=True, eq=False)
class Embedding:
    values: NDArray[np.float32]
    """A vector or, without pooling, a row for each token or frame."""
    is_truncated: bool
    has_unknown: bool
    """Whether the vocabulary lacks a few characters of the text."""


def score(
    context: Handle, sources: Sequence[str], targets: Sequence[str], options: Any
) -> list[PairScore | NativeError]:
    if len(sources) != len(targets):
        raise NativeError(
            f"each source needs one target, but there are {len(sources)} and {len(targets)}"
        )
    arguments = c_texts(sources), c_texts(targets), len(sources), options
    return run("score", context, *arguments, get="score", read=_pair_score)


def embed_options(keywords: Mapping[str, Any], model: Handle) -> Any:
    given = checked(keywords, EmbedOptions)
    if (pooling := given.pop("pooling", None)) is not None:
        if pooling not in POOLINGS:
            raise NativeError(f"pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}")
        given["pooling"] = POOLINGS.index(pooling)
    options = defaults("unity_embed_options", model, given)
    set_fields(options, given)
    return options


def embed_texts(
    context: Handle, texts: Sequence[str], options: Any
) -> list[Embedding | NativeError]:
    arguments = c_texts(texts), len(texts), options
    return run(
        "embed_text", context, *arguments, get="embedding", read=partial(_embedding, options)
    )


def embed_blocks(context: Handle, blocks: Iterable[NDArray[np.float32]], options: Any) -> Embedding:
    """Returns a recording's vector or its frames. It reads no further than the limit needs."""
    held, size = [np.empty(0, np.float32)], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size > MAX_EMBED_SECONDS * SAMPLE_RATE:
            break
    samples = np.concatenate(held)
    arguments = samples.ctypes.data, samples.size, options
    read = partial(_embedding, options)
    return all_good(run("embed_audio", context, *arguments, get="embedding", read=read))[0]


def _pair_score(c: Any) -> PairScore:
    tokens, step_scores = c.tokens[: c.num_tokens], c.step_scores[: c.num_tokens]
    return PairScore(
        c.log_prob, c.mean_log_prob, tokens, step_scores, c.is_truncated, c.has_unknown
    )


def _embedding(options: Any, c: Any) -> Embedding:
    shape = (c.num_rows, c.dim) if POOLINGS[options.pooling] == "none" else (c.dim,)
    return Embedding(np.ctypeslib.as_array(c.values, shape).copy(), c.is_truncated, c.has_unknown)
