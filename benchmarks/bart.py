"""How far q8_0 agrees with f32, and with its exact mode, on the published bart-large-cnn."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import torch

import unity_ggml
from benchmarks.measure import THREADS
from benchmarks.news import factbook

NAME = "facebook/bart-large-cnn"
SEARCH = {"beam_size": 1, "min_length": 1, "max_length": 200, "model_defaults": False}


def log_probs(model: unity_ggml.LoadedModel, text: str, target: list[int]) -> torch.Tensor:
    """For each generated token of `target`, given those before it."""
    source = model.forward("text_encoder_frontend", model.tokenize(text))
    hidden = model.forward("text_decoder_frontend", target[:-1])
    hidden = model.forward("text_decoder", hidden, model.forward("text_encoder", source))
    return torch.tensor(model.forward("final_proj", hidden[1:])).double().log_softmax(-1)


def common_start(a: list[int], b: list[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))


def report_accuracy(
    f32: unity_ggml.LoadedModel, q8: unity_ggml.LoadedModel, texts: list[str]
) -> None:
    outputs = f32.translate(texts, raw=True, **SEARCH)
    expected = [each.tokens for each in outputs]
    # Greedy search can loop on `<s>`, where any noise flips the model. Text has no such tokens.
    targets = {"text": [[2, *f32.tokenize(each)] for each in outputs], "tokens": expected}
    for name, sequences in targets.items():
        kl = []
        for text, tokens in zip(texts, sequences, strict=True):
            p, q = (log_probs(model, text, tokens) for model in (f32, q8))
            kl += (p.exp() * (p - q)).sum(-1).tolist()
        print(f"KL of q8_0 on f32's {name}, {len(kl)} steps:", end=" ")
        print(f"mean {np.mean(kl):.4f}, largest {max(kl):.2f}")

    fast, exact = (q8.translate(texts, raw=True, exact=mode, **SEARCH) for mode in (False, True))
    pairs = list(zip(fast, exact, strict=True))
    # Up to its first difference, a pair has the same input at each step.
    same = sum(common_start(a.tokens[2:], b.tokens[2:]) for a, b in pairs)
    steps = same + sum(a.tokens != b.tokens for a, b in pairs)
    print(f"4-bit scoring chose the exact mode's token on {same} of {steps} steps.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        f32 = unity_ggml.convert_model(NAME, Path(folder, "f32.gguf")).path
        q8 = unity_ggml.quantize_model(f32, "q8_0").path
        report_accuracy(unity_ggml.load(f32, THREADS), unity_ggml.load(q8, THREADS), factbook())


if __name__ == "__main__":
    main()
