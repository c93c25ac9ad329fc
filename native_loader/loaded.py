"""A loaded model's lifetime, its contexts, and what its file says of it."""

from __future__ import annotations

import ctypes
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

from unity_ggml.native_loader.arguments import check_arguments
from unity_ggml.native_loader.devices import texts_until_null
from unity_ggml.native_loader.library import Handle, NativeError, c_text, c_texts, library, text

_log = logging.getLogger(__name__)
_CLOSED = "the model is closed; load it again to use it"

Config = dict[str, bool | int | float | str]
ModelT = TypeVar("ModelT", bound="LoadedModel")


class LoadedModel:
    """The part of `NativeModel` that runs no task."""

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

    def _config(self, section: int) -> Config:
        model = self._model
        config, entry = {}, library().unity_config_entry()
        for index in range(library().unity_model_config_size(model, section)):
            library().unity_model_config_entry(model, section, index, entry)
            # These are in the order of `unity_value_type`.
            values = bool(entry.integer), entry.integer, entry.real, text(entry.text or b"")
            config[text(entry.key)] = values[entry.type]
        return config
