"""Marian and Opus-MT, against transformers, with the published tokenizers and configs."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import unity_ggml
from tests.helpers.real_vocabularies import news
from tests.helpers.translation_models import (
    NARROW,
    assert_same_search,
    edit_json,
    randomized,
    save_marian,
)
from tests.support import ODD_TEXTS, assert_close, cli, json_lines, refusal, shared
from unity_ggml.formats import read_file
from unity_ggml.native_loader.languages import find_language
from unity_ggml.toolkit.conversion import quality

ENGLISH = "The children are reading three books in the garden."
FRENCH = "Les enfants lisent trois livres dans le jardin."


def converted(folder="marian"):
    return unity_ggml.load(unity_ggml.convert_model(folder, "marian.gguf").path, threads=1)


@pytest.mark.parametrize(
    ("published", "text"), [("opus-mt-en-mg", ENGLISH), ("opus-mt-tc-big-fr-en", FRENCH)]
)
def test_both_generations(published, text, caplog):
    theirs, tokenizer = save_marian("marian", published)
    ours = converted()
    assert "does not follow" not in caplog.text
    assert ours.generation_config["beam_size"] == 4
    found = assert_same_search(ours, theirs, tokenizer(text).input_ids, text)
    assert found.text == tokenizer.decode(found.tokens, skip_special_tokens=True)

    for line in *news(97), *(each for each in ODD_TEXTS if "<" not in each):
        assert ours.tokenize(line) == tokenizer(line).input_ids, line
    pair = tokenizer(text, text_target=FRENCH + " " + ENGLISH, return_tensors="pt")
    (score,) = ours.score([text], [FRENCH + " " + ENGLISH])
    assert score.tokens == pair.labels[0].tolist()
    assert score.mean_log_prob == pytest.approx(-theirs(**pair).loss.item(), abs=1e-4)
    states = theirs.model.encoder(pair.input_ids).last_hidden_state[0].detach()
    assert_close(ours.embed(text), states.mean(0).numpy(), 1e-4)

    cli("verify", "marian.gguf", "--source=marian")
    for name in "q8_0", "q4_k_m":
        cli("quantize", name, "marian.gguf", "--no-measure")
        cli("verify", f"marian.{name}.gguf", "--source=marian")


def test_a_model_of_one_pair_needs_no_languages_and_refuses_others():
    save_marian("marian", **NARROW)
    ours = converted()
    found = ours.translate(ENGLISH, max_length=5)
    assert (found.source_language, found.language) == ("en", "mg")
    assert ours.translate(ENGLISH, src_lang="eng", tgt_lang="Malagasy", max_length=5) == found
    result = cli("translate", "marian.gguf", ENGLISH, "--max-length=5")
    assert result.stdout == f"{found.text}\n"
    assert "--from" not in result.stderr
    assert "it translates en to mg" in refusal("translate", "marian.gguf", "a", "--to=en")
    assert "it translates en to mg" in refusal("translate", "marian.gguf", "a", "--from=mg")
    assert "it translates en to mg" in refusal(
        "embed", "marian.gguf", "a", "--from=mg", "--output=x.npy"
    )
    assert "no language 'deu'" in refusal("translate", "marian.gguf", "a", "--to=deu")
    assert "no target language in a source" in refusal("convert", "marian", "-o", "x.ggml")
    shown = cli("inspect", "marian.gguf").stdout
    assert "{to} {text} </s>" in shown
    assert "en to mg" in shown


def test_tags():
    tags = ["deu", "nld", "cmn_Hans"]
    theirs, tokenizer = save_marian("marian", tags=tags, languages=("en", "gem"), **NARROW)
    ours = converted()
    assert ours.directions == [("en", tag) for tag in reversed(tags)]
    for name, tag in ("de", "deu"), ("Dutch", "nld"), ("zh", "cmn_Hans"):
        inputs = tokenizer(f">>{tag}<< {ENGLISH}").input_ids
        assert ours.tokenize(ENGLISH, tgt_lang=name) == inputs
        assert_same_search(ours, theirs, inputs, ENGLISH, tgt_lang=name)
    both = ours.translate_to(ENGLISH, ["de", "nl"], max_length=6)
    for name, (found,) in both.items():
        assert found.tokens == ours.translate(ENGLISH, tgt_lang=name, max_length=6).tokens
    assert "needs --to" in cli("translate", "marian.gguf", ENGLISH, status=2).stderr
    cli("verify", "marian.gguf", "--source=marian")


@pytest.mark.parametrize(
    ("languages", "tags", "directions"),
    [
        (("mul", "eng"), [], [(None, "eng")]),
        (("ROMANCE", "en"), [], [(None, "en")]),
        (("cat+oci", "eng"), [], [("cat", "eng"), ("oci", "eng")]),
        (("eng", "zho"), ["yue", "cmn_Hans"], [("eng", "cmn_Hans"), ("eng", "yue")]),
        (("zho", "eng"), ["yue", "cmn_Hans"], [("zho", "eng"), ("zho_Hant", "eng")]),
        (("en", "he"), ["heb", "heb_Latn"], [("en", "heb_Latn"), ("en", "heb")]),
        (("en", "jap"), [], [("en", "ja")]),
        ((None, None), [], []),
    ],
)
def test_the_directions_that_a_tokenizer_names(languages, tags, directions):
    save_marian("marian", tags=tags, languages=languages, **NARROW)
    ours = converted()
    assert ours.directions == directions
    if len(directions) == 1 and not directions[0][0]:
        assert ours.translate(FRENCH, src_lang="fr", max_length=2).source_language == "fra_Latn"
    if len({target for _, target in directions}) < 2:
        expected = directions[0][0] if directions and "+" not in languages[0] else None
        assert ours.translate(FRENCH, max_length=2).source_language == expected


def test_the_varieties_of_a_language():
    tags = ["cmn", "cmn_Hans", "cmn_Hant", "por", "pob", "ara", "ara_Latn", "arz"]
    _, tokenizer = save_marian("marian", tags=tags, languages=("mul", "mul"), **NARROW)
    ours = converted()
    wanted = {"zh": "cmn_Hans", "zh-CN": "cmn_Hans", "zh-TW": "cmn_Hant", "cmn": "cmn", "ar": "ara"}
    for name, tag in (wanted | {"pt": "por", "pt-BR": "pob", "pob": "pob"}).items():
        token = tokenizer.convert_tokens_to_ids(f">>{tag}<<")
        assert ours.tokenize("", tgt_lang=name)[0] == token
        code = find_language(name, ["eng", *ours.languages]).code  # As the server and trimming do.
        assert ours.tokenize("", tgt_lang=code)[0] == token
    cli("convert", "marian", "--languages=sv,pt-BR", "--vocabulary-size=2000", "-o", "part.gguf")
    assert (
        unity_ggml.load("part.gguf").translate("a", src_lang="sv", max_length=1).language == "pt_BR"
    )


def test_tags_that_a_fine_tune_learned(caplog):
    theirs, tokenizer = save_marian("marian", tags=["swa"], **NARROW)
    tokenizer.add_special_tokens({"additional_special_tokens": [">>lug<<"]})
    theirs.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    theirs.generation_config.num_beams = 4
    for each in theirs, tokenizer:
        each.save_pretrained("tuned")
    ours = converted("tuned")
    assert ours.directions == [("en", "mg"), ("en", "lug")]
    assert ours.tokenize("Hello", tgt_lang="lug") == tokenizer(">>lug<< Hello").input_ids
    assert ours.tokenize("Hello", tgt_lang="mg") == tokenizer("Hello").input_ids
    assert "tags such as >>swa<< need --direction" in caplog.text
    cli("convert", "tuned", "--direction=en:sw", "--direction=en:mg", "-o", "declared.gguf")
    found = unity_ggml.load("declared.gguf").tokenize("Hello", tgt_lang="sw")
    assert found == tokenizer(">>swa<< Hello").input_ids


def save_with_separate_vocabularies():
    _, tokenizer = save_marian("marian", **NARROW)
    # The target has other ids even for its special tokens.
    pieces = [tokenizer.spm_target.id_to_piece(i) for i in range(3, 9000)]
    ids = {piece: i for i, piece in enumerate(["<unk>", *pieces, "</s>", "<pad>"])}
    Path("marian/target_vocab.json").write_text(json.dumps(ids))
    edit_json("marian/tokenizer_config.json", separate_vocabs=True)
    own = {"eos_token_id": ids["</s>"], "forced_eos_token_id": ids["</s>"]}
    own |= {"pad_token_id": ids["<pad>"], "decoder_start_token_id": ids["<pad>"]}
    config = transformers.MarianConfig.from_pretrained(
        "marian", share_encoder_decoder_embeddings=False, decoder_vocab_size=len(ids), **own
    )
    model = randomized(transformers.MarianMTModel(config))
    model.generation_config = transformers.GenerationConfig(num_beams=4, **own)
    model.save_pretrained("marian")
    return model, transformers.MarianTokenizer.from_pretrained("marian")


def test_separate_vocabularies():
    theirs, tokenizer = save_with_separate_vocabularies()
    ours = converted()
    inputs = tokenizer(ENGLISH).input_ids
    mask = {"attention_mask": torch.ones(1, len(inputs))}
    found = assert_same_search(ours, theirs, inputs, ENGLISH, generate=mask)
    assert found.text == tokenizer.decode(found.tokens[1:-1])
    cli("verify", "marian.gguf", "--source=marian")
    cli("convert", "marian", "--vocabulary-size=2000", "-o", "part.gguf", "--verify")
    sizes = [len(each.pieces) for each in read_file(Path("part.gguf")).model.vocabularies]
    assert sizes == [2000, 2000]


@pytest.mark.parametrize("renormalize", [False, True])
def test_bad_words(renormalize, caplog):
    theirs, tokenizer = save_marian("marian", **NARROW)
    weights = safetensors.torch.load_file("marian/model.safetensors")
    banned = [tokenizer.pad_token_id, 77]
    for bias in weights["final_logits_bias"], theirs.final_logits_bias:
        bias[0, banned] = 10  # They would be written at every step.
    safetensors.torch.save_file(weights, "marian/model.safetensors")
    settings = {"bad_words_ids": [[each] for each in banned], "renormalize_logits": renormalize}
    edit_json("marian/config.json", **settings)
    ours = converted()
    assert "does not follow" not in caplog.text
    found = assert_same_search(
        ours, theirs, tokenizer(ENGLISH).input_ids, ENGLISH, generate=settings
    )
    assert set(banned).isdisjoint(found.tokens[1:])

    edit_json("marian/config.json", bad_words_ids=[[5, 6]])
    converted()
    assert "does not follow bad_words_ids = [[5, 6]]" in caplog.text


def test_positions_are_the_checkpoints_own_where_it_has_them():
    theirs, tokenizer = save_marian("marian", **NARROW)
    name = "text_encoder_frontend.pos_encoder"
    computed = read_file(unity_ggml.convert_model("marian", "a.gguf").path).model.tensor(name)
    assert np.array_equal(computed.numpy(), theirs.model.encoder.embed_positions.weight.detach())

    theirs.model.encoder.embed_positions.weight.data.mul_(0.5)
    Path("marian/model.safetensors").unlink()
    torch.save(theirs.state_dict(), "marian/pytorch_model.bin")
    assert_same_search(converted(), theirs, tokenizer(ENGLISH).input_ids, ENGLISH)


def test_trimming():
    _, tokenizer = save_marian("marian", tags=["fra", "deu"], languages=("en", "mul"), **NARROW)
    whole = converted()
    cli(
        "convert",
        "marian",
        "--languages=en,fr",
        "--vocabulary-size=9000",
        "-o",
        "part.gguf",
        "--verify",
    )
    part, model = unity_ggml.load("part.gguf"), read_file(Path("part.gguf")).model
    assert part.directions == [("en", "fra")]
    assert len(model.vocabulary.pieces) == 9000
    assert model.vocabulary.pieces == model.target_vocabulary.pieces
    assert [model.vocabulary.pieces[i] for i in model.protocol.never_written] == ["<pad>"]
    pieces = [model.vocabulary.pieces[i] for i in part.tokenize("This is a house.", tgt_lang="fr")]
    assert pieces == [*tokenizer.tokenize(">>fra<< This is a house."), "</s>"]
    assert_close(part.embed("This is a house."), whole.embed("This is a house."), 1e-6)
    assert "name both languages" in refusal("convert", "marian", "--languages=fr", "-o", "x.gguf")


def test_the_other_commands(monkeypatch):
    monkeypatch.setattr(quality, "PASSAGES", quality.PASSAGES[:2])  # Its vocabulary is large.
    save_marian("marian", **NARROW)
    edit_json("marian/config.json", max_length=10)
    cli("convert", "marian", "-o", "marian.gguf")
    Path("text.txt").write_text("\n".join(shared("real/ntrex/eng.txt").read_text().split("\n")[:6]))
    cli("calibrate", "marian.gguf", "--input=text.txt", "-o", "marian.calibration")
    cli("quantize", "q4_0", "marian.gguf", "--calibration=marian.calibration", "--no-measure")
    cli("compare", "marian.gguf", "marian.q4_0.gguf", "--input=text.txt")
    lines = json_lines(cli("translate", "marian.gguf", "--input=text.txt", "--json"))
    assert [each["language"] for each in lines] == ["mg"] * 6
    Path("page.html").write_text('<html lang="en"><p>Good morning.</p></html>')
    cli("translate", "marian.gguf", "--input=page.html", "-o", "out.html")
    assert '<html lang="mg">' in Path("out.html").read_text()
    Path("terms.csv").write_text("en,mg\nmorning,maraina\n")
    assert (
        "maraina" in cli("translate", "marian.gguf", "Good morning.", "--glossary=terms.csv").stdout
    )
    edit_json("marian/tokenizer_config.json", source_lang="fr")
    cli("release", "marian", "-o", "release", "--types=q8_0")
    cli("check", "release")
    assert "pipeline_tag: translation" in Path("release/README.md").read_text()
    assert "--input text.txt --to mg" in Path("release/README.md").read_text()
