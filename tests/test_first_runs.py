"""A user's first commands. `make test-versions` runs them at both ends of the bounds."""

import json
import subprocess
from pathlib import Path

import av
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers.servers import BIRDS, ENGLISH_WAV, OISEAUX, Client, answer_of
from tests.support import SPEECH_SAMPLES, TINY, cli, installed, run

pytestmark = pytest.mark.versions

LANGUAGES = "--from=eng", "--to=fra", "--threads=1"
SPOKEN = SPEECH_SAMPLES[0]["transcript"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    whole = tmp_path_factory.mktemp("first") / "tiny.gguf"
    run(installed("convert-unity"), TINY, "-o", whole)
    run(installed("quantize"), "q8_0", whole)
    return whole.with_name("tiny.q8_0.gguf")


def test_text(path):
    assert (
        run(installed("unity-ggml"), "translate", path, BIRDS, *LANGUAGES).stdout == f"{OISEAUX}\n"
    )
    assert "checksums of all" in cli("check", path).stdout


def test_trimming_and_comparing(path):
    Path("in.txt").write_text(f"{BIRDS}\n")
    cli("convert", TINY, "--parts=text", "--languages=eng,fra", "-o", "trimmed.gguf")
    assert cli("translate", "trimmed.gguf", BIRDS, *LANGUAGES).stdout == f"{OISEAUX}\n"
    report = json.loads(cli("compare", path, path, "--input=in.txt", *LANGUAGES, "--json").stdout)
    assert report["files"][-1]["kl"] == pytest.approx(0, abs=1e-6)


def test_a_wav_and_a_compressed_recording(path):
    with av.open(str(ENGLISH_WAV)) as source, av.open("talk.m4a", "w") as target:
        stream = target.add_stream("aac", rate=48000)
        for frame in *source.decode(audio=0), None:
            target.mux(stream.encode(frame))
    for recording in ENGLISH_WAV, "talk.m4a":
        assert cli("translate", path, "--audio", recording, "--to=eng").stdout == f"{SPOKEN}\n"


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("page.md", "# {}\n\n`code`\n"),
        ("page.html", "<p><b>{}</b></p>\n"),
        ("film.srt", "1\n00:00:01,000 --> 00:00:04,000\n{}\n"),
        ("film.vtt", "WEBVTT\n\n00:01.000 --> 00:04.000\n{}\n"),
    ],
)
def test_a_document(name, template, path):
    Path(name).write_text(template.format(BIRDS))
    cli("translate", path, "--input", name, *LANGUAGES, "-o", f"out-{name}")
    assert Path(f"out-{name}").read_text() == template.format(OISEAUX)


def test_a_catalog(path):
    Path("in.po").write_text(f'msgid "{BIRDS}"\nmsgstr ""\n')
    cli("translate", path, "--input=in.po", *LANGUAGES, "-o", "out.po")
    assert f'msgid "{BIRDS}"\nmsgstr "{OISEAUX}"' in Path("out.po").read_text()


def test_tables(path):
    Path("in.csv").write_text(f"id,text\n7,{BIRDS}\n")
    Path("in.jsonl").write_text(json.dumps({"id": 7, "text": BIRDS}))
    pq.write_table(pa.table({"id": [7], "text": [BIRDS]}), "in.parquet")
    for suffix in "csv", "jsonl", "parquet":
        flags = f"--input=in.{suffix}", "--field=text", f"--output=out.{suffix}"
        cli("translate", path, *flags, *LANGUAGES)
    assert OISEAUX in Path("out.csv").read_text().splitlines()[1].split(",")
    assert OISEAUX in json.loads(Path("out.jsonl").read_text()).values()
    assert [OISEAUX] in pq.read_table("out.parquet").to_pydict().values()


def test_the_server(path):
    command = [installed("unity-ggml"), "serve", path, "--port=0", "--threads=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(int(process.stdout.readline().rpartition(":")[2]))
            assert client.translate(BIRDS) == (200, {"translatedText": OISEAUX})
            status, answer = client.post_form("/translate", q=BIRDS, source="en", target="fr")
            assert (status, answer) == (200, {"translatedText": OISEAUX})
            assert "French" in [each["name"] for each in client.get("/languages")[1]]
            status, answer = answer_of(client.start_transcribing(ENGLISH_WAV.read_bytes()))
            assert (status, answer["text"]) == (200, SPOKEN)
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
