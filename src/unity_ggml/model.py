"""The loaded model that `load` returns: the native one, with audio and tokenizers from files."""

from __future__ import annotations

import io
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from unity_ggml.locating import locate_model
from unity_ggml.native_loader import EmbedOptions, NativeModel, TranslateOptions, Translation
from unity_ggml.native_loader.arguments import check_arguments
from unity_ggml.native_loader.languages import code_among
from unity_ggml.native_loader.speech import SAMPLE_RATE
from unity_ggml.native_loader.streams import Stream

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from unity_ggml.audio import File
    from unity_ggml.formats.tensor import Floats
    from unity_ggml.media.sound import Warn


class LoadedModel(NativeModel):
    """A model that is ready to run. It takes the arguments of `load`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        threads: int | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        *,
        device: str = "cpu",
        type: str | None = None,
        revision: str | None = None,
    ) -> None:
        check_arguments(path, device)  # A mistake should not wait for a download.
        path = locate_model(path, type, revision)
        vocabulary = None
        if tokenizer:
            # These are slow to import, and only a legacy file needs them.
            from unity_ggml.converter.tokenizers.byte_pairs import with_merges
            from unity_ggml.formats import read_file

            found = with_merges(read_file(path).model, Path(tokenizer)).vocabulary
            assert found
            vocabulary = found.pieces, found.token_types, found.merges, found.pipeline
        super().__init__(path, threads, device=device, vocabulary=vocabulary)

    def translate_audio(
        self,
        audio: File | ArrayLike,
        *,
        sample_rate: int = SAMPLE_RATE,
        track: int | None = None,
        **options: Unpack[TranslateOptions],
    ) -> Translation:
        """Translates a recording or, with no `tgt_lang`, transcribes it.

        `audio` is a path, an open binary file, or an array of samples at `sample_rate`. `track` is
        the number of a file's sound track, from 1, and defaults to the one in `src_lang`. The
        options are those of `translate`, and `on_segment`, which gets each segment as it comes.
        """
        recording = Recording(self, audio, options, sample_rate, track)
        [recording] = self.translate_streams([recording], **options)
        return recording.result()

    def translate_recordings(
        self,
        recordings: Iterable[File | ArrayLike],
        *,
        sample_rate: int = SAMPLE_RATE,
        track: int | None = None,
        **options: Unpack[TranslateOptions],
    ) -> Generator[Translation | Exception, None, None]:
        """Yields what `translate_audio` would return or raise for each recording, in their order.

        With Whisper they share batches, which is faster and changes no result.
        """
        if isinstance(recordings, str | os.PathLike) or hasattr(recordings, "read"):
            raise TypeError("`recordings` must be a list; for one, use `translate_audio`")
        self.resolve_options("speech", **options)
        streams = (Recording(self, audio, options, sample_rate, track) for audio in recordings)
        with closing(self.translate_in_order(streams, **options)) as finished:
            for recording in finished:
                try:
                    outcome: Translation | Exception = recording.result()
                except Exception as error:
                    outcome = error
                yield outcome

    def embed_audio(
        self,
        audio: File | ArrayLike,
        *,
        sample_rate: int = SAMPLE_RATE,
        track: int | None = None,
        warn: Warn | None = None,
        **options: Unpack[EmbedOptions],
    ) -> Floats:
        """Returns the speech encoder's vector for a recording, or its frames.

        `audio` and `track` are as for `translate_audio`, and the options are those of
        `embed_stream`. What is wrong with the recording goes to `warn`, or else to the log.
        """
        return self.embed_stream(_blocks(audio, sample_rate, warn, track), warn=warn, **options)

    def identify_language(
        self,
        audio: File | ArrayLike,
        *,
        sample_rate: int = SAMPLE_RATE,
        track: int | None = None,
        warn: Warn | None = None,
    ) -> dict[str, float]:
        """Returns each language's probability, likeliest first, or nothing if there is no speech.

        The arguments are those of `embed_audio`.
        """
        blocks = _blocks(audio, sample_rate, warn, track)
        return self.translate_stream(blocks, beam_size=1, max_length=1).language_scores


class Recording(Stream):
    """A file or an array for `translate_streams`. Its result says what was wrong with the sound."""

    def __init__(
        self,
        model: NativeModel,
        audio: File | ArrayLike,
        options: Mapping[str, Any],
        sample_rate: int = SAMPLE_RATE,
        track: int | None = None,
    ) -> None:
        name = options.get("src_lang")  # A wrong one is left for the call to refuse.
        language = code_among(name, model.languages) if isinstance(name, str) else None
        warnings: list[str] = []

        def blocks() -> Iterator[Floats]:
            yield from _blocks(audio, sample_rate, warnings.append, track, language)

        super().__init__(blocks(), options)
        self._warnings = warnings

    def finish(self, outcome: Translation | Exception) -> None:
        from unity_ggml.media.sound import Loss  # Slow to import, and text does not need it.

        if isinstance(outcome, Translation):
            outcome.warnings = self._warnings + outcome.warnings
            outcome.incomplete = any(isinstance(warning, Loss) for warning in self._warnings)
        super().finish(outcome)


def _blocks(
    audio: File | ArrayLike,
    sample_rate: int,
    warn: Warn | None,
    track: int | None,
    language: str | None = None,
) -> Iterator[Floats]:
    from unity_ggml.audio import stream_array, stream_file  # Slow, and text does not need it.

    if not isinstance(track, int | None):
        raise TypeError(f"`track` must be a number, not {type(track).__name__}")
    if isinstance(audio, io.TextIOBase):
        raise TypeError("`audio` must be opened in binary mode")
    if isinstance(audio, str | os.PathLike) or hasattr(audio, "read"):
        return stream_file(cast("File", audio), warn, track=track, language=language)
    if audio is None or isinstance(audio, bytes | bytearray):
        kind = type(audio).__name__
        raise TypeError(
            f"`audio` must be a path or an array of samples, or an open binary file, not {kind}"
        )
    return stream_array(audio, sample_rate, warn)
