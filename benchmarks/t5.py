"""Quality and speed on the published t5-small, translating news from English into German."""

from __future__ import annotations

import argparse
import itertools
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import ctranslate2
import sacrebleu
from huggingface_hub import hf_hub_download

import unity_ggml
from benchmarks import llama_cpp_t5, measure, workers
from benchmarks.measure import THREADS, print_header, print_row, spread
from benchmarks.news import calibration_text, news
from benchmarks.workers import Worker

NAME = "google-t5/t5-small"
PREFIX = "translate English to German: "
BEAM_SIZES = 1, 4
MAX_LENGTH = 300
CT2_BATCH_SIZE = 64  # It is faster than 16 and 32.


def request(lines: list[str], beam_size: int, **options: object) -> workers.Request:
    return {
        "texts": [PREFIX + line for line in lines],
        "beam_size": beam_size,
        "max_length": MAX_LENGTH,
        **options,
    }


def write_ct2(folder: Path) -> Path:
    ctranslate2.converters.TransformersConverter(NAME).convert(str(folder), quantization="int8")
    (folder / "spiece.model").write_bytes(Path(hf_hub_download(NAME, "spiece.model")).read_bytes())
    return folder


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


def print_quality(name: str, size_bytes: int, worker: Worker) -> None:
    outputs = worker(request(news("eng"), BEAM_SIZES[-1], batch_size=32))
    worker.close()
    metrics = sacrebleu.corpus_chrf, sacrebleu.corpus_bleu
    scores = (f"{metric(outputs, [news('deu')]).score:.2f}" for metric in metrics)
    print_row(name, f"{size_bytes / 1e6:.1f}", *scores)


def quality(f32: Path, ct2: Path) -> None:
    print_header("Type", "MB", "chrF", "BLEU")
    for name, path in files(f32):
        print_quality(name, path.stat().st_size, Worker(workers.command("ours-t5", path, THREADS)))
    size_bytes = (ct2 / "model.bin").stat().st_size
    print_quality("CTranslate2's int8", size_bytes, Worker(workers.command("ct2-t5", ct2, THREADS)))


def speed(f32: Path, ct2: Path) -> None:
    q8 = unity_ggml.quantize_model(f32, "q8_0").path
    ours = Worker(workers.command("ours-t5", q8, THREADS))
    theirs = {
        name: Worker(workers.command("ct2-t5", ct2, THREADS), environment)
        for name, environment in workers.ct2_settings().items()
    }
    print_header(
        "Work", "Beam", "Ours, q8_0", "CTranslate2 int8", "Its best setting", "Speed ratio"
    )
    lines = news("eng")
    works = [
        ("Ten sentences in turn", lines[::60][:10], 1),
        ("The whole file", lines, CT2_BATCH_SIZE),
    ]
    for (label, own, batch_size), beam_size in itertools.product(works, BEAM_SIZES):
        # A trial picks CTranslate2's setting, so that the rounds are not spent on slow ones.
        short = request(own[: THREADS * batch_size], beam_size, batch_size=batch_size, max_length=8)
        trial = measure.interleaved({name: partial(w, short) for name, w in theirs.items()}, 1)
        best = min(trial, key=trial.__getitem__)
        our_options = {"batch_size": 1} if batch_size == 1 else {}
        jobs = {
            "ours": partial(ours, request(own, beam_size, **our_options)),
            "theirs": partial(theirs[best], request(own, beam_size, batch_size=batch_size)),
        }
        seconds = measure.interleaved(jobs, 2)
        ratio = statistics.median(seconds["theirs"]) / statistics.median(seconds["ours"])
        print_row(label, beam_size, *map(spread, seconds.values()), best, f"{ratio:.2f}")
    for worker in ours, *theirs.values():
        worker.close()


def main() -> None:
    jobs = {job.__name__: job for job in (quality, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=jobs)
    only = parser.parse_args().only
    print(f"{measure.cpu_name()}, {THREADS} threads")
    with tempfile.TemporaryDirectory() as folder:
        f32 = unity_ggml.convert_model(NAME, Path(folder, "f32.gguf")).path
        ct2 = write_ct2(Path(folder, "ct2"))
        for name in [only] if only else jobs:
            jobs[name](f32, ct2)


if __name__ == "__main__":
    main()
