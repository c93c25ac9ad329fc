"""SMaLL-100 against transformers' M2M-100, with the target's language first in the source."""

from pathlib import Path

import unity_ggml
from tests.helpers.translation_models import NARROW, assert_same_search, edit_json, save_small100
from tests.support import assert_close, cli, refusal

TEXT = "The children are reading three books in the garden."


def converted():
    return unity_ggml.load(unity_ggml.convert_model("small100", "small100.gguf").path, threads=1)


def test_values():
    theirs, tokenizer = save_small100("small100")
    ours = converted()
    for code in "de", "zh":
        tokenizer.src_lang = code  # M2M-100's tokenizer then frames a text as SMaLL-100's does.
        found = assert_same_search(ours, theirs, tokenizer(TEXT).input_ids, TEXT, tgt_lang=code)
        assert (found.source_language, found.language) == (None, code)
    tokenizer.src_lang = "en"
    states = theirs.model.encoder(**tokenizer(TEXT, return_tensors="pt")).last_hidden_state[0]
    assert_close(ours.embed(TEXT), states.mean(0).detach().numpy(), 1e-4)

    cli("verify", "small100.gguf", "--source=small100")
    for name in "q8_0", "q4_k_m":
        cli("quantize", name, "small100.gguf", "--no-measure")
        cli("verify", f"small100.{name}.gguf", "--source=small100")


def test_it_is_never_taken_for_its_neighbour():
    save_small100("small100", **NARROW)
    expected = converted().tokenize(TEXT, "en", "de")
    assert "needs --to" in cli("translate", "small100.gguf", TEXT, status=2).stderr
    cli("convert", "small100", "--languages=en,de", "-o", "part.gguf", "--verify")
    assert unity_ggml.load("part.gguf").directions == [(None, "de"), (None, "en")]

    Path("small100/tokenization_small100.py").unlink()
    assert (
        "source is 'to text 2'"
        in cli("verify", "small100.gguf", "--source=small100", status=1).stdout
    )
    config = "small100/tokenizer_config.json"
    edit_json(config, tokenizer_class="SMALL100Tokenizer")
    assert converted().tokenize(TEXT, "en", "de") == expected
    edit_json(config, auto_map={"AutoTokenizer": ["tokenization_mine.MyTokenizer", None]})
    assert "its tokenizer is a MyTokenizer" in refusal("convert", "small100", "--force")


def test_a_folder_that_could_be_either_must_say_which():
    _, tokenizer = save_small100("small100", encoder_layers=12, decoder_layers=3, **NARROW)
    Path("small100/tokenization_small100.py").unlink()
    assert 'set "tokenizer_class"' in refusal("convert", "small100")
    edit_json("small100/tokenizer_config.json", tokenizer_class="M2M100Tokenizer")
    assert 'set "tokenizer_class"' in refusal("convert", "small100")
    for name, first in ("SMALL100Tokenizer", "de"), ("M2M100Tokenizer", "fr"):
        edit_json("small100/config.json", tokenizer_class=name)
        assert converted().tokenize(TEXT, "fr", "de")[0] == tokenizer.get_lang_id(first)
