"""Picks the container of a file, by its contents when reading and by its suffix when writing."""

from __future__ import annotations

from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.binary import MappedFile, describe_impostor
from unity_ggml.formats.ggml_file import GGML
from unity_ggml.formats.gguf_file import GGUF
from unity_ggml.formats.legacy_file import LEGACY, is_legacy
from unity_ggml.formats.model import Model
from unity_ggml.formats.storage import Container, ModelFile
from unity_ggml.formats.whisper_file import WHISPER_CPP, is_whisper, is_whisper_file

CONTAINERS = (GGML, GGUF, LEGACY)
SUFFIXES = tuple(container.suffix for container in CONTAINERS)


def container_for(path: Path, model: Model | None = None) -> Container:
    """Returns the container that the suffix of `path` asks for. Which `.bin` depends on `model`."""
    if path.suffix.lower() == WHISPER_CPP.suffix and model and is_whisper(model):
        return WHISPER_CPP
    for container in CONTAINERS:
        if path.suffix.lower() == container.suffix:
            return container
    raise UnityError(
        f"{path}: the output's name must end in .ggml or .gguf, or for Whisper and MPT in .bin"
    )


def sniff_container(path: Path) -> Container | None:
    """Returns the container that the file's first bytes show, or None if it is no model file."""
    with path.open("rb") as stream:
        head = stream.read(32)
    if is_whisper_file(head):
        return WHISPER_CPP
    if is_legacy(head):
        return LEGACY
    return next((container for container in CONTAINERS if container.magic == head[:4]), None)


def read_file(path: Path, *, check_tensors: bool = True) -> ModelFile:
    """Opens a model file and checks its structure. Checksums are left to `ModelFile`."""
    container = sniff_container(path)
    if container is None:
        raise UnityError(f"{path}: {describe_impostor(path) or 'not a .ggml or GGUF model file'}")
    opened = container.read(MappedFile(path))
    for part in opened.parts:
        part.file.check_unchanged()
    if check_tensors:
        opened.model.check_tensors(str(path))
    return opened
