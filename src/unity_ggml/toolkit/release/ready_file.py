"""A file that was quantized beforehand, so that a release need not repeat an hour's tuning."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.base.errors import UnityError, errors_about
from unity_ggml.base.inputs import PathLike
from unity_ggml.formats import LEGACY, WHISPER_CPP, Model, ModelFile, Role, read_file
from unity_ggml.quantize import Recipe

_NAMED = re.compile(r"([\w+-]{1,64})=(.+)", re.DOTALL)


@dataclass(frozen=True)
class ReadyFile:
    path: Path
    opened: ModelFile
    type: str
    """What the release calls it."""
    recipe: Recipe | None
    is_tuned: bool

    @staticmethod
    def open(given: PathLike, bin_is_tuned: bool) -> ReadyFile:
        """`given` is a path, or `TYPE=PATH`."""
        named = None if Path(given).exists() else _NAMED.fullmatch(os.fspath(given))
        path = Path(named[2] if named else given)
        opened = read_file(path)
        opened.check_checksums()  # The release's copy gets new ones, which would hide any damage.
        model, is_bin = opened.model, opened.container in (LEGACY, WHISPER_CPP)
        if opened.format_version is None and not is_bin:
            raise UnityError(f"{path} is another program's file; --file takes those of `quantize`")
        with errors_about(path):
            recipe = _recipe_of(model)
        type = named[1] if named else recipe.name if recipe else _commonest_type(model)
        return ReadyFile(path, opened, type, recipe, model.is_tuned or (is_bin and bin_is_tuned))

    @property
    def parts(self) -> list[Path]:
        return [part.file.path for part in self.opened.parts]

    @property
    def suffix(self) -> str:
        return self.opened.container.suffix

    def check_is_of(self, source: Model) -> None:
        """Raises unless it is what the card describes. `verify` allows a part or a trimmed one."""
        model, expected = self.opened.model, self.opened.container.arrange(source)
        if model.root.children.keys() != expected.root.children.keys():
            raise UnityError(
                f"{self.path} has other parts than the release; check the source and --parts"
            )
        if _trimmed_tokens(model) != _trimmed_tokens(expected):
            raise UnityError(
                f"{self.path} has other tokens than the release; give the options that trimmed it,"
                " and no others"
            )


def _recipe_of(model: Model) -> Recipe | None:
    try:
        return Recipe.from_json(json.loads(model.recipe)) if model.recipe else None
    except ValueError:
        raise UnityError("its recipe is not JSON") from None


def _commonest_type(model: Model) -> str:
    matrices = (name for name, spec in model.specs.items() if spec.role is Role.MATRIX)
    counts = Counter(str(model.tensor(name).type).lower() for name in matrices)
    return max(counts, key=counts.__getitem__, default="f32")


def _trimmed_tokens(model: Model) -> list[tuple[str, ...]]:
    is_trimmed = model.vocabulary and model.vocabulary.trimming
    return [tuple(each.pieces) for each in model.vocabularies] if is_trimmed else []
