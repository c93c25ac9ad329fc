"""Requests to a translator. None repeats a sentence, which we would translate only once."""

from __future__ import annotations

import random

import unity_ggml
from benchmarks.engines import Request

TOKENS = 32
WORDS = "red blue green black cat dog birds cows sleep sing eat play here today".split()  # noqa: SIM905


def with_length(request: Request, num_tokens: int) -> Request:
    """Forces the length of the outputs, so that every program does the same work."""
    return request | {"min_length": num_tokens, "max_length": num_tokens}


def make_request(model: unity_ggml.LoadedModel, batch_size: int, beam_size: int) -> Request:
    """Made-up sources of exactly `TOKENS` tokens, and outputs forced to as many."""
    rng, texts = random.Random(0), list[str]()
    while len(texts) < batch_size:
        text = " ".join(rng.choices(WORDS, k=rng.randrange(TOKENS // 4, TOKENS)))
        if len(model.tokenize(text)) == TOKENS and text not in texts:
            texts.append(text)
    return with_length({"texts": texts, "tgt_lang": "fra_Latn", "beam_size": beam_size}, TOKENS)


def t5_request(lines: list[str], beam_size: int) -> Request:
    texts = [f"translate English to German: {line}" for line in lines]
    return {"texts": texts, "beam_size": beam_size, "max_length": 300}
