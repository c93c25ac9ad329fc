"""A job's peak memory from 100,000 to a million rows, in each format.

It uses the tiny model. One row in 100 is a sentence, and the others are numbers, which go through
the runtime's text handling but not through the network. The figures are thus the job's own cost.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import unity_ggml
from benchmarks.measure import cpu_name, print_header, print_row, run
from unity_ggml.media.tables import table_format, write_new_table

SUFFIXES = ["txt", "csv", "jsonl", "parquet"]
NUM_ROWS = [100_000, 1_000_000]
TINY = Path(__file__).parents[1] / "examples" / "unity_tiny"


def write_input(path: Path, num_rows: int) -> None:
    texts = (str(n) if n % 100 else "Three blue birds sing." for n in range(num_rows))
    if format := table_format(path):
        rows = ([f"row-{n}", text] for n, text in enumerate(texts))
        write_new_table(path, format, ["id", "text"], rows)
    else:
        with path.open("w") as file:
            file.writelines(f"{text}\n" for text in texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=SUFFIXES, default=SUFFIXES)
    suffixes = parser.parse_args().formats
    print(cpu_name())
    print_header("Format", *(f"{count:,} rows" for count in NUM_ROWS))
    with tempfile.TemporaryDirectory() as folder:
        model = unity_ggml.convert_model(TINY, Path(folder, "tiny.gguf")).path
        command = [sys.executable, "-m", "unity_ggml", "translate", model]
        command += ["--from=eng", "--to=fra", "--beam-size=1", "--threads=1"]
        for suffix in suffixes:
            source, output = Path(folder, f"in.{suffix}"), Path(folder, f"out.{suffix}")
            cells = []
            for num_rows in NUM_ROWS:
                write_input(source, num_rows)
                result = run([*command, "--input", source, "-o", output])
                cells.append(f"{result.peak_bytes / 1e6:.0f} MB, {result.seconds:.0f} s")
            print_row(suffix, *cells)


if __name__ == "__main__":
    main()
