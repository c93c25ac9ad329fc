"""Releases of Whisper, for this runtime and for whisper.cpp."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from huggingface_hub import ModelCard

import unity_ggml
from tests.helpers.whisper_models import CLIPS
from tests.support import cli, refusal
from unity_ggml.formats import read_file
from unity_ggml.toolkit.release import whisper_cpp
from unity_ggml.toolkit.trimming import languages


def commands_of(folder, program):
    lines = Path(folder, "README.md").read_text().splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith(f"    {program} ")]


def test_the_cards_commands_run(seeded_whisper, monkeypatch):
    folder, _ = seeded_whisper()
    monkeypatch.setattr(languages, "_MAX_LISTED_WORDS", 500)
    unity_ggml.release_model(folder, "out", types="q8_0", license="mit", languages="eng,jpn")
    card = ModelCard.load("out/README.md").data
    assert (card.pipeline_tag, card.license) == ("automatic-speech-recognition", "mit")
    assert card.language == ["en", "ja"]
    assert "| Bits per weight |\n" in Path("out/README.md").read_text()  # It heard no speech.

    monkeypatch.chdir("out")
    shutil.copy(CLIPS[0], "speech.wav")
    check, *commands = commands_of(".", "unity-ggml")
    assert "layers run right" in cli(*check).stdout
    assert [each[4:] for each in commands] == [[], ["-o", "speech.srt"], ["--to", "en"]]
    for command in commands:
        cli(*command)
    shown = cli("inspect", check[1]).stdout
    assert "speech, a window at a time" in shown and "1.0 2.1" in shown


def test_whisper_cpps_files_have_its_names_and_are_gathered(seeded_whisper):
    folder, _ = seeded_whisper(real_ids=True)
    arguments = "release", folder, "--name=whisper-mini", "--formats=bin"
    assert "cannot be q4_K" in refusal(*arguments, "--types=f16,q4_k", "-o", "out")
    assert "needs all the others" in refusal(*arguments, "--languages=jpn", "-o", "out")
    cli(*arguments, "--types=q5_0", "-o", "part")
    cli("gather", "part", "-o", "out")
    cli("check", "out")
    model = replace(read_file(Path("out/ggml-mini-q5_0.bin")).model, name="whisper-base.en")
    assert whisper_cpp.file_name(model, "f16") == "ggml-base.en.bin"
    expected = ["-m", "ggml-mini-q5_0.bin", "-f", "speech.wav", "-l", "auto"]
    assert commands_of("out", "whisper-cli") == [expected]
    assert "whisper.cpp" in ModelCard.load("out/README.md").data.tags
