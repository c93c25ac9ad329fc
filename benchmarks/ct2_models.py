"""CTranslate2's models, in its int8, and the settings that may be its best."""

from __future__ import annotations

import itertools
import shutil
from collections import ChainMap
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import TransformerSpec

from benchmarks.engines import CT2_WORKERS, THREADS
from benchmarks.measure import cpu_flags, is_intel
from benchmarks.workers import Setting
from unity_ggml.formats import Model


def ct2_settings() -> list[Setting]:
    choices = [[{CT2_WORKERS: "1"}, {CT2_WORKERS: str(THREADS)}]]
    if "avx512bw" in cpu_flags():  # Its own kernels use AVX-512 only when asked.
        choices.append([{}, {"CT2_FORCE_CPU_ISA": "AVX512"}])
    # It multiplies with packed MKL on Intel's CPUs, and with oneDNN elsewhere. On a Zen 5, MKL
    # takes ten times as long, so only Intel's get the choice.
    if is_intel():
        choices.append([{}, {"CT2_USE_MKL": "0"}])
    return [dict(ChainMap(*each)) for each in itertools.product(*choices)]


def convert_for_ct2(name: str, folder: Path, *tokenizer_files: str) -> Path:
    """Converts a model of the hub with CTranslate2's own converter."""
    converter = TransformersConverter(name, copy_files=list(tokenizer_files))
    return Path(converter.convert(str(folder / "ct2"), quantization="int8"))


def write_ct2_model(model: Model, folder: Path) -> Path:
    """Gives it the weights of one of our NLLB models, whose tokenizer is in `folder`."""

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
    output = folder / "ct2"
    output.mkdir()
    spec.save(str(output))
    shutil.copy(folder / "tokenizer.model", output)
    return output
