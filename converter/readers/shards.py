"""The weights that transformers saved, in one file or in several with an index."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.family import Family
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.readers.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.readers.wrappers import refuse_unmerged_adapter


class Shards:
    """The weights under the bare model's keys. Only files with wanted tensors are fetched."""

    def __init__(self, repository: Repository, family: Family | None = None) -> None:
        """Without a `family`, the keys stay as they were saved."""
        self._repository, self._family = repository, family
        self.path = repository.model_file(repository.weights)
        if self.path.suffix == ".json":
            self._opened: dict[str, Checkpoint] = {}
            self._files = _read_index(self.path)
        else:
            self._opened = {self.path.name: read_checkpoint(self.path)}
            self._files = dict.fromkeys(self._opened[self.path.name], self.path.name)
        self.keys = {key: key for key in self._files}
        """Each key, with the one that it was saved under."""
        self.left_out: list[str] = []
        if family:
            refuse_unmerged_adapter(self.keys, self.path)
            self.keys, self.left_out = family.unwrap(self.keys, self.path)

    def read(self, wanted: Collection[str]) -> Checkpoint:
        """Returns every tensor of the files that hold a wanted key."""
        names = {self._files[saved] for key, saved in self.keys.items() if key in wanted}
        tensors: Checkpoint = {}
        for name in sorted(names | self._opened.keys()):
            tensors |= self._opened.get(name) or self._open(name)
        return self._family.unwrap(tensors, self.path)[0] if self._family else tensors

    def _open(self, name: str) -> Checkpoint:
        if not (path := self._repository.find(name)):
            raise UnityError(
                f"{self._repository.lacks([name])}, a shard that {self.path.name} lists;"
                " download it again"
            )
        return read_checkpoint(path)


def _read_index(path: Path) -> dict[str, str]:
    files = read_mapping(path).get("weight_map")
    if not isinstance(files, dict) or not all(
        isinstance(name, str) and Path(name).name == name for name in files.values()
    ):
        raise UnityError(f"{path}: its `weight_map` must name a file for each tensor")
    return files
