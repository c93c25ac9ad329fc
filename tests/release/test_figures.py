"""The figures of quality on a release's card."""

import json
from pathlib import Path

import pytest

from tests.helpers.sentences import write_test_set
from tests.support import GOLDENS, SPEECH_SAMPLES, TINY, cli, read_json, refusal


def variants():
    return read_json(Path("out/manifest.json"))["variants"]


def test_the_card_has_what_compare_finds_on_the_authors_text(tiny_file):
    arguments, test_set = ("release", TINY, "--parts=text", "-o", "out"), write_test_set()
    cli(*arguments, "--types=q8_0")
    built = Path("out/unity_tiny.q8_0.gguf").stat().st_mtime_ns
    cli(*arguments, "--types=q2_k", *test_set)
    assert Path("out/unity_tiny.q8_0.gguf").stat().st_mtime_ns == built

    files = [f"out/{each['files'][0]['name']}" for each in variants()]
    expected = json.loads(cli("compare", tiny_file(), *files, *test_set, "--json").stdout)
    card = Path("out/README.md").read_text(encoding="utf-8")
    quality = card.partition("## Quality")[2]
    assert "the author's 96 lines, into deu, with a beam of 1" in quality
    assert f"| The source | {expected['base']['chrf']:.1f} |" in quality
    for variant, file in zip(variants(), expected["files"], strict=True):
        assert variant["test"]["figures"]["kl"][0] == pytest.approx(file["kl"], rel=0.01)
        chrf = f"{file['chrf']:.1f} | {file['differences']['chrf']['value']:+.2f}"
        assert f"| {Path(file['path']).name} | {chrf}" in quality
        assert variant["test"]["verdict"] == file["verdict"]
    assert f"shows no loss is {Path(expected['choice']).name}." in quality
    assert "cows" not in card + Path("out/manifest.json").read_text(encoding="utf-8")

    # These are from the built-in text, and one sentence would not tell the two apart.
    fine, coarse = (each["quality"] for each in variants())
    assert fine["mean_kl"] < coarse["mean_kl"] / 10
    assert coarse["top1_agreement"] < fine["top1_agreement"]
    assert variants()[0]["sample"]["positions"] > 500
    assert f"| {coarse['mean_kl']} | {coarse['top1_agreement']} |" in card

    cli("gather", "out", "-o", "again")
    assert Path("again/README.md").read_text(encoding="utf-8") == card


def test_two_recordings_decide_nothing():
    audio = [f"--audio={GOLDENS / sample['wav']}" for sample in SPEECH_SAMPLES[:2]]
    Path("right").write_text("\n".join(each["transcript"] for each in SPEECH_SAMPLES[:2]), "utf-8")
    options = "--parts=speech,text_decoder", "--types=f16", "--references=right", "-o", "out"
    cli("release", TINY, *options, *audio)
    (variant,) = variants()
    assert variant["test"]["source"]["wer"][0] == variant["test"]["figures"]["wer"][0] == 0
    card = Path("out/README.md").read_text(encoding="utf-8")
    assert "2 recordings" in card and "| undecided |" in card and "No file is chosen" in card


def test_a_bad_test_set_is_refused_before_any_work():
    Path("two").write_text("One.\nTwo.\n")
    Path("one").write_text("Eins.\n")
    Path("none").touch()
    for options, message in [
        (["--input=two", "--references=one"], "1 references for 2 lines"),
        (["--input=none"], "is empty"),
        (["--to=deu"], "are for a test set"),
        (["--input=two", "--parts=speech,text_decoder"], "takes no text"),
        (["--input=two", "--to=Klingon"], "Klingon"),
    ]:
        assert message in refusal("release", TINY, "-o", "out", *options)
        assert not Path("out").exists()
