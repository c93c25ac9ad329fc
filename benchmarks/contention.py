"""Default threads on a machine that others are using: beside busy processes, and beside a copy."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import unity_ggml
from benchmarks import measure, workers
from benchmarks.measure import print_header, print_row, spread
from benchmarks.random_models import TINY_TOKENIZER, write_card_model
from benchmarks.sentences import make_request
from benchmarks.workers import Request, Worker
from unity_ggml.base.cores import available_cores

DEFAULT_THREADS = 0


@contextmanager
def busy_cores() -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    processes = [subprocess.Popen(command) for _ in range(available_cores())]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def repeat(worker: Worker, request: Request, times: int) -> None:
    for _ in range(times):
        worker(request)


def compare(name: str, path: Path, request: Request, times: int, rounds: int) -> None:
    with (
        closing(Worker(workers.command("ours", path, 1))) as single,
        closing(Worker(workers.command("ours", path, DEFAULT_THREADS))) as first,
        closing(Worker(workers.command("ours", path, DEFAULT_THREADS))) as second,
        ThreadPoolExecutor(2) as pool,
    ):
        job = partial(repeat, request=request, times=times)

        def both() -> None:
            list(pool.map(job, [first, second]))

        idle = measure.interleaved({"alone": partial(job, first), "both": both}, rounds)
        with busy_cores():
            jobs = {"one thread": partial(job, single), "default": partial(job, first)}
            busy = measure.interleaved(jobs, rounds)
    medians = {key: statistics.median(seconds) for key, seconds in (idle | busy).items()}
    slowdown = medians["default"] / medians["one thread"]
    throughput = 2 * medians["alone"] / medians["both"]
    print_row(
        name,
        *map(spread, busy.values()),
        f"{slowdown:.2f}",
        *map(spread, idle.values()),
        f"{throughput:.0%}",
    )


def main() -> None:
    rounds = measure.rounds_option(__doc__, 5)
    print(f"{measure.cpu_name()}, {available_cores()} cores, medians of {rounds}")
    print_header(
        "Work",
        *("Busy, one thread", "Busy, default threads", "Times as long"),
        *("One copy", "Two copies at once", "Their joint rate"),
    )
    with tempfile.TemporaryDirectory() as folder:
        tiny, large = Path(folder, "tiny.gguf"), Path(folder, "large.gguf")
        unity_ggml.convert_model(TINY_TOKENIZER.parent, tiny, type="q8_0")
        checkpoint = write_card_model("nllb-200_dense_distill_600m", Path(folder))
        unity_ggml.convert_model(checkpoint, large, type="q8_0")
        checkpoint.unlink()
        for name, path, batch_size, beam_size, times in (
            ("Tiny model, 50 sentences in turn, beam 5", tiny, 1, 5, 50),
            ("NLLB-600M, one sentence, beam 5", large, 1, 5, 1),
            ("NLLB-600M, 16 sentences, beam 1", large, 16, 1, 1),
        ):
            request = make_request(unity_ggml.load(path), batch_size, beam_size)
            compare(name, path, request, times, rounds)


if __name__ == "__main__":
    main()
