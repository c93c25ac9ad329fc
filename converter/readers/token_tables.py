"""Works out the embeddings and the output projection of the model that an adapter was trained on.

`resize_token_embeddings` may have changed their number of rows. It keeps the first rows and draws
any new ones at random, so those are known only if the adapter holds them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unity_ggml.converter.family import Family
from unity_ggml.converter.readers.checkpoint import Checkpoint
from unity_ggml.formats import Tensor
from unity_ggml.formats.tensor import Floats, same_weights

_OUTPUT_BIAS = "final_logits_bias"


def tied_anew(base: Checkpoint, family: Family, is_tied: bool) -> Checkpoint:
    """Returns `base` with the ties that resizing makes, whatever values the tables had.

    All embeddings become one. The output projection joins them if the config says that it is tied.
    """
    joined = [key for key in family.tables if is_tied or key != family.output_table]
    return base | {key: base[family.input_table] for key in joined if key in base}


def frozen_tables(base: Checkpoint, saved: Checkpoint, tables: Sequence[str]) -> Checkpoint:
    """Returns each table as it was before training: the adapter's copy, or else the base's.

    PEFT saves a table under one of its names, so the copy serves every table that is tied to it.
    """
    before = {key: base[key] for key in tables if key in base}

    def frozen(key: str) -> Tensor:
        copies = (other for other in (key, *before) if other in saved)
        tied = (other for other in copies if same_weights(before[other], before[key]))
        return next((saved[other] for other in tied), before[key])

    return {key: frozen(key) for key in before}


def resized(table: Tensor, num_rows: int) -> Tensor:
    """Returns the table cut to `num_rows`, or filled up with zeros."""
    shape = (num_rows, table.row_size)
    if num_rows <= table.num_rows:
        return replace(table, shape=shape)

    def rows(start: int, stop: int) -> Floats:
        values = np.zeros((stop - start, table.row_size), np.float32)
        if start < (end := min(stop, table.num_rows)):
            values[: end - start] = table.floats(start, end)
        return values

    return Tensor.computed(shape, rows)


def resized_bias(base: Checkpoint, num_rows: int) -> Checkpoint:
    """Returns BART's bias of the logits, which PEFT never saves. A new token's bias is zero."""
    if _OUTPUT_BIAS not in base:
        return {}
    kept = base[_OUTPUT_BIAS].floats()[:, :num_rows]
    return {_OUTPUT_BIAS: Tensor.from_array(np.pad(kept, ((0, 0), (0, num_rows - kept.shape[1]))))}
