"""Passes prompts and options into the C API's generating functions, and their results out."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from unity_ggml.native_loader import structures
from unity_ggml.native_loader.calls import callback, interruptibly, with_options
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_text, library, text

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Prompt = str | Sequence[int]
OnText = Callable[[int, str], object]
"""Takes the index of a prompt, and more of its text."""
DraftHead = Callable[[int, list[int], "NDArray[np.float32]"], Iterable[int]]
"""Takes the index of a prompt, its tokens so far and the hidden states that were just kept."""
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
    checked = [CheckedRows(*each) for each in sequences]
    if rows.ndim != 2 or any(each.state not in states for each in checked):
        raise NativeError(f"expected rows of two axes, and states among {', '.join(states)}")
    fields = []
    for each in checked:
        fields += [states.index(each.state), each.num_rows, each.accepted]
    numbers, num_kept = _int32_array(fields), ctypes.c_int64()
    data = rows.ctypes.data
    library().unity_gather_rows(numbers, len(checked), data, *rows.shape, data, num_kept)
    return rows[: num_kept.value]


def generate(
    context: Handle,
    prompts: Sequence[Prompt],
    on_text: OnText | None,
    draft_head: DraftHead | None,
    given: Mapping[str, Any],
    model: Handle | None = None,
) -> list[Generation]:
    def stream(_user: Any, index: int, data: bytes) -> bool:
        assert on_text
        on_text(index, text(data))
        return True

    def propose(_user: Any, pointer: Any, proposals: Any, capacity: int) -> int:
        assert draft_head
        step = pointer.contents
        hidden = np.ctypeslib.as_array(step.hidden, (step.num_rows, step.width)).copy()
        found = list(draft_head(step.sequence, step.tokens[: step.num_tokens], hidden))[:capacity]
        for place, token in enumerate(_int32_array(found)):
            proposals[place] = token
        return len(found)

    def call() -> list[Generation]:
        options, results = make_options(given, model), ctypes.POINTER(structures.Generation)()
        with ExitStack() as stack:
            if on_text:
                options.on_text = stack.enter_context(callback(structures.OnText, stream, False))
            if draft_head:
                options.draft_head = stack.enter_context(
                    callback(structures.DraftHead, propose, -1)
                )
            texts = [_text(prompt) for prompt in prompts]
            library().unity_generate(
                context, (structures.Text * len(texts))(*texts), len(texts), options, results
            )
        return [_generation(results[index]) for index in range(len(prompts))]

    return interruptibly(context, call)


def perplexity(context: Handle, source: Prompt, given: Mapping[str, Any]) -> Perplexity:
    c = structures.Perplexity()
    interruptibly(
        context, lambda: library().unity_perplexity(context, _text(source), make_options(given), c)
    )
    return Perplexity(c.perplexity, c.num_tokens, c.num_scored, c.context)


def make_options(given: Mapping[str, Any], model: Handle | None = None) -> Any:
    """Returns a `unity_generate_options` with the given values, and otherwise `model`'s own."""
    given = dict(given)
    uses_model = given.pop("model_defaults", None) is not False
    options = library().unity_model_generate_options(model if uses_model else None)
    if given.get("max_tokens") is not None:
        options.max_seq_len = 0
    return with_options(options, given)


def _int32_array(numbers: Sequence[int]) -> Any:
    array = (ctypes.c_int32 * len(numbers))(*numbers)
    if list(array) != list(numbers):
        raise NativeError("token ids and counts must be 32-bit integers")
    return array


def _text(prompt: Prompt) -> Any:
    if isinstance(prompt, str):
        return structures.Text(c_text(prompt))
    return structures.Text(None, _int32_array(prompt), len(prompt))


def _generation(c: Any) -> Generation:
    result = Generation(text(c.text))
    result.tokens, result.num_prompt_tokens = c.tokens[: c.num_tokens], c.num_prompt_tokens
    result.step_scores = c.step_scores[: c.num_tokens - c.num_prompt_tokens]
    result.stop_reason = text(library().unity_stop_reason_name(c.stop_reason))
    result.num_drafted, result.num_accepted = c.num_drafted, c.num_accepted
    return result
