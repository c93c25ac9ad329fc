"""Tokenizers that `tokenizers` saved, against `tokenizers` itself, both ways."""

import json
import random
import shutil
import sys
import unicodedata
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
import transformers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, trainers

import unity_ggml
from tests.helpers.bart_models import greedy, save_random_model
from tests.helpers.mpt_models import save_mpt
from tests.helpers.transformers_models import new_tokenizer, random_model, write_old_tokenizer
from tests.support import TEXT_SAMPLES, TINY, cli, read_json, refusal, shared
from unity_ggml.formats import read_file

NLLB, SEAMLESS = "M2M100ForConditionalGeneration", "SeamlessM4Tv2ForTextToText"
TEXTS = [sample["text"] for sample in TEXT_SAMPLES]
FRAGMENTS = [
    *("cat", "birds", "sing", "Three", "a", "e", "s", "'s", "_", ".", "1", "²", "猫", "語", "🐈"),
    *(" ", " ", " ", "  ", "   ", "\t", "\n", "\r\n", "\u00a0", "\u2003", "\u200b", "\u200d", "▁"),
    *("\u0301", "\u0323", "é", "ç", "ﬁ", "Ａ", "…", "한", "\u1112", "\u1161", "\u11ab", "\u0600"),
    *("wombat", "wombats", "ŋ", "<formal>", "<formal", "two words", "ｗide", "wide"),
]
CHARSMAP = sentencepiece_model_pb2.ModelProto.FromString(
    (TINY / "tokenizer.model").read_bytes()
).normalizer_spec.precompiled_charsmap
NORMALIZERS = [
    *(normalizers.NFC(), normalizers.NFD(), normalizers.NFKC(), normalizers.NFKD()),
    normalizers.Precompiled(CHARSMAP),
    normalizers.Strip(left=False, right=True),
    normalizers.Replace("…", "."),
    normalizers.Replace(Regex(r"[\n\r\t]"), " "),
    normalizers.Replace(Regex(r"\s+"), " "),
    normalizers.Replace(Regex(" {2,}"), "▁"),
    normalizers.Replace(Regex(" +▁"), "▁"),
]


def random_texts(seed, count=150):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randrange(12))) for _ in range(count)]


def assert_agrees(path, tokenizer, texts, before=0, after=0):
    """`before` and `after` count the special tokens that the model puts around a text."""
    model, rng = unity_ggml.load(path), random.Random(0)
    for text in texts:
        found, expected = model.tokenize(text), tokenizer.encode(text, add_special_tokens=False).ids
        assert found[before : len(found) - after] == expected, ascii(text)
        assert model.detokenize(expected) == tokenizer.decode(expected), ascii(text)
    num_rows = unity_ggml.inspect_model(path)["vocabulary_size"]
    for _ in range(100):
        ids = rng.choices([*range(num_rows), *range(num_rows - 40, num_rows)], k=6)
        # A C string cannot hold NUL.
        assert model.detokenize(ids) == tokenizer.decode(ids).replace("\0", "\ufffd"), ids


def change_at_random(tokenizer, rng, special):
    tokenizer.normalizer = normalizers.Sequence(rng.sample(NORMALIZERS, rng.randrange(4)))
    for content in rng.sample(["wombat", "wombats", "ŋ", "two words", "ｗide", "cat", "猫"], 4):
        flags = {
            flag: rng.random() < 0.4 for flag in ("single_word", "lstrip", "rstrip", "normalized")
        }
        tokenizer.add_tokens([AddedToken(content, **flags)])
    if special:
        tokenizer.add_special_tokens([AddedToken("<formal>", lstrip=rng.random() < 0.5)])


def trained_tokenizer(kind):
    """Unlike one that came from SentencePiece, its merges make each piece in only one way."""
    control = ["<s>", "<pad>", "</s>", "<unk>"]
    if kind == "BPE":
        tokenizer = tokenizers.Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
        trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=control, show_progress=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        tokenizer.train_from_iterator(TEXTS, trainer)
    else:
        processor = sentencepiece.SentencePieceProcessor(str(TINY / "tokenizer.model"))
        rng = random.Random(0)
        pieces = processor.id_to_piece(list(range(3, len(processor))))
        scored = [(piece, -rng.uniform(1, 9)) for piece in [*control, *pieces]]
        tokenizer = tokenizers.Tokenizer(models.Unigram(scored, unk_id=3))
        tokenizer.add_special_tokens(control)
    tokenizer.add_special_tokens(["eng_Latn", "fra_Latn"])
    return tokenizer


