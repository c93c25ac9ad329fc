"""The directions that a fine-tune learned, which nothing in its source records."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from unity_ggml.base.errors import errors_about
from unity_ggml.formats import Model, UnityError
from unity_ggml.formats.architectures import traits_of, whisper
from unity_ggml.formats.conventions import MARIAN_TAG, tokens_matching
from unity_ggml.formats.protocol import SEQUENCE_TO_SEQUENCE, TASK, TO, Direction, Protocol
from unity_ggml.native_loader import NativeError
from unity_ggml.native_loader.languages import code_among, find_language

_CODE = re.compile(r"[a-z]{2,3}([_-][A-Za-z0-9]{2,8})*")


def parse_directions(given: str | Sequence[str]) -> list[Direction]:
    """Returns the directions that are written as `FROM:TO` or `FROM:TO:WORDS`."""
    directions = []
    for text in [given] if isinstance(given, str) else given:
        fields = [field.strip() for field in text.split(":", 2)]
        if len(fields) < 2 or not fields[1] or re.search(r"[\0-\x1f\ud800-\udfff]", text):
            raise UnityError(
                f"--direction takes FROM:TO or FROM:TO:WORDS on one line, not {text!r}"
            )
        directions.append(Direction(*fields))
    return directions


def with_directions(model: Model, directions: Sequence[Direction]) -> Model:
    """Returns the model with the directions in its protocol, as its kind takes them."""
    if not directions:
        return model
    protocol = model.protocol
    if not model.vocabulary or model.own_protocol.role != SEQUENCE_TO_SEQUENCE:
        raise UnityError("this model cannot translate; leave out --direction")
    if TASK in protocol.source:
        if model.vocabulary.trimming:
            raise UnityError("a trimmed vocabulary may lack a task's words; convert the source")
        return replace(model, protocol=_with_tasks(protocol, directions))
    if any(each.task for each in directions):
        raise UnityError("this model is not told its task in words; give --direction as FROM:TO")
    if protocol.markers:
        return _with_spoken(model, directions)
    if traits_of(model).learns_directions:
        codes = list(protocol.languages)
        own = (Direction(s and _own_code(s, codes), _own_code(t, codes)) for s, t, _ in directions)
        return _with_protocol(model, protocol.limited_to(own))
    if protocol.language_tokens and not protocol.directions:
        return _with_default_pair(model, directions)
    return _with_only(model, directions)


def _with_tasks(protocol: Protocol, directions: Sequence[Direction]) -> Protocol:
    if not all(each.task for each in directions):
        raise UnityError(
            "this model is told its task in words; give those that it was trained with, as in"
            " --direction 'en:ha:translate English to Hausa:'"
        )
    declared = _resolved(directions, protocol.languages)
    pairs = {(each.source, each.target) for each in declared}
    others = (each for each in protocol.directions if (each.source, each.target) not in pairs)
    return protocol.with_directions([*declared, *others])


def _with_spoken(model: Model, directions: Sequence[Direction]) -> Model:
    """Keeps a model that transcribes to these languages. A lone pair becomes its default."""
    protocol = model.protocol
    if protocol.language_tokens:  # The vocabulary has those that earlier directions left out.
        tokens = whisper.language_tokens(model.vocabularies[0].pieces)
        protocol = replace(protocol, languages=tokens)
    codes = list(protocol.languages)
    own = [Direction(s and _own_code(s, codes), _own_code(t, codes)) for s, t, _ in directions]
    sources = {each.source for each in own}
    if all(sources):
        protocol = protocol.with_directions(own)
    default = own[0].source if len(sources) == 1 else ""
    protocol = replace(protocol, directions=tuple(dict.fromkeys(own)), default_language=default)
    generation = {key: value for key, value in model.generation.items() if key != "tgt_lang"}
    if len(protocol.directions) == 1 and default not in ("", own[0].target):
        generation["tgt_lang"] = own[0].target
    return replace(model, protocol=protocol, generation=generation)


def _with_default_pair(model: Model, directions: Sequence[Direction]) -> Model:
    if len(directions) > 1:
        raise UnityError(
            "this model translates between any of its languages, and --direction makes one pair"
            " the default; give it once"
        )
    (source, target, _), codes = directions[0], list(model.protocol.languages)
    default = _own_code(source, codes) if source else model.protocol.default_language
    return replace(
        model,
        protocol=replace(model.protocol, default_language=default),
        generation={**model.generation, "tgt_lang": _own_code(target, codes)},
    )


def _with_only(model: Model, directions: Sequence[Direction]) -> Model:
    protocol = model.protocol
    if TO in protocol.source:
        # The vocabulary may have tags that the model's own directions do not use.
        tags = tokens_matching(MARIAN_TAG, model.vocabularies[0].pieces)
        unused = {code: t for code, t in tags.items() if t not in protocol.languages.values()}
        protocol = replace(protocol, languages={**protocol.languages, **unused})
    if protocol.language_tokens:
        targets = [*protocol.targets, *protocol.language_tokens]
        directions = [each._replace(target=_own_code(each.target, targets)) for each in directions]
    declared = _resolved(directions, protocol.languages)
    if not protocol.language_tokens and len({each.target for each in declared}) > 1:
        raise UnityError("this model cannot be told which language to write; declare one target")
    protocol = replace(protocol.with_directions(declared), sentence_level=True)
    if protocol.default_language not in protocol.languages:
        protocol = replace(protocol, default_language="")
    return _with_protocol(model, protocol)


def _with_protocol(model: Model, protocol: Protocol) -> Model:
    """Drops the default target, if the model no longer writes it."""
    generation = dict(model.generation)
    if generation.get("tgt_lang") not in protocol.targets:
        generation.pop("tgt_lang", None)
    return replace(model, protocol=protocol, generation=generation)


def _own_code(name: str, codes: Sequence[str]) -> str:
    with errors_about("--direction", NativeError):
        return find_language(name, codes).code


def _resolved(directions: Iterable[Direction], own_codes: Iterable[str]) -> list[Direction]:
    """Returns the directions with one code for each language: the model's own, if it has one."""
    codes = list(own_codes)

    def code_of(name: str) -> str:
        if codes and (code := code_among(name, codes)):
            return code
        # A fine-tune is often for a language that the runtime has no name for, so any code will do.
        codes.append(name if _CODE.fullmatch(name) else _own_code(name, ()))
        return codes[-1]

    resolved: dict[tuple[str, str], Direction] = {}
    for source, target, task in directions:
        pair = source and code_of(source), code_of(target)
        if pair in resolved:
            raise UnityError(f"--direction gives {pair[0]}:{pair[1]} twice")
        resolved[pair] = Direction(*pair, task)
    return list(resolved.values())
