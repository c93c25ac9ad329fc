"""Turns a `tokenizer.json` into the steps that the runtime takes, or refuses what it cannot do.

It may have:

- A model that is BPE or Unigram over SentencePiece's words, with or without byte fallback, or
  byte-level BPE.
- The normalizers NFC, NFD, NFKC, NFKD, `Precompiled`, `Strip`, and `Replace` with a text or with
  one of the patterns that transformers writes.
- The pre-tokenizer `Metaspace`, alone or after `WhitespaceSplit`, or `ByteLevel`.
- Added tokens, plain or special, with `normalized`, `single_word`, `lstrip` and `rstrip`.
- A post-processor that adds only the model's own start, end and language tokens.
"""

from __future__ import annotations

import base64
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unity_ggml.formats import UnityError, Vocabulary
from unity_ggml.formats.pipeline import Step, pack_steps
from unity_ggml.formats.sentencepiece_model import ModelProto, has_byte_fallback

log = logging.getLogger(__name__)

Document = Mapping[str, Any]

WORD_MARKER = "▁"
_NORMAL_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
# The regular expressions that transformers writes, which the runtime has code for.
_RUN_PATTERNS = (" {2,}", " +▁", "^▁+$", r"\s+")
_CHARACTER_PATTERNS = {r"[\n\r\t]": "\n\r\t", r"\n": "\n", r"\t": "\t"}
TOKEN_FLAGS = ("special", "normalized", "single_word", "lstrip", "rstrip")
_KNOWN_SECTIONS = {
    *("version", "added_tokens", "normalizer", "pre_tokenizer", "model"),
    *("post_processor", "decoder", "truncation", "padding"),
}
_KNOWN_MODEL_KEYS = {"type", "vocab", "merges", "unk_token", "unk_id", "fuse_unk"}
# The decoders that transformers writes for a vocabulary with byte fallback.
_BYTE_DECODERS = ({"type": "ByteFallback"}, {"type": "Fuse"})
_RESTORE_SPACES = {"type": "Replace", "pattern": {"String": WORD_MARKER}, "content": " "}
_STRIP_ONE_SPACE = {"type": "Strip", "content": " ", "start": 1, "stop": 0}


class UnsupportedError(UnityError):
    """Something that a tokenizer asks for and the runtime does not do."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not supported, and without it the token ids would differ")


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turns any error inside the block into a `UnityError` that says where the tokenizer is."""
    try:
        yield
    except UnityError as error:
        raise UnityError(f"{file}: {error}") from None
    except (KeyError, TypeError, AttributeError, IndexError, ValueError, RuntimeError) as error:
        raise UnityError(f"{file}: this tokenizer cannot be read ({error!r:.120})") from None


def flattened(component: Document | None) -> Iterator[Document]:
    """Yields the component itself or, for a `Sequence`, each component inside it."""
    if component and component["type"] == "Sequence":
        (members,) = (value for value in component.values() if isinstance(value, list))
        for member in members:
            yield from flattened(member)
    elif component:
        yield component


def check_sections(document: Document, model_types: Collection[str], where: object) -> None:
    """Refuses unknown sections and model options, and warns of truncation and padding."""
    if unknown := [key for key, value in document.items() if value and key not in _KNOWN_SECTIONS]:
        raise UnsupportedError(f"the section `{unknown[0]}`")
    model = document["model"]
    if "type" in model and model["type"] not in model_types:
        raise UnsupportedError(f"the model {model['type']}")
    known = _KNOWN_MODEL_KEYS | ({"byte_fallback"} if spells_in_bytes(document) else set())
    if options := [key for key, value in model.items() if value and key not in known]:
        raise UnsupportedError(f"the model's option {options[0]} = {model[options[0]]!r}")
    # Training leaves these behind. transformers sets them afresh for each call.
    if leftovers := [f"`{key}`" for key in ("truncation", "padding") if document.get(key)]:
        log.warning("%s: its %s for batches will not be applied", where, " and ".join(leftovers))


