"""Runs each input of `translate` through the model, and prints the results."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from unity_ggml.cli.shared import progress_bar
from unity_ggml.cli.speech_output import SpeechOutput
from unity_ggml.cli.text_output import Write
from unity_ggml.formats import UnityError
from unity_ggml.media.documents import translate_with_model, with_work_of
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeError, Translation
from unity_ggml.subtitles import CaptionWriter
from unity_ggml.text_files import display_name

if TYPE_CHECKING:
    from unity_ggml.audio import File


@dataclass(frozen=True)
class Job:
    model: LoadedModel
    options: dict[str, Any]
    as_json: bool
    write: Write
    speech: SpeechOutput | None
    _incomplete: list[str] = field(default_factory=list, init=False)

    def translate_texts(self, batches: Iterable[list[str]], label: str) -> None:
        number = 0
        for batch in batches:
            try:
                for translation, sound in self._run_batch(batch):
                    number += 1
                    self._print(translation, f"{label} {number}", sound)
            except NativeError as error:
                raise UnityError(f"{label} {number + 1}: {error}") from None

    def translate_document(self, name: str, encoding: str | None, output: str | None) -> None:
        with progress_bar("Translating", "passage") as progress:
            document = translate_with_model(
                self.model, name, self.options, progress, encoding=encoding, output=output
            )
        for warning in document.warnings:
            note(f"Warning: {name}, {warning}")
        self.write(with_work_of(output, document.text, encoding) if output else document.text)

    def translate_audio(self, name: str, subtitles: str | None) -> None:
        """`name` is a path, or `-` for standard input. `subtitles` is their format, if any."""
        captions = CaptionWriter(subtitles, self.write) if subtitles else None
        on_segment = captions.add if captions else None
        translate = partial(self.model.translate_audio, _recording(name), on_segment=on_segment)
        translation, sound = self._run(translate)

        label = click.format_filename(display_name(name))
        if translation.incomplete:
            self._incomplete.append(label)
        if translation.language and not (self.options["tgt_lang"] or self.options["src_lang"]):
            chosen = dict.fromkeys(str(segment.language) for segment in translation.segments)
            note(f"{label}: transcribed as {', '.join(chosen)}")
        if captions:
            captions.finish()
            _warn(translation, label)
        else:
            self._print(translation, label, sound)

    def identify_language(self, name: str) -> None:
        from unity_ggml.media.sound import Loss  # Slow to import.

        label, track = click.format_filename(display_name(name)), self.options.get("track")
        warnings: list[str] = []
        scores = self.model.identify_language(_recording(name), track=track, warn=warnings.append)
        for warning in warnings:
            note(f"Warning: {label}: {warning}")
        if any(isinstance(warning, Loss) for warning in warnings):
            self._incomplete.append(label)
        if self.as_json:
            line = json.dumps({"language": next(iter(scores), None), "language_scores": scores})
        else:
            line = "  ".join(f"{code} {score:.3f}" for code, score in islice(scores.items(), 5))
        self.write(f"{line}\n")

    def check_recordings_were_whole(self) -> None:
        """Call this once the output is in place, so that it keeps what could be read."""
        if self._incomplete:
            raise UnityError(f"only part of {', '.join(self._incomplete)} could be read")

    def _run_batch(self, texts: list[str]) -> Iterable[tuple[Translation, Path | None]]:
        if not self.speech:
            with suppress(NativeError):
                return [(each, None) for each in self.model.translate(texts, **self.options)]
        # One at a time: to speak each, or to get as far as a bad text and name it.
        return (self._run(partial(self.model.translate, text)) for text in texts)

    def _run(self, translate: Callable[..., Any]) -> tuple[Translation, Path | None]:
        """Returns the translation of one input, and the file that it was spoken into."""
        if not self.speech:
            return translate(**self.options), None
        with self.speech.next_file() as file:
            return translate(**self.options, on_audio=file.on_audio), file.path

    def _print(self, translation: Translation, where: str, sound: Path | None) -> None:
        _warn(translation, where)
        if self.as_json:
            line = json.dumps(translation.to_json() | ({"speech": str(sound)} if sound else {}))
        else:
            line = " ".join(translation.splitlines())
        self.write(f"{line}\n")


def check_text_options(
    model: LoadedModel, options: dict[str, Any], *, rows_give_source: bool = False
) -> None:
    """Refuses wrong options, and says which language is assumed if none was given."""
    has_own_target = options["model_defaults"] and "tgt_lang" in model.generation_config
    if model.languages and not options["tgt_lang"] and not has_own_target:
        if model.needs_target or (model.takes_prompts and options["src_lang"]):
            raise click.UsageError("translating text needs --to")
        if model.takes_prompts:
            note("Reading the text as a prompt; to translate it, add --to.")
    resolved = model.resolve_options("text", **options)
    if resolved.src_lang and not model.directions and not (options["src_lang"] or rows_give_source):
        note(f"Translating from {resolved.src_lang}; use --from for another language.")


def note(message: str) -> None:
    click.echo(message, err=True)


def _warn(translation: Translation, where: str) -> None:
    for warning in translation.warnings:
        note(f"Warning: {where}: {warning}")


def _recording(name: str) -> File:
    if name != "-":
        return name
    if not sys.stdin:
        raise UnityError("standard input is closed")
    # Python aborts as it exits if a thread is still waiting inside the buffered stream.
    return cast("File", getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))
