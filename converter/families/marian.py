"""Marian, in which the Opus-MT models are trained."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection
from dataclasses import replace

from unity_ggml.converter.families.bart import read_config
from unity_ggml.converter.family import TEXT_RULES, Family, Lexicon, Settings
from unity_ggml.converter.hub.repository import Repository
from unity_ggml.converter.tokenizers.numbered_pieces import read_tokenizer
from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.architectures import marian
from unity_ggml.formats.conventions import MARIAN_TAG, tokens_matching
from unity_ggml.formats.protocol import SEQUENCE_TO_SEQUENCE, TEXT, TO, Direction, Protocol

log = logging.getLogger(__name__)

# ISO 639-5's codes for groups of languages, and ISO 639-2's for several or unknown ones.
_GROUPS = (
    "aav afa alg alv apa aqa aql art ath auf aus awd azc bad bai bat ber bnt btk cai cau cba ccn"
    " ccs cdc cdd cel cmc cpe cpf cpp crp csu cus day dmn dra egx esx euq fiu fox gem gme gmq gmw"
    " grk hmx hok hyx iir ijo inc ine ira iro itc jpx kar kdo khi kro map mkh mno mun myn nah nai"
    " ngf nic nub omq omv oto paa phi plf poz pqe pqw pra qwe roa sai sal sdv sem sgn sio sit sla"
    " smi son sqj ssa syd tai tbq trk tup tut tuw urj wak wen xgn xnd ypk zhx zle zls zlw znd"
    " mis mul und"
)
# OPUS has these codes of its own.
_STANDARD_CODES = {"jap": "ja", "pob": "pt_BR"}
# A model that names one of these as its source is taken to read these varieties too.
_VARIETIES = {
    "zh": ["zh_Hant"],
    "zho": ["zho_Hant"],
    **dict.fromkeys(["no", "nor"], ("nn",)),
    **dict.fromkeys(["sh", "hbs"], ("bs", "hr", "sr_Latn", "sr_Cyrl")),
}


def _config(settings: Settings, keys: Collection[str] = ()) -> marian.MarianConfig:
    given = {key: value for key, value in settings.items() if value is not None}
    config = read_config(marian.MarianConfig(), given, keys)
    if config.share_encoder_decoder_embeddings or "decoder_vocab_size" not in given:
        return replace(config, decoder_vocab_size=config.vocab_size)
    return config


def _lexicon(repository: Repository, settings: Settings) -> Lexicon:
    config, own = _config(settings), repository.settings("tokenizer_config.json")
    eos = settings.get("eos_token_id", 0)
    target_ids = "target_vocab.json" if own.get("separate_vocabs") else "vocab.json"
    source = read_tokenizer(
        repository, ("vocab.json", "source.spm"), config.vocab_size, {}, MARIAN_TAG
    )
    target = read_tokenizer(
        repository, (target_ids, "target.spm"), config.decoder_vocab_size, {"</s>": eos}, MARIAN_TAG
    )
    if config.decoder_start_token_id >= config.decoder_vocab_size:
        raise UnityError(f"{repository.where}: decoder_start_token_id is none of its tokens")
    protocol = Protocol(
        SEQUENCE_TO_SEQUENCE,
        (TO, TEXT, source.pieces.index("</s>")),
        (config.decoder_start_token_id,),
        (eos,),
    )
    return Lexicon(source, _with_directions(protocol, source, repository), target)


def _with_directions(protocol: Protocol, source: Vocabulary, repository: Repository) -> Protocol:
    """Adds the languages that the tokenizer's config names, and those of its tags."""
    own, where = repository.settings("tokenizer_config.json"), repository.where
    found = tokens_matching(MARIAN_TAG, source.pieces)
    tags = {_STANDARD_CODES.get(code, code): token for code, token in found.items()}
    targets, named = list(tags), _languages_in(own.get("target_lang"))
    if len(named) == 1 and not _has_tag_for(named[0], tags):
        # It writes its own target with no tag. Those that a fine-tune added are for other targets,
        # but those of `vocab.json` may have come with the vocabulary of the reverse model.
        num_listed = len(repository.settings("vocab.json"))
        targets = [*named, *(code for code, token in tags.items() if token >= num_listed)]
        if unused := [code for code in tags if code not in targets]:
            message = "%s: its target is %s, so its tags such as >>%s<< need --direction"
            log.warning(message, where, named[0], unused[0])
    if not targets:
        log.warning("%s: its tokenizer names no target language; --direction gives one", where)
    sources = _languages_in(own.get("source_lang"))
    default = sources[0] if len(sources) == 1 and targets else ""
    sources += [variety for code in sources for variety in _VARIETIES.get(code, ())]
    directions = (Direction(each, target) for each in sources or [""] for target in targets)
    return replace(protocol, languages=tags, default_language=default).with_directions(directions)


def _languages_in(name: object) -> list[str]:
    """Returns the codes in a name such as `en` or `cat+oci`, and none for `ROMANCE` or `gem`."""
    codes = str(name).split("+")
    are_single = all(re.fullmatch("[a-z]{2,3}", c) and c not in _GROUPS.split() for c in codes)
    return [_STANDARD_CODES.get(code, code) for code in codes] if are_single else []


def _has_tag_for(language: str, tags: Collection[str]) -> bool:
    """Returns whether one of the tags is for this language, as `cmn_Hans` is for `zho`."""
    if not tags:
        return False
    from langcodes.data_dicts import LANGUAGE_ALPHA3, MACROLANGUAGES  # Slow to import.

    def long(code: str) -> str:
        return LANGUAGE_ALPHA3.get(code.partition("_")[0], code.partition("_")[0])

    own = long(language)
    parts = {long(part) for part, whole in MACROLANGUAGES.items() if long(whole) == own}
    return not {own, *parts}.isdisjoint(map(long, tags))


_SHARED = Family(
    "Marian and Opus-MT",
    ["marian"],
    _config,
    marian.declare,
    replace(
        TEXT_RULES,
        rename=[*TEXT_RULES.rename, (r"\.embed_positions$", ".embed_positions.weight")],
        stores_positions=True,
    ),
    {"MarianTokenizer": _lexicon},
)
_SEPARATE = replace(
    _SHARED,
    tables=("decoder.embed_tokens.weight", "lm_head.weight"),
    input_table="decoder.embed_tokens.weight",
)
FAMILY = replace(
    _SHARED,
    variant=lambda settings: (
        None if settings.get("share_encoder_decoder_embeddings", True) else _SEPARATE
    ),
)
