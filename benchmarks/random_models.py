"""Full-size checkpoints and tokenizers with random contents, for benchmarks and tests."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sentencepiece import sentencepiece_model_pb2

from unity_ggml.converter import fairseq
from unity_ggml.converter.hub import cards
from unity_ggml.formats import Model, Role, Tensor, Vocabulary
from unity_ggml.formats.architectures import mpt
from unity_ggml.formats.byte_spelling import spell
from unity_ggml.formats.conventions import language_model_protocol
from unity_ggml.formats.tensor import Floats

TINY_TOKENIZER = Path(__file__).parents[1] / "examples" / "unity_tiny" / "tokenizer.model"


def write_tokenizer(path: Path, num_pieces: int = 256000) -> None:
    """The tiny model's tokenizer, padded with made-up pieces."""
    model = sentencepiece_model_pb2.ModelProto.FromString(TINY_TOKENIZER.read_bytes())
    for index in range(len(model.pieces), num_pieces):
        model.pieces.add(piece=f"▁w{index:x}", score=-index)
    path.write_bytes(model.SerializeToString())


def random_tensor(key: str, shape: Sequence[int]) -> torch.Tensor:
    if key.endswith("num_batches_tracked"):
        return torch.tensor(1)
    is_gain = key.endswith("running_var") or (len(shape) == 1 and key.endswith(".weight"))
    return torch.empty(tuple(shape)).uniform_(*((0.8, 1.2) if is_gain else (-0.04, 0.04)))


def with_random_tensors(declared: Model) -> Model:
    """Its matrices are made as they are read, from one pool of numbers."""
    pool = np.random.default_rng(0).normal(0, 0.02, 1 << 24).astype(np.float32)

    def tensor(name: str, shape: tuple[int, ...]) -> Tensor:
        if declared.specs[name].role is Role.COUNTER:
            return Tensor.from_array(np.ones(shape, np.int32))
        if len(shape) == 1:
            return Tensor.from_array(np.ones(shape, np.float32))
        row_size = math.prod(shape[1:])

        def rows(start: int, stop: int) -> Floats:
            offset = random.Random(f"{name} {start}").randrange(len(pool) // 2)
            return pool[offset : offset + (stop - start) * row_size].reshape(-1, row_size)

        return Tensor.computed(shape, rows)

    stored = {name: spec for name, spec in declared.specs.items() if name not in declared.ties}
    return replace(declared, tensors={n: tensor(n, spec.shape) for n, spec in stored.items()})


def random_mpt() -> Model:
    """It has 1.3 billion weights, and a vocabulary that llama.cpp accepts."""
    config = mpt.MptConfig(n_layers=24)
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


def write_checkpoint(path: Path, shapes: Mapping[str, Sequence[int]]) -> None:
    torch.manual_seed(0)
    torch.save({"model": {key: random_tensor(key, shape) for key, shape in shapes.items()}}, path)


def write_card_model(card_name: str, folder: Path) -> Path:
    """A built-in card's model in f32 under fairseq's keys, with each tied table stored once."""
    declared = cards.declare(cards.built_in_cards()[card_name].config)
    rules = fairseq.rules_for(declared)
    shapes = {
        rules.keys_for(name)[0]: spec.shape
        for name, spec in declared.specs.items()
        if name not in declared.ties and spec.role is not Role.POSITIONS
    }
    write_tokenizer(folder / "tokenizer.model")
    write_checkpoint(folder / f"{card_name}.pt", shapes)
    return folder / f"{card_name}.pt"