@pytest.fixture(scope="module")
def nllb_weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nllb")
    random_model(NLLB, vocab_size=448).save_pretrained(folder)
    return folder


@pytest.fixture
def nllb(nllb_weights):
    return shutil.copytree(nllb_weights, Path("nllb"))


@pytest.mark.parametrize("seed", range(24))
def test_random_sentencepiece_tokenizers(seed, nllb):
    rng, kind = random.Random(seed), ["converted", "BPE", "Unigram"][seed % 3]
    tokenizer = (
        new_tokenizer(True).backend_tokenizer if kind == "converted" else trained_tokenizer(kind)
    )
    options = {"prepend_scheme": rng.choice(["always", "first", "never"])}
    options["split"] = rng.random() < 0.7
    splitters = [pre_tokenizers.WhitespaceSplit()] if rng.random() < 0.3 else []
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [*splitters, pre_tokenizers.Metaspace(**options)]
    )
    tokenizer.decoder = decoders.Metaspace(**options)
    change_at_random(tokenizer, rng, special=True)
    tokenizer.save("nllb/tokenizer.json")
    path = unity_ggml.convert_model(nllb, rng.choice(["x.gguf", "x.ggml"]))
    assert_agrees(path, tokenizer, random_texts(seed) + TEXTS[:20], before=1, after=1)


@pytest.mark.parametrize("seed", range(12))
def test_random_byte_level_tokenizers(seed):
    rng, is_bart = random.Random(seed), seed % 2
    _, trained = (
        save_random_model("source", vocab_size=544)
        if is_bart
        else save_mpt("source", vocab_size=352)
    )
    tokenizer = tokenizers.Tokenizer.from_str(trained.to_str())
    # Normalizing could make these two the same, and `tokenizers` then picks either.
    tokenizer.add_tokens([AddedToken(spaces, normalized=False) for spaces in ("  ", "    ")])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=rng.random() < 0.4)
    change_at_random(tokenizer, rng, special=is_bart)
    tokenizer.save("source/tokenizer.json")
    path = unity_ggml.convert_model("source")
    assert_agrees(path, tokenizer, random_texts(seed), before=is_bart, after=is_bart)


@pytest.mark.parametrize("normalizer", NORMALIZERS[:5], ids=lambda each: type(each).__name__)
def test_normalizers_on_every_character_that_they_may_change(normalizer):
    _, tokenizer = save_mpt("mpt")
    tokenizer.normalizer = normalizer
    tokenizer.save("mpt/tokenizer.json")
    model, rng = unity_ggml.load(unity_ggml.convert_model("mpt")), random.Random(0)
    characters = list(map(chr, [*range(1, 0xD800), *range(0xE000, sys.maxunicode + 1)]))
    marks = list(filter(unicodedata.combining, characters))
    decomposable = [c for c in characters if not unicodedata.is_normalized("NFKD", c)]
    spelled_out = [unicodedata.normalize("NFD", c) for c in decomposable]
    with_marks = [
        rng.choice(decomposable) + "".join(rng.choices(marks, k=n % 4)) for n in range(9000)
    ]
    for words in decomposable, spelled_out, with_marks, [f"a{mark}\u0316" for mark in marks]:
        text = "-".join(words).replace("<", "")
        found = model.detokenize(model.tokenize(text))
        assert found.split("-") == normalizer.normalize_str(text).split("-")


def test_words_added_to_the_trained_model():
    shutil.copytree(shared("reference/unity_tiny_hf"), "tuned", copy_function=shutil.copyfile)
    Path("tuned").chmod(0o755)
    tokenizer = transformers.AutoTokenizer.from_pretrained("tuned")
    tokenizer.add_tokens(["wombats", "ŋ"])
    tokenizer.add_special_tokens({"additional_special_tokens": ["<formal>"]})
    tokenizer.save_pretrained("tuned")
    model = unity_ggml.load(unity_ggml.convert_model("tuned", parts="text", verify=True))
    tokenizer.src_lang = "eng"
    for word in "wombats", "ŋ", "<formal>":
        for text in f"{word} sing.", f"{word}sing.", f"Three {word} sing.", f"Three{word}sing.":
            expected = tokenizer(text).input_ids
            assert model.tokenize(text) == expected
            assert model.detokenize(expected) == tokenizer.decode(
                expected, skip_special_tokens=True
            )
    control = set(tokenizer.convert_tokens_to_ids(["</s>", "__fra__"]))
    assert control.isdisjoint(model.tokenize("a </s> __fra__")[1:-1])


