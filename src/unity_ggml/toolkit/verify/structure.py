"""Checks of everything that must match exactly: config, vocabulary, protocol and checksums."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from unity_ggml.formats import Model, ModelFile, Vocabulary
from unity_ggml.formats.layer import GROUP, Config, Layer
from unity_ggml.formats.metadata import VOCABULARIES
from unity_ggml.toolkit.verify.report import Check

# These options only guide how a tensor is made or rounded, and Meta's files lack the first.
_SHOWN_BY_THE_WEIGHTS = ("first_position", "reads_features")
_IF_DECLARED = ", or give `verify` the --direction that the file was converted with"


def owner_of(model: Model, tensor: str) -> str:
    """Returns the name of the layer under which a tensor is reported."""
    parent = tensor.rpartition(".")[0]
    if parent in model.layers and tensor in model.layers[parent].own_tensors(parent):
        return parent
    if tensor in model.layers:  # A table of positions has its layer's name.
        return tensor
    return next((n for n, layer in model.layers.items() if tensor in layer.own_tensors(n)), tensor)


def check_config(model: Model, source: Model) -> Iterator[Check]:
    """Yields a check of the hparams, and of each layer's config."""
    yield Check.mismatch(
        "hparams", "config", _differences(model.hparams, source.hparams, source.hparams)
    )
    # A repack declares a carried part anew, so what the file says of its layers is never used.
    carried = tuple(name for name, layer in model.layers.items() if layer.options.get("carried"))
    for name, layer in model.layers.items():
        if name.startswith(carried):
            continue
        if name not in source.layers:
            yield Check.mismatch(name, "config", "the source has no such layer")
            continue
        detail = _layer_difference(layer, source.layers[name])
        if detail or layer.kind != GROUP:
            yield Check.mismatch(name, "config", detail)


def _generation_difference(model: Model, source: Model) -> str:
    if not model.generation:
        lacking = ", ".join(source.generation)
        return _with_advice(f"the file lacks its source's generation settings ({lacking})")
    keys = {**model.generation, **source.generation}
    return _with_advice(_differences(model.generation, source.generation, keys))


def _with_advice(difference: str) -> str:
    return difference and f"{difference}; convert the source again"


def _layer_difference(found: Layer, expected: Layer) -> str:
    present = dict(found.walk())
    stored = (name for name, layer in expected.walk() if layer.kind != GROUP or layer.settings)
    absent = [name for name in stored if name not in present]
    # A layer that was cut down with --parts or --layers is a plain group.
    if found.kind != expected.kind and not (found.kind == GROUP and absent):
        return f"it is a {found.kind}, but the source has a {expected.kind}"
    if absent and found.kind != GROUP:
        return f"it lacks {absent[0]}"
    # To the runtime, an option that is absent is off.
    options = [
        key
        for key in {**expected.options, **found.options}
        if found.settings.get(key) or expected.settings.get(key)
    ]
    keys = [*expected.config, *(key for key in options if key not in _SHOWN_BY_THE_WEIGHTS)]
    return _with_advice(_differences(found.settings, expected.settings, keys))


def _differences(found: Config, expected: Config, keys: Iterable[str]) -> str:
    return "; ".join(
        f"{key} is {found.get(key)!r:.80}, but the source has {expected.get(key)!r:.80}"
        for key in keys
        if found.get(key) != expected.get(key)
    )


def check_vocabulary(model: Model, source: Model) -> Iterator[Check]:
    for field in VOCABULARIES:
        found, expected = getattr(model, field), getattr(source, field)
        needed = any(
            layer.kind == "Embedding" for n, layer in model.layers.items() if n.startswith("text_")
        )
        if found or (expected and needed):
            difference = _vocabulary_difference(found, expected)
            yield Check.mismatch(field, "config", _with_advice(difference))


def _vocabulary_difference(found: Vocabulary | None, expected: Vocabulary | None) -> str:
    sizes = [len(each.pieces) if each else 0 for each in (found, expected)]
    if not found or not expected or sizes[0] != sizes[1]:
        return f"it has {sizes[0]:,} tokens, but the source has {sizes[1]:,}"
    for index, (ours, theirs) in enumerate(zip(found.pieces, expected.pieces, strict=True)):
        if ours != theirs:
            return f"token {index} is {ours!r}, but the source has {theirs!r}"
    if not np.array_equal(found.scores, expected.scores):
        return "its scores differ from the source's"
    # Without the source's pipeline, a file holds its tokenizer in another form. Only what that
    # makes of a text can then be compared.
    if found.pipeline or not expected.pipeline:
        if found.pipeline != expected.pipeline:
            return "its normalizers or added tokens differ from the source's"
        both_have_one = found.sentencepiece and expected.sentencepiece
        if both_have_one and found.sentencepiece != expected.sentencepiece:
            return "its SentencePiece model differs from the source's"
    if found.merges != expected.merges and (found.merges or found.pipeline):
        return "its merges differ from the source's"
    if found.pipeline and found.token_types != expected.token_types:
        return "its special and added tokens are not the source's"
    return _differences(found.settings, expected.settings, found.settings)


def check_protocol(model: Model, source: Model) -> Iterator[Check]:
    """Yields a check that the file talks to the model as the source's tokenizer and config do."""
    if not model.vocabulary or not source.vocabulary:
        return
    found = model.own_protocol.to_keys()
    expected = replace(model, protocol=source.protocol).own_protocol.to_keys()
    difference = _with_advice(_differences(found, expected, found))
    if _differences(found, expected, ("directions", "default_language")):
        difference += _IF_DECLARED
    yield Check.mismatch("protocol", "config", difference)


def check_generation(model: Model, source: Model) -> Iterator[Check]:
    # Only a decoder uses these.
    if model.generation or (source.generation and "text_decoder" in model.layers):
        difference = _generation_difference(model, source)
        if model.generation.get("tgt_lang") != source.generation.get("tgt_lang"):
            difference += _IF_DECLARED
        yield Check.mismatch("generation", "config", difference)


def check_checksums(opened: ModelFile) -> Iterator[Check]:
    for name in opened.damaged():
        yield Check.mismatch(owner_of(opened.model, name), "checksum", f"{name} is damaged")
