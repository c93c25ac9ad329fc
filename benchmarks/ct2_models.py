"""Gives CTranslate2 the weights of one of our NLLB models, in its int8."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import TransformerSpec

from unity_ggml.formats import Model


def write_ct2_model(model: Model, folder: Path) -> None:
    def array(name: str) -> np.ndarray:
        return np.array(model.tensor(name).numpy())

    def fill_linear(spec: Any, *names: str) -> None:
        spec.weight = np.concatenate([array(f"{name}.weight") for name in names])
        spec.bias = np.concatenate([array(f"{name}.bias") for name in names])

    def fill_norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = array(f"{name}.weight"), array(f"{name}.bias")

    def fill_block(spec: Any, name: str, linears: list[Any], groups: str) -> None:
        fill_norm(spec.layer_norm, f"{name}_layer_norm")
        for linear, group in zip(linears, groups.split(), strict=True):
            fill_linear(linear, *(f"{name}.{key}_proj" for key in group.split(",")))

    h, table = model.hparams, array("final_proj.weight")
    sizes = h["num_encoder_layers"], h["num_decoder_layers"]
    spec = TransformerSpec.from_config(sizes, h["num_encoder_attn_heads"])
    spec.encoder.embeddings[0].weight = table
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = table
    for stack, name in (spec.encoder, "text_encoder"), (spec.decoder, "text_decoder"):
        stack.position_encodings.encodings = array(f"{name}_frontend.pos_encoder")
        fill_norm(stack.layer_norm, f"{name}.layer_norm")
        for index, layer in enumerate(stack.layer):
            prefix, attention, ffn = f"{name}.layers.{index}", layer.self_attention, layer.ffn
            fill_block(attention, f"{prefix}.self_attn", attention.linear, "q,k,v output")
            fill_block(ffn, f"{prefix}.ffn", [ffn.linear_0, ffn.linear_1], "inner output")
            if cross := getattr(layer, "attention", None):
                fill_block(cross, f"{prefix}.encoder_decoder_attn", cross.linear, "q k,v output")

    assert model.vocabulary
    spec.register_source_vocabulary(list(model.vocabulary.pieces))
    spec.register_target_vocabulary(list(model.vocabulary.pieces))
    spec.config.decoder_start_token = "</s>"
    spec.validate()
    spec.optimize("int8")
    folder.mkdir()
    spec.save(str(folder))
