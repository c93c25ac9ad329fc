"""Size against quality on published weights.

Calibration and measurement use different text and recordings.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import unity_ggml
from benchmarks import measure
from benchmarks.measure import SHARED, THREADS, print_header, print_row
from benchmarks.news import calibration_text, passages
from unity_ggml.toolkit.comparison.results import FIGURES

CALIBRATED = " calibrated"


def command(title: str, *arguments: object) -> None:
    run = measure.run([sys.executable, "-m", "unity_ggml", *map(str, arguments)])
    print_row(title, f"{run.seconds:.0f} s", f"{run.peak_bytes / 2**20:.0f} MiB")


def compare(
    name: str, folder: Path, calibration_data: Sequence[object], types: Sequence[str], **data: Any
) -> None:
    """`auto` gets five bits for each weight."""
    base, statistics_file = (
        unity_ggml.convert_model(name, folder / "f32.gguf"),
        folder / "statistics",
    )
    print_header(name, "Time", "Peak memory")
    if any(each.endswith(CALIBRATED) for each in types):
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


def bart(folder: Path, types: Sequence[str] | None) -> None:
    (folder / "text").write_text("\n".join(calibration_text()), encoding="utf-8")
    calibrated = [each + CALIBRATED for each in ("auto", "q4_k_m")]
    types = types or ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0", *calibrated]
    data = "--input", folder / "text", "--max-tokens=16384"
    compare("facebook/bart-large-cnn", folder, data, types, texts=passages(), beam_size=1)


def w2v_bert(folder: Path, types: Sequence[str] | None) -> None:
    seen, unseen = (
        [SHARED / "real" / "audio" / f"{name}.wav" for name in names]
        for names in (("fleurs_cmn_1883", "fleurs_sonar_1"), ("jfk", "fleurs_sonar_2"))
    )
    types = types or ["q8_0", "q4_0", "q4_k_m" + CALIBRATED, "auto" + CALIBRATED]
    compare(
        "facebook/w2v-bert-2.0", folder, [f"--audio={each}" for each in seen], types, audio=unseen
    )


def main() -> None:
    jobs = {job.__name__: job for job in (bart, w2v_bert)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=jobs)
    parser.add_argument("--types", nargs="+", help=f"such as q8_0, or 'auto{CALIBRATED}'")
    options = parser.parse_args()
    print(f"{measure.cpu_name()}, {THREADS} threads")
    for name in [options.only] if options.only else jobs:
        with tempfile.TemporaryDirectory() as folder:
            jobs[name](Path(folder), options.types)


if __name__ == "__main__":
    main()
