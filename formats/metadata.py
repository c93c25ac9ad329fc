"""Everything in a model but its tensors, as typed keys and values.

GGUF holds all of these in its header. A `.ggml` file holds in its trailer, in GGUF's encoding,
those that Meta's sections have no place for.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGUFValueType

from unity_ggml.formats import pieces
from unity_ggml.formats.binary import MAX_TOKENS, Cursor, MappedFile
from unity_ggml.formats.conventions import implied_protocol
from unity_ggml.formats.layer import Config, Layer, Value, is_value
from unity_ggml.formats.model import Model
from unity_ggml.formats.protocol import Protocol
from unity_ggml.formats.tensor import Tensor, TensorType
from unity_ggml.formats.vocabulary import Vocabulary

FORMAT_VERSION = 3
PROBES = "unity.probes"
VOCABULARIES = ("vocabulary", "target_vocabulary")
"""The fields of `Model` that hold one, and their names in a file."""

Metadata = Mapping[str, Any]

_VALUE_TYPES: dict[type, GGUFValueType] = {
    bool: GGUFValueType.BOOL,
    int: GGUFValueType.INT64,
    float: GGUFValueType.FLOAT64,
    str: GGUFValueType.STRING,
    # The rest, and the items of lists, are for llama.cpp's keys.
    np.uint16: GGUFValueType.UINT16,
    np.uint32: GGUFValueType.UINT32,
    np.int32: GGUFValueType.INT32,
    np.float32: GGUFValueType.FLOAT32,
}
_ITEM_TYPES = {str: GGUFValueType.STRING, int: GGUFValueType.INT32, float: GGUFValueType.FLOAT32}
_STRUCT_CODES = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))


def prefixed(prefix: str, values: Config) -> dict[str, Value]:
    """Returns `values` with `unity.PREFIX.` before each key."""
    return {f"unity.{prefix}.{key}": value for key, value in values.items()}


def section(metadata: Metadata, prefix: str) -> dict[str, Any]:
    """Returns the values whose keys start with `unity.PREFIX.`, under the rest of their keys."""
    start = f"unity.{prefix}."
    return {key[len(start) :]: value for key, value in metadata.items() if key.startswith(start)}


def describe(model: Model) -> dict[str, Value]:
    """Returns the keys that both containers store in the same way."""
    rounded = {}
    for name, tensor in model.tensors.items():
        earlier = tensor.rounded_to or tensor.type
        # An earlier type is recorded only if the present one would not account for the error.
        is_coarse = earlier.is_quantized or earlier is TensorType.BF16
        if earlier is not tensor.type and (is_coarse or earlier.bits < tensor.type.bits):
            rounded[name] = str(earlier)
    tuned = {
        name: float(tensor.tuned_distance)
        for name, tensor in model.tensors.items()
        if tensor.tuned_distance is not None
    }
    values: dict[str, Value] = {
        "general.architecture": model.architecture,
        # The name may be a folder's, which need not be valid UTF-8.
        "general.name": model.name.encode(errors="replace").decode(),
        "general.license": model.license,
        **({"unity.base_license": model.base_license} if model.base_license else {}),
        "unity.format_version": FORMAT_VERSION,
        "unity.recipe": model.recipe,
        **prefixed("layer_options", model.root.flat_options()),
        **prefixed("generation", model.generation),
        **prefixed("ties", model.ties),
        **prefixed("rounded_to", rounded),
        **prefixed("calibrated", {name: True for name, t in model.tensors.items() if t.calibrated}),
        **prefixed("tuned_distance", tuned),
    }
    if model.vocabulary:
        values |= prefixed("protocol", model.own_protocol.to_keys())
    for field in VOCABULARIES:
        if vocabulary := getattr(model, field):
            values |= prefixed(field, vocabulary.settings)
    return {key: value for key, value in values.items() if value != ""}


def check_version(file: MappedFile, metadata: Metadata) -> None:
    """Raises if this release cannot read the file's format version."""
    version = metadata.get("unity.format_version")
    if not isinstance(version, int):
        if any(key.startswith("unity.") for key in metadata):
            raise file.error("the file is damaged: it lacks unity.format_version")
        raise file.error(_whose(metadata))
    if version > FORMAT_VERSION:
        raise file.error(
            f"format version {version} is newer than this release reads ({FORMAT_VERSION});"
            " upgrade unity-ggml"
        )


