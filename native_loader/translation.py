"""Passes options into the C API's translating functions, and their results out."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unity_ggml.native_loader import structures
from unity_ggml.native_loader.library import Handle, NativeError, c_text, library, text
from unity_ggml.native_loader.results import Hypothesis, Segment, Translation, Word

_OPTION_TYPES = dict(structures.Options._fields_[:-1])


def make_options(given: Mapping[str, Any]) -> Any:
    """A `unity_options`. None leaves an option at its default."""
    options = library().unity_default_options()
    for name, value in given.items():
        if name not in _OPTION_TYPES:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(_OPTION_TYPES)}")
        if value is None:
            continue
        if (_OPTION_TYPES[name] is ctypes.c_char_p) != isinstance(value, str):
            raise TypeError(f"{name} cannot be of type {type(value).__name__}")
        if _OPTION_TYPES[name] is ctypes.c_int32 and not -(2**31) <= value < 2**31:
            raise NativeError(f"{name} is out of range: {value}")
        setattr(options, name, c_text(value) if isinstance(value, str) else value)
    return options


def translate_texts(context: Handle, texts: Sequence[str], options: Any) -> list[Translation]:
    array = (ctypes.c_char_p * len(texts))(*map(c_text, texts))
    return _interruptibly(context, library().unity_translate_text, array, len(texts), options)


def translate_blocks(
    context: Handle, blocks: Iterable[NDArray[np.float32]], options: Any
) -> Translation:
    """`blocks` are consecutive pieces of a 16 kHz mono recording, taken as they are needed."""
    remaining, held = iter(blocks), np.empty(0, np.float32)

    def read(_user: Any, target: Any, capacity: int) -> int:
        nonlocal held
        while held.size == 0:
            if (block := next(remaining, None)) is None:
                return 0
            held = block
        taken, held = held[:capacity], held[capacity:]
        np.ctypeslib.as_array(target, taken.shape)[:] = taken
        return taken.size

    with _callback(structures.ReadSamples, read, failure=-1) as reader:
        return _interruptibly(context, library().unity_translate_stream, reader, None, options)[0]


def beam_search(
    step: Callable[[list[int], list[int]], ArrayLike],
    prefixes: Sequence[Sequence[int]],
    vocabulary_size: int,
    *,
    eos: int,
    pad: int = -1,
    unk: int = -1,
    source_length: int = 0,
    **options: Any,
) -> list[list[Hypothesis]]:
    """Runs the runtime's search over any model, and returns the best results for each prefix.

    `step(parents, tokens)` returns one row of logits for each token. A parent is the row of the
    last call that the token continues or, in the first call, the index of its prefix.
    """

    def fill(_user: Any, parents: Any, tokens: Any, size: int, logits: Any) -> bool:
        np.ctypeslib.as_array(logits, (size, vocabulary_size))[:] = step(
            parents[:size], tokens[:size]
        )
        return True

    arrays = [(ctypes.c_int32 * len(prefix))(*prefix) for prefix in prefixes]
    prompts = (structures.Prompt * len(arrays))(*((a, len(a), source_length) for a in arrays))
    with _callback(structures.Step, fill, failure=False) as function:
        scorer = structures.Scorer(function, None, vocabulary_size, eos, pad, unk)
        found = _collect(
            library().unity_search, scorer, prompts, len(prompts), make_options(options)
        )
    return [translation.hypotheses for translation in found]


@contextmanager
def _callback(prototype: Any, function: Callable[..., Any], failure: Any) -> Iterator[Any]:
    """A C function pointer. What `function` raises comes out here, as it cannot pass through C."""
    raised: list[BaseException] = []

    def guarded(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except BaseException as error:
            raised.append(error)
            return failure

    try:
        yield prototype(guarded)
    except NativeError:
        if raised:
            raise raised[0] from None
        raise


def _interruptibly(context: Handle, function: Any, *arguments: Any) -> list[Translation]:
    """Python sees Ctrl-C only between its own instructions, so the main thread just waits."""
    if threading.current_thread() is not threading.main_thread():
        return _collect(function, context, *arguments)
    outcome: list[list[Translation] | BaseException] = []
    done = threading.Event()

    def work() -> None:
        try:
            outcome.append(_collect(function, context, *arguments))
        except BaseException as error:
            outcome.append(error)
        done.set()

    try:
        threading.Thread(target=work).start()
        done.wait()
    except BaseException:
        library().unity_context_cancel(context)
        raise
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def _collect(function: Any, *arguments: Any) -> list[Translation]:
    lib, result = library(), ctypes.c_void_p()
    function(*arguments, ctypes.byref(result))
    try:
        size = lib.unity_result_size(result)
        return [_translation(lib.unity_result_get(result, i).contents) for i in range(size)]
    finally:
        lib.unity_result_free(result)


def _translation(c: Any) -> Translation:
    translation = Translation(text(c.text))
    translation.score = c.score
    translation.stop_reason = text(library().unity_stop_reason_name(c.stop_reason))
    translation.language = text(c.language) or None
    translation.source_language = text(c.source_language) or None
    scores = c.language_scores[: c.num_language_scores]
    translation.language_scores = {text(each.language): each.probability for each in scores}
    translation.segments = [_segment(each) for each in c.segments[: c.num_segments]]
    translation.warnings = [text(warning) for warning in c.warnings[: c.num_warnings]]
    return translation


def _segment(c: Any) -> Segment:
    ranked = [_hypothesis(each) for each in c.hypotheses[: c.num_hypotheses]]
    return Segment(text(c.source), c.start_seconds, c.end_seconds, text(c.language) or None, ranked)


def _hypothesis(c: Any) -> Hypothesis:
    return Hypothesis(
        text(c.text),
        c.score,
        text(library().unity_stop_reason_name(c.stop_reason)),
        c.tokens[: c.num_tokens],
        c.step_scores[: c.num_tokens],
        [Word(text(word.text), word.confidence) for word in c.words[: c.num_words]],
    )
