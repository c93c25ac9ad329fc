"""Reads a live fairseq2 or PyTorch module, by the names of its classes and attributes."""

from __future__ import annotations

import logging
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unity_ggml.converter.hub import cards
from unity_ggml.converter.keys import KeyRules, match
from unity_ggml.converter.licenses import relicensed
from unity_ggml.converter.meta import with_card_tables, with_card_vocabulary
from unity_ggml.converter.readers.wrappers import (
    refuse_unmerged_adapter,
    unwrap_module,
    unwrapped_state,
)
from unity_ggml.converter.source import Source
from unity_ggml.formats import Layer, Model, Tensor, UnityError, Value
from unity_ggml.formats.architectures import t2u
from unity_ggml.formats.architectures.unity import TIES
from unity_ggml.formats.layer import GROUP, join
from unity_ggml.formats.speech import T2U
from unity_ggml.formats.tensor import Floats, count_rows

if TYPE_CHECKING:
    from torch.nn import Module

log = logging.getLogger(__name__)

_BLOCK = "self_attn self_attn_layer_norm ffn ffn_layer_norm"
# For each class: our kind, and the inner layers that the runtime would run.
_CLASSES = {
    "Linear": ("Linear", ""),
    "TiedProjection": ("Linear", ""),
    "LayerNorm": ("LayerNorm", ""),
    "StandardLayerNorm": ("LayerNorm", ""),
    "BatchNorm1d": ("BatchNorm1d", ""),
    "Conv1d": ("Conv1d", ""),
    "ReLU": ("ReLU", ""),
    "GELU": ("GELU", ""),
    "SiLU": ("SiLU", ""),
    "Embedding": ("Embedding", ""),
    "StandardEmbedding": ("Embedding", ""),
    "SinusoidalPositionEncoder": ("SinusoidalPositionEncoder", ""),
    "LearnedPositionEncoder": ("LearnedPositionEncoder", ""),
    "RelativePositionalEncoding": ("RelativePositionalEncoding", ""),
    "TransformerEmbeddingFrontend": (
        "TransformerEmbeddingFrontend",
        "embed pos_encoder layer_norm",
    ),
    "StandardFeedForwardNetwork": (
        "StandardFeedForwardNetwork",
        "inner_proj inner_activation output_proj",
    ),
    "StandardMultiheadAttention": ("MultiheadAttention", "q_proj k_proj v_proj sdpa output_proj"),
    "RelativePositionSDPA": ("RelativePositionSDPA", "pos_encoding r_proj"),
    "ShawRelativePositionSDPA": ("ShawRelativePositionSDPA", "rel_k_embed"),
    "StandardTransformerEncoderLayer": ("StandardTransformerEncoderLayer", _BLOCK),
    "StandardTransformerDecoderLayer": (
        "StandardTransformerDecoderLayer",
        f"{_BLOCK} encoder_decoder_attn encoder_decoder_attn_layer_norm",
    ),
    "StandardTransformerEncoder": ("StandardTransformerEncoder", "layers layer_norm"),
    "StandardTransformerDecoder": ("StandardTransformerDecoder", "layers layer_norm"),
    "Wav2Vec2FbankFeatureExtractor": ("Wav2Vec2FbankFeatureExtractor", ""),
    "Wav2Vec2Frontend": (
        "Wav2Vec2Frontend",
        "feature_extractor post_extract_layer_norm model_dim_proj",
    ),
    "ConformerConvolution": (
        "ConformerConvolution",
        "pointwise_conv1 depthwise_conv batch_norm layer_norm depthwise_activation pointwise_conv2",
    ),
    "ConformerBlock": (
        "ConformerBlock",
        "ffn1 ffn1_layer_norm self_attn self_attn_layer_norm conv conv_layer_norm"
        " ffn2 ffn2_layer_norm layer_norm",
    ),
    "UnitYTransformerAdaptorLayer": (
        "UnitYTransformerAdaptorLayer",
        f"{_BLOCK} residual_layer_norm residual_conv self_attn_conv",
    ),
    "UnitYEncoderAdaptor": (
        "SpeechEncoder",
        "inner inner_layer_norm proj1 activation proj2 adaptor_layers layer_norm",
    ),
    "NARDecoderFrontend": (
        "NARDecoderFrontend",
        "embed embed_char unit_pos_encoder char_pos_encoder variance_adaptor",
    ),
    "VariancePredictor": ("VariancePredictor", "conv1 ln1 conv2 ln2 proj"),
    "FeedForwardTransformerLayer": (
        "FeedForwardTransformerLayer",
        "self_attn self_attn_layer_norm conv1d conv1d_layer_norm",
    ),
    "FeedForwardTransformer": ("FeedForwardTransformer", "layers layer_norm"),
}
# These change nothing at inference, or their parent's kind implies them.
_INERT = ("Dropout", "Identity", "GLU", "TorchSDPA", "NaiveSDPA", "HardUpsampling")
_FIXED = {
    "approximate": "none",
    "padding_mode": "zeros",
    "sample_every_k": 1,
    "max_norm": None,
    "attn_mask_factory": None,
    **dict.fromkeys(["prosody_proj", "pitch_predictor", "energy_predictor"]),
}
_TORCH_NAMES = {"in_features": "input_dim", "out_features": "output_dim"}
_TEXT_PARTS = ("encoder_frontend", "encoder", "decoder_frontend", "decoder")


