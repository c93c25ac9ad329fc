"""The protocol: as a file stores it, and as both readers work it out for a file that has none."""

from pathlib import Path

import pytest

import unity_ggml
from tests.support import GOLDENS, ROOT, read_json
from unity_ggml.formats import GGUF, gguf_layout, read_file
from unity_ggml.formats.protocol import Protocol
from unity_ggml.native_loader.library import library

RELEASED = ROOT / "tests" / "released"
SAMPLES = [
    path
    for folder in (RELEASED, GOLDENS / "llama_cpp_t5")
    for path in sorted(folder.rglob("*"))
    if path.suffix in (".ggml", ".gguf", ".bin") and "00002-of" not in path.name
]
WITH_TOKENS = sorted(RELEASED.glob("v[23].protocols/*.gg*"))


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", SAMPLES, ids=name_of)
def test_both_readers_find_the_same(path):
    model = read_file(path).model
    keys = unity_ggml.load(path, threads=1)._config(library().UNITY_PROTOCOL)
    sizes = [len(each.pieces) for each in model.vocabularies] or [0]
    assert (Protocol.from_keys(keys, sizes[0], sizes[-1]) if keys else Protocol()) == model.protocol


@pytest.mark.parametrize("path", WITH_TOKENS, ids=name_of)
def test_a_released_file_is_talked_to_as_it_was(path):
    expected = read_json(path.with_name("expected.json"))[path.name]
    for each in path, unity_ggml.convert_model(path, f"again{path.suffix}").path:
        found = unity_ggml.load(each, threads=1).translate(expected["text"], **expected["options"])
        assert found.tokens == expected["tokens"]
        assert found.step_scores == pytest.approx(expected["step_scores"], abs=1e-4)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("source", "from text 99999"),
        ("source", "from text -1"),
        ("source", "from words 3"),
        ("target", "3 99999"),
        ("ends", "99999"),
        ("never_written", "to"),
        ("languages", "eng\t99999"),
        ("languages", "eng"),
        ("directions", "eng\tfra"),
    ],
)
def test_a_false_claim_is_refused_by_both(key, value, tiny_file, monkeypatch):
    write_with(tiny_file, monkeypatch, key, value)
    with pytest.raises(unity_ggml.UnityError, match="damaged"):
        read_file(Path("false.gguf"))
    with pytest.raises(unity_ggml.NativeError, match="damaged"):
        unity_ggml.load("false.gguf").translate("A b.", tgt_lang="fra")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("source", "from 3"),
        ("source", "text text"),
        ("target", ""),
        ("target", "text"),
        ("ends", ""),
        ("languages", "eng\t\nfra\t"),
        ("directions", "eng\tklingon\t"),
        ("role", "language_model"),
    ],
)
def test_one_that_cannot_be_followed_is_refused_when_it_is_used(key, value, tiny_file, monkeypatch):
    write_with(tiny_file, monkeypatch, key, value)
    model = unity_ggml.load("false.gguf")
    with pytest.raises(unity_ggml.NativeError):
        model.generate("A") if key == "role" else model.translate("A b.", tgt_lang="fra")


def write_with(tiny_file, monkeypatch, key, value):
    model, values = read_file(tiny_file("q8_0", "gguf")).model, gguf_layout._values
    with monkeypatch.context() as patch:
        patch.setattr(
            gguf_layout, "_values", lambda m: values(m) | {f"unity.protocol.{key}": value}
        )
        GGUF.write(model, Path("false.gguf"))
