"""A loaded model."""

from __future__ import annotations

import ctypes
import logging
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from unity_ggml.native_loader import corpus, generation, speech
from unity_ggml.native_loader.arrays import Argument, as_int32, observing
from unity_ggml.native_loader.corpus import PairScore
from unity_ggml.native_loader.devices import check_device, texts_until_null
from unity_ggml.native_loader.generation import Generation, Perplexity, Prompt
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_text, library, text
from unity_ggml.native_loader.results import Translation
from unity_ggml.native_loader.structures import Array, ConfigEntry, Vocabulary
from unity_ggml.native_loader.terms import check_serves_several
from unity_ggml.native_loader.translation import (
    make_options,
    segment_options,
    translate_blocks,
    translate_texts,
    translate_texts_to,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_log = logging.getLogger(__name__)
_CLOSED = "the model is closed; load it again to use it"

Config = dict[str, bool | int | float | str]
ModelT = TypeVar("ModelT", bound="NativeModel")


class State:
    """The caches and position of a batch that goes through one layer a few steps at a time."""

    def __init__(self) -> None:
        self.handle = Handle("state", "new")

    def reorder(self, order: ArrayLike) -> None:
        """Makes sequence `i` continue the old sequence `order[i]`."""
        indices = as_int32(order, "order").ravel()
        library().unity_state_reorder(self.handle, indices.ctypes.data, indices.size)


class NativeModel:
    """A `.ggml` or GGUF file, ready to run. Several threads may use one at the same time."""

    def __init__(
        self, path: str | os.PathLike[str], threads: int | None = None, *, device: str = "cpu"
    ) -> None:
        check_arguments(path, device)
        self._threads = threads or 0
        self._handle: Handle | None = Handle("model", "load_on", os.fsencode(path), c_text(device))
        self.device = text(library().unity_model_device(self._model))
        """Where the model runs, such as "cpu" or "cuda:0"."""
        self.fallbacks: list[str] = []
        """The operations so far that the GPU could not run, and the CPU ran for it."""
        self._idle_contexts = [Handle("context", "new", self._model, self._threads)]

    def close(self) -> None:
        """Releases the model's memory, threads and file. A later call raises `NativeError`.

        Any thread may call this, at any time. It does not wait: a call that is already computing
        finishes. The weights go when no such call is left, nor any `State` that has used them.
        """
        # Nothing is freed directly. Each user holds a handle, which frees itself after the last.
        self._handle = None
        self._idle_contexts.clear()

    @property
    def closed(self) -> bool:
        return self._handle is None

    def __enter__(self: ModelT) -> ModelT:
        if self.closed:
            raise NativeError(_CLOSED)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _model(self) -> Handle:
        """The model's handle, which keeps the model alive for as long as it is held."""
        handle = self._handle
        if handle is None:
            raise NativeError(_CLOSED)
        return handle

    @cached_property
    def hparams(self) -> Config:
        """The model's sizes and other settings, by name."""
        return self._config(0)

    @cached_property
    def layer_config(self) -> Config:
        """The settings of each layer, by their dotted names."""
        return self._config(1)

    @cached_property
    def generation_config(self) -> Config:
        """The settings that came with the model, which are the defaults of its options."""
        return self._config(2)

    @cached_property
    def layer_kinds(self) -> dict[str, str]:
        """The kind of each layer, by the layer's name."""
        lib, model = library(), self._model
        return {
            text(lib.unity_model_layer_name(model, i)): text(lib.unity_model_layer_kind(model, i))
            for i in range(lib.unity_model_num_layers(model))
        }

    @property
    def layers(self) -> list[str]:
        """The names that `forward` runs, each after the layers inside it."""
        return list(self.layer_kinds)

    @property
    def kernels(self) -> str:
        """The GPU's back end, the instruction set that our own kernels use, or "ggml"."""
        with self._context() as context:
            return text(library().unity_context_kernels(context))

    @property
    def threads(self) -> int:
        """How many threads a call uses, which is never more than the process has cores."""
        with self._context() as context:
            return int(library().unity_context_num_threads(context))

    def preload(self) -> None:
        """Reads every weight into memory, so that nothing that happens to the file matters."""
        library().unity_model_preload(self._model)

    def check(self) -> bool:
        """Checks the file again, as loading did. Returns whether it has checksums at all."""
        has_checksums = ctypes.c_bool()
        library().unity_model_check(self._model, has_checksums)
        return has_checksums.value

    @cached_property
    def languages(self) -> list[str]:
        """The codes of the model's languages, as it spells them."""
        return self._codes(library().unity_model_language)

    @cached_property
    def takes_prompts(self) -> bool:
        """Whether, as for T5, a text is its prompt when no target language is given."""
        found = ctypes.c_bool()
        library().unity_model_takes_prompts(self._model, found)
        return found.value

    @cached_property
    def spoken_languages(self) -> list[str]:
        """The languages in which `speak=True` works."""
        return self._codes(library().unity_model_spoken_language)

    def _codes(self, get_code: Any) -> list[str]:
        model = self._model
        codes: list[str] = []
        code = ctypes.c_char_p()
        while True:
            get_code(model, len(codes), code)
            if code.value is None:
                return codes
            codes.append(text(code.value))

    @overload
    def translate(self, texts: str, **options: Any) -> Translation: ...
    @overload
    def translate(self, texts: Iterable[str], **options: Any) -> list[Translation]: ...
    def translate(
        self, texts: str | Iterable[str], **options: Any
    ) -> Translation | list[Translation]:
        """Translates a text, or several in batches. The options are those of `unity_options`.

        They default to `generation_config`, unless `model_defaults` is false. With `speak`, each
        result has `audio`, unless `on_audio(index, samples)` is given to take it as it comes.
        `ban` is a list of words, and `glossary` maps terms to their translations, or else target
        languages to such dicts.
        """
        _refuse_on_segment(options)
        batch = _as_texts("texts", texts)
        with self._context() as context, speech.speech_options(options) as given:
            translations = translate_texts(context, batch, make_options(given, self._model))
        return translations[0] if isinstance(texts, str) else translations

    def translate_to(
        self, texts: str | Iterable[str], tgt_langs: str | Iterable[str], **options: Any
    ) -> dict[str, list[Translation]]:
        """Returns the list that `translate` gives for each language, under the name given for it.

        Each sentence is encoded once, unless the model reads the language in its source, as T5
        does. The options are those of `translate`, except for speaking. A glossary needs a dict for
        each language.
        """
        if options.get("tgt_lang") is not None:
            raise NativeError("give the languages as `tgt_langs`, and no `tgt_lang`")
        _refuse_on_segment(options)
        batch = _as_texts("texts", texts)
        languages = list(dict.fromkeys(_as_texts("tgt_langs", tgt_langs)))
        if len(languages) > 1:
            check_serves_several(options.get("glossary"))
        if options.get("glossary") and not options.get("speak"):
            # Each language's terms make other sources of the texts.
            return {
                each: self.translate(batch, **options | {"tgt_lang": each}) for each in languages
            }
        with self._context() as context, speech.speech_options(options) as given:
            return translate_texts_to(context, batch, languages, make_options(given, self._model))

    @overload
    def score(self, sources: str, targets: str, **options: Any) -> PairScore: ...
    @overload
    def score(
        self, sources: Iterable[str], targets: Iterable[str], **options: Any
    ) -> list[PairScore]: ...
    def score(
        self, sources: str | Iterable[str], targets: str | Iterable[str], **options: Any
    ) -> PairScore | list[PairScore]:
        """Returns how likely a target is as the translation of its source, for a pair or several.

        The options are `src_lang`, `tgt_lang`, `truncate`, `model_defaults` and `prefix`, which
        goes before each target and is not scored.
        """
        batches = _as_texts("sources", sources), _as_texts("targets", targets)
        with self._context() as context:
            scores = corpus.score(context, *batches, options, self._model)
        return scores[0] if isinstance(sources, str) else scores

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        src_lang: str | None = None,
        layer: int = -1,
        pooling: str = "mean",
        truncate: bool = False,
    ) -> Any:
        """Returns the text encoder's vector for a text, or an array with a row for each of several.

        `layer` is an index into transformers' `hidden_states`. `pooling` is "mean", "max" or
        "none". With "none", a text gives an array `(tokens, dim)`, and several give a list of them.
        """
        batch = _as_texts("texts", texts)
        options = corpus.embed_options(src_lang, layer, pooling, truncate)
        with self._context() as context:
            # With no texts, an empty one still tells the width.
            arrays = corpus.embed_texts(context, batch or [""], options)
        if isinstance(texts, str):
            return arrays[0]
        return (arrays if pooling == "none" else np.stack(arrays))[: len(batch)]

    def embed_stream(
        self,
        blocks: Iterable[ArrayLike],
        *,
        layer: int = -1,
        pooling: str = "mean",
        truncate: bool = False,
    ) -> NDArray[np.float32]:
        """Returns the speech encoder's vector for consecutive arrays of 16 kHz mono samples.

        The options are those of `embed`. With the pooling "none", it returns `(frames, dim)`.
        """
        options = corpus.embed_options(None, layer, pooling, truncate)
        with self._context() as context:
            return corpus.embed_blocks(context, map(_mono, blocks), options)

    def translate_stream(self, blocks: Iterable[ArrayLike], **options: Any) -> Translation:
        """Translates speech that comes as consecutive arrays of 16 kHz mono samples.

        `on_segment(segment)` gets each `Segment` as soon as it is translated.
        """
        with (
            self._context() as context,
            speech.speech_options(options) as spoken,
            segment_options(spoken) as given,
        ):
            return translate_blocks(context, map(_mono, blocks), make_options(given, self._model))

    def vocode(self, units: ArrayLike, lang: str, speaker: int | None = None) -> speech.Samples:
        """Turns the vocoder's ids into 16 kHz samples, by default in the language's own voice."""
        _check_text("lang", lang)
        ids = as_int32(units, "units")
        if ids.ndim != 1 and ids.shape[:-1] != (1,):
            raise NativeError(f"`units` must be one sequence, not of the shape {ids.shape}")
        number = as_int32(-1 if speaker is None else speaker, "speakers").item()
        with self._context() as context:
            return speech.vocode(context, ids, lang, number)

    @overload
    def generate(self, prompts: str, **options: Any) -> Generation: ...
    @overload
    def generate(self, prompts: Iterable[Prompt], **options: Any) -> list[Generation]: ...
    def generate(
        self, prompts: str | Iterable[Prompt], **options: Any
    ) -> Generation | list[Generation]:
        """Continues a text, or a batch of texts or lists of ids.

        The options are those of `unity_generate_options`. `draft` is a model or its path,
        `on_text` an `OnText` and `draft_head` a `DraftHead`.
        """
        if (draft := options.get("draft")) is not None:
            if not isinstance(draft, NativeModel):
                draft = NativeModel(draft, 1, device=self.device)
            draft_handle = draft._model  # Held here, since another thread may close the draft.
            options["draft"] = draft_handle._as_parameter_
        batch = _as_batch("prompts", prompts)
        if not all(map(_is_prompt, batch)):
            raise NativeError(
                "each of `prompts` must be a text or a list of ids, as in [[12, 345]]"
            )
        on_text = options.pop("on_text", None)
        draft_head = options.pop("draft_head", None)
        with self._context() as context:
            results = generation.generate(context, batch, on_text, draft_head, options, self._model)
        return results[0] if isinstance(prompts, str) else results

    def perplexity(
        self, source: Prompt, context: int | None = None, batch_size: int | None = None
    ) -> Perplexity:
        """Returns how well a language model predicts a text. Lower is better.

        The text is cut into whole chunks of `context` tokens, and each is scored from position
        min(512, context / 2) on.
        """
        if not _is_prompt(source):
            raise TypeError(f"`source` must be a str or a list of ids, not {type(source).__name__}")
        with self._context() as handle:
            return generation.perplexity(
                handle, source, {"context": context, "batch_size": batch_size}
            )

    def _set_vocabulary(
        self, pieces: Sequence[str], types: bytes, merges: bytes, pipeline: bytes
    ) -> None:
        array = (ctypes.c_char_p * len(pieces))(*map(c_text, pieces))
        vocabulary = Vocabulary(array, types, len(pieces), merges)
        library().unity_model_set_tokenizer(self._model, vocabulary, pipeline, len(pipeline))

    def tokenize(self, source: str, lang: str | None = None) -> list[int]:
        """Returns the encoder's input for a text, special tokens included."""
        _check_text("source", source)
        if lang is not None:
            _check_text("lang", lang)
        tokens, size = ctypes.POINTER(ctypes.c_int32)(), ctypes.c_size_t()
        with self._context() as context:
            library().unity_tokenize(
                context, c_text(source), c_text(lang) if lang else None, tokens, size
            )
            return tokens[: size.value]

    def detokenize(self, tokens: ArrayLike) -> str:
        """Returns the text that these token ids spell."""
        ids, result = as_int32(tokens, "token ids"), ctypes.c_char_p()
        with self._context() as context:
            library().unity_detokenize(context, ids.ctypes.data, ids.size, result)
            return text(result.value or b"")

    def forward(
        self,
        name: str,
        x: ArrayLike,
        encoder_output: ArrayLike | None = None,
        *,
        seq_lens: ArrayLike | None = None,
        encoder_seq_lens: ArrayLike | None = None,
        state: State | None = None,
        output: str | None = None,
        products: dict[str, NDArray[np.float32]] | None = None,
    ) -> NDArray[np.float32]:
        """Runs one layer on features `(batch, time, dim)`, token ids or 16 kHz samples.

        `encoder_output` is what attention looks at. The lengths mark padding, at whose positions
        the result means nothing. With a `state`, `x` holds only the new steps. `output` picks
        "attn_weights", "keys" or "values" of attention, or "log_mel" of "fbank". `products` gets
        the rows that each weight matrix multiplies, by the matrix's name.
        """
        _check_text("name", name)
        arguments = [Argument(x, seq_lens, is_flat=name == "fbank")]
        if encoder_output is not None:
            arguments.append(Argument(encoder_output, encoder_seq_lens))
        inputs = (Array * len(arguments))(*(argument.array for argument in arguments))
        result = Array()
        with self._context() as context, observing(context, products):
            library().unity_forward(
                context,
                name.encode(),
                inputs,
                len(inputs),
                state.handle if state else None,
                output.encode() if output else None,
                result,
            )
            pointer = ctypes.cast(result.data, ctypes.POINTER(ctypes.c_float))
            return np.ctypeslib.as_array(pointer, tuple(result.shape[: result.rank])).copy()

    @contextmanager
    def _context(self) -> Iterator[Handle]:
        """Yields a context that no other thread is using."""
        model = self._model
        try:
            context = self._idle_contexts.pop()
        except IndexError:
            context = Handle("context", "new", model, self._threads)
        # After an exception it is dropped, as a call that was interrupted may still be running.
        yield context
        self._report_fallbacks(context)
        self._idle_contexts.append(context)
        if self.closed:
            self._idle_contexts.clear()

    def _report_fallbacks(self, context: Handle) -> None:
        for operation in texts_until_null(partial(library().unity_context_fallback, context)):
            if operation not in self.fallbacks:
                self.fallbacks.append(operation)
                _log.warning("%s cannot run %s, so the CPU does", self.device, operation)

    def _config(self, section: int) -> Config:
        model = self._model
        config, entry = {}, ConfigEntry()
        for index in range(library().unity_model_config_size(model, section)):
            library().unity_model_config_entry(model, section, index, entry)
            # These are in the order of `unity_value_type`.
            values = bool(entry.integer), entry.integer, entry.real, text(entry.text or b"")
            config[text(entry.key)] = values[entry.type]
        return config


