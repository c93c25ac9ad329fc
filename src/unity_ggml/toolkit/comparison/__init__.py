"""Measures model files against a base, on users' own text and audio."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import PathLike
from unity_ggml.base.progress import Progress
from unity_ggml.formats.trimming import is_table
from unity_ggml.native_loader import TranslateOptions
from unity_ggml.packages import require
from unity_ggml.toolkit.calibration.examples import DECODER, SPEECH, Runner
from unity_ggml.toolkit.calibration.recordings import find_recordings
from unity_ggml.toolkit.comparison.cases import Cases
from unity_ggml.toolkit.comparison.report import Comparison
from unity_ggml.toolkit.comparison.results import FileResult
from unity_ggml.toolkit.comparison.verdict import Judge
from unity_ggml.toolkit.example_language import find_french

__all__ = ["Comparison", "compare_models"]

MAX_LINES = 100_000


def compare_models(
    base: PathLike,
    files: PathLike | Sequence[PathLike],
    *,
    texts: Iterable[str] = (),
    audio: PathLike | Sequence[PathLike] = (),
    references: Iterable[str] | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    beam_size: int | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Comparison:
    """Returns the size, speed and quality of each of `files`, measured against `base`.

    `references` has one line for each text and then for each recording. A folder in `audio`
    stands for the recordings under it, in order of name.

    Without `tgt_lang`, speech alone is transcribed, and text goes into French or, failing that,
    the model's first other language. T5 then takes it as a prompt.
    """
    require("compare", "jiwer", "sacrebleu")
    from unity_ggml.toolkit.comparison import measure  # sacrebleu is slow to import.

    files, audio = _as_list(files), find_recordings(audio)
    runner = Runner(Path(base), threads, device)
    runner.check_options(src_lang, tgt_lang, beam_size)
    lines, expected = aligned([texts] if isinstance(texts, str) else texts, len(audio), references)
    parts = {}  # The parts that each file needs, with what goes through them.
    if lines:
        parts[runner.text_encoder] = "text"
    if audio:
        parts[SPEECH] = "audio"
    if runner.has(DECODER):
        parts[DECODER] = "the base's output"
    shared_languages = runner.protocol.targets
    for path in base, *files:
        other = Runner(Path(path), 1)
        _check_comparable(other, runner, parts)
        shared_languages = [code for code in shared_languages if code in other.protocol.targets]
        if lines and not src_lang:
            _check_default_source(other, runner)
    del other  # This frees its memory.
    for recording in audio:
        measure.read_recording(recording)
    if expected and not runner.has(DECODER):
        raise UnityError(f"{base} has no decoder, so it has no output to score against references")
    if lines and not tgt_lang and runner.has(DECODER) and runner.native.needs_target:
        tgt_lang = _other_language(runner, shared_languages or runner.protocol.targets, src_lang)

    options = TranslateOptions(src_lang=src_lang, tgt_lang=tgt_lang, beam_size=beam_size)
    inputs = Cases(lines, audio, expected, options)
    results: list[FileResult] = []
    with tempfile.TemporaryFile() as scratch:
        baseline = measure.Baseline(runner, inputs, scratch)
        for path in files:
            if progress:
                progress(1 + len(results), 1 + len(files))
            results.append(baseline.measure(Runner(Path(path), threads, runner.native.device)))
    own, transcribes = baseline.own_result(), not lines and tgt_lang in (None, src_lang)
    judge = Judge.of(own, baseline.num_distinct_inputs, baseline.num_positions, transcribes)
    return Comparison(
        base=own,
        files=results,
        num_inputs=len(inputs.labels),
        num_positions=baseline.num_positions,
        has_references=bool(expected),
        language=tgt_lang,
        judge=judge if runner.has(DECODER) else None,
    )


def _as_list(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def aligned(
    texts: Iterable[str], num_recordings: int, references: Iterable[str] | None
) -> tuple[list[str], list[str] | None]:
    """Returns the lines of text that are not blank, and a reference for each and each recording.

    A blank line has a reference too, which is dropped, unless only blank lines follow it.
    """
    lines = list(itertools.islice(texts, MAX_LINES + 1))
    given = list(itertools.islice(references or (), MAX_LINES + 1))
    if max(len(lines), len(given)) > MAX_LINES:
        raise UnityError(f"a comparison takes at most {MAX_LINES:,} lines")
    for each in lines, given:
        while each and not each[-1].strip():
            each.pop()
    kept = [line for line in lines if line.strip()]
    if references is None:
        return kept, None
    if len(given) != len(lines) + num_recordings:
        raise UnityError(
            f"there are {len(given)} references for {len(lines)} lines of text and"
            f" {num_recordings} recordings; each needs one, in that order"
        )
    return kept, [line for i, line in enumerate(given) if i >= len(lines) or lines[i].strip()]


def _other_language(runner: Runner, languages: Sequence[str], src_lang: str | None) -> str:
    """Returns French or, failing that, the first language that is not the source's."""
    preferred = find_french(languages) or languages[0]
    source = runner.native.resolve_options("text", src_lang=src_lang, tgt_lang=preferred).src_lang
    return next((code for code in (preferred, *languages) if code != source), preferred)


def _check_default_source(other: Runner, base: Runner) -> None:
    ours, theirs = other.stored.vocabulary, base.stored.vocabulary
    if not ours or not theirs or not (ours.trimmed_to or theirs.trimmed_to):
        return
    if other.protocol.default_language != base.protocol.default_language:
        raise UnityError(
            f"{other.path} and {base.path} differ in their default language; give --from"
        )


def _check_comparable(other: Runner, base: Runner, parts: dict[str, str]) -> None:
    from unity_ggml.toolkit.comparison.vocabularies import (  # As slow as `measure`.
        differ_by_trimming,
        have_same_tokens,
    )

    for part, what in parts.items():
        other.require(part, what)
    ours, theirs = other.stored, base.stored
    prefixes = tuple(parts)
    if DECODER in parts:
        prefixes += ("final_proj",)
    our_shapes = {name: spec.shape for name, spec in ours.specs.items()}
    their_shapes = {name: spec.shape for name, spec in theirs.specs.items()}
    differing = [
        name
        for name in our_shapes.keys() | their_shapes.keys()
        if name.startswith(prefixes) and our_shapes.get(name) != their_shapes.get(name)
    ]
    if differ_by_trimming(ours, theirs):
        differing = [name for name in differing if not is_table(name)]
    elif not have_same_tokens(ours, theirs):
        differing.append("the vocabulary")
    if differing:
        raise UnityError(f"{other.path} is not the model of {base.path}: {min(differing)} differs")
