"""Tokenizing and search against the results of fairseq2."""

import pytest

import unity_ggml
from tests.helpers.translation_goldens import assert_same, check_beams, translate
from tests.support import GOLDENS, SPEECH_SAMPLES, TEXT_SAMPLES, read_json, shared

SAMPLES = {sample["id"]: sample for sample in TEXT_SAMPLES + SPEECH_SAMPLES}
UNITY_FILES = ["unity.ggml", "unity.gguf", "meta"]


@pytest.fixture(scope="module", params=[*UNITY_FILES, "nllb.ggml", "nllb.gguf"])
def any_file(request, tiny_file, tmp_path_factory):
    family, _, suffix = request.param.partition(".")
    if family == "meta":
        return unity_ggml.load(shared("reference/unity_tiny/unity_tiny.f32.ggml"))
    if family == "unity":
        return unity_ggml.load(tiny_file("f32", suffix))
    out = tmp_path_factory.mktemp("nllb") / request.param
    return unity_ggml.load(unity_ggml.convert_model(shared("reference/nllb_tiny"), out))


def test_tokenizer(any_file):
    cases = read_json(GOLDENS / "tokenizer.json")["cases"]
    assert len(cases) == 28
    for case in cases:
        assert any_file.tokenize(case["text"], "eng") == case["tokens"], case["text"]
        assert any_file.detokenize(case["tokens"]) == case["decoded"]


def test_text(any_file):
    check_beams(any_file, TEXT_SAMPLES)


@pytest.mark.parametrize("any_file", UNITY_FILES, indirect=True)
def test_speech(any_file):
    check_beams(any_file, SPEECH_SAMPLES)
    for sample in SPEECH_SAMPLES:
        found = translate(any_file, sample, tgt_lang=None, raw=True)
        assert_same(found.hypotheses, [sample["transcription"]])
        assert found.language == sample["src_lang"]
        assert found.language_scores == pytest.approx(sample["lid"], abs=1e-4)


def test_search_options(any_file):
    for case in read_json(GOLDENS / "beam_options.json"):
        options = dict(case["options"])
        if limit := options.pop("max_gen_len", None):
            options |= {"max_length": limit[1]}
        options["min_length"] = options.pop("min_gen_len", None)
        found = translate(
            any_file, SAMPLES[case["sample"]], beam_size=3, n_best=3, raw=True, **options
        )
        assert_same(found.hypotheses, case["hypotheses"])


def test_the_guards_change_no_sample_with_a_reference(model):
    for sample in SAMPLES.values():
        if sample["reference"]:
            found = translate(model, sample)
            assert_same(found.hypotheses, sample["beam"]["5"][:1])
            assert (found.stop_reason, found.warnings) == ("eos", [])


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
def test_q8_0_gives_the_f32_text(suffix, tiny_file):
    model = unity_ggml.load(tiny_file("q8_0", suffix))
    samples = [sample for sample in SAMPLES.values() if sample["reference"]]
    same = sum(translate(model, sample) == sample["beam"]["5"][0]["text"] for sample in samples)
    print(f"{same} of {len(samples)}")
    assert same >= 0.95 * len(samples)
