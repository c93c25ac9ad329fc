"""How to talk to a model: what goes around a text, and which languages and directions it has."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from unity_ggml.formats.layer import Value

SEQUENCE_TO_SEQUENCE, LANGUAGE_MODEL, ENCODER = "sequence_to_sequence", "language_model", "encoder"
FROM, TO, TASK, TEXT = "from", "to", "task", "text"

Template = tuple[int | str, ...]
"""Token ids, and slots for the text, a direction's task, and the tokens of its two languages."""


class Direction(NamedTuple):
    source: str
    """Empty if the model takes any language."""
    target: str
    task: str = ""
    """The words that ask for it, such as T5's `translate English to German:`."""


@dataclass(frozen=True)
class Protocol:
    role: str = ENCODER
    source: Template = (TEXT,)
    target: Template = ()
    """What each target starts with. Here and in the next two, ids are those of the target."""
    ends: tuple[int, ...] = ()
    never_written: tuple[int, ...] = ()
    languages: Mapping[str, int | None] = field(default_factory=dict)
    """Each language's code, with its token if it has one."""
    directions: tuple[Direction, ...] = ()
    """If there are none, each of the languages translates into each other."""
    default_language: str = ""
    """The language that fills a slot of the source when none is given."""
    takes_prompts: bool = False
    """Whether a text with no target language is a prompt, which says its own task."""
    sentence_level: bool = True
    """Whether the model takes one sentence at a time, and not a whole document."""
    never_first: tuple[int, ...] = ()
    """These may not directly follow the start of a target."""
    markers: Mapping[str, int] = field(default_factory=dict)
    """The tokens of a model whose target has the slots `from` and `task`, by their purpose.

    `transcribe` or `translate` fills `task`. Earlier text follows `context`. The probability of
    `no_speech` in place of the language tells silence and music.
    """
    alignment_heads: tuple[tuple[int, int], ...] = ()
    """Each layer and head of the decoder whose attention to the encoder follows the speech."""

    @property
    def language_tokens(self) -> dict[str, int]:
        return {code: token for code, token in self.languages.items() if token is not None}

    @property
    def targets(self) -> list[str]:
        """The languages that the model writes."""
        return list(dict.fromkeys(each.target for each in self.directions) or self.languages)

    def translates(self, source: str | None, target: str | None) -> bool:
        pairs = {(each.source, each.target) for each in self.directions}
        return bool(pairs & {(source, target), ("", target)}) if pairs else target in self.languages

    def filled(
        self, template: Template, source: str = "", target: str = "", text: Iterable[int] = ()
    ) -> list[int]:
        """Returns the tokens of a template for these languages and this text.

        A task is left out, unless a marker stands for it.
        """
        task = self.markers.get("transcribe" if target in ("", source) else "translate")
        tokens = {FROM: self.languages.get(source), TO: self.languages.get(target), TASK: task}
        found: list[int | None] = []
        for item in template:
            found += text if item == TEXT else [item if isinstance(item, int) else tokens[item]]
        return [token for token in found if token is not None]

    def with_directions(self, directions: Iterable[Direction]) -> Protocol:
        """Returns the protocol with these directions, and only the languages that they name."""
        directions = tuple(directions)
        codes = (code for each in directions for code in (each.source, each.target) if code)
        languages = {code: self.languages.get(code) for code in codes}
        return replace(self, directions=directions, languages=languages)

    def limited_to(self, directions: Iterable[Direction]) -> Protocol:
        """Returns the protocol of a fine-tune that is told its source, and learned only these.

        The first source becomes the default, and an empty one stands for each of the languages. A
        model that stays within one language is taken to summarise, and so gets each text whole.
        """
        every = self.default_language, *self.languages
        pairs = dict.fromkeys(
            Direction(source, each.target)
            for each in directions
            for source in ([each.source] if each.source else every)
        )
        return replace(
            self,
            directions=tuple(pairs),
            default_language=next(iter(pairs)).source,
            sentence_level=any(each.source != each.target for each in pairs),
        )

    def within(self, codes: Collection[str]) -> Protocol:
        """Returns the protocol for these languages alone, or all of it if there are none."""
        if not codes:
            return self
        default = self.default_language
        if default and default not in codes:
            default = next(iter(codes))
        languages = {code: token for code, token in self.languages.items() if code in codes}
        narrowed = replace(self, languages=languages, default_language=default)
        if not self.directions:
            return narrowed
        kept = [d for d in self.directions if d.target in codes and d.source in ("", *codes)]
        narrowed = narrowed.with_directions(kept)
        if all(each.source for each in kept):
            return narrowed
        # A model that took any source now takes only these.
        sources = {code: None for code in codes if code not in narrowed.languages}
        return replace(narrowed, languages={**narrowed.languages, **sources})

    def renumbered(self, source_ids: Mapping[int, int], target_ids: Mapping[int, int]) -> Protocol:
        """Returns the protocol with new ids. Only a token that is never written may lack one."""

        def mapped(template: Template, ids: Mapping[int, int]) -> Template:
            return tuple(ids[item] if isinstance(item, int) else item for item in template)

        return replace(
            self,
            source=mapped(self.source, source_ids),
            target=mapped(self.target, target_ids),
            ends=tuple(target_ids[token] for token in self.ends),
            never_written=tuple(target_ids[t] for t in self.never_written if t in target_ids),
            never_first=tuple(target_ids[t] for t in self.never_first if t in target_ids),
            markers={purpose: target_ids[token] for purpose, token in self.markers.items()},
            languages={c: t if t is None else source_ids[t] for c, t in self.languages.items()},
        )

    def to_keys(self) -> dict[str, Value]:
        """Returns the fields as a file stores them."""
        languages = (
            f"{c}\t{'' if token is None else token}" for c, token in self.languages.items()
        )
        keys = vars(self) | {
            **{name: " ".join(map(str, getattr(self, name))) for name in _LISTS},
            "languages": "\n".join(languages),
            "directions": "\n".join("\t".join(each) for each in self.directions),
            "markers": "\n".join(f"{purpose}\t{token}" for purpose, token in self.markers.items()),
            "alignment_heads": "\n".join(
                f"{layer}\t{head}" for layer, head in self.alignment_heads
            ),
        }
        return {name: value for name, value in keys.items() if value or name not in _OPTIONAL}

    @staticmethod
    def from_keys(keys: Mapping[str, Any], source_size: int, target_size: int) -> Protocol:
        """Undoes `to_keys` for vocabularies of these sizes. Raises `ValueError` if it cannot."""

        def text(name: str) -> str:
            return str(keys.get(name, ""))

        def token(word: str, size: int) -> int:
            if not 0 <= int(word) < size:
                raise ValueError(f"its protocol has the token {word}, which its vocabulary lacks")
            return int(word)

        def template(name: str, size: int) -> Template:
            words = text(name).split()
            return tuple(w if w in (FROM, TO, TASK, TEXT) else token(w, size) for w in words)

        def rows(name: str) -> list[list[str]]:
            return [line.split("\t") for line in text(name).split("\n") if line]

        return Protocol(
            text("role"),
            template("source", source_size),
            template("target", target_size),
            tuple(token(word, target_size) for word in text("ends").split()),
            tuple(token(word, target_size) for word in text("never_written").split()),
            {code: token(word, source_size) if word else None for code, word in rows("languages")},
            tuple(Direction(source, target, task) for source, target, task in rows("directions")),
            text("default_language"),
            keys.get("takes_prompts") is True,
            keys.get("sentence_level") is True,
            tuple(token(word, target_size) for word in text("never_first").split()),
            {purpose: token(word, target_size) for purpose, word in rows("markers")},
            tuple((int(layer), int(head)) for layer, head in rows("alignment_heads")),
        )


_LISTS = ("source", "target", "ends", "never_written", "never_first")
_OPTIONAL = ("never_first", "markers", "alignment_heads")
