"""With no flags, a model gives what transformers' `generate` gives with no arguments."""

import copy
import json
import random
from pathlib import Path

import pytest
import torch
import transformers

import unity_ggml
from tests.helpers.bart_models import save_random_model
from tests.helpers.mpt_models import save_mpt
from tests.helpers.onednn import on_onednn
from tests.helpers.t5_models import save_t5
from tests.helpers.transformers_models import new_tokenizer, random_model, save
from tests.support import TEXT_SAMPLES, cli, installed, json_lines, read_json, refusal, run, shared

TEXTS = [sample["text"] for sample in TEXT_SAMPLES[:4]]
GREEDY = {"num_beams": 1, "no_repeat_ngram_size": 2, "max_length": 12}
SUMMARY = {"num_beams": 4, "length_penalty": 2.0, "min_length": 9, "max_length": 20}


def configure(model, folder, **settings):
    model.generation_config.update(**settings)
    model.save_pretrained(folder)
    return unity_ggml.load(unity_ggml.convert_model(folder, "x.gguf"))


def save_bart(**settings):
    """Its EOS is likely enough that hypotheses end at many different lengths."""
    expected, _ = save_random_model("bart", noise=0.15)
    expected.final_logits_bias[0, 2] = 4.5
    return expected, configure(expected, "bart", **settings)


def generated(expected, source, **arguments):
    return expected.generate(torch.tensor([source]), **arguments)[0].tolist()


def random_settings(rng):
    settings = {
        "num_beams": rng.choice([1, 2, 3, 5]),
        "no_repeat_ngram_size": rng.choice([0, 1, 2, 3]),
        "forced_eos_token_id": rng.choice([2, None]),
        rng.choice(["max_length", "max_new_tokens"]): rng.randrange(10, 22),
        rng.choice(["min_length", "min_new_tokens"]): rng.randrange(8),
    }
    if settings["num_beams"] > 1:
        settings["early_stopping"] = rng.choice([False, True, "never"])
        settings["length_penalty"] = rng.choice([-0.5, 0.0, 0.8, 1.0, 2.0])
    return settings


def test_random_settings_on_bart():
    rng, reasons = random.Random(0), []
    expected, _ = save_bart()
    plain = expected.generation_config
    for _ in range(24):
        settings = random_settings(rng) | {"forced_bos_token_id": rng.choice([0, None])}
        expected.generation_config = copy.deepcopy(plain)
        model = configure(expected, "bart", **settings)
        for text, found in zip(TEXTS, model.translate(TEXTS), strict=True):
            assert found.tokens == generated(expected, model.tokenize(text)), settings
            reasons.append(found.stop_reason)
    assert min(reasons.count("eos"), reasons.count("length")) > 15


def test_scores_are_transformers():
    expected, model = save_bart(**SUMMARY)
    theirs = expected.generate(
        torch.tensor([model.tokenize(TEXTS[0])]),
        num_return_sequences=4,
        output_scores=True,
        return_dict_in_generate=True,
    )
    scores = [each.score for each in model.translate(TEXTS[0], n_best=4).hypotheses]
    assert scores == pytest.approx(theirs.sequences_scores.tolist(), abs=1e-4)


@pytest.mark.parametrize("settings", [GREEDY, SUMMARY])
def test_nllb_takes_its_target_language_from_the_forced_token(settings):
    expected, tokenizer = random_model("M2M100ForConditionalGeneration"), new_tokenizer(True)
    tokenizer.save_pretrained("nllb")
    german = tokenizer.convert_tokens_to_ids("deu_Latn")
    model = configure(expected, "nllb", forced_bos_token_id=german, **settings)
    (found,) = json_lines(cli("translate", "x.gguf", TEXTS[0], "--json"))
    assert found["tokens"] == generated(expected, tokenizer(TEXTS[0]).input_ids)
    assert model.translate(TEXTS[0], tgt_lang="fra").language == "fra_Latn"


