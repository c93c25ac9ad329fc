"""Our q8_0 against CTranslate2's int8, with Opus-MT's config and tokenizer and random weights."""

from __future__ import annotations

import itertools
import shutil
import statistics
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import ctranslate2
import torch
import transformers

import unity_ggml
from benchmarks import measure, workers
from benchmarks.measure import SHARED, THREADS, print_header, print_row, spread
from benchmarks.news import news
from benchmarks.workers import Worker

# Random weights never end a sentence, so each output gets about as many tokens as a line of news.
NUM_TOKENS = 28
CT2_BATCH_SIZES = 32, 64, 128


def write_models(folder: Path) -> tuple[Path, Path]:
    source = folder / "source"
    shutil.copytree(SHARED / "real/configs/opus-mt-en-mg", source, copy_function=shutil.copyfile)
    source.chmod(0o755)
    torch.manual_seed(0)
    model = transformers.MarianMTModel(transformers.MarianConfig.from_pretrained(source))
    model.model.shared.weight.data[-1] = 0  # As in Opus-MT, whose targets start with zeros.
    model.save_pretrained(folder / "saved")
    shutil.move(folder / "saved/model.safetensors", source)
    for type in "q8_0", "q4_k_m":
        path = unity_ggml.convert_model(source, folder / f"{type}.gguf", type=type).path
        print(f"{type}: {path.stat().st_size / 1e6:.1f} MB")
    converter = ctranslate2.converters.TransformersConverter(str(source), copy_files=["source.spm"])
    converter.convert(str(folder / "ct2"), quantization="int8")
    return folder / "q8_0.gguf", folder / "ct2"


def request(lines: list[str], beam_size: int, length: int, **options: int) -> workers.Request:
    lengths = {"min_length": length, "max_length": length}
    return {"texts": lines, "beam_size": beam_size, **lengths, **options}


def in_turn(worker: Worker, requests: list[workers.Request]) -> None:
    for each in requests:
        worker(each)


def fastest_setting(theirs: dict[str, Worker], texts: list[str], beam_size: int) -> tuple[str, int]:
    """Picks CTranslate2's setting and then its batch, so that no rounds are spent on slow ones."""

    def fastest(
        choices: Iterable[tuple[str, int]], sample: list[str], length: int
    ) -> tuple[str, int]:
        def seconds(choice: tuple[str, int]) -> float:
            asked = request(sample, beam_size, length, batch_size=choice[1])
            return min(
                measure.interleaved({"trial": partial(theirs[choice[0]], asked)}, 1)["trial"]
            )

        return min(choices, key=seconds)

    settings = [(name, CT2_BATCH_SIZES[0]) for name in theirs]
    if len(texts) == 1:
        return fastest(settings, texts, NUM_TOKENS)
    # Each sample has enough batches to show the gain of a worker for each thread.
    name, _ = fastest(settings, texts[::4], 10)
    return fastest([(name, size) for size in CT2_BATCH_SIZES], texts[:512], 10)


def compare(q8: Path, ct2: Path, rounds: int) -> None:
    ours = Worker(workers.command("ours-marian", q8, THREADS))
    theirs = {
        name: Worker(workers.command("ct2-marian", ct2, THREADS), environment)
        for name, environment in workers.ct2_settings().items()
    }
    print_header(
        "Work", "Beam", "Ours, q8_0", "CTranslate2 int8", "Its best setting", "Speed ratio"
    )
    lines = news("eng")
    works = {
        "Ten sentences in turn": [[line] for line in lines[::60][:10]],
        "The whole file": [lines],
    }
    for (label, calls), beam_size in itertools.product(works.items(), (1, 4)):
        best, batch_size = fastest_setting(theirs, calls[0], beam_size)
        requests = [request(texts, beam_size, NUM_TOKENS) for texts in calls]
        their_requests = [each | {"batch_size": batch_size} for each in requests]
        jobs = {
            "ours": partial(in_turn, ours, requests),
            "theirs": partial(in_turn, theirs[best], their_requests),
        }
        seconds = measure.interleaved(jobs, rounds)
        ratio = statistics.median(seconds["theirs"]) / statistics.median(seconds["ours"])
        setting = f"{best}, batches of {batch_size}"
        print_row(label, beam_size, *map(spread, seconds.values()), setting, f"{ratio:.2f}")
    for worker in ours, *theirs.values():
        worker.close()


def main() -> None:
    rounds = measure.rounds_option(__doc__, 3)
    with tempfile.TemporaryDirectory() as folder:
        q8, ct2 = write_models(Path(folder))
        kernels = unity_ggml.load(q8).kernels
        print(f"{measure.cpu_name()}, {THREADS} threads, {kernels}, medians of {rounds}")
        compare(q8, ct2, rounds)


if __name__ == "__main__":
    main()
