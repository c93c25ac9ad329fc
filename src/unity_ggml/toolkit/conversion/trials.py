"""Finds the smallest file within a KL, by writing and measuring a few that the estimate picks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from unity_ggml.base.progress import Progress
from unity_ggml.formats import Tensor, TensorType, UnityError, read_file
from unity_ggml.quantize import Recipe, encode, plan_types
from unity_ggml.quantize.budget import Budget, Offer
from unity_ggml.quantize.centring import can_centre
from unity_ggml.quantize.plan import OUTPUT
from unity_ggml.toolkit.calibration.working_copy import temporary_file
from unity_ggml.toolkit.conversion.quality import KL, open_meter
from unity_ggml.toolkit.conversion.subject import Subject
from unity_ggml.toolkit.conversion.writing import writable_container

# A bit more for each weight quarters the KL, so this is about 1% of the size.
_CLOSE_ENOUGH = 0.92
_AIM = 0.96
_MAX_TRIALS = 5  # There are more only while none has passed.
_MAX_STEP = 30

Measure = Callable[[Recipe], float]


class _Trial(NamedTuple):
    offer: Offer
    kl: float


def smallest_within(budget: Budget, max_kl: float, measure: Measure) -> Recipe:
    """Returns the smallest recipe that was measured within `max_kl`, or raises if none can be."""
    trials: list[_Trial] = []
    passed: Offer | None = None
    failed: Offer | None = None
    max_cost = max_kl
    while not passed or len(trials) < _MAX_TRIALS:
        offer = budget.smallest(max_cost)
        if passed and failed and offer.cost >= failed.cost:
            offer = budget.smallest(math.sqrt(passed.cost * failed.cost))
        if any(offer == each.offer for each in trials):
            break
        kl = measure(offer.recipe)
        trials.append(_Trial(offer, kl))
        if kl > max_kl:
            failed = offer
        elif not passed or offer.size_bytes < passed.size_bytes:
            passed = offer
        if _CLOSE_ENOUGH * max_kl <= kl <= max_kl:
            break
        max_cost = _cost_for(_AIM * max_kl, trials)
        if passed and failed and max_cost <= passed.cost:
            max_cost = math.sqrt(passed.cost * failed.cost)
    if not passed:
        best = min(trials, key=lambda trial: trial.kl)
        raise UnityError(
            f"no file of at most {budget.max_bytes:,} bytes is within --max-kl {max_kl:g};"
            f" the best has a KL of {best.kl:.3g}, in {best.offer.size_bytes:,} bytes"
        )
    return passed.recipe


def _cost_for(kl: float, trials: Sequence[_Trial]) -> float:
    """Returns the estimated cost at which `kl` is likely to be measured, from the last trials.

    KL goes as a power of the cost. That is about 1, but less where the runtime's own rounding of
    activations is most of the loss, as the estimate leaves that out.
    """
    last, power = trials[-1], 1.0
    if len(trials) > 1:
        before = trials[-2]
        numbers = last.kl, before.kl, last.offer.cost, before.offer.cost
        if all(0 < each < math.inf for each in numbers) and last.offer.cost != before.offer.cost:
            power = math.log(last.kl / before.kl) / math.log(last.offer.cost / before.offer.cost)
    step: float = (kl / max(last.kl, kl / _MAX_STEP)) ** (1 / min(max(power, 0.25), 1.5))
    return last.offer.cost * min(max(step, 1 / _MAX_STEP), _MAX_STEP)


@contextmanager
def measuring(subject: Subject, progress: Progress | None) -> Iterator[Measure]:
    """Yields a function that writes a temporary file with a recipe, and returns its KL.

    With both text and speech, that is the larger of the two.
    """
    container = writable_container(subject.model, subject.target)
    arranged = container.arrange(subject.model)
    rounded: dict[tuple[str, TensorType], Tensor] = {}
    # A table that is centred must be rounded again, so that its positions move with it.
    never_kept = [OUTPUT] if can_centre(arranged) else []

    with open_meter(subject, is_thorough=True) as meter, ExitStack() as files:
        if meter.figure != KL:
            raise UnityError(f"{subject.source} predicts no tokens and has no KL; use --max-size")
        if meter.lacks_speech:
            raise UnityError(
                "--max-kl needs a sample of speech; give a --calibration that was made with --audio"
            )
        if meter.omission:
            raise UnityError(f"--max-kl cannot be measured, as {meter.omission}; use --max-size")

        def measure(recipe: Recipe) -> float:
            plan = plan_types(subject.model, recipe, container)
            # Rounding is slow, and most tensors have had their type in an earlier trial.
            tensors = {n: rounded.get((n, plan.types[n]), t) for n, t in arranged.tensors.items()}
            encoded = encode(replace(arranged, tensors=tensors), plan, None, subject.calibration)
            path = files.enter_context(
                temporary_file(encoded, container, subject.target.parent, subject.threads, progress)
            )
            files.callback(rounded.clear)  # Windows cannot remove a file that is open.
            for name, tensor in read_file(path).model.tensors.items():
                if tensor.type.is_quantized and name not in never_kept:
                    rounded[name, tensor.type] = tensor
            return max(each.value for each in meter.measure(path).qualities)

        yield measure