def read_layer_config(module: Module) -> dict[str, Value]:
    """Returns the attributes of `module` and its inner modules, as a converted file has them."""
    module = unwrap_module(module)
    config = _attributes(module)
    for key, child in reversed(_children(module).items()):
        config |= {join(key, name): value for name, value in read_layer_config(child).items()}
    return config


def read_module(source: Source) -> Model:
    """Returns the source's live module as a `Model`, or raises if the runtime cannot run it."""
    module = source.module
    assert module is not None
    weights = unwrapped_state(module)
    refuse_unmerged_adapter(weights, f"this {source.location}")
    root = _layer(module, "", causal=False, is_run=True)
    specs = root.tensor_specs()
    if not specs:
        raise UnityError(f"this {source.location} has no weights to convert")
    ties = {alias: owner for alias, owner in TIES.items() if alias in specs and owner in specs}
    is_nllb = _class_name(module) == "TransformerModel"
    if is_nllb:
        architecture = "nllb"
    elif "speech_encoder" in root.children:
        architecture = "unity"
    else:
        architecture = "module"
    declared = Model(architecture, {}, root, ties=ties, name=source.location)
    if source.card:
        card = cards.load_card(source.card)
        hparams = cards.declare(card.config).hparams
        declared = relicensed(replace(declared, hparams=hparams, name=card.name), *card.licenses)
        declared = with_card_vocabulary(declared, source, card, Path(source.card))
    else:
        source.refuse("tokenizer", because="has no card to give its languages")

    state = {key: _tensor(key, value) for key, value in weights.items()}
    matched = match(declared, state, KeyRules([(r"^text_", "")] if is_nllb else []))
    model = source.checked(matched, source.location)
    if source.card:
        model = with_card_tables(model, card, Path(source.card).parent)
    return replace(model, hparams={**model.hparams, **source.hparams})


def _class_name(module: Module) -> str:
    """Returns the name of the class whose `forward` the module runs.

    A subclass that has its own `forward` is thus not mistaken for its parent.
    """
    if type(module).__name__ == "TransformerModel":
        return "TransformerModel"
    classes = type(module).__mro__
    return next(c.__name__ for c in classes if c.__name__ in _CLASSES or "forward" in vars(c))


def _children(module: Module) -> dict[str, Module]:
    """Returns the inner modules, even those that occur twice, which `named_children` omits."""
    renamed = _TEXT_PARTS if _class_name(module) == "TransformerModel" else ()
    return {
        f"text_{key}" if key in renamed else key: unwrap_module(child)
        for key, child in module._modules.items()
        if child is not None
    }


def _attributes(module: Module) -> dict[str, Value]:
    config: dict[str, Value] = {}
    for key, value in vars(module).items():
        if isinstance(value, tuple) and len(value) == 1:
            value = value[0]
        if isinstance(value, Enum):
            value = value.value
        if key[0] != "_" and key != "training" and type(value) in (bool, int, float, str):
            config[_TORCH_NAMES.get(key, key)] = value
    return config


