"""LoRA adapters that were trained after `resize_token_embeddings`, against PEFT."""

import peft
import pytest
import torch

import unity_ggml
from tests.helpers import bart_models, mpt_models, t5_models
from tests.helpers.transformers_models import random_model, save
from tests.support import assert_close, refusal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

SAVERS = {
    "nllb": lambda **options: save(
        random_model("M2M100ForConditionalGeneration", **options), "base"
    ),
    "seamless": lambda **options: save(random_model("SeamlessM4TForTextToText", **options), "base"),
    "t5": lambda **options: t5_models.save_t5("base", **options)[0],
    "bart": lambda **options: bart_models.save_random_model("base", 0.1, **options)[0],
    "mpt": lambda **options: mpt_models.save_mpt("base", **options)[0],
}
HEAD = {"modules_to_save": ["lm_head"]}
BOTH = {"modules_to_save": ["embed_tokens", "wte", "lm_head"]}
NEW_ROWS = {"trainable_token_indices": "new"}
FACTORS = {"target_modules": ["embed_tokens", "wte", "lm_head"]}


def trained(family, is_tied, more_rows, options, saves_embeddings="auto"):
    base = type(SAVERS[family](tie_word_embeddings=is_tied)).from_pretrained("base")
    size = base.config.vocab_size
    base.resize_token_embeddings(size + more_rows, mean_resizing=False)
    if options.get("trainable_token_indices"):
        options = options | {"trainable_token_indices": [7, *range(size, size + more_rows)]}
    options = {"r": 4, "target_modules": ["q_proj", "q", "Wqkv"]} | options
    model = peft.get_peft_model(base, peft.LoraConfig(**options))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained("adapter", save_embedding_layers=saves_embeddings)
    return model.eval()


@torch.no_grad()
def check_logits(expected, family):
    """The texts have an old token, a trained one, and the last of all."""
    native, last = (
        unity_ggml.load(unity_ggml.convert_model("adapter"), 1),
        expected.config.vocab_size - 1,
    )
    source, target = torch.tensor([[9, last, 7, 30]]), torch.tensor([[2, 7, last - 1, last, 11]])
    if family == "mpt":
        found, logits = mpt_models.logits_of(native, source), expected(input_ids=source).logits
    else:
        found = t5_models.logits_of(native, source, target)
        logits = expected(input_ids=source, decoder_input_ids=target).logits
    assert_close(found, logits.numpy(), 1e-4)


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize("family", SAVERS)
def test_a_trained_output_after_resizing(family, is_tied):
    check_logits(trained(family, is_tied, 3, HEAD), family)


@pytest.mark.parametrize(
    ("family", "is_tied", "more_rows", "options", "saves_embeddings"),
    [
        ("nllb", True, 3, BOTH, "auto"),
        ("nllb", True, 3, BOTH, False),
        ("nllb", True, 3, {"modules_to_save": ["shared", "lm_head"]}, "auto"),
        ("nllb", True, 3, NEW_ROWS, False),
        ("nllb", True, 0, HEAD, True),
        ("bart", True, 3, FACTORS, "auto"),
        ("mpt", True, 3, FACTORS, "auto"),
        # T5 has spare rows, so resizing it to a tokenizer with a few new tokens shrinks it.
        ("t5", False, -2, HEAD, False),
        ("t5", False, -2, FACTORS, False),
    ],
)
def test_other_tables_that_peft_saves(family, is_tied, more_rows, options, saves_embeddings):
    check_logits(trained(family, is_tied, more_rows, options, saves_embeddings), family)


@pytest.mark.parametrize(("is_tied", "options"), [(True, HEAD), (False, HEAD), (False, NEW_ROWS)])
def test_new_rows_that_were_not_saved_are_not_made_up(is_tied, options):
    trained("nllb", is_tied, 3, options, saves_embeddings=False)
    message = refusal("convert", "adapter")
    assert "trained with 431 tokens, but its base has 428" in message
    assert "save_embedding_layers=True" in message
