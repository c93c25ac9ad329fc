"""`auto`: its estimate, its choice among mixes, and its search for a measured KL."""

import itertools
import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import unity_ggml
from tests.support import TEXT_SAMPLES, TINY, cli, refusal
from unity_ggml.formats import GGUF, TensorType, read_file
from unity_ggml.quantize import Recipe
from unity_ggml.quantize.budget import Budget, Offer
from unity_ggml.toolkit.comparison.sample_text import PASSAGES
from unity_ggml.toolkit.conversion import preview, quality, trials

TEXTS = [each["text"] for each in TEXT_SAMPLES if each["reference"]]


@pytest.fixture(autouse=True)
def few_passages(monkeypatch):
    monkeypatch.setattr(quality, "PASSAGES", PASSAGES[:1])


def test_the_mix_is_the_best_of_all_that_fit(text_model):
    model, rng = read_file(text_model).model, np.random.default_rng(0)
    free = r"final_proj|text_encoder\.layers\.0\.(ffn|self_attn\.q)"
    fixed = Recipe("auto", {}).overridden([f"^(?!{free})(?!.*embed)=q8_0"])
    costs = {}

    def estimate(choices):
        for name, types in choices.items():
            costs[name] = {each: rng.lognormal() * 2**-each.bits for each in types}
        return costs

    max_bytes = preview(model, Path("x.gguf"), fixed.overridden([".=q8_0"]), None).size_bytes
    budget = Budget(model, GGUF, max_bytes, fixed, None, estimate)
    assert sum(len(each) > 1 for each in costs.values()) == 4

    def weights_bytes(types):
        return sum(model.tensor(n).size * t.bits / 8 for n, t in zip(costs, types, strict=True))

    best = budget.best()
    for offer in best, budget.smallest(1.05 * best.cost):
        chosen = preview(model, Path("x.gguf"), offer.recipe, None)
        assert offer.size_bytes == chosen.size_bytes <= max_bytes
        room = weights_bytes([TensorType[chosen.types[name].upper()] for name in costs])
        fitting = (t for t in itertools.product(*costs.values()) if weights_bytes(t) <= room)
        least = min(sum(map(dict.get, costs.values(), types)) for types in fitting)
        assert offer.cost == pytest.approx(least)


@pytest.mark.parametrize(
    ("kl_of", "max_trials"),
    [
        (lambda cost: cost, 1),
        (lambda cost: 3 * cost, 2),
        (lambda cost: cost / 10, 2),
        (lambda cost: 0.008 + cost, 4),
        (lambda cost: cost * 4 if cost < 0.005 else math.inf, 5),
    ],
)
def test_the_search_corrects_the_estimate_in_few_trials(kl_of, max_trials):
    offers = [Offer(0.99**size, size, 0.99**size) for size in range(2000)]
    budget = SimpleNamespace(smallest=lambda limit: next(o for o in offers if o.cost <= limit))
    tried = []

    def measure(cost):
        tried.append(cost)
        return kl_of(cost)

    assert 0.009 < kl_of(trials.smallest_within(budget, 0.01, measure)) <= 0.01
    assert len(tried) <= max_trials


@pytest.mark.parametrize("suffix", ["gguf", "ggml"])
def test_the_file_is_the_trial_that_was_measured_within_the_kl(suffix, text_model, monkeypatch):
    tried, measure = {}, quality.Meter.measure

    def watch(meter, path):
        found = measure(meter, path)
        tried.setdefault(path.read_bytes(), found.qualities[0].value)
        return found

    monkeypatch.setattr(quality.Meter, "measure", watch)
    unity_ggml.calibrate_model(text_model, "c", texts=TEXTS[:4], threads=1)
    options = "--calibration=c", "--max-kl=0.01", "--threads=1", "-o", f"x.{suffix}"
    # In two or three bits, these few matrices would make the KL of one passage a matter of chance.
    options += ("--tensor-type=ffn.output_proj=q4_k",)
    printed = re.search(r"KL ([\d.]+)", cli("quantize", "auto", text_model, *options).stdout)[1]
    passing = [data for data, kl in tried.items() if kl <= 0.01]
    assert Path(f"x.{suffix}").read_bytes() == min(passing, key=len)
    assert printed == f"{tried[min(passing, key=len)]:.3g}"
    assert len(tried) > 1  # So later trials reused tensors.
    assert sorted(path.name for path in Path().iterdir()) == ["c", f"x.{suffix}"]


def test_a_kl_that_nothing_reaches_is_refused(text_model):
    size = unity_ggml.quantize_model(text_model, "q5_0", "x.gguf", dry_run=True).size_bytes
    message = refusal(
        "quantize", "auto", text_model, "--max-kl=1e-6", "--max-size", size, "-o", "x.gguf"
    )
    assert f"no file of at most {size:,} bytes is within --max-kl 1e-06; the best has" in message
    assert not list(Path().iterdir())


def test_a_kl_that_cannot_be_measured_is_refused(text_model, whisper_file):
    def refused(path, kl=0.1, type="auto", out="x.gguf"):
        return refusal("quantize", type, path, "--max-kl", kl, "-o", out)

    for kl in 0, -1, "nan", "inf":
        assert "above 0" in refused(text_model, kl)
    assert "for the type `auto`" in refused(text_model, type="q4_0")
    assert "made with --audio" in refused(whisper_file())
    assert "a .bin has one type" in refused(whisper_file(), out="x.bin")
    encoder = unity_ggml.convert_model(TINY, "encoder.gguf", layers="^text_encoder").path
    assert "predicts no tokens" in refused(encoder)


def test_an_encoder_gets_a_mix_that_beats_the_plain_type_of_its_size(monkeypatch):
    monkeypatch.setattr(quality, "PASSAGES", PASSAGES[:2])
    base = unity_ggml.convert_model(TINY, "encoder.gguf", layers="^text_encoder").path
    plain = unity_ggml.quantize_model(base, "q4_1", measure=True)
    auto = unity_ggml.quantize_model(base, "auto", max_size=plain.size_bytes, measure=True)
    assert auto.size_bytes <= plain.size_bytes
    assert auto.qualities[0].value < plain.qualities[0].value
