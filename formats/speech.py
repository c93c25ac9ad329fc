"""The two parts with which a model speaks, and the tables among their options.

The vocoder's tensors have transformers' names, with weight norm folded in. A transposed convolution
is stored as the matrix `(taps * out, in)`. A table is a string with a line of `name=number` for
each entry. The layer `t2u_model` has these options:

- `has_encoder`, and `reads_eos` if its input includes the text's final EOS.
- `eos_idx`, `pad_idx`, and `unit_offset`, which is taken from a token's id to get the vocoder's.
- `search_rule`, `beam_size` and `max_length`, the defaults of v1's search.
- `languages`, a table of each language's token.
- In v2, `characters`, a table of their ids; `unknown_character`, the id of any other; `spellings`,
  a table of the tokens that are spelled otherwise than their pieces; and `gives_durations`, if each
  unit is one frame already.
- `carried`, if the file does not say how to run this part until it is repacked.

`vocoder` has `languages` and `speakers`, tables of each language's row and of its default speaker,
and `predicts_durations`, if units are repeated as `dur_predictor` says.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from unity_ggml.formats.layer import Config, Layer
from unity_ggml.formats.model import Model

T2U, VOCODER = "t2u_model", "vocoder"


def pack_table(entries: Iterable[tuple[str, int]]) -> str:
    """Returns a line of `name=number` for each entry, without any name that has a line break."""
    ordered = sorted(entries, key=lambda entry: (entry[1], entry[0]))
    return "\n".join(f"{name}={number}" for name, number in ordered if "\n" not in name)


def table_entries(part: Layer, key: str) -> list[tuple[str, str]]:
    """Returns each name in the table `key` of a part's options, with its number as text."""
    entries = []
    for line in str(part.options.get(key, "")).split("\n"):
        if line:
            name, _, number = line.rpartition("=")
            entries.append((name, number))
    return entries


def table_names(part: Layer, key: str) -> list[str]:
    return [name for name, _ in table_entries(part, key)]


def with_part(model: Model, name: str, part: Layer) -> Model:
    return replace(model, root=replace(model.root, children={**model.root.children, name: part}))


def with_options(model: Model, name: str, options: Config) -> Model:
    """Adds options to a part, if the model has it. Empty tables are left out."""
    part = model.root.children.get(name)
    if part is None:
        return model
    added = {key: value for key, value in options.items() if value != ""}
    return with_part(model, name, replace(part, options={**part.options, **added}))


def has_vocoder(model: Model) -> bool:
    return VOCODER in model.root.children


def without_vocoder(model: Model) -> Model:
    if not has_vocoder(model):
        return model
    parts = {name: part for name, part in model.root.children.items() if name != VOCODER}
    tensors = {n: tensor for n, tensor in model.tensors.items() if not n.startswith(f"{VOCODER}.")}
    return replace(model, root=replace(model.root, children=parts), tensors=tensors)


def with_vocoder(model: Model, vocoder: Model) -> Model:
    """Returns `model` with the vocoder of the model `vocoder`, in place of any that it had."""
    part = vocoder.root.children[VOCODER]
    model = without_vocoder(model)
    tensors = {name: vocoder.tensor(name) for name in vocoder.specs if name.startswith(VOCODER)}
    model = replace(with_part(model, VOCODER, part), tensors={**model.tensors, **tensors})
    if T2U not in model.layers:
        return model
    gives_durations = model.layers[T2U].options.get("gives_durations")
    predicts = "dur_predictor" in part.children and not gives_durations
    return with_options(model, VOCODER, {"predicts_durations": predicts})


def missing_table(model: Model) -> str | None:
    """Returns the name of the table that the text-to-unit part needs and lacks, or None."""
    if T2U not in model.layers:
        return None
    needed = "characters" if f"{T2U}.decoder_frontend.embed_char" in model.layers else "languages"
    return None if needed in model.layers[T2U].options else needed


def spoken_languages(model: Model) -> list[str]:
    """Returns the languages that the text model, the unit model and the vocoder all have."""
    parts = model.root.children
    has_parts = all(name in parts for name in ("text_decoder", T2U, VOCODER))
    if not model.vocabulary or missing_table(model) or not has_parts:
        return []
    of_vocoder = table_names(parts[VOCODER], "languages")
    of_units = table_names(parts[T2U], "languages") or of_vocoder
    return [code for code in model.protocol.languages if code in of_units and code in of_vocoder]