@pytest.mark.parametrize("class_name", [NLLB, SEAMLESS])
def test_a_folder_without_tokenizer_json_follows_transformers(class_name):
    random_model(class_name).save_pretrained("source")
    added = {"425": {"content": "wombat", "special": False, "normalized": True, "rstrip": True}}
    languages = (
        ["eng_Latn", "fra_Latn", "deu_Latn"]
        if class_name == NLLB
        else ["__eng__", "__fra__", "__deu__"]
    )
    for index, content in enumerate([*languages, "<mask>"], 421):
        added[str(index)] = {"content": content, "special": True, "normalized": False}
    write_old_tokenizer("source", class_name == NLLB, added_tokens_decoder=added)
    expected = transformers.AutoTokenizer.from_pretrained("source").backend_tokenizer
    assert expected.token_to_id("wombat") == 425
    path = unity_ggml.convert_model("source", verify=True)
    assert_agrees(path, expected, random_texts(0), before=1, after=1)


def test_a_word_added_to_bart_comes_back():
    expected_model, _ = save_random_model("bart")
    tokenizer = transformers.AutoTokenizer.from_pretrained("bart")
    tokenizer.add_tokens(["wombat", "café"])
    tokenizer.save_pretrained("bart")
    message = refusal("convert", "bart")
    rows = expected_model.config.vocab_size
    assert f"has {len(tokenizer)} tokens, but the model has {rows} rows" in message
    assert f"none for {tokenizer.convert_ids_to_tokens(rows)!r}" in message

    expected_model.resize_token_embeddings(len(tokenizer) + 48, mean_resizing=False)
    expected_model.save_pretrained("bart")
    model = unity_ggml.load(unity_ggml.convert_model("bart", verify=True))
    text = "a wombat came to a café <mask>"
    assert model.tokenize(text) == tokenizer(text).input_ids
    assert model.detokenize(model.tokenize(text)).strip() == "a wombat came to a café"
    found = model.translate(text, beam_size=1, max_length=12)
    assert found.tokens == greedy(expected_model, tokenizer(text).input_ids, 12)


def test_nfc_reaches_a_legacy_file_and_survives_quantizing():
    _, tokenizer = save_mpt("mpt")
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.save("mpt/tokenizer.json")
    cli("convert", "mpt", "--verify")
    cli("quantize", "q8_0", "mpt.gguf")
    cli("convert", "mpt", "-o", "mpt.bin")
    for model in unity_ggml.load("mpt.q8_0.gguf"), unity_ggml.load("mpt.bin", tokenizer="mpt"):
        assert model.tokenize("cafe\u0301") == tokenizer.encode("café").ids


@pytest.mark.parametrize(
    ("section", "value", "name"),
    [
        ("normalizer", {"type": "Lowercase"}, "the normalizer Lowercase"),
        ("normalizer", {"type": "Replace", "pattern": {"Regex": "a+"}, "content": ""}, "'a+'"),
        ("pre_tokenizer", {"type": "Digits"}, "the pre_tokenizer Digits"),
        ("decoder", {"type": "WordPiece"}, "the decoder WordPiece"),
        ("post_processor", {"type": "Novel"}, "the post_processor Novel"),
        ("model", {"byte_fallback": True}, "byte_fallback"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"type": "WordPiece"}, "the model WordPiece"),
        ("novelty", {"on": True}, "`novelty`"),
    ],
)
def test_what_the_runtime_lacks_is_refused_by_name(section, value, name, nllb):
    new_tokenizer(True).save_pretrained(nllb)
    save_mpt("mpt")
    for folder in nllb, "mpt":
        document = read_json(path := Path(folder, "tokenizer.json"))
        document[section] = document[section] | value if section == "model" else value
        path.write_text(json.dumps(document))
        message = refusal("convert", folder)
        assert name in message
        assert "not supported" in message


def test_settings_for_batches_are_reported(nllb):
    tokenizer = new_tokenizer(True).backend_tokenizer
    tokenizer.enable_truncation(4)
    tokenizer.save("nllb/tokenizer.json")
    assert "`truncation` for batches will not be applied" in cli("convert", nllb, "--verify").stderr


