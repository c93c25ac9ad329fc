"""Spends a number of bytes on the tensors where they lower the model's error most."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from unity_ggml.formats import Container, Model, TensorType, UnityError
from unity_ggml.quantize.costs import Choices, Costs
from unity_ggml.quantize.encode import encode
from unity_ggml.quantize.plan import objection, plan_types, role_of
from unity_ggml.quantize.recipes import QUANTIZABLE, RECIPES, TYPES, Recipe
from unity_ggml.quantize.statistics import Calibration

_MAX_MIXES = 4096
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15}) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


class Offer(NamedTuple):
    recipe: Recipe
    size_bytes: int
    cost: float
    """The estimated loss."""


def parse_size(size: str | int) -> int:
    """Returns the number of bytes in a size such as `620MB` or `1.5GiB`."""
    found = _SIZE.fullmatch(str(size).strip())
    if not found:
        raise UnityError(f"{size!r} is not a size; write it like 620MB, 1.5GiB or 650000000")
    number, prefix, is_binary = found.groups(default="")
    base = 1024 if is_binary else 1000
    return int(Decimal(number) * base ** _POWERS[prefix.lower()])


class Budget:
    """Offers the recipes that have the least estimated loss for their size, within `max_bytes`.

    That defaults to the model's size in f16. All keep the overrides of `fixed`. The constructor
    raises if nothing can fit, before it calls `estimate`, which is slow.
    """

    def __init__(
        self,
        model: Model,
        container: Container,
        max_bytes: int | None,
        fixed: Recipe,
        calibration: Calibration | None,
        estimate: Callable[[Choices], Mapping[str, Costs]],
    ) -> None:
        self._model, self._arranged = model, container.arrange(model)
        self._container, self._fixed, self._calibration = container, fixed.overrides, calibration
        built_in = {
            name: replace(recipe, name="auto", overrides=recipe.overrides + self._fixed)
            for name, recipe in RECIPES.items()
        }
        sizes = {name: self._size_of(recipe) for name, recipe in built_in.items()}
        self.max_bytes = sizes["f16"] if max_bytes is None else max_bytes
        choices = self._choices()
        smallest = {name: min(each, key=lambda t: t.bits) for name, each in choices.items()}
        smallest_mix_bytes = self._size_of(self._recipe(smallest))
        least = min(smallest_mix_bytes, *sizes.values())
        if least > self.max_bytes:
            megabytes = math.ceil(least / 10**4) / 100  # Rounded up, so that this size does fit.
            raise UnityError(
                f"this model cannot fit {self.max_bytes:,} bytes; the smallest possible size is"
                f" {megabytes:.2f} MB ({least:,} bytes)"
            )

        self._costs = estimate(choices)
        self._mixes = _Mixes(model, self._costs, max(0, self.max_bytes - smallest_mix_bytes))
        # The built-in recipes have shorter headers than a mix, so one may fit where no mix does.
        recipes = [(built_in[name], size) for name, size in sizes.items()]
        recipes.append((self._recipe(smallest), smallest_mix_bytes))
        self._offers = [
            Offer(recipe, size, self._cost_of(recipe))
            for recipe, size in recipes
            if size <= self.max_bytes
        ]
        self._offers += self._largest_mix()

    def best(self) -> Offer:
        return min(self._offers, key=lambda offer: offer.cost)

    def smallest(self, max_cost: float) -> Offer:
        """Returns the smallest offer that costs at most `max_cost`, or else the best."""
        mixes = [self._mix(index) for index in np.flatnonzero(self._mixes.costs <= max_cost)[:1]]
        offers = [*self._offers, *(each for each in mixes if each.size_bytes <= self.max_bytes)]
        within = (each for each in offers if each.cost <= max_cost)
        return min(within, key=lambda offer: (offer.size_bytes, offer.cost), default=self.best())

    def _choices(self) -> Choices:
        """Returns the types that each matrix may have. One that an override names has only that."""
        model, container = self._model, self._container
        names = [name for name in self._arranged.tensors if role_of(model, name) in QUANTIZABLE]
        half, full = (
            plan_types(model, self._recipe(dict.fromkeys(names, each)), container).types
            for each in (TensorType.F16, TensorType.F32)
        )
        return {
            name: [half[name]]
            if half[name] is full[name]
            else [each for each in TYPES.values() if not objection(model, name, each, container)]
            for name in names
        }

    def _largest_mix(self) -> Sequence[Offer]:
        """Returns the best mix that fits, if any does. Mixes differ a little in their headers."""
        sizes = self._mixes.extra_bytes
        index = len(sizes) - 1
        while index >= 0:
            offer = self._mix(index)
            excess = offer.size_bytes - self.max_bytes
            if excess <= 0:
                return [offer]
            index = int(np.searchsorted(sizes, sizes[index] - excess, "right")) - 1
        return []

    def _mix(self, index: int) -> Offer:
        recipe = self._recipe(self._mixes.types(index))
        return Offer(recipe, self._size_of(recipe), self._cost_of(recipe))

    def _recipe(self, types: Mapping[str, TensorType]) -> Recipe:
        overrides = ((f"^{re.escape(name)}$", each) for name, each in types.items())
        return Recipe("auto", RECIPES["q8_0"].types, (*overrides, *self._fixed))

    def _size_of(self, recipe: Recipe) -> int:
        plan = plan_types(self._model, recipe, self._container)
        return self._container.size_of(encode(self._arranged, plan, None, self._calibration))

    def _cost_of(self, recipe: Recipe) -> float:
        planned = plan_types(self._model, recipe, self._container).types
        return math.fsum(costs[planned[name]] for name, costs in self._costs.items())


class _Mixes:
    """The mixes that no other beats in both size and cost, from the smallest.

    This solves the knapsack problem by adding one tensor at a time to the best mixes so far.
    """

    def __init__(self, model: Model, costs: Mapping[str, Costs], room_bytes: int) -> None:
        self._types = {name: list(each) for name, each in costs.items()}
        self._kept: dict[str, np.ndarray] = {}
        self.extra_bytes, self.costs = np.zeros(1, np.int64), np.zeros(1)
        # The largest tensors come first, so that the small ones can fill the gaps that they leave.
        for name in sorted(costs, key=lambda name: -model.tensor(name).size):
            own = np.array([replace(model.tensor(name), type=each).nbytes for each in costs[name]])
            sizes = np.add.outer(self.extra_bytes, own - own.min()).ravel()
            totals = np.add.outer(self.costs, [*costs[name].values()]).ravel()
            self._kept[name] = kept = _unbeaten(sizes, totals, room_bytes)
            self.extra_bytes, self.costs = sizes[kept], totals[kept]

    def types(self, index: int) -> dict[str, TensorType]:
        found = {}
        for name, kept in reversed(self._kept.items()):
            index, choice = divmod(int(kept[index]), len(self._types[name]))
            found[name] = self._types[name][choice]
        return {name: found[name] for name in self._types}


def _unbeaten(sizes: np.ndarray, costs: np.ndarray, max_size: int) -> np.ndarray:
    """Returns the indices of the points that cost less than every smaller one, in order of size.

    If there are too many, it returns an even sample, with the first and the last.
    """
    fitting = np.flatnonzero(sizes <= max_size)
    order = fitting[np.lexsort((costs[fitting], sizes[fitting]))]
    least = np.minimum.accumulate(costs[order])
    kept = order[np.diff(least, prepend=np.inf) < 0]
    picks = np.linspace(0, len(kept) - 1, min(len(kept), _MAX_MIXES))
    return np.asarray(kept[picks.round().astype(int)])
