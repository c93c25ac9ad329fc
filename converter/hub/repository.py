"""The files that transformers saved, in a folder or on the hub."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import note_input
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.readers.exports import refuse_export, refuse_local_export

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
GENERATION_CONFIG = "generation_config.json"
# In order of preference.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
TOKENIZER = "tokenizer.json"
# A repository that has none of these has no tokenizer.
_TOKENIZER_FILES = (
    TOKENIZER,
    "sentencepiece.bpe.model",
    "tokenizer.model",
    "spiece.model",
    "vocab.json",
)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_OWN_FILE = re.compile(
    r"((adapter_|pytorch_)?model(-\d+-of-\d+)?\.(safetensors|bin)(\.index\.json)?|(adapter_)?config\.json)"
)


def owns(path: Path) -> bool:
    """Returns whether `path` is the weights or the config of a transformers or PEFT folder."""
    has_config = any(path.with_name(name).exists() for name in (CONFIG, ADAPTER_CONFIG))
    return has_config and bool(_OWN_FILE.fullmatch(path.name))


def has_form_of_hub_id(text: str) -> bool:
    return bool(_HUB_ID.fullmatch(text))


@dataclass(frozen=True)
class Repository:
    where: str
    name: str
    find: Callable[[str], Path | None]
    """Returns a file by its name, downloading it if need be, or None if there is no such file."""
    is_local: bool = True
    weights: Collection[str] = WEIGHTS
    refuse_export: Callable[[], None] = lambda: None
    """Raises if its weights are for another runtime. It explains why a file is missing."""

    @staticmethod
    def folder(path: Path, chosen: str = "") -> Repository:
        """Returns the repository in a folder. `chosen` picks one of several sets of weights."""

        def find(name: str) -> Path | None:
            note_input(path / name)
            return path / name if (path / name).exists() else None

        weights = [chosen] if chosen in WEIGHTS else WEIGHTS
        return Repository(
            str(path), path.resolve().name, find, True, weights, partial(refuse_local_export, path)
        )

    @staticmethod
    def on_hub(repo: str, revision: str | None, *, cached_only: bool = False) -> Repository:
        from unity_ggml.converter.hub import download

        @cache
        def find(name: str) -> Path | None:
            url = download.hub_url(repo, name, revision)
            advice = (
                f"Fetch the config, tokenizer and weights from https://huggingface.co/{repo} into"
                " a folder by hand, and pass the folder instead."
            )
            try:
                return download.cached(url) if cached_only else download.download(url, advice)
            except download.NotFoundError:
                return None

        def refuse() -> None:
            if not cached_only:
                refuse_export(repo, download.list_files(repo, revision))

        return Repository(repo, repo.rpartition("/")[2], find, cached_only, WEIGHTS, refuse)

    def first(self, names: Collection[str]) -> Path:
        """Returns the first of these files that is here, or raises if none is."""
        for name in names:
            if found := self.find(name):
                return found
        raise UnityError(self.lacks(names))

    def model_file(self, names: Collection[str]) -> Path:
        """Does what `first` does, for a config or weights, which an export may have replaced."""
        if not any(map(self.find, names)):
            self.refuse_export()
        return self.first(names)

    def lacks(self, names: Collection[str]) -> str:
        """Returns a message which says that none of these files is here."""
        offline = "" if self.is_local else " (or it is not in the cache, with HF_HUB_OFFLINE set)"
        return f"{self.where} has no {' or '.join(names)}{offline}"

    def has_tokenizer(self) -> bool:
        return any(map(self.find, _TOKENIZER_FILES))

    def settings(self, name: str) -> dict[str, Any]:
        """Returns the contents of a JSON file, or {} if there is no such file."""
        path = self.find(name)
        return read_mapping(path) if path else {}


def tokenizer_repository(path: Path) -> Repository:
    """Returns what `--tokenizer` names: a folder, a hub id, or a `tokenizer.json` by any name."""
    if path.is_dir():
        return Repository.folder(path)
    suffix = path.suffix.lower()
    if path.is_file() and suffix == ".json":
        folder = Repository.folder(path.parent)

        def find(name: str) -> Path | None:
            return path if name == TOKENIZER else folder.find(name)

        return replace(folder, where=str(path), find=find)
    forms = f"for this model, --tokenizer takes a folder, a hub id or a {TOKENIZER}"
    if path.exists():
        raise UnityError(f"{path}: {forms}")
    if has_form_of_hub_id(path.as_posix()) and suffix not in (".json", ".model"):
        return Repository.on_hub(path.as_posix(), None)
    raise UnityError(f"{path}: no such file or folder; {forms}")