def spells_in_bytes(document: Document) -> bool:
    """Returns whether it is a SentencePiece vocabulary that has byte fallback."""
    splitters = [splitter["type"] for splitter in flattened(document.get("pre_tokenizer"))]
    return "ByteLevel" not in splitters and has_byte_fallback(listed_pieces(document).values())


def precompiled(model: ModelProto) -> Document:
    """Returns a SentencePiece model's normalizer, as a `tokenizer.json` has it."""
    table = base64.b64encode(model.normalizer_spec.precompiled_charsmap)
    return {"type": "Precompiled", "precompiled_charsmap": table}


def normalizer_steps(document: Document) -> Iterator[Step]:
    for normalizer in flattened(document.get("normalizer")):
        kind = normalizer["type"]
        if kind in _NORMAL_FORMS:
            yield Step(kind.lower())
        elif kind == "Precompiled":
            if table := base64.b64decode(normalizer["precompiled_charsmap"] or ""):
                yield Step("precompiled", data=table)
        elif kind == "Strip":
            yield from (Step(side) for side in ("strip_left", "strip_right") if normalizer[side])
        elif kind == "Replace":
            yield from _replacement_steps(normalizer["pattern"], normalizer["content"])
        else:
            raise UnsupportedError(f"the normalizer {kind}")


def _replacement_steps(pattern: Mapping[str, str], content: str) -> Iterator[Step]:
    expression = pattern.get("Regex", "")
    characters = _CHARACTER_PATTERNS.get(expression, "")
    if pattern.get("String"):
        yield Step("replace", pattern["String"], content.encode())
    elif expression in _RUN_PATTERNS:
        yield Step("replace_pattern", expression, content.encode())
    elif characters and set(characters).isdisjoint(content):
        yield from (Step("replace", character, content.encode()) for character in characters)
    else:
        raise UnsupportedError(f"the normalizer Replace with the pattern {expression!r}")


def byte_level_steps(document: Document) -> Iterator[Step]:
    (splitter,) = _components(document, "pre_tokenizer", [["ByteLevel"]])
    _components(document, "decoder", [["ByteLevel"], []])
    if not splitter.get("use_regex", True):
        raise UnsupportedError("the pre_tokenizer's option use_regex = false")
    if splitter["add_prefix_space"]:
        yield Step("leading_space", "always")


def metaspace_steps(document: Document) -> Iterator[Step]:
    *outer, splitter = _components(
        document, "pre_tokenizer", [["Metaspace"], ["WhitespaceSplit", "Metaspace"]]
    )
    if not document["model"].get("fuse_unk", True) and not spells_in_bytes(document):
        raise UnsupportedError("the model's option fuse_unk = false")
    if outer:
        yield Step("split_at_whitespace")
    scheme = _prepend_scheme(splitter)
    # `tokenizers` then adds a space only if none was stripped.
    if scheme == "first" and Step("strip_left") in normalizer_steps(document):
        raise UnsupportedError("the normalizer Strip on the left, with prepend_scheme = first,")
    if scheme != "never":
        yield Step("leading_space", scheme)
    if splitter.get("split", True):
        yield Step("split_at_word_markers")
    if _drops_leading_space(document, splitter):
        yield Step("drop_leading_space")


def _drops_leading_space(document: Document, splitter: Document) -> bool:
    """Returns whether the decoder does, or raises if it does more than restore spaces and bytes."""
    decoders = [each for each in flattened(document.get("decoder")) if each not in _BYTE_DECODERS]
    if decoders in ([_RESTORE_SPACES], [_RESTORE_SPACES, _STRIP_ONE_SPACE]):
        return _STRIP_ONE_SPACE in decoders
    kinds = [decoder["type"] for decoder in decoders]
    if kinds not in (["Metaspace"], []):
        raise UnsupportedError(f"the decoder {' + '.join(kinds)}")
    return _prepend_scheme(decoders[0] if decoders else splitter) != "never"


