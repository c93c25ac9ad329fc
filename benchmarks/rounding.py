"""How much each small type changes the outputs of t5-small's matrices, as we and ggml round it.

`python -m benchmarks.rounding t5-small.gguf t5-small.calibration` needs llama-cpp-python.
"""

from __future__ import annotations

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np

from tests.helpers.other_types import encode_with_ggml
from unity_ggml.formats import TensorType, read_file
from unity_ggml.native_loader import decode_rows
from unity_ggml.quantize.recipes import TYPES
from unity_ggml.quantize.rounding import Rounder
from unity_ggml.quantize.statistics import Calibration

NUM_ROWS = 64
NAMES = ["iq2_s", "q2_k", "iq3_xxs", "iq3_s", "q3_k", "iq4_xs", "q4_k"]
MATRICES = [
    "text_encoder.layers.1.self_attn.q_proj",
    "text_encoder.layers.2.ffn.output_proj",
    "text_encoder.layers.3.ffn.inner_proj",
    "text_encoder.layers.4.self_attn.output_proj",
    "text_decoder.layers.2.encoder_decoder_attn.v_proj",
    "text_decoder.layers.3.ffn.output_proj",
    "text_decoder.layers.4.self_attn.v_proj",
    "text_decoder.layers.4.ffn.inner_proj",
    "final_proj",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("calibration", type=Path)
    arguments = parser.parse_args()
    model = read_file(arguments.model).model
    calibration = Calibration(arguments.calibration, model)
    errors: defaultdict[tuple[TensorType, str], list[float]] = defaultdict(list)
    for layer in MATRICES:
        weights, moments = (
            model.tensor(f"{layer}.weight").floats(),
            calibration.moments(f"{layer}.weight"),
        )
        rows = weights[np.linspace(0, len(weights) - 1, NUM_ROWS).astype(int)]
        rounders = [
            Rounder.of(moments, layer == "final_proj", by_group) for by_group in (False, True)
        ]
        by_column, by_group = rounders
        for each in (TYPES[name] for name in NAMES):
            theirs = encode_with_ggml(rows, each, moments.squares)
            rounded = {
                "ggml": decode_rows(theirs, each.value, rows.shape[1]),
                "ours": (by_group if each.bits < 4 else by_column).encode(rows, each)[1],
            }
            for method, values in rounded.items():
                change = by_column.effective_squares(values - rows)
                errors[each, method].append(change / by_column.effective_squares(rows))
    print("| Type | Bits | ggml's | Ours |\n|---|---|---|---|")
    for name in NAMES:
        means = (statistics.geometric_mean(errors[TYPES[name], m]) for m in ("ggml", "ours"))
        print(f"| {name} | {TYPES[name].bits:.2f} |", *(f"{1000 * mean:.3g} |" for mean in means))


if __name__ == "__main__":
    main()
