"""Applies PEFT's `trainable_token_indices`: rows of a table that were trained in full."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from unity_ggml.formats import Tensor
from unity_ggml.formats.tensor import Floats


def token_ids(option: Any, module: str) -> Any:
    """Returns the ids that the option `trainable_token_indices` gives to `module`, or None.

    The option is a list of ids, or a mapping from the end of a module's name to such a list.
    """
    if not isinstance(option, Mapping):
        return option
    targets = [target for target in option if module.endswith(target)]
    if not targets:
        return None
    # PEFT now matches whole names. Its earlier versions let `decoder` match `text_decoder`.
    whole_names = [target for target in targets if f".{module}".endswith(f".{target}")]
    return option[whole_names[0] if whole_names else targets[0]]


def fits(ids: Any, trained: Tensor, table: Tensor) -> bool:
    """Returns whether `ids` lists rows of `table`, and `trained` has a row for each of them."""
    return (
        isinstance(ids, list)
        and all(type(index) is int and 0 <= index < table.num_rows for index in ids)
        and trained.shape == (len(ids), table.row_size)
    )


def with_trained_rows(table: Tensor, ids: list[int], trained: Tensor) -> Tensor:
    """Returns `table` with its rows `ids` replaced by `trained`, which PEFT calls a delta."""
    indices = np.array(ids, np.int64)

    def rows(start: int, stop: int) -> Floats:
        values = table.floats(start, stop).copy()
        inside = (start <= indices) & (indices < stop)
        values[indices[inside] - start] = trained.floats()[inside]
        return values

    return Tensor.computed(table.shape, rows)
