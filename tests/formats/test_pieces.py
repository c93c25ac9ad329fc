"""A vocabulary's pieces may be any bytes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import sentencepiece

import unity_ggml
from tests.helpers.model_files import SUFFIXES
from tests.helpers.real_vocabularies import save_with_ids
from tests.helpers.small_models import PIECES, write_tokenizer
from tests.helpers.t5_models import TEXTS, save_t5
from tests.support import ROOT, parse_ggml, read_json
from unity_ggml import NativeError, UnityError
from unity_ggml.formats import GGUF, container_for, pieces, read_file

ODD = [b"\0", b"a\0\0b", b"\n", b"", b"\xff\xc5", b"two words", "é".encode() * 5000]
DECODED = ["\ufffd", "a\ufffd\ufffdb", "\n", "", "\ufffd\ufffd", "two words", "é" * 5000]
LISTED = ["<s>", "<pad>", "</s>", "<unk>", *PIECES, *map(pieces.from_bytes, ODD), "誹謗"]


def save_odd_model(folder, listed=LISTED):
    write_tokenizer(path := Path("tokenizer.model"))
    save_with_ids(folder, path.read_bytes(), {piece: i for i, piece in enumerate(listed)})


def assert_is_whole(path):
    assert read_file(Path(path)).model.vocabulary.pieces[: len(LISTED)] == tuple(LISTED)
    model, first = unity_ggml.load(path, threads=1), LISTED.index("\0")
    assert [model.detokenize([first + index]) for index in range(len(ODD))] == DECODED
    words = [LISTED.index(piece) for piece in ("▁a", "誹謗", "</s>")]
    assert model.tokenize("a誹謗", "af") == [len(LISTED), *words]


def test_any_bytes_survive_repacking():
    save_odd_model("source")
    unity_ggml.convert_model("source", "a.gguf", verify=True)
    unity_ggml.convert_model("a.gguf", "b.ggml")
    unity_ggml.convert_model("b.ggml", "c.gguf")
    for path in "a.gguf", "b.ggml", "c.gguf":
        assert_is_whole(path)
        assert unity_ggml.check_model(path).ok


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_released_sample_opens_whole(suffix):
    path = ROOT / "tests" / "released" / f"v2.pieces.{suffix}"
    assert_is_whole(path)
    assert unity_ggml.check_model(path).ok


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("extra", ["▁a", "x" * 128, "a b", ""])
def test_one_unusual_piece(extra, suffix):
    save_odd_model("source", LISTED[: 4 + len(PIECES)])
    model = read_file(unity_ggml.convert_model("source", "a.gguf").path).model
    listed = (*model.vocabulary.pieces[:-1], extra)
    container = container_for(path := Path(f"b.{suffix}"))
    changed = replace(model, vocabulary=replace(model.vocabulary, pieces=listed))
    container.write(container.arrange(changed), path)
    opened = read_file(path)
    assert opened.model.vocabulary.pieces == listed
    assert unity_ggml.load(path).tokenize("a", "af")[1] == listed.index("▁a")


def test_metas_list_alone_holds_nuls():
    save_odd_model("source", listed := [*LISTED[:4], "\0\0", *PIECES])
    path = unity_ggml.convert_model("source", "a.ggml").path
    Path("metas.ggml").write_bytes(path.read_bytes()[: parse_ggml(path)["end"]])
    assert read_file(Path("metas.ggml")).model.vocabulary.pieces[: len(listed)] == tuple(listed)
    assert unity_ggml.load("metas.ggml").tokenize("a", "af")[1] == listed.index("▁a")


@pytest.mark.parametrize("lengths", [b"\1\0\0\0", b"\xff" * 8, b"\1"])
def test_wrong_lengths_are_refused(lengths, monkeypatch):
    save_odd_model("source")
    pack = pieces.pack
    monkeypatch.setattr(pieces, "pack", lambda listed: pack(listed) | {"lengths": lengths})
    path = unity_ggml.convert_model("source", "a.gguf").path
    with pytest.raises(UnityError, match=r"damaged.*lengths"):
        read_file(path)
    with pytest.raises(NativeError, match=r"damaged.*lengths"):
        unity_ggml.load(path).tokenize("a")


def test_llama_cpps_layout():
    _, tokenizer = save_t5("t5")
    document = read_json(path := Path("t5/tokenizer.json"))
    vocab = document["model"]["vocab"]
    # `tokenizers` reads only UTF-8, and of two equal pieces it takes the later.
    changed = {1100: "\0\0", 1101: "a\nb", 1102: "", 1103: "é" * 5000, 1104: "▁the"}
    for index, piece in changed.items():
        vocab[index] = [piece, -1.0]
    path.write_text(json.dumps(document))
    expected = type(tokenizer.backend_tokenizer).from_file(str(path))
    model = read_file(unity_ggml.convert_model("t5", verify=True).path).model
    listed = list(model.vocabulary.pieces)
    assert {index: listed[index] for index in changed} == changed

    listed[1105] = pieces.from_bytes(b"\xff")
    vocabulary = replace(model.vocabulary, pieces=tuple(listed))
    GGUF.write(replace(model, vocabulary=vocabulary), Path("x.gguf"))
    again = read_file(Path("x.gguf")).model.vocabulary
    assert again.pieces == tuple(listed)
    assert len(sentencepiece.SentencePieceProcessor(model_proto=again.sentencepiece)) == len(listed)
    native = unity_ggml.load("x.gguf", threads=1)
    assert 1104 in native.tokenize(TEXTS[0])
    assert native.tokenize(TEXTS[0]) == expected.encode(TEXTS[0]).ids
    assert native.detokenize(range(1100, 1106)) == f"\ufffd\ufffda\nb{'é' * 5000} the\ufffd"
