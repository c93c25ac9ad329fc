"""Runs a batch of items through the model, here or on a worker of a cluster."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from unity_ggml import subtitles as captions
from unity_ggml.formats import UnityError
from unity_ggml.jobs.items import Item, Result
from unity_ggml.jobs.request import Settings
from unity_ggml.media.documents import translate_file, translate_with_model
from unity_ggml.media.sound import Loss
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import DeviceError, FileChangedError, NativeError, Translation

# An item's text in one language, and the warnings about it.
_Output = tuple[str, Sequence[str]]
_PASSAGES_AT_ONCE = 256


class Worker:
    def __init__(self, model: LoadedModel, settings: Settings) -> None:
        self._model, self._settings = model, settings

    def run(self, items: Sequence[Item]) -> list[Result]:
        """Returns a result for each item. A bad item gets an error, and spoils no other."""
        results = [Result(error=item.problem) for item in items]
        texts_by_options = defaultdict(list)
        for index, item in enumerate(items):
            if item.source is None:
                continue
            if item.kind == "text":
                texts_by_options[item.options].append(index)
            else:
                results[index] = _or_error(partial(self._run_file, item), item.source)
        for row_options, indices in texts_by_options.items():
            texts = [items[index].source or "" for index in indices]
            found = self._run_texts(texts, dict(row_options))
            for index, result in zip(indices, found, strict=True):
                results[index] = result
        return results

    def _run_texts(self, texts: list[str], row_options: Mapping[str, str]) -> list[Result]:
        try:
            by_language = self._translate(texts, row_options)
        except (DeviceError, FileChangedError):
            raise
        except NativeError as error:
            if len(texts) == 1:
                return [Result(error=str(error))]
            # Halving finds a bad text in a few calls, and keeps the others in batches.
            middle = len(texts) // 2
            first_half = self._run_texts(texts[:middle], row_options)
            return first_half + self._run_texts(texts[middle:], row_options)
        return [
            self._result([(self._spell(each), each.warnings) for each in translations])
            for translations in zip(*by_language, strict=True)
        ]

    def _translate(
        self, texts: list[str], row_options: Mapping[str, str]
    ) -> list[list[Translation]]:
        """Returns a list of translations for each target language."""
        tgt_langs = self._settings.tgt_langs
        options = {**self._settings.options, **row_options}
        if len(tgt_langs) > 1:
            by_language = self._model.translate_to(texts, tgt_langs, **options)
            return [by_language[language] for language in tgt_langs]
        if tgt_langs:
            options.setdefault("tgt_lang", tgt_langs[0])
        return [self._model.translate(texts, **options)]

    def _run_file(self, item: Item) -> Result:
        assert item.source is not None
        if item.kind == "document" and len(self._settings.tgt_langs) > 1:
            return self._result(self._run_document_for_each_language(item.source, item))
        run = self._run_recording
        if item.kind == "document":
            run = partial(self._run_document, item=item)
        languages: Sequence[str | None] = self._settings.tgt_langs or [None]
        options = self._settings.options
        outputs = [run(item.source, {**options, "tgt_lang": each}) for each in languages]
        for path in item.companions:
            _check_says_the_same(path, [text for text, _ in outputs])
        # A recording that lost sound fails, but keeps the text of the rest.
        losses = [warning for warning in outputs[0][1] if isinstance(warning, Loss)]
        kept = [(text, [each for each in own if each not in losses]) for text, own in outputs]
        return self._result(kept)._replace(error="; ".join(losses) or None)

    def _run_document(self, path: str, options: Mapping[str, Any], item: Item) -> _Output:
        document = translate_with_model(
            self._model,
            path,
            options,
            encoding=self._settings.encoding,
            output=item.outputs[0],
            anchors=item.anchors,
        )
        return document.text, document.warnings

    def _run_document_for_each_language(self, path: str, item: Item) -> list[_Output]:
        """Returns the document in each language. Its passages are encoded once for all of them."""
        known: dict[str, list[Translation]] = {}

        def translate(language_index: int, texts: list[str]) -> list[Translation]:
            new_texts = [text for text in dict.fromkeys(texts) if text not in known]
            for start in range(0, len(new_texts), _PASSAGES_AT_ONCE):
                batch = new_texts[start : start + _PASSAGES_AT_ONCE]
                for text, *translations in zip(batch, *self._translate(batch, {}), strict=True):
                    known[text] = translations
            return [known[text][language_index] for text in texts]

        outputs: list[_Output] = []
        # An empty text gives the model's own spelling of the languages.
        for index, [probe] in enumerate(self._translate([""], {})):
            document = translate_file(
                path,
                partial(translate, index),
                src_lang=probe.source_language,
                tgt_lang=probe.language,
                encoding=self._settings.encoding,
                output=item.outputs[index],
                anchors=item.anchors,
            )
            outputs.append((document.text, document.warnings))
        return outputs

    def _run_recording(self, path: str, options: Mapping[str, Any]) -> _Output:
        translation = self._model.translate_audio(path, **options)
        if self._settings.subtitles is None:
            return self._spell(translation), translation.warnings
        to_subtitles = captions.to_srt if self._settings.subtitles == "srt" else captions.to_vtt
        return to_subtitles(translation.segments), translation.warnings

    def _spell(self, translation: Translation) -> str:
        return json.dumps(translation.to_json()) if self._settings.as_json else translation.text

    def _result(self, outputs: Sequence[_Output]) -> Result:
        texts = [text for text, _ in outputs]
        if len(outputs) == 1:
            return Result(texts, outputs[0][1])
        warnings = [
            f"{language}: {warning}"
            for language, (_, own_warnings) in zip(self._settings.tgt_langs, outputs, strict=True)
            for warning in own_warnings
        ]
        return Result(texts, warnings)


def _check_says_the_same(path: Path, texts: Sequence[str]) -> None:
    """Refuses a file that has other words than a result. An earlier run's file has the same."""
    words = path.read_text("utf-8", "replace").split() if path.is_file() else []
    if words and words not in [text.split() for text in texts]:
        raise UnityError(f"{path.name} is already beside it; to replace that, add --overwrite")


def _or_error(run: Callable[[], Result], path: str) -> Result:
    """Returns the result for a file, or what is wrong with it, without repeating its name."""
    try:
        return run()
    except (DeviceError, FileChangedError):
        raise
    except UnityError as error:
        return Result(error=str(error).removeprefix(f"{path}: "))
    except OSError as error:
        return Result(error=error.strerror or str(error))
