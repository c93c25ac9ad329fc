"""Translates a sample with a model before and after trimming, and counts what changed."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from unity_ggml.formats import Model, Role, TensorType, UnityError, read_file
from unity_ggml.formats.parts import select
from unity_ggml.formats.protocol import Protocol
from unity_ggml.formats.trimming import keep_tokens, kept_in
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize import Recipe
from unity_ggml.toolkit.calibration.working_copy import temporary_copy
from unity_ggml.toolkit.trimming.directions import (
    Pair,
    choose_directions,
    english_of,
    group_lines,
)
from unity_ggml.toolkit.trimming.languages import Language
from unity_ggml.toolkit.trimming.sample_sentences import SENTENCES
from unity_ggml.toolkit.trimming.summary import BUILT_IN, OWN_TEXT, Change, Sample

# A larger model runs in four bits, so that the sample takes little time, memory and disk.
_MAX_UNROUNDED_PARAMETERS = 100_000_000
_FOUR_BITS = Recipe("sample", {Role.MATRIX: TensorType.Q4_0, Role.EMBEDDING: TensorType.Q4_0})
_MAX_TOKENS = 40  # Enough for a sentence, and a bound on the time if a model rambles.
_WORDS_IN_A_LINE = 8

Texts = Mapping[Pair, Sequence[str]]


def translate_samples(
    whole: Model, trimmed: Model, own_lines: Sequence[str], folder: Path, threads: int | None
) -> list[Sample]:
    """Returns the results for the built-in sentences, and for `own_lines` if there are any.

    Both models have the same weights, so whatever changes is due to trimming. They are written to
    `folder` for the while, and only one is in memory at a time.
    """
    if whole.protocol.markers:
        raise UnityError("the model takes only speech; `compare --audio` measures it on yours")
    if not {"text_encoder", "text_decoder"} <= whole.layers.keys():
        raise UnityError("the model does not translate text")
    after, kept = trimmed.vocabularies[0], kept_in(trimmed, whole)
    assert kept
    kept_codes = after.trimmed_to.split()
    directions = choose_directions(trimmed.protocol, [] if kept_codes else own_lines)

    text_model = select(whole, ["text"])
    is_large = text_model.num_parameters > _MAX_UNROUNDED_PARAMETERS
    recipe = _FOUR_BITS if is_large and not text_model.is_quantized else None
    with temporary_copy(text_model, recipe, folder, threads) as whole_path:
        with NativeModel(whole_path, threads) as native:
            samples = {
                BUILT_IN: _built_in_texts(native, whole.protocol, directions),
                OWN_TEXT: group_lines(trimmed.protocol, kept_codes, own_lines, directions),
            }
            expected = {name: _translate_all(native, texts) for name, texts in samples.items()}
        cut = keep_tokens(read_file(whole_path).model, kept, after.trimming, after.trimmed_to)
        with (
            temporary_copy(cut, None, folder, threads) as path,
            NativeModel(path, threads) as native,
        ):
            found = {name: _translate_all(native, texts) for name, texts in samples.items()}
        del cut  # Windows cannot remove a file that is open.
    if not any(samples.values()):
        raise UnityError("there is no text in its languages; --vocabulary-from gives some")
    return [
        _compared(name, texts, expected[name], found[name])
        for name, texts in samples.items()
        if texts
    ]


def _built_in_texts(whole: NativeModel, protocol: Protocol, directions: Sequence[Pair]) -> Texts:
    """Deals the sentences out among the directions. The whole model puts them in each source."""
    english = english_of(protocol)
    texts = {}
    for index, direction in enumerate(directions):
        sentences = list(SENTENCES[index :: len(directions)])
        source = direction.source
        if source in (None, english):
            texts[direction] = sentences
        elif english and protocol.translates(english, source):
            texts[direction] = _translate(whole, Pair(english, source), sentences)
        elif source and (words := Language.named(source, protocol).common_words()):
            pick = random.Random(index).choices
            texts[direction] = [" ".join(pick(words, k=_WORDS_IN_A_LINE)) for _ in sentences]
    return texts


def _translate(native: NativeModel, direction: Pair, texts: Sequence[str]) -> list[str]:
    translations = native.translate(
        texts,
        src_lang=direction.source,
        tgt_lang=direction.target,
        beam_size=1,
        min_length=1,
        max_length=_MAX_TOKENS,
        truncate=True,
        exact=True,
    )
    return [each.text for each in translations]


def _translate_all(native: NativeModel, texts: Texts) -> list[str]:
    return [text for pair, sources in texts.items() for text in _translate(native, pair, sources)]


def _compared(name: str, texts: Texts, before: list[str], after: list[str]) -> Sample:
    sources = (source for group in texts.values() for source in group)
    changes = [each for each in map(Change, sources, before, after) if each.before != each.after]
    return Sample(name, [str(pair) for pair in texts if texts[pair]], len(before), changes)
