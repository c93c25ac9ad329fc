"""Small seeded MPT models that transformers builds, and ways to change them."""

import json
from pathlib import Path

import safetensors.torch
import tokenizers
import torch
import transformers

from tests.support import ODD_TEXTS, TEXT_SAMPLES, read_json

TEXTS = [sample["text"] for sample in TEXT_SAMPLES]


def save_mpt(folder, attention=(), **options):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        (TEXTS + ODD_TEXTS) * 2, 330, special_tokens=["<|endoftext|>"], show_progress=False
    )
    tokenizer.add_tokens(["    ", "  "])
    torch.manual_seed(0)
    sizes = {"d_model": 96, "n_heads": 6, "n_layers": 2, "max_seq_len": 128, "vocab_size": 336}
    config = transformers.MptConfig(**sizes | options, attn_config=dict(attention))
    model = transformers.MptForCausalLM(config).eval()
    for tensor in model.parameters():
        tensor.data += 0.15 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    tokenizer.save(f"{folder}/tokenizer.json")
    return model, tokenizer


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(read_json(path) | changes))


def add_biases(folder, expansion_ratio=3):
    """Gives a saved model biases and a narrower feed-forward, which transformers cannot make."""
    state = safetensors.torch.load_file(f"{folder}/model.safetensors")
    generator = torch.Generator().manual_seed(0)
    inner = 96 * expansion_ratio
    for key, weight in list(state.items()):
        if "up_proj" in key:
            weight = weight[:inner]
        elif "down_proj" in key:
            weight = weight[:, :inner]
        state[key] = weight.contiguous()
        if "wte" not in key:
            state[key.replace(".weight", ".bias")] = (
                torch.randn(len(weight), generator=generator) / 3
            )
    safetensors.torch.save_file(state, f"{folder}/model.safetensors")
    edit_config(folder, no_bias=False, expansion_ratio=expansion_ratio)


def logits_of(model, ids):
    return model.forward(
        "final_proj", model.forward("text_decoder", model.forward("text_decoder_frontend", ids))
    )