def test_verify_catches_a_tokenizer_that_was_misread(nllb, monkeypatch):
    tokenizer = new_tokenizer(True).backend_tokenizer
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.save("nllb/tokenizer.json")
    assert unity_ggml.verify_model(unity_ggml.convert_model(nllb), nllb).ok
    monkeypatch.setattr("unity_ggml.converter.tokenizers.pipeline.normalizer_steps", lambda _: [])
    failure = unity_ggml.verify_model(unity_ggml.convert_model(nllb), nllb).first_failure
    assert (failure.name, failure.worst.what) == ("vocabulary", "tokens")
    assert "the source's tokenizer gives" in failure.worst.detail


def test_an_unknown_that_the_text_cannot_show_gets_a_warning(nllb):
    new_tokenizer(True).save_pretrained(nllb)
    model = unity_ggml.load(unity_ggml.convert_model(nllb))
    options = {"tgt_lang": "fra", "prefix": "語", "max_length": 1}
    assert model.translate("a", **options) == "語"
    found = model.translate("a", raw=True, **options)
    assert "語" not in found
    assert "the output lacks characters that the model cannot spell" in found.warnings


def test_a_long_run_of_unknown_characters(model):
    """In quadratic time, this would take hours."""
    assert model.tokenize("語" * 3_000_000) == model.tokenize("語")


def test_added_words_that_the_byte_level_vocabulary_has():
    """`é` is also the spelling of a byte, and GPT-NeoX lists runs of plain spaces as pieces."""
    _, tokenizer = save_mpt("mpt", vocab_size=352)
    document = json.loads(tokenizer.to_str())
    document["model"]["vocab"] = tokenizer.get_vocab()
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document))
    tokenizer.add_tokens(["é"])
    tokenizer.save("mpt/tokenizer.json")
    path = unity_ggml.convert_model("mpt")
    assert read_file(path.path).model.vocabulary.pieces[tokenizer.token_to_id("  ")] == "ĠĠ"
    assert_agrees(path, tokenizer, ["café", "魚   a", *random_texts(0)])


def test_bart_with_a_much_smaller_tokenizer():
    save_random_model("bart", vocab_size=2000)
    assert "the model has 2,000 rows; use the matching tokenizer" in refusal("convert", "bart")


@pytest.mark.parametrize("save", [save_mpt, save_random_model], ids=["mpt", "bart"])
def test_files_that_disagree_with_tokenizer_json_are_reported(save):
    save("source")
    settings = {"add_prefix_space": True, "added_tokens_decoder": {"999": {"content": "wombat"}}}
    Path("source/tokenizer_config.json").write_text(json.dumps(settings))
    warnings = cli("convert", "source").stderr
    assert "disagree on add_prefix_space" in warnings
    assert "add 'wombat', which tokenizer.json lacks" in warnings


def test_special_tokens_that_only_look_like_languages(nllb):
    tokenizer = new_tokenizer(True).backend_tokenizer
    tokenizer.add_special_tokens(["formal", "__init__"])
    tokenizer.save("nllb/tokenizer.json")
    path = unity_ggml.convert_model(nllb)
    assert_agrees(path, tokenizer, ["formal cats", "a __init__ b"], before=1, after=1)


@pytest.mark.parametrize("save", [save_mpt, save_random_model], ids=["mpt", "bart"])
def test_what_the_other_files_change_is_applied(save):
    _, saved = save("source", vocab_size=544)
    settings = {"add_prefix_space": True, "tokenizer_class": "BartTokenizer"}
    if save is save_mpt:
        settings["tokenizer_class"] = "GPTNeoXTokenizer"
    before = transformers.AutoTokenizer.from_pretrained("source")
    token = {"content": "wombat", "special": False, "normalized": True}
    listed = read_json(Path("source/tokenizer.json"))["added_tokens"]
    settings["added_tokens_decoder"] = {each.pop("id"): each for each in listed}
    settings["added_tokens_decoder"][saved.get_vocab_size()] = token
    Path("source/tokenizer_config.json").write_text(json.dumps(settings))
    tokenizer = transformers.AutoTokenizer.from_pretrained("source")
    model = unity_ggml.load(unity_ggml.convert_model("source", verify=True))
    for text in "cats sing", "a wombat":
        assert model.tokenize(text) == tokenizer(text).input_ids != before(text).input_ids