def _prepend_scheme(metaspace: Document) -> str:
    if metaspace["replacement"] != WORD_MARKER:
        raise UnsupportedError(f"Metaspace with the replacement {metaspace['replacement']!r}")
    older = "always" if metaspace.get("add_prefix_space", True) else "never"
    scheme: str = metaspace.get("prepend_scheme", older)
    if scheme not in ("always", "first", "never"):
        raise UnsupportedError(f"Metaspace with prepend_scheme = {scheme!r}")
    return scheme


def _components(document: Document, section: str, allowed: list[list[str]]) -> list[Document]:
    """Returns the components of a section, whose kinds must be one of the `allowed` lists."""
    components = list(flattened(document.get(section)))
    kinds = [component["type"] for component in components]
    if kinds not in allowed:
        raise UnsupportedError(f"the {section} {' + '.join(kinds) or 'null'}")
    return components


def framing_tokens(document: Document) -> tuple[list[str], list[str]]:
    """Returns the tokens that the post-processor puts before a text, and after it."""
    before: list[str] = []
    after: list[str] = []
    for processor in flattened(document.get("post_processor")):
        if processor["type"] in ("RobertaProcessing", "BertProcessing"):
            before, after = [processor["cls"][0], *before], [*after, processor["sep"][0]]
        elif processor["type"] == "TemplateProcessing":
            names = [item.get("SpecialToken", {}).get("id") for item in processor["single"]]
            text_index = names.index(None)
            before = [*names[:text_index], *before]
            after = [*after, *names[text_index + 1 :]]
        elif processor["type"] != "ByteLevel":  # That one changes only offsets.
            raise UnsupportedError(f"the post_processor {processor['type']}")
    return before, after


def added_step(token: Document, is_control: bool) -> Step:
    """Returns the step that finds an added token in a text.

    A control token is one that a text must not be able to spell.
    """
    known = ("id", "content", "__type", *TOKEN_FLAGS)
    if unknown := [key for key, value in token.items() if value and key not in known]:
        raise UnsupportedError(f"the option {unknown[0]} of the token {token['content']!r}")
    flags = {flag for flag in TOKEN_FLAGS if token.get(flag)}
    if is_control:
        flags |= {"control", "special"}
    argument = " ".join([str(int(token["id"])), *sorted(flags)])
    return Step("added", argument, token["content"].encode())


def vocabulary(
    pieces: Sequence[str], num_tokens: int, steps: Sequence[Step], origin: Path, **parts: Any
) -> Vocabulary:
    """Returns a vocabulary with these steps. The pieces after `num_tokens` stand for spare rows."""
    spare = [Step("first_spare_row", str(num_tokens))] if num_tokens < len(pieces) else []
    scores, packed = Vocabulary.rank_scores(len(pieces)), pack_steps([*steps, *spare])
    return Vocabulary(tuple(pieces), scores, pipeline=packed, origin=origin, **parts)


def listed_pieces(document: Document) -> dict[int, str]:
    """Returns the model's own pieces by their ids. Unigram lists them, and BPE numbers them."""
    vocab = document["model"]["vocab"]
    if isinstance(vocab, dict):
        return {index: piece for piece, index in vocab.items()}
    return {index: piece for index, (piece, _) in enumerate(vocab)}


def all_pieces(document: Document) -> dict[int, str]:
    added = document.get("added_tokens", ())
    return listed_pieces(document) | {token["id"]: token["content"] for token in added}


def merge_lines(document: Document) -> list[str]:
    """Returns each merge as its two pieces with a space between them.

    It leaves out those that no word can need, as a word has no space and no NUL.
    """
    merges = document["model"]["merges"]
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges)
    return [" ".join(pair) for pair in pairs if {" ", "\0"}.isdisjoint("".join(pair))]
