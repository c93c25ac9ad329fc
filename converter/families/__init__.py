"""One module for each family of transformers' models. Each has a `FAMILY`, and is found here."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module

from unity_ggml.base.errors import UnityError, errors_about
from unity_ggml.converter.family import Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.readers.exports import refuse_mlx
from unity_ggml.converter.supported import LONE_VOCODER


@cache
def _families() -> dict[str, Family]:
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return {name: module.FAMILY for module in modules for name in module.FAMILY.model_types}


def family_of(settings: Settings, where: str) -> Family:
    """Returns the family that a config names, or raises if we cannot convert it."""
    name = settings.get("model_type")
    classes = str(settings.get("architectures"))
    if "n_audio_state" in settings:
        refuse_mlx(where)
    if name is None:
        raise UnityError(f"{where}: its config.json has no model_type, so it is not transformers'")
    if "hifigan" in f"{name}{classes}".lower():
        raise UnityError(f"{where}: {LONE_VOCODER}")
    if what := _unsupported_kind(name, classes):
        titles = ", ".join(dict.fromkeys(family.title for family in _families().values()))
        raise UnityError(
            f"{where}: {what} is not supported; these convert: {titles}"
            f" (the model types {', '.join(_families())})"
        )
    for key in "quantization_config", "quantization":  # The second is MLX's.
        if settings.get(key):
            raise UnityError(
                f"{where}: a quantized checkpoint (it has a {key}) is not supported;"
                " convert the model that it came from, in f32, f16 or bf16"
            )
    family = _families()[str(name)]
    with errors_about(where):
        return family.variant(settings) or family


def tokenizer_reader(
    family: Family, settings: Settings, repository: Repository
) -> Callable[[Repository, Settings], Lexicon]:
    """Returns the reader for the tokenizer's class. Another class may frame its texts otherwise."""
    own = repository.settings("tokenizer_config.json")
    # A class that comes with the repository is named in `auto_map`, after the name of its module.
    brought = re.findall(r"\.(\w*Tokenizer\w*)'", str(own.get("auto_map")))
    named = (
        *brought,
        own.get("tokenizer_class"),
        settings.get("tokenizer_class"),
        *family.tokenizers,
    )
    name = next(filter(None, named))
    if reader := family.tokenizers.get(str(name).removesuffix("Fast")):
        return reader
    raise UnityError(
        f"{repository.where}: its tokenizer is a {name!s:.80}, which is not supported; a model of"
        f" the type {settings['model_type']} converts with {', '.join(family.tokenizers)}"
    )


def _unsupported_kind(model_type: object, classes: str) -> str | None:
    if model_type == "nllb-moe":
        return "NLLB's mixture of experts"
    if "TextToUnit" in classes:
        return "a text-to-unit model alone"
    if str(model_type) not in _families():
        return f"the model type {model_type!r}"
    return None
