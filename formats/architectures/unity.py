"""UnitY (SeamlessM4T v1): a speech encoder, an NLLB text model, and a text-to-unit model."""

from __future__ import annotations

from dataclasses import dataclass, replace

from unity_ggml.formats.architectures import layers, nllb, speech_layers
from unity_ggml.formats.architectures.config import NormOrder, fixed, option, size, to_hparams
from unity_ggml.formats.architectures.nllb import NllbConfig, VocabularyInfo
from unity_ggml.formats.errors import UnityError
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

TIES = nllb.TIES | {"t2u_model.decoder_frontend.embed.weight": "t2u_model.final_proj.weight"}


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
    pos_encoder_type: str = fixed("relative", hparam=False)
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
    pad_last_frame: bool = option(False)


@dataclass(frozen=True)
class T2UConfig:
    """The text-to-unit model, which is carried along but not run."""

    model_dim: int = size(1024)
    unit_max_seq_len: int = size(2048)
    target_vocab_info: VocabularyInfo = VocabularyInfo(10082, 3, 0, 2, 1)
    num_encoder_layers: int = 4
    num_decoder_layers: int = size(4)
    nar_decoder_frontend_config: None = fixed(None)
    nar_decoder_config: None = fixed(None)
    num_encoder_attn_heads: int = size(16)
    num_decoder_attn_heads: int = size(16)
    ffn_inner_dim: int = size(8192)
    dropout_p: float = 0.1
    use_gelu: bool = False
    char_pad_idx: int = 1
    use_prosody_proj: bool = fixed(False)
    prosody_encoder_dim: int = 0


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


PRESETS = {
    "medium": UnitYConfig(),
    "base": UnitYConfig(
        w2v2_encoder_config=SpeechEncoderConfig(num_encoder_layers=24),
        mt_model_config=replace(nllb.DENSE_1B, vocab_info=VocabularyInfo(256102)),
        t2u_config=T2UConfig(num_encoder_layers=6, num_decoder_layers=6),
    ),
    "seamless_micro": _on_device(512),
    "seamless_nano": _on_device(256),
}


def declare(c: UnitYConfig) -> Model:
    speech = c.w2v2_encoder_config
    if not c.model_dim == speech.model_dim == c.mt_model_config.model_dim:
        raise UnityError("model_dim must be the same for the model and its speech and text parts")
    if speech.feature_dim != speech.num_fbank_channels * speech.fbank_stride:
        raise UnityError("feature_dim must be num_fbank_channels times fbank_stride")
    activation = "GELU" if c.use_gelu else "ReLU"
    text = nllb.text_layers(c.mt_model_config, activation)
    if not c.use_text_encoder:
        del text["text_encoder_frontend"], text["text_encoder"]
    root = layers.module(
        GROUP,
        {"model_dim": c.model_dim, "input_modality": "speech"},
        None,
        speech_encoder_frontend=speech_layers.fbank_frontend(
            c.model_dim,
            speech.num_fbank_channels,
            speech.fbank_stride,
            pad_last_frame=speech.pad_last_frame,
        ),
        speech_encoder=_speech_encoder(c, activation),
        **text,
        t2u_model=_t2u_model(c.t2u_config) if c.t2u_config else None,
    )
    specs = root.tensor_specs()
    ties = {alias: owner for alias, owner in TIES.items() if alias in specs}
    return Model("unity", to_hparams(c) | {"multilingual": True}, root, ties=ties)


def _speech_encoder(c: UnitYConfig, adaptor_activation: str) -> Layer:
    dim, speech = c.model_dim, c.w2v2_encoder_config
    heads = speech.num_encoder_attn_heads
    sdpa = speech_layers.relative_sdpa(dim, heads, speech.max_seq_len, speech.attn_dropout_p)
    block = speech_layers.conformer_block(
        layers.feed_forward(dim, speech.ffn_inner_dim, "SiLU"),
        layers.attention(dim, heads, sdpa),
        speech_layers.conformer_convolution(
            dim, speech.depthwise_conv_kernel_size, "SiLU", causal=False
        ),
        speech.dropout_p,
    )
    adaptor_layer = speech_layers.adaptor_layer(
        layers.feed_forward(dim, speech.ffn_inner_dim, adaptor_activation),
        heads,
        c.adaptor_kernel_size,
        c.adaptor_stride,
        c.adaptor_dropout_p,
    )
    return layers.module(
        "SpeechEncoder",
        {"model_dim": dim},
        inner=layers.stack(block, speech.num_encoder_layers, NormOrder.POST, speech.layer_drop_p),
        inner_layer_norm=layers.layer_norm(dim) if c.adaptor_layer_norm else None,
        proj1=layers.linear(dim, 4 * dim),
        activation=layers.activation("ReLU"),
        proj2=layers.linear(4 * dim, dim),
        adaptor_layers=layers.layer_list([adaptor_layer] * c.num_adaptor_layers),
        layer_norm=layers.layer_norm(dim),
    )


def _t2u_model(c: T2UConfig) -> Layer:
    vocab = c.target_vocab_info
    text = nllb.text_layers(
        NllbConfig(
            c.model_dim,
            c.unit_max_seq_len,
            vocab,
            c.num_encoder_layers,
            c.num_decoder_layers,
            c.num_encoder_attn_heads,
            c.num_decoder_attn_heads,
            c.ffn_inner_dim,
            c.dropout_p,
            first_position=0 if vocab.pad_idx is None else vocab.pad_idx + 1,
        )
    )
    return layers.module(
        GROUP,
        {"model_dim": c.model_dim},
        {"carried": True},
        encoder=text["text_encoder"] if c.num_encoder_layers else None,
        decoder_frontend=text["text_decoder_frontend"],
        decoder=text["text_decoder"],
        final_proj=text["final_proj"],
    )
