"""Where `translate --speak` puts the sound, which is written as it comes."""

from __future__ import annotations

import logging
import os
import re
import wave
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles
from unity_ggml.base.output import atomic_output, check_not_a_model, check_separate
from unity_ggml.native_loader.lazy_numpy import np
from unity_ggml.native_loader.options import OnAudio, Samples
from unity_ggml.native_loader.speech import SAMPLE_RATE

log = logging.getLogger(__name__)

_MAX_SAMPLES = (2**32 - 64) // 2  # A WAV file's sizes have 32 bits.
_NUMBERED = re.compile(r"[0-9]{4,}\.wav", re.IGNORECASE)
_FIRST_NAME = "0001.wav"


class SoundFile(NamedTuple):
    path: Path
    on_audio: OnAudio


class SpeechOutput:
    """One WAV file that lasts as long as `stack`, or a folder with a file for each input."""

    def __init__(self, name: str, input_files: InputFiles, stack: ExitStack) -> None:
        self._path, self._input_files = Path(name), input_files
        self._num_files = 0
        self._only_file = None
        if not is_folder(name):
            self._only_file = stack.enter_context(_sound_file(self._path, input_files))
        elif self._path.exists() and not self._path.is_dir():
            raise UnityError(f"{name} is a file; name a folder, or a file that ends in .wav")
        elif (self._path / _FIRST_NAME).exists():
            log.warning("%s has an earlier run's files; only as many as now will be replaced", name)

    @contextmanager
    def next_file(self) -> Iterator[SoundFile]:
        """In a folder, each file has the number of its line of output."""
        if self._only_file:
            yield self._only_file
            return
        self._num_files += 1
        with _sound_file(self._path / f"{self._num_files:04}.wav", self._input_files) as file:
            yield file


def is_folder(name: str) -> bool:
    path = Path(name)
    return path.is_dir() or name.endswith(("/", os.sep)) or not path.suffix


def check_speech_path(name: str, num_sources: int, output: str) -> None:
    """`num_sources` counts each TEXT, `--input` and `--audio`, and `output` is the text's file."""
    if name in ("", "-"):
        raise click.UsageError("--speak needs a .wav file or a folder")
    if output != "-":
        _check_apart(name, Path(output))
    if is_folder(name):
        return
    if Path(name).suffix.lower() != ".wav":
        raise click.UsageError(f"--speak writes WAV, so name a .wav file, or a folder as {name}/")
    if num_sources > 1:
        raise click.UsageError("with several inputs, --speak must name a folder")


def _check_apart(name: str, output: Path) -> None:
    """Refuses a file for the text that would take the place of a sound, or of its folder."""
    sounds = {Path(name)}
    if is_folder(name):
        # Any number may come up, but only those in the text's path, and links, can clash.
        names = {_FIRST_NAME, *Path(os.path.realpath(output)).parts}
        names |= {path.name for path in Path(name).glob("*") if path.is_symlink()}
        sounds = {Path(name, each) for each in names if _NUMBERED.fullmatch(each)}
    try:
        check_separate([*sorted(sounds), output])
    except UnityError as error:
        raise click.UsageError(f"--output and --speak need different names: {error}") from None


@contextmanager
def _sound_file(path: Path, input_files: InputFiles) -> Iterator[SoundFile]:
    check_not_a_model(path)
    with atomic_output(path, input_files) as partial, wave.open(str(partial), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))

        def write(_index: int, samples: Samples) -> None:
            if file.tell() + len(samples) > _MAX_SAMPLES:
                raise UnityError(f"{path}: a WAV file holds at most 37 hours; speak into a folder")
            levels = np.rint(samples * 32768).clip(-32768, 32767)
            file.writeframes(levels.astype(np.int16).tobytes())

        yield SoundFile(path, write)
