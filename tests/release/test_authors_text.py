"""What an author writes in a release's card is kept."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from tests.helpers.small_models import write_unity
from tests.support import ROOT, cli, refusal, run

SECTION = "## Data\n\nMy *own* <b>text</b>, über.\n\n```\none\n\n\n## Files\n\ntwo\n```"


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    source = write_unity(tmp_path_factory.mktemp("source") / "small", inner=64)
    return "release", source, "--parts=text_encoder"


@pytest.fixture(scope="module")
def published(arguments, tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for type in "f16", "q8_0":
        cli(*arguments, f"--types={type}", "-o", folder / type)
    return folder


@pytest.fixture(autouse=True)
def _copies(published):
    shutil.copytree(published, ".", dirs_exist_ok=True)


def card(folder):
    return Path(folder, "README.md").read_text(encoding="utf-8")


def save(folder, text, **options):
    Path(folder, "README.md").write_text(text, encoding="utf-8", **options)


@pytest.mark.parametrize("place", ["## Running", "## Files", None])
def test_a_section_stays_in_its_place(place, arguments):
    text = card("f16")
    edited = text.replace(place, f"{SECTION}\n\n{place}") if place else f"{text}{SECTION}\n"
    save("f16", edited, newline="\r\n")
    assert "README.md was edited" in cli("check", "f16").stdout
    cli("gather", "f16", "q8_0", "-o", "both")
    gathered = card("both")
    cli("gather", "q8_0", "f16", "-o", "both")
    cli(*arguments, "--types=q8_0", "-o", "f16")
    assert card("f16") == card("both") == gathered
    assert gathered.count(SECTION) == 1 and f"{SECTION}\n\n{place or '<!--'}" in gathered
    assert gathered.count("| File |") == 1 and "| small.q8_0.gguf |" in gathered
    run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd="f16")  # These files are uploaded.


def test_changed_fields_and_paragraphs_stay_changed(arguments):
    text = card("f16").replace("license: mit", "license: mit\ndatasets:\n- my/data")
    text = text.replace("tags:\n", "tags:\n- mine\n").replace("# small\n", "# My model\n")
    save("f16", text.replace("In Python:\n\n", ""))
    for type in "q8_0", "q4_0":
        cli(*arguments, f"--types={type}", "-o", "f16")
        found = ModelCard(card("f16"))
        assert (found.data.datasets, found.data.tags[0]) == (["my/data"], "mine")
        assert found.text.lstrip().startswith("# My model\n\nThis is")
        assert "In Python" not in found.text


def test_an_edited_table_does_not_hide_the_new_one(arguments):
    save("f16", card("f16").replace("| small.f16.gguf |", "| small.f16.gguf (best) |"))
    assert "has a new version" in cli(*arguments, "--types=q8_0", "-o", "f16").stderr
    assert "(best)" in card("f16") and "| small.q8_0.gguf |" in card("f16")


def test_each_gathered_card_gives_its_text():
    save("f16", f"{card('f16')}\nFirst.\n")
    save("q8_0", "Second, with nothing of the original.")
    cli("gather", "f16", "q8_0", "-o", "both")
    assert "\n\nFirst.\n\nSecond, with nothing of the original.\n\n" in card("both")
    assert "## Files" in card("both")


def test_a_card_of_the_first_release():
    shutil.copytree(ROOT / "tests/released/v1", "old")
    cli("gather", "old", "-o", "plain")
    assert card("plain").count("| File |") == 1
    save("old", f"{card('old')}\n{SECTION}\n")
    cli("check", "old")
    cli("gather", "old", "-o", "edited")
    assert SECTION in card("edited")


def test_a_card_in_another_encoding_is_left_alone(arguments):
    Path("f16/README.md").write_bytes(data := SECTION.encode("latin-1"))
    assert "is not UTF-8" in refusal(*arguments, "-o", "f16")
    assert Path("f16/README.md").read_bytes() == data
