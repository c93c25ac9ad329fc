"""Time, memory and size of converting `seamlessM4T_medium`'s shapes, with random weights.

Needs about 20 GB of disk. Every command runs once a round, and is judged against a `cp` of the
f32 `.ggml`.
"""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Run, cpu_name, print_header, print_row, rounds_option, run, spread
from benchmarks.random_models import write_card_model
from unity_ggml.base.cores import available_cores

BASELINE = "cp of that .ggml"
# Where the file system can, GNU's `cp` shares the blocks and copies nothing.
COPY = ["cp", "--reflink=never"] if sys.platform == "linux" else ["cp"]


def main() -> None:
    rounds = rounds_option(__doc__, 5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        checkpoint = write_card_model("seamlessM4T_medium", folder)
        tool: list[str | Path] = [sys.executable, "-m", "unity_ggml"]
        convert, f32 = [*tool, "convert", checkpoint], folder / "f32.ggml"
        to_q8 = [*convert, "--type", "q8_0"]
        q8 = folder / "q8.ggml"
        jobs: dict[str, list[str | Path]] = {
            "convert to f32 .ggml": [*convert, "-o", f32],
            BASELINE: [*COPY, f32, folder / "copy.ggml"],
            "quantize it to q8_0": [*tool, "quantize", "q8_0", f32, "-o", q8],
            "cp of the q8_0 .ggml": [*COPY, q8, folder / "copy.ggml"],
            "convert to q8_0 GGUF": [*to_q8, "-o", folder / "q8.gguf"],
            "the same, speech and text": [*to_q8, "--parts=speech,text", "-o", folder / "st.gguf"],
        }
        runs: dict[str, list[Run]] = {job: [] for job in jobs}
        sizes = {}
        for _ in range(rounds):
            for job, command in jobs.items():
                os.sync()  # So that no job pays for writing out the one before.
                runs[job].append(run(command))
                output = Path(command[-1])
                sizes[job] = output.stat().st_size
                if output not in (f32, q8):
                    output.unlink()
            f32.unlink()
            q8.unlink()

    print(f"{cpu_name()}, {available_cores()} cores, medians (and ranges) of {rounds}")
    print_header("Job", "Time", "Times `cp`", "Peak memory", "Output")
    copy_seconds = statistics.median(each.seconds for each in runs[BASELINE])
    for job, results in runs.items():
        seconds = [each.seconds for each in results]
        ratio = statistics.median(seconds) / copy_seconds
        peak = max(each.peak_bytes for each in results) / 2**20
        size = sizes[job] / 1e9
        print_row(job, spread(seconds), f"{ratio:.2f}", f"{peak:.0f} MiB", f"{size:.3f} GB")


if __name__ == "__main__":
    main()
