"""The speech encoder's layers."""

from __future__ import annotations

from collections.abc import Callable

from torch.nn import functional

from unity_ggml.toolkit.verify.reference.scope import Scope
from unity_ggml.toolkit.verify.reference.values import Array


def _stack_frames(m: Scope, frames: Array) -> Array:
    stride = m.settings["stride"]
    time = frames.shape[1] // stride
    return frames[:, : time * stride].reshape(len(frames), time, -1)


def _speech_frontend(m: Scope, frames: Array) -> Array:
    return m("model_dim_proj", m("post_extract_layer_norm", m("feature_extractor", frames)))


def _log_mel_frontend(m: Scope, frames: Array) -> Array:
    x = m("activation", m("conv1", frames))
    return m("pos_encoder", m("activation", m("conv2", x)))


def _conformer_convolution(m: Scope, x: Array) -> Array:
    x = functional.glu(m("pointwise_conv1", x))
    if m.settings["causal_depthwise_conv"]:
        x = functional.pad(x, (0, 0, m.inner("depthwise_conv").settings["kernel_size"] - 1, 0))
    x = m("batch_norm" if m.has("batch_norm") else "layer_norm", m("depthwise_conv", x))
    return m("pointwise_conv2", m("depthwise_activation", x))


def _conformer_block(m: Scope, x: Array) -> Array:
    for key, factor in ("ffn1", 0.5), ("self_attn", 1.0), ("conv", 1.0), ("ffn2", 0.5):
        x = x + factor * m(key, m(f"{key}_layer_norm", x))
    return m("layer_norm", x)


def _adaptor_layer(m: Scope, x: Array) -> Array:
    residual, pooled = (
        functional.glu(m(f"{key}_conv", m(f"{key}_layer_norm", x)))
        for key in ("residual", "self_attn")
    )
    x = residual + m("self_attn", pooled)
    return x + m("ffn", m("ffn_layer_norm", x))


def _speech_encoder(m: Scope, x: Array) -> Array:
    x = m("inner", x)
    if not m.has("adaptor_layers"):
        return x
    if m.has("inner_layer_norm"):
        x = m("inner_layer_norm", x)
    x = x + 0.5 * m("proj2", m("activation", m("proj1", x)))
    for key in m.each("adaptor_layers"):
        x = m(key, x)
    return m("layer_norm", x)


KINDS: dict[str, Callable[..., Array]] = {
    "ConformerBlock": _conformer_block,
    "ConformerConvolution": _conformer_convolution,
    "LogMelFrontend": _log_mel_frontend,
    "SpeechEncoder": _speech_encoder,
    "UnitYTransformerAdaptorLayer": _adaptor_layer,
    "Wav2Vec2FbankFeatureExtractor": _stack_frames,
    "Wav2Vec2Frontend": _speech_frontend,
}