@pytest.mark.parametrize(
    "settings", [GREEDY | {"max_new_tokens": None}, {"num_beams": 3, "max_new_tokens": 9}]
)
def test_seamless_counts_its_language_as_given(settings):
    expected, tokenizer = random_model("SeamlessM4Tv2ForTextToText"), new_tokenizer(False)
    tokenizer.save_pretrained("seamless")
    expected.generation_config.text_decoder_lang_to_code_id = {"fra": 422}
    expected.generation_config._from_model_config = False
    model = configure(expected, "seamless", **settings)
    found = model.translate(TEXTS[0], tgt_lang="fra")
    assert found.tokens == generated(expected, model.tokenize(TEXTS[0]), tgt_lang="fra")


def test_a_limit_alone_keeps_the_runtimes_search():
    new_tokenizer(True).save_pretrained("nllb")
    model = configure(random_model("M2M100ForConditionalGeneration"), "nllb", max_length=12)
    found = model.translate(TEXTS[0], tgt_lang="fra")
    same = model.translate(TEXTS[0], tgt_lang="fra", model_defaults=False, max_length=10)
    assert (len(found.tokens), found.tokens, found.score) == (12, same.tokens, same.score)


@pytest.mark.parametrize(
    "start", [{"forced_bos_token_id": 0}, {"force_bos_token_to_be_generated": True}]
)
def test_settings_in_an_old_config(start):
    expected, _ = save_bart(**SUMMARY)
    config = read_json(Path("bart/config.json")) | SUMMARY | start
    Path("bart/config.json").write_text(json.dumps(config))
    Path("bart/generation_config.json").unlink()
    model = unity_ggml.load(unity_ggml.convert_model("bart"))
    assert model.translate(TEXTS[0]).tokens == generated(expected, model.tokenize(TEXTS[0]))


def test_a_sentence_is_cut_to_fit_the_models_limit():
    new_tokenizer(True).save_pretrained("nllb")
    expected = random_model("M2M100ForConditionalGeneration", max_position_embeddings=1024)
    model, text = configure(expected, "nllb", max_length=200), "three cats and " * 25
    assert 150 < len(model.tokenize(text)) < 256
    assert len(model.translate(text, tgt_lang="fra").segments) == 2
    assert len(model.translate(text, tgt_lang="fra", model_defaults=False).segments) == 1


def test_flags_override_and_the_other_settings_yield():
    expected, model = save_bart(**SUMMARY)
    source = model.tokenize(TEXTS[0])

    def tokens(*flags):
        return json_lines(cli("translate", "x.gguf", TEXTS[0], "--json", *flags))[0]["tokens"]

    assert tokens("--beam-size=1") == generated(expected, source, num_beams=1) != tokens()
    assert tokens("--max-length=4") == generated(expected, source, max_length=6, min_length=5)
    assert len(tokens("--min-length=22", "--no-repeat-ngram=1", "--soft-max-b=0")) == 24
    assert len(model.translate(TEXTS[0], n_best=5).hypotheses) == 5
    Path("bart/generation_config.json").write_text(json.dumps({"forced_bos_token_id": 0}))
    plain = unity_ggml.load(unity_ggml.convert_model("bart")).translate(
        TEXTS[0], beam_size=5, search_rule="fairseq2"
    )
    assert tokens("--no-model-defaults") == plain.tokens


def test_they_are_shown_kept_and_used_by_the_console():
    _, model = save_bart(**SUMMARY)
    cli("quantize", "f16", "x.gguf")
    assert unity_ggml.inspect_model("x.f16.gguf")["generation"] == model.generation_config
    assert ["beam_size", "4"] in map(str.split, cli("inspect", "x.gguf").stdout.splitlines())

    def console(*flags, text=TEXTS[0]):
        command = installed("unity"), "-m", "x.gguf", "--text", *flags
        return run(*command, input=text, encoding="utf-8").stdout

    assert console() == f"Translation: {model.translate(TEXTS[0])}\n"
    assert console("-b", "1") == f"Translation: {model.translate(TEXTS[0], beam_size=1)}\n"
    long = TEXTS[0] * 30
    assert (
        console("--truncate", text=long) == f"Translation: {model.translate(long, truncate=True)}\n"
    )


