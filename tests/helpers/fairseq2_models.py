"""Modules that fairseq2 and seamless_communication build, in the environment that has them."""

import dataclasses
import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import torch

from tests.support import TINY, read_json


class _Lazy:
    """Looks a name up in fairseq2, which the usual environment does not have."""

    def __getattr__(self, name):
        places = (
            "nn",
            "nn.transformer",
            "models.transformer",
            "models.conformer",
            "models.nllb",
            "data",
        )
        return next(
            getattr(m, name)
            for m in (import_module(f"fairseq2.{p}") for p in places)
            if hasattr(m, name)
        )


fs2 = _Lazy()


def randomized(module):
    torch.manual_seed(0)
    for tensor in *module.parameters(), *(b for n, b in module.named_buffers() if "running" in n):
        tensor.data += 0.1 * torch.randn_like(tensor)
    return module.eval().requires_grad_(False)


def unity_module(arch, changes):
    """seamless_communication's model and config, with nested `changes`."""
    builder = pytest.importorskip("seamless_communication.models.unity.builder")

    def changed(config, changes):
        values = {
            key: changed(getattr(config, key), value) if isinstance(value, dict) else value
            for key, value in changes.items()
            if key != "norm_order"
        }
        return dataclasses.replace(config, **values)

    config = changed(builder.unity_archs.get_config(arch), changes)
    return builder.create_unity_model(config).eval().requires_grad_(False), config


def v2_module(monkeypatch):
    """The tiny model's sizes in v2. Its card and tokenizer are left in the current folder."""
    pytest.importorskip("seamless_communication.models.unity.builder")
    card = read_json(TINY / "card.json") | {
        "model_arch": "base_v2",
        "char_tokenizer": "tokenizer.model",
    }
    changes = card["model_config"]
    changes["w2v2_encoder_config"] |= {"pos_encoder_type": "shaw_relative"}
    changes["t2u_config"] |= {
        "nar_decoder_frontend_config": {},
        "nar_decoder_config": {"char_vocabulary_size": 420, "conv1d_inner_dim": 24},
        "unit_max_seq_len": 400,
    }
    Path("card.json").write_text(json.dumps(card))
    shutil.copy(TINY / "tokenizer.model", ".")
    characters = import_module("seamless_communication.models.unity.char_tokenizer").CharTokenizer(
        "tokenizer.model"
    )
    loader = import_module("seamless_communication.models.unity.loader")
    t2u_builder = import_module("seamless_communication.models.unity.t2u_builder")
    for place in loader, t2u_builder:
        monkeypatch.setattr(place, "load_unity_char_tokenizer", lambda name: characters)
    text_tokenizer = fs2.NllbTokenizer("tokenizer.model", card["langs"], "eng")
    monkeypatch.setattr(
        t2u_builder, "load_nllb_tokenizer", lambda name: text_tokenizer, raising=False
    )
    monkeypatch.setattr(
        t2u_builder, "NllbTokenizerLoader", lambda *_: lambda name: text_tokenizer, raising=False
    )
    return unity_module("base_v2", changes)
