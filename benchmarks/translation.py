"""Our q8_0 and q4_k_m against CTranslate2's int8, at NLLB-600M's shapes with random weights."""

from __future__ import annotations

import json
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import unity_ggml
from benchmarks import measure, workers
from benchmarks.ct2_models import write_ct2_model
from benchmarks.measure import THREADS, print_header, print_row, spread
from benchmarks.random_models import write_card_model
from benchmarks.sentences import TOKENS, make_request
from benchmarks.workers import Worker
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import read_file


def write_models(folder: Path) -> tuple[Path, Path]:
    checkpoint = write_card_model("nllb-200_dense_distill_600m", folder)
    unity_ggml.convert_model(checkpoint, folder / "ours.gguf", type="q8_0")
    unity_ggml.convert_model(checkpoint, folder / "q4.gguf", type="q4_k_m")
    unity_ggml.convert_model(folder / "q4.gguf", folder / "trimmed.gguf", vocabulary_size=48_000)
    write_ct2_model(load_source(Source.of(checkpoint)), folder / "ct2")
    shutil.copy(folder / "tokenizer.model", folder / "ct2")
    checkpoint.unlink()
    return folder / "ours.gguf", folder / "ct2"


def count_bytes(path: Path) -> tuple[float, float]:
    """The bytes of weights in use, and the bytes that one translation must read."""
    tensors = read_file(path).model.tensors
    four_bit = tensors["final_proj.weight"].size * 4.5 / 8
    total = sum(tensor.nbytes for tensor in tensors.values())
    once = ("encoder_decoder_attn.k_proj", "encoder_decoder_attn.v_proj")
    each_step = sum(
        tensor.nbytes
        for name, tensor in tensors.items()
        if name.startswith("text_decoder.") and not any(part in name for part in once)
    )
    encoder = total - each_step - tensors["final_proj.weight"].nbytes
    return total + four_bit, encoder + (TOKENS + 1) * (each_step + four_bit)


def compare_speed(ours: Path, ct2: Path, model: unity_ggml.LoadedModel, rounds: int) -> float:
    """Returns our time for one sentence at beam 1."""
    files = {"q8_0": ours, "q4_k_m": ours.with_name("q4.gguf")}
    files["q4_k_m, 48,000 tokens"] = ours.with_name("trimmed.gguf")
    our_engines = {k: Worker(workers.command("ours", path, THREADS)) for k, path in files.items()}
    theirs = {
        name: Worker(workers.command("ct2", ct2, THREADS), environment)
        for name, environment in workers.ct2_settings().items()
    }
    print_header("Type", "Batch", "Beam", "Ours", "CTranslate2", "Its best setting", "Speed ratio")
    our_medians = {}
    for batch_size, beam_size in (1, 1), (1, 5), (16, 1), (16, 5):
        request = make_request(model, batch_size, beam_size)
        # A trial picks CTranslate2's setting, so that the rounds are not spent on slow ones.
        short = request | {"min_length": 4, "max_length": 4}
        trial = measure.interleaved({k: partial(w, short) for k, w in theirs.items()}, 2)
        best = min(trial, key=lambda name: min(trial[name]))
        types = list(files) if (batch_size, beam_size) == (1, 1) else ["q8_0"]
        jobs = {type: partial(our_engines[type], request) for type in types}
        seconds = measure.interleaved(jobs | {best: partial(theirs[best], request)}, rounds)
        for type in types:
            median = our_medians[type, batch_size, beam_size] = statistics.median(seconds[type])
            ratio = statistics.median(seconds[best]) / median
            times = spread(seconds[type]), spread(seconds[best])
            print_row(type, batch_size, beam_size, *times, best, f"{ratio:.2f}")
    for worker in *our_engines.values(), *theirs.values():
        worker.close()
    q8, q4 = our_medians["q8_0", 1, 1], our_medians["q4_k_m", 1, 1]
    print(f"\nq4_k_m is {q8 / q4:.2f} times as fast as q8_0.")
    return q8


def compare_processes(ours: Path, ct2: Path, model: unity_ggml.LoadedModel, rounds: int) -> float:
    """Returns our peak memory for one sentence."""
    request, longer = (json.dumps(make_request(model, 1, 5, n)) for n in (TOKENS, 10 * TOKENS))
    commands = {
        "Ours": [*workers.command("ours", ours, THREADS), request],
        "CTranslate2": [*workers.command("ct2", ct2, THREADS), request],
        "Ours, ten times the tokens": [*workers.command("ours", ours, THREADS), longer],
    }
    runs = zip(
        *([measure.run(each) for each in commands.values()] for _ in range(rounds)), strict=True
    )
    print_header("One sentence at beam 5", "From process start", "Peak memory")
    peaks = []
    for name, results in zip(commands, runs, strict=True):
        peaks.append(max(each.peak_bytes for each in results))
        print_row(name, spread([each.seconds for each in results]), f"{peaks[-1] / 2**20:.0f} MiB")
    return peaks[0]


def main() -> None:
    rounds = measure.rounds_option(__doc__, 5)
    with tempfile.TemporaryDirectory() as folder:
        ours, ct2 = write_models(Path(folder))
        model = unity_ggml.load(ours)
        print(f"{measure.cpu_name()}, {THREADS} threads, {model.kernels}, medians of {rounds}")
        seconds = compare_speed(ours, ct2, model, rounds)
        bandwidth, (in_use, read) = measure.read_bandwidth(), count_bytes(ours)
        peak = compare_processes(ours, ct2, model, rounds)
    held, share = peak / in_use, read / seconds / bandwidth
    print(f"\nOur peak memory is {held:.2f} times the {in_use / 2**20:.0f} MiB of weights in use.")
    print(f"Memory reads at {bandwidth / 1e9:.0f} GB/s. One sentence at beam 1 needs", end=" ")
    print(f"{read / 1e9:.1f} GB of weights, and we run at {share:.0%} of that limit.")


if __name__ == "__main__":
    main()
