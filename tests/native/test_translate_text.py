"""Text: nothing is dropped, languages go by any name, and files come as people save them."""

import json
import pickle
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import unity_ggml
from tests.helpers.sentences import unlike_sentences
from tests.support import (
    TEXT_SAMPLES,
    TINY,
    TINY_CHECKPOINT,
    cli,
    installed,
    json_lines,
    read_json,
    refusal,
)
from unity_ggml import NativeError
from unity_ggml.converter.hub.cards import built_in_cards

ENGLISH = [s["text"] for s in TEXT_SAMPLES if s["src_lang"] == "eng" and s["reference"]]
BIRDS, OISEAUX = "Three blue birds sing.", "Trois oiseaux bleus chantent."


def sources(model, text):
    return [
        segment.source for segment in model.translate(text, tgt_lang="fra", max_length=1).segments
    ]


def test_a_line_of_twenty_sentences_returns_all(model):
    sentences = (ENGLISH * 4)[:20]
    expected = " ".join(model.translate(sentences, tgt_lang="deu"))
    assert model.translate(" ".join(sentences), tgt_lang="deu") == expected
    assert expected.count(".") == 20
    assert model.translate(f"{BIRDS}\n\n{BIRDS}", tgt_lang="fra") == f"{OISEAUX}\n\n{OISEAUX}"


@pytest.mark.parametrize(
    "text", ["a" * 50000, "red cats, blue birds and " * 300], ids=["word", "words"]
)
def test_a_sentence_too_long_for_the_model_is_split_whole(text, model):
    parts = sources(model, text)
    assert len(parts) > 1
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")
    with pytest.raises(NativeError, match="at most 1024"):
        model.translate(text, tgt_lang="fra", raw=True)


def test_lines_without_letters_pass_through(model):
    found = model.translate(["", " \t", "12,5 % — 🐈", "1.   2.\t3"], tgt_lang="fra")
    assert found == ["", "", "12,5 % — 🐈", "1.   2.\t3"]
    assert {each.stop_reason for each in found} == {"no_input"}


def test_typography_and_unknown_characters(model):
    plain, fancy = model.translate(
        ['L\'éléphant - "rêve".', "L’élé\u00adphant — “rêve”."], tgt_lang="eng"
    )
    assert (fancy.step_scores, fancy.warnings) == (
        pytest.approx(plain.step_scores, abs=1e-4),
        plain.warnings,
    )
    assert model.translate("Red ŋ cats.", tgt_lang="fra").warnings[0].endswith("characters: ŋ")
    assert not model.translate("Red ŋ cats.", tgt_lang="fra", raw=True).warnings


def test_a_prefix_and_word_confidences(model):
    found = model.translate(BIRDS, tgt_lang="fra", prefix="Quatre")
    words = found.hypotheses[0].words
    assert found.startswith("Quatre oiseaux")
    assert model.translate(f"... {BIRDS}", tgt_lang="fra", prefix="Quatre") == f"... {found}"
    assert [word.text for word in words] == found.split()
    assert words[0].confidence < 0.5 < 0.9 < words[-1].confidence


def test_an_option_of_the_wrong_type(model):
    for options in {"tgt_lang": 422}, {"raw": "no"}, {"beam_size": 1.5}:
        with pytest.raises(TypeError):
            model.translate(BIRDS, **options)


def test_batches_equal_one_at_a_time(model):
    texts = [sample["text"] for sample in TEXT_SAMPLES]
    batched = model.translate(texts, tgt_lang="spa", raw=True, batch_size=7)
    for text, found in zip(texts, batched, strict=True):
        alone = model.translate(text, tgt_lang="spa", raw=True)
        assert found.tokens == alone.tokens
        assert found.step_scores == pytest.approx(alone.step_scores, abs=1e-4)


def test_eight_threads_equal_one(tiny_file):
    model = unity_ggml.load(tiny_file("q8_0", "gguf"))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: model.translate(ENGLISH, tgt_lang="spa"), range(8)))
    expected = [each.to_json() for each in model.translate(ENGLISH, tgt_lang="spa")]
    assert all([each.to_json() for each in results] == expected for results in found)
    assert pickle.loads(pickle.dumps(found[0][0])).to_json() == expected[0]


@pytest.fixture(scope="module")
def many_languages(tmp_path_factory):
    """The tiny model with the languages of each published family."""
    folder, models = tmp_path_factory.mktemp("languages"), []
    state = torch.load(TINY_CHECKPOINT)["model"]
    table = state["final_proj.weight"].repeat(2, 1)[:626].clone()
    torch.save(
        state | {k: table for k, t in state.items() if t.shape == (428, 128)}, folder / "m.pt"
    )
    for name in "seamlessM4T_medium", "nllb-200_dense_1b":
        published, card = built_in_cards()[name], read_json(TINY / "card.json")
        card["model_config"]["mt_model_config"]["vocab_info"]["size"] = 626
        card |= {"langs": published.langs, "default_lang": published.default_lang}
        (folder / "card.json").write_text(json.dumps(card))
        out = folder / f"{name}.gguf"
        unity_ggml.convert_model(folder / "m.pt", out, tokenizer=TINY / "tokenizer.model")
        models.append(unity_ggml.load(out))
    return models


