"""Which other programs run a file, and how."""

from __future__ import annotations

from typing import Any

from unity_ggml.formats import GGML, GGUF, WHISPER_CPP, Model, ModelFile, TensorType
from unity_ggml.formats.architectures import traits_of
from unity_ggml.formats.gguf_layout import why_in_our_dialect
from unity_ggml.formats.protocol import LANGUAGE_MODEL
from unity_ggml.toolkit.release import whisper_cpp
from unity_ggml.toolkit.release.header import example_direction


def other_programs(opened: ModelFile, name: str, source: Model) -> dict[str, Any]:
    """Returns each program's command for the file `name` or, for transformers, its config."""
    model, found = opened.model, dict[str, Any]()
    programs = traits_of(model).runs_in
    if opened.container is WHISPER_CPP and "whisper.cpp" in programs:
        if model.tensor("final_proj.weight").type is not TensorType.F32:  # It aborts on those.
            found["whisper.cpp"] = whisper_cpp.command(source, name)
    elif opened.container is GGML:
        parts = {"speech_encoder", "text_encoder", "text_decoder"}
        is_whole = parts <= model.layers.keys() and not model.vocabularies[0].trimming
        if "unity.cpp" in programs and is_whole:
            found["unity.cpp"] = ["unity", "--model", name]
    elif opened.container is GGUF and "llama.cpp" in programs and not why_in_our_dialect(model):
        if model.protocol.role == LANGUAGE_MODEL:
            found["llama.cpp"] = ["llama-completion", "-m", name, "-p", "Once upon a time"]
        else:
            found["llama.cpp"] = ["llama-completion", "-m", name, "--temp", "0", "-p"]
            found["llama.cpp"].append(_t5_prompt(model))
            if (
                "transformers" in programs
                and len(opened.parts) == 1
                and _shares_position_biases(model)
            ):
                found["transformers"] = _t5_config(model)
    return found


def _t5_prompt(model: Model) -> str:
    """llama.cpp knows nothing of directions, so the task is part of the text."""
    direction = example_direction(model)
    if not direction:
        return "Good morning."
    is_english = direction.source.partition("_")[0] in ("", "en", "eng")
    return f"{direction.task} {'Good morning.' if is_english else 'YOUR TEXT'}"


def _shares_position_biases(model: Model) -> bool:
    """transformers' T5 has one for each stack, where UMT5 has one for each layer."""
    return sum("position_bias" in name for name in model.tensors) == 2


def _t5_config(model: Model) -> dict[str, Any]:
    """Without this, transformers takes any T5 for a gated one with two stacks of one depth."""
    sizes = (
        *("vocab_size", "d_model", "d_kv", "d_ff", "num_layers", "num_decoder_layers"),
        *("num_heads", "relative_attention_num_buckets", "layer_norm_epsilon"),
    )
    return {
        **{key: model.hparams[key] for key in sizes},
        "feed_forward_proj": "gated-gelu" if model.hparams["is_gated_act"] else "relu",
        "tie_word_embeddings": model.hparams["scale_decoder_outputs"],  # It decides the scale.
        "decoder_start_token_id": model.protocol.filled(model.protocol.target)[0],
        "eos_token_id": model.vocabularies[0].pieces.index("</s>"),
    }
