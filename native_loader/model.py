"""The tasks that a loaded model runs."""

from __future__ import annotations

import ctypes
import logging
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

from unity_ggml.native_loader import corpus, generation, translation
from unity_ggml.native_loader.arguments import (
    as_batch,
    as_mono,
    as_texts,
    check_text,
    is_prompt,
    task_number,
)
from unity_ggml.native_loader.arrays import Argument, as_int32, copy_array, observing
from unity_ggml.native_loader.calls import all_good, call, run
from unity_ggml.native_loader.corpus import Embedding, PairScore
from unity_ggml.native_loader.generation import Generation, Perplexity, Prompt
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.library import Handle, NativeError, c_text, c_texts, library, text
from unity_ggml.native_loader.loaded import LoadedModel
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


class State:
    """The caches and position of a batch that goes through one layer a few steps at a time."""

    def __init__(self) -> None:
        self.handle = Handle("state", "state_new")

    def reorder(self, order: ArrayLike) -> None:
        """Makes sequence `i` continue the old sequence `order[i]`."""
        indices = as_int32(order, "order").ravel()
        library().unity_state_reorder(self.handle, indices.ctypes.data, indices.size)


class NativeModel(LoadedModel):
    """A `.ggml` or GGUF file, ready to run. Several threads may use one at the same time."""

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

    def _options(
        self, options: Mapping[str, Any], kind: type = TranslateOptions
    ) -> AbstractContextManager[Any]:
        has_one = "glossary" in options and self.directions and not self.needs_target
        only_target = self.directions[0][1] if has_one and not self.takes_prompts else None
        return translate_options(options, self._model, kind, only_target)


def _samples(c: Any) -> Samples:
    return copy_samples(c.samples, c.num_samples)


def _tokens(c: Any) -> list[int]:
    return list(c.tokens[: c.num_tokens])
