"""The weights that transformers saved, in one file or in several with an index."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from unity_ggml.converter.readers.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.converter.readers.documents import read_mapping
from unity_ggml.converter.readers.wrappers import refuse_unmerged_adapter
from unity_ggml.formats import UnityError

if TYPE_CHECKING:
    from unity_ggml.converter.family import Family
    from unity_ggml.converter.hub.repository import Repository


class Shards:
    """The weights under the keys that were saved. Only files with wanted tensors are fetched."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.path = repository.model_file(repository.weights)
        if self.path.suffix == ".json":
            self._opened: dict[str, Checkpoint] = {}
            self._files = _read_index(self.path)
        else:
            self._opened = {self.path.name: read_checkpoint(self.path)}
            self._files = dict.fromkeys(self._opened[self.path.name], self.path.name)
        self.keys: Collection[str] = self._files.keys()

    def read(self, wanted: Callable[[str], bool]) -> Checkpoint:
        """Returns every tensor of the files that hold a wanted key."""
        names = {name for key, name in self._files.items() if wanted(key)}
        saved: Checkpoint = {}
        for name in sorted(names | self._opened.keys()):
            saved |= self._opened.get(name) or self._open(name)
        return saved

    def _open(self, name: str) -> Checkpoint:
        if not (path := self._repository.find(name)):
            raise UnityError(
                f"{self._repository.lacks([name])}, a shard that {self.path.name} lists;"
                " download it again"
            )
        return read_checkpoint(path)


class UnwrappedShards:
    """The same weights under the bare model's keys, whatever wrapped it when it was saved."""

    def __init__(self, repository: Repository, family: Family) -> None:
        self._shards = Shards(repository)
        self._family = family
        self.path = self._shards.path
        refuse_unmerged_adapter(self._shards.keys, self.path)
        self._saved_keys, self.left_out = family.unwrap(
            {k: k for k in self._shards.keys}, self.path
        )
        self.keys: Collection[str] = self._saved_keys.keys()

    def read(self, wanted: Collection[str]) -> Checkpoint:
        """Returns every tensor of the files that hold a wanted key."""
        saved_keys = {saved for key, saved in self._saved_keys.items() if key in wanted}
        tensors, _ = self._family.unwrap(
            self._shards.read(lambda key: key in saved_keys), self.path
        )
        return tensors


def _read_index(path: Path) -> dict[str, str]:
    files = read_mapping(path).get("weight_map")
    if not isinstance(files, dict) or not all(
        isinstance(name, str) and Path(name).name == name for name in files.values()
    ):
        raise UnityError(f"{path}: its `weight_map` must name a file for each tensor")
    return files
