"""mBART-25 and mBART-50."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from unity_ggml.converter.families import bart
from unity_ggml.converter.family import Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.tokenizers.multilingual import (
    CHARACTER_MAP,
    STRIP_RIGHT,
    TokenizerClass,
    read_tokenizer,
    replacing,
)
from unity_ggml.formats.architectures.bart import MBartConfig, declare
from unity_ggml.formats.architectures.nllb import VocabularyInfo
from unity_ggml.formats.conventions import meta_protocol
from unity_ggml.formats.protocol import FROM, TEXT, TO, Direction, Protocol, Template

# Their tokens follow SentencePiece's in this order, which transformers has in its code.
_LANGUAGES = (
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT"
    " lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR he_IL"
    " hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN"
    " th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"
)
_NORMALIZERS = CHARACTER_MAP, STRIP_RIGHT, replacing(" {2,}", " ")
_ENGLISH = "en_XX"
_EOS = 2


def _config(settings: Settings, keys: Collection[str] = ()) -> MBartConfig:
    given = {key: value for key, value in settings.items() if value is not None}
    return bart.read_config(MBartConfig(), given, keys)


def _lexicon(
    num_languages: int,
    source: Template,
    target: Template,
    repository: Repository,
    settings: Settings,
) -> Lexicon:
    info = VocabularyInfo(_config(settings).vocab_size, 3, 0, _EOS, 1)
    kind = TokenizerClass(_NORMALIZERS, languages=_LANGUAGES.split()[:num_languages])
    vocabulary = read_tokenizer(repository, info, kind)
    protocol = meta_protocol(vocabulary.pieces)
    own = repository.settings("tokenizer_config.json")
    default = own["src_lang"] if str(own.get("src_lang")) in protocol.languages else _ENGLISH
    protocol = replace(protocol, source=source, target=target, default_language=default)
    return Lexicon(vocabulary, _as_fine_tuned(protocol, settings, own))


def _as_fine_tuned(protocol: Protocol, settings: Settings, own: Settings) -> Protocol:
    """Narrows the protocol to what the config, and the tokenizer's `own`, say that it learned."""
    source = protocol.default_language
    key = "decoder_start_token_id" if protocol.target[0] == TO else "forced_bos_token_id"
    forced = [code for code, token in protocol.languages.items() if token == settings.get(key)]
    # A tokenizer that was never given a source saves English as its source.
    if source != _ENGLISH and source == own.get("tgt_lang") and forced in ([], [source]):
        return protocol.limited_to([Direction(source, source)])
    if forced:
        protocol = protocol.limited_to([Direction("", forced[0])])
    tasks = str(settings.get("task_specific_params"))
    return replace(protocol, sentence_level="summarization" not in tasks or "translation" in tasks)


FAMILY = Family(
    "mBART",
    ["mbart"],
    _config,
    declare,
    bart.FAMILY.rules,
    {
        "MBartTokenizer": partial(_lexicon, 25, (TEXT, _EOS, FROM), (TO,)),
        "MBart50Tokenizer": partial(_lexicon, 52, (FROM, TEXT, _EOS), (_EOS, TO)),
    },
)
