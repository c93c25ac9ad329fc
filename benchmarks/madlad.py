"""MADLAD-400 3B's shapes with random weights, against llama.cpp built for this CPU, on one file."""

from __future__ import annotations

import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import unity_ggml
from benchmarks import measure
from benchmarks.llama_cpp_t5 import LlamaT5
from benchmarks.measure import THREADS, print_header, print_row, spread
from benchmarks.random_models import with_random_tensors
from unity_ggml.formats import Model, Vocabulary
from unity_ggml.formats.architectures import t5
from unity_ggml.formats.conventions import t5_protocol
from unity_ggml.formats.sentencepiece_model import Unigram
from unity_ggml.formats.vocabulary import TokenType
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.conversion import write_model

TOKENS = 32
CONFIG = t5.T5Config(
    vocab_size=256000,
    d_model=1024,
    d_kv=128,
    d_ff=8192,
    num_layers=32,
    num_decoder_layers=32,
    num_heads=16,
    dense_act_fn="gelu_new",
    is_gated_act=True,
    scale_decoder_outputs=False,
)


def random_model() -> Model:
    pieces = ("<unk>", "<s>", "</s>", *(f"▁w{index}" for index in range(3, CONFIG.vocab_size)))
    types = [TokenType.UNKNOWN, *[TokenType.CONTROL] * 2, *[TokenType.NORMAL] * (len(pieces) - 3)]
    unigram = Unigram(pieces, [-1.0] * len(pieces), types, b"", True, False)
    vocabulary = Vocabulary(pieces, Vocabulary.rank_scores(len(pieces)), unigram.serialized())
    declared = t5.declare(CONFIG)
    ties = {alias: owner for alias, owner in declared.ties.items() if owner != t5.OUTPUT}
    untied = replace(declared, ties=ties | {t5.TARGET_TABLE: t5.SOURCE_TABLE})
    return replace(
        with_random_tensors(untied), vocabulary=vocabulary, protocol=t5_protocol(pieces, 0, ())
    )


def main() -> None:
    rounds = measure.rounds_option(__doc__, 3)
    print(f"{measure.cpu_name()}, {THREADS} threads, medians of {rounds}")
    print_header(f"{TOKENS} tokens in and out, greedy", "GB", "Ours", "llama.cpp", "Speed ratio")
    text = " ".join(f"w{1000 + index}" for index in range(TOKENS - 1))
    options = {"beam_size": 1, "min_length": TOKENS, "max_length": TOKENS, "raw": True}
    for type in "q8_0", "q4_0":
        with tempfile.TemporaryDirectory() as folder:
            written = write_model(random_model(), Path(folder, "madlad.gguf"), RECIPES[type])
            ours, theirs = unity_ggml.load(written, THREADS), LlamaT5(written.path, THREADS)
            assert theirs.tokenize(text) == ours.tokenize(text)
            jobs = {
                "ours": partial(ours.translate, text, **options),
                "theirs": partial(theirs.greedy, ours.tokenize(text), TOKENS, ignore_eos=True),
            }
            seconds = measure.interleaved(jobs, rounds)
            theirs.close()
        ratio = statistics.median(seconds["theirs"]) / statistics.median(seconds["ours"])
        size = f"{written.size_bytes / 1e9:.2f}"
        print_row(type, size, *map(spread, seconds.values()), f"{ratio:.2f}")


if __name__ == "__main__":
    main()
