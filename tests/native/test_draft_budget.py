"""How many tokens are drafted. Work is counted in tokens, so nothing here is timed."""

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.mpt_models import save_mpt

LAYERS = 24
OPTIONS = {"seed": 0, "temperature": 1, "top_k": 0, "top_p": 1, "ignore_eos": True, "context": 3000}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Only the model's first layer does anything, so that layer alone is a perfect draft."""
    folder = tmp_path_factory.mktemp("drafts")

    def load(source, name, type="f32"):
        save_mpt(folder / name, n_layers=1)  # For its tokenizer.
        source.config.n_layers = len(source.transformer.blocks)
        source.save_pretrained(folder / name)
        path = unity_ggml.convert_model(folder / name, folder / f"{name}.gguf", type=type).path
        return unity_ggml.load(path, 1)

    source, _ = save_mpt(folder / "source", n_layers=LAYERS)
    for block in source.transformer.blocks[1:]:
        block.attn.out_proj.weight.data.zero_()
        block.ffn.down_proj.weight.data.zero_()
    found = {"model": load(source, "model")}
    source.transformer.blocks = source.transformer.blocks[:1]
    found["good"] = load(source, "good")
    table = source.transformer.wte.weight
    table.data = 10 * table.data[torch.randperm(len(table))]  # It is sure, and wrong.
    return found | {"bad": load(source, "bad")}


def generate(models, draft, max_tokens, prompts=([5],), **options):
    options |= OPTIONS | {"max_tokens": max_tokens}
    return models["model"].generate(list(prompts), draft=models.get(draft), **options)


@pytest.mark.parametrize("draft_tokens", [1, 4, 8])
def test_a_good_draft_soon_proposes_all_that_it_may(draft_tokens, models):
    (found,) = generate(models, "good", 300, draft_tokens=draft_tokens)
    assert found.acceptance_rate == 1
    num_passes = 300 - found.num_accepted
    assert 0.8 * draft_tokens < found.num_drafted / num_passes <= draft_tokens


def test_a_bad_draft_is_tried_ever_less_but_never_given_up(models):
    short, middle, long = (generate(models, "bad", count)[0] for count in (100, 500, 1000))
    assert long.acceptance_rate < 0.2
    assert short.num_drafted < 25
    assert 3 < long.num_drafted - middle.num_drafted < 25
    assert long.tokens == generate(models, None, 1000)[0].tokens


def test_a_draft_that_cannot_pay_is_hardly_used_however_right_it_is(models):
    (found,) = generate(models, "model", 300)
    assert found.acceptance_rate == 1
    assert found.num_drafted < 3


def test_a_draft_does_not_read_a_prompt_that_costs_more_than_it_could_save(models):
    prompt = np.random.default_rng(0).integers(1, 300, 1000).tolist()
    assert generate(models, "model", 50, [prompt])[0].num_drafted == 0
    assert generate(models, "good", 50, [prompt])[0].num_accepted > 25


def test_a_batch_drafts_less_because_its_passes_are_shared_already(models):
    def drafted_for_each(count):
        found = generate(models, "bad", 60, [[5]] * count)
        return sum(each.num_drafted for each in found) / count

    assert drafted_for_each(16) < drafted_for_each(1)


def test_the_choices_repeat(models):
    first, second = (generate(models, "bad", 200, [[5], [6, 7]]) for _ in range(2))
    assert [each.num_drafted for each in first] == [each.num_drafted for each in second]
