"""UnitY (SeamlessM4T): a speech encoder, an NLLB text model, and a text-to-unit model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures import layers, nllb, speech_layers, t2u
from unity_ggml.formats.architectures.config import NormOrder, fixed, option, size, to_hparams
from unity_ggml.formats.architectures.nllb import NllbConfig, VocabularyInfo
from unity_ggml.formats.architectures.t2u import NarDecoderConfig, NarFrontendConfig, T2UConfig
from unity_ggml.formats.architectures.traits import Traits
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

NAME = "unity"
TRAITS = Traits(takes_vocoder=True, runs_in=("unity.cpp",))
TIES = nllb.TIES | {"t2u_model.decoder_frontend.embed.weight": "t2u_model.final_proj.weight"}


@dataclass(frozen=True)
class ShawConfig:
    max_left_rel_pos: int = 64
    max_right_rel_pos: int | None = 8
    use_rel_pos_values: bool = fixed(False)


@dataclass(frozen=True)
class SpeechEncoderConfig:
    """fairseq2's `Wav2Vec2EncoderConfig`."""

    model_dim: int = size(1024)
    max_seq_len: int = size(4096)
    feature_dim: int = size(160)
    use_fbank: bool = fixed(True)
    first_pass_dropout_p: float = 0.0
    layer_norm_features: bool = fixed(False)
    feature_extractor_layer_descs: tuple[()] = fixed((), hparam=False)
    feature_extractor_bias: bool = False
    feature_extractor_layer_norm_convs: bool = False
    feature_grad_scale: float = 0.0
    num_fbank_channels: int = size(80)
    fbank_stride: int = size(2)
    sample_fbank_every_k: int = fixed(1)
    pos_encoder_type: str = option("relative")
    pos_encoder_depth: int = 0
    pos_conv_kernel_size: int = 0
    num_pos_conv_groups: int = 0
    use_conformer: bool = fixed(True)
    num_encoder_layers: int = size(12)
    num_encoder_attn_heads: int = size(16)
    ffn_inner_dim: int = size(4096)
    dropout_p: float = 0.0
    attn_dropout_p: float = 0.0
    layer_drop_p: float = 0.0
    norm_order: NormOrder = fixed(NormOrder.POST)
    depthwise_conv_kernel_size: int = size(31)
    shaw_rel_pos_sdpa_config: ShawConfig | None = None
    pad_last_frame: bool = option(False)
    activation: str = option("silu")
    outer_eps: float = option(layers.EPS)
    """The epsilon of the layer norms before and after the conformer blocks."""
    chunk_size: int | None = option(None)
    """If set, a position sees its own chunk and earlier ones, at most `left_chunks` of them."""
    left_chunks: int | None = option(None)


@dataclass(frozen=True)
class UnitYConfig:
    """seamless_communication's config. The defaults are those of the medium model."""

    model_dim: int = size(1024)
    w2v2_encoder_config: SpeechEncoderConfig = SpeechEncoderConfig()
    mt_model_config: NllbConfig = NllbConfig()
    t2u_config: T2UConfig | None = T2UConfig()
    prosody_encoder_config: None = fixed(None)
    use_text_encoder: bool = True
    use_text_decoder: bool = fixed(True)
    use_conformer_adaptor: bool = fixed(False)
    use_gelu: bool = False
    num_adaptor_layers: int = size(1)
    adaptor_kernel_size: int = size(8)
    adaptor_stride: int = size(8)
    adaptor_layer_norm: bool = True
    adaptor_dropout_p: float = 0.1
    use_speech_encoder: bool = option(True)
    adaptor_padding: int | None = option(None)
    """None means half the kernel's size."""
    adaptor_expansion_dim: int | None = option(None)
    """None means four times `model_dim`."""


def _on_device(model_dim: int) -> UnitYConfig:
    return UnitYConfig(
        model_dim,
        SpeechEncoderConfig(
            model_dim,
            feature_dim=320,
            fbank_stride=4,
            num_encoder_layers=6,
            ffn_inner_dim=4 * model_dim,
        ),
        NllbConfig(
            model_dim,
            vocab_info=VocabularyInfo(20010, 3, 0, 2, 1),
            num_encoder_layers=1,
            num_decoder_layers=3,
            ffn_inner_dim=8 * model_dim,
        ),
        T2UConfig(
            model_dim,
            target_vocab_info=VocabularyInfo(10082, 0, 0, 0, 0),
            num_encoder_layers=1,
            num_decoder_layers=1,
            ffn_inner_dim=8 * model_dim,
            char_pad_idx=0,
        ),
    )


_LARGE_TEXT = replace(nllb.DENSE_1B, vocab_info=VocabularyInfo(256102))
PRESETS = {
    "medium": UnitYConfig(),
    "base": UnitYConfig(
        w2v2_encoder_config=SpeechEncoderConfig(num_encoder_layers=24),
        mt_model_config=_LARGE_TEXT,
        t2u_config=T2UConfig(num_encoder_layers=6, num_decoder_layers=6),
    ),
    "base_v2": UnitYConfig(
        w2v2_encoder_config=SpeechEncoderConfig(
            num_encoder_layers=24,
            pos_encoder_type="shaw_relative",
            shaw_rel_pos_sdpa_config=ShawConfig(),
        ),
        mt_model_config=replace(_LARGE_TEXT, max_seq_len=4096),
        t2u_config=T2UConfig(
            unit_max_seq_len=4096,
            num_encoder_layers=6,
            num_decoder_layers=6,
            nar_decoder_frontend_config=NarFrontendConfig(),
            nar_decoder_config=NarDecoderConfig(),
            dropout_p=0.0,
        ),
    ),
    "seamless_micro": _on_device(512),
    "seamless_nano": _on_device(256),
}