@pytest.mark.parametrize(
    ("names", "codes"),
    [
        ("eng eng_Latn en __eng__ English ENG_LATN __eng_latn__ en-US", "eng eng_Latn"),
        ("cmn zho_Hans zh Chinese ZH-cn", "cmn zho_Hans"),
        ("cmn_Hant zho_Hant zh-TW traditional-chinese", "cmn_Hant zho_Hant"),
        ("ar Arabic arb", "arb arb_Arab"),
        ("ace ace_Arab", "ace ace_Arab"),
    ],
)
def test_language_names(names, codes, many_languages):
    for model, code in zip(many_languages, codes.split(), strict=True):
        assert {model.translate("", tgt_lang=name).language for name in names.split()} == {code}


def test_every_code_works_in_the_other_family(many_languages):
    for model, other in many_languages, many_languages[::-1]:
        assert [
            model.translate("", tgt_lang=code).language for code in other.languages
        ] == model.languages


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Kashmiri", "could be kas.*kas_Deva"),
        ("Frnch", r"closest are fra\w* \(French"),
        ("qqqqqq", "inspect"),
    ],
)
def test_a_language_that_does_not_fit(name, message, many_languages):
    for model in many_languages:
        with pytest.raises(NativeError, match=message):
            model.translate("Red.", tgt_lang=name)


def test_the_command(tiny_file):
    result = cli("translate", tiny_file(), BIRDS, "", f"{BIRDS}\n{BIRDS}", "--to", "fr")
    assert result.stdout == f"{OISEAUX}\n\n{OISEAUX} {OISEAUX}\n"
    assert "from eng" in result.stderr

    result = cli("translate", tiny_file(), BIRDS, "--from=en", "--to=fr", "--json", "--n-best=2")
    (found,), expected = json_lines(result), TEXT_SAMPLES[0]["beam"]["5"]
    assert (found["text"], found["language"], found["stop_reason"]) == (OISEAUX, "fra", "eos")
    assert found["step_scores"] == pytest.approx(expected[0]["step_scores"], abs=1e-3)
    assert [each["tokens"] for each in found["hypotheses"]] == [
        each["tokens"] for each in expected[:2]
    ]
    assert not result.stderr


@pytest.mark.parametrize(
    ("options", "reason", "length"),
    [
        (["--max-length=4"], "length", 6),
        (["--early-stop-window=3", "--beam-size=1"], "repetition", 5),
    ],
)
def test_a_cut_result_warns(options, reason, length, tiny_file):
    result = cli("translate", tiny_file(), BIRDS, "--to=fra", "--json", *options)
    (found,) = json_lines(result)
    assert (found["stop_reason"], len(found["tokens"])) == (reason, length)
    assert "Warning: TEXT 1: the output was" in result.stderr


@pytest.mark.parametrize(
    "form",
    ["{0}\n\n42\n{0}\n", "{0}\r\n\r\n42\r\n{0}\r\n", "\ufeff{0}\n\n42\n{0}", "{0}\r \r42\r{0}\r"],
)
def test_files_as_people_save_them(form, tiny_file):
    Path("in.txt").write_bytes(form.format(BIRDS).encode())
    for name in "in.txt", "-":
        result = cli(
            "translate", tiny_file(), "--input", name, "--to=fra", stdin=Path("in.txt").read_bytes()
        )
        assert result.stdout == f"{OISEAUX}\n\n42\n{OISEAUX}\n"


def test_a_bad_line_is_named_and_those_before_it_are_kept(tiny_file):
    command = "translate", tiny_file(), "--to=fra", "--input=-"
    for line, options, message in [
        ("Kühe".encode("latin-1"), [], "line 2: this is not UTF-8"),
        (b"a" * 1_000_001, [], "line 2: a line may have at most"),
        (b"a " * 2000, ["--raw"], "line 2: a text has 2002 tokens"),
    ]:
        result = cli(*command, *options, stdin=f"{BIRDS}\n".encode() + line, status=1)
        assert result.stdout == f"{OISEAUX}\n"
        assert message in result.stderr


def test_wrong_arguments(tiny_file):
    cli("translate", tiny_file(), BIRDS, status=2)
    cli("translate", tiny_file(), "--to=fra", status=2)
    command = "translate", tiny_file(), BIRDS
    assert "closest are" in refusal(*command, "--to=ita")
    assert "min_length must be" in refusal(*command, "--to=fra", "--min-length=9", "--max-length=3")
    assert "len_penalty must be" in refusal(*command, "--to=fra", "--len-penalty=nan")
    assert "not UTF-8" in refusal(*command, "\udcff", "--to=fra")
    cli("convert", TINY, "--parts=speech,text_decoder", "-o", "x.gguf")
    assert "no complete text_encoder" in refusal("translate", "x.gguf", BIRDS, "--to=fra")


def test_ctrl_c_stops_a_long_translation(tiny_file):
    # Hours of work in one native call.
    options = "--to=fra", "--min-length=1000", "--beam-size=200", "--batch-size=1"
    text = " ".join(unlike_sentences(3000))
    command = [installed("unity-ggml"), "translate", tiny_file(), text, *options]

    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=allow_interrupts) as process:
        try:
            assert b"Translating from" in process.stderr.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read().strip()) == (1, b"Aborted!")
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("method", "value", "message"),
    [
        ("translate", None, "`texts` must be a str, not NoneType"),
        ("translate", b"Hello.", "`texts` must be a str, not bytes; decode it first"),
        ("translate", ["Hello.", float("nan")], r"`texts\[1\]` must be a str, not float"),
        ("tokenize", b"Hello.", "`source` must be a str"),
        ("translate_audio", None, "`audio` must be a path or an array"),
        ("generate", None, "`prompts` must be a str"),
        ("generate", [b"Hello."], "each of `prompts` must be a text or a list of ids"),
        ("perplexity", b"Hello.", "`source` must be a str or a list of ids"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(method, value, message, model):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(model, method)(value)
