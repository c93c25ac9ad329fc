"""A stage for Ray Data, which spreads translation over the machines of a cluster."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from unity_ggml.formats import UnityError
from unity_ggml.jobs.items import Item, text_item
from unity_ggml.jobs.request import Fields, Settings
from unity_ggml.jobs.worker import Worker
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader.terms import check_serves_several

__all__ = ["Translator"]


class Translator:
    """Give this class to `map_batches`, with its arguments in `fn_constructor_kwargs`.

    Each worker loads `model` once, so that path must exist on every machine. A batch gains
    `output_field`, or one such column for each language if `tgt_lang` is a list of several,
    `warning_field` and `error_field`. A doubtful translation has its warnings in the first of
    these two. A bad row has its cause in the second, and an empty translation.

    With `audio`, `field` holds the paths of recordings. `from_field`, `to_field` and
    `prefix_field` name columns with a text's own settings. `threads` defaults to the `num_cpus`
    of the stage. The other options are those of `LoadedModel.translate`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        tgt_lang: str | Sequence[str] | None = None,
        field: str = "text",
        output_field: str = "translation",
        warning_field: str = "warning",
        error_field: str = "error",
        from_field: str | None = None,
        to_field: str | None = None,
        prefix_field: str | None = None,
        audio: bool = False,
        threads: int | None = None,
        device: str = "cpu",
        **options: Any,
    ) -> None:
        tgt_langs = [tgt_lang] if isinstance(tgt_lang, str) else list(tgt_lang or [])
        self._fields = Fields(field, output_field, from_field, to_field, prefix_field)
        if to_field is not None and len(tgt_langs) > 1:
            raise UnityError("with `to_field`, `tgt_lang` is a row's default, so give one language")
        if to_field is not None or len(tgt_langs) > 1:
            check_serves_several(options.get("glossary"))
        if audio and self._fields.row_options():
            raise UnityError("only texts can have languages and a prefix of their own")
        self._outputs = self._fields.added(tgt_langs)
        self._warning_field = warning_field
        self._error_field, self._is_audio = error_field, audio

        loaded = LoadedModel(model, threads or _assigned_cores(), device=device)
        # A wrong option should fail once, and not in every row.
        languages: Sequence[str | None] = tgt_langs or [None]
        for language in languages:
            to_check: dict[str, Any] = options | {"tgt_lang": language, "raw": False}
            if audio:
                loaded.translate_audio([], **to_check)
            elif language is not None or to_field is None:
                loaded.translate("", **to_check)
        self._worker = Worker(loaded, Settings(tgt_langs, options))

    def __call__(self, batch: Any) -> Any:
        """Returns the batch with its new columns, in its own format: NumPy, pandas or pyarrow."""
        is_arrow = hasattr(batch, "column_names")
        names = list(batch.column_names if is_arrow else batch.keys())
        self._check_columns(names)

        row_options = self._fields.row_options()
        columns = [_values(batch[name]) for name in [self._fields.text, *row_options.values()]]
        items = [
            self._item(value, dict(zip(row_options, own, strict=True)))
            for value, *own in zip(*columns, strict=True)
        ]
        results = self._worker.run(items)

        # Empty and not null, or a block without any error would have a column of another type.
        added = {
            name: [result.texts[index] if result.texts else "" for result in results]
            for index, name in enumerate(self._outputs)
        }
        added[self._warning_field] = ["\n".join(result.warnings) for result in results]
        added[self._error_field] = [result.error or "" for result in results]
        if is_arrow:
            import pyarrow as pa

            for name, values in added.items():
                batch = batch.append_column(name, pa.array(values, pa.string()))
            return batch
        arrays = {name: np.array(values, dtype=object) for name, values in added.items()}
        return batch | arrays if isinstance(batch, dict) else batch.assign(**arrays)

    def _item(self, value: Any, row_options: dict[str, Any]) -> Item:
        if self._is_audio and isinstance(value, str):
            return Item(value, "recording", value)
        return text_item("", value, row_options)

    def _check_columns(self, names: list[str]) -> None:
        for name in [self._fields.text, *self._fields.row_options().values()]:
            if name not in names:
                raise UnityError(f"the data has no column {name!r}; it has {', '.join(names)}")
        for name in [*self._outputs, self._warning_field, self._error_field]:
            if name in names:
                raise UnityError(
                    f"the data already has a column {name!r};"
                    " set `output_field`, `warning_field` or `error_field`"
                )


def _values(column: Any) -> list[Any]:
    """Returns a column as Python's values, with None for those that are missing."""
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    if hasattr(column, "notna"):  # pandas has several values for that.
        return list(column.astype(object).where(column.notna(), None))
    return list(np.asarray(column).tolist())


def _assigned_cores() -> int | None:
    """Returns the cores that Ray has set aside for this worker, or None outside a worker."""
    ray = sys.modules.get("ray")  # A worker has imported it.
    context = ray.get_runtime_context() if ray and ray.is_initialized() else None
    if context is None or context.get_actor_id() is None:
        return None
    return max(1, int(context.get_assigned_resources().get("CPU", 1)))
