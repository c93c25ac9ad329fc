"""NLLB, M2M-100 and SMaLL-100, which have the same layers and other tokenizers."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from unity_ggml.converter.family import PLAIN_TOKENIZERS, TEXT_RULES, Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.tokenizers import numbered_pieces
from unity_ggml.converter.tokenizers.multilingual import (
    CHARACTER_MAP,
    TokenizerClass,
    read_tokenizer,
    replacing,
)
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.architectures import nllb
from unity_ggml.formats.architectures.config import from_settings, size
from unity_ggml.formats.architectures.nllb import NllbConfig, VocabularyInfo
from unity_ggml.formats.conventions import meta_protocol
from unity_ggml.formats.protocol import TEXT, TO, Direction

# M2M-100's tokens follow its vocabulary in this order, which transformers has in its code.
_LANGUAGES = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl"
        " gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml"
        " mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th"
        " tl tn tr uk ur uz vi wo xh yi yo zh zu"
    ),
    "wmt21": "en ha is ja cs ru zh de",
}
_NLLB = TokenizerClass([CHARACTER_MAP, replacing(" {2,}", " ")])
_SMALL100_DEPTHS = 12, 3  # Meta's own models have as many layers in the decoder as in the encoder.


@dataclass(frozen=True)
class TextSettings:
    """The defaults are those of the 600M model."""

    hidden_size: int = size(1024)
    vocab_size: int = size(256206)
    max_position_embeddings: int = size(1024)
    encoder_layers: int = size(12)
    encoder_attention_heads: int = size(16)
    encoder_ffn_dim: int = size(4096)
    decoder_layers: int = size(12)
    decoder_attention_heads: int = size(16)
    decoder_ffn_dim: int = size(4096)
    activation_function: str = "relu"
    scale_embedding: bool = True
    dropout: float = 0.1
    pad_token_id: int = 1
    bos_token_id: int = 0
    eos_token_id: int = 2
    decoder_start_token_id: int = 2


def text_config(defaults: TextSettings, settings: Settings) -> NllbConfig:
    c = from_settings(defaults, settings)
    # Of the first four ids, <unk> has the one that is left.
    unk = {0, 1, 2, 3} - {c.pad_token_id, c.bos_token_id, c.eos_token_id}
    if len(unk) != 1 or c.decoder_start_token_id != c.eos_token_id:
        raise UnityError(
            "pad_token_id, bos_token_id and eos_token_id must differ and be under 4,"
            " and decoder_start_token_id must be eos_token_id"
        )
    return NllbConfig(
        c.hidden_size,
        c.max_position_embeddings,
        VocabularyInfo(c.vocab_size, unk.pop(), c.bos_token_id, c.eos_token_id, c.pad_token_id),
        c.encoder_layers,
        c.decoder_layers,
        c.encoder_attention_heads,
        c.decoder_attention_heads,
        c.encoder_ffn_dim,
        c.dropout,
        first_position=c.pad_token_id + 1,
        activation=c.activation_function,
        scale_embedding=c.scale_embedding,
        decoder_ffn_inner_dim=c.decoder_ffn_dim,
    )


def _config(settings: Settings, keys: Collection[str] = ()) -> NllbConfig:
    return text_config(TextSettings(), {**settings, "hidden_size": settings.get("d_model", 1024)})


def with_language_tokens(repository: Repository, vocabulary: Vocabulary) -> Lexicon:
    settings = repository.settings("tokenizer_config.json")
    # transformers' first NLLB tokenizer put the language after the EOS, and models learned that.
    is_last = bool(settings.get("legacy_behaviour"))
    protocol = meta_protocol(vocabulary.pieces, language_last=is_last)
    preferred = str(settings.get("src_lang")).strip("_"), protocol.default_language
    known = (code for code in (*preferred, *protocol.languages) if code in protocol.languages)
    return Lexicon(vocabulary, replace(protocol, default_language=next(known, "")))


def _nllb(repository: Repository, settings: Settings) -> Lexicon:
    # M2M-100's published folders may not name their class. NLLB's have no `vocab.json`.
    is_named = "tokenizer_class" in repository.settings("tokenizer_config.json")
    if not is_named and repository.find("vocab.json"):
        return _m2m100(repository, settings)
    vocabulary = read_tokenizer(repository, _config(settings).vocab_info, _NLLB)
    return with_language_tokens(repository, vocabulary)


def _m2m100(repository: Repository, settings: Settings) -> Lexicon:
    # The published SMaLL-100 names this class, and brings its own as code.
    named, config = settings.get("tokenizer_class"), _config(settings)
    if named == "SMALL100Tokenizer" or repository.find("tokenization_small100.py"):
        return _small100(repository, settings)
    # Saving it again loses that code, and nothing then says which way a fine-tune was trained.
    depths = config.num_encoder_layers, config.num_decoder_layers
    if depths == _SMALL100_DEPTHS and named != "M2M100Tokenizer":
        raise UnityError(
            f"{repository.where}: the model has SMaLL-100's layers but M2M-100's tokenizer, and the"
            ' two frame a text differently; in its config.json, set "tokenizer_class" to the one'
            ' that it was trained with, "SMALL100Tokenizer" or "M2M100Tokenizer"'
        )
    return with_language_tokens(repository, _m2m100_vocabulary(repository, settings))


def _small100(repository: Repository, settings: Settings) -> Lexicon:
    """Its source starts with the target's language, and it is never told the source's."""
    vocabulary = _m2m100_vocabulary(repository, settings)
    protocol = meta_protocol(vocabulary.pieces)
    named = repository.settings("tokenizer_config.json").get("tgt_lang")
    protocol = replace(
        protocol.with_directions(Direction("", code) for code in protocol.languages),
        source=(TO, TEXT, *protocol.ends),
        target=protocol.ends,
        default_language=str(named) if str(named) in protocol.languages else "en",
    )
    return Lexicon(vocabulary, protocol)


def _m2m100_vocabulary(repository: Repository, settings: Settings) -> Vocabulary:
    group = repository.settings("tokenizer_config.json").get("language_codes", "m2m100")
    if str(group) not in _LANGUAGES:
        raise UnityError(f"{repository.where}: language_codes = {group!r} is not supported")
    info = _config(settings).vocab_info
    return numbered_pieces.read_tokenizer(
        repository,
        ("vocab.json", "sentencepiece.bpe.model"),
        info.size,
        {"</s>": info.eos_idx, "<unk>": info.unk_idx},
        re.compile(r"__[a-z].+__"),
        [f"__{code}__" for code in _LANGUAGES[group].split()],
    )


FAMILY = Family(
    "NLLB's dense models, M2M-100, SMaLL-100",
    ["m2m_100"],
    _config,
    nllb.declare,
    TEXT_RULES,
    {
        **dict.fromkeys(["NllbTokenizer", *PLAIN_TOKENIZERS], _nllb),
        "M2M100Tokenizer": _m2m100,
        "SMALL100Tokenizer": _small100,
    },
)
