"""Vocabularies that spell an unknown character in bytes, against the SentencePiece library."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from tokenizers import decoders, models, pre_tokenizers

import unity_ggml
from tests.helpers.real_vocabularies import save_m2m_weights, save_with_ids
from tests.helpers.t5_models import T5_IDS, TEXTS, save_madlad, save_t5, train_sentencepiece
from tests.helpers.transformers_models import write_old_tokenizer
from tests.support import parse_ggml, read_json
from unity_ggml.formats import GGUF, read_file, t5_gguf

SPELLED = ["ŋ", "Die Eŋe ist 猫猫 groß 🐈.", "aŋŋb ŋ", "<0xC5>", *TEXTS]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def assert_agrees(path, data, offset=0, start=0):
    """`offset` is added to SentencePiece's ids, and `start` tokens come before a text's own."""
    model = unity_ggml.load(path, threads=1)
    processor = sentencepiece.SentencePieceProcessor(model_proto=data)
    for text in SPELLED:
        expected = [token + offset for token in processor.encode(text)]
        assert model.tokenize(text)[start:-1] == expected, text
        assert model.detokenize(expected) == text
    # A model may write bytes that make no character.
    rng = random.Random(0)
    choices = processor.piece_to_id([*(BYTES[i] for i in b"\0A\x8b\x9f\xc5\xe2\xed\xf0"), "▁the"])
    for _ in range(200):
        ids = rng.choices(choices, k=5)
        found = model.detokenize([token + offset for token in ids])
        assert found == processor.decode(ids).replace("\0", "\ufffd"), ids


@pytest.mark.parametrize("dropped", ["spiece.model", "tokenizer.json"])
@pytest.mark.parametrize("save", [save_t5, save_madlad])
def test_t5(save, dropped):
    save("t5", sentencepiece_options={"byte_fallback": True})
    data = Path("t5/spiece.model").read_bytes()
    assert not read_json(Path("t5/tokenizer.json"))["model"]["byte_fallback"]
    Path("t5", dropped).unlink()
    assert_agrees(unity_ggml.convert_model("t5", verify=True), data)


@pytest.fixture
def t5():
    save_t5("t5", sentencepiece_options={"byte_fallback": True})
    return unity_ggml.convert_model("t5").path


def test_files_of_llama_cpp_and_of_the_last_release(t5, monkeypatch):
    data, model = train_sentencepiece(**T5_IDS, byte_fallback=True), read_file(t5).model
    GGUF.write(replace(model, vocabulary=replace(model.vocabulary, pipeline=b"")), Path("a.gguf"))
    assert_agrees("a.gguf", data)

    def as_normal_pieces(vocabulary, start, values=t5_gguf._tokenizer_values):
        found = values(vocabulary, start)
        types = found["tokenizer.ggml.token_type"]
        assert types.count(6) == 256
        return found | {"tokenizer.ggml.token_type": [1 if t == 6 else t for t in types]}

    monkeypatch.setattr(t5_gguf, "_tokenizer_values", as_normal_pieces)
    GGUF.write(model, Path("b.gguf"))
    assert_agrees("b.gguf", data)


def test_words_and_bans_read_whole_characters(t5):
    model = unity_ggml.load(t5, threads=1)
    options = {"tgt_lang": "de", "beam_size": 1, "max_length": 1, "prefix": "Eŋe 猫 und"}
    found = model.translate("ŋ", raw=True, **options)
    assert [word.text for word in found.hypotheses[0].words[:2]] == ["Eŋe", "猫"]
    assert not any("does not know" in each for each in found.warnings)
    with pytest.raises(unity_ggml.NativeError, match="has a banned word"):
        model.translate("a", ban=["Eŋe"], **options)


def test_trimming_keeps_the_bytes(t5):
    path = unity_ggml.convert_model(t5, "small.gguf", languages="en", vocabulary_size=600)
    model = unity_ggml.load(path, threads=1)
    assert model.detokenize(model.tokenize("ŋ город")) == "ŋ город"


@pytest.mark.parametrize("suffix", ["gguf", "ggml"])
def test_nllb(suffix):
    data = train_sentencepiece(model_type="bpe", byte_fallback=True)
    save_m2m_weights("nllb", 1208)
    write_old_tokenizer("nllb", is_nllb=True)
    Path("nllb/sentencepiece.bpe.model").write_bytes(data)
    path = unity_ggml.convert_model("nllb", f"x.{suffix}", verify=True).path
    assert_agrees(path, data, offset=1, start=1)


def test_m2m_100_and_a_file_with_no_sentencepiece_model():
    data = train_sentencepiece(model_type="bpe", byte_fallback=True)
    processor = sentencepiece.SentencePieceProcessor(model_proto=data)
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *processor.id_to_piece(list(range(3, 1200)))]
    save_with_ids("m2m", data, {piece: index for index, piece in enumerate(pieces)})
    path = unity_ggml.convert_model("m2m", "x.ggml", verify=True).path
    assert_agrees(path, data, offset=1, start=1)
    Path("metas.ggml").write_bytes(path.read_bytes()[: parse_ggml(path)["end"]])
    model = unity_ggml.load("metas.ggml")
    assert model.tokenize(SPELLED[1], "de")[1:-1] == [i + 1 for i in processor.encode(SPELLED[1])]


def test_a_tokenizer_json_with_merges_of_its_own():
    control = ["<s>", "<pad>", "</s>", "<unk>"]
    merges = [("a", "b"), ("▁", "ab"), ("\n", "\n"), ("▁", "a"), ("\0", "\0")]
    pieces = [*control, *BYTES, *"▁ab\n\0", *map("".join, merges)]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = tokenizers.Tokenizer(
        models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True)
    )
    tokenizer.add_special_tokens([*control, "eng_Latn"])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
    save_m2m_weights("nllb", len(pieces) + 1)
    tokenizer.save("nllb/tokenizer.json")
    path = unity_ggml.convert_model("nllb", verify=True).path
    assert read_file(path).model.vocabulary.merges
    model = unity_ggml.load(path, threads=1)
    for text in "ab aŋb\n\n\nb 猫", *SPELLED:
        expected = tokenizer.encode(text).ids
        assert model.tokenize(text)[1:-1] == expected
        assert model.detokenize(expected) == text
