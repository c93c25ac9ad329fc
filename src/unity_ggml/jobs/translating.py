"""Translates items: texts, documents and recordings, into one language or several."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from unity_ggml.base.errors import UnityError
from unity_ggml.base.progress import Progress
from unity_ggml.jobs.items import Done, Flag, Item, Result
from unity_ggml.jobs.request import Fields, Settings
from unity_ggml.jobs.worker import Worker, blame
from unity_ggml.media.brief import Translator
from unity_ggml.media.documents.files import TranslatedDocument, translate_with_model
from unity_ggml.media.sound import Loss
from unity_ggml.model import LoadedModel, Recording
from unity_ggml.native_loader import NativeError, Translation
from unity_ggml.native_loader.terms import check_serves_several, fixed
from unity_ggml.subtitles import to_srt, to_vtt

_AT_A_LINE = re.compile(r"(?:line (\d+): )?(.*)", re.DOTALL)


class Translating(Worker):
    def __init__(self, model: LoadedModel, settings: Settings) -> None:
        super().__init__(model, settings)
        self.options: dict[str, Any] = {**settings.options}
        self.track: int | None = self.options.pop("track", None)
        self.options["glossary"] = fixed(self.options.get("glossary"))
        self.languages: Sequence[str | None] = settings.tgt_langs or [None]

    def check(self, kinds: Collection[str], fields: Fields) -> None:
        """Refuses options with which every input of these kinds would fail."""
        rows_give_target, has_several = fields.tgt_lang is not None, len(self.languages) > 1
        if rows_give_target and has_several:
            raise UnityError("where rows name their own targets, give one language as the default")
        if rows_give_target or has_several:
            check_serves_several(self.options.get("glossary"))
        for language in self.languages:
            options = self.options_for(language)
            if "recording" in kinds:
                self.model.resolve_options("speech", **options)
            if set(kinds) - {"recording"} and (language or not rows_give_target):
                self.model.resolve_options("text", **options)

    def options_for(self, language: str | None, **own: str) -> dict[str, Any]:
        """`own` are a row's, which go before all others."""
        return {**self.options, **({"tgt_lang": language} if language else {}), **own}

    def run_texts(self, items: Sequence[Item]) -> list[Result]:
        own = dict(items[0].options)
        try:  # A row may name a wrong language, or lack one.
            for language in self.languages if own or not self.settings.tgt_langs else ():
                self.model.resolve_options("text", **self.options_for(language, **own))
        except NativeError as error:
            return [Result(error=blame(error))] * len(items)
        translator, texts = self._translator(**own), [item.source or "" for item in items]
        rows = translator.in_detail(texts) if self.settings.as_json else translator.briefly(texts)
        return [
            Result(error=str(row))
            if isinstance(row, NativeError)
            else self.result(list(map(self.spell, row)), row)
            for row in rows
        ]

    def run_file(self, path: str, item: Item) -> Result:
        return self.document(path, item)

    def run_recordings(self, items: Iterable[Item]) -> Generator[Done, None, None]:
        started: deque[Item] = deque()

        def recordings() -> Iterator[Recording]:
            for item in items:
                started.append(item)
                yield from (self.recording(item, language) for language in self.languages)

        with closing(self.model.translate_in_order(recordings(), **self.options)) as finished:
            for in_each_language in zip(*[finished] * len(self.languages), strict=True):
                item = started.popleft()
                yield item, self.heard(item, in_each_language)

    def recording(self, item: Item, language: str | None) -> Recording:
        options = self.options_for(language)
        return Recording(self.model, item.source or "", options, track=self.track)

    def heard(self, item: Item, recordings: Sequence[Recording]) -> Result:
        """Returns an item's result, given its finished recording for each language."""
        try:
            return self._transcript(item, [each.result() for each in recordings])
        except Exception as error:
            return Result(error=blame(error, item.source or ""))

    def document(self, path: str, item: Item, progress: Progress | None = None) -> Result:
        documents = translate_with_model(
            self._translator(),
            path,
            item.outputs or [None],
            progress,
            encoding=self.settings.encoding,
            anchors=item.anchors,
        )
        return self.result([each.text for each in documents], documents)

    def spell(self, translation: str) -> str:
        if self.settings.as_json:
            return json.dumps(cast("Translation", translation).to_json())
        return str(translation)

    def result(self, texts: Sequence[str], outputs: Sequence[str | TranslatedDocument]) -> Result:
        """Returns an item's text in each language, with the warnings of `outputs` as its flags."""
        flags = []
        for language, output in zip(self.languages, outputs, strict=True):
            for warning in getattr(output, "warnings", ()):
                line, message = _AT_A_LINE.findall(warning)[0]
                flags.append(Flag(message, language if texts[1:] else None, int(line or 0) or None))
        return Result(texts, flags)

    def _translator(self, **own: str) -> Translator:
        if len(self.languages) > 1:
            return Translator(self.model, self.options_for(None, **own), self.settings.tgt_langs)
        return Translator(self.model, self.options_for(self.languages[0], **own))

    def _transcript(self, item: Item, found: Sequence[Translation]) -> Result:
        if format := self.settings.subtitles:
            texts = [(to_srt if format == "srt" else to_vtt)(each.segments) for each in found]
        else:
            texts = list(map(self.spell, found))
        for companion in item.companions:
            _check_says_the_same(companion, texts)
        # A recording that lost sound fails, but keeps the text of the rest.
        losses = [warning for warning in found[0].warnings if isinstance(warning, Loss)]
        flags = [flag for flag in self.result(texts, found).flags if flag.warning not in losses]
        return Result(texts, flags, "; ".join(losses) or None)


def _check_says_the_same(path: Path, texts: Sequence[str]) -> None:
    """Refuses a file that has other words than a result. An earlier run's file has the same."""
    words = path.read_text("utf-8", "replace").split() if path.is_file() else []
    if words and words not in [text.split() for text in texts]:
        raise UnityError(f"{path.name} is already beside it; to replace that, add --overwrite")
