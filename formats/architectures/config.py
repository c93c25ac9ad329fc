"""Checked updates of config dataclasses, and their flat form, the hparams."""

from __future__ import annotations

import dataclasses
import difflib
import math
import typing
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, TypeVar

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.layer import Value

ConfigT = TypeVar("ConfigT")

# Far above any real model, and low enough that a typo cannot exhaust memory.
_MAX_LAYERS = 1024
_MAX_SIZE = 1 << 24


class NormOrder(IntEnum):
    POST = 0
    PRE = 1


def fixed(value: Any, *, hparam: bool = True) -> Any:
    """Returns a config field that accepts only `value`, the one that we can run."""
    return dataclasses.field(default=value, metadata={"fixed": True, "hparam": hparam})


def size(value: int) -> Any:
    """Returns a config field that must be positive."""
    return dataclasses.field(default=value, metadata={"positive": True})


def option(value: Any) -> Any:
    """Returns a config field that is left out of the hparams, since Meta's do not have it.

    The layers record its effect instead.
    """
    return dataclasses.field(default=value, metadata={"hparam": False})


def to_hparams(config: Any, prefix: str = "") -> dict[str, Value]:
    """Returns the config's fields as flat keys and values, with nested names joined by `__`."""
    hparams: dict[str, Value] = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            hparams |= to_hparams(value, f"{prefix}{field.name}__")
        elif value is not None and field.metadata.get("hparam", True):
            hparams[prefix + field.name] = int(value) if isinstance(value, IntEnum) else value
    return hparams


def field_names(config: Any) -> list[str]:
    """Returns every key that `updated` accepts, nested ones joined with `__`."""
    names = []
    for field in dataclasses.fields(config):
        names.append(field.name)
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            names += [f"{field.name}__{name}" for name in field_names(value)]
    return names


def updated(config: ConfigT, changes: Mapping[str, Any], prefix: str = "") -> ConfigT:
    """Returns `config` with `changes`, which may be nested or have keys joined with `__`."""
    fields = {field.name: field for field in dataclasses.fields(config)}  # type: ignore[arg-type]
    hints = typing.get_type_hints(type(config))
    for key, value in changes.items():
        name, _, rest = str(key).partition("__")
        if name not in fields:
            close = difflib.get_close_matches(name, fields, 1)
            hint = f"; did you mean {prefix}{close[0]}?" if close else ""
            raise UnityError(f"the config option {prefix}{key} is not supported{hint}")
        current = getattr(config, name)
        changes_inner_fields = bool(rest) or isinstance(value, Mapping)
        if current is None and changes_inner_fields:
            # An optional inner config starts from its defaults.
            kinds: Any = filter(dataclasses.is_dataclass, typing.get_args(hints[name]))
            current = next((kind() for kind in kinds), None)
        if dataclasses.is_dataclass(current) and changes_inner_fields:
            value = updated(current, {rest: value} if rest else value, f"{prefix}{name}__")
        else:
            value = _checked(prefix + key, fields[name], hints[name], value)
        config = dataclasses.replace(config, **{name: value})  # type: ignore[type-var]
    return config


def from_settings(defaults: ConfigT, settings: Mapping[str, Any]) -> ConfigT:
    """Returns `defaults` with the `settings` that are its fields. Other keys are ignored."""
    return updated(
        defaults, {key: settings[key] for key in field_names(defaults) if key in settings}
    )


def _checked(key: str, field: dataclasses.Field[Any], hint: Any, value: Any) -> Any:
    """Returns `value` in the field's type, or raises if the field cannot take it."""
    if hint is NormOrder and value in (*NormOrder.__members__, *NormOrder):
        value = NormOrder[value] if isinstance(value, str) else NormOrder(value)
    elif (hint is float and type(value) is int) or (hint is bool and value in (0, 1)):
        value = hint(value)
    elif isinstance(value, list):
        value = tuple(tuple(item) if isinstance(item, list) else item for item in value)
    if field.metadata.get("fixed"):
        if value != field.default:
            raise UnityError(f"{key} = {value!r} is not supported; it must be {field.default!r}")
    elif typing.get_origin(hint) is tuple:
        if not isinstance(value, tuple):
            raise UnityError(f"{key} must be a list, not {value!r}")
    elif type(value) not in (typing.get_args(hint) or (hint,)):
        expected = getattr(hint, "__name__", "a mapping or null")
        raise UnityError(f"{key} must be of type {expected}, not {value!r}")
    elif type(value) in (int, float):
        low = 1 if field.metadata.get("positive") else 0
        high = _MAX_LAYERS if key.endswith("layers") else _MAX_SIZE
        if not (math.isfinite(value) and low <= value <= high):
            raise UnityError(f"{key} must be from {low} to {high}, not {value}")
    return value
