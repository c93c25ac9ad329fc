"""Passes options into the C API's translating functions, and their results out."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from unity_ggml.native_loader import structures
from unity_ggml.native_loader.calls import callback, interruptibly, with_options
from unity_ggml.native_loader.devices import texts_until_null
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, c_texts, library, text
from unity_ggml.native_loader.results import Hypothesis, Segment, Translation, Word
from unity_ggml.native_loader.speech import SAMPLE_RATE, copy_samples
from unity_ggml.native_loader.terms import banned_words, glossary_entries, is_by_language, terms_for

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def make_options(given: Mapping[str, Any], model: Handle | None = None) -> Any:
    """Returns a `unity_options` with the given values, and otherwise those that came with `model`.

    A default that would contradict a given value is changed to fit it.
    """
    given = dict(given)
    uses_model = given.pop("model_defaults", None) is not False
    given["ban"] = banned_words(given.get("ban"))
    defaults = library().unity_model_options(model if uses_model else None)
    if is_by_language(glossary := given.get("glossary")):
        glossary = terms_for(
            glossary, given.get("tgt_lang") or text(defaults.tgt_lang or b"") or None
        )
    given["glossary"] = glossary_entries(glossary)
    options = with_options(defaults, given)
    chosen = {name for name, value in given.items() if value is not None}

    has_other_limit = not chosen.isdisjoint(["soft_max_a", "soft_max_b", "max_seq_len"])
    if "max_length" not in chosen and (has_other_limit or options.min_length > options.max_length):
        options.max_length = 0
    if "min_length" not in chosen and options.max_length > 0:
        options.min_length = min(options.min_length, options.max_length)
    if "beam_size" not in chosen and options.n_best > options.beam_size:
        options.beam_size = max(options.beam_size, library().unity_default_options().beam_size)
    return options


@contextmanager
def segment_options(given: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yields the options, with `on_segment` as a C function. The block raises what that raises."""
    if (on_segment := given.get("on_segment")) is None:
        yield given
        return
    if not callable(on_segment):
        raise TypeError(f"on_segment must be a function, not {type(on_segment).__name__}")

    def forward(_user: Any, address: int) -> bool:
        on_segment(_segment(structures.Segment.from_address(address)))
        return True

    with callback(structures.OnSegment, forward, failure=False) as function:
        yield {**given, "on_segment": function}


def translate_texts(context: Handle, texts: Sequence[str], options: Any) -> list[Translation]:
    function = library().unity_translate_text
    return _interruptibly(context, function, c_texts(texts), len(texts), options)


def translate_texts_to(
    context: Handle, texts: Sequence[str], languages: Sequence[str], options: Any
) -> dict[str, list[Translation]]:
    """Returns the translations of the texts for each of `languages`, which must all differ."""
    size = len(texts)
    arguments = c_texts(texts), size, c_texts(languages), len(languages), options
    found = _interruptibly(context, library().unity_translate_text_to, *arguments)
    return {language: found[i * size : (i + 1) * size] for i, language in enumerate(languages)}


def translate_blocks(
    context: Handle, blocks: Iterable[NDArray[np.float32]], options: Any
) -> Translation:
    """Translates consecutive pieces of a 16 kHz mono recording, taking each when it is needed."""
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

    with callback(structures.ReadSamples, read, failure=-1) as reader:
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
    with callback(structures.Step, fill, failure=False) as function:
        scorer = structures.Scorer(function, None, vocabulary_size, eos, pad, unk)
        found = _collect(
            library().unity_search, scorer, prompts, len(prompts), make_options(options)
        )
    return [translation.hypotheses for translation in found]


def _interruptibly(context: Handle, function: Any, *arguments: Any) -> list[Translation]:
    return interruptibly(context, lambda: _collect(function, context, *arguments))


def _collect(function: Any, *arguments: Any) -> list[Translation]:
    lib, result = library(), ctypes.c_void_p()
    function(*arguments, ctypes.byref(result))
    try:
        size = lib.unity_result_size(result)
        return [_translation(result, index) for index in range(size)]
    finally:
        lib.unity_result_free(result)


def _translation(result: ctypes.c_void_p, index: int) -> Translation:
    c = library().unity_result_get(result, index).contents
    translation = Translation(text(c.text))
    translation.score = c.score
    translation.stop_reason = text(library().unity_stop_reason_name(c.stop_reason))
    translation.language = text(c.language) or None
    translation.source_language = text(c.source_language) or None
    scores = c.language_scores[: c.num_language_scores]
    translation.language_scores = {text(each.language): each.probability for each in scores}
    translation.segments = [_segment(each) for each in c.segments[: c.num_segments]]
    translation.warnings = [text(warning) for warning in c.warnings[: c.num_warnings]]
    translation.restored = list(
        texts_until_null(partial(library().unity_result_restored, result, index))
    )
    if pointer := library().unity_result_speech(result, index):
        speech = pointer.contents
        translation.units = speech.units[: speech.num_units]
        translation.audio = copy_samples(speech.samples, speech.num_samples)
        translation.sample_rate = SAMPLE_RATE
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
