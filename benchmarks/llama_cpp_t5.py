"""Runs an encoder and a decoder in llama.cpp, which its Python class does not."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path

import llama_cpp
import numpy as np


@llama_cpp.llama_log_callback
def _no_log(_level: int, _text: bytes, _user: ctypes.c_void_p) -> None:
    pass


def quantize(source: Path, target: Path, type: str) -> Path:
    """With llama.cpp's own recipe of that name."""
    llama_cpp.llama_log_set(_no_log, None)
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{type.upper()}")
    if llama_cpp.llama_model_quantize(*map(os.fsencode, (source, target)), ctypes.byref(options)):
        raise RuntimeError(f"llama.cpp could not quantize {source}")
    return target


class LlamaT5:
    def __init__(self, path: Path | str, threads: int, cache_type: int | None = None) -> None:
        llama_cpp.llama_log_set(_no_log, None)
        self._model = llama_cpp.llama_model_load_from_file(
            os.fsencode(path), llama_cpp.llama_model_default_params()
        )
        if not self._model:
            raise RuntimeError(f"llama.cpp could not open {path}")
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = 512
        options.n_threads = options.n_threads_batch = threads
        if cache_type is not None:
            options.type_k = options.type_v = cache_type
        self._context = llama_cpp.llama_init_from_model(self._model, options)
        self._vocabulary = llama_cpp.llama_model_get_vocab(self._model)

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        ids = (llama_cpp.llama_token * (len(data) + 2))()
        return ids[
            : llama_cpp.llama_tokenize(self._vocabulary, data, len(data), ids, len(ids), True, True)
        ]

    def greedy(self, source: Sequence[int], length: int, ignore_eos: bool = False) -> list[int]:
        """The decoder's start, and at most `length` more tokens."""
        self._encode(source)
        eos = llama_cpp.llama_vocab_eos(self._vocabulary)
        tokens = [llama_cpp.llama_model_decoder_start_token(self._model)]
        while len(tokens) <= length and (ignore_eos or tokens[-1] != eos):
            self._run(llama_cpp.llama_decode, tokens[-1:])
            tokens.append(int(self.last_logits().argmax()))
        return tokens

    def logits(self, source: Sequence[int], target: Sequence[int]) -> np.ndarray:
        """Those after each token of `target`, which goes in a token at a time, as in a search."""
        self._encode(source)
        rows = []
        for token in target:
            self._run(llama_cpp.llama_decode, [token])
            rows.append(self.last_logits().copy())
        return np.array(rows)

    def last_logits(self) -> np.ndarray:
        """Those of the decoder's last step. Its next step overwrites them."""
        logits = llama_cpp.llama_get_logits_ith(self._context, -1)
        return np.ctypeslib.as_array(logits, (llama_cpp.llama_vocab_n_tokens(self._vocabulary),))

    def _encode(self, source: Sequence[int]) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), True)
        self._run(llama_cpp.llama_encode, source)

    def _run(self, function: ctypes._CFuncPtr, tokens: Sequence[int]) -> None:
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        if function(self._context, llama_cpp.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError("llama.cpp failed")

    def close(self) -> None:
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)
