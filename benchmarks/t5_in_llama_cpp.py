"""How far llama.cpp and our runtime agree on quantized files of the published t5-small."""

from __future__ import annotations

import argparse
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

import unity_ggml
from benchmarks.llama_cpp_t5 import LlamaT5
from benchmarks.measure import SHARED, print_header, print_row
from unity_ggml.formats import read_file

NAME = "google-t5/t5-small"
NUM_LINES, MAX_LENGTH = 40, 100
TYPES = ("q4_k_m", ""), ("q4_k_m", "q8_0"), ("iq4_nl", "f16"), ("q8_0", "")  # And the table's.


def prompts() -> list[str]:
    """Sentences of The Time Machine."""
    novel = (SHARED / "real" / "text" / "time_machine_ch1-7.txt").read_text(encoding="utf-8")
    sentences = re.split(r"(?<=[.!?]) ", " ".join(novel.split()))
    drawn = random.Random(0).sample([each for each in sentences if 70 < len(each) < 170], 200)
    return [f"translate English to German: {each}" for each in drawn[:NUM_LINES]]


def greedy(model: unity_ggml.Model) -> list[list[int]]:
    options = {"beam_size": 1, "max_length": MAX_LENGTH, "search_rule": "transformers", "raw": True}
    return [each.tokens for each in model.translate(prompts(), **options)]


def logits(model: unity_ggml.Model, source: Sequence[int], target: Sequence[int]) -> np.ndarray:
    memory = model.forward("text_encoder", model.forward("text_encoder_frontend", source))
    hidden = model.forward("text_decoder", model.forward("text_decoder_frontend", target), memory)
    return model.forward("final_proj", hidden)


def divergences(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The KL at each position, from two arrays of logits."""
    p, q = (torch.tensor(each).log_softmax(-1) for each in (expected, found))
    return (p.exp() * (p - q)).sum(-1).numpy()


def measure(path: Path, exact: unity_ggml.Model) -> None:
    """Both programs follow our greedy translation, so that they are compared on the same tokens."""
    ours, theirs = unity_ggml.load(path, threads=1), LlamaT5(path, 1)
    scale = exact.hparams["d_model"] ** -0.5  # llama.cpp leaves it out.
    here, there, num_same = [], [], 0
    for prompt, tokens in zip(prompts(), greedy(ours), strict=True):
        inputs = ours.tokenize(prompt), tokens[:-1]
        expected, found = logits(exact, *inputs), scale * theirs.logits(*inputs)
        here.extend(divergences(expected, logits(ours, *inputs)))
        there.extend(divergences(expected, found))
        num_same += found.argmax(-1).tolist() == tokens[1:]
    theirs.close()
    table = read_file(path).model.tensor("final_proj.weight").type
    figures = f"{path.stat().st_size / 1e6:.1f}", f"{np.mean(here):.3f}", f"{np.mean(there):.3f}"
    print_row(path.stem, table, *figures, f"{num_same} of {NUM_LINES}")


def usual_files(f32: Path) -> Iterator[Path]:
    for type, table in TYPES:
        options = {"tensor_types": f"final_proj={table}"} if table else {}
        yield unity_ggml.quantize_model(f32, type, f32.with_stem(type), **options).path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="in place of the usual four")
    files = parser.parse_args().files
    with tempfile.TemporaryDirectory() as folder:
        f32 = unity_ggml.convert_model(NAME, Path(folder, "source.gguf")).path
        exact = unity_ggml.load(f32, threads=1)
        print_header(
            "t5-small", "Its table", "MB", "KL here", "KL in llama.cpp", "Same greedy text"
        )
        for path in files or usual_files(f32):
            measure(path, exact)


if __name__ == "__main__":
    main()
