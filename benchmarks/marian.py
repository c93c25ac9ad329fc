"""Our q8_0 against CTranslate2's int8, with Opus-MT's config and tokenizer and random weights."""

from __future__ import annotations

import itertools
import shutil
import statistics
import tempfile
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
CT2_BATCH_SIZES = 32, 64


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
    works = {"Ten sentences in turn": lines[::60][:10], "The whole file": lines}
    for (label, own), beam_size in itertools.product(works.items(), (1, 4)):
        is_file = own is lines

        def their_job(name: str, batch_size: int, texts: list[str], length: int) -> object:
            # A second worker would translate two sentences at once, and not one after another.
            calls = [texts] if batch_size > 1 else [[text] for text in texts]
            sizes = {"beam_size": beam_size, "batch_size": batch_size}  # noqa: B023
            return [theirs[name](request(each, length=length, **sizes)) for each in calls]

        # A trial picks CTranslate2's setting, so that the rounds are not spent on slow ones.
        settings = list(itertools.product(theirs, CT2_BATCH_SIZES if is_file else [1]))
        trials = {str(s): partial(their_job, *s, own[::4], 10) for s in settings}
        trial = measure.interleaved(trials, 1)
        name, batch_size = min(settings, key=lambda setting: trial[str(setting)])
        calls = [own] if is_file else [[line] for line in own]
        requests = [request(each, beam_size, NUM_TOKENS) for each in calls]
        jobs = {
            "ours": partial(lambda all_requests: list(map(ours, all_requests)), requests),
            "theirs": partial(their_job, name, batch_size, own, NUM_TOKENS),
        }
        seconds = measure.interleaved(jobs, rounds)
        ratio = statistics.median(seconds["theirs"]) / statistics.median(seconds["ours"])
        best = f"{name}, batches of {batch_size}" if is_file else name
        print_row(label, beam_size, *map(spread, seconds.values()), best, f"{ratio:.2f}")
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
