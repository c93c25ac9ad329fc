"""A loaded model."""

from __future__ import annotations

import ctypes
import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from unity_ggml.native_loader import corpus, generation, translation
from unity_ggml.native_loader.arguments import (
    as_batch,
    as_mono,
    as_texts,
    check_arguments,
    check_text,
    is_prompt,
    task_number,
)
from unity_ggml.native_loader.arrays import Argument, as_int32, copy_array, observing
from unity_ggml.native_loader.calls import all_good, call, run
from unity_ggml.native_loader.corpus import Embedding, PairScore
from unity_ggml.native_loader.devices import texts_until_null
from unity_ggml.native_loader.generation import Generation, Perplexity, Prompt
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_text, c_texts, library, text
from unity_ggml.native_loader.options import (
    EmbedOptions,
    GenerateOptions,
    Samples,
    ScoreOptions,
    TranslateOptions,
)
from unity_ggml.native_loader.results import Translation
from unity_ggml.native_loader.speech import copy_samples
from unity_ggml.native_loader.streams import Stream, StreamT, run_in_order, run_together
from unity_ggml.native_loader.terms import check_serves_several
from unity_ggml.native_loader.translation import Resolved, translate_options

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Unpack

_log = logging.getLogger(__name__)
_CLOSED = "the model is closed; load it again to use it"

Config = dict[str, bool | int | float | str]
ModelT = TypeVar("ModelT", bound="NativeModel")


class State:
    """The caches and position of a batch that goes through one layer a few steps at a time."""

    def __init__(self) -> None:
        self.handle = Handle("state", "state_new")

    def reorder(self, order: ArrayLike) -> None:
        """Makes sequence `i` continue the old sequence `order[i]`."""
        indices = as_int32(order, "order").ravel()
        library().unity_state_reorder(self.handle, indices.ctypes.data, indices.size)


