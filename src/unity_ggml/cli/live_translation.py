"""Runs `translate` without a journal. It prints results as they come, and stops at a bad item."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles
from unity_ggml.cli.printing import note, progress_bar
from unity_ggml.cli.speech_output import SpeechOutput
from unity_ggml.cli.text_output import Write, text_output
from unity_ggml.jobs import Fields, Request, Watcher
from unity_ggml.jobs.inputs import Input, kind_of
from unity_ggml.jobs.items import Done, Flag, Item, Items, Result, argument_items
from unity_ggml.jobs.pipeline import BATCH_ITEMS, run_items
from unity_ggml.jobs.translating import Translating
from unity_ggml.jobs.worker import Worker, blame
from unity_ggml.media.documents.files import with_work_of
from unity_ggml.media.sound import Loss
from unity_ggml.model import LoadedModel, Recording
from unity_ggml.native_loader import NativeError, Translation
from unity_ggml.subtitles import CaptionWriter
from unity_ggml.text_files import display_name, file_behind

if TYPE_CHECKING:
    from unity_ggml.audio import File


def translate_live(
    request: Request, model: LoadedModel, texts: Sequence[str], identify: bool, speak: str | None
) -> None:
    if not identify:
        kind = "text" if texts or request.inputs else "recording"
        check_options(Translating(model, request.settings), [kind], request.fields)
    names = map(file_behind, [*request.inputs, *request.audio])
    input_files = InputFiles([request.model, request.glossary_file, *names])
    with ExitStack() as stack:
        write = stack.enter_context(text_output(request.output, input_files))
        speech = None if speak is None else SpeechOutput(speak, input_files, stack)
        worker = _Live(model, request, write, speech, identify)
        for item, result in run_items(_items(request, texts), worker, _Stopper()):
            for text in result.texts:
                if item.kind == "document":
                    write(with_work_of(request.output, text, request.settings.encoding))
                else:
                    write(f"{' '.join(text.splitlines())}\n")
    if worker.incomplete:  # The output is in place, and keeps what could be read.
        raise UnityError(f"only part of {', '.join(worker.incomplete)} could be read")


def check_options(worker: Translating, kinds: Collection[str], fields: Fields) -> None:
    """Refuses wrong options, and says which language is assumed if none was given."""
    model, tgt_langs = worker.model, worker.settings.tgt_langs
    options = worker.options_for(worker.languages[0])
    has_text = set(kinds) - {"recording"} and (tgt_langs or fields.tgt_lang is None)
    has_own_target = options["model_defaults"] and "tgt_lang" in model.generation_config
    if has_text and model.languages and not tgt_langs and not has_own_target:
        if model.needs_target or (model.takes_prompts and options["src_lang"]):
            raise click.UsageError("translating text needs --to")
        if model.takes_prompts:
            note("Reading the text as a prompt; to translate it, add --to.")
    worker.check(kinds, fields)
    is_assumed = has_text and model.needs_source and not (options["src_lang"] or fields.src_lang)
    if is_assumed and (src_lang := model.resolve_options("text", **options).src_lang):
        note(f"Translating from {src_lang}; use --from for another language.")


def _items(request: Request, texts: Sequence[str]) -> Items:
    yield from argument_items(texts)
    for name in request.inputs:
        if kind_of(Path(name), request) == "document":
            yield Item(name, kind="document", source=name, outputs=[Path(request.output)])
        else:
            yield from _lines(Input.named(name, "text", request.settings.encoding))
        yield None
    for name in request.audio:
        yield Item(click.format_filename(display_name(name)), kind="recording", source=name)
        yield None


def _lines(source: Input) -> Items:
    """Shows a bar after a full batch, so that none comes between typed lines and their answers."""
    total_bytes = 0 if source.is_stdin else source.path.stat().st_size
    done_bytes = 0
    with progress_bar("Translating", "B") as progress:
        for number, item in enumerate(source.items(), 1):
            yield item
            if progress and item and item.source and not item.problem:
                done_bytes += len(item.source.encode()) + 1
            if progress and number % BATCH_ITEMS == 0:
                progress(done_bytes, total_bytes)


class _Stopper(Watcher):
    def warned(self, name: str, warning: str) -> None:
        note(f"Warning: {name}: {warning}")

    def failed(self, name: str, error: str) -> None:
        raise UnityError(f"{name}: {error}")


class _Live(Translating):
    """Adds what a job cannot do: speech, subtitles as they come, and telling the language."""

    def __init__(
        self,
        model: LoadedModel,
        request: Request,
        write: Write,
        speech: SpeechOutput | None,
        identify: bool,
    ) -> None:
        super().__init__(model, request.settings)
        self._write, self._speech, self._identify = write, speech, identify
        self._sound: Path | None = None
        format = request.settings.subtitles  # It comes with only one recording.
        self._captions = CaptionWriter(format, write) if format else None
        self.incomplete: list[str] = []

    def __call__(self, batches: Iterable[list[Item]]) -> Generator[list[Done], None, None]:
        if not self._speech:
            yield from super().__call__(batches)
            return
        for item in (item for items in batches for item in items):
            with self._speech.next_file() as file:
                self.options["on_audio"], self._sound = file.on_audio, file.path
                [result] = self.run([item])
                if result.error:  # Raised here, it leaves no file.
                    _Stopper().failed(item.name, result.error)
            yield [(item, result)]

    def spell(self, translation: str) -> str:
        if self._sound and self.settings.as_json and isinstance(translation, Translation):
            return json.dumps(translation.to_json() | {"speech": str(self._sound)})
        return super().spell(translation)

    def try_file(self, path: str, item: Item) -> Result:
        if item.kind == "document":
            with progress_bar("Translating", "passage") as progress:
                return self.document(path, item, progress)
        return self._languages_of(_recording(path), item.name)

    def run_recordings(self, items: Iterable[Item]) -> Generator[Done, None, None]:
        if self._identify:
            return Worker.run_recordings(self, items)
        # Asking while the recordings run would take a second context, with threads of its own.
        self._given = self.model.resolve_options("speech", **self.options_for(self.languages[0]))
        return super().run_recordings(items)

    def recording(self, item: Item, language: str | None) -> Recording:
        on_segment = self._captions.add if self._captions else None
        options = self.options_for(language) | {"on_segment": on_segment}
        return Recording(self.model, _recording(item.source or ""), options, track=self.track)

    def heard(self, item: Item, recordings: Sequence[Recording]) -> Result:
        try:
            translation = recordings[0].result()
        except NativeError as error:  # The runtime does not know the file's name.
            return Result(error=blame(error))
        if translation.incomplete:
            self.incomplete.append(item.name)
        if guess := self._guess_of_language(translation):
            note(f"{item.name}: {guess}")
        if self._captions:
            self._captions.finish()
        return self.result([] if self._captions else [self.spell(translation)], [translation])

    def _guess_of_language(self, translation: Translation) -> str | None:
        """Returns which language the model took the speech for, if it had to choose one."""
        if self._given.src_lang or not translation.segments:
            return None
        if not self._given.tgt_lang:
            chosen = dict.fromkeys(str(segment.language) for segment in translation.segments)
            return f"transcribed as {', '.join(chosen)}"
        # Other models translate without being told a source, so their guess changes nothing.
        if self.model.hears_windows:
            return f"translated from {translation.source_language}"
        return None

    def _languages_of(self, recording: File, name: str) -> Result:
        warnings: list[str] = []
        scores = self.model.identify_language(recording, track=self.track, warn=warnings.append)
        if any(isinstance(warning, Loss) for warning in warnings):
            self.incomplete.append(name)
        if self.settings.as_json:
            line = json.dumps({"language": next(iter(scores), None), "language_scores": scores})
        else:
            line = "  ".join(f"{code} {score:.3f}" for code, score in islice(scores.items(), 5))
        return Result([line], list(map(Flag, warnings)))


def _recording(name: str) -> File:
    if name != "-":
        return name
    if not sys.stdin:
        raise UnityError("standard input is closed")
    # Python aborts as it exits if a thread is still waiting inside the buffered stream.
    return cast("File", getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))