def _whose(metadata: Metadata) -> str:
    """Returns the refusal of a GGUF that is in none of the layouts that we read."""
    lines = Path(__file__).with_name("other_programs.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))
    program = next((program for key, program in rows if key in metadata), "another program")
    sign = "it names no architecture, like Candle's files"
    if architecture := metadata.get("general.architecture"):
        sign = f"its architecture is {architecture!r}"
    return (
        f"this is a file for {program} ({sign}), in a layout that unity-ggml does not read;"
        " run it there, or give the original model to convert-unity"
    )


def restore(
    file: MappedFile,
    metadata: Metadata,
    hparams: Config,
    layer_config: Config,
    tensors: Mapping[str, Tensor],
    vocabularies: Mapping[str, Vocabulary],
) -> Model:
    """Returns the model that `describe` described, given the parts that are stored otherwise."""
    options, ties = section(metadata, "layer_options"), section(metadata, "ties")
    for config in hparams, layer_config, options, ties:
        for key, value in config.items():
            if not is_value(value):
                raise file.error(f"the file is damaged: {key} is not a boolean, a number or text")
    try:
        root = Layer.from_flat(layer_config, options)
        specs = root.tensor_specs()
        for name, spec in specs.items():
            if not all(type(size) is int and size > 0 for size in spec.shape):
                raise ValueError(f"its config gives {name} the shape {spec.shape}")
        restored = with_notes(tensors, metadata)
        for name, tensor in restored.items():
            if name not in specs:
                continue
            shape = specs[name].shape
            whole = tensor.as_one_row() if shape == (1, *tensor.shape) else tensor
            if whole.fits(shape):
                restored[name] = replace(whole, shape=shape)
    except KeyError as error:
        raise file.error(f"the file is damaged: its config lacks or misspells {error}") from None
    except ValueError as error:
        raise file.error(f"the file is damaged: {error}") from None
    except (TypeError, AttributeError, ZeroDivisionError, RecursionError):
        raise file.error("the file is damaged: its layer config is not usable") from None

    def completed(field: str) -> Vocabulary | None:
        stored = vocabularies.get(field)
        return stored.updated(section(metadata, field)) if stored else None

    architecture = str(metadata.get("general.architecture", ""))
    source, target = map(completed, VOCABULARIES)
    model = Model(architecture, hparams, root, restored, ties, source, target)
    return labelled(file, model, metadata)


def with_notes(tensors: Mapping[str, Tensor], metadata: Metadata) -> dict[str, Tensor]:
    """Returns the tensors with what the file says about how each was rounded."""
    rounded, calibrated = section(metadata, "rounded_to"), section(metadata, "calibrated")
    tuned = section(metadata, "tuned_distance")
    for name, distance in tuned.items():
        if not isinstance(distance, float) or not distance >= 0:
            raise ValueError(f"{name} has the tuned distance {distance!r}")
    return {
        name: replace(
            tensor,
            rounded_to=TensorType[rounded[name].upper()] if name in rounded else tensor.type,
            calibrated=name in calibrated,
            tuned_distance=tuned.get(name),
        )
        for name, tensor in tensors.items()
    }


def labelled(file: MappedFile, model: Model, metadata: Metadata) -> Model:
    """Returns the model with the file's protocol, name, licence, recipe, defaults and probes."""
    probes = metadata.get(PROBES, b"")
    return replace(
        model,
        protocol=_protocol(file, model, metadata),
        name=str(metadata.get("general.name", "")),
        license=str(metadata.get("general.license", "")),
        base_license=str(metadata.get("unity.base_license", "")),
        recipe=str(metadata.get("unity.recipe", "")),
        generation={k: v for k, v in section(metadata, "generation").items() if is_value(v)},
        probes=probes if isinstance(probes, bytes) else str(probes).encode(),
    )


def _protocol(file: MappedFile, model: Model, metadata: Metadata) -> Protocol:
    if not model.vocabulary:
        return Protocol()
    sizes = len(model.vocabulary.pieces), len(model.vocabularies[-1].pieces)
    stored = section(metadata, "protocol")
    try:
        return Protocol.from_keys(stored, *sizes) if stored else implied_protocol(model, metadata)
    except ValueError as error:
        raise file.error(f"the file is damaged: {error}") from None


def pack_string(text: str) -> bytes:
    data = pieces.to_bytes(text)
    return struct.pack("<Q", len(data)) + data


def pack_values(values: Mapping[str, Any]) -> bytes:
    """Returns the keys and values in GGUF's encoding. `bytes` become an array of uint8."""
    return b"".join(pack_string(key) + _pack_value(value) for key, value in values.items())


def _pack_value(value: Any) -> bytes:
    if isinstance(value, bytes):
        return struct.pack("<IIQ", GGUFValueType.ARRAY, GGUFValueType.UINT8, len(value)) + value
    if isinstance(value, list):
        item_type = _ITEM_TYPES[type(value[0])]
        start = struct.pack("<IIQ", GGUFValueType.ARRAY, item_type, len(value))
        return start + _pack_items(value, item_type)
    value_type = _VALUE_TYPES[type(value)]
    return struct.pack("<I", value_type) + _pack_items([value], value_type)


def _pack_items(items: list[Any], item_type: GGUFValueType) -> bytes:
    if item_type == GGUFValueType.STRING:
        return b"".join(map(pack_string, items))
    return struct.pack(f"<{len(items)}{_STRUCT_CODES[item_type]}", *items)


def read_values(cursor: Cursor, count: int) -> dict[str, Any]:
    return dict(read_value(cursor) for _ in range(count))


def read_value(cursor: Cursor) -> tuple[str, Any]:
    """Reads a GGUF key and its value. An array of numbers is returned as its bytes."""

    def read(value_type: int, key: str) -> Any:
        if value_type == GGUFValueType.STRING:
            return cursor.text(cursor.number("Q", key), key)
        if value_type not in _STRUCT_CODES:
            raise cursor.file.error(f"the file is damaged: {key} has the type {value_type}")
        return cursor.number(_STRUCT_CODES[value_type], key)

    def read_array(key: str) -> Any:
        item_type = cursor.number("I", key)
        if code := _STRUCT_CODES.get(item_type):
            return cursor.take(cursor.number("Q", key) * struct.calcsize(f"<{code}"), key)
        if item_type != GGUFValueType.STRING:
            raise cursor.file.error(f"the file is damaged: {key} has the type {item_type}")
        count = cursor.count(key, 8, MAX_TOKENS)
        return [pieces.from_bytes(cursor.take(cursor.number("Q", key), key)) for _ in range(count)]

    key = cursor.name("Q", "a key")
    value_type = cursor.number("I", key)
    return key, read_array(key) if value_type == GGUFValueType.ARRAY else read(value_type, key)