class NativeModel:
    """A `.ggml` or GGUF file, ready to run. Several threads may use one at the same time."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        threads: int | None = None,
        *,
        device: str = "cpu",
        vocabulary: tuple[Sequence[str], bytes, bytes, bytes] | None = None,
    ) -> None:
        """`vocabulary` has the pieces, types, merges and pipeline of a `unity_vocabulary`."""
        check_arguments(path, device)
        options = library().unity_load_options(path=os.fsencode(path), device=c_text(device))
        options.struct_size = ctypes.sizeof(options)
        if vocabulary:
            pieces, types, merges, pipeline = vocabulary
            fields = c_texts(pieces), types, len(pieces), merges, pipeline, len(pipeline)
            options.vocabulary = ctypes.pointer(library().unity_vocabulary(*fields))
        self._threads = threads or 0
        self._handle: Handle | None = Handle("model", "model_open", options)
        self.device = text(library().unity_model_device(self._model))
        """Where the model runs, such as "cpu" or "cuda:0"."""
        self.fallbacks: list[str] = []
        """The operations so far that the GPU could not run, and the CPU ran for it."""
        self._idle_contexts = [Handle("context", "context_new", self._model, self._threads)]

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
        return self._config(library().UNITY_HPARAMS)

    @cached_property
    def layer_config(self) -> Config:
        """The settings of each layer, by their dotted names."""
        return self._config(library().UNITY_LAYER_CONFIG)

    @cached_property
    def generation_config(self) -> Config:
        """The settings that came with the model, which are the defaults of its options."""
        return self._config(library().UNITY_GENERATION)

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
        library().unity_model_check(self._model, ctypes.byref(has_checksums))
        return has_checksums.value

    @cached_property
    def languages(self) -> list[str]:
        """The codes of the model's languages, as it spells them."""
        return self._codes(library().unity_model_language)

    @cached_property
    def protocol(self) -> Config:
        """How to talk to the model, under the keys that its file has for that."""
        return self._config(library().UNITY_PROTOCOL)

    @property
    def takes_prompts(self) -> bool:
        """Whether, as for T5, a text is its prompt when no target language is given."""
        return self.protocol.get("takes_prompts") is True

    @property
    def hears_windows(self) -> bool:
        """Whether, like Whisper, it hears windows of one length, and gives each word's time."""
        return self.layer_kinds.get("speech_encoder_frontend") == "LogMelFrontend"

    @cached_property
    def directions(self) -> list[tuple[str | None, str]]:
        """The sources and targets that the model is limited to, if it is. None is any source."""
        rows = (line.split("\t") for line in str(self.protocol.get("directions", "")).split("\n"))
        return [(row[0] or None, row[1]) for row in rows if len(row) > 1]

    @property
    def needs_source(self) -> bool:
        """Whether the model reads several languages, and assumes one unless it is told which."""
        is_told = "from" in str(self.protocol.get("source", "")).split()
        return not self.directions or (is_told and len({each for each, _ in self.directions}) > 1)

    @property
    def needs_target(self) -> bool:
        """Whether the model writes several languages, and must be told which."""
        targets = {target for _, target in self.directions} or self.languages
        return not self.takes_prompts and (
            len(targets) > 1 or bool(targets and not self.directions)
        )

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

    def resolve_options(
        self, task: Literal["text", "speech", "score"], **options: Unpack[TranslateOptions]
    ) -> Resolved:
        """Returns what translating text or speech, or scoring, would use with these options.

        It raises what that call would raise whatever its input, and runs no part of the model.
        """
        kind = ScoreOptions if task == "score" else TranslateOptions
        with self._context() as context, self._options(options, kind) as c:
            return translation.resolve(context, task_number(task), c)

    # A str is an iterable of str too, and mypy objects to that where overloads use `Unpack`.
    @overload
    def translate(self, texts: str, **options: Unpack[TranslateOptions]) -> Translation: ...  # type: ignore[overload-overlap]
    @overload
    def translate(
        self, texts: Iterable[str], **options: Unpack[TranslateOptions]
    ) -> list[Translation]: ...
    def translate(
        self, texts: str | Iterable[str], **options: Unpack[TranslateOptions]
    ) -> Translation | list[Translation]:
        """Translates a text, or several in batches. Raises if the model cannot take one of them.

        The options default to `generation_config`. With `speak`, each result has `audio`.
        """
        translations = all_good(self.translate_each(texts, **options), "texts[{}]")
        return translations[0] if isinstance(texts, str) else translations

    def translate_each(
        self, texts: Iterable[str], **options: Unpack[TranslateOptions]
    ) -> list[Translation | NativeError]:
        """Returns each text's translation, or its error. Raises only if no text is to blame."""
        batch = as_texts("texts", texts)
        with self._context() as context, self._options(options) as c:
            return translation.translate_texts(context, batch, c)

    def translate_to(
        self,
        texts: str | Iterable[str],
        tgt_langs: str | Iterable[str],
        **options: Unpack[TranslateOptions],
    ) -> dict[str, list[Translation]]:
        """Returns the list that `translate` gives for each language, under the name given for it.

        Each sentence is encoded once, unless the model reads the language in its source, as T5
        does. The options are those of `translate`, except for speaking. A glossary needs a dict for
        each language.
        """
        found = self.translate_each_to(texts, tgt_langs, **options)
        return {language: all_good(items, "texts[{}]") for language, items in found.items()}

    def translate_each_to(
        self, texts: Iterable[str], tgt_langs: Iterable[str], **options: Unpack[TranslateOptions]
    ) -> dict[str, list[Translation | NativeError]]:
        """Does as `translate_to` does, with the lists that `translate_each` gives."""
        if options.get("tgt_lang") is not None:
            raise NativeError("give the languages as `tgt_langs`, and no `tgt_lang`")
        batch = as_texts("texts", texts)
        languages = list(dict.fromkeys(as_texts("tgt_langs", tgt_langs)))
        if len(languages) > 1:
            check_serves_several(options.get("glossary"))
        if options.get("glossary") and not options.get("speak"):
            if options.get("on_text") and len(languages) > 1:
                raise NativeError("with a glossary, on_text takes one target language at a time")
            # Each language's terms make other sources of the texts.
            return {
                each: self.translate_each(batch, **options | {"tgt_lang": each})
                for each in languages
            }
        with self._context() as context, self._options(options) as c:
            c.tgt_langs = c_texts(languages)
            found, size = translation.translate_texts(context, batch, c), len(batch)
        return {each: found[i * size : (i + 1) * size] for i, each in enumerate(languages)}

    def translate_stream(
        self, blocks: Iterable[ArrayLike], **options: Unpack[TranslateOptions]
    ) -> Translation:
        """Translates speech that comes as consecutive arrays of 16 kHz mono samples."""
        [stream] = self.translate_streams([Stream(blocks, {})], **options)
        return stream.result()

    def translate_streams(
        self, streams: Iterable[StreamT | None], **options: Unpack[TranslateOptions]
    ) -> Generator[StreamT, None, None]:
        """Translates streams together, and yields each as soon as it is done or has failed.

        A stream's own options go before these. None in `streams` means that none is waiting for
        now, and ends the call if none is open either. Closing the generator cancels the call.
        """
        return run_together(streams, self._context, lambda own: self._options({**options, **own}))

    def translate_in_order(
        self, streams: Iterable[StreamT], **options: Unpack[TranslateOptions]
    ) -> Generator[StreamT, None, None]:
        """Does as `translate_streams` does, but yields the streams in their own order.

        Each starts when the one before has been read to its end. So one file is open at a time,
        and the first of many long recordings does not take as long as all of them.
        """
        return run_in_order(streams, partial(self.translate_streams, **options))

    @overload
    def score(self, sources: str, targets: str, **options: Unpack[ScoreOptions]) -> PairScore: ...  # type: ignore[overload-overlap]
    @overload
    def score(
        self, sources: Iterable[str], targets: Iterable[str], **options: Unpack[ScoreOptions]
    ) -> list[PairScore]: ...
    def score(
        self,
        sources: str | Iterable[str],
        targets: str | Iterable[str],
        **options: Unpack[ScoreOptions],
    ) -> PairScore | list[PairScore]:
        """Returns how likely a target is as the translation of its source, for a pair or several.

        A `prefix` goes before each target, and is not scored.
        """
        found = self.score_each(sources, targets, **options)
        scores = all_good(found, "sources[{0}] and targets[{0}]")
        return scores[0] if isinstance(sources, str) else scores

    def score_each(
        self, sources: Iterable[str], targets: Iterable[str], **options: Unpack[ScoreOptions]
    ) -> list[PairScore | NativeError]:
        """Returns each pair's score, or its error. Raises only if no pair is to blame."""
        batches = as_texts("sources", sources), as_texts("targets", targets)
        with self._context() as context, self._options(options, ScoreOptions) as c:
            return corpus.score(context, *batches, c)

    def embedding_size(
        self, task: Literal["text", "speech"], **options: Unpack[EmbedOptions]
    ) -> int:
        """Returns the width of the vectors. Raises what embedding would, whatever its input."""
        model, size = self._model, ctypes.c_int64()
        c = corpus.embed_options(options, model)
        library().unity_embedding_size(model, task_number(task), c, ctypes.byref(size))
        return size.value

    def embed(self, texts: str | Iterable[str], **options: Unpack[EmbedOptions]) -> Any:
        """Returns the text encoder's vector for a text, or an array with a row for each of several.

        With the pooling "none", a text gives an array `(tokens, dim)`, and several give a list.
        """
        batch, arrays = as_texts("texts", texts), []
        embeddings = all_good(self.embed_each(batch, **options), "texts[{}]")
        for source, each in zip(batch, embeddings, strict=True):
            if each.is_truncated:
                _log.warning("only the start of the text that begins %r was read", source[:40])
            if each.has_unknown:
                _log.warning("the model lacks characters of the text that begins %r", source[:40])
            arrays.append(each.values)
        if isinstance(texts, str):
            return arrays[0]
        if options.get("pooling") == "none":
            return arrays
        return np.array(arrays, np.float32).reshape(-1, self.embedding_size("text", **options))

    def embed_each(
        self, texts: Iterable[str], **options: Unpack[EmbedOptions]
    ) -> list[Embedding | NativeError]:
        """Returns each text's embedding, or its error. Raises only if no text is to blame."""
        batch = as_texts("texts", texts)
        with self._context() as context:
            return corpus.embed_texts(context, batch, corpus.embed_options(options, self._model))

    def embed_stream(
        self,
        blocks: Iterable[ArrayLike],
        *,
        warn: Callable[[str], object] | None = None,
        **options: Unpack[EmbedOptions],
    ) -> NDArray[np.float32]:
        """Returns the speech encoder's vector for consecutive arrays of 16 kHz mono samples.

        With the pooling "none", it returns `(frames, dim)`. A cut that `truncate` allows is told to
        `warn`, or else to the log.
        """
        c = corpus.embed_options(options, self._model)
        with self._context() as context:
            found = corpus.embed_blocks(context, map(as_mono, blocks), c)
        if found.is_truncated:
            limit = corpus.MAX_EMBED_SECONDS
            (warn or _log.warning)(f"only the first {limit} s of a recording were read")
        return found.values

    def vocode(self, units: ArrayLike, lang: str, speaker: int | None = None) -> Samples:
        """Turns the vocoder's ids into 16 kHz samples, by default in the language's own voice."""
        check_text("lang", lang)
        ids = as_int32(units, "units")
        if ids.ndim != 1 and ids.shape[:-1] != (1,):
            raise NativeError(f"`units` must be one sequence, not of the shape {ids.shape}")
        number = as_int32(-1 if speaker is None else speaker, "speakers").item()
        arguments = ids.ctypes.data, ids.size, c_text(lang), number
        with self._context() as context:
            return all_good(run("vocode", context, *arguments, get="sound", read=_samples))[0]

    @overload
    def generate(self, prompts: str, **options: Unpack[GenerateOptions]) -> Generation: ...  # type: ignore[overload-overlap]
    @overload
    def generate(
        self, prompts: Iterable[Prompt], **options: Unpack[GenerateOptions]
    ) -> list[Generation]: ...
    def generate(
        self, prompts: str | Iterable[Prompt], **options: Unpack[GenerateOptions]
    ) -> Generation | list[Generation]:
        """Continues a text, or a batch of texts or lists of ids."""
        given: dict[str, Any] = dict(options)
        if (draft := given.get("draft")) is not None:
            if not isinstance(draft, NativeModel):
                draft = NativeModel(draft, 1, device=self.device)
            draft_handle = draft._model  # Held here, since another thread may close the draft.
            given["draft"] = draft_handle._as_parameter_
        batch = as_batch("prompts", prompts)
        if not all(map(is_prompt, batch)):
            raise NativeError(
                "each of `prompts` must be a text or a list of ids, as in [[12, 345]]"
            )
        with self._context() as context:
            results = generation.generate(context, batch, given, self._model)
        return results[0] if isinstance(prompts, str) else results

    def perplexity(
        self, source: Prompt, context: int | None = None, batch_size: int | None = None
    ) -> Perplexity:
        """Returns how well a language model predicts a text. Lower is better.

        The text is cut into whole chunks of `context` tokens, and each is scored from position
        min(512, context / 2) on.
        """
        if not is_prompt(source):
            raise TypeError(f"`source` must be a str or a list of ids, not {type(source).__name__}")
        with self._context() as handle:
            return generation.perplexity(
                handle, source, {"context": context, "batch_size": batch_size}
            )

    def tokenize(
        self, source: str, lang: str | None = None, tgt_lang: str | None = None
    ) -> list[int]:
        """Returns the encoder's input for a text, special tokens included."""
        for name, value in ("source", source), ("lang", lang or ""), ("tgt_lang", tgt_lang or ""):
            check_text(name, value)
        languages = (c_text(each) if each else None for each in (lang, tgt_lang))
        arguments = self._model, c_text(source), *languages
        return all_good(call("tokenize", *arguments, get="text", read=_tokens))[0]

    def detokenize(self, tokens: ArrayLike) -> str:
        """Returns the text that these token ids spell."""
        ids = as_int32(tokens, "token ids")
        arguments = self._model, ids.ctypes.data, ids.size
        return all_good(call("detokenize", *arguments, get="text", read=lambda c: text(c.text)))[0]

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

        `text_*_frontend` takes ids, `(batch, time)`, and "fbank" samples in [-1, 1]. Its output,
        or its frames stacked, go into "speech_encoder_frontend". "vocoder.hifi_gan" takes the
        language's, the unit's and the speaker's embeddings, joined. "causal_mask" and
        `*.pos_encoding` return the mask or the table for the length of any sequence.

        Leading axes may be left out. A sequence may be as long as the position tables, an input
        may have 2^30 values, and one attention layer 2^30 scores.
        """
        check_text("name", name)
        arguments = [Argument(x, seq_lens, is_flat=name == "fbank")]
        if encoder_output is not None:
            arguments.append(Argument(encoder_output, encoder_seq_lens))
        inputs = (library().unity_array * len(arguments))(*(each.array for each in arguments))
        rest = len(inputs), state.handle if state else None, output.encode() if output else None
        with self._context() as context, observing(context, products):
            found = call(
                "forward", context, name.encode(), inputs, *rest, get="array", read=copy_array
            )
        return all_good(found)[0]

    @contextmanager
    def _context(self) -> Iterator[Handle]:
        """Yields a context that no other thread is using."""
        model = self._model
        try:
            context = self._idle_contexts.pop()
        except IndexError:
            context = Handle("context", "context_new", model, self._threads)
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

    def _options(
        self, options: Mapping[str, Any], kind: type = TranslateOptions
    ) -> AbstractContextManager[Any]:
        has_one = "glossary" in options and self.directions and not self.needs_target
        only_target = self.directions[0][1] if has_one and not self.takes_prompts else None
        return translate_options(options, self._model, kind, only_target)

    def _config(self, section: int) -> Config:
        model = self._model
        config, entry = {}, library().unity_config_entry()
        for index in range(library().unity_model_config_size(model, section)):
            library().unity_model_config_entry(model, section, index, entry)
            # These are in the order of `unity_value_type`.
            values = bool(entry.integer), entry.integer, entry.real, text(entry.text or b"")
            config[text(entry.key)] = values[entry.type]
        return config


def _samples(c: Any) -> Samples:
    return copy_samples(c.samples, c.num_samples)


def _tokens(c: Any) -> list[int]:
    return list(c.tokens[: c.num_tokens])
