"""What `--tune` gains on published weights, on text and speech that it never saw.

Each job tunes for as long as the manual's figures had. A slower or busier machine gains less.
"""

from __future__ import annotations

import argparse
import resource
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sacrebleu

import unity_ggml
from benchmarks import measure
from benchmarks.measure import print_header, print_row
from benchmarks.news import news, passages

T5, BART = "google-t5/t5-small", "facebook/bart-large-cnn"
NUM_KL_LINES = 200


@dataclass(frozen=True)
class Run:
    folder: Path
    threads: int

    def files(
        self, base: Path, type: str, minutes: float, calibration: Path, **data: Any
    ) -> list[Path]:
        """Returns a file that is only calibrated, and one of the same types that is tuned."""
        options: dict[str, Any] = {"calibration": calibration, "threads": self.threads}
        suffix = data.pop("suffix", ".gguf")
        recipe = self.folder / "recipe.json"
        tuned = unity_ggml.quantize_model(
            base,
            type,
            self.folder / f"tuned{suffix}",
            tune=minutes,
            save_recipe=recipe,
            **options,
            **data,
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"\n{tuned.tuning}, peak memory {peak:.1f} GB", flush=True)
        plain = unity_ggml.quantize_model(base, recipe, self.folder / f"plain{suffix}", **options)
        return [plain.path, tuned.path]

    def prepared(self, name: str, **data: Any) -> tuple[Path, Path]:
        base = unity_ggml.convert_model(name, self.folder / "f32.gguf", threads=self.threads).path
        out = self.folder / "calibration"
        return base, unity_ggml.calibrate_model(base, out, threads=self.threads, **data).path

    def kl(self, base: Path, files: Sequence[Path], **data: Any) -> list[str]:
        found = unity_ggml.compare_models(base, files, beam_size=1, threads=self.threads, **data)
        return [f"{each.figures['kl'].value:.4f}" for each in found.files]


def t5_rows(run: Run, base: Path, files: Sequence[Path]) -> None:
    """French is a language that tuning was not asked for."""
    lines = news("eng")
    kls = [run.kl(base, files, texts=lines[:NUM_KL_LINES], tgt_lang=to) for to in ("deu", "fra")]
    print_header("File", "MB", "KL", "KL into French", "chrF", "BLEU")
    for path, *own in zip(files, *kls, strict=True):
        prompts = [f"translate English to German: {line}" for line in lines]
        with unity_ggml.load(path, run.threads) as model:
            found = model.translate(prompts, raw=True, beam_size=4, max_length=300)
        texts = [each.text for each in found]
        metrics = sacrebleu.corpus_chrf, sacrebleu.corpus_bleu
        scores = (f"{metric(texts, [news('deu')]).score:.2f}" for metric in metrics)
        print_row(path.stem, f"{path.stat().st_size / 1e6:.2f}", *own, *scores)


def t5_at(run: Run, size: str, minutes: float) -> None:
    base, calibration = run.prepared(T5, tgt_langs="deu")
    files = run.files(base, "auto", minutes, calibration, max_size=size, tgt_langs="deu")
    t5_rows(run, base, files)


def t5_23(run: Run) -> None:
    t5_at(run, "23MB", minutes=12)


def t5_33(run: Run) -> None:
    t5_at(run, "32.6MB", minutes=4)


def t5_no_data(run: Run) -> None:
    base, calibration = run.prepared(T5)
    out = run.folder / "q4_k_m.gguf"
    t5_rows(
        run, base, [unity_ggml.quantize_model(base, "q4_k_m", out, calibration=calibration).path]
    )


def bart(run: Run) -> None:
    base, calibration = run.prepared(BART, max_tokens=4096)
    files = run.files(base, "auto", 12, calibration, max_size="196MB")
    print_header("File", "MB", "KL")
    for path, kl in zip(files, run.kl(base, files, texts=passages()), strict=True):
        print_row(path.stem, f"{path.stat().st_size / 1e6:.1f}", kl)


def whisper(run: Run) -> None:
    """It needs what `make test-whisper-cpp` installs. The first part of the clips is the test."""
    from benchmarks import whisper_types

    heard = sorted(whisper_types.SPEECH.glob("LJ*.ogg"))[whisper_types.PARTS[0].stop :]
    base, calibration = run.prepared(whisper_types.MODEL, audio=heard)
    files = run.files(base, "q2_k", 14, calibration, audio=heard, suffix=".bin")
    f16 = unity_ggml.quantize_model(base, "f16", run.folder / "f16.bin").path
    judge = whisper_types.Judge(base, f16, run.threads)
    foreign = [
        each for code in ("de", "es") for each in whisper_types.SPEECH.glob(f"fleurs-{code}*")
    ]
    print_header("File", "MB", "KL", "WER", "KL in German and Spanish, in our runtime")
    print_row("f16", "", "", judge.word_error_rate([f16]), "")
    for path, kl in zip(files, run.kl(base, files, audio=sorted(foreign)), strict=True):
        size = f"{path.stat().st_size / 1e6:.0f}"
        print_row(path.stem, size, judge.kl(path), judge.word_error_rate([path]), kl)


def main() -> None:
    jobs = {job.__name__: job for job in (t5_23, t5_33, t5_no_data, bart, whisper)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=jobs)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="A folder in which to leave the files.")
    options = parser.parse_args()
    print(f"{measure.cpu_name()}, {options.threads} threads")
    for name in [options.only] if options.only else jobs:
        with tempfile.TemporaryDirectory() as folder:
            jobs[name](Run(options.keep or Path(folder), options.threads))


if __name__ == "__main__":
    main()
