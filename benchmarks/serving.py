"""The server on t5-small: its rate against a batch job's, and what it does under overload.

The clients run on the same cores as the server.
"""

from __future__ import annotations

import argparse
import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

import unity_ggml
from benchmarks.measure import THREADS, cpu_name, print_header, print_row
from benchmarks.news import news

HOST = "127.0.0.1"
NUM_CLIENTS = 16
TIMEOUT_SECONDS = 120  # Under overload, a request with no answer by then counts as a failure.


class Answer(NamedTuple):
    status: int
    text: str | None
    seconds: float


@contextmanager
def server(model: Path, threads: int) -> Iterator[int]:
    """Yields the port of a running server."""
    command = [sys.executable, "-m", "unity_ggml", "serve", model, "--port=0", f"-t{threads}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()


async def ask(port: int, line: str) -> Answer:
    """Sends one sentence on a new connection, as libretranslatepy does."""
    start = time.perf_counter()
    body = json.dumps({"q": line, "source": "en", "target": "de"})
    reader, writer = await asyncio.open_connection(HOST, port)
    writer.write(
        f"POST /translate HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    head, _, content = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    text = json.loads(content).get("translatedText")
    return Answer(int(head.split()[1]), text, time.perf_counter() - start)


async def closed_loop(port: int, lines: list[str], num_clients: int) -> list[Answer]:
    """Returns each line's answer. Each client sends a line as soon as its last is answered."""
    remaining, answers = enumerate(lines), {}

    async def client() -> None:
        for index, line in remaining:
            answers[index] = await ask(port, line)

    await asyncio.gather(*(client() for _ in range(num_clients)))
    return [answers[index] for index in range(len(lines))]


def metric(port: int, name: str) -> float:
    with urlopen(f"http://{HOST}:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return next(s.value for family in families for s in family.samples if s.name == name)


def compare_rates(path: Path, lines: list[str], threads: int, rounds: int) -> None:
    model = unity_ggml.load(path, threads)
    alone = [model.translate(line, tgt_lang="deu") for line in lines]
    print_header("Batch job", f"{NUM_CLIENTS} clients", "Ratio", "Median wait", "Same as alone")
    with server(path, threads) as port:
        model.translate(lines[:NUM_CLIENTS], tgt_lang="deu")
        asyncio.run(closed_loop(port, lines[:NUM_CLIENTS], NUM_CLIENTS))
        for _ in range(rounds):
            start = time.perf_counter()
            model.translate(lines, tgt_lang="deu")
            middle = time.perf_counter()
            answers = asyncio.run(closed_loop(port, lines, NUM_CLIENTS))
            job_rate = len(lines) / (middle - start)
            served_rate = len(lines) / (time.perf_counter() - middle)
            num_same = sum(a.text == text for a, text in zip(answers, alone, strict=True))
            print_row(
                f"{job_rate:.1f} lines/s",
                f"{served_rate:.1f} lines/s",
                f"{served_rate / job_rate:.0%}",
                f"{statistics.median(answer.seconds for answer in answers):.2f} s",
                f"{num_same} of {len(lines)}",
            )


async def overload(port: int, lines: list[str], minutes: int) -> None:
    """Sends lines at twice the server's capacity, whether or not it answers.

    Other programs can slow the first measurement, so the capacity is raised to the rate of any
    minute that beats it.
    """
    start = time.perf_counter()
    first_answers = await closed_loop(port, lines, 2 * NUM_CLIENTS)
    capacity = len(lines) / (time.perf_counter() - start)
    expected = {line: answer.text for line, answer in zip(lines, first_answers, strict=True)}
    outcomes: Counter[str] = Counter()
    refusal_seconds: list[float] = []
    running: set[asyncio.Task[None]] = set()

    async def send(line: str) -> None:
        try:
            answer = await asyncio.wait_for(ask(port, line), TIMEOUT_SECONDS)
        except (OSError, ValueError, asyncio.TimeoutError):
            outcomes["other"] += 1
            return
        if answer.status == 429:
            outcomes["refused"] += 1
            refusal_seconds.append(answer.seconds)
        else:
            outcomes["answered" if answer.text == expected[line] else "other"] += 1

    print_header("Minute", "Sent", "Answered", "Refused", "Other", "Median refusal", "Memory")
    source, start = itertools.cycle(lines), time.perf_counter()
    for minute in range(minutes):
        lines_a_minute = round(60 * 2 * capacity)
        for number in range(lines_a_minute):
            due = start + 60 * (minute + number / lines_a_minute)
            await asyncio.sleep(due - time.perf_counter())
            task = asyncio.create_task(send(next(source)))
            running.add(task)
            task.add_done_callback(running.discard)
        if minute == minutes - 1:
            await asyncio.gather(*running)
        memory = await asyncio.to_thread(metric, port, "process_resident_memory_bytes")
        counts = (outcomes[name] for name in ("answered", "refused", "other"))
        refusal = f"{1000 * statistics.median(refusal_seconds or [0]):.0f} ms"
        print_row(minute + 1, lines_a_minute, *counts, refusal, f"{memory / 1e6:.0f} MB")
        capacity = max(capacity, outcomes["answered"] / 60)
        outcomes.clear()
        refusal_seconds.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="default: t5-small in q8_0, downloaded")
    parser.add_argument("--lines", type=int, default=603)
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--rounds", type=int, default=3, help="of the comparison of rates")
    parser.add_argument("--minutes", type=int, default=10, help="of overload")
    arguments = parser.parse_args()
    lines = news("eng")[: arguments.lines]
    print(cpu_name())
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.model
        if path is None:
            output = Path(folder, "t5-small.gguf")
            path = unity_ggml.convert_model("google-t5/t5-small", output, type="q8_0").path
        if arguments.rounds:
            compare_rates(path, lines, arguments.threads, arguments.rounds)
        if arguments.minutes:
            with server(path, arguments.threads) as port:
                asyncio.run(overload(port, lines, arguments.minutes))


if __name__ == "__main__":
    main()
