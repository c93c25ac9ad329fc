"""The weights that transformers saved, in one file or in several with an index."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from unity_ggml.converter.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.converter.documents import read_mapping
from unity_ggml.converter.huggingface.model_types import ModelType
from unity_ggml.converter.huggingface.repository import Repository
from unity_ggml.converter.wrappers import refuse_unmerged_adapter
from unity_ggml.formats import UnityError


class Shards:
    """Has the bare model's keys, and fetches only the files that hold wanted tensors."""

    def __init__(self, repository: Repository, kind: ModelType) -> None:
        self._repository = repository
        self._kind = kind
        self.path = repository.first(repository.weights)
        if self.path.suffix == ".json":
            self._opened: dict[str, Checkpoint] = {}
            files = _read_index(self.path)
        else:
            self._opened = {self.path.name: read_checkpoint(self.path)}
            files = dict.fromkeys(self._opened[self.path.name], self.path.name)
        refuse_unmerged_adapter(files, self.path)
        self._files, self.left_out = kind.unwrap(files, self.path)
        self.keys: Collection[str] = self._files.keys()

    def read(self, wanted: Collection[str]) -> Checkpoint:
        """Every tensor of the files that hold a wanted one."""
        names = {name for key, name in self._files.items() if key in wanted}
        saved: Checkpoint = {}
        for name in sorted(names | self._opened.keys()):
            saved |= self._opened.get(name) or self._open(name)
        return self._kind.unwrap(saved, self.path)[0]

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
