"""llama.cpp's dialect of GGUF for MPT: its config and tokenizer, under llama.cpp's keys.

Those are `mpt.*` and `tokenizer.ggml.*`, and they imply the protocol. A second end token is stored
as `eot_token_id`. Of our own keys, the file has the version, the recipe, the notes on rounding, the
generation defaults, the pipeline as an array of bytes, and the probes as a string.

llama.cpp refuses tensors that it does not know. So the checksums are not a tensor here, but follow
the last one, at the offset in `unity.tensors_end`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from unity_ggml.formats import metadata, mpt_names
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.byte_spelling import spell, unspell
from unity_ggml.formats.gguf_dialect import Dialect, Restored, restore_declared
from unity_ggml.formats.model import Model
from unity_ggml.formats.pieces import from_bytes, to_bytes
from unity_ggml.formats.pipeline import unpack_steps
from unity_ggml.formats.tensor import Tensor
from unity_ggml.formats.vocabulary import TokenType, Vocabulary

_INTEGERS = {
    "max_seq_len": "mpt.context_length",
    "d_model": "mpt.embedding_length",
    "n_layers": "mpt.block_count",
    "n_heads": "mpt.attention.head_count",
}
_REALS = {
    "layer_norm_epsilon": "mpt.attention.layer_norm_epsilon",
    "alibi_bias_max": "mpt.attention.max_alibi_bias",
    "clip_qkv": "mpt.attention.clamp_kqv",
}
_INNER_DIM = "mpt.feed_forward_length"
PIPELINE = "unity.vocabulary.pipeline"
_NOT_SPELLED = (TokenType.CONTROL, TokenType.ADDED)
_IMPLIED = ("unity.protocol.", "unity.layer_options.", "unity.ties.", "unity.vocabulary.")


def values(model: Model) -> dict[str, Any]:
    """Returns the keys and values of the file's header."""
    vocabulary = model.vocabulary
    assert vocabulary
    types = zip(vocabulary.pieces, vocabulary.token_types, strict=True)
    tokens = [
        from_bytes(unspell(piece)) if kind in _NOT_SPELLED else piece for piece, kind in types
    ]
    found: dict[str, Any] = {
        **{key: np.uint32(model.hparams[name]) for name, key in _INTEGERS.items()},
        **{
            key: np.float32(model.hparams[name])
            for name, key in _REALS.items()
            if model.hparams[name] or "eps" in name
        },
        _INNER_DIM: np.uint32(
            model.layers["text_decoder.layers.0.ffn.inner_proj"].settings["output_dim"]
        ),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "mpt",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": list(vocabulary.token_types),
        "tokenizer.ggml.add_bos_token": False,
    }
    if vocabulary.merges:
        found["tokenizer.ggml.merges"] = vocabulary.merges.decode().split("\n")
    for kinds, token in zip([("bos", "eos"), ("eot",)], model.protocol.ends, strict=False):
        found |= {f"tokenizer.ggml.{kind}_token_id": np.uint32(token) for kind in kinds}
    if vocabulary.pipeline:
        found[PIPELINE] = vocabulary.pipeline
    for step in unpack_steps(vocabulary.pipeline):
        if step.name == "start_token" and step.argument.isdecimal():
            found["tokenizer.ggml.add_bos_token"] = True
            found["tokenizer.ggml.bos_token_id"] = np.uint32(int(step.argument) % len(tokens))
    return found


def restore(file: MappedFile, found: metadata.Metadata, stored: Mapping[str, Tensor]) -> Restored:
    def declare() -> Model:
        vocabulary = _vocabulary(found)
        settings = {
            **{name: found[key] for name, key in _INTEGERS.items()},
            **{name: found.get(key, 0.0) for name, key in _REALS.items()},
            "expansion_ratio": found[_INNER_DIM] / found[_INTEGERS["d_model"]],
            "vocab_size": len(vocabulary.pieces),
        }
        return mpt_names.declared(settings, stored, vocabulary)

    return restore_declared(file, found, stored, declare, mpt_names.stored_name, tokenizer="gpt2")


def _vocabulary(found: metadata.Metadata) -> Vocabulary:
    tokens = found["tokenizer.ggml.tokens"]
    types = found["tokenizer.ggml.token_type"][::4]  # The low byte of each int32.
    if len(tokens) != len(types) or not isinstance(types, bytes) or not isinstance(tokens, list):
        raise IndexError
    pieces = tuple(
        spell(to_bytes(t)) if kind in _NOT_SPELLED else t
        for t, kind in zip(tokens, types, strict=True)
    )
    return Vocabulary(
        pieces,
        Vocabulary.rank_scores(len(pieces)),
        merges=to_bytes("\n".join(found.get("tokenizer.ggml.merges", ()))),
        token_types=types,
    ).updated({"pipeline": found.get(PIPELINE)})


DIALECT = Dialect(values, mpt_names.stored_name, restore, mpt_names.refusal, implied=_IMPLIED)
