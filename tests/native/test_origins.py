"""Loading from a stretch of a file, a descriptor or a buffer, as a C program does."""

from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.c_programs import build
from tests.support import ROOT, run

ORIGINS = ["path", "descriptor", "buffer"]
OFFSET = 4099  # Nothing is aligned.
SYSTEM, FILE, INPUT, CHANGED = 1, 2, 3, 6


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(Path(__file__).with_name("loading_program.c"), tmp_path_factory.mktemp("c"))


def pack(model_path, tail=b"something else"):
    """Puts a model inside the file "archive", and returns the model's size."""
    data = model_path.read_bytes()
    Path("archive").write_bytes(b"x" * OFFSET + data + tail)
    return len(data)


def expected(model_path):
    found = unity_ggml.load(model_path).translate("Three blue birds sing.", tgt_lang="fra")
    return f"{found} {found.score:.9g}\n"


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("kind", [("f32", "ggml"), ("q8_0", "gguf")])
def test_a_model_inside_an_archive_gives_the_same_bits(origin, kind, program, tiny_file):
    size = pack(tiny_file(*kind))
    assert run(program, origin, "archive", OFFSET, size).stdout == expected(tiny_file(*kind))


def test_a_size_of_zero_is_the_rest_of_a_file(program, tiny_file):
    pack(tiny_file(), tail=b"")
    assert run(program, "descriptor", "archive", OFFSET, 0).stdout == expected(tiny_file())
    assert "needs `size_bytes`" in run(program, "buffer", "archive", 0, 0, status=INPUT).stderr


@pytest.mark.parametrize("origin", ORIGINS)
def test_nothing_past_the_size_is_read(origin, program, tiny_file):
    size = pack(tiny_file())
    run(program, origin, "archive", OFFSET, size - 1000, status=FILE)


@pytest.mark.parametrize(("offset", "size"), [(2**40, 0), (OFFSET, 2**40), (2**64 - 1, 2)])
def test_a_stretch_must_lie_in_the_file(offset, size, program, tiny_file):
    pack(tiny_file())
    assert "too few" in run(program, "descriptor", "archive", offset, size, status=INPUT).stderr


def test_a_buffers_offset_cannot_wrap_around(program, tiny_file):
    size = pack(tiny_file())
    assert (
        "no buffer has" in run(program, "buffer", "archive", 2**64 - 1, size, status=INPUT).stderr
    )


def test_a_descriptor_must_be_of_a_regular_file(program):
    assert "Is a directory" in run(program, "descriptor", ".", 0, 0, status=SYSTEM).stderr
    assert "not -1" in run(program, "descriptor", "absent", 0, 0, status=INPUT).stderr


@pytest.mark.parametrize("type", ["f32", "q8_0"])
def test_a_buffer_is_needed_until_the_model_is_preloaded(type, program, tiny_file):
    path = tiny_file(type, "gguf")
    command = program, "buffer", "archive", OFFSET, pack(path)
    assert run(*command, "preload").stdout == expected(path)
    assert "the buffer: the file changed" in run(*command, "wipe", status=CHANGED).stderr


@pytest.mark.parametrize("origin", ORIGINS)
def test_a_split_file_needs_its_path(origin, program):
    size = pack(ROOT / "tests/released/v1/small.q5_0-00001-of-00002.gguf")
    found = run(program, origin, "archive", OFFSET, size, status=INPUT)
    assert "a split file loads only from its path" in found.stderr
