"""Outputs destroy nothing, and inputs that are cut or that change are named."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.transformers_models import random_model, save
from tests.support import GOLDENS, ROOT, TINY, TINY_CHECKPOINT, cli, refusal
from unity_ggml import UnityError
from unity_ggml.base.output import atomic_output
from unity_ggml.formats import read_file, tensor
from unity_ggml.quantize import RECIPES

RELEASE = ROOT / "tests/released/v1"
FIRST_PART, SECOND_PART = "small.q5_0-00001-of-00002.gguf", "small.q5_0-00002-of-00002.gguf"


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def assert_survives(victim, *command):
    """`command` writes to `out.gguf`, which leads to `victim` through each kind of link."""
    before = Path(victim).read_bytes()
    for link in os.symlink, os.link:
        link(victim, "out.gguf")
        assert "is the input" in refusal(*command, "out.gguf")
        assert Path(victim).read_bytes() == before
        Path("out.gguf").unlink()


def test_the_default_output_does_not_replace_the_base(tiny_file):
    shutil.copy(tiny_file(), "unity_tiny.ggml")
    shutil.copy(TINY_CHECKPOINT, "tuned.pt")
    shutil.copy(TINY / "card.json", ".")
    before = Path("unity_tiny.ggml").stat()
    assert "is the input" in refusal("convert", "tuned.pt", "--base", "unity_tiny.ggml")
    assert os.path.samestat(Path("unity_tiny.ggml").stat(), before)


@pytest.mark.parametrize("victim", ["card.json", "tokenizer.model", TINY_CHECKPOINT.name])
def test_convert_keeps_the_files_that_it_finds_itself(victim):
    shutil.copytree(TINY, "source")
    assert_survives(f"source/{victim}", "convert", "source", "-o")


def test_convert_keeps_shards():
    save(random_model("M2M100ForConditionalGeneration"), "source", max_shard_size="300kB")
    for victim in "source/config.json", max(Path("source").glob("*.safetensors")):
        assert_survives(victim, "convert", "source", "-o")


def test_each_command_keeps_its_named_inputs(tiny_file):
    model = shutil.copy(tiny_file(), "model.ggml")
    audio = shutil.copy(GOLDENS / "audio/s00_eng.wav", "speech.wav")
    Path("recipe.json").write_text(json.dumps(RECIPES["q8_0"].to_json()))
    Path("text").write_text("Three blue birds sing.\n")
    assert_survives(audio, "convert", TINY, "--verify", "--audio", audio, "-o")
    assert_survives("recipe.json", "convert", TINY, "--type=recipe.json", "-o")
    assert_survives("recipe.json", "quantize", "recipe.json", model, "-o")
    assert_survives("text", "quantize", "q8_0", model, "--calibration=text", "-o")
    assert_survives(audio, "calibrate", model, "--audio", audio, "-o")
    assert_survives("text", "compare", model, model, "--input=text", "--html")
    assert "is the input" in refusal("quantize", "recipe.json", model, "--save-recipe=recipe.json")
    shutil.copytree(RELEASE, "split")
    assert_survives(f"split/{SECOND_PART}", "convert", f"split/{FIRST_PART}", "-o")


def test_a_release_keeps_an_input_in_its_working_folder():
    source = shutil.copytree(TINY, "out/.unfinished/work")
    assert "would be lost" in refusal("release", source, "-o", "out")
    assert names(source) == names(TINY)


@pytest.mark.parametrize("is_dangling", [False, True])
def test_a_links_target_is_written(is_dangling, tiny_file):
    if not is_dangling:
        Path("disk").mkdir()
        Path("disk/real").write_text("older")
    Path("x.ggml").symlink_to("disk/real")
    cli("convert", TINY, "-o", "x.ggml")
    assert Path("x.ggml").is_symlink()
    assert Path("disk/real").read_bytes() == tiny_file().read_bytes()
    assert names("disk") == ["real"]


def test_a_release_goes_through_a_dangling_link():
    Path("out").symlink_to("disk/real")
    cli("gather", RELEASE, "-o", "out")
    assert names("disk/real") == names(RELEASE)


def test_a_pipe_is_never_replaced(tiny_file):
    os.mkfifo("pipe.gguf")
    Path("link.json").symlink_to("pipe.gguf")
    for command in [
        ("convert", TINY, "-o", "pipe.gguf"),
        ("quantize", "q8_0", tiny_file(), "-o", "pipe.gguf"),
        ("quantize", "q8_0", tiny_file(), "-o", "x.gguf", "--save-recipe", "link.json"),
        ("calibrate", tiny_file(), "--input=-", "-o", "link.json"),
        ("compare", tiny_file(), tiny_file(), "--input=-", "--html", "pipe.gguf"),
    ]:
        assert "name a regular file" in refusal(*command)
    assert names() == ["link.json", "pipe.gguf"]
    assert Path("link.json").is_fifo()


def rewrite(path):
    """In place, and with its date put back, as `cp -p` does."""
    before = path.stat()
    with path.open("r+b") as stream:
        stream.seek(before.st_size // 2)
        stream.write(bytes(4096))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path):
    os.truncate(path, 1000)


@pytest.mark.parametrize("change", [rewrite, truncate])
@pytest.mark.parametrize("command", ["quantize", "convert", "release"])
def test_a_source_that_changes_gives_no_output(command, change, tiny_file):
    source = Path(shutil.copy(tiny_file(), "model.ggml"))
    pending = [change]

    def progress(done, total):
        if pending:
            pending.pop()(source)

    with pytest.raises(UnityError, match=r"model\.ggml: the file changed"):
        if command == "quantize":
            unity_ggml.quantize_model(source, "q8_0", "out/x.gguf", progress=progress)
        elif command == "convert":
            unity_ggml.convert_model(source, "out/x.gguf", progress=progress)
        else:
            unity_ggml.release_model(source, "out", types="f16", parts="text", progress=progress)
    assert names("out") == []


def test_rows_that_were_read_survive_truncation(tiny_file):
    """A mapping of them would raise SIGBUS."""
    path = Path(shutil.copy(tiny_file(), "model.ggml"))
    largest = max(read_file(path).model.tensors.values(), key=lambda each: each.nbytes)
    assert largest.size <= tensor.CHUNK_ELEMENTS
    rows = largest.read(0, largest.num_rows)
    expected = rows.tobytes()
    truncate(path)
    assert rows.tobytes() == expected


WRITER = """
import sys
from pathlib import Path
from unity_ggml.base.output import atomic_output

