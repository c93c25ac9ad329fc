"""The published tokenizers of M2M-100 and Opus-MT, against transformers."""

import json
from pathlib import Path

import pytest
import transformers

import unity_ggml
from tests.helpers.real_vocabularies import news, save_real_m2m, save_with_ids
from tests.support import parse_ggml, read_json, shared
from unity_ggml.formats import read_file

ONLY_IN_VOCAB_JSON = ["誹謗", "忐忑", "邂逅", "醍醐", "첸", "麒"]


@pytest.fixture(scope="module")
def m2m(tmp_path_factory):
    folder = tmp_path_factory.mktemp("m2m")
    save_real_m2m(folder)
    gguf = unity_ggml.convert_model(folder, folder / "x.gguf", verify=True).path
    ggml = unity_ggml.convert_model(gguf, folder / "x.ggml").path
    models = {"gguf": unity_ggml.load(gguf, threads=1), "ggml": unity_ggml.load(ggml, threads=1)}
    return folder, transformers.M2M100Tokenizer.from_pretrained(folder), models


def assert_agrees(model, tokenizer, texts):
    for text in texts:
        ids = tokenizer.encode(text)
        assert model.tokenize(text) == ids, text
        words = [token for token in ids[1:-1] if token != tokenizer.unk_token_id]
        assert model.detokenize(ids).strip() == tokenizer.decode(words), text


@pytest.mark.parametrize(("suffix", "step"), [("gguf", 30), ("ggml", 200)])
def test_m2m_100_on_news(m2m, suffix, step):
    _, tokenizer, models = m2m
    assert_agrees(models[suffix], tokenizer, news(step))


@pytest.mark.parametrize("suffix", ["gguf", "ggml"])
def test_words_that_only_one_of_its_files_has(m2m, suffix):
    _, tokenizer, models = m2m
    model = models[suffix]
    for word in ONLY_IN_VOCAB_JSON:
        assert tokenizer.encoder[word] in model.tokenize(f"{word}される")
        assert model.detokenize(model.tokenize(f"{word}される")) == f"{word}される"
    # Two unknown characters make one piece, which has no id. Nor has SentencePiece's `Lietuv`.
    for text in "첸麒", "(Lietuv)":
        assert tokenizer.unk_token_id in model.tokenize(text)
        assert_agrees(model, tokenizer, [text])


def test_a_piece_with_no_id_is_not_lost_in_silence(m2m):
    found = m2m[2]["gguf"].translate("第첸麒", tgt_lang="fr", beam_size=1, max_length=2)
    assert {"첸", "麒"} <= set(found + "".join(found.warnings))


def test_its_pieces_of_nuls_are_stored(m2m):
    folder, tokenizer, models = m2m
    listed = tuple(sorted(tokenizer.encoder, key=tokenizer.encoder.get))
    assert read_file(folder / "x.ggml").model.vocabulary.pieces[: len(listed)] == listed
    # Meta's runtime finds each piece by its length.
    joined, lengths, _ = parse_ggml(folder / "x.ggml")["vocabulary"]
    index = tokenizer.encoder["\0" * 7]
    assert joined.encode()[sum(lengths[:index]) + index :][: lengths[index]] == bytes(7)
    for model in models.values():
        assert model.detokenize([tokenizer.encoder["\0\0"]]) == "\ufffd\ufffd"


@pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")
@pytest.mark.parametrize(
    ("name", "side"), [("opus-mt-en-mg", "source"), ("opus-mt-tc-big-fr-en", "target")]
)
def test_opus_mt(name, side):
    """Its `vocab.json` joins two SentencePiece models, and lacks some pieces of each."""
    real = shared(f"real/configs/{name}")
    theirs = read_json(real / "vocab.json")
    # M2M-100's config wants its special tokens first, so the ids are compared through the pieces.
    pieces = list(dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>", *theirs]))
    ids = {piece: index for index, piece in enumerate(pieces)}
    save_with_ids("opus", (real / f"{side}.spm").read_bytes(), ids)
    model = unity_ggml.load(unity_ggml.convert_model("opus", "x.gguf"), threads=1)
    spm = str(real / f"{side}.spm")
    tokenizer = transformers.MarianTokenizer(spm, spm, str(real / "vocab.json"))
    for text in *news(100), "1914–18 — a | b 🦈 🦈🦈":
        assert [theirs[pieces[i]] for i in model.tokenize(text)[1:]] == tokenizer.encode(text), text
    # Most of these are pieces of the other side's model.
    tokens = [index for index in range(4, len(pieces), 97) if "<" not in pieces[index]]
    expected = tokenizer.convert_tokens_to_string([pieces[index] for index in tokens])
    assert model.detokenize(tokens) == expected


def test_a_vocab_json_with_half_a_character():
    ids = {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3}
    save_with_ids("m2m", shared("real/configs/opus-mt-en-mg/source.spm").read_bytes(), ids)
    Path("m2m/vocab.json").write_text(json.dumps(ids | {"\ud83d": 4}))
    with pytest.raises(unity_ggml.UnityError, match="this tokenizer cannot be read"):
        unity_ggml.convert_model("m2m")
