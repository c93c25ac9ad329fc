"""MPT at 1.3 billion random weights, against llama.cpp built for this CPU, on the same files."""

from __future__ import annotations

import argparse
import random
import re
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
from unity_ggml.formats import Model, Tensor, Vocabulary
from unity_ggml.formats.architectures import mpt
from unity_ggml.formats.byte_spelling import spell
from unity_ggml.formats.conventions import language_model_protocol
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.conversion import write_model

PROMPT_TOKENS, NEW_TOKENS = 256, 64
DRAFT_LAYERS = 2


def random_model(num_layers: int = 24) -> Model:
    config = mpt.MptConfig(n_layers=num_layers)
    pieces = [*(spell(bytes([byte])) for byte in range(256)), "ab"]
    pieces += [f"w{index}" for index in range(len(pieces), config.vocab_size)]
    vocabulary = Vocabulary(
        tuple(pieces),
        Vocabulary.rank_scores(len(pieces)),
        merges=b"a b",
        token_types=b"\1" * len(pieces),
    )
    model = with_random_tensors(mpt.declare(config))
    return replace(model, vocabulary=vocabulary, protocol=language_model_protocol(()))


def with_quiet_layers(model: Model) -> Model:
    """Returns a model that is as slow, but whose first layers alone mostly predict its tokens."""

    def quiet(tensor: Tensor) -> Tensor:
        return Tensor.computed(tensor.shape, lambda start, stop: 0.02 * tensor.floats(start, stop))

    tensors = dict(model.tensors)
    for name, tensor in model.tensors.items():
        found = re.search(r"layers\.(\d+)\..*output_proj", name)
        if found and int(found[1]) >= DRAFT_LAYERS:
            tensors[name] = quiet(tensor)
    return replace(model, tensors=tensors)


def time_ours(
    model: unity_ggml.LoadedModel, prompt: list[int], **options: Any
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


def against_llama_cpp(paths: dict[str, Path], prompt: list[int], rounds: int) -> None:
    print_header("Tokens/s", "Ours", "llama.cpp", "Speed ratio")
    for type, path in paths.items():
        threads = {"n_threads": THREADS, "n_threads_batch": THREADS}
        llama = llama_cpp.Llama(str(path), n_ctx=512, verbose=False, **threads)
        jobs = {
            "ours": partial(time_ours, unity_ggml.load(path, THREADS), prompt),
            "theirs": partial(time_theirs, llama, prompt),
        }
        for work, ours, theirs in zip(
            ("prompt", "generation"), *medians(jobs, rounds).values(), strict=True
        ):
            print_row(f"{type}, {work}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")
        llama.close()


def with_drafts(paths: dict[str, Path], prompt: list[int], rounds: int) -> None:
    def load(source: Model, name: str) -> unity_ggml.LoadedModel:
        path = paths["q8_0"].with_name(name)
        return unity_ggml.load(write_model(source, path, RECIPES["q8_0"]).path, THREADS)

    model, coarse = (unity_ggml.load(paths[type], THREADS) for type in ("q8_0", "q4_0"))
    small = load(random_model(DRAFT_LAYERS), "small.gguf")
    predictable = load(with_quiet_layers(random_model()), "predictable.gguf")
    jobs = {
        "None": partial(time_ours, model, prompt),
        "The q4_0 file": partial(time_ours, model, prompt, draft=coarse, draft_tokens=3),
        "Two layers": partial(time_ours, model, prompt, draft=small),
        "Two layers, the others quiet": partial(time_ours, predictable, prompt, draft=small),
        "Lookup": partial(time_ours, model, prompt, lookup=True),
    }
    speeds = medians(jobs, rounds)
    print_header("Draft for q8_0", "Tokens/s", "Speed-up", "Acceptance rate")
    for key, (_, speed) in speeds.items():
        found = jobs[key]()[2]
        rate = f"{found.acceptance_rate:.0%} of {found.num_drafted}" if found.num_drafted else "-"
        print_row(key, f"{speed:.1f}", f"{speed / speeds['None'][1]:.2f}", rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["llama.cpp", "drafts"])
    options = parser.parse_args()
    prompt = random.Random(0).choices(range(50000), k=PROMPT_TOKENS)
    with tempfile.TemporaryDirectory() as name:
        source = random_model()
        paths = {
            t: write_model(source, Path(name, f"{t}.gguf"), RECIPES[t]).path
            for t in ("q8_0", "q4_0")
        }
        kernels = unity_ggml.load(paths["q8_0"], THREADS).kernels
        print(f"{measure.cpu_name()}, {THREADS} threads, {kernels}, medians of {options.rounds}")
        if options.only != "drafts":
            against_llama_cpp(paths, prompt, options.rounds)
        if options.only != "llama.cpp":
            with_drafts(paths, prompt[:16], options.rounds)


if __name__ == "__main__":
    main()
