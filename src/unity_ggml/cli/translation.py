"""`translate`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.shared import (
    PATH,
    Command,
    check_early_stop,
    device_option,
    json_option,
    model_defaults_option,
    progress_bar,
    texts_option,
    threads_option,
)
from unity_ggml.cli.speech_output import SpeechOutput, check_speech_path
from unity_ggml.formats import UnityError
from unity_ggml.formats.inputs import InputFiles
from unity_ggml.native_loader import NativeError, Translation
from unity_ggml.runtime import Model
from unity_ggml.subtitles import to_srt, to_vtt
from unity_ggml.text_files import display_name, file_behind, read_batches

_POSITIVE = click.IntRange(1)
_COUNT = click.IntRange(0)
_SEARCH_RULES = ["fairseq2", "transformers", "transformers_early", "transformers_never"]
_SPEECH_OPTIONS = ("speaker", "unit_beam_size", "unit_max_length")
_SUBTITLES = {"srt": to_srt, "vtt": to_vtt}


@click.command(cls=Command)
@click.argument("file", type=PATH)
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@texts_option
@click.option("--audio", type=PATH, multiple=True, help="Translate a recording. Can be repeated.")
@click.option("--from", "src_lang", metavar="LANG", help="Default: the model's, or detected.")
@click.option("--to", "tgt_lang", metavar="LANG", help="Without it, speech is transcribed.")
@click.option("--identify", is_flag=True, help="Print the likeliest languages of each recording.")
@click.option("--format", "subtitles", type=click.Choice(list(_SUBTITLES)), help="Print subtitles.")
@click.option("--speak", metavar="PATH", help="Say it into a .wav file, or a folder for several.")
@click.option("--speaker", type=int, metavar="N", help="Default: the language's own.")
@click.option("--unit-beam-size", type=_POSITIVE, metavar="N", help="Default: the model's own.")
@click.option("--unit-max-length", type=_POSITIVE, metavar="N", help="In units, for each segment.")
@json_option
@click.option("--raw", is_flag=True, help="Do as fairseq2 does: no splitting and no guards.")
@click.option("--min-pause", type=float, metavar="SECONDS", help="Split audio at such pauses.")
@click.option("--beam-size", type=_POSITIVE, metavar="N", help="Default: 5.")
@click.option("--n-best", type=_POSITIVE, metavar="N", help="Hypotheses to give in --json.")
@click.option("--prefix", help="Text that each output must start with.")
@click.option("--min-length", type=_COUNT, metavar="N", help="In generated tokens, with the EOS.")
@click.option("--max-length", type=_POSITIVE, metavar="N", help="Default: the soft limit.")
@click.option("--soft-max-a", type=float, help="The soft limit is A * source + B. Default: 1.")
@click.option("--soft-max-b", type=_COUNT, metavar="N", help="Default: 200.")
@click.option("--max-seq-len", type=_POSITIVE, metavar="N", help="The hard limit, with the prefix.")
@click.option("--len-penalty", type=float, help="Higher favours longer output. Default: 1.")
@click.option("--normalize-scores/--no-normalize-scores", default=True, help="Divide by length.")
@click.option("--unk-penalty", type=float, help="Taken from the score of <unk>. Default: 0.")
@click.option("--forbid-unk", is_flag=True, help="Never output <unk>.")
@click.option("--no-repeat-ngram", type=_COUNT, metavar="N", help="Never repeat N tokens.")
@click.option("--early-stop-window", type=_COUNT, metavar="N", help="Stop after N sure tokens.")
@click.option("--early-stop-threshold", type=float, help="Sure is above this. Default: 0.9.")
@click.option("--search-rule", type=click.Choice(_SEARCH_RULES), help="Whose search to follow.")
@click.option("--force-eos/--no-force-eos", default=None, help="At the limit, under transformers'.")
@model_defaults_option
@click.option("--truncate", is_flag=True, help="Cut a text that is too long for the model.")
@click.option("--batch-size", type=_POSITIVE, metavar="N", help="Sentences at once. Default: 16.")
@click.option("--exact", is_flag=True, help="Score the whole vocabulary exactly. Slower.")
@threads_option
@device_option
def translate(
    file: Path,
    texts: Sequence[str],
    inputs: Sequence[str],
    audio: Sequence[Path],
    identify: bool,
    subtitles: str | None,
    speak: str | None,
    as_json: bool,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Translate text or speech, one output line for each input.

    A language is a code of either model family, a two-letter code or an English name. Where the
    model came with settings of its own, they replace the defaults below; `inspect` shows them.
    """
    has_text = bool(texts or inputs)
    if not has_text and not audio:
        raise click.UsageError("give TEXT, --input or --audio")
    if identify and has_text:
        raise click.UsageError("--identify needs --audio, and no text")
    if subtitles and (has_text or len(audio) != 1 or as_json or identify):
        raise click.UsageError("--format needs one --audio, and no text, --json or --identify")
    if (options["n_best"] or 1) > 1 and not as_json:
        raise click.UsageError("--n-best needs --json")
    check_early_stop(options)
    _check_speech_options(speak, identify, options)
    if speak is not None:
        check_speech_path(speak, len(texts) + len(inputs) + len(audio))
        options["speak"] = True

    for name in inputs:
        if name != "-":
            Path(name).stat()  # A mistyped name should not wait for the files before it.

    model = Model(file, threads, device=device)
    if has_text:
        has_own_target = options["model_defaults"] and "tgt_lang" in model.generation_config
        needs_target = model.languages and not model.takes_prompts
        if needs_target and not options["tgt_lang"] and not has_own_target:
            raise click.UsageError("translating text needs --to")
        probe = model.translate("", **options | {"raw": False})  # Checks the options.
        if needs_target and not options["src_lang"]:
            _note(f"Translating from {probe.source_language}; use --from for another language.")
    elif speak is not None:
        model.translate_stream([], **options | {"raw": False})  # Checks the options.

    with ExitStack() as stack:
        speech = None
        if speak is not None:
            speech = SpeechOutput(
                speak, InputFiles([file, *map(file_behind, inputs), *audio]), stack
            )
        job = _Job(model, options, as_json, speech)
        if texts:
            job.translate_texts([list(texts)], "TEXT")
        for name in inputs:
            with progress_bar("Translating", "B") as progress:
                job.translate_texts(read_batches(name, progress), f"{display_name(name)}, line")
        for path in audio:
            if identify:
                _print_languages(model.identify_language(path), as_json)
            else:
                job.translate_audio(path, subtitles)