def _layer(module: Any, name: str, *, causal: bool, is_run: bool) -> Layer:
    """Returns the layer that `module` is. With `is_run`, checks that the runtime can run it."""
    class_name, children = _class_name(module), _children(module)
    kind, runs = _CLASSES.get(class_name, (GROUP, ""))
    if is_run:
        _check(module, name, kind, runs.split())
    if name.endswith("rel_k_embed"):
        kind = "RelativeKeyEmbedding"
    if kind.startswith("StandardTransformer") and hasattr(module, "self_attn_mask_factory"):
        causal = module.self_attn_mask_factory is not None
    elif kind == "StandardTransformerDecoderLayer" and ".layers." not in f".{name}":
        causal = True
    inner = {
        key: (_unit_model if is_run and join(name, key) == T2U else _layer)(
            child, join(name, key), causal=causal and key != "encoder_decoder_attn", is_run=is_run
        )
        for key, child in children.items()
    }
    return Layer(kind, _attributes(module), inner, _options(module, name, kind, causal))


def _unit_model(module: Any, name: str, *, causal: bool, is_run: bool) -> Layer:
    """Does what `_layer` does, but carries a text-to-unit model that the runtime cannot run."""
    try:
        return _layer(module, name, causal=causal, is_run=is_run)
    except UnityError as problem:
        log.warning("%s is carried but not run: %s", name, problem)
        return replace(_layer(module, name, causal=False, is_run=False), options={"carried": True})


def _options(module: Any, name: str, kind: str, causal: bool) -> dict[str, Value]:
    match kind:
        case "Linear" if name.endswith("model_dim_proj"):
            return {"bias": module.bias is not None, "reads_features": True}
        case "Linear" | "Conv1d":
            return {"bias": module.bias is not None}
        case "LayerNorm" if module.bias is None:
            return {"bias": False}
        case "MultiheadAttention":
            return {"causal": causal}
        case "SinusoidalPositionEncoder":
            return {"first_position": module._sin_offset}
        case "Wav2Vec2FbankFeatureExtractor":
            return {"pad_last_frame": False}
        case _:
            return _unit_options(module) if name == T2U else {}


def _unit_options(module: Any) -> dict[str, Value]:
    """Returns a unit model's options. Meta's code gives them all the same control symbols."""
    children = _children(module)
    is_v2 = "decoder_frontend" in children and "embed_char" in _children(module.decoder_frontend)
    config = t2u.T2UConfig(
        num_encoder_layers=int("encoder" in children),
        nar_decoder_config=t2u.NarDecoderConfig() if is_v2 else None,
    )
    return t2u.run_options(config)


def _check(module: Any, name: str, kind: str, runs: list[str]) -> None:
    """Refuses whatever would make the runtime compute something else than the module does."""
    class_name, children = _class_name(module), _children(module)
    mask = getattr(module, "self_attn_mask_factory", None)
    problems = [
        f"its {key}" for key, value in _FIXED.items() if getattr(module, key, value) != value
    ]
    if mask is not None and (
        type(mask).__name__ != "CausalAttentionMaskFactory" or any(vars(mask).values())
    ):
        problems.append("its attention mask")
    if kind != GROUP:
        problems += [
            f"its {key}"
            for key, child in children.items()
            if key not in runs and _class_name(child) not in _INERT
        ]
    elif class_name not in _INERT and (not children or name.endswith("sdpa")):
        problems.append("this class")
    if kind == "LayerNorm" and (len(module.normalized_shape) != 1 or module.weight is None):
        problems.append("a norm of several axes or of no weight")
    if kind == "SinusoidalPositionEncoder" and not hasattr(module, "_sin_offset"):
        problems.append("the positions of a fairseq2 after 0.2; convert a checkpoint of it")
    if kind == "Conv1d" and module.groups not in (1, module.in_channels):
        problems.append("its groups")
    if problems:
        raise UnityError(
            f"{name or 'the module'} ({class_name}): the runtime cannot run {problems[0]}"
        )


def _tensor(key: str, value: Any) -> Tensor:
    if value.is_meta:
        raise UnityError(f"{key} is on the meta device, and has no values")
    if not value.is_floating_point():
        return Tensor.from_array(value.cpu().numpy().reshape(value.shape or 1))
    shape = tuple(value.shape)

    def rows(start: int, stop: int) -> Floats:
        chosen = value.reshape(count_rows(shape), -1)[start:stop]
        return np.ascontiguousarray(chosen.float().cpu().numpy())

    return Tensor.computed(shape, rows)