def test_text_over_the_limit_is_refused_or_truncated():
    expected, model = save_bart(**GREEDY)
    long = " ".join(TEXTS * 5)
    assert "--truncate" in refusal("translate", "x.gguf", long)
    (found,) = json_lines(result := cli("translate", "x.gguf", long, "--truncate", "--json"))
    tokenizer = transformers.AutoTokenizer.from_pretrained("bart")
    assert found["tokens"] == generated(
        expected, tokenizer(long, truncation=True, max_length=80).input_ids
    )
    assert f"only the first 80 of {len(model.tokenize(long))} tokens" in result.stderr


def test_what_the_runtime_lacks_is_reported():
    save_bart(repetition_penalty=1.3, begin_suppress_tokens=[7], do_sample=True, use_cache=False)
    (warning,) = cli("convert", "bart").stderr.splitlines()
    assert warning.endswith(
        "does not follow begin_suppress_tokens = [7], do_sample = True, repetition_penalty = 1.3"
    )
    odd = {"num_beams": "four", "length_penalty": 20}
    odd |= {"max_length": 12.0, "min_length": -1}
    Path("bart/generation_config.json").write_text(json.dumps(odd))
    warnings = cli("convert", "bart").stderr
    for setting in "num_beams = 'four'", "length_penalty = 20":
        assert f"does not follow {setting}" in warnings
    assert len(unity_ggml.load("bart.gguf").translate(TEXTS[0], min_length=11).tokens) == 12


def test_another_start_of_the_target_is_refused():
    save(random_model("M2M100ForConditionalGeneration"), "nllb")
    Path("nllb/generation_config.json").write_text(json.dumps({"decoder_start_token_id": 422}))
    assert "decoder_start_token_id must be eos_token_id" in refusal("convert", "nllb")


def test_t5_starts_a_target_as_its_generation_config_says():
    expected, tokenizer = save_t5("t5", task_specific_params=None)
    native = configure(expected, "t5", decoder_start_token_id=7, **GREEDY)
    tokens = native.translate(TEXTS[0], raw=True).tokens
    assert tokens == generated(expected, tokenizer(TEXTS[0]).input_ids)
    assert tokens[0] == 7


def test_verify_compares_them():
    save_bart(**SUMMARY)
    assert unity_ggml.verify_model("x.gguf", "bart").ok
    settings = read_json(path := Path("bart/generation_config.json"))
    path.write_text(json.dumps(settings | {"num_beams": 2}))
    assert "beam_size is 4, but the source has 2" in refusal("verify", "x.gguf", "--source=bart")


@pytest.mark.parametrize(
    "settings",
    [
        GREEDY,
        {"repetition_penalty": 1.5, "max_new_tokens": 70},
        {"do_sample": True, "top_k": 1, "temperature": 3.0, "max_new_tokens": 9},
    ],
)
def test_a_language_model(settings):
    expected, tokenizer = save_mpt("mpt")
    model = configure(expected, "mpt", **settings)
    result = cli("generate", "x.gguf", "Three", "--json")
    assert json.loads(result.stdout)["tokens"] == generated(expected, tokenizer.encode("Three").ids)
    assert cli("generate", "x.gguf", "Three").stderr == ""
    assert len(model.generate("Three", max_tokens=80, ignore_eos=True).step_scores) == 80
    assert "cannot hold the generation config" in refusal("convert", "mpt", "-o", "x.bin")


@pytest.mark.real_weights
def test_the_published_summarizer():
    name = "facebook/bart-large-cnn"
    lines, documents = (
        shared(f"real/ntrex/{file}.txt").read_text(encoding="utf-8").splitlines()
        for file in ("eng", "document_ids")
    )
    articles = [
        " ".join(line for line, own in zip(lines, documents, strict=True) if own == document)
        for document in list(dict.fromkeys(documents))[:5]
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    expected = on_onednn(transformers.BartForConditionalGeneration.from_pretrained(name))
    try:
        cli("convert", name)
        summaries = cli("translate", "bart-large-cnn.gguf", *articles).stdout.splitlines()
    finally:
        Path("bart-large-cnn.gguf").unlink(missing_ok=True)
    for article, summary in zip(articles, summaries, strict=True):
        tokens = generated(expected, tokenizer(article).input_ids)
        assert summary == tokenizer.decode(tokens, skip_special_tokens=True)
