"""UnitY's text-to-unit model, which turns the text decoder's output into units of sound.

Meta's code and transformers speak a little differently, and a file follows its source:

                                    Meta                            transformers
    The default speaker             The language's first            0
    v1's search for units           fairseq2's, with a beam of 5    Greedy
    v1's limit                      25 for each token, plus 50      `t2u_max_new_tokens`
    v1 reads the text's final EOS   No                              Yes
    v2 uses the vocoder's durations No                              Yes

Meta's `Translator` also trims the sound in proportion to the padding in a batch of units. We speak
one segment at a time, and trim nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from unity_ggml.formats.architectures import layers, nllb
from unity_ggml.formats.architectures.config import fixed, option, size
from unity_ggml.formats.architectures.nllb import NllbConfig, VocabularyInfo
from unity_ggml.formats.architectures.speech_layers import conv1d
from unity_ggml.formats.layer import GROUP, Layer, TensorSpec, Value

NUM_CONTROL_SYMBOLS = 4


@dataclass(frozen=True)
class DurationPredictorConfig:
    var_pred_hidden_dim: int = size(256)
    var_pred_kernel_size: int = size(3)
    var_pred_dropout: float = 0.5
    use_film: bool = fixed(False)
    film_cond_dim: int = 0
    input_dim: int | None = option(None)
    """None means `model_dim`."""


@dataclass(frozen=True)
class NarFrontendConfig:
    subword_to_unit_upsampling_type: str = fixed("hard")
    duration_predictor_config: DurationPredictorConfig = DurationPredictorConfig()
    pitch_predictor_config: None = fixed(None)
    energy_predictor_config: None = fixed(None)


@dataclass(frozen=True)
class NarDecoderConfig:
    model_name_or_card: str = option("")
    char_vocabulary_size: int = size(10943)
    char_max_seq_len: int = size(4096)
    conv1d_kernel_size: int = size(7)
    conv1d_inner_dim: int = size(1024)
    conv1d_dropout_p: float = 0.1
    use_film: bool = fixed(False)
    film_cond_dim: int = 0


@dataclass(frozen=True)
class T2UConfig:
    """The decoder is v1's or, given `nar_decoder_config`, v2's non-autoregressive one."""

    model_dim: int = size(1024)
    unit_max_seq_len: int = size(2048)
    target_vocab_info: VocabularyInfo = VocabularyInfo(10082, 3, 0, 2, 1)
    num_encoder_layers: int = 4
    num_decoder_layers: int = size(4)
    nar_decoder_frontend_config: NarFrontendConfig | None = None
    nar_decoder_config: NarDecoderConfig | None = None
    num_encoder_attn_heads: int = size(16)
    num_decoder_attn_heads: int = size(16)
    ffn_inner_dim: int = size(8192)
    dropout_p: float = 0.1
    use_gelu: bool = False
    char_pad_idx: int = 1
    use_prosody_proj: bool = fixed(False)
    prosody_encoder_dim: int = 0
    decoder_ffn_inner_dim: int | None = option(None)
    activation: str = option("relu")
    scale_embedding: bool = option(True)
    unit_offset: int = option(NUM_CONTROL_SYMBOLS)
    """The number to subtract from a token's id to get the vocoder's unit."""
    follows_transformers: bool = option(False)
    """Whether it is run as transformers runs it, and not as Meta's code does."""
    max_new_tokens: int = option(1024)
    """transformers' limit on v1's units. Meta's grows with the text."""


def run_options(c: T2UConfig) -> dict[str, Value]:
    """Returns the options that say how to run the layers, as transformers or Meta's code does."""
    vocab, is_v2 = c.target_vocab_info, c.nar_decoder_config is not None
    options: dict[str, Value] = {
        "has_encoder": c.num_encoder_layers > 0,
        "eos_idx": vocab.eos_idx or 0,
        "pad_idx": vocab.pad_idx or 0,
        "unit_offset": c.unit_offset,
        "reads_eos": c.follows_transformers and not is_v2,
    }
    if is_v2:
        return options | {"gives_durations": not c.follows_transformers}
    if c.follows_transformers:
        options["max_length"] = c.max_new_tokens
        return options | {"search_rule": "transformers", "beam_size": 1}
    return options | {"search_rule": "fairseq2", "beam_size": 5}


