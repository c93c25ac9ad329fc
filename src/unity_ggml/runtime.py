"""The loaded model that `load` returns: the native one, with audio and tokenizers from files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from unity_ggml.audio import SAMPLE_RATE, stream_array, stream_file
from unity_ggml.converter.huggingface.byte_pairs import with_merges
from unity_ggml.formats import read_file
from unity_ggml.native_loader import NativeModel, Translation


class Model(NativeModel):
    def __init__(
        self,
        path: str | os.PathLike[str],
        threads: int | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        *,
        device: str = "cpu",
    ) -> None:
        super().__init__(path, threads, device=device)
        if tokenizer:
            found = with_merges(read_file(Path(path)).model.vocabulary, Path(tokenizer))
            self._set_vocabulary(found.pieces, found.token_types, found.merges, found.pipeline)

    def translate_audio(
        self,
        audio: str | os.PathLike[str] | ArrayLike,
        *,
        sample_rate: int = SAMPLE_RATE,
        **options: Any,
    ) -> Translation:
        """Translates a file or an array of samples or, with no `tgt_lang`, transcribes it.

        `sample_rate` is for an array. The options are those of `translate`.
        """
        if isinstance(audio, str | os.PathLike):
            return self.translate_stream(stream_file(Path(audio)), **options)
        if audio is None or isinstance(audio, bytes | bytearray):
            kind = type(audio).__name__
            raise TypeError(f"`audio` must be a path or an array of samples, not {kind}")
        return self.translate_stream(stream_array(audio, sample_rate), **options)

    def identify_language(
        self, audio: str | os.PathLike[str] | ArrayLike, *, sample_rate: int = SAMPLE_RATE
    ) -> dict[str, float]:
        """Each language's probability, likeliest first. Empty if there is no speech."""
        found = self.translate_audio(audio, sample_rate=sample_rate, beam_size=1, max_length=1)
        return found.language_scores
