"""Gives each piece of work to the lane that suits its size. Nothing here reads or writes HTTP."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from unity_ggml.audio import SAMPLE_RATE, stream_file
from unity_ggml.base.errors import UnityError
from unity_ggml.media import documents
from unity_ggml.model import Recording
from unity_ggml.native_loader import NativeError, TranslateOptions, Translation
from unity_ggml.serve.batching import Batcher, TextOptions
from unity_ggml.serve.lanes import Lane, StoppableModel, check_still_wanted
from unity_ggml.serve.languages import Languages
from unity_ggml.serve.listening import LimitedListener, Listener
from unity_ggml.serve.metrics import Metrics
from unity_ggml.serve.refusals import Refusal, busy
from unity_ggml.serve.settings import ServerSettings

T = TypeVar("T")

# Work past these sizes runs in the long lane, where it holds up nothing short.
SHORT_TEXT_CHARACTERS = 2000
SHORT_RECORDING_SECONDS = 30

# A model that hears windows takes them from up to 16 recordings in turn, so long ones can share its
# batch with short ones. They get only some of those places, since they keep them for long.
MAX_LONG_RECORDINGS_IN_BATCH = 8

# Spoken output is held in memory and sent whole, at about 2.5 MB a minute.
MAX_SPOKEN_CHARACTERS = 2000
MAX_SPOKEN_SECONDS = 120


class Heard(NamedTuple):
    translation: Translation
    seconds: float
    """The length of the recording."""


class Service:
    def __init__(
        self, file: Path, threads: int | None, device: str, settings: ServerSettings
    ) -> None:
        self.settings = settings
        self.model = model = StoppableModel(file, threads, device=device)
        self.name = file.stem
        self.created = int(file.stat().st_mtime)
        has_decoder = "text_decoder" in model.layers
        self.reads_text = has_decoder and "text_encoder" in model.layers
        self.hears_speech = has_decoder and "speech_encoder" in model.layers
        if not (self.reads_text or self.hears_speech) or not model.languages:
            raise UnityError(f"{file} does not translate between languages, so it cannot be served")
        self.languages = Languages(model)
        # A beam that the model cannot take is the operator's error, and no client's.
        source, target = self.languages.default_direction() if self.reads_text else (None, None)
        self.beam_size = model.resolve_options(
            "text" if self.reads_text else "speech",
            src_lang=source,
            tgt_lang=target,
            beam_size=settings.beam_size,
        ).beam_size
        model.preload()  # The file may be overwritten long before the server stops.

        self.metrics = Metrics()
        # A batch ends with a few long sentences, which leave cores idle. A second batch uses them.
        has_spare_cores = model.device == "cpu" and model.threads > 1
        self._batcher = Batcher(self._run_batch, num_lanes=2 if has_spare_cores else 1)
        self._short_lane, self._long_lane = Lane("short"), Lane("long")
        self._short_listener = Listener(model, self._short_lane, self.beam_size)
        self._long_listener = (
            LimitedListener(self._short_listener, MAX_LONG_RECORDINGS_IN_BATCH)
            if model.hears_windows
            else Listener(model, self._long_lane, self.beam_size)
        )
        # These two do not run the model. One parses HTML, decodes the start of each upload and
        # writes subtitles, and the other decodes the whole of a long upload to find its length.
        self._reading_lane, self._measuring_lane = Lane("reading"), Lane("measuring")
        jobs = self.metrics.lane_jobs
        jobs.labels("batches").set_function(lambda: self._batcher.num_waiting)
        jobs.labels("short").set_function(lambda: self._short_listener.num_jobs)
        jobs.labels("long").set_function(lambda: self._long_listener.num_jobs)
        for lane in self._reading_lane, self._measuring_lane:
            jobs.labels(lane.name).set_function(partial(getattr, lane, "num_jobs"))

    async def translate(self, texts: list[str], options: TextOptions) -> list[Translation]:
        """Returns the translation that each text would get alone."""
        if all(len(text) <= SHORT_TEXT_CHARACTERS for text in texts):
            return await self._batcher.translate(texts, options)
        return await self._run_long(partial(self._run_texts, texts, options))

    async def translate_html(
        self, pages: list[str], options: TextOptions
    ) -> list[documents.TranslatedDocument]:
        """Returns each page with its text translated.

        The pages are read twice: to collect their passages, which can then share batches with
        other requests, and to put the translations in.
        """
        passages: list[str] = []

        def collect(texts: list[str]) -> list[str]:
            passages.extend(texts)
            return texts

        def look_up(texts: list[str]) -> list[Translation]:
            return [translation_of[text] for text in texts]

        def rewrite(translate: Any) -> list[documents.TranslatedDocument]:
            source, target = options.src_lang, options.tgt_lang
            return [
                documents.translate_text(page, ".html", translate, src_lang=source, tgt_lang=target)
                for page in pages
            ]

        await self._reading_lane.run(partial(rewrite, collect))
        translation_of = dict(zip(passages, await self.translate(passages, options), strict=True))
        return await self._reading_lane.run(partial(rewrite, look_up))

    async def speak(self, text: str, options: TextOptions) -> Translation:
        """Returns the translation, with its `audio`."""
        if len(text) > MAX_SPOKEN_CHARACTERS:
            message = f"a text to be spoken may have at most {MAX_SPOKEN_CHARACTERS:,} characters"
            raise Refusal(400, message)
        job = partial(self._run_texts, [text], options, speak=True)
        # A second of speech holds about fifteen characters.
        is_short = len(text) <= 15 * SHORT_RECORDING_SECONDS
        (translation,) = await (self._short_lane.run(job) if is_short else self._run_long(job))
        return translation

    async def hear(
        self,
        file: IO[bytes],
        source: str | None,
        target: str | None,
        *,
        speak: bool = False,
        prompt: str | None = None,
        temperature: float | None = None,
    ) -> Heard:
        """Returns a recording's translation or, with no target, its transcript."""
        if not self.hears_speech:
            raise Refusal(400, f"{self.name} takes text, and no recordings")
        if target is None and "tgt_lang" in self.model.generation_config:
            # This model translates unless its target is the language that is spoken.
            if source is None:
                message = f"{self.name} translates by default; to transcribe, name the language"
                raise Refusal(400, message, "language")
            target = source
        max_seconds = self.settings.max_audio_minutes * 60
        if speak:
            max_seconds = min(max_seconds, MAX_SPOKEN_SECONDS)

        def measure(enough: float) -> float:
            file.seek(0)
            return _seconds_of(file, source, enough)

        seconds = await self._reading_lane.run(partial(measure, SHORT_RECORDING_SECONDS))
        listener: Listener | LimitedListener = self._short_listener
        if seconds > SHORT_RECORDING_SECONDS:
            self._check_room_for_long_job()
            seconds = await self._measuring_lane.run(partial(measure, max_seconds))
            if seconds > max_seconds:
                what = "a recording to be spoken" if speak else "a recording"
                raise Refusal(413, f"{what} may last at most {max_seconds // 60} min", "file")
            self._check_room_for_long_job()
            listener = self._long_listener
        file.seek(0)
        options = TranslateOptions(
            src_lang=source, tgt_lang=target, speak=speak, prompt=prompt, temperature=temperature
        )
        translation = await listener.translate(Recording(self.model, file, options))
        self.metrics.audio_seconds.inc(seconds)
        return Heard(translation, seconds)

    async def format(self, job: Callable[[], T]) -> T:
        """Runs the writing of an answer. An hour's subtitles would hold up the event loop."""
        return await self._reading_lane.run(job)

    async def _run_long(self, job: Callable[[], T]) -> T:
        self._check_room_for_long_job()
        return await self._long_lane.run(job)

    def _check_room_for_long_job(self) -> None:
        """Long jobs may hold a quarter of the places, so that short ones still find some."""
        num_jobs = self._long_listener.num_jobs + self._measuring_lane.num_jobs
        if num_jobs >= max(1, self.settings.max_requests // 4):
            raise busy("it has as many long texts and recordings as it takes at once")

    def _run_batch(self, texts: list[str], options: TextOptions) -> list[Translation | NativeError]:
        """A text that the model refuses fails only its own request."""
        self.metrics.batch_texts.observe(len(texts))
        outcomes = self.model.translate_each(texts, **options._asdict(), beam_size=self.beam_size)
        self.metrics.characters.inc(sum(map(len, texts)))
        return outcomes

    def _run_texts(self, texts: list[str], options: TextOptions, **more: Any) -> list[Translation]:
        translations = self.model.translate(
            texts, **options._asdict(), beam_size=self.beam_size, **more
        )
        self.metrics.characters.inc(sum(map(len, texts)))
        return translations


def _seconds_of(file: IO[bytes], language: str | None, enough: float) -> float:
    """Returns a recording's length, but stops once that is past `enough`.

    It decodes the sound, since a header may give no length or a false one.
    """
    seconds = 0.0
    for block in stream_file(file, warn=lambda _: None, language=language):
        check_still_wanted()
        seconds += len(block) / SAMPLE_RATE
        if seconds > enough:
            break
    return seconds
