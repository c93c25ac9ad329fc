"""Declarations of the speech encoder's layers, in the manner of `layers.py`."""

from __future__ import annotations

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures.layers import (
    EPS,
    activation,
    attention,
    dropout,
    layer_norm,
    linear,
    module,
    plain_sdpa,
    sublayers,
)
from unity_ggml.formats.layer import GROUP, Layer, Value

GLU = module(GROUP, {"dim": 1})


def conv1d(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 1,
    *,
    stride: int = 1,
    padding: int | str = 0,
    groups: int = 1,
    bias: bool = False,
    **options: Value,
) -> Layer:
    return module(
        "Conv1d",
        {
            "in_channels": in_channels,
            "out_channels": out_channels,
            "kernel_size": kernel_size,
            "stride": stride,
            "padding": padding,
            "dilation": 1,
            "transposed": False,
            "output_padding": 0,
            "groups": groups,
            "padding_mode": "zeros",
        },
        {"bias": bias, **options},
    )


def batch_norm(dim: int) -> Layer:
    return module(
        "BatchNorm1d",
        {
            "num_features": dim,
            "eps": EPS,
            "momentum": 0.1,
            "affine": True,
            "track_running_stats": True,
        },
    )


def fbank_frontend(
    model_dim: int, num_channels: int, stride: int, *, pad_last_frame: bool, eps: float = EPS
) -> Layer:
    feature_dim = num_channels * stride
    return module(
        "Wav2Vec2Frontend",
        {"model_dim": model_dim, "feature_dim": feature_dim},
        feature_extractor=module(
            "Wav2Vec2FbankFeatureExtractor",
            {
                "feature_dim": feature_dim,
                "num_fbank_channels": num_channels,
                "stride": stride,
                "sample_every_k": 1,
            },
            {"pad_last_frame": pad_last_frame},
        ),
        post_extract_layer_norm=layer_norm(feature_dim, eps),
        model_dim_proj=linear(feature_dim, model_dim, reads_features=True),
    )


def relative_sdpa(model_dim: int, num_heads: int, max_seq_len: int, dropout_p: float) -> Layer:
    """Returns attention with Transformer-XL's relative positions."""
    return module(
        "RelativePositionSDPA",
        {"model_dim": model_dim, "num_heads": num_heads},
        pos_encoding=module(
            "RelativePositionalEncoding", {"encoding_dim": model_dim, "max_seq_len": max_seq_len}
        ),
        r_proj=linear(model_dim, model_dim, bias=False),
        inner_sdpa=plain_sdpa(dropout_p),
    )


def shaw_sdpa(model_dim: int, num_heads: int, max_left: int, max_right: int) -> Layer:
    """Returns attention with Shaw's relative positions: a learned key for each clipped distance."""
    return module(
        "ShawRelativePositionSDPA",
        {
            "model_dim": model_dim,
            "num_heads": num_heads,
            "max_left_rel_pos": max_left,
            "max_right_rel_pos": max_right,
        },
        rel_k_embed=module(
            "RelativeKeyEmbedding",
            {"num_embeddings": max_left + 1 + max_right, "embedding_dim": model_dim // num_heads},
        ),
    )


def conformer_convolution(
    model_dim: int, kernel_size: int, activation_kind: str, *, causal: bool, eps: float = EPS
) -> Layer:
    """Returns a conformer's convolution, with a layer norm if causal and else a batch norm."""
    if kernel_size % 2 == 0:
        raise UnityError(f"the depthwise convolution's kernel size must be odd, not {kernel_size}")
    return module(
        "ConformerConvolution",
        {"model_dim": model_dim, "causal_depthwise_conv": causal},
        pointwise_conv1=conv1d(model_dim, 2 * model_dim),
        pointwise_conv1_activation=GLU,
        depthwise_conv=conv1d(
            model_dim, model_dim, kernel_size, padding=0 if causal else "same", groups=model_dim
        ),
        batch_norm=None if causal else batch_norm(model_dim),
        layer_norm=layer_norm(model_dim, eps) if causal else None,
        depthwise_activation=activation(activation_kind),
        pointwise_conv2=conv1d(model_dim, model_dim),
    )


def conformer_block(
    ffn: Layer, self_attn: Layer, conv: Layer, dropout_p: float = 0.0, eps: float = EPS
) -> Layer:
    model_dim = int(ffn.config["model_dim"])
    named = {"ffn1": ffn, "self_attn": self_attn, "conv": conv, "ffn2": ffn}
    children = sublayers(named, layer_norm(model_dim, eps), dropout_p)
    children["layer_norm"] = layer_norm(model_dim, eps)
    return module("ConformerBlock", {"model_dim": model_dim}, None, **children)


def adaptor_layer(ffn: Layer, num_heads: int, pool: Layer, dropout_p: float) -> Layer:
    """Returns a layer of the adaptor. `pool` is the convolution that shortens the sequence."""
    model_dim = int(ffn.config["model_dim"])
    kernel_size, stride = pool.config["kernel_size"], pool.config["stride"]
    return module(
        "UnitYTransformerAdaptorLayer",
        {"model_dim": model_dim, "kernel_size": kernel_size, "stride": stride},
        residual_layer_norm=layer_norm(model_dim),
        residual_conv=pool,
        residual_activation=GLU,
        self_attn_layer_norm=layer_norm(model_dim),
        self_attn_conv=pool,
        self_attn_activation=GLU,
        self_attn=attention(model_dim, num_heads, plain_sdpa(dropout_p)),
        self_attn_dropout=dropout(dropout_p),
        ffn_layer_norm=layer_norm(model_dim),
        ffn=ffn,
        ffn_dropout=dropout(dropout_p),
    )
