"""llama.cpp's dialect of GGUF for T5: its config, tokenizer and names, under llama.cpp's keys.

The file has the keys of ours and the checksums that `mpt_gguf.py` describes. It also has the
vocabulary's settings, `unity.hparams.scale_decoder_outputs`, and the protocol without its `target`,
which is `t5.decoder_start_token_id`. With no pipeline, SentencePiece tokenizes the text.

These keys cannot describe a part of a model, an activation other than ReLU or the gated `gelu_new`,
a largest distance other than 128, or separate embeddings for the two stacks. Such a model is in our
own dialect, which shows because it lacks `t5.block_count`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unity_ggml.formats import metadata
from unity_ggml.formats.architectures import t5
from unity_ggml.formats.architectures.config import from_settings, updated
from unity_ggml.formats.binary import MappedFile
from unity_ggml.formats.gguf_dialect import Dialect, Restored, restore_declared
from unity_ggml.formats.model import Model
from unity_ggml.formats.pipeline import unpack_steps
from unity_ggml.formats.sentencepiece_model import Unigram
from unity_ggml.formats.tensor import Tensor
from unity_ggml.formats.vocabulary import TokenType, Vocabulary

BLOCK_COUNT = "t5.block_count"
# llama.cpp leaves this scale out, which changes its probabilities and not their order.
SCALES_OUTPUT = "unity.hparams.scale_decoder_outputs"
_SIZES = {
    "n_positions": "t5.context_length",
    "d_model": "t5.embedding_length",
    "d_ff": "t5.feed_forward_length",
    "num_layers": BLOCK_COUNT,
    "num_decoder_layers": "t5.decoder_block_count",
    "num_heads": "t5.attention.head_count",
    "d_kv": "t5.attention.key_length",
    "relative_attention_num_buckets": "t5.attention.relative_buckets_count",
}
_EPSILON = "t5.attention.layer_norm_rms_epsilon"
_DECODER_START = "t5.decoder_start_token_id"
_MAX_DISTANCE = 128
_ACTIVATIONS = {False: "relu", True: "gelu_new"}  # By whether it is gated.
_TARGET = "unity.protocol.target"
_PIPELINE = "unity.vocabulary.pipeline"
_IMPLIED = ("unity.layer_options.", "unity.ties.", _TARGET)
_NEVER_READ = "dec.blk.0.cross_attn_rel_b.weight"  # The first T5's checkpoints have it.
# Ours and llama.cpp's. Each replaces a part of a name, in turn.
_NAME_PARTS = (
    ("text_encoder_frontend.embed", "token_embd"),
    ("final_proj", "output"),
    ("text_encoder.", "enc."),
    ("text_decoder.", "dec."),
    (".layers.", ".blk."),
    (".layer_norm", ".output_norm"),
    ("_layer_norm", "_norm"),
    ("self_attn", "attn"),
    ("encoder_decoder_attn", "cross_attn"),
    (".position_bias", "_rel_b"),
    ("attn.output_proj", "attn_o"),
    (".q_proj", "_q"),
    (".k_proj", "_k"),
    (".v_proj", "_v"),
    (".gate_proj", "_gate"),
    (".inner_proj", "_up"),
    (".output_proj", "_down"),
)


def stored_name(model: Model, name: str) -> str:
    """Returns llama.cpp's name for a tensor. It stores a tied table as the embedding."""
    if name == model.ties.get(t5.SOURCE_TABLE):
        name = t5.SOURCE_TABLE
    for ours, theirs in _NAME_PARTS:
        name = name.replace(ours, theirs)
    return name


def refusal(model: Model) -> str | None:
    """Returns why llama.cpp's dialect cannot hold the model, or None if it can."""
    config = from_settings(t5.T5Config(), model.hparams)
    declared = t5.declare(config)
    if model.root != declared.root or not model.vocabulary or not model.protocol.target:
        return "llama.cpp's layout holds only whole models"
    if model.hparams != declared.hparams:
        return "llama.cpp's layout has no place for other hparams"
    if config.dense_act_fn != _ACTIVATIONS[config.is_gated_act]:
        return "llama.cpp has only a plain ReLU and a gated gelu_new"
    if config.relative_attention_max_distance != _MAX_DISTANCE:
        return f"llama.cpp's relative_attention_max_distance is always {_MAX_DISTANCE}"
    if model.ties.get(t5.TARGET_TABLE) != model.ties.get(t5.SOURCE_TABLE, t5.SOURCE_TABLE):
        return "llama.cpp has one embedding for the encoder and the decoder"
    return None


def values(model: Model) -> dict[str, Any]:
    """Returns the keys and values of the file's header."""
    assert model.vocabulary
    epsilon = np.float32(model.hparams["layer_norm_epsilon"])
    return {
        **{key: np.uint32(model.hparams[name]) for name, key in _SIZES.items()},
        "t5.attention.value_length": np.uint32(model.hparams["d_kv"]),
        "t5.attention.layer_norm_epsilon": epsilon,
        _EPSILON: epsilon,
        SCALES_OUTPUT: model.hparams["scale_decoder_outputs"],
        **_tokenizer_values(model.vocabulary, model.protocol.filled(model.protocol.target)[0]),
    }


