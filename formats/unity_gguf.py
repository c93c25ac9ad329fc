"""Our own dialect of GGUF, which stores the tree of layers and so holds any architecture."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from unity_ggml.formats import metadata, pieces
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.gguf_dialect import Dialect, Restored
from unity_ggml.formats.model import Model
from unity_ggml.formats.tensor import Tensor
from unity_ggml.formats.vocabulary import Vocabulary

MAX_NAME_BYTES = 63  # ggml's C reader rejects a longer tensor name.


def short_name(name: str) -> str:
    """Returns `name` if it fits, or else its start and a hash. The header maps these back."""
    data = name.encode()
    if len(data) <= MAX_NAME_BYTES:
        return name
    return f"{data[: MAX_NAME_BYTES - 9].decode(errors='ignore')}_{zlib.crc32(data):08x}"


def _values(model: Model) -> dict[str, Any]:
    long_names = {short_name(name): name for name in model.tensors if short_name(name) != name}
    return {
        **metadata.prefixed("hparams", model.hparams),
        **metadata.prefixed("layer_config", model.root.flat_config()),
        **metadata.prefixed("tensor_names", long_names),
    }


def _byte_tensors(model: Model) -> dict[str, bytes]:
    """Returns the probes and the vocabularies, as the data of tensors.

    They are not keys, because gguf-py needs seconds to open a file with 256,000 strings.
    """
    blobs = {metadata.PROBES: model.probes} if model.probes else {}
    for field in metadata.VOCABULARIES:
        if vocabulary := getattr(model, field):
            is_repeated = vocabulary is not model.vocabulary and model.shares_tokens
            own = {} if is_repeated else pieces.pack(vocabulary.pieces)
            default_scores = Vocabulary.rank_scores(len(vocabulary.pieces))
            if not np.array_equal(vocabulary.scores, default_scores):
                own["scores"] = vocabulary.scores.tobytes()
            blobs |= {
                f"unity.{field}.{name}": data for name, data in (own | vocabulary.blobs).items()
            }
    return blobs


def _restore(
    file: MappedFile, values: metadata.Metadata, tensors: Mapping[str, Tensor]
) -> Restored:
    vocabularies = {}
    for field in metadata.VOCABULARIES:
        stored = metadata.section(values, field)
        if stored and "pieces" not in stored:  # The target's may be the source's.
            source = metadata.section(values, "vocabulary")
            stored |= {name: source.get(name) for name in ("pieces", "lengths")}
        if isinstance(stored.get("pieces"), bytes):
            vocabularies[field] = _read_vocabulary(file, stored)
    hparams = metadata.section(values, "hparams")
    layer_config = metadata.section(values, "layer_config")
    return metadata.restore(file, values, hparams, layer_config, tensors, vocabularies), {}


def _read_vocabulary(file: MappedFile, blobs: dict[str, bytes]) -> Vocabulary:
    found = pieces.unpack(file, blobs["pieces"], blobs.get("lengths"))
    scores = blobs.get("scores", Vocabulary.rank_scores(len(found)).tobytes())
    if not isinstance(scores, bytes) or len(scores) != 4 * len(found):
        raise file.error("the file is damaged: the vocabulary and its scores differ in length")
    return Vocabulary(found, np.frombuffer(scores, np.float32)).updated(blobs)


DIALECT = Dialect(
    values=_values,
    byte_tensors=_byte_tensors,
    stored_name=lambda model, name: short_name(name),
    restore=_restore,
    is_ours=True,
)
