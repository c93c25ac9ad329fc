"""Follows a Whisper model's generation config where it is sound. Fine-tuning often spoils it.

- `language`, `task`, `num_beams`, `length_penalty` and `no_repeat_ngram_size` become defaults. So
  does `forced_decoder_ids`, unless it names English, as OpenAI's own multilingual configs do.
- `suppress_tokens` and `begin_suppress_tokens` become bans. If they are missing, empty or another
  vocabulary's, the file gets OpenAI's.
- If `alignment_heads` are missing or another model's, the file gets those of the published model of
  its shape, or else the later half of the decoder.
- The vocabulary shows whether a model is multilingual. Only if `is_multilingual` is false, and
  there is no `lang_to_id`, is such a model given no language or task.
- `max_length` and `max_new_tokens` are not followed, since they would cut a window's text short.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unity_ggml.converter.family import Lexicon
from unity_ggml.converter.generation import GenerationConfig
from unity_ggml.formats import Value, whisper_facts
from unity_ggml.formats.architectures import whisper
from unity_ggml.formats.protocol import Direction, Protocol

log = logging.getLogger(__name__)

# The names that transformers takes for `language`, besides the codes.
_NAMES = """
    en:english zh:chinese,mandarin de:german es:spanish,castilian ru:russian ko:korean fr:french
    ja:japanese pt:portuguese tr:turkish pl:polish ca:catalan,valencian nl:dutch,flemish ar:arabic
    sv:swedish it:italian id:indonesian hi:hindi fi:finnish vi:vietnamese he:hebrew uk:ukrainian
    el:greek ms:malay cs:czech ro:romanian,moldavian,moldovan da:danish hu:hungarian ta:tamil
    no:norwegian th:thai ur:urdu hr:croatian bg:bulgarian lt:lithuanian la:latin mi:maori
    ml:malayalam cy:welsh sk:slovak te:telugu fa:persian lv:latvian bn:bengali sr:serbian
    az:azerbaijani sl:slovenian kn:kannada et:estonian mk:macedonian br:breton eu:basque
    is:icelandic hy:armenian ne:nepali mn:mongolian bs:bosnian kk:kazakh sq:albanian sw:swahili
    gl:galician mr:marathi pa:punjabi,panjabi si:sinhala,sinhalese km:khmer sn:shona yo:yoruba
    so:somali af:afrikaans oc:occitan ka:georgian be:belarusian tg:tajik sd:sindhi gu:gujarati
    am:amharic yi:yiddish lo:lao uz:uzbek fo:faroese ht:haitian_creole,haitian ps:pashto,pushto
    tk:turkmen nn:nynorsk mt:maltese sa:sanskrit lb:luxembourgish,letzeburgesch my:myanmar,burmese
    bo:tibetan tl:tagalog mg:malagasy as:assamese tt:tatar haw:hawaiian ln:lingala ha:hausa
    ba:bashkir jw:javanese su:sundanese yue:cantonese
