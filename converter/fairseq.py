"""Key rules for fairseq, the layout of Meta's published checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unity_ggml.converter.keys import KeyRules, Rule
from unity_ggml.formats import Model, Tensor
from unity_ggml.formats.tensor import Bytes

_W2V = "speech_encoder.w2v_encoder.w2v_model"

_CONFORMER: list[Rule] = [
    (r"^speech_encoder_frontend\.post_extract_layer_norm", f"{_W2V}.layer_norm"),
    (r"^speech_encoder_frontend\.model_dim_proj", f"{_W2V}.post_extract_proj"),
    (r"(\.inner\..*\.self_attn)\.([qkv])_proj", r"\1.linear_\2", r"\1.\2_proj"),
    (r"(\.inner\..*\.self_attn)\.output_proj", r"\1.linear_out", r"\1.out_proj"),
    (r"\.sdpa\.([uv])_bias", r".pos_bias_\1"),
    (r"\.sdpa\.r_proj", ".linear_pos"),
    (r"\.sdpa\.rel_k_embed", ".rel_k_embedding"),
    (r"\.conv\.layer_norm", ".conv.layer_norm2"),
    (r"\.(ffn[12])\.inner_proj", r".\1.w_1"),
    (r"\.(ffn[12])\.output_proj", r".\1.w_2"),
    (r"(\.inner\.layers\.\d+)\.layer_norm", r"\1.final_layer_norm"),
    (r"\.(ffn[12])_layer_norm", r".\1.layer_norm"),
    (r"\.conv\.", ".conv_module."),
    (r"\.conv_layer_norm", ".conv_module.layer_norm"),
    (r"^speech_encoder\.inner\.", f"{_W2V}.encoder."),
    (r"^speech_encoder\.inner_layer_norm", f"{_W2V}.encoder.layer_norm"),
]

_ADAPTOR: list[Rule] = [
    (r"^speech_encoder\.proj1", "speech_encoder.adaptor.proj.0"),
    (r"^speech_encoder\.proj2", "speech_encoder.adaptor.proj.2"),
    (r"^speech_encoder\.layer_norm", "speech_encoder.adaptor.out_ln"),
    (r"\.adaptor_layers\.", ".adaptor.layers."),
    (r"\.residual_conv", ".residual_pool.1"),
    (r"\.self_attn_conv", ".attn_pool.1"),
]

TRANSFORMER_LAYER: list[Rule] = [
    (r"_attn\.output_proj", "_attn.out_proj"),
    (r"\.encoder_decoder_attn", ".encoder_attn"),
    (r"\.ffn\.inner_proj", ".fc1"),
    (r"\.ffn\.output_proj", ".fc2"),
    (r"\.ffn_layer_norm", ".final_layer_norm"),
]

_NAR_DECODER: list[Rule] = [
    (r"_frontend\.embed_char", ".embed_tokens_text"),
    (r"_frontend\.variance_adaptor", ".var_adaptor"),
    (r"_frontend\.pos_emb_alpha_char", ".char_upsampler.pos_emb_alpha"),
    (r"_frontend\.pos_emb_alpha", ".dec_pos_emb_alpha"),
    (r"^(t2u_model\.decoder\.layers\.\d+)\.self_attn_layer_norm", r"\g<0>", r"\1.layer_norm"),
    (r"\.conv1d\.conv1", ".ffn.ffn.0"),
    (r"\.conv1d\.conv2", ".ffn.ffn.2"),
    (r"\.conv1d_layer_norm", ".ffn.layer_norm"),
]

_OUTPUTS: list[Rule] = [
    (r"^final_proj", "text_decoder.output_projection"),
    (r"^t2u_model\.final_proj", "t2u_model.decoder.output_projection"),
]

_DROP = [
    r"\w+\.version",
    r"\w+\.embed_positions\._float_tensor",
    # Copies of `output_projection`, which replaces them in fairseq2's loader too.
    r"(text_encoder|encoder|(\w+_)?decoder)\.embed_tokens(_unit)?\.weight",
    # Used in training only.
    r"\w+\.w2v_encoder\.w2v_model\.mask_emb",
    r"decoder_target_letter_decoder\.proj\.(weight|bias)",
    r"decoder\.alignment_encoder\..*",
    r"decoder\.char_upsampler\.(embed_positions\._float_tensor|embed_tokens_char\.weight)",
]

CHARACTERS = "t2u_model.decoder_frontend.embed_char.weight"

# fairseq has BOS, PAD, EOS, UNK where fairseq2 has PAD, UNK, BOS, EOS.
_SPECIAL_ROWS = [1, 3, 0, 2]
# A bug in fairseq gave NLLB-100's table one row too many.
_NLLB_100_ROWS = 256103


def rules_for(declared: Model) -> KeyRules:
    """Returns fairseq's key rules, whose top-level names depend on the model's parts."""
    parts = declared.root.children
    if "speech_encoder" not in parts:
        prefixes = {"text_encoder": "encoder", "text_decoder": "decoder"}
    elif "t2u_model" in parts:
        prefixes = {
            "speech_encoder": "encoder",
            "text_decoder": "target_letter_decoder",
            r"t2u_model\.encoder": "synthesizer_encoder",
            r"t2u_model\.decoder": "decoder",
        }
    elif "text_encoder" in parts:
        prefixes = {"text_decoder": "shared_decoder"}
    else:
        prefixes = {"speech_encoder": "encoder", "text_decoder": "decoder"}
    top_level = [(rf"^{ours}\.", f"{theirs}.") for ours, theirs in prefixes.items()]
    rename = [*_CONFORMER, *_ADAPTOR, *TRANSFORMER_LAYER, *_NAR_DECODER, *_OUTPUTS, *top_level]
    if not declared.hparams.get("multilingual", True):
        return KeyRules([(r"_frontend\.embed", ".embed_tokens"), *rename], _DROP)
    return KeyRules(rename, _DROP, {"final_proj.weight": _to_fairseq2_ids})


def to_character_ids(table: Tensor, pieces: Sequence[str]) -> Tensor:
    """Returns v2's table of characters with its rows in the order of the tokenizer's `pieces`.

    That is fairseq2's order. fairseq sorted the characters.
    """
    character_ids = range(len(_SPECIAL_ROWS), len(pieces))
    sorted_ids = sorted(character_ids, key=lambda index: pieces[index])
    order = np.arange(table.num_rows)
    order[sorted_ids] = character_ids
    return replace(table, read=lambda start, stop: table.read(0, table.num_rows)[order[start:stop]])


def _to_fairseq2_ids(table: Tensor) -> Tensor:
    """Returns the table with the rows of its special tokens in fairseq2's order."""
    if len(table.shape) != 2 or table.num_rows < len(_SPECIAL_ROWS):
        return table

    def read(start: int, stop: int) -> Bytes:
        rows = table.read(start, stop)
        if moved := _SPECIAL_ROWS[start:stop]:
            rows = rows.copy()
            rows[: len(moved)] = table.read(0, len(_SPECIAL_ROWS))[moved]
        return rows

    num_rows = table.num_rows
    if num_rows == _NLLB_100_ROWS:
        num_rows -= 1
    return replace(table, shape=(num_rows, table.row_size), read=read)
