"""T5's config and keys, as transformers spells them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from unity_ggml.converter.keys import KeyRules
from unity_ggml.formats import UnityError
from unity_ggml.formats.architectures.config import from_settings
from unity_ggml.formats.architectures.t5 import T5Config

_MT5 = {"vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6}

RULES = KeyRules(
    rename=[
        (r"^text_", ""),
        (r"_frontend\.embed\.", ".embed_tokens."),
        (r"^final_proj", "lm_head"),
        (r"coder\.layer_norm", "coder.final_layer_norm"),
        (r"\.layers\.", ".block."),
        (r"\.self_attn", ".layer.0.SelfAttention"),
        (r"\.encoder_decoder_attn", ".layer.1.EncDecAttention"),
        (r"^(encoder.*)\.ffn", r"\1.layer.1.DenseReluDense"),
        (r"^(decoder.*)\.ffn", r"\1.layer.2.DenseReluDense"),
        (r"(layer\.\d)\.\w+_layer_norm", r"\1.layer_norm"),
        (r"position_bias", "relative_attention_bias"),
        (r"\.([qkv])_proj", r".\1"),
        (r"Attention\.output_proj", "Attention.o"),
        (r"gate_proj", "wi_0"),
        (r"inner_proj", "wi", "wi_1"),
        (r"output_proj", "wo"),
    ],
    drop=[r"shared\.weight", r".*\.EncDecAttention\.relative_attention_bias\.weight"],
)


def is_encoder_alone(settings: Mapping[str, Any]) -> bool:
    """Returns whether the config is that of a class without a decoder, such as `T5EncoderModel`."""
    classes = str(settings.get("architectures"))
    has_such_class = "EncoderModel" in classes or "ForTokenClassification" in classes
    return has_such_class or settings.get("is_encoder_decoder") is False


def t5_config(settings: Mapping[str, Any], keys: Collection[str] = ()) -> T5Config:
    given = {key: value for key, value in settings.items() if value is not None}
    is_mt5 = given.get("model_type") == "mt5"
    if is_mt5:
        given = _MT5 | given

    projection = given.get("feed_forward_proj", "gated-gelu" if is_mt5 else "relu")
    if not isinstance(projection, str):
        raise UnityError(f"feed_forward_proj must be of type str, not {projection!r}")
    activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
    implied = {
        "num_decoder_layers": given.get("num_layers", T5Config.num_layers),
        "is_gated_act": projection.startswith("gated-"),
        "dense_act_fn": activation,
        # Before transformers 5 gave it a key of its own, this went with a tied output.
        "scale_decoder_outputs": not is_mt5 and given.get("tie_word_embeddings") is not False,
    }
    return from_settings(T5Config(), implied | given)
