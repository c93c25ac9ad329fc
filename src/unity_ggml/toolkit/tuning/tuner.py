"""The two stages of tuning, on a clock: rounding again by curvature, and then descent."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from time import monotonic

import numpy as np
import torch

from unity_ggml.base.errors import UnityError
from unity_ggml.formats import Model, Tensor
from unity_ggml.formats.tensor import Bytes
from unity_ggml.quantize.tuned_bounds import departure, marked_as_tuned
from unity_ggml.toolkit.tuning.checkpoint import TuningState, load_state, save_state
from unity_ggml.toolkit.tuning.curvature import Curvature, add_curvature
from unity_ggml.toolkit.tuning.descent import Descent
from unity_ggml.toolkit.tuning.divergence import losses
from unity_ggml.toolkit.tuning.material import OTHER_TARGETS, Material
from unity_ggml.toolkit.tuning.memory import positions_per_pass
from unity_ggml.toolkit.tuning.network import Network, Weights
from unity_ggml.toolkit.tuning.request import TuningProgress, TuningStatus
from unity_ggml.toolkit.tuning.rows import Rows
from unity_ggml.toolkit.tuning.two_sided import round_matrix

log = logging.getLogger(__name__)

# Curvature is measured for this share of the time, or until it has had this many batches.
_CURVATURE_SHARE, _CURVATURE_BATCHES = 0.3, 60
_WARMING_STEPS = 5
# A longer descent takes smaller steps than one of this many.
_USUAL_STEPS = 50
# The held-back data is measured this many times in a descent, and each time the state is saved.
_NUM_CHECKS = 6
_LONGEST_BETWEEN_CHECKS = 300


class Clock:
    def __init__(self, seconds: float) -> None:
        self.seconds, self.start = seconds, monotonic()

    @property
    def elapsed(self) -> float:
        return monotonic() - self.start

    @property
    def left(self) -> float:
        return max(0, self.seconds - self.elapsed)


class Tuner:
    def __init__(
        self,
        source: Model,
        start: Model,
        material: Material,
        clock: Clock,
        checkpoint: Path,
        progress: TuningProgress | None,
    ) -> None:
        """`start` is `source` in its planned types. In neither has a tied name its own tensor."""
        self._source, self._start, self._material = source, start, material
        self._clock, self._checkpoint, self._progress = clock, checkpoint, progress
        self._pass_size = positions_per_pass(source)
        quantized = [name for name, tensor in start.tensors.items() if tensor.type.is_quantized]
        self._teacher = Network(source, weights=Weights(source, quantized))
        self._held = {
            kind: [(rows, self._teacher.states(rows)) for rows in batches]
            for kind, batches in material.held_back().items()
        }
        # The teacher has now read all that the data reaches.
        self._used = set(self._teacher.weights)
        self._rounded = [name for name in quantized if name in self._used]
        if not self._rounded:
            raise UnityError("--tune found no quantized matrix that this data reaches")
        self._start_losses = self._losses(self._network_with({}))
        self._start_loss = _mean_of_asked(self._start_losses)
        if not np.isfinite(self._start_loss):
            raise UnityError("the model's output is not finite, so it cannot be tuned")

        stored = {name: _whole(start.tensors[name]) for name in sorted(self._used)}
        identity = _identity(stored, material)
        fresh = TuningState(identity, {}, self._start_loss)
        self._state = load_state(checkpoint, identity, stored) or fresh
        if self._state is not fresh:
            log.info("resuming from %s", checkpoint)
            clock.start -= self._state.seconds
            material.num_lots = self._state.num_lots
        self._batches = material.batches()

    def run(self) -> tuple[dict[str, Tensor], TuningStatus]:
        """Returns the tensors that tuning changed, of which there are none if it gained nothing."""
        self._report()
        if not self._state.is_rounded:
            rounded = self._round_again(self._measure_curvature())
            self._state.is_rounded = True
            self._offer(rounded, self._loss(self._network_with(rounded)))
        if self._clock.left:
            self._descend()

        changed = {
            name: self._within_bounds(name, data) for name, data in self._state.changed.items()
        }
        self._state.loss = self._loss(self._network_with(changed))
        if not self._state.loss < self._start_loss:
            changed, self._state.loss = {}, self._start_loss
        tuned = self._model_with(changed).tensors
        return {
            n: marked_as_tuned(tuned[n], self._source.tensors[n]) for n in changed
        }, self._status()

    def _measure_curvature(self) -> dict[str, Curvature]:
        found: dict[str, Curvature] = {}
        end = self._clock.elapsed + _CURVATURE_SHARE * self._clock.left
        for count, rows in enumerate(self._batches_until(end), 1):
            for part in rows.divided(self._pass_size):
                add_curvature(found, self._teacher, part, self._rounded)
            if count == _CURVATURE_BATCHES:
                break
        return found

    def _round_again(self, curvatures: dict[str, Curvature]) -> dict[str, Bytes]:
        def round_one(name: str) -> Bytes | None:
            torch.set_num_threads(1)  # This holds for the calling thread.
            tensor, type = self._source.tensors[name], self._start.tensors[name].type
            return round_matrix(tensor, curvatures.pop(name), type)

        names = sorted(curvatures, key=lambda name: -self._source.tensors[name].size)
        rounded, num_threads = {}, torch.get_num_threads()
        pool = ThreadPoolExecutor(num_threads)
        try:
            for name, data in zip(names, pool.map(round_one, names), strict=True):
                if data is not None:
                    rounded[name] = data
                self._report()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(num_threads)
        return rounded

    def _descend(self) -> None:
        clock, rounded = self._clock, self._state.changed
        descent = Descent(self._model_with(rounded), self._rounded, self._used, self._state.loss)
        if not (whole := clock.left):
            return
        between_checks = min(whole / _NUM_CHECKS, _LONGEST_BETWEEN_CHECKS)
        last_check = clock.elapsed
        for step, rows in enumerate(self._batches_until(clock.seconds), 1):
            share_left = clock.left / whole
            expected_steps = step / max(1 - share_left, 1e-6)
            pace = min(step / _WARMING_STEPS, share_left)
            pace *= min(1, _USUAL_STEPS / expected_steps) ** 0.25
            for part in rows.divided(self._pass_size):
                descent.add_gradients(part, self._teacher.states(part))
            descent.step(pace)
            if clock.elapsed > last_check + between_checks and clock.left > between_checks / 2:
                self._offer(rounded | descent.encoded(), self._loss(descent.network))
                last_check = clock.elapsed
        self._offer(rounded | descent.encoded(), self._loss(descent.network))

    def _batches_until(self, end: float) -> Iterator[Rows]:
        """Yields at least one, if the data has any."""
        for rows in self._batches:
            if rows is not None:
                yield rows
            self._report()
            if self._clock.elapsed >= end:
                return

    def _offer(self, changed: dict[str, Bytes], loss: float) -> None:
        """Keeps this state if it is the best so far, and saves the best."""
        state = self._state
        log.debug("the held-back loss is %.5g after %.0f s", loss, self._clock.elapsed)
        if loss < state.loss:
            state.changed, state.loss = changed, loss
        state.seconds, state.num_lots = self._clock.elapsed, self._material.num_lots
        save_state(state, self._checkpoint)
        self._report()

    def _within_bounds(self, name: str, data: Bytes) -> Bytes:
        """Returns the rows, with the start's in place of any that `verify` would fail."""
        start = self._start.tensors[name]
        is_outside = departure(_holding(start, data), self._source.tensors[name]).outside
        return np.where(is_outside[:, None], _whole(start), data)

    def _model_with(self, changed: Mapping[str, Bytes]) -> Model:
        tensors = self._start.tensors
        own = {name: _holding(tensors[name], data) for name, data in changed.items()}
        return replace(self._start, tensors={**tensors, **own})

    def _network_with(self, changed: Mapping[str, Bytes]) -> Network:
        model = self._model_with(changed)
        return Network(model, weights=Weights(model, self._rounded))

    def _losses(self, network: Network) -> dict[str, float]:
        """Returns the mean loss of each kind of input."""
        return {
            kind: float(torch.cat([losses(own, network.states(rows)) for rows, own in held]).mean())
            for kind, held in self._held.items()
        }

    def _loss(self, network: Network) -> float:
        """A state that is worse than the start for any kind of input is of no use."""
        found = self._losses(network)
        is_no_worse = all(found[kind] <= start for kind, start in self._start_losses.items())
        return _mean_of_asked(found) if is_no_worse else np.inf

    def _status(self) -> TuningStatus:
        asked = (held for kind, held in self._held.items() if kind != OTHER_TARGETS)
        states = [own for held in asked for _, own in held]
        figure, values = "KL", [self._start_loss, self._state.loss]
        if states[0].table is None:
            figure, values = "frame error", [(2 * each) ** 0.5 for each in values]
        num_positions = sum(len(each.values) for each in states)
        return TuningStatus(figure, values[0], values[1], num_positions, self._clock.left)

    def _report(self) -> None:
        if self._progress:
            self._progress(self._status())


def _mean_of_asked(by_kind: Mapping[str, float]) -> float:
    return float(np.mean([loss for kind, loss in by_kind.items() if kind != OTHER_TARGETS]))


def _whole(tensor: Tensor) -> Bytes:
    return tensor.read(0, tensor.num_rows)


def _holding(tensor: Tensor, data: Bytes) -> Tensor:
    """Returns a tensor like this one, with other encoded rows."""
    return replace(
        tensor, read=lambda start, stop: data[start:stop], calibrated=tensor.type.is_quantized
    )


def _identity(stored: Mapping[str, Bytes], material: Material) -> str:
    digest = hashlib.sha256(material.fingerprint.encode())
    for data in stored.values():
        digest.update(data.tobytes())
    return digest.hexdigest()
