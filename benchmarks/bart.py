"""Speed and agreement with f32 on the published weights of bart-large-cnn."""

from __future__ import annotations

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np
import torch

import unity_ggml
from benchmarks import measure, workers
from benchmarks.measure import SHARED, THREADS, print_header, print_row, spread
from benchmarks.workers import Worker
from unity_ggml.formats import read_file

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
) -> list[list[int]]:
    """Returns the greedy tokens of f32."""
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
    return expected


def main() -> None:
    rounds = measure.rounds_option(__doc__, 3)
    lines = (SHARED / "real/text/factbook_passages.jsonl").read_text(encoding="utf-8").splitlines()
    texts = [json.loads(line)["text"] for line in lines]
    with tempfile.TemporaryDirectory() as name:
        f32 = unity_ggml.convert_model(NAME, Path(name, "f32.gguf")).path
        q8, ct2 = unity_ggml.quantize_model(f32, "q8_0").path, Path(name, "ct2")
        ctranslate2.converters.TransformersConverter(NAME).convert(str(ct2), quantization="int8")
        model, vocabulary = unity_ggml.load(q8, THREADS), read_file(q8).model.vocabulary
        assert vocabulary
        print(f"{measure.cpu_name()}, {THREADS} threads, {model.kernels}, medians of {rounds}")
        expected = report_accuracy(unity_ggml.load(f32, THREADS), model, texts)

        def spelled(tokens: list[int]) -> list[str]:
            return [vocabulary.pieces[token] for token in tokens]

        request = {"texts": texts, "pieces": [spelled(model.tokenize(t)) for t in texts], **SEARCH}
        engines = {"Ours, q8_0": Worker(workers.command("ours", q8, THREADS))} | {
            f"CTranslate2 int8, {name}": Worker(workers.command("ct2", ct2, THREADS), environment)
            for name, environment in workers.ct2_settings().items()
        }
        # Forced lengths, so that every engine does the same work.
        timed = {
            "texts": texts[:1],
            "pieces": request["pieces"][:1],
            "beam_size": 4,
            "model_defaults": False,
        }
        timed |= {"min_length": 64, "max_length": 64}
        seconds = measure.interleaved({k: partial(w, timed) for k, w in engines.items()}, rounds)
        ours, *others = seconds
        print_header("Engine", "One passage, beam 4, 64 tokens", "Greedy outputs equal to f32's")
        for name in ours, min(others, key=lambda each: statistics.median(seconds[each])):
            found = [spelled(each) if name == ours else each for each in engines[name](request)]
            same = sum(a == spelled(b[2:-1]) for a, b in zip(found, expected, strict=True))
            print_row(name, spread(seconds[name]), f"{same} of {len(texts)}")
        for worker in engines.values():
            worker.close()


if __name__ == "__main__":
    main()
