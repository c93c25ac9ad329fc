"""The text that calibration and tuning use when the user gives none.

A language model wrote the files in `text/` for this project. Each has a sentence to a line, and a
blank line between passages. English has thousands of sentences, and each other language 25.
"""

from __future__ import annotations

import logging
import random
from importlib.resources import files
from typing import NamedTuple

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.protocol import Protocol
from unity_ggml.native_loader.languages import are_same_language, code_among
from unity_ggml.toolkit.calibration.examples import DECODER, SPEECH, Runner

log = logging.getLogger(__name__)

ENGLISH = "eng"
_FOLDER = files(__package__) / "text"
LANGUAGES = sorted(each.name.removesuffix(".txt") for each in _FOLDER.iterdir())
# Few tokenizers need less than this for a sentence of the English text, on average.
_TOKENS_PER_SENTENCE = 20


class ShippedTexts(NamedTuple):
    texts: list[str]
    """In a seeded order, so that any part of the list is as varied as the whole."""
    src_lang: str | None
    """The source language to give the model with them."""


def read_passages(language: str) -> list[list[str]]:
    """Returns the sentences of each passage in one of `LANGUAGES`."""
    text = (_FOLDER / f"{language}.txt").read_text("utf-8")
    return [passage.splitlines() for passage in text.split("\n\n")]


def shipped_texts(runner: Runner, src_lang: str | None, max_tokens: int) -> ShippedTexts:
    """Returns sentences that the model can read, or passages if it takes each text whole.

    They are in `src_lang`, or else in a language that the model takes. If that is not English and
    the model can write it, about `max_tokens` tokens of the English are translated into it.
    """
    check_reads_text(runner)
    protocol = runner.protocol
    if not src_lang and any(not each.source for each in protocol.directions):
        return ShippedTexts(_shuffled(_in_any_language(runner)), None)

    language = src_lang or _source_of(protocol)
    shipped = _shipped_as(language) if language else ENGLISH
    texts = _texts_in(shipped, runner) if shipped else []
    if language and shipped != ENGLISH:
        translated = _translated_into(language, runner, max_tokens)
        if not texts and not translated:
            raise UnityError(
                f"no text in {language} is shipped, and {runner.path} cannot translate English"
                " into it; give some with --input"
            )
        if not translated:
            log.warning("only 25 sentences in %s are shipped; --input would do better", language)
        texts += translated
    # Without a source language, a model that takes prompts gets some of the texts as prompts.
    return ShippedTexts(_shuffled(texts), src_lang if protocol.takes_prompts else language)


def reads_text(runner: Runner) -> bool:
    return runner.has(runner.text_encoder) and runner.stored.vocabulary is not None


def check_reads_text(runner: Runner) -> None:
    if not reads_text(runner) and runner.has(SPEECH):
        raise UnityError(f"{runner.path} takes only speech, and none is shipped; give --audio")
    runner.require(runner.text_encoder, "text")


def _source_of(protocol: Protocol) -> str | None:
    """Returns the model's code for English, or else for a source that is shipped, or any other."""
    sources = [each.source for each in protocol.directions] or list(protocol.languages)

    def rank(code: str) -> tuple[bool, bool, bool]:
        shipped = _shipped_as(code)
        return shipped == ENGLISH, shipped is not None, code == protocol.default_language

    return max(sources, key=rank, default=None)


def _shipped_as(language: str) -> str | None:
    return next((each for each in LANGUAGES if are_same_language(each, language)), None)


def _texts_in(language: str, runner: Runner) -> list[str]:
    passages = read_passages(language)
    if runner.is_language_model or not runner.protocol.sentence_level:
        space = "" if language in ("jpn", "zho") else " "
        return [space.join(passage) for passage in passages]
    return [sentence for passage in passages for sentence in passage]


def _in_any_language(runner: Runner) -> list[str]:
    """Returns texts for a model that does not say which languages it reads."""
    by_language = {language: _texts_in(language, runner) for language in LANGUAGES}
    if len(targets := runner.protocol.targets) == 1:
        # It is made for a group of languages, which English is no likelier to be in than another.
        by_language[ENGLISH] = _shuffled(by_language[ENGLISH])[: len(by_language["fra"])]
        by_language.pop(_shipped_as(targets[0]) or "", None)
    pieces = runner.stored.vocabularies[0].pieces
    unknown = pieces.index("<unk>") if "<unk>" in pieces else None
    texts = (text for each in by_language.values() for text in each)
    return [text for text in texts if unknown not in runner.native.tokenize(text)]


def _translated_into(language: str, runner: Runner, max_tokens: int) -> list[str]:
    """Returns the model's translations of some of the English, or none if it cannot make them."""
    protocol = runner.protocol
    codes = list(protocol.languages)
    source, target = code_among(ENGLISH, codes), code_among(language, codes)
    if not runner.has(DECODER) or not source or not protocol.translates(source, target):
        return []
    english = _shuffled(_texts_in(ENGLISH, runner))[: 1 + max_tokens // _TOKENS_PER_SENTENCE]
    translations = runner.native.translate(
        english, src_lang=source, tgt_lang=target, beam_size=1, model_defaults=False
    )
    return [each.text for each in translations]


def _shuffled(texts: list[str]) -> list[str]:
    return random.Random(0).sample(texts, len(texts))
