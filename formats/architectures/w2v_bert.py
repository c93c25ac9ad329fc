"""w2v-BERT: SeamlessM4T's speech encoder, without the adaptor.

transformers has version 2.0, that of SeamlessM4T v2. fairseq2 has the first, that of v1.
"""

from __future__ import annotations

from dataclasses import dataclass

from unity_ggml.formats.architectures import layers, speech_layers, unity
from unity_ggml.formats.architectures.config import NormOrder, fixed, option, size, to_hparams
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

FAIRSEQ2_PRESETS = {
    "300m": unity.SpeechEncoderConfig(num_encoder_layers=12),
    "600m": unity.SpeechEncoderConfig(num_encoder_layers=24),
}


@dataclass(frozen=True)
class W2vBertConfig:
    """The fields of transformers' config and feature extractor that affect inference."""

    hidden_size: int = size(1024)
    num_hidden_layers: int = size(24)
    num_attention_heads: int = size(16)
    intermediate_size: int = size(4096)
    hidden_act: str = "swish"
    layer_norm_eps: float = 1e-5
    conv_depthwise_kernel_size: int = size(31)
    position_embeddings_type: str = fixed("relative_key")
    left_max_position_embeddings: int = 64
    right_max_position_embeddings: int = 8
    add_adapter: bool = fixed(False)
    use_intermediate_ffn_before_adapter: bool = fixed(False)
    sampling_rate: int = fixed(16000)
    num_mel_bins: int = size(80)
    stride: int = size(2)
    pad_last_frame: bool = option(True)


def declare(c: W2vBertConfig) -> Model:
    dim, heads, eps = c.hidden_size, c.num_attention_heads, c.layer_norm_eps
    activation = layers.activation_kind(c.hidden_act)
    sdpa = speech_layers.shaw_sdpa(
        dim, heads, c.left_max_position_embeddings, c.right_max_position_embeddings
    )
    block = speech_layers.conformer_block(
        layers.feed_forward(dim, c.intermediate_size, activation),
        layers.attention(dim, heads, sdpa),
        speech_layers.conformer_convolution(
            dim, c.conv_depthwise_kernel_size, activation, causal=True, eps=eps
        ),
        eps=eps,
    )
    frontend = speech_layers.fbank_frontend(
        dim, c.num_mel_bins, c.stride, pad_last_frame=c.pad_last_frame, eps=eps
    )
    return _model(c, frontend, layers.stack(block, c.num_hidden_layers, NormOrder.POST))


def declare_fairseq2(c: unity.SpeechEncoderConfig) -> Model:
    return _model(c, unity.speech_frontend(c), unity.conformer_stack(c))


def _model(config: object, frontend: Layer, stack: Layer) -> Model:
    size = {"model_dim": frontend.config["model_dim"]}
    encoder = layers.module("SpeechEncoder", size, inner=stack)
    root = layers.module(GROUP, size, speech_encoder_frontend=frontend, speech_encoder=encoder)
    return Model("w2vbert", to_hparams(config), root)