def _check_speech_options(speak: str | None, identify: bool, options: dict[str, Any]) -> None:
    given = [name for name in _SPEECH_OPTIONS if options[name] is not None]
    if given and speak is None:
        raise click.UsageError(f"--{given[0].replace('_', '-')} needs --speak")
    if speak is not None and identify:
        raise click.UsageError("--identify has nothing to --speak")


@dataclass(frozen=True)
class _Job:
    model: Model
    options: dict[str, Any]
    as_json: bool
    speech: SpeechOutput | None

    def translate_audio(self, path: Path, subtitles: str | None) -> None:
        name = click.format_filename(path)
        translation, sound = self._run(partial(self.model.translate_audio, path))
        if translation.language and not (self.options["tgt_lang"] or self.options["src_lang"]):
            chosen = dict.fromkeys(str(segment.language) for segment in translation.segments)
            _note(f"{name}: transcribed as {', '.join(chosen)}")
        if subtitles:
            _warn(translation, name)
            click.echo(_SUBTITLES[subtitles](translation.segments).encode(), nl=False)
        else:
            self._print(translation, name, sound)

    def translate_texts(self, batches: Iterable[list[str]], label: str) -> None:
        number = 0
        for batch in batches:
            try:
                for translation, sound in self._run_batch(batch):
                    number += 1
                    self._print(translation, f"{label} {number}", sound)
            except NativeError as error:
                raise UnityError(f"{label} {number + 1}: {error}") from None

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
        click.echo(line.encode())  # UTF-8, whatever the locale.


def _print_languages(scores: dict[str, float], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"language": next(iter(scores), None), "language_scores": scores}))
    else:
        click.echo("  ".join(f"{code} {score:.3f}" for code, score in islice(scores.items(), 5)))


def _warn(translation: Translation, where: str) -> None:
    for warning in translation.warnings:
        _note(f"Warning: {where}: {warning}")


def _note(message: str) -> None:
    click.echo(message, err=True)