def declare(c: UnitYConfig) -> Model:
    speech = c.w2v2_encoder_config
    if not c.model_dim == speech.model_dim == c.mt_model_config.model_dim:
        raise UnityError("model_dim must be the same for the model and its speech and text parts")
    parts = {}
    if c.use_speech_encoder:
        parts["speech_encoder_frontend"] = speech_frontend(speech)
        parts["speech_encoder"] = _speech_encoder(c)
    parts |= nllb.text_layers(
        replace(c.mt_model_config, activation="gelu") if c.use_gelu else c.mt_model_config
    )
    if not c.use_text_encoder:
        del parts["text_encoder_frontend"], parts["text_encoder"]
    if c.t2u_config:
        parts["t2u_model"] = t2u.declare(c.t2u_config)
    root = Layer(GROUP, {"model_dim": c.model_dim, "input_modality": "speech"}, parts)
    specs = root.tensor_specs()
    ties = {alias: owner for alias, owner in TIES.items() if alias in specs}
    ties |= t2u.position_ties(specs)
    return Model(NAME, to_hparams(c) | {"multilingual": True}, root, ties=ties)


def speech_frontend(c: SpeechEncoderConfig) -> Layer:
    if c.feature_dim != c.num_fbank_channels * c.fbank_stride:
        raise UnityError("feature_dim must be num_fbank_channels times fbank_stride")
    return speech_layers.fbank_frontend(
        c.model_dim,
        c.num_fbank_channels,
        c.fbank_stride,
        pad_last_frame=c.pad_last_frame,
        eps=c.outer_eps,
    )


def conformer_stack(c: SpeechEncoderConfig) -> Layer:
    return layers.stack(_conformer_block(c), c.num_encoder_layers, NormOrder.POST, c.layer_drop_p)


def _conformer_block(c: SpeechEncoderConfig) -> Layer:
    dim, heads = c.model_dim, c.num_encoder_attn_heads
    activation = layers.activation_kind(c.activation)
    shaw = c.shaw_rel_pos_sdpa_config or ShawConfig()
    if c.pos_encoder_type == "shaw_relative":
        right = shaw.max_left_rel_pos if shaw.max_right_rel_pos is None else shaw.max_right_rel_pos
        sdpa = speech_layers.shaw_sdpa(dim, heads, shaw.max_left_rel_pos, right)
    elif c.pos_encoder_type == "relative":
        sdpa = speech_layers.relative_sdpa(dim, heads, c.max_seq_len, c.attn_dropout_p)
    else:
        raise UnityError(
            f"pos_encoder_type = {c.pos_encoder_type!r} is not supported;"
            " it must be 'relative' or 'shaw_relative'"
        )
    chunks = {"chunk_size": c.chunk_size, "left_chunks": c.left_chunks} if c.chunk_size else {}
    options: dict[str, Any] = {key: value for key, value in chunks.items() if value is not None}
    return speech_layers.conformer_block(
        layers.feed_forward(dim, c.ffn_inner_dim, activation),
        layers.attention(dim, heads, sdpa, **options),
        speech_layers.conformer_convolution(
            dim,
            c.depthwise_conv_kernel_size,
            activation,
            causal=c.pos_encoder_type == "shaw_relative",
        ),
        c.dropout_p,
    )


def _speech_encoder(c: UnitYConfig) -> Layer:
    dim, speech = c.model_dim, c.w2v2_encoder_config
    options: dict[str, Any] = {"reads_padding": True} if speech.pad_last_frame else {}
    pool = speech_layers.conv1d(
        dim,
        2 * dim,
        c.adaptor_kernel_size,
        stride=c.adaptor_stride,
        padding=c.adaptor_kernel_size // 2 if c.adaptor_padding is None else c.adaptor_padding,
        bias=True,
        **options,
    )
    ffn = layers.feed_forward(dim, speech.ffn_inner_dim, "GELU" if c.use_gelu else "ReLU")
    adaptor_layer = speech_layers.adaptor_layer(
        ffn, speech.num_encoder_attn_heads, pool, c.adaptor_dropout_p
    )
    expansion_dim = c.adaptor_expansion_dim or 4 * dim
    return layers.module(
        "SpeechEncoder",
        {"model_dim": dim},
        inner=conformer_stack(speech),
        inner_layer_norm=layers.layer_norm(dim, speech.outer_eps) if c.adaptor_layer_norm else None,
        proj1=layers.linear(dim, expansion_dim),
        activation=layers.activation("ReLU"),
        proj2=layers.linear(expansion_dim, dim),
        adaptor_layers=layers.layer_list([adaptor_layer] * c.num_adaptor_layers),
        layer_norm=layers.layer_norm(dim),
    )