def _tokenizer_values(vocabulary: Vocabulary, start: int) -> dict[str, Any]:
    unigram, pieces = Unigram.parse(vocabulary.sentencepiece), vocabulary.pieces
    padding = pieces.index("<pad>") if "<pad>" in pieces else start
    found = {
        _DECODER_START: np.uint32(start),
        "tokenizer.ggml.model": "t5",
        "tokenizer.ggml.pre": "default",
        "tokenizer.ggml.tokens": list(pieces),
        "tokenizer.ggml.scores": unigram.scores,
        "tokenizer.ggml.token_type": _stored_types(vocabulary, unigram.types),
        "tokenizer.ggml.add_space_prefix": unigram.adds_leading_space,
        "tokenizer.ggml.remove_extra_whitespaces": unigram.removes_extra_spaces,
        "tokenizer.ggml.eos_token_id": np.uint32(pieces.index("</s>")),
        "tokenizer.ggml.unknown_token_id": np.uint32(pieces.index("<unk>")),
        "tokenizer.ggml.padding_token_id": np.uint32(padding),
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.ggml.add_eos_token": True,
    }
    if unigram.character_map:
        found["tokenizer.ggml.precompiled_charsmap"] = unigram.character_map
    if vocabulary.pipeline:
        found[_PIPELINE] = vocabulary.pipeline
    return found


def _added_beyond_ascii(pieces: Sequence[str], pipeline: bytes) -> set[int]:
    """Returns the added tokens that must not have that type in the file.

    llama.cpp leaves unnormalized any bytes that so much as start an added token. After `ñ` is
    added, that cuts `ü` in two, and loses it. Our runtime finds added tokens by the pipeline.
    """
    steps = (step for step in unpack_steps(pipeline) if step.name == "added")
    ids = {int(step.argument.partition(" ")[0]) for step in steps}
    return {index for index in ids if not pieces[index].isascii()}


def _stored_types(vocabulary: Vocabulary, types: Sequence[int]) -> list[int]:
    hidden = _added_beyond_ascii(vocabulary.pieces, vocabulary.pipeline)
    return _retyped(types, hidden, TokenType.ADDED, TokenType.NORMAL)


def _retyped(types: Sequence[int], ids: Iterable[int], old: TokenType, new: TokenType) -> list[int]:
    changed = list(types)
    for index in ids:
        if changed[index] == old:
            changed[index] = new.value
    return changed


def restore(file: MappedFile, found: metadata.Metadata, tensors: Mapping[str, Tensor]) -> Restored:
    stored = {name: tensor for name, tensor in tensors.items() if name != _NEVER_READ}
    if metadata.section(found, "protocol") and _DECODER_START in found:
        found = {**found, _TARGET: found[_DECODER_START]}
    declare = partial(_declared, found, stored)
    return restore_declared(file, found, stored, declare, stored_name, tokenizer="t5")


def _declared(found: metadata.Metadata, stored: Mapping[str, Tensor]) -> Model:
    vocabulary = _vocabulary(found)
    is_gated, is_tied = "enc.blk.0.ffn_gate.weight" in stored, "output.weight" not in stored
    sizes = {_SIZES["num_decoder_layers"]: found[BLOCK_COUNT], **found}
    settings = {
        **{name: sizes[key] for name, key in _SIZES.items()},
        "vocab_size": len(vocabulary.pieces),
        "layer_norm_epsilon": found[_EPSILON],
        "dense_act_fn": _ACTIVATIONS[is_gated],
        "is_gated_act": is_gated,
        # Only the first T5 scales its output. A later one has gates and an untied output.
        "scale_decoder_outputs": found.get(SCALES_OUTPUT, is_tied or not is_gated),
    }
    model = t5.declare(updated(t5.T5Config(), settings))
    ties = {
        alias: owner
        for alias, owner in model.ties.items()
        if "position_bias" not in alias or stored_name(model, alias) not in stored
    }
    if not is_tied:
        ties[t5.TARGET_TABLE] = t5.SOURCE_TABLE
        del ties[t5.SOURCE_TABLE]
    return replace(model, ties=ties, vocabulary=vocabulary)


def _vocabulary(found: metadata.Metadata) -> Vocabulary:
    pieces = tuple(found["tokenizer.ggml.tokens"])
    types = [*map(TokenType, np.frombuffer(found["tokenizer.ggml.token_type"], "<i4").tolist())]
    hidden = _added_beyond_ascii(pieces, found.get(_PIPELINE, b""))
    unigram = Unigram(
        pieces,
        np.frombuffer(found["tokenizer.ggml.scores"], "<f4").tolist(),
        _retyped(types, hidden, TokenType.NORMAL, TokenType.ADDED),
        found.get("tokenizer.ggml.precompiled_charsmap", b""),
        found.get("tokenizer.ggml.add_space_prefix", False),
        found.get("tokenizer.ggml.remove_extra_whitespaces", False),
    )
    if found[_DECODER_START] < 0 or not {"</s>", "<unk>"} <= set(pieces):
        raise ValueError
    stored = {**metadata.section(found, "vocabulary"), "sentencepiece": unigram.serialized()}
    return Vocabulary(pieces, Vocabulary.rank_scores(len(pieces))).updated(stored)


DIALECT = Dialect(values, stored_name, restore, refusal, implied=_IMPLIED, telling_key=BLOCK_COUNT)
