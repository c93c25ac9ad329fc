"""GGUF fixes how keys and tensors are stored. A dialect says which ones describe a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.formats import metadata
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.model import Model
from unity_ggml.formats.tensor import Tensor

Restored = tuple[Model, dict[str, str]]
"""The model that a file holds, and our name for each tensor that it stores under another."""


@dataclass(frozen=True)
class Dialect:
    values: Callable[[Model], dict[str, Any]]
    """Returns the header's keys and values, beyond those that every dialect has."""
    stored_name: Callable[[Model, str], str]
    """Returns the name that one of the model's tensors has in the file."""
    restore: Callable[[MappedFile, metadata.Metadata, Mapping[str, Tensor]], Restored]
    refusal: Callable[[Model], str | None] = lambda model: None
    """Returns why the dialect cannot hold a model, or None if it can."""
    byte_tensors: Callable[[Model], dict[str, bytes]] = lambda model: {}
    """Returns the data other than weights that is stored as tensors."""
    implied: tuple[str, ...] = ()
    """The starts of those keys of `metadata.describe` that it leaves out."""
    is_ours: bool = False
    """Whether only we read and write it.

    Another program refuses tensors that it does not know, so in its dialect our checksums are not
    a tensor, but follow the last one. The files that it writes have none.
    """
    telling_key: str | None = None
    """A key that every file in this dialect has.

    If it is set, a model that the dialect refuses is written in ours instead, and a reader tells
    the two apart by this key.
    """


def restore_declared(
    file: MappedFile,
    found: metadata.Metadata,
    stored: Mapping[str, Tensor],
    declare: Callable[[], Model],
    stored_name: Callable[[Model, str], str],
    tokenizer: str | None = None,
) -> Restored:
    """Reads another program's file, which names no layers, so that `declare` has to give them.

    `tokenizer` is the kind that the keys must name, if the format has keys.
    """
    if (kind := found.get("tokenizer.ggml.model")) != tokenizer:
        raise file.error(f"the tokenizer {kind!r} is not supported; {tokenizer} is")
    try:
        model = declare()
        ours = {stored_name(model, name): name for name in model.specs if name not in model.ties}
        # The tensors go in their declared order, and any unknown ones follow under their own names.
        tensors = {ours.get(n, n): stored[n] for n in (*ours, *stored) if n in stored}
        model = replace(model, tensors=metadata.with_notes(tensors, found))
    except UnityError as error:
        raise file.error(f"the file is damaged or not supported: {error}") from None
    except KeyError as error:
        raise file.error(f"the file is damaged: it lacks or misspells {error}") from None
    except (TypeError, AttributeError, IndexError, ValueError, ZeroDivisionError):
        raise file.error("the file is damaged: its config or its tokenizer is not usable") from None
    return metadata.labelled(file, model, found), ours