"""
LANGUAGE_CODES = {
    name.replace("_", " "): code
    for code, names in (entry.split(":") for entry in _NAMES.split())
    for name in names.split(",")
}
_NUM_MULTILINGUAL_TOKENS = 50257
_TASKS = ("transcribe", "translate")
# `read_protocol` follows these, or says why it does not.
_OF_THE_PROTOCOL = (
    *("decoder_start_token_id", "eos_token_id", "no_timestamps_token_id", "prev_sot_token_id"),
    *("is_multilingual", "language", "task", "forced_decoder_ids", "alignment_heads"),
    *("suppress_tokens", "begin_suppress_tokens"),
)
# The runtime times each word, and needs no tokens for that.
_OF_TIME_TOKENS = ("return_timestamps", "return_token_timestamps", "max_initial_timestamp_index")


def read_protocol(
    generation: GenerationConfig, lexicon: Lexicon, config: whisper.WhisperConfig
) -> Protocol:
    """Returns Whisper's usual protocol, with what the model's author chose."""
    pieces = lexicon.vocabulary.pieces
    generation.fill_in({"forced_decoder_ids": generation.config.get("forced_decoder_ids")})
    _drop_foreign_ids(generation, pieces)
    is_multilingual = _is_multilingual(generation, pieces)
    name = f"{generation.where} {generation.config.get('_name_or_path')}"
    protocol = whisper.protocol_for(config, pieces, is_multilingual=is_multilingual, name=name)
    protocol = replace(
        protocol,
        never_written=_never_written(generation, protocol, pieces),
        never_first=_never_first(generation, protocol, len(pieces)),
        alignment_heads=_alignment_heads(generation, protocol, whisper.shape_of(config, pieces)),
    )
    if generation.get("language") is None and generation.get("task") is None:
        generation.fill_in(_forced_start(generation, protocol))
    language, translates = _language(generation, protocol), _translates(generation, protocol)
    return with_learned_start(protocol, config, generation.where, language, translates)


def read_defaults(generation: GenerationConfig, protocol: Protocol) -> dict[str, Value]:
    """Returns the default options of `translate`, and warns of settings that it cannot follow."""
    options: dict[str, Value] = {}
    if generation.get("task") == "translate" and "translate" in protocol.markers:
        options["tgt_lang"] = "en"
    # Old configs spell out transformers' defaults, which nobody chose.
    searching = {
        "num_beams": "beam_size",
        "length_penalty": "len_penalty",
        "no_repeat_ngram_size": "no_repeat_ngram",
    }
    options |= {
        ours: generation.get(key) for key, ours in searching.items() if generation.sets(key)
    }
    room = generation.config.get("max_target_positions", whisper.WhisperConfig.max_target_positions)
    limits = "max_length", "max_new_tokens"
    for key in limits:
        if generation.given.get(key, room) < room:
            generation.pass_over(key, "it would cut a window's text short")
    generation.report_all_but({*_OF_THE_PROTOCOL, *_OF_TIME_TOKENS, *searching, *limits})
    return options


def with_learned_start(
    protocol: Protocol,
    config: whisper.WhisperConfig,
    where: object,
    language: str = "",
    translates: bool = False,
) -> Protocol:
    """Returns the protocol of a model that was trained for this language and task."""
    if len(protocol.languages) == 1:
        return protocol
    if translates:
        return replace(protocol, directions=(Direction("", "en"),), default_language=language)
    if not whisper.is_distilled(config):
        return replace(protocol, default_language=language)
    # Such a model still tells each language, but then writes in the one that it was distilled on.
    known = f"is taken to know only {language}" if language else "may know only one language"
    log.warning(
        "%s: its decoder was cut short, as in distilling, so it %s; --direction names what it"
        " learned, such as en:en for the models of distil-whisper",
        where,
        known,
    )
    return protocol.with_directions(whisper.transcribing([language])) if language else protocol


def _drop_foreign_ids(generation: GenerationConfig, pieces: Sequence[str]) -> None:
    """Drops all that describes another model, if a token is not where the config says."""
    claims = [
        ("<|startoftranscript|>", generation.get("decoder_start_token_id")),
        ("<|endoftext|>", generation.get("eos_token_id")),
        ("<|notimestamps|>", generation.get("no_timestamps_token_id")),
        ("<|startofprev|>", generation.get("prev_sot_token_id")),
        *((f"<|{task}|>", token) for task, token in _table(generation, "task_to_id").items()),
        *_table(generation, "lang_to_id").items(),
    ]
    ids = {piece: index for index, piece in enumerate(pieces)}
    for piece, token in claims:
        if piece in ids and token not in (None, ids[piece], [ids[piece]]):
            log.warning(
                "%s: the generation config has %s at id %.40r, but the tokenizer at %d; it is for"
                " another model, so Whisper's usual bans and alignment heads replace its own",
                *(generation.where, piece, token, ids[piece]),
            )
            for key in set(_OF_THE_PROTOCOL) - {"language", "task"}:
                generation.given.pop(key, None)
            return


def _is_multilingual(generation: GenerationConfig, pieces: Sequence[str]) -> bool:
    """A model that is given the other kind's first tokens writes nonsense, or nothing."""
    claimed, has_text = generation.get("is_multilingual"), whisper.has_multilingual_text(pieces)
    if not isinstance(claimed, bool) or claimed == has_text:
        return has_text
    if claimed:
        generation.pass_over("is_multilingual", "the vocabulary is an English model's")
        return False
    if _table(generation, "lang_to_id"):  # With this, transformers finds the language anyway.
        generation.pass_over("is_multilingual", "it also lists the model's languages")
        return True
    if "<|endoftext|>" in pieces[_NUM_MULTILINGUAL_TOKENS:]:
        log.warning(
            "%s: is_multilingual is false, so the model is given no language or task, but its"
            " vocabulary is multilingual; delete that setting, unless it was trained without them",
            generation.where,
        )
    return False