with atomic_output(Path("theirs")) as partial:
    partial.write_text("half")
    print(partial.name, flush=True)
    sys.stdin.read()
"""


def write_something():
    with atomic_output(Path("ours")) as partial:
        partial.write_text("whole")


def test_a_killed_writers_file_is_removed_but_not_a_live_ones():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        partial = Path(writer.stdout.readline().strip())
        write_something()
        assert partial.read_text() == "half"
        writer.send_signal(signal.SIGKILL)
    write_something()
    assert names() == ["ours"]


def test_only_our_partial_files_are_removed():
    for name in ".unity-0123456789ab.partial", ".unity-mine.partial":
        Path(name).touch()
    write_something()
    assert names() == [".unity-mine.partial", "ours"]


def cut(path):
    os.truncate(path, Path(path).stat().st_size * 4 // 5)


def assert_says_to_download(message, name):
    assert f"{name}: " in message
    assert "download it again" in message


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
def test_a_cut_model_is_to_be_downloaded_again(suffix, tiny_file):
    cut(name := shutil.copy(tiny_file("f32", suffix), f"cut.{suffix}"))
    for command in ("inspect", name), ("quantize", "q8_0", name), ("convert", name):
        assert_says_to_download(refusal(*command), name)


def test_a_cut_shard_is_to_be_downloaded_again():
    save(random_model("M2M100ForConditionalGeneration"), "source", max_shard_size="300kB")
    cut(shard := min(Path("source").glob("*.safetensors")))
    assert_says_to_download(refusal("convert", "source"), shard.name)


@pytest.mark.parametrize("harm", [cut, os.remove])
def test_a_cut_or_absent_part_is_to_be_downloaded_again(harm):
    shutil.copytree(RELEASE, "split")
    harm(f"split/{SECOND_PART}")
    assert_says_to_download(refusal("inspect", f"split/{FIRST_PART}"), SECOND_PART)
