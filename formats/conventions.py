"""The protocols that Meta's and Google's vocabularies follow, and those of files that store none.

`file/protocol.cpp` works out the same protocols for the same files.

In versions 1 and 2, these keys of `unity.vocabulary` vary the protocol: `default_language`,
`source_language_token`, `source_language_last` and `sentence_level`; the pieces `source_start`,
`target_start` and, for T5, `decoder_start`; and `task_prefixes`, in the form of `directions`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from unity_ggml.formats.model import Model
from unity_ggml.formats.protocol import (
    FROM,
    LANGUAGE_MODEL,
    SEQUENCE_TO_SEQUENCE,
    TASK,
    TEXT,
    TO,
    Direction,
    Protocol,
)

_LANGUAGE_TOKEN = re.compile(r"__([a-z][^\t\n]+)__")
_LANGUAGE_TAG = re.compile(r"<2(?!zxx)([a-z]{2,3}([_-][^\t\n]*)?)>")  # `zxx` means no language.
MARIAN_TAG = re.compile(r">>([^\s<>]+)<<")
_ENGLISH = ("eng", "eng_Latn", "en")


def tokens_matching(pattern: re.Pattern[str], pieces: Sequence[str]) -> dict[str, int]:
    """Returns the id of each piece that matches, by the pattern's first group."""
    found: dict[str, int] = {}
    for token, match in enumerate(map(pattern.fullmatch, pieces)):
        if match:
            found.setdefault(match[1], token)
    return found


def meta_protocol(
    pieces: Sequence[str],
    target_pieces: Sequence[str] = (),
    *,
    default_language: str = "",
    language_first: bool = True,
    language_last: bool = False,
) -> Protocol:
    """Returns the protocol of Meta's models, whose languages are tokens such as `__eng__`."""
    languages = tokens_matching(_LANGUAGE_TOKEN, pieces)
    source_eos, eos = pieces.index("</s>"), (target_pieces or pieces).index("</s>")
    plain = Protocol(SEQUENCE_TO_SEQUENCE, (TEXT, source_eos), (eos,), (eos,))
    if not languages:
        return plain
    source = plain.source
    if language_last:
        source = (*source, FROM)
    elif language_first:
        source = (FROM, *source)
    default = default_language or next((code for code in _ENGLISH if code in languages), "")
    return replace(
        plain, source=source, target=(eos, TO), languages=languages, default_language=default
    )


def t5_protocol(pieces: Sequence[str], start: int, tasks: Iterable[Direction]) -> Protocol:
    """Returns the protocol of a T5 with these tasks. MADLAD's tags, like `<2de>`, are tasks too."""
    tags, eos = tokens_matching(_LANGUAGE_TAG, pieces), pieces.index("</s>")
    protocol = Protocol(
        SEQUENCE_TO_SEQUENCE, (TASK, TEXT, eos), (start,), (eos,), (), tags, takes_prompts=True
    )
    tagged = (Direction("", code, pieces[token]) for code, token in tags.items())
    return protocol.with_directions([*tasks, *tagged])


def language_model_protocol(ends: Iterable[int]) -> Protocol:
    return Protocol(LANGUAGE_MODEL, ends=tuple(ends), sentence_level=False)


def implied_protocol(model: Model, keys: Mapping[str, Any]) -> Protocol:
    """Returns the protocol of a file that is another program's, or of format version 1 or 2.

    Raises `ValueError` if the file lacks a token that its kind needs.
    """
    assert model.vocabulary
    pieces = model.vocabulary.pieces

    def setting(name: str, default: Any = "") -> Any:
        value = keys.get(f"unity.vocabulary.{name}")
        return value if type(value) is type(default) else default

    def token(key: str, piece: str = "") -> list[int]:
        """Returns the token that llama.cpp's key has, or else this piece's, if there is one."""
        if key not in keys:
            return [pieces.index(piece)] if piece and piece in pieces else []
        if type(keys[key]) is not int or not 0 <= keys[key] < len(pieces):
            raise ValueError(f"{key} is {keys[key]!r:.40}")
        return [keys[key]]

    if model.architecture == "mpt":
        end = token("tokenizer.ggml.eos_token_id", "<|endoftext|>")
        return language_model_protocol([*end, *token("tokenizer.ggml.eot_token_id")])
    target_pieces = model.vocabularies[-1].pieces
    if "</s>" not in pieces or "</s>" not in target_pieces:
        return Protocol()  # Its layers can still be run.
    if start := token("t5.decoder_start_token_id", setting("decoder_start")):
        lines = (line.split("\t") for line in setting("task_prefixes").split("\n") if line)
        protocol = t5_protocol(pieces, start[0], (Direction(s, t, task) for s, t, task in lines))
    else:
        has_language = setting("source_language_token", True)
        protocol = meta_protocol(
            pieces,
            target_pieces,
            default_language=setting("default_language"),
            language_first=has_language,
            language_last=has_language and setting("source_language_last", False),
        )
    return replace(
        protocol,
        source=(*token("", setting("source_start")), *protocol.source),
        target=(*protocol.target, *token("", setting("target_start"))),
        sentence_level=setting("sentence_level", True),
    )