def check_arguments(path: object, device: str) -> None:
    """Raises if no model could be loaded with these arguments, whatever the file holds."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"`path` must be a str or a path, not {type(path).__name__}")
    check_device(device)


def _check_text(argument: str, value: object) -> None:
    if not isinstance(value, str):
        advice = "; decode it first" if isinstance(value, bytes | bytearray) else ""
        raise TypeError(f"`{argument}` must be a str, not {type(value).__name__}{advice}")


def _refuse_on_segment(options: dict[str, Any]) -> None:
    if options.get("on_segment") is not None:
        raise NativeError("on_segment is for recordings, not for text")


def _as_batch(argument: str, value: Any) -> list[Any]:
    """Returns a list of the inputs, given one text or a collection."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray):
        return list(value)
    _check_text(argument, value)
    return [value]


def _as_texts(argument: str, value: Any) -> list[str]:
    batch = _as_batch(argument, value)
    for index, each in enumerate(batch):
        _check_text(f"{argument}[{index}]", each)
    return batch


def _mono(block: ArrayLike) -> NDArray[np.float32]:
    if (samples := np.asarray(block, np.float32)).ndim != 1:
        raise NativeError(f"a block of samples must have one axis, not {samples.ndim}")
    return samples


def _is_prompt(value: object) -> bool:
    return isinstance(value, Sized) and not isinstance(value, bytes | bytearray)
