"""The keyword arguments of a model's methods. None leaves an option at its default.

`unity.h` says what each one does.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict

from unity_ggml.native_loader.library import Handle, NativeError, c_text, library
from unity_ggml.native_loader.results import Segment

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Samples: TypeAlias = "NDArray[np.float32]"
OnAudio = Callable[[int, Samples], object]
"""Takes the index of an input, and the next samples of its translation."""
OnText = Callable[[int, str], object]
"""Takes the index of an input, and more of its output."""
DraftHead = Callable[[int, list[int], "NDArray[np.float32]"], Iterable[int]]
"""Takes the index of a prompt, its tokens so far and the hidden states that were just kept."""


class ScoreOptions(TypedDict, total=False):
    src_lang: str | None
    tgt_lang: str | None
    prefix: str | None
    truncate: bool | None
    model_defaults: bool | None
    """If false, the settings that came with the model are set aside."""


class TranslateOptions(ScoreOptions, total=False):
    raw: bool | None
    beam_size: int | None
    n_best: int | None
    min_length: int | None
    max_length: int | None
    soft_max_a: float | None
    soft_max_b: int | None
    max_seq_len: int | None
    len_penalty: float | None
    normalize_scores: bool | None
    unk_penalty: float | None
    forbid_unk: bool | None
    no_repeat_ngram: int | None
    early_stop_window: int | None
    early_stop_threshold: float | None
    exact: bool | None
    search_rule: str | None
    force_eos: bool | None
    batch_size: int | None
    ban: Collection[str] | None
    glossary: Mapping[str, str] | Mapping[str, Mapping[str, str]] | None
    """Maps terms to their translations, or else target languages to such dicts."""
    max_segment_seconds: float | None
    min_pause: float | None
    prompt: str | None
    temperature: float | None
    on_segment: Callable[[Segment], object] | None
    """Gets each segment of a recording as soon as it is translated."""
    on_text: OnText | None
    """Gets each sentence of a text as soon as it is translated, in order."""
    speak: bool | None
    on_audio: OnAudio | None
    """Gets the sound of `speak` as it comes, and the result then has none."""
    speaker: int | None
    unit_beam_size: int | None
    unit_min_length: int | None
    unit_max_length: int | None


class EmbedOptions(TypedDict, total=False):
    src_lang: str | None
    layer: int | None
    """An index into transformers' `hidden_states`."""
    pooling: Literal["none", "mean", "max"] | None
    truncate: bool | None


class Draft(Protocol):
    """A loaded model."""

    @property
    def _model(self) -> Handle: ...


class GenerateOptions(TypedDict, total=False):
    max_tokens: int | None
    max_seq_len: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repeat_penalty: float | None
    repeat_last_n: int | None
    no_repeat_ngram: int | None
    seed: int | None
    context: int | None
    batch_size: int | None
    ignore_eos: bool | None
    stop_loops: bool | None
    early_stop_window: int | None
    early_stop_threshold: float | None
    special: bool | None
    draft: Draft | str | os.PathLike[str] | None
    lookup: bool | None
    draft_head: DraftHead | None
    draft_tokens: int | None
    on_text: OnText | None
    model_defaults: bool | None


def checked(given: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Returns the options that are not None. Raises if `kind`, a class above, lacks one."""
    known = kind.__annotations__
    for name in given:
        if name not in known:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)}")
    return {name: value for name, value in given.items() if value is not None}


def defaults(structure: str, model: Handle | None, given: dict[str, Any]) -> Any:
    """Returns a structure with the model's defaults. Takes `model_defaults` out of `given`."""
    options = getattr(library(), structure)()
    source = model if given.pop("model_defaults", True) else None
    getattr(library(), f"{structure}_init")(source, options, ctypes.sizeof(options))
    return options


def set_fields(options: Any, given: Mapping[str, Any]) -> None:
    types = dict(options._fields_)
    for name, value in given.items():
        if (types[name] is ctypes.c_char_p) != isinstance(value, str):
            raise TypeError(f"{name} cannot be of type {type(value).__name__}")
        if types[name] in (ctypes.c_int32, ctypes.c_int64) and types[name](value).value != value:
            raise NativeError(f"{name} is out of range: {value}")
        setattr(options, name, c_text(value) if isinstance(value, str) else value)
