"""Passes options into the C API's translating functions, and their results out."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from unity_ggml.native_loader.calls import all_good, call, callback, callbacks, pass_text, run
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_texts, library, text
from unity_ggml.native_loader.options import (
    OnAudio,
    TranslateOptions,
    checked,
    defaults,
    set_fields,
)
from unity_ggml.native_loader.results import Hypothesis, Segment, Translation, Word
from unity_ggml.native_loader.speech import SAMPLE_RATE, copy_samples
from unity_ggml.native_loader.terms import banned_words, glossary_index, is_by_language, terms_for

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

_SPEAKING = ("on_audio", "speaker", "unit_beam_size", "unit_min_length", "unit_max_length")


class Resolved(NamedTuple):
    """What a call would use. The languages are as the model spells them, or None for none."""

    src_lang: str | None
    tgt_lang: str | None
    beam_size: int


@contextmanager
def translate_options(
    keywords: Mapping[str, Any],
    model: Handle | None,
    kind: type = TranslateOptions,
    only_target: str | None = None,
) -> Iterator[Any]:
    """Yields a `unity_options` with the given values, and otherwise those that came with `model`.

    The block raises what a callback among them raises.
    """
    given = checked(keywords, kind)
    if not given.get("speak") and (unused := [name for name in _SPEAKING if name in given]):
        raise NativeError(f"{unused[0]} needs speak=True")
    options = defaults("unity_options", model, given)
    options.ban = banned_words(given.pop("ban", None))
    if is_by_language(glossary := given.pop("glossary", None)):
        target = given.get("tgt_lang") or _optional(options.tgt_lang) or only_target
        glossary = terms_for(glossary, target)
    index = glossary_index(glossary)  # This name keeps it alive until the block ends.
    options.glossary = index and index._as_parameter_
    with callbacks(options, given, _ADAPTERS):
        set_fields(options, given)
        _fit_defaults(options, set(given))
        yield options


def _fit_defaults(options: Any, chosen: set[str]) -> None:
    """Changes each default that would contradict a chosen value."""
    has_other_limit = not chosen.isdisjoint(["soft_max_a", "soft_max_b", "max_seq_len"])
    if "max_length" not in chosen and (has_other_limit or options.min_length > options.max_length):
        options.max_length = 0
    if "min_length" not in chosen and options.max_length > 0:
        options.min_length = min(options.min_length, options.max_length)
    if "beam_size" not in chosen and options.n_best > options.beam_size > 0:
        options.beam_size = max(options.beam_size, defaults("unity_options", None, {}).beam_size)


def _on_audio(function: OnAudio, index: int, samples: Any, count: int) -> bool:
    function(index, copy_samples(samples, count))
    return True


def _on_segment(function: Callable[[Segment], object], address: int) -> bool:
    function(_segment(library().unity_segment.from_address(address)))
    return True


_ADAPTERS: dict[str, Callable[..., bool]] = {
    "on_audio": _on_audio,
    "on_segment": _on_segment,
    "on_text": pass_text,
}


def resolve(context: Handle, task: int, options: Any) -> Resolved:
    library().unity_options_resolve(context, task, options)
    return Resolved(_optional(options.src_lang), _optional(options.tgt_lang), options.beam_size)


def translate_texts(
    context: Handle, texts: Sequence[str], options: Any
) -> list[Translation | NativeError]:
    arguments = c_texts(texts), len(texts), options
    return run("translate_text", context, *arguments, get="get", read=copy_translation)


def beam_search(
    step: Callable[[list[int], list[int]], ArrayLike],
    prefixes: Sequence[Sequence[int]],
    vocabulary_size: int,
    *,
    eos: int,
    pad: int = -1,
    unk: int = -1,
    source_length: int = 0,
    **options: Unpack[TranslateOptions],
) -> list[list[Hypothesis]]:
    """Runs the runtime's search over any model, and returns the best results for each prefix.

    `step(parents, tokens)` returns one row of logits for each token. A parent is the row of the
    last call that the token continues or, in the first call, the index of its prefix.
    """

    def fill(parents: Any, tokens: Any, size: int, logits: Any) -> bool:
        rows = step(parents[:size], tokens[:size])
        np.ctypeslib.as_array(logits, (size, vocabulary_size))[:] = rows
        return True

    arrays = [(ctypes.c_int32 * len(prefix))(*prefix) for prefix in prefixes]
    prompts = (library().unity_prompt * len(arrays))(*((a, len(a), source_length) for a in arrays))
    scorer = library().unity_scorer(vocabulary_size=vocabulary_size, eos=eos, pad=pad, unk=unk)
    with callback(type(scorer.step), fill) as scorer.step, translate_options(options, None) as c:
        found = call("search", scorer, prompts, len(prompts), c, get="get", read=copy_translation)
    return [translation.hypotheses for translation in all_good(found)]


def _optional(data: bytes | None) -> str | None:
    return text(data) if data else None


def copy_translation(c: Any) -> Translation:
    translation = Translation(text(c.text))
    translation.score = c.score
    translation.stop_reason = text(library().unity_stop_reason_name(c.stop_reason))
    translation.language = _optional(c.language)
    translation.source_language = _optional(c.source_language)
    scores = c.language_scores[: c.num_language_scores]
    translation.language_scores = {text(each.language): each.probability for each in scores}
    translation.segments = [_segment(each) for each in c.segments[: c.num_segments]]
    translation.warnings = [text(warning) for warning in c.warnings[: c.num_warnings]]
    translation.restored = [text(mark) for mark in c.restored[: c.num_restored]]
    if c.speech:
        speech = c.speech.contents
        translation.units = speech.units[: speech.num_units]
        translation.audio = copy_samples(speech.samples, speech.num_samples)
        translation.sample_rate = SAMPLE_RATE
    return translation


def _segment(c: Any) -> Segment:
    ranked = [_hypothesis(each) for each in c.hypotheses[: c.num_hypotheses]]
    times, language = (c.start_seconds, c.end_seconds), _optional(c.language)
    return Segment(text(c.source), *times, language, ranked, c.no_speech_probability)


def _words(words: Sequence[Any]) -> list[Word]:
    if any(word.end_seconds for word in words):
        return [Word(text(w.text), w.confidence, w.start_seconds, w.end_seconds) for w in words]
    return [Word(text(word.text), word.confidence) for word in words]


def _hypothesis(c: Any) -> Hypothesis:
    return Hypothesis(
        text(c.text),
        c.score,
        text(library().unity_stop_reason_name(c.stop_reason)),
        c.tokens[: c.num_tokens],
        c.step_scores[: c.num_tokens],
        _words(c.words[: c.num_words]),
    )
