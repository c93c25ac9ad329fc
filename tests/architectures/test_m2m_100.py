"""M2M-100 against transformers, on a seeded random model."""

import json
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.t5_models import TEXTS, as_transformers, generate, save_m2m
from tests.support import ODD_TEXTS, cli, read_json, refusal


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
def test_matches_transformers(suffix):
    expected_model, tokenizer = save_m2m("m2m")
    cli("convert", "m2m", "-o", f"m2m.{suffix}", "--verify")
    native = unity_ggml.load(f"m2m.{suffix}")
    assert native.languages == list(tokenizer.lang_code_to_id)
    tokenizer.src_lang, target = "de", {"forced_bos_token_id": tokenizer.get_lang_id("fr")}
    for beam_size in 1, 4:
        found = native.translate(
            TEXTS, src_lang="deu", tgt_lang="French", **as_transformers(beam_size, 20)
        )
        expected = [
            generate(expected_model, tokenizer, each, beam_size, 21, **target) for each in TEXTS
        ]
        assert [each.tokens for each in found] == expected


def test_tokenizer():
    _, tokenizer = save_m2m("m2m")
    native = unity_ggml.load(unity_ggml.convert_model("m2m"))
    # Two of these need a piece that has no token, on the way or at the end. One has only a token.
    for text in *TEXTS, *ODD_TEXTS, "the other", "th", "a ☃ b":
        if "__" not in text:
            ids = tokenizer.encode(text)
            assert native.tokenize(text) == ids, text
            decoded = tokenizer.decode(ids[1:], skip_special_tokens=True)
            assert native.detokenize(ids).split() == decoded.split()
    assert tokenizer.unk_token_id in native.tokenize("th")
    assert tokenizer.unk_token_id not in native.tokenize("the ☃")


def test_the_published_folder_names_no_class_and_lists_no_ids():
    _, tokenizer = save_m2m("m2m")
    Path("m2m/added_tokens.json").unlink(missing_ok=True)
    Path("m2m/tokenizer_config.json").write_text('{"src_lang": null, "tgt_lang": null}')
    languages = {"additional_special_tokens": list(tokenizer.lang_token_to_id)}
    Path("m2m/special_tokens_map.json").write_text(json.dumps(languages))
    native = unity_ggml.load(unity_ggml.convert_model("m2m"))
    assert native.tokenize(TEXTS[0]) == tokenizer.encode(TEXTS[0])


def test_added_tokens():
    _, tokenizer = save_m2m("m2m")
    path, next_id = Path("m2m/tokenizer_config.json"), tokenizer.get_lang_id("zu") + 1
    config = read_json(path)
    config["added_tokens_decoder"][next_id] = {"content": "__eo__", "special": True}
    path.write_text(json.dumps(config))
    assert unity_ggml.load(unity_ggml.convert_model("m2m")).tokenize("", "Esperanto")[0] == next_id
    config["added_tokens_decoder"][next_id] = {"content": "COVID"}
    path.write_text(json.dumps(config))
    assert "the added token 'COVID'" in refusal("convert", "m2m")
