"""Where a model comes from, and the options that apply to it whatever its layout."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_ggml.converter.depths import wrong_depths
from unity_ggml.converter.keys import Match, settle_ties
from unity_ggml.converter.readers.wrappers import unwrap_module
from unity_ggml.formats import Model, UnityError, Value, sniff_container
from unity_ggml.formats.architectures.config import field_names, updated
from unity_ggml.formats.layer import is_value
from unity_ggml.formats.parts import select
from unity_ggml.formats.speech import VOCODER, has_vocoder

if TYPE_CHECKING:
    from torch.nn import Module

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    location: str
    """A card name, a hub id, a folder, a checkpoint, a card file or a model file."""
    card: str | Path | None = None
    tokenizer: Path | None = None
    """A file or, for a model that transformers saved, also a folder or a hub id."""
    hparams: Mapping[str, Value] = field(default_factory=dict)
    parts: Collection[str] = ()
    layers: str = ""
    base: str | None = None
    """The source that a fine-tune or an adapter started from."""
    revision: str | None = None
    module: Module | None = None
    """A live module, whose class is then the `location`."""
    vocoder: str | None = None
    """A vocoder's card or checkpoint, or another source that has one."""
    name: str = ""
    license: str = ""
    """This and `name` replace the source's own."""

    @staticmethod
    def of(
        location: str | os.PathLike[str] | Module,
        card: str | os.PathLike[str] | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        hparams: Mapping[str, Value] | None = None,
        parts: str | Collection[str] = (),
        layers: str = "",
        base: str | os.PathLike[str] | None = None,
        revision: str | None = None,
        vocoder: str | os.PathLike[str] | None = None,
        name: str | None = None,
        license: str | None = None,
    ) -> Source:
        """Returns a source, given arguments in the forms that the public functions accept."""
        if isinstance(location, str | os.PathLike):
            where, module = os.fspath(location), None
        elif hasattr(location, "named_modules"):
            module = unwrap_module(location)
            where = type(module).__name__
        else:
            raise TypeError(f"expected a name, a path or a module, not {type(location).__name__}")
        if not where:
            raise UnityError("the source is empty; name a card, a hub id, a folder or a file")
        return Source(
            where,
            os.fspath(card) if card else None,
            Path(tokenizer) if tokenizer else None,
            hparams or {},
            parts.replace(",", " ").split() if isinstance(parts, str) else parts,
            layers,
            os.fspath(base) if base else None,
            revision,
            module,
            os.fspath(vocoder) if vocoder else None,
            (name or "").strip(),
            (license or "").strip().encode(errors="replace").decode(),  # It need not be UTF-8.
        )

    @property
    def asks_for_vocoder(self) -> bool:
        return bool(self.vocoder) or VOCODER in self.parts

    @property
    def is_for_vocoder_alone(self) -> bool:
        return set(self.parts) == {VOCODER}

    @property
    def is_model_file(self) -> bool:
        path = Path(self.location)
        return self.module is None and path.is_file() and sniff_container(path) is not None

    def refuse(self, *options: str, because: str) -> None:
        """Raises if any of `options` was given. `because` says why they do not apply."""
        if given := [f"--{option}" for option in options if getattr(self, option)]:
            raise UnityError(f"{self.location} {because}; leave out {' and '.join(given)}")

    def overridden(self, config: Any) -> Any:
        """Returns `config` with those of the `--hparams` that are its fields."""
        known = field_names(config)
        return updated(config, {key: value for key, value in self.hparams.items() if key in known})

    def declare(self, declare: Callable[[Any], Model], config: Any) -> Model:
        """Returns the model that `declare` makes of `config`, with `--hparams` applied."""
        return self.with_extra_hparams(declare(self.overridden(config)), field_names(config))

    def with_extra_hparams(self, model: Model, known: Collection[str] = ()) -> Model:
        """Records the `--hparams` that are not config, as Meta's converter does."""
        extra = {key: value for key, value in self.hparams.items() if key not in known}
        for key, value in extra.items():
            if not is_value(value):
                raise UnityError(f"the hparam {key} must be a boolean, a 64-bit number or text")
            close = [name for name in known if name.endswith(key)] or get_close_matches(key, known)
            hint = f"; did you mean {' or '.join(close)}?" if close else ""
            log.warning("the hparam %s is recorded, but changes no layer%s", key, hint)
        return replace(model, hparams={**model.hparams, **extra})

    def selected(self, model: Model) -> Model:
        """Returns the part of `model` that `--parts` and `--layers` ask for."""
        # A vocoder that the model does not have yet is added afterwards.
        parts = [part for part in self.parts if part != VOCODER or has_vocoder(model)]
        return select(model, parts, self.layers)

    def checked(self, matched: Match, where: object, described_by: str = "the config") -> Model:
        """Returns the selected part of the model, or raises unless the tensors fit it exactly."""
        model = settle_ties(self.selected(matched.model))
        if self.hparams:
            described_by += " with --hparams"
        advice = f"Check that {described_by} is for this checkpoint, and correct its sizes."
        if depths := wrong_depths(matched, model):
            lines = [
                f"  {stack}: the checkpoint has {found}, but {described_by} says {declared}"
                for stack, found, declared in depths
            ]
            raise UnityError("\n".join([f"{where}: the number of layers is wrong", *lines, advice]))
        model.check_tensors(str(where), matched.unexpected, matched.keys, advice)
        return model
