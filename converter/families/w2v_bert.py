"""w2v-BERT, a speech encoder."""

from __future__ import annotations

from collections.abc import Collection

from unity_ggml.converter.family import Family, Settings
from unity_ggml.converter.keys import KeyRules, Rule
from unity_ggml.formats.architectures import w2v_bert
from unity_ggml.formats.architectures.config import from_settings

CONFORMER_RULES: list[Rule] = [
    (r"^speech_encoder_frontend\.post_extract_", "speech_encoder.feature_projection."),
    (r"^speech_encoder_frontend\.model_dim_proj", "speech_encoder.feature_projection.projection"),
    (r"(\.inner\.layers\.\d+)\.layer_norm", r"\1.final_layer_norm"),
    (r"^speech_encoder\.inner\.", "speech_encoder.encoder."),
    (r"^(speech.*\.self_attn)\.([qkv])_proj", r"\1.linear_\2"),
    (r"^(speech.*\.self_attn)\.output_proj", r"\1.linear_out"),
    (r"^(speech.*)\.inner_proj", r"\1.intermediate_dense"),
    (r"^(speech.*)\.output_proj", r"\1.output_dense"),
    (r"\.sdpa\.rel_k_embed", ".distance_embedding"),
    (r"\.sdpa\.([uv])_bias", r".pos_bias_\1"),
    (r"\.sdpa\.r_proj", ".linear_pos"),
    (r"\.conv\.layer_norm", ".conv.depthwise_layer_norm"),
    (r"\.conv\.", ".conv_module."),
    (r"\.conv_layer_norm", ".conv_module.layer_norm"),
]
_HEADS = ("intermediate_ffn", "adapter")


def _config(settings: Settings, keys: Collection[str] = ()) -> w2v_bert.W2vBertConfig:
    # The layers that these two options add follow the encoder, and are left out with the head.
    encoder_only = {"add_adapter": False, "use_intermediate_ffn_before_adapter": False}
    return from_settings(w2v_bert.W2vBertConfig(), {**settings, **encoder_only})


FAMILY = Family(
    "w2v-BERT",
    ["wav2vec2-bert"],
    _config,
    w2v_bert.declare,
    KeyRules([*CONFORMER_RULES, (r"^speech_encoder\.", "")], ["masked_spec_embed"]),
    tables=(),
    input_table="",
    top_names=("feature_projection", "encoder", "masked_spec_embed", *_HEADS),
    heads=_HEADS,
    more_settings=["preprocessor_config.json"],
)
