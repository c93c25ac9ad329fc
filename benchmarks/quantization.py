"""Size against quality on published weights, and `auto` at the medium model's size.

Calibration and measurement use different text and recordings.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import unity_ggml
from benchmarks import measure
from benchmarks.measure import SHARED, THREADS, print_header, print_row, spread
from benchmarks.news import calibration_text, passages
from benchmarks.random_models import write_card_model
from unity_ggml.toolkit.comparison.results import FIGURES

CALIBRATED = " calibrated"


def command(title: str, *arguments: object) -> None:
    seconds, peak = measure.run([sys.executable, "-m", "unity_ggml", *map(str, arguments)])
    print_row(title, f"{seconds:.0f} s", f"{peak / 2**20:.0f} MiB")


def compare(
    name: str, folder: Path, calibration_data: Sequence[object], types: Sequence[str], **data: Any
) -> None:
    """`auto` gets five bits for each weight."""
    base, statistics_file = (
        unity_ggml.convert_model(name, folder / "f32.gguf"),
        folder / "statistics",
    )
    print_header(name, "Time", "Peak memory")
    command("calibrate", "calibrate", base.path, *calibration_data, "-o", statistics_file)
    for each in types:
        type, flags = each.removesuffix(CALIBRATED), ["-o", folder / f"{each}.gguf"]
        if each.endswith(CALIBRATED):
            flags += ["--calibration", statistics_file]
        if type == "auto":
            flags += ["--max-size", base.num_parameters * 5 // 8]
        command(each, "quantize", type, base.path, *flags)
    found = unity_ggml.compare_models(base, [folder / f"{each}.gguf" for each in types], **data)
    keys = [
        key
        for key in ("kl", "kl_p99", "top1_agreement", "frame_error")
        if key in found.files[0].figures
    ]
    print_header("Type", "MB", "Bits per weight", "Tokens/s", *(FIGURES[key][0] for key in keys))
    for each, file in zip(types, found.files, strict=True):
        sizes = (
            f"{file.bytes / 1e6:.0f}",
            f"{file.bits_per_weight:.2f}",
            f"{file.tokens_per_second:.0f}",
        )
        print_row(each, *sizes, *(format(file.figures[key].value, FIGURES[key][1]) for key in keys))
    print(f"\n{found.num_inputs} inputs, {found.num_positions} positions.")


def bart(folder: Path) -> None:
    (folder / "text").write_text("\n".join(calibration_text()), encoding="utf-8")
    types = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]
    types += [each + CALIBRATED for each in ("auto", "q4_k_m")]
    data = "--input", folder / "text", "--max-tokens=16384"
    compare("facebook/bart-large-cnn", folder, data, types, texts=passages(), beam_size=1)


def w2v_bert(folder: Path) -> None:
    seen, unseen = (
        [SHARED / "real" / "audio" / f"{name}.wav" for name in names]
        for names in (("fleurs_cmn_1883", "fleurs_sonar_1"), ("jfk", "fleurs_sonar_2"))
    )
    types = ["q8_0", "q4_0", "q4_k_m" + CALIBRATED, "auto" + CALIBRATED]
    compare(
        "facebook/w2v-bert-2.0", folder, [f"--audio={each}" for each in seen], types, audio=unseen
    )


def medium(folder: Path) -> None:
    checkpoint = write_card_model("seamlessM4T_medium", folder)
    base = unity_ggml.convert_model(
        checkpoint, folder / "f16.gguf", type="f16", parts="speech,text"
    ).path
    checkpoint.unlink()
    print_header("seamlessM4T_medium, random weights", "Time", "Peak memory")
    paths = {"q8_0": folder / "q8_0.gguf", "auto": folder / "auto.gguf"}
    command("q8_0", "quantize", "q8_0", base, "-o", paths["q8_0"])
    command("auto", "quantize", "auto", base, "-o", paths["auto"], "--max-size=620MB")
    models = {name: unity_ggml.load(path, THREADS) for name, path in paths.items()}
    print_header(
        "32 tokens out",
        *(f"{n}, {p.stat().st_size / 1e6:.1f} MB" for n, p in paths.items()),
        "Speed ratio",
    )
    text = "Three blue birds sing and four white goats sleep near the red house today."
    for beam_size in 1, 5:
        options = {"tgt_lang": "fra", "beam_size": beam_size, "min_length": 32, "max_length": 32}
        jobs = {name: partial(m.translate, text, raw=True, **options) for name, m in models.items()}
        seconds = measure.interleaved(jobs, 7)
        ratio = statistics.median(seconds["q8_0"]) / statistics.median(seconds["auto"])
        print_row(f"Beam {beam_size}", *map(spread, seconds.values()), f"{ratio:.2f}")


def main() -> None:
    jobs = {job.__name__: job for job in (bart, w2v_bert, medium)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=jobs)
    only = parser.parse_args().only
    print(f"{measure.cpu_name()}, {THREADS} threads")
    for name in [only] if only else jobs:
        with tempfile.TemporaryDirectory() as folder:
            jobs[name](Path(folder))


if __name__ == "__main__":
    main()
