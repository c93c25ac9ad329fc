"""MPT at 1.3 billion random weights, against llama.cpp built for this CPU, on the same files."""

from __future__ import annotations

import random
import statistics
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import llama_cpp

import unity_ggml
from benchmarks import measure
from benchmarks.measure import THREADS, print_header, print_row
from benchmarks.random_models import with_random_tensors
from unity_ggml.conversion import write_model
from unity_ggml.formats import Model, Vocabulary
from unity_ggml.formats.architectures import mpt
from unity_ggml.formats.byte_spelling import spell
from unity_ggml.quantize import RECIPES

PROMPT_TOKENS, NEW_TOKENS = 256, 64


def random_model() -> Model:
    config = mpt.MptConfig()
    pieces = [*(spell(bytes([byte])) for byte in range(256)), "ab"]
    pieces += [f"w{index}" for index in range(len(pieces), config.vocab_size)]
    vocabulary = Vocabulary(
        tuple(pieces),
        Vocabulary.rank_scores(len(pieces)),
        merges=b"a b",
        token_types=b"\1" * len(pieces),
    )
    return replace(with_random_tensors(mpt.declare(config)), vocabulary=vocabulary)


def time_ours(
    model: unity_ggml.Model, prompt: list[int], **options: Any
) -> tuple[float, float, Any]:
    """Tokens a second for the prompt and after it."""
    times = [time.perf_counter()]
    options = {"temperature": 0, "max_tokens": 1 + NEW_TOKENS, "ignore_eos": True} | options
    (result,) = model.generate(
        [prompt], on_text=lambda *_: times.append(time.perf_counter()), **options
    )
    return (
        len(prompt) / (times[1] - times[0]),
        NEW_TOKENS / (time.perf_counter() - times[1]),
        result,
    )


def time_theirs(llama: llama_cpp.Llama, prompt: list[int]) -> tuple[float, float]:
    """It is not charged for choosing tokens."""
    llama.reset()
    start = time.perf_counter()
    llama.eval(prompt)
    middle = time.perf_counter()
    for token in prompt[:NEW_TOKENS]:
        llama.eval([token])
    return len(prompt) / (middle - start), NEW_TOKENS / (time.perf_counter() - middle)


def medians(jobs: dict[str, Any], rounds: int) -> dict[str, list[float]]:
    """The jobs take turns, and the first round is not counted."""
    results = [
        {name: (time.sleep(0.1), job())[1] for name, job in jobs.items()} for _ in range(1 + rounds)
    ]
    return {
        name: [statistics.median(each[name][i] for each in results[1:]) for i in (0, 1)]
        for name in jobs
    }


def main() -> None:
    rounds, prompt = (
        measure.rounds_option(__doc__, 3),
        random.Random(0).choices(range(50000), k=PROMPT_TOKENS),
    )
    with tempfile.TemporaryDirectory() as name:
        source = random_model()
        paths = {
            t: write_model(source, Path(name, f"{t}.gguf"), RECIPES[t]).path
            for t in ("q8_0", "q4_0")
        }
        models = {type: unity_ggml.load(path, THREADS) for type, path in paths.items()}
        kernels = models["q8_0"].kernels
        print(f"{measure.cpu_name()}, {THREADS} threads, {kernels}, medians of {rounds}")
        print_header("Tokens/s", "Ours", "llama.cpp", "Speed ratio")
        for type, path in paths.items():
            threads = {"n_threads": THREADS, "n_threads_batch": THREADS}
            llama = llama_cpp.Llama(str(path), n_ctx=512, verbose=False, **threads)
            jobs = {
                "ours": partial(time_ours, models[type], prompt),
                "theirs": partial(time_theirs, llama, prompt),
            }
            for work, ours, theirs in zip(
                ("prompt", "generation"), *medians(jobs, rounds).values(), strict=True
            ):
                print_row(f"{type}, {work}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")
            llama.close()

        drafts = {
            "None": {},
            "The q4_0 file": {"draft": models["q4_0"], "draft_tokens": 3},
            "Lookup": {"lookup": True},
        }
        jobs = {
            key: partial(time_ours, models["q8_0"], prompt[:16], **each)
            for key, each in drafts.items()
        }
        speeds = medians(jobs, rounds)
        print_header("Draft for q8_0", "Tokens/s", "Speed-up", "Acceptance rate")
        for key, (_, speed) in speeds.items():
            found = jobs[key]()[2]
            rate = (
                f"{found.acceptance_rate:.0%} of {found.num_drafted}" if found.num_drafted else "-"
            )
            print_row(key, f"{speed:.1f}", f"{speed / speeds['None'][1]:.2f}", rate)


if __name__ == "__main__":
    main()
