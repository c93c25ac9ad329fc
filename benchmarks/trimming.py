"""What trimming keeps of XLM-R's real tokenizer, and the size of published shapes that have it."""

from __future__ import annotations

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import sentencepiece
from huggingface_hub import hf_hub_download

from benchmarks.measure import print_header, print_row
from benchmarks.news import news
from benchmarks.random_models import with_random_tensors
from unity_ggml.converter.hub import cards
from unity_ggml.converter.tokenizers.from_card import read_vocabulary
from unity_ggml.formats import Model
from unity_ggml.formats.architectures.nllb import VocabularyInfo
from unity_ggml.formats.parts import select
from unity_ggml.formats.sentencepiece_model import parse_model
from unity_ggml.formats.vocabulary import TokenType
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.conversion import preview, write_model
from unity_ggml.toolkit.trimming import Trimming

# NTREX's names. The last of each group is measured, with English.
GROUPS = [
    "eng",
    "eng,deu",
    "eng,deu,fra",
    "eng,rus",
    "eng,arb",
    "eng,hin",
    "eng,tur",
    "eng,jpn",
    "eng,amh",
]
MODELS = {"nllb-200_dense_distill_600m": (), "seamlessM4T_medium": ("speech", "text")}
NUM_PIECES = 256000


def write_tokenizer(path: Path) -> Path:
    """XLM-R's, padded to the size of NLLB's with pieces that no text has."""
    real = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    model = parse_model(Path(real).read_bytes())
    for index in range(len(model.pieces), NUM_PIECES):
        model.pieces.add(piece=f"ᚠ{index}", score=-100, type=TokenType.NORMAL)
    path.write_bytes(model.SerializeToString())
    return path


def random_model(card_name: str, tokenizer: Path) -> Model:
    card = cards.built_in_cards()[card_name]
    declared = select(cards.declare(card.config), MODELS[card_name])
    info = VocabularyInfo(declared.specs["final_proj.weight"].shape[0])
    vocabulary, protocol = read_vocabulary(tokenizer, card, info)
    return replace(with_random_tensors(declared), vocabulary=vocabulary, protocol=protocol)


def print_coverage(model: Model, tokenizer: Path) -> None:
    processor = sentencepiece.SentencePieceProcessor(str(tokenizer))
    print_header("--languages", "Tokens kept", "English lines that lose a token", "The last's")
    for group in GROUPS:
        vocabulary = Trimming.of(group, (), None).applied_to(model).model.vocabulary
        assert vocabulary
        kept, counts = set(vocabulary.pieces), []
        for name in "eng", group.rpartition(",")[2]:
            # By ids, so that what the whole tokenizer does not know is not counted as lost.
            lines = map(processor.id_to_piece, processor.encode(news(name)))
            counts.append(str(sum(not kept.issuperset(pieces) for pieces in lines)))
        print_row(group, f"{len(kept):,}", *counts)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tokenizer, path = write_tokenizer(Path(folder, "tokenizer.model")), Path(folder, "x.gguf")
        models = {name: random_model(name, tokenizer) for name in MODELS}
        print_coverage(next(iter(models.values())), tokenizer)
        print_header("q4_k_m", "Whole, MB", "For eng,deu,fra", "Bits per weight", "Sample, s")
        for name, model in models.items():
            whole = preview(model, path, RECIPES["q4_k_m"], None)
            trimmed = Trimming.of("eng,deu,fra", (), None).applied_to(model)
            written = write_model(trimmed.model, path, RECIPES["q4_k_m"])
            sizes = (f"{size / 1e6:.1f}" for size in (whole.size_bytes, path.stat().st_size))
            start = time.perf_counter()
            summary = trimmed.judged(path.parent, None)
            seconds = time.perf_counter() - start
            assert summary
            assert summary.samples, summary.why_no_samples
            print_row(name, *sizes, f"{written.bits_per_weight:.2f}", f"{seconds:.0f}")


if __name__ == "__main__":
    main()
