"""Made-up sentences of a fixed length, as requests to a translator."""

from __future__ import annotations

import random

import unity_ggml
from benchmarks.workers import Request

TOKENS = 32
WORDS = "red blue green black cat dog birds cows sleep sing eat play here today".split()  # noqa: SIM905


def make_request(
    model: unity_ggml.LoadedModel, batch_size: int, beam_size: int, tokens: int = TOKENS
) -> Request:
    """Sources of exactly `tokens` tokens, and outputs forced to as many."""
    rng, texts = random.Random(0), list[str]()
    while len(texts) < batch_size:
        text = " ".join(rng.choices(WORDS, k=rng.randrange(tokens // 4, tokens)))
        if len(model.tokenize(text)) == tokens:
            texts.append(text)
    lengths = {"min_length": tokens, "max_length": tokens}
    return {"texts": texts, "tgt_lang": "fra_Latn", "beam_size": beam_size, **lengths}
