"""t5-small and whisper-tiny in Chromium, through the ES module, against the native build with AVX2.

Run `make web` first.
"""

from __future__ import annotations

import gzip
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import soundfile
from playwright.sync_api import Page, sync_playwright

import unity_ggml
from benchmarks.measure import (
    SHARED,
    THREADS,
    cpu_name,
    interleaved,
    print_header,
    print_row,
    rounds_option,
)
from benchmarks.news import news
from tests.helpers.sounds import joined, transcribed_clips
from tests.helpers.static_host import StaticHost
from unity_ggml.audio import SAMPLE_RATE

WEB = Path(__file__).parents[1] / "web"
T5, WHISPER, RECORDING = "t5.q4_k_m.gguf", "whisper.q8_0.gguf", "speech.wav"
NUM_SENTENCES = 5
NUM_CLIPS = 3  # They nearly fill one window.

LOAD = """async ([file, options]) => {
    const { load } = await import("./index.js");
    return load(file, { ...options, cache: false });
}"""
TRANSLATE = "async (model, text) => (await model.translate(text, { to: 'de' })).text"
TRANSCRIBE = """async (model, file) => {
    const recording = await (await fetch(file)).blob();
    return (await model.transcribe(recording, { from: "en" })).text;
}"""


class Setting(NamedTuple):
    kernels: str
    threads: int = 1


NATIVE = Setting("avx2")
IN_CHROMIUM = [
    Setting("wasm_relaxed"),
    Setting("wasm_relaxed", THREADS),
    Setting("wasm_simd"),
    Setting("ggml"),
]


class Runner(Protocol):
    def translate(self, text: str) -> str: ...
    def transcribe(self) -> str: ...
    def memory(self) -> str: ...


class Native:
    def __init__(self, path: Path) -> None:
        os.environ["UNITY_KERNELS"] = NATIVE.kernels
        self._model = unity_ggml.load(path, NATIVE.threads)
        self._recording = path.with_name(RECORDING)

    def translate(self, text: str) -> str:
        return self._model.translate(text, tgt_lang="de").text

    def transcribe(self) -> str:
        return self._model.translate_audio(self._recording, src_lang="en").text

    def memory(self) -> str:
        return ""


class InChromium:
    def __init__(self, page: Page, path: Path, setting: Setting) -> None:
        self._model = page.evaluate_handle(LOAD, [path.name, setting._asdict()])
        assert Setting(*self._model.evaluate("(each) => [each.kernels, each.threads]")) == setting

    def translate(self, text: str) -> str:
        return str(self._model.evaluate(TRANSLATE, text))

    def transcribe(self) -> str:
        return str(self._model.evaluate(TRANSCRIBE, RECORDING))

    def memory(self) -> str:
        return f"{self._model.evaluate('(model) => model.memoryBytes()') / 1e6:.0f} MB"


class Outcome(NamedTuple):
    seconds: float
    texts: list[str]
    memory: str


def measure(
    page: Page, path: Path, job: Callable[[Runner], list[str]], rounds: int
) -> dict[Setting, Outcome]:
    runners: dict[Setting, Runner] = {NATIVE: Native(path)}
    runners |= {setting: InChromium(page, path, setting) for setting in IN_CHROMIUM}
    texts: dict[Setting, list[str]] = {}

    def run(setting: Setting) -> None:
        texts[setting] = job(runners[setting])

    seconds = interleaved({str(each): partial(run, each) for each in runners}, rounds)
    return {
        setting: Outcome(statistics.median(seconds[str(setting)]), texts[setting], runner.memory())
        for setting, runner in runners.items()
    }


def fill(folder: Path) -> float:
    """Adds the module, the models and the recording. Returns the recording's seconds."""
    shutil.copytree(WEB, folder, dirs_exist_ok=True)
    unity_ggml.convert_model("google-t5/t5-small", folder / T5, type="q4_k_m")
    unity_ggml.convert_model("openai/whisper-tiny", folder / WHISPER, type="q8_0")
    clips = transcribed_clips(SHARED / "real" / "speech", "LJ")
    samples, _ = joined([next(clips) for _ in range(NUM_CLIPS)])
    soundfile.write(folder / RECORDING, samples, SAMPLE_RATE)
    return float(len(samples) / SAMPLE_RATE)


def print_sizes(folder: Path) -> None:
    print_header("File", "Bytes", "Gzipped")
    for path in sorted(folder.glob("*.wasm")):
        print_row(path.name, path.stat().st_size, len(gzip.compress(path.read_bytes(), 6)))
    for name in T5, WHISPER:
        print_row(name, (folder / name).stat().st_size, "")


def count_same(found: Sequence[str], expected: Sequence[str]) -> int:
    return sum(own == other for own, other in zip(found, expected, strict=True))


def print_times(t5: dict[Setting, Outcome], whisper: dict[Setting, Outcome], length: float) -> None:
    columns = ["A sentence", "Over native", "Memory", "Times real time", "Memory", "Native's texts"]
    print_header("Kernels", "Threads", *columns)
    expected = t5[NATIVE].texts + whisper[NATIVE].texts
    for setting in t5:
        text, speech = t5[setting], whisper[setting]
        print_row(
            *setting,
            f"{text.seconds / NUM_SENTENCES:.2f} s",
            f"{text.seconds / t5[NATIVE].seconds:.1f}",
            text.memory,
            f"{length / speech.seconds:.1f}",
            speech.memory,
            f"{count_same(text.texts + speech.texts, expected)} of {len(expected)}",
        )


def main() -> None:
    rounds = rounds_option(__doc__, 3)
    sentences = news("eng")[:NUM_SENTENCES]
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        folder = Path(temporary)
        length = fill(folder)
        host = StaticHost(folder, isolated=True)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        page = browser.new_page()
        page.goto(f"{host.url}/blank.html")
        print(f"{cpu_name()}, Chromium {browser.version}. The recording has {length:.1f} s.")
        print_sizes(folder)
        t5 = measure(page, folder / T5, lambda each: list(map(each.translate, sentences)), rounds)
        whisper = measure(page, folder / WHISPER, lambda each: [each.transcribe()], rounds)
        print_times(t5, whisper, length)
        host.close()


if __name__ == "__main__":
    main()
