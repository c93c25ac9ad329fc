"""llama.cpp's dialect of GGUF for MPT: its config and tokenizer, under llama.cpp's keys."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from unity_ggml.formats import metadata, mpt_names
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.byte_spelling import spell, unspell
from unity_ggml.formats.gguf_dialect import Dialect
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
        **{k: v for k, v in metadata.describe(model).items() if not k.startswith(_IMPLIED)},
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
    if model.probes:
        found[metadata.PROBES] = model.probes.decode()
    return found


def restore(
    file: MappedFile, found: metadata.Metadata, tensors: Mapping[str, Tensor]
) -> tuple[Model, dict[str, str]]:
    """Returns the model that the file holds, and our name for each of its tensors."""
    kind = found.get("tokenizer.ggml.model")
    if kind != "gpt2":
        raise file.error(f"the tokenizer {kind!r} is not supported; gpt2 is")
    try:
        vocabulary = _vocabulary(found)
        settings = {
            **{name: found[key] for name, key in _INTEGERS.items()},
            **{name: found.get(key, 0.0) for name, key in _REALS.items()},
            "expansion_ratio": found[_INNER_DIM] / found[_INTEGERS["d_model"]],
            "vocab_size": len(vocabulary.pieces),
        }
        model, names = mpt_names.restore(file, settings, tensors, "llama.cpp")
        noted = metadata.with_notes(model.tensors, found)
    except KeyError as error:
        raise file.error(f"the file is damaged: it lacks or misspells {error}") from None
    except (TypeError, AttributeError, IndexError, ZeroDivisionError):
        raise file.error("the file is damaged: its config or its tokenizer is not usable") from None
    model = replace(model, tensors=noted, vocabulary=vocabulary)
    return metadata.labelled(file, model, found), names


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


DIALECT = Dialect(
    values=values,
    byte_tensors=lambda model: {},
    stored_name=lambda model, name: mpt_names.stored_name(model, name, "llama.cpp"),
    restore=restore,
    refusal=mpt_names.refusal,
    is_ours=False,
)
