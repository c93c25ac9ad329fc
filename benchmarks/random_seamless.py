"""SeamlessM4T medium as transformers saves it, with random weights that always speak."""

from __future__ import annotations

import json
import math
from pathlib import Path

import torch
import transformers

from benchmarks.random_models import random_tensor, write_tokenizer

_MEDIUM = {
    **dict.fromkeys(["speech_encoder_layers", "encoder_layers", "decoder_layers"], 12),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 4096),
    **dict.fromkeys(["t2u_encoder_layers", "t2u_decoder_layers"], 4),
    "vocab_size": 256206,
}
FRAMES_PER_UNIT = 2


def _weights(config: transformers.SeamlessM4TConfig) -> dict[str, torch.Tensor]:
    with torch.device("meta"):
        declared = transformers.SeamlessM4TModel(config).state_dict()
    torch.manual_seed(0)
    copies = ("embed_tokens.weight", "lm_head.weight")
    state = {
        key: random_tensor(key, each.shape)
        for key, each in declared.items()
        if not key.endswith(copies)
    }
    # So that no special token or language is ever chosen, which would leave nothing to say.
    state["shared.weight"][:4] = state["shared.weight"][-2:] = 0
    units = random_tensor("units", declared["t2u_model.lm_head.weight"].shape)
    units[:4] = units[10004:] = 0  # Nor is a symbol that the vocoder lacks.
    state["t2u_model.lm_head.weight"] = state["t2u_model.model.decoder.embed_tokens.weight"] = units
    state["vocoder.dur_predictor.proj.weight"].zero_()
    state["vocoder.dur_predictor.proj.bias"].fill_(math.log1p(FRAMES_PER_UNIT))
    return state


def write_seamless(folder: Path) -> Path:
    config = transformers.SeamlessM4TConfig(**_MEDIUM)
    config.save_pretrained(folder)
    torch.save(_weights(config), folder / "pytorch_model.bin")
    write_tokenizer(folder / "sentencepiece.bpe.model", config.vocab_size - 3)
    languages = {"__eng__": config.vocab_size - 2, "__fra__": config.vocab_size - 1}
    generation = {
        **{
            key: getattr(config, key)
            for key in ("pad_token_id", "eos_token_id", "decoder_start_token_id")
        },
        "text_decoder_lang_to_code_id": {"fra": languages["__fra__"]},
        "t2u_lang_code_to_id": {"fra": 10054},
        "vocoder_lang_code_to_id": {"fra": 0},
    }
    documents = {
        "generation_config": generation,
        "added_tokens": languages,
        "special_tokens_map": {"additional_special_tokens": list(languages)},
        "tokenizer_config": {"tokenizer_class": "SeamlessM4TTokenizer"},
    }
    for stem, document in documents.items():
        (folder / f"{stem}.json").write_text(json.dumps(document))
    return folder
