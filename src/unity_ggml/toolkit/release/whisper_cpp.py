"""What the users of whisper.cpp expect of a release: the names of its files, and a command."""

from __future__ import annotations

import re

from unity_ggml.formats import Model
from unity_ggml.toolkit.conversion.paths import file_stem


def file_name(model: Model, type: str) -> str:
    """Returns a name like whisper.cpp's own: `ggml-base.bin`, `ggml-base-q5_0.bin`."""
    stem = re.sub("^(whisper|ggml)-(?=.)", "", file_stem(model.name), flags=re.IGNORECASE)
    return f"ggml-{stem}.bin" if type == "f16" else f"ggml-{stem}-{type}.bin"


def command(model: Model, name: str) -> list[str]:
    """Returns the command that runs the file with the model's defaults, which a `.bin` lacks."""
    words = ["whisper-cli", "-m", name, "-f", "speech.wav"]
    if model.protocol.language_tokens:
        words += ["-l", model.protocol.default_language or "auto"]  # Its own default is English.
    return [*words, "--translate"] if model.generation.get("tgt_lang") else words
