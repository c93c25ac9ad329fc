"""A stage for Ray Data, which spreads translation over the machines of a cluster."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from unity_ggml.base.errors import UnityError
from unity_ggml.jobs.items import Item, cell_item
from unity_ggml.jobs.ray_session import current_actor
from unity_ggml.jobs.request import Fields, Settings
from unity_ggml.jobs.translating import Translating
from unity_ggml.model import LoadedModel

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from unity_ggml.native_loader import TranslateOptions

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

    def __init__(  # type: ignore[misc]  # Its `tgt_lang` may also be a list.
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
        **options: Unpack[TranslateOptions],
    ) -> None:
        tgt_langs = [tgt_lang] if isinstance(tgt_lang, str) else list(tgt_lang or [])
        self._fields = Fields(field, output_field, from_field, to_field, prefix_field)
        if audio and self._fields.row_options():
            raise UnityError("only texts can have languages and a prefix of their own")
        self._outputs = self._fields.added(tgt_langs)
        self._warning_field = warning_field
        self._error_field, self._is_audio = error_field, audio

        loaded = LoadedModel(model, threads or _assigned_cores(), device=device)
        self._worker = Translating(loaded, Settings(tgt_langs, options))
        self._worker.check(["recording" if audio else "table"], self._fields)

    def __call__(self, batch: Any) -> Any:
        """Returns the batch with its new columns, in its own format: NumPy, pandas or pyarrow."""
        is_arrow = hasattr(batch, "column_names")
        names = list(batch.column_names if is_arrow else batch.keys())
        self._check_columns(names)

        row_options = self._fields.row_options()
        columns = [_values(batch[name]) for name in self._fields.read()]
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
        added[self._warning_field] = ["\n".join(map(str, result.flags)) for result in results]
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
            return Item(value, kind="recording", source=value)
        return cell_item(Item(""), value, row_options)

    def _check_columns(self, names: list[str]) -> None:
        for name in self._fields.read():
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
    actor = current_actor()
    return max(1, int(actor.get_assigned_resources().get("CPU", 1))) if actor else None
