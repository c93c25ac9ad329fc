"""Passes prompts and options into the C API's generating functions, and their results out."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from unity_ggml.native_loader.calls import all_good, callbacks, interruptibly, pass_text, run
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_text, library, text
from unity_ggml.native_loader.options import (
    DraftHead,
    GenerateOptions,
    checked,
    defaults,
    set_fields,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Prompt = str | Sequence[int]
SequenceState = Literal["prompt", "generating", "just_stopped", "stopped_earlier"]


class Generation(str):
    """The generated text, without the prompt, with its details as attributes."""

    tokens: list[int]
    """The prompt's, and then the new ones."""
    num_prompt_tokens: int
    step_scores: list[float]
    """The model's log-probability of each new token."""
    stop_reason: str
    num_drafted: int
    num_accepted: int

    @property
    def text(self) -> str:
        return str(self)

    @property
    def acceptance_rate(self) -> float | None:
        return self.num_accepted / self.num_drafted if self.num_drafted else None

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, **vars(self), "acceptance_rate": self.acceptance_rate}


@dataclass(frozen=True)
class Perplexity:
    perplexity: float
    num_tokens: int
    num_scored: int
    context: int


class CheckedRows(NamedTuple):
    """One sequence's share of a packed array of hidden states."""

    state: SequenceState
    num_rows: int = 0
    """The prompt's length, or the rows just checked. One that stopped earlier has none."""
    accepted: int = 0


def gather_rows(hidden: ArrayLike, sequences: Iterable[CheckedRows]) -> NDArray[np.float32]:
    """Returns the rows that go on: all of a prompt's, the first `accepted`, none once stopped."""
    rows = np.array(hidden, np.float32, order="C")
    states = get_args(SequenceState)
    shares = [CheckedRows(*each) for each in sequences]
    if rows.ndim != 2 or any(each.state not in states for each in shares):
        raise NativeError(f"expected rows of two axes, and states among {', '.join(states)}")
    fields = [tuple(_int32_array([states.index(state), *counts])) for state, *counts in shares]
    array, num_kept = (library().unity_checked_rows * len(fields))(*fields), ctypes.c_int64()
    data = rows.ctypes.data
    library().unity_gather_rows(array, len(array), data, *rows.shape, data, ctypes.byref(num_kept))
    return rows[: num_kept.value]


def generate(
    context: Handle, prompts: Sequence[Prompt], keywords: Mapping[str, Any], model: Handle
) -> list[Generation]:
    given = checked(keywords, GenerateOptions)
    options = defaults("unity_generate_options", model, given)
    if "max_tokens" in given:
        options.max_seq_len = 0
    texts = [_text(prompt) for prompt in prompts]
    arguments = (library().unity_text * len(texts))(*texts), len(texts), options
    with callbacks(options, given, {"on_text": pass_text, "draft_head": _draft_head}):
        set_fields(options, given)
        return all_good(run("generate", context, *arguments, get="generation", read=_generation))


def _draft_head(function: DraftHead, pointer: Any, proposals: Any, capacity: int) -> int:
    step = pointer.contents
    hidden = np.ctypeslib.as_array(step.hidden, (step.num_rows, step.width)).copy()
    found = list(function(step.sequence, step.tokens[: step.num_tokens], hidden))[:capacity]
    for place, token in enumerate(_int32_array(found)):
        proposals[place] = token
    return len(found)


def perplexity(context: Handle, source: Prompt, keywords: Mapping[str, Any]) -> Perplexity:
    options, c = defaults("unity_generate_options", None, {}), library().unity_perplexity_result()
    set_fields(options, checked(keywords, GenerateOptions))
    interruptibly(context, lambda: library().unity_perplexity(context, _text(source), options, c))
    return Perplexity(c.perplexity, c.num_tokens, c.num_scored, c.context)


def _int32_array(numbers: Sequence[int]) -> Any:
    array = (ctypes.c_int32 * len(numbers))(*numbers)
    if list(array) != list(numbers):
        raise NativeError("token ids and counts must be 32-bit integers")
    return array


def _text(prompt: Prompt) -> Any:
    if isinstance(prompt, str):
        return library().unity_text(c_text(prompt))
    return library().unity_text(None, _int32_array(prompt), len(prompt))


def _generation(c: Any) -> Generation:
    result = Generation(text(c.text))
    result.tokens, result.num_prompt_tokens = c.tokens[: c.num_tokens], c.num_prompt_tokens
    result.step_scores = c.step_scores[: c.num_tokens - c.num_prompt_tokens]
    result.stop_reason = text(library().unity_stop_reason_name(c.stop_reason))
    result.num_drafted, result.num_accepted = c.num_drafted, c.num_accepted
    return result
