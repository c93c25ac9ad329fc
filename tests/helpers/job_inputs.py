"""Inputs for the tests of jobs."""

import csv
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import GOLDENS, TEXT_SAMPLES

BIRDS = "Three blue birds sing."
OISEAUX = "Trois oiseaux bleus chantent."
CLIPS = sorted((GOLDENS / "audio").glob("*_eng.wav"))
ENGLISH = sorted({each["text"] for each in TEXT_SAMPLES if each["src_lang"] == "eng"})


def mixed_rows(count, share_of_sentences):
    """Sentences among numbers, which cost nothing to translate, and some rows that fail."""
    generator = random.Random(0)
    return [
        {
            "id": str(index),
            "text": generator.choice(ENGLISH)
            if generator.random() < share_of_sentences
            else str(index),
            "to": "Klingon" if index % 500 == 7 else generator.choice(["fra", "deu"]),
        }
        for index in range(count)
    ]


def save_table(name, rows):
    path = Path(name)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=700)
    elif path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=_separator(path))
            writer.writeheader()
            writer.writerows(rows)


def load_table(name, separator=None):
    path = Path(name)
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8-sig") as file:
        if path.suffix == ".jsonl":
            return list(map(json.loads, file))
        return list(csv.DictReader(file, delimiter=separator or _separator(path)))


def files_under(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _separator(path):
    return "\t" if path.suffix == ".tsv" else ","
