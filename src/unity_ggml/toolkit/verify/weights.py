"""Compares each stored tensor with the source's."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from unity_ggml.base.cores import available_cores
from unity_ggml.base.progress import Progress
from unity_ggml.formats import Model, Role, Tensor
from unity_ggml.quantize.bounds import EXACT, Bounds, bounds_of, compared_block_size, row_errors
from unity_ggml.toolkit.verify.report import Check
from unity_ggml.toolkit.verify.structure import owner_of
from unity_ggml.toolkit.verify.tuned import TunedChecks, was_tuned_since

_COMPUTED = {
    # Baking a scale in and taking it out again rounds twice.
    Role.EMBEDDING: Bounds(3e-7, 3e-7, 2**-126),
    # An angle of 4096 is off by 2**-12 if another library's `exp` differs in its last bit.
    Role.POSITIONS: Bounds(2e-4, 0.0, 5e-4),
}


def check_weights(
    model: Model, source: Model, threads: int | None, progress: Progress | None
) -> Iterator[Check]:
    """Yields checks that each tensor is within its type's bounds, or tuning's, of the source's."""
    declared = [name for name in source.specs if owner_of(source, name) in model.layers]
    names = list(dict.fromkeys([*declared, *model.specs, *model.tensors]))
    with ThreadPoolExecutor(threads or available_cores()) as pool:
        tuned_checks = TunedChecks(source, pool)

        @cache  # A tied table is measured once.
        def measure(found: Tensor, expected: Tensor, underflow: float) -> tuple[float, float]:
            scaled = expected.with_scale(found.scale)
            errors = pool.map(lambda rows: _errors(found, scaled, rows, underflow), found.chunks())
            row, element = np.max(list(errors), axis=0)
            return row, element

        for done, name in enumerate(names, 1):
            layer = owner_of(source if name in source.specs else model, name)
            if problem := _incomparable(name, model, source):
                yield Check.mismatch(layer, "weights", f"{name} {problem}")
            elif was_tuned_since(model.tensor(name), source.tensor(name)):
                yield from tuned_checks.of(layer, name, model.tensor(name))
            else:
                found = model.tensor(name)
                bounds = _bounds(found, source.specs[name].role)
                row, element = measure(found, source.tensor(name), bounds.underflow)
                yield Check(layer, "weights", row, bounds.row, f"worst row of {name}")
                if bounds.element:
                    yield Check(layer, "weights", element, bounds.element, f"worst block of {name}")
            if progress:
                progress(done, len(names))


def _incomparable(name: str, model: Model, source: Model) -> str:
    if name not in source.specs:
        return "is not in the source"
    if not model.has_tensor(name):
        return "is missing"
    found, expected = model.tensor(name).shape, source.tensor(name).shape
    return "" if found == expected else f"has the shape {found}, but the source has {expected}"


def _bounds(tensor: Tensor, role: Role) -> Bounds:
    types = {tensor.type, tensor.rounded_to or tensor.type}
    steps = [bounds_of(each, tensor.calibrated) for each in types]
    steps.append(_COMPUTED.get(role, EXACT))
    row = sum(step.row for step in steps)
    element = sum(step.element for step in steps)
    underflow = sum(step.underflow for step in steps)
    return Bounds(row, element, underflow * max(1.0, tensor.scale))


def _errors(
    found: Tensor, expected: Tensor, rows: tuple[int, int], underflow: float
) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        values, truth = found.floats(*rows), expected.floats(*rows)
    if np.array_equal(values, truth):
        return 0.0, 0.0
    row, element = row_errors(values, truth, compared_block_size(found), underflow)
    return float(row.max()), float(element.max())