def _table(generation: GenerationConfig, key: str) -> dict[str, Any]:
    table = generation.get(key)
    return table if isinstance(table, dict) else {}


def _are_tokens(listed: Any, size: int) -> bool:
    return isinstance(listed, list) and all(type(t) is int and 0 <= t < size for t in listed)


def _never_written(
    generation: GenerationConfig, usual: Protocol, pieces: Sequence[str]
) -> tuple[int, ...]:
    listed, (end,), start = generation.get("suppress_tokens"), usual.ends, usual.target[0]
    # Another vocabulary's list gives itself away by banning the end or a language.
    needed = {end, *whisper.language_tokens(pieces).values()}
    if listed == []:  # The usual recipe for fine-tuning empties it.
        reason = (
            f"Whisper's usual bans keep out notes such as [MUSIC]; to lift them, give [{start}]"
        )
        generation.pass_over("suppress_tokens", reason)
    elif _are_tokens(listed, len(pieces)) and needed.isdisjoint(listed):
        return tuple(sorted({*listed, *(token for token in usual.never_written if token > end)}))
    elif listed not in (None, [-1]):  # OpenAI's code asks for the usual ones with -1.
        generation.pass_over("suppress_tokens", "these are not this vocabulary's bans")
    return usual.never_written


def _never_first(generation: GenerationConfig, usual: Protocol, size: int) -> tuple[int, ...]:
    listed = generation.get("begin_suppress_tokens")
    if _are_tokens(listed, size) and usual.ends[0] in listed:
        return tuple(listed)
    if listed:
        generation.pass_over("begin_suppress_tokens", "it lacks this vocabulary's <|endoftext|>")
    return usual.never_first


def _alignment_heads(
    generation: GenerationConfig, usual: Protocol, shape: whisper_facts.Shape
) -> whisper_facts.Heads:
    if not (listed := generation.get("alignment_heads")):
        return usual.alignment_heads

    def is_head(pair: Any) -> bool:
        return (
            isinstance(pair, list)
            and len(pair) == 2
            and _are_tokens(pair[:1], shape.decoder_layers)
            and _are_tokens(pair[1:], shape.decoder_heads)
        )

    if isinstance(listed, list) and all(map(is_head, listed)):
        heads = tuple(dict.fromkeys((layer, head) for layer, head in listed))
        owners = [each for each in whisper_facts.PUBLISHED if each.alignment_heads == heads]
        if all(owner.shape == shape for owner in owners):
            return heads
    generation.pass_over("alignment_heads", "they are another model's; words get the usual ones")
    return usual.alignment_heads


def _forced_start(generation: GenerationConfig, protocol: Protocol) -> dict[str, str | None]:
    """Returns the `language` and `task` that the older `forced_decoder_ids` stand for."""
    if not (forced := generation.get("forced_decoder_ids")):
        return {}
    languages = {None: None} | {token: code for code, token in protocol.language_tokens.items()}
    tasks = {protocol.markers[task]: task for task in _TASKS if task in protocol.markers}
    plain = protocol.target[-1]
    if forced == [[1, plain]]:
        return {}
    match forced:
        case [[1, int() | None as language], [2, int(task)], *rest] if (
            language in languages and task in tasks and rest in ([], [[3, plain]])
        ):
            if languages[language] != "en":
                return {"language": languages[language], "task": tasks[task]}
            reason = "OpenAI's own configs name English, whatever the model knows; set `language`"
        case _:
            reason = "they are not this vocabulary's language and task"
    generation.pass_over("forced_decoder_ids", reason)
    return {}


def _language(generation: GenerationConfig, protocol: Protocol) -> str:
    if not (given := generation.get("language")):
        return ""
    name = str(given).lower().removeprefix("<|").removesuffix("|>")
    if (code := LANGUAGE_CODES.get(name, name)) in protocol.languages:
        return code
    generation.pass_over("language", "the model has no such language")
    return ""


def _translates(generation: GenerationConfig, protocol: Protocol) -> bool:
    task = generation.get("task")
    if task == "translate" and task in protocol.markers:
        return True
    if task not in (None, "transcribe"):
        generation.pass_over("task", "the model has no such task")
    return False
