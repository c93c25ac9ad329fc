"""One program that transcribes recordings. It prints their times, the last text and its memory.

Each engine imports only what it needs, so that no other program counts in its memory.
"""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Transcribe = Callable[[Any], str]

RATE = 16000
BEAM_SIZE = 5
CUT_SECONDS = 28
"""faster-whisper's batches get fixed cuts, which spares them the time of finding pauses."""


def _ours(path: str, threads: int) -> Transcribe:
    import unity_ggml

    return partial(unity_ggml.load(path, threads).translate_audio, src_lang="en")


def _faster_whisper(path: str, threads: int, mode: str) -> Transcribe:
    # CTranslate2 imports these if it can.
    sys.modules.update(torch=None, transformers=None)
    import faster_whisper

    num_workers = threads if mode == "workers" else 1
    model = faster_whisper.WhisperModel(
        path,
        "cpu",
        compute_type="int8",
        cpu_threads=threads // num_workers,
        num_workers=num_workers,
    )
    options = {"language": "en", "beam_size": BEAM_SIZE}

    def in_turn(samples: Any) -> str:
        return "".join(each.text for each in model.transcribe(samples, **options)[0])

    def batch(samples: Any, starts: Any) -> str:
        end = len(samples) / RATE
        cuts = [{"start": start, "end": min(end, start + CUT_SECONDS)} for start in starts.tolist()]
        pipeline = faster_whisper.BatchedInferencePipeline(model)
        segments, _ = pipeline.transcribe(samples, clip_timestamps=cuts, batch_size=8, **options)
        return "".join(each.text for each in segments)

    def batched(samples: Any) -> str:
        starts = np.arange(0, len(samples) / RATE, CUT_SECONDS)
        shares = np.array_split(starts, min(num_workers, len(starts)))
        with ThreadPoolExecutor(num_workers) as pool:
            return "".join(pool.map(partial(batch, samples), shares))

    return in_turn if mode == "in-turn" else batched


def _whisper_cpp(path: str, threads: int) -> Transcribe:
    from tests.helpers.whisper_cpp import WhisperCpp

    return partial(WhisperCpp(path, threads).transcribe, beam_size=BEAM_SIZE)


def _peak_bytes() -> int:
    """Unlike `getrusage`, this does not start from the parent's peak."""
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kib)


def main(engine: str, path: str, threads: str, *sounds: str) -> None:
    engines = {"ours": _ours, "whisper.cpp": _whisper_cpp}
    transcribe = engines.get(engine, partial(_faster_whisper, mode=engine))(path, int(threads))
    transcribe(np.load(sounds[0])[: 2 * RATE])  # Each program finishes loading at its first call.
    seconds = []
    for samples in map(np.load, sounds):
        start = time.perf_counter()
        text = transcribe(samples)
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": seconds, "text": text, "peak_bytes": _peak_bytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
