"""Measures what rounding each matrix costs, from gradients through the PyTorch reference.

Small errors E in a matrix add a KL divergence of half the expected square of `sum(E * gradient)`,
where the gradient is that of the log-probability of tokens drawn from the model itself. So one
backward pass measures every matrix. For a model with no decoder, the loss is its output's error.

The errors of different rows are independent. So the rows of a gradient can be added up with random
signs, into a few that cost the same on average. Those few are a matrix's `Sensitivity`.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from unity_ggml.formats import Model
from unity_ggml.formats.layer import join
from unity_ggml.quantize.costs import Sensitivity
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

# At worst, an estimate is then off by an eighth.
_NUM_SUMS = 128


class _Product(torch.autograd.Function):
    """A product that holds no weights, and records its weight's gradient on the way back."""

    @staticmethod
    def forward(ctx: Any, x: Array, layer: _Measured) -> Array:
        ctx.save_for_backward(x)
        ctx.layer = layer
        return Reference.product(layer, x)

    @staticmethod
    def backward(ctx: Any, *gradients: Array) -> tuple[Array, None]:
        (x,), layer = ctx.saved_tensors, ctx.layer
        name, weight = join(layer.name, "weight"), layer.tensor("weight")
        inputs, outputs = x.flatten(0, -2), gradients[0].flatten(0, -2)
        result, sums = torch.zeros_like(inputs), torch.zeros(len(inputs), _NUM_SUMS)
        signs = layer.signs(name)
        for start, stop in weight.chunks():
            rows, part = read_rows(weight, start, stop), outputs[:, start:stop]
            result += part @ rows
            factors = signs[start:stop] * rows.norm(dim=1)  # A row's error grows with the row.
            sums.index_add_(1, torch.arange(start, stop) % _NUM_SUMS, part * factors)
        if layer.is_robust:
            sizes = (sums.square().sum(1) * inputs.square().sum(1)).clamp(min=1e-30)
            sums *= (sizes.quantile(0.9) / sizes).clamp(max=1).sqrt()[:, None]
        layer.total(name).addmm_(sums.T, inputs)
        return result.reshape(x.shape), None


@dataclass(frozen=True)
class _Measured(Reference):
    seed: int = 0
    """Each example has its own, so that its signs are independent of the others'."""
    is_robust: bool = False
    """Whether the few positions with the largest gradients are held back, as a median would."""
    totals: dict[str, Array] = field(default_factory=dict)

    def signs(self, name: str) -> Array:
        """Returns a random sign for each row of a matrix. Tied matrices have the same."""
        owner = self.model.ties.get(name, name)
        rng = np.random.default_rng([self.seed, zlib.crc32(owner.encode())])
        return torch.tensor(rng.choice([-1.0, 1.0], self.model.tensor(name).num_rows)).float()

    def total(self, name: str) -> Array:
        owner = self.model.ties.get(name, name)
        if owner not in self.totals:
            self.totals[owner] = torch.zeros(_NUM_SUMS, self.model.tensor(name).row_size)
        return self.totals[owner]

    def __call__(self, key: str, *inputs: Array) -> Array:
        output: Array
        if self.name == SPEECH and inputs[0].shape[1] > _MAX_KEPT_POSITIONS:
            output = checkpoint(super().__call__, key, *inputs, use_reentrant=False)
        else:
            output = super().__call__(key, *inputs)
        if self.inner(key).kind == "Embedding":
            name, ids = join(self.name, key, "weight"), inputs[0].flatten().long()
            factors = self.signs(name)[ids] * output.detach().flatten(0, -2).norm(dim=1)

            def record(gradient: Array) -> None:
                rows = gradient.flatten(0, -2) * factors[:, None]
                self.total(name).index_add_(0, ids % _NUM_SUMS, rows)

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
    totals: dict[str, Sensitivity] = {}
    for part in ENCODERS:
        seeded = {seed: each for seed, each in enumerate(examples) if each.encoder == part}
        for name, found in _measure(runner.stored, seeded, runner.has(DECODER)).items():
            totals[name] = totals.get(name, 0) + found
    return {name: each for name, each in totals.items() if np.isfinite(each).all()}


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


def _measure(
    model: Model, examples: Mapping[int, Example], has_decoder: bool
) -> dict[str, Sensitivity]:
    """Returns each matrix's sensitivity, for the mean loss of a position. The keys are seeds."""
    totals: dict[str, Array] = {}
    generator = torch.Generator().manual_seed(0)
    positions = 0
    for seed, example in examples.items():
        run = _Measured(model, seed=seed, is_robust=not has_decoder, totals=totals)
        part, source = example.encoder, torch.tensor(example.whole_source)[None]
        # The encoder's output is in a list, which is empty for a language model.
        memory = [run(part, run(f"{part}_frontend", source))] if part else []
        if has_decoder and example.target:
            embedded = run(f"{DECODER}_frontend", torch.tensor([example.target]))
            x = run("final_proj", run(DECODER, embedded, *memory))[0].log_softmax(-1)
            # This gradient has the covariance of a drawn token's, but varies far less in size.
            signs = 2 * torch.randint(2, x.shape, generator=generator) - 1
            loss = (x * (x.detach() / 2).exp() * signs).sum()
        else:
            frames = memory[0][0]
            x = frames / frames.detach().norm(dim=-1, keepdim=True)
            loss = (x * torch.randn(x.shape, generator=generator)).sum()
        loss.backward()  # type: ignore[no-untyped-call]
        positions += len(x)
    return {name: total.div_((2 * positions) ** 0.5).numpy() for name, total in totals.items()}
