"""Tables keep their other fields and their order, however they were saved."""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers.job_inputs import BIRDS, ENGLISH, OISEAUX, load_table, save_table
from tests.support import cli, refusal
from unity_ggml.media.tables import open_table

SUFFIXES = ["csv", "tsv", "jsonl", "parquet"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_field_is_added_for_each_language(suffix, translate, model):
    rows = [{"id": "007", "en": text, "note": 'a "b",\tc;\nd\re é'} for text in ENGLISH]
    save_table(f"in.{suffix}", rows)
    cli(*translate, f"--input=in.{suffix}", "--field=en", "--to=fra,de", "-o", f"out.{suffix}")
    for row in rows:
        for language in "fra", "de":
            text = model.translate(row["en"], src_lang="eng", tgt_lang=language)
            row[f"translation_{language}"] = text
    assert load_table(f"out.{suffix}") == rows
    assert {path.name for path in Path().iterdir()} == {f"in.{suffix}", f"out.{suffix}"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_field_that_is_named_is_translated(suffix, translate, model):
    rows = [{"title": BIRDS, "description": text} for text in ENGLISH[:3]]
    save_table(f"in.{suffix}", rows)
    command = *translate, f"--input=in.{suffix}", "--field=title", "--field=description"
    for languages in ["fra"], ["fra", "de"]:
        cli(*command, "--to", ",".join(languages), f"-o{len(languages)}.{suffix}")
        assert load_table(f"{len(languages)}.{suffix}") == [
            row
            | {
                f"{field}_translation{f'_{each}' if languages[1:] else ''}": model.translate(
                    text, src_lang="eng", tgt_lang=each
                )
                for field, text in row.items()
                for each in languages
            }
            for row in rows
        ]


def test_a_bad_field_spoils_no_other_of_its_row(translate):
    save_table("in.jsonl", [{"b": "1"}, {"a": "2", "b": 3}])
    command = *translate, "--input=in.jsonl", "--field=a", "--field=b", "--to=fra", "-oout.jsonl"
    assert "in.jsonl, line 1, a: it has no field 'a'" in refusal(*command)
    rows = load_table("out.jsonl")
    assert [(row["a_translation"], row["b_translation"]) for row in rows] == [
        (None, "1"),
        ("2", None),
    ]
    errors = load_table("out.jsonl.errors.jsonl")
    assert [(error["line"], error["field"]) for error in errors] == [(1, "a"), (2, "b")]
    save_table("out.jsonl", [rows[0] | {"b_translation": "one"}, rows[1]])
    assert "another translation in line 1" in refusal(*command)


@pytest.mark.parametrize("is_repeated", [False, True], ids=["plain", "in a dictionary"])
def test_large_rows_of_parquet_are_held_a_few_at_a_time(is_repeated):
    blobs = [bytes([0 if is_repeated else n % 256]) * 100_000 for n in range(1500)]
    table = pa.table({"text": ["1"] * 1600, "blob": [b""] * 100 + blobs})
    pq.write_table(table, "in.parquet", write_batch_size=8)
    size = table.nbytes
    del table
    before, held = pa.total_allocated_bytes(), []

    def cells():
        for _ in range(1600):
            held.append(pa.total_allocated_bytes() - before)
            yield ["x"]

    open_table(Path("in.parquet"), ["text"], ["new"]).write(Path("out.parquet"), cells())
    assert max(held) < 60e6 and size > 150e6  # A group of rows is written at 32 MiB.
    assert pq.read_table("out.parquet")["blob"][-1].as_py() == blobs[-1]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_row_gives_its_own_languages_and_prefix(suffix, translate, model):
    rows = [
        {"text": BIRDS, "from": "", "to": "", "start": ""},
        {"text": OISEAUX, "from": "French", "to": " spa", "start": ""},
        {"text": BIRDS, "from": "", "to": "Klingon", "start": ""},
        {"text": BIRDS, "from": "", "to": "", "start": "Deux"},
    ]
    save_table(f"in.{suffix}", rows)
    fields = "--from-field=from", "--to-field=to", "--prefix-field=start", "--output-field=new"
    message = refusal(*translate, f"--input=in.{suffix}", "--to=fra", *fields, f"-oout.{suffix}")
    assert "1 of 4 items failed" in message
    assert [row["new"] or None for row in load_table(f"out.{suffix}")] == [
        OISEAUX,
        model.translate(OISEAUX, src_lang="fra", tgt_lang="spa"),
        None,
        model.translate(BIRDS, src_lang="eng", tgt_lang="fra", prefix="Deux"),
    ]
    [error] = load_table(f"out.{suffix}.errors.jsonl")
    place = {"parquet": "row 3", "jsonl": "line 3"}.get(suffix, "line 4")
    assert error["item"] == f"in.{suffix}, {place}" and "Klingon" in error["error"]


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        (f"id;text\n1,5;{BIRDS}\n", ";"),
        (f"id\ttext\n1,5\t{BIRDS}\n", "\t"),
        (f"id|text\n1,5|{BIRDS}", "|"),
        (f'\ufeff"id","text"\r\n"1,5","{BIRDS}"\r\n', ","),
        (f'\n,\nid,text\n\n,\n \n"1,5",{BIRDS}\n,\n\n', ","),
        (f'id,text\r"1,5",{BIRDS}\r', ","),
        (f'id, text\n"1,5", "{BIRDS}"\n', ","),
        (f'"id"; "text"\n1,5; {BIRDS}\n', ";"),
        (f"sep=;\nid;text\n1,5;{BIRDS};;\n", ";"),
    ],
)
def test_a_csv_file_as_spreadsheets_save_it(text, separator, translate):
    Path("in.csv").write_bytes(text.encode())
    cli(*translate, "--input=in.csv", "--to=fra", "-oout.csv")
    assert load_table("out.csv", separator) == [
        {"id": "1,5", "text": BIRDS, "translation": OISEAUX}
    ]
    assert Path("out.csv").read_text().startswith("\ufeff") == text.startswith("\ufeff")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"id;en\n1;Red.\n", "no field 'text'; it has 'id', 'en'"),
        ("a.csv", b"", "no field 'text'; it has none"),
        ("a.csv", b"id,type,body\n1,text,Red.\n", "it has 'id', 'type', 'body'"),
        ("a.csv", b'id,text\n1,Red.\n2,"Red.\n3,Red.\n', "line 3: cannot read this row"),
        ("a.csv", b"text,text\nRed.,Red.\n", "2 columns named 'text'"),
        ("a.csv", b"text,translation\nRed.,x\n", "--output-field"),
        ("a.csv", "id,text\n".encode("utf-16-le"), "--encoding utf-16le"),
        ("a.jsonl", b'{"en": "Red."}\n', "no field 'text'; it has 'en'"),
        ("a.jsonl", b'[{"text": "Red."}]\n', "line 1: each line must be one JSON object"),
        ("a.jsonl", b'[\n{"text": "Red."}\n]\n', "is a JSON array"),
        ("a.parquet", b"id,text\n", "cannot read it as Parquet"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_at_once(name, data, message, translate):
    Path(name).write_bytes(data)
    assert message in refusal(*translate, "--input", name, "--to=fra", "-o", f"out.{name}")
    assert [path.name for path in Path().iterdir()] == [name]


def test_bad_rows_are_kept(translate):
    Path("in.csv").write_bytes(b"id,text\n1,12, 13\n2,caf\xe9\n3\n4,14\n")
    command = *translate, "--input=in.csv", "--encoding=utf-8", "--to=fra", "-oout.csv"
    assert "2 of 4" in refusal(*command)
    expected = b"id,text,translation\n1,12,, 13\n2,caf\xe9,\n3,,\n4,14,14\n"
    assert Path("out.csv").read_bytes() == expected
    causes = [error["error"] for error in load_table("out.csv.errors.jsonl")]
    assert "has 3 cells" in causes[0] and "not UTF-8" in causes[1]


@pytest.mark.parametrize("lines", [['"1', '2"'], ['"1" 2', '"3"'], ['"1', "2"]])
def test_quotation_marks_in_the_tsv_of_a_corpus_are_text(lines, translate):
    Path("in.tsv").write_text("id\ttext\n" + "".join(f"a\t{line}\n" for line in lines))
    cli(*translate, "--input=in.tsv", "--to=fra", "-oout.tsv")
    assert Path("out.tsv").read_text().splitlines()[1:] == [f"a\t{x}\t{x}" for x in lines]


@pytest.mark.parametrize(("last", "expected"), [("3", "1,2"), ("3,4", '"1,2"')])
def test_excel_quotes_every_comma_in_tsv_and_a_corpus_does_not(last, expected, translate):
    Path("in.tsv").write_text(f'id\ttext\na\t"1,2"\nb\t{last}\n')
    lines = cli(*translate, "--input=in.tsv", "--to=fra").stdout.splitlines()
    assert lines[1].split("\t")[2] == expected


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_a_translation_is_never_a_formula(suffix, translate):
    texts = ["=1+1", "+1+1", "-1+1", "@1", "-5"]
    save_table(f"in.{suffix}", [{"text": text} for text in texts])
    cli(*translate, f"--input=in.{suffix}", "--to=fra", f"-oout.{suffix}")
    rows = load_table(f"out.{suffix}")
    assert [row["text"] for row in rows] == texts
    assert [row["translation"] for row in rows] == ["'=1+1", "'+1+1", "'-1+1", "'@1", "-5"]


def test_a_formula_in_quotation_marks_stays_text_in_the_tsv_of_a_corpus(translate):
    Path("in.tsv").write_text('id\ttext\na\t"=1+1"\n')
    cli(*translate, "--input=in.tsv", "--to=fra", "-oout.tsv")
    assert Path("out.tsv").read_text().splitlines()[1] == 'a\t"=1+1"\t\'"=1+1"'


def test_json_lines_keep_their_own_spelling(translate):
    first = f'{{"n":1.10,"big":1e999,"pair":{{"en":"{BIRDS}"}}'
    others = [
        "{broken",
        '{"pair": {"en": 5}}',
        "{}",
        '{"pair": {"en": "\\ud800"}}',
        '{"pair": null}',
    ]
    Path("in.jsonl").write_bytes("\r\n".join([f"\ufeff{first}}}", "", *others]).encode())
    message = refusal(*translate, "--input=in.jsonl", "--field=pair.en", "--to=fra", "-oout.jsonl")
    assert "4 of 6" in message
    lines = Path("out.jsonl").read_text().splitlines()
    assert lines[:2] == [f'{first}, "translation": "{OISEAUX}"}}', "{broken"]
    assert [json.loads(line)["translation"] for line in lines[2:]] == [None] * 4


def test_parquet_keeps_its_types(translate):
    table = pa.table(
        {
            "pair": [{"en": BIRDS, "n": 1}, None],
            "day": [datetime.date(2020, 1, 2), None],
            "price": [Decimal("1.10"), None],
            "kind": pa.array(["a", "b"]).dictionary_encode(),
        },
        metadata={"origin": "test"},
    )
    pq.write_table(table, "in.parquet")
    cli(*translate, "--input=in.parquet", "--field=pair.en", "--to=fra", "-oout.parquet")
    expected = table.append_column("translation", pa.array([OISEAUX, None]))
    assert pq.read_table("out.parquet").equals(expected)
    assert pq.read_schema("out.parquet").metadata == {b"origin": b"test"}
