"""The smallest models that carry real tokenizers, and texts to try them on."""

import json
import shutil
from pathlib import Path

import torch
import transformers

from tests.support import read_json, shared

_SIZES = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 64}
_SIZES |= {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
_SIZES |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}


def news(step=1):
    """Every `step`th line of NTREX, in each of its languages."""
    paths = sorted(
        set(shared("real/ntrex").glob("*.txt")) - {shared("real/ntrex/document_ids.txt")}
    )
    return [line for path in paths for line in path.read_text("utf-8").splitlines()[::step]]


def save_m2m_weights(folder, vocab_size, **settings):
    torch.manual_seed(0)
    config = transformers.M2M100Config(**settings | _SIZES | {"vocab_size": vocab_size})
    model = transformers.M2M100ForConditionalGeneration(config).eval()
    model.save_pretrained(folder)
    return model


def save_real_m2m(folder):
    """The published files of M2M-100, but for its sizes and its weights."""
    real = shared("real/configs/m2m100_418M")
    settings = read_json(real / "config.json")
    model = save_m2m_weights(folder, settings.pop("vocab_size"), **settings)
    for path in real.iterdir():
        if path.name != "config.json":
            shutil.copyfile(path, Path(folder, path.name))
    return model


def save_with_ids(folder, sentencepiece_model, ids):
    """An M2M-100 with this SentencePiece model, whose pieces get the ids in `ids`."""
    special = {"eos_token_id": ids["</s>"], "decoder_start_token_id": ids["</s>"]}
    save_m2m_weights(folder, len(ids) + 108, pad_token_id=ids["<pad>"], **special)
    Path(folder, "sentencepiece.bpe.model").write_bytes(sentencepiece_model)
    Path(folder, "vocab.json").write_text(json.dumps(ids))
