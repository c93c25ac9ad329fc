"""SeamlessM4T's vocoder: embeddings of units, languages and speakers, in front of a HiFi-GAN.

Its layers have transformers' names, which group the generator's layers as Meta's do not.
"""

from __future__ import annotations

from dataclasses import dataclass

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.architectures import layers, t2u, unity
from unity_ggml.formats.architectures.config import size
from unity_ggml.formats.layer import GROUP, Layer
from unity_ggml.formats.model import Model

_OUTER_KERNEL_SIZE = 7
_MAX_LIST_LENGTH = 12
# The runtime's limits on the width of a kernel, and on the samples of one frame.
_MAX_EXTENT = 1 << 12


@dataclass(frozen=True)
class VocoderDurationConfig:
    encoder_embed_dim: int = size(1280)
    var_pred_hidden_dim: int = size(1280)
    var_pred_kernel_size: int = size(3)
    var_pred_dropout: float = 0.5


@dataclass(frozen=True)
class VocoderConfig:
    """seamless_communication's config. The defaults are those of both published vocoders."""

    upsample_rates: tuple[int, ...] = (5, 4, 4, 2, 2)
    upsample_kernel_sizes: tuple[int, ...] = (11, 8, 8, 4, 4)
    upsample_initial_channel: int = size(512)
    resblock_kernel_sizes: tuple[int, ...] = (3, 7, 11)
    resblock_dilation_sizes: tuple[tuple[int, ...], ...] = ((1, 3, 5), (1, 3, 5), (1, 3, 5))
    model_in_dim: int = size(1792)
    num_embeddings: int = size(10000)
    embedding_dim: int = size(1280)
    dur_predictor_params: VocoderDurationConfig | None = VocoderDurationConfig()
    lang_embedding_dim: int = size(256)
    num_langs: int = size(36)
    spkr_embedding_dim: int = size(256)
    num_spkrs: int = size(200)
    leaky_relu_slope: float = 0.1


def declare(c: VocoderConfig) -> Model:
    """Returns a model whose only part is the vocoder."""
    _check(c)
    predictor = None
    if durations := c.dur_predictor_params:
        predictor = t2u.variance_predictor(
            c.embedding_dim, durations.var_pred_hidden_dim, durations.var_pred_kernel_size
        )
    vocoder = layers.module(
        GROUP,
        {},
        {"predicts_durations": predictor is not None},
        language_embedding=layers.embedding(c.num_langs, c.lang_embedding_dim),
        unit_embedding=layers.embedding(c.num_embeddings, c.embedding_dim),
        speaker_embedding=layers.embedding(c.num_spkrs, c.spkr_embedding_dim),
        dur_predictor=predictor,
        hifi_gan=_hifi_gan(c),
    )
    return Model(unity.NAME, {}, Layer(children={"vocoder": vocoder}))


def _check(c: VocoderConfig) -> None:
    for name in "upsample_rates", "upsample_kernel_sizes", "resblock_kernel_sizes":
        _check_sizes(name, getattr(c, name))
    for dilations in c.resblock_dilation_sizes:
        _check_sizes("each of resblock_dilation_sizes", dilations)
    if len(c.upsample_rates) != len(c.upsample_kernel_sizes):
        raise UnityError("upsample_kernel_sizes must have a size for each of upsample_rates")
    if len(c.resblock_kernel_sizes) != len(c.resblock_dilation_sizes):
        raise UnityError("resblock_dilation_sizes must have a list for each kernel size")
    if any(
        size < rate for size, rate in zip(c.upsample_kernel_sizes, c.upsample_rates, strict=True)
    ):
        raise UnityError("none of upsample_kernel_sizes may be less than its rate")
    if any(size % 2 == 0 for size in c.resblock_kernel_sizes):
        raise UnityError("resblock_kernel_sizes must be odd")
    if c.upsample_initial_channel >> len(c.upsample_rates) == 0:
        raise UnityError("upsample_initial_channel is too small to be halved for each rate")
    if c.model_in_dim != c.lang_embedding_dim + c.embedding_dim + c.spkr_embedding_dim:
        raise UnityError("model_in_dim must be the sum of the three embeddings' widths")
    if c.leaky_relu_slope > 1:
        raise UnityError(f"leaky_relu_slope must be at most 1, not {c.leaky_relu_slope}")


def _check_sizes(name: str, sizes: object) -> None:
    numbers = sizes if isinstance(sizes, tuple) and len(sizes) <= _MAX_LIST_LENGTH else ()
    if not numbers or not all(type(n) is int and 0 < n <= _MAX_EXTENT for n in numbers):
        raise UnityError(
            f"{name} must list 1 to {_MAX_LIST_LENGTH} numbers from 1 to {_MAX_EXTENT}"
        )


def _convolution(in_channels: int, out_channels: int, kernel_size: int, dilation: int = 1) -> Layer:
    config = {"in_channels": in_channels, "out_channels": out_channels, "kernel_size": kernel_size}
    return layers.module("DilatedConv1d", config | {"dilation": dilation})


def _upsampler(in_channels: int, kernel_size: int, rate: int) -> Layer:
    config = {"in_channels": in_channels, "out_channels": in_channels // 2}
    return layers.module("ConvTranspose1d", config | {"kernel_size": kernel_size, "stride": rate})


def _residual_block(dim: int, kernel_size: int, dilations: tuple[int, ...], slope: float) -> Layer:
    return layers.module(
        "HifiGanResidualBlock",
        {"model_dim": dim, "slope": slope},
        convs1=_listed([_convolution(dim, dim, kernel_size, each) for each in dilations]),
        convs2=_listed([_convolution(dim, dim, kernel_size)] * len(dilations)),
    )


def _hifi_gan(c: VocoderConfig) -> Layer:
    dim, upsamplers, blocks = c.upsample_initial_channel, [], []
    for kernel_size, rate in zip(c.upsample_kernel_sizes, c.upsample_rates, strict=True):
        upsamplers.append(_upsampler(dim, kernel_size, rate))
        dim //= 2
        shapes = zip(c.resblock_kernel_sizes, c.resblock_dilation_sizes, strict=True)
        for block_kernel_size, dilations in shapes:
            blocks.append(_residual_block(dim, block_kernel_size, dilations, c.leaky_relu_slope))
    return layers.module(
        "HifiGan",
        {"slope": c.leaky_relu_slope, "blocks_per_stage": len(c.resblock_kernel_sizes)},
        conv_pre=_convolution(c.model_in_dim, c.upsample_initial_channel, _OUTER_KERNEL_SIZE),
        upsampler=_listed(upsamplers),
        resblocks=_listed(blocks),
        conv_post=_convolution(dim, 1, _OUTER_KERNEL_SIZE),
    )


def _listed(items: list[Layer]) -> Layer:
    return Layer(children={str(index): item for index, item in enumerate(items)})