def position_ties(specs: Mapping[str, TensorSpec]) -> dict[str, str]:
    """Returns the tie between v2's positions of characters and of units, if they are as long."""
    alias = "t2u_model.decoder_frontend.char_pos_encoder"
    owner = "t2u_model.decoder_frontend.unit_pos_encoder"
    return {alias: owner} if alias in specs and specs[alias] == specs.get(owner) else {}


def declare(c: T2UConfig) -> Layer:
    vocab = c.target_vocab_info
    # In Meta's code, only v2's encoder heeds `use_gelu`.
    activation = "gelu" if c.use_gelu and c.nar_decoder_config else c.activation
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
            activation=activation,
            scale_embedding=c.scale_embedding,
            decoder_ffn_inner_dim=c.decoder_ffn_inner_dim,
        )
    )
    frontend, decoder = text["text_decoder_frontend"], text["text_decoder"]
    if nar := c.nar_decoder_config:
        frontend, decoder = _nar_frontend(c, nar, frontend), _nar_decoder(c, nar)
    return layers.module(
        GROUP,
        {"model_dim": c.model_dim},
        run_options(c),
        encoder=text["text_encoder"] if c.num_encoder_layers else None,
        decoder_frontend=frontend,
        decoder=decoder,
        final_proj=text["final_proj"],
    )


def _convolution(in_channels: int, out_channels: int, kernel_size: int) -> Layer:
    return conv1d(in_channels, out_channels, kernel_size, padding="same", bias=True)


def variance_predictor(input_dim: int, hidden_dim: int, kernel_size: int) -> Layer:
    return layers.module(
        "VariancePredictor",
        {},
        conv1=Layer(children={"0": _convolution(input_dim, hidden_dim, kernel_size)}),
        ln1=layers.layer_norm(hidden_dim),
        conv2=Layer(children={"0": _convolution(hidden_dim, hidden_dim, kernel_size)}),
        ln2=layers.layer_norm(hidden_dim),
        proj=layers.linear(hidden_dim, 1),
    )


def _nar_frontend(c: T2UConfig, nar: NarDecoderConfig, plain: Layer) -> Layer:
    """Returns the frontend of v2's decoder. `plain` is the one that v1 would have."""
    duration = (c.nar_decoder_frontend_config or NarFrontendConfig()).duration_predictor_config
    predictor = variance_predictor(
        duration.input_dim or c.model_dim,
        duration.var_pred_hidden_dim,
        duration.var_pred_kernel_size,
    )
    positions = plain.children["pos_encoder"]
    first_position = positions.settings["first_position"]
    return layers.module(
        "NARDecoderFrontend",
        plain.config,
        embed=plain.children["embed"],
        embed_char=layers.embedding(nar.char_vocabulary_size, c.model_dim),
        unit_pos_encoder=positions,
        char_pos_encoder=layers.sinusoidal_positions(
            c.model_dim, nar.char_max_seq_len, first_position
        ),
        variance_adaptor=Layer(children={"duration_predictor": predictor}),
    )


def _nar_decoder(c: T2UConfig, nar: NarDecoderConfig) -> Layer:
    dim, inner_dim, kernel_size = c.model_dim, nar.conv1d_inner_dim, nar.conv1d_kernel_size
    layer = layers.module(
        "FeedForwardTransformerLayer",
        {"model_dim": dim},
        self_attn=layers.attention(dim, c.num_decoder_attn_heads, layers.plain_sdpa(c.dropout_p)),
        self_attn_layer_norm=layers.layer_norm(dim),
        conv1d=layers.module(
            GROUP,
            {},
            conv1=_convolution(dim, inner_dim, kernel_size),
            activation=layers.activation(layers.activation_kind(c.activation)),
            conv2=_convolution(inner_dim, dim, kernel_size),
        ),
        conv1d_layer_norm=layers.layer_norm(dim),
    )
    return layers.module(
        "FeedForwardTransformer",
        {"model_dim": dim},
        layers=layers.layer_list([layer] * c.num_decoder_layers),
        layer_norm=layers.layer_norm(dim),
    )
