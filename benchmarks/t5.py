"""The quality of each type of the published t5-small, translating news from English into German."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import sacrebleu

import unity_ggml
from benchmarks import engines, llama_cpp_t5
from benchmarks.ct2_models import convert_for_ct2
from benchmarks.measure import print_header, print_row
from benchmarks.news import calibration_text, news
from benchmarks.sentences import t5_request
from benchmarks.workers import Program, Worker

NAME = "google-t5/t5-small"
BEAM_SIZE = 4


def files(f32: Path) -> Iterator[tuple[str, Path]]:
    yield "f32", f32
    calibration = unity_ggml.calibrate_model(
        f32, f32.with_name("statistics"), texts=calibration_text(), tgt_langs="deu"
    )
    out = f32.with_name("quantized.gguf")

    def ours(type: str, **options: object) -> Path:
        return unity_ggml.quantize_model(f32, type, out, **options).path

    for type in "q8_0", "q6_k", "q4_k_m", "q4_0":
        yield type, ours(type)
    yield "f32, trimmed", ours("f32", languages="eng,deu")
    yield (
        "q4_k_m, calibrated, trimmed",
        ours("q4_k_m", calibration=calibration, languages="eng,deu"),
    )
    for type in "q8_0", "q4_k_m", "q4_0":
        yield f"llama.cpp's {type}", llama_cpp_t5.quantize(f32, out, type)


def print_quality(name: str, weights: Path, program: Program) -> None:
    with closing(Worker(program)) as worker:
        outputs = worker(t5_request(news("eng"), BEAM_SIZE))
    metrics = sacrebleu.corpus_chrf, sacrebleu.corpus_bleu
    scores = (f"{metric(outputs, [news('deu')]).score:.2f}" for metric in metrics)
    print_row(name, f"{weights.stat().st_size / 1e6:.1f}", *scores)


def main() -> None:
    print_header("Type", "MB", "chrF", "BLEU")
    with tempfile.TemporaryDirectory() as folder:
        for name, path in files(unity_ggml.convert_model(NAME, Path(folder, "f32.gguf")).path):
            print_quality(name, path, Program(engines.our_text, path))
        ct2 = convert_for_ct2(NAME, Path(folder), "spiece.model")
        print_quality("CTranslate2's int8", ct2 / "model.bin", Program(engines.ct2_text, ct2))


if __name__ == "__main__":
    main()
