"""Measures what rounding each matrix costs, from gradients through the PyTorch reference.

Small errors E in a matrix add a KL divergence of half the expected square of `sum(E * gradient)`,
where the gradient is that of the log-probability of tokens drawn from the model itself. So one
backward pass measures every matrix. For a model with no decoder, the loss is its output's error.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from unity_ggml.formats import Model
from unity_ggml.formats.layer import join
from unity_ggml.quantize.budget import Sensitivity
from unity_ggml.toolkit.calibration.examples import DECODER, ENCODERS, SPEECH, Example, Runner
from unity_ggml.toolkit.calibration.sampling import few_examples, make_examples
from unity_ggml.toolkit.verify.inputs import Inputs
from unity_ggml.toolkit.verify.reference import Array, Reference, read_rows

_SENTENCES = (
    "The night train left an hour late, and nobody on the platform could say why.",
    "Three farmers grow rice, beans and apples on the hills above the river.",
    "She asked whether the new hospital would open in May or in September 2031.",
    "If prices keep rising, the council will have to close two of its libraries.",
    "My brother plays the violin badly, but he cooks better than anyone I know.",
    "Scientists found that the ice had thinned by 40 percent in just twelve years.",
    "Please turn off the lights, lock the door and leave the key with a neighbour.",
    "How much does it cost to send a small parcel to Nairobi?",
)

_SAMPLES_PER_FRAME = 160
# The attention weights of more positions would take gigabytes, if every layer kept its own.
_MAX_KEPT_POSITIONS = 1024

Totals = defaultdict[str, np.ndarray]


class _Product(torch.autograd.Function):
    """A product that holds no weights, and adds to `totals` on the way back."""

    @staticmethod
    def forward(ctx: Any, x: Array, layer: _Measured) -> Array:
        ctx.save_for_backward(x)
        ctx.layer = layer
        return Reference.product(layer, x)

    @staticmethod
    def backward(ctx: Any, *gradients: Array) -> tuple[Array, None]:
        (x,) = ctx.saved_tensors
        weight = ctx.layer.tensor("weight")
        inputs, outputs = x.flatten(0, -2), gradients[0].flatten(0, -2)
        result, pairs = torch.zeros_like(inputs), torch.zeros(len(inputs), len(inputs))
        for start, stop in weight.chunks():
            rows, part = read_rows(weight, start, stop), outputs[:, start:stop]
            result += part @ rows
            pairs += (part * rows.square().mean(1)) @ part.T  # A row's error grows with the row.
        pairs *= inputs @ inputs.T
        if ctx.layer.is_robust:
            own = pairs.diagonal().clamp(min=1e-30)
            weights = (own.quantile(0.9) / own).clamp(max=1).sqrt()
            pairs *= weights * weights[:, None]
        # The diagonal is each position's own error, and the rest is what positions have in common.
        plain, unshared = float(pairs.sum()), float(pairs.trace())
        calibrated = (plain + unshared) / 2  # See `Sensitivity.calibrated`.
        ctx.layer.totals[join(ctx.layer.name, "weight")] += [plain, calibrated]
        return result.reshape(x.shape), None


@dataclass(frozen=True)
class _Measured(Reference):
    is_robust: bool = False
    """Whether the few positions with the largest gradients are held back, as a median would."""
    totals: Totals = field(default_factory=lambda: defaultdict(lambda: np.zeros(2)))

    def __call__(self, key: str, *inputs: Array) -> Array:
        output: Array
        if self.name == SPEECH and inputs[0].shape[1] > _MAX_KEPT_POSITIONS:
            output = checkpoint(super().__call__, key, *inputs, use_reentrant=False)
        else:
            output = super().__call__(key, *inputs)
        if self.inner(key).kind == "Embedding":
            sizes = output.detach().square().mean(-1, keepdim=True)

            def record(gradient: Array) -> None:
                self.totals[join(self.name, key, "weight")] += float(
                    (gradient.square() * sizes).sum()
                )

            output.requires_grad_().register_hook(record)  # type: ignore[no-untyped-call]
        return output

    def product(self, x: Array) -> Array:
        x = x if x.requires_grad else x.detach().requires_grad_()
        result: Array = _Product.apply(x, self)  # type: ignore[no-untyped-call]
        return result


def measure_sensitivities(runner: Runner, given: Sequence[Example]) -> dict[str, Sensitivity]:
    """Returns the sensitivity of each matrix, measured on the examples `given`.

    If those have no text or no speech, made-up inputs stand in for it.
    """
    examples = [each for each in given if runner.has(each.encoder)]
    examples += _stand_ins(runner, {each.encoder for each in examples})
    totals: Totals = defaultdict(lambda: np.zeros(2))
    for part in ENCODERS:
        own_examples = [each for each in examples if each.encoder == part]
        for name, found in _measure(runner.stored, own_examples, runner.has(DECODER)).items():
            totals[name] += found
    for alias, owner in runner.stored.ties.items():
        if alias in totals:
            totals[owner] += totals[alias]
    return {n: Sensitivity(*each.tolist()) for n, each in totals.items() if np.isfinite(each).all()}


def _stand_ins(runner: Runner, covered: set[str]) -> Iterator[Example]:
    if (
        runner.has(runner.text_encoder)
        and runner.text_encoder not in covered
        and runner.stored.vocabulary
    ):
        yield from few_examples(make_examples(runner, _SENTENCES, (), None, (), 1000))
    if runner.has(SPEECH) and SPEECH not in covered:
        key = f"{SPEECH}.inner.layers.0.self_attn.sdpa.pos_encoding.max_seq_len"
        max_samples = int(runner.native.layer_config.get(key, 4096)) * _SAMPLES_PER_FRAME
        samples = Inputs().waveform()[: runner.window_samples or max_samples]
        translation = None
        if runner.has(DECODER):
            translation = runner.native.translate_audio(
                samples, raw=True, min_length=8, max_length=16, model_defaults=False
            )
        yield from runner.speech_examples(samples, translation)


def _measure(model: Model, examples: Sequence[Example], has_decoder: bool) -> dict[str, np.ndarray]:
    """Returns the two numbers of each matrix's `Sensitivity`, as a mean over positions."""
    run = _Measured(model, is_robust=not has_decoder)
    generator = torch.Generator().manual_seed(0)
    positions = 0
    for example in examples:
        part, source = example.encoder, torch.tensor(example.whole_source)[None]
        # The encoder's output is in a list, which is empty for a language model.
        memory = [run(part, run(f"{part}_frontend", source))] if part else []
        if has_decoder and example.target:
            embedded = run(f"{DECODER}_frontend", torch.tensor([example.target]))
            x = run("final_proj", run(DECODER, embedded, *memory))[0].log_softmax(-1)
            drawn = torch.multinomial(x.detach().exp().nan_to_num(1.0), 1, generator=generator)
            loss = x.gather(1, drawn).sum()
        else:
            frames = memory[0][0]
            x = frames / frames.detach().norm(dim=-1, keepdim=True)
            loss = (x * torch.randn(x.shape, generator=generator)).sum()
        loss.backward()  # type: ignore[no-untyped-call]
        positions += len(x)
    return {name: total / (2 * positions) for name, total in run.totals.items()}
