"""Spends a number of bytes on the tensors where they lower the model's error most."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from unity_ggml.base.cores import available_cores
from unity_ggml.formats import Container, Model, TensorType, UnityError
from unity_ggml.native_loader import encode_rows
from unity_ggml.quantize.centring import can_centre, centre_of
from unity_ggml.quantize.encode import encode
from unity_ggml.quantize.plan import OUTPUT, objection, plan_types, role_of
from unity_ggml.quantize.recipes import QUANTIZABLE, RECIPES, TYPES, Recipe
from unity_ggml.quantize.rounding import Rounder
from unity_ggml.quantize.statistics import Calibration

_SAMPLED_ROWS = 16
_FLOOR = 0.2
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15}) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}

Costs = Mapping[TensorType, float]


class Sensitivity(NamedTuple):
    """How much loss a tensor adds for each unit of relative mean square rounding error."""

    plain: float
    calibrated: float
    """The same loss when the tensor is rounded with calibration.

    Part of the loss comes from errors that all positions have in common. Calibration cancels some
    of those even on new data, so that part is counted at half.
    """


def parse_size(size: str | int) -> int:
    """Returns the number of bytes in a size such as `620MB` or `1.5GiB`."""
    found = _SIZE.fullmatch(str(size).strip())
    if not found:
        raise UnityError(f"{size!r} is not a size; write it like 620MB, 1.5GiB or 650000000")
    number, prefix, is_binary = found.groups(default="")
    base = 1024 if is_binary else 1000
    return int(Decimal(number) * base ** _POWERS[prefix.lower()])


class Budget:
    """Chooses the types that give a model its least error within `max_bytes`.

    The result keeps the overrides of `fixed`. The constructor raises if nothing can fit.
    """

    def __init__(
        self,
        model: Model,
        container: Container,
        max_bytes: int,
        fixed: Recipe,
        calibration: Calibration | None,
    ) -> None:
        self._model, self._arranged = model, container.arrange(model)
        self._container, self._max_bytes = container, max_bytes
        self._fixed, self._calibration = fixed.overrides, calibration
        self._choices = {
            name: [each for each in TYPES.values() if not objection(model, name, each, container)]
            for name in self._arranged.tensors
            if role_of(model, name) in QUANTIZABLE
        }
        self._smallest = {n: min(each, key=lambda t: t.bits) for n, each in self._choices.items()}
        smallest_mix_bytes = self._size_of(self._recipe(self._smallest))
        self._room = max_bytes - smallest_mix_bytes
        # The built-in recipes have shorter headers than a mix, so one may fit where no mix does.
        fixed_recipes = [
            replace(r, name="auto", overrides=r.overrides + self._fixed) for r in RECIPES.values()
        ]
        sizes = [self._size_of(recipe) for recipe in fixed_recipes]
        self._rivals = [
            r for r, size in zip(fixed_recipes, sizes, strict=True) if size <= max_bytes
        ]
        least = min(smallest_mix_bytes, *sizes)
        if least > max_bytes:
            megabytes = math.ceil(least / 10**4) / 100  # Rounded up, so that this size does fit.
            raise UnityError(
                f"this model cannot fit {max_bytes:,} bytes; the smallest possible size is"
                f" {megabytes:.2f} MB ({least:,} bytes)"
            )

    def spend(self, sensitivities: Mapping[str, Sensitivity], threads: int | None) -> Recipe:
        """Returns the recipe that fits and has the least estimated error."""
        costs = self._costs(sensitivities, threads)

        def cost_of(recipe: Recipe) -> float:
            planned = plan_types(self._model, recipe, self._container).types
            return sum(costs[name][planned[name]] for name in costs)

        mixes = [self._best_mix(costs)] if self._room >= 0 else []
        return min([*self._rivals, *mixes], key=cost_of)

    def _best_mix(self, costs: Mapping[str, Costs]) -> Recipe:
        """Starts from the smallest types, and takes the upgrades that gain most for each byte."""
        steps = [step for name in costs for step in self._upgrades(name, costs[name])]
        steps.sort(key=lambda step: -step[0])
        room = self._room
        while True:
            types, left = dict(self._smallest), room
            for _, name, better in steps:
                extra = self._bytes(name, better) - self._bytes(name, types[name])
                if extra <= left:
                    types[name], left = better, left - extra
            best = self._recipe(types)
            excess = self._size_of(best) - self._max_bytes
            if excess <= 0:
                return best
            room -= left + excess  # The header has grown.

    def _bytes(self, name: str, tensor_type: TensorType) -> int:
        return replace(self._model.tensor(name), type=tensor_type).nbytes

    def _recipe(self, types: Mapping[str, TensorType]) -> Recipe:
        overrides = ((f"^{re.escape(name)}$", each) for name, each in types.items())
        return Recipe("auto", RECIPES["q8_0"].types, (*overrides, *self._fixed))

    def _size_of(self, recipe: Recipe) -> int:
        plan = plan_types(self._model, recipe, self._container)
        return self._container.size_of(encode(self._arranged, plan, None, self._calibration))

    def _upgrades(self, name: str, costs: Costs) -> list[tuple[float, str, TensorType]]:
        """Returns the steps to larger types that are worth taking, each with its gain per byte.

        Each step goes to the type that gains most per byte from the one before, so gains only fall.
        """
        if any(re.search(pattern, name) for pattern, _ in self._fixed):
            return []
        current = self._smallest[name]
        peers = (each for each in costs if each.bits == current.bits)
        current = min(peers, key=costs.__getitem__)
        steps = [(np.inf, name, current)]
        while True:
            gains = {}
            for each, cost in costs.items():
                if each.bits > current.bits and cost < costs[current]:
                    extra_bytes = self._bytes(name, each) - self._bytes(name, current)
                    gains[each] = (costs[current] - cost) / extra_bytes
            if not gains:
                return steps
            current = max(gains, key=gains.__getitem__)
            steps.append((gains[current], name, current))

    def _costs(self, measured: Mapping[str, Sensitivity], threads: int | None) -> dict[str, Costs]:
        """Returns the loss that each tensor would add in each type, from a sample of its rows.

        A tensor that was not measured is taken to be as sensitive as the median weight.
        """
        densities = [each.plain / self._model.tensor(n).size for n, each in measured.items()]
        typical = statistics.median(densities or [1.0])

        def costs(name: str) -> Costs:
            tensor, calibration = self._model.tensor(name), self._calibration
            picks = np.linspace(0, tensor.num_rows - 1, _SAMPLED_ROWS + 2)[1:-1].astype(int)
            rows = np.concatenate([tensor.floats(i, i + 1) for i in picks])
            rows = np.nan_to_num(rows).clip(-6e4, 6e4)
            norms = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)
            if calibration and name == OUTPUT and can_centre(self._model):
                rows -= centre_of(self._model)
            rows /= norms
            rounder = None
            if calibration and name in calibration:
                rounder = Rounder.of(calibration.moments(name), name == OUTPUT)
            assumed = typical * tensor.size
            plain, calibrated = measured.get(name, Sensitivity(assumed, assumed))
            # A tensor that looks harmless on little data may not be, so each has a least cost.
            floor = _FLOOR * typical * tensor.size
            sensitivity = Sensitivity(plain + floor, calibrated + floor)
            # Calibration does nothing for the embeddings that are tied to an output projection.
            aliases = (alias for alias, owner in self._model.ties.items() if owner == name)
            as_embedding = sum(measured[alias].plain for alias in aliases if alias in measured)
            found = {}
            for each in self._choices[name]:
                if rounder and each.is_quantized:
                    errors = rounder.encode(rows, each)[1] - rows
                    found[each] = sensitivity.calibrated * rounder.effective_squares(errors)
                    found[each] += as_embedding * float(np.square(errors).sum())
                else:
                    found[each] = sensitivity.plain * encode_rows(rows, each.value).error_squares
            return {each: cost / len(rows) for each, cost in found.items()}

        with ThreadPoolExecutor(min(4, threads or available_cores())) as pool:
            return dict(zip(self._choices, pool.map(costs, self._choices), strict=True))
