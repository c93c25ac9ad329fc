"""The published t5-small and flan-t5-small, against transformers."""

import pytest
import sacrebleu
import transformers

import unity_ggml
from tests.helpers.onednn import on_onednn
from tests.helpers.t5_models import as_transformers
from tests.support import cli, shared

pytestmark = pytest.mark.real_weights

T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
QUESTIONS = [
    "Summarize: {}",
    "{}\n\nIs this good or bad news?",
    "Translate to French: {}",
    "Write a headline for this sentence.\n{}",
    "Q: Who or what is this about? {} A:",
]


def news(language):
    return shared(f"real/ntrex/{language}.txt").read_text(encoding="utf-8").splitlines()


def generate_all(name, texts, beam_size, length):
    model = on_onednn(transformers.T5ForConditionalGeneration.from_pretrained(name))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    order, outputs = sorted(range(len(texts)), key=lambda i: len(texts[i])), {}
    for start in range(0, len(texts), 16):
        batch = order[start : start + 16]
        inputs = tokenizer([texts[i] for i in batch], padding=True, return_tensors="pt")
        rows = model.generate(**inputs, num_beams=beam_size, max_new_tokens=length).tolist()
        for index, row in zip(batch, rows, strict=True):
            outputs[index] = row[: row.index(1) + 1] if 1 in row else row
    return [outputs[index] for index in range(len(texts))]


def count_equal(found, expected):
    count = sum(each.tokens == tokens for each, tokens in zip(found, expected, strict=True))
    print(f"{count} of {len(expected)} have transformers' tokens")
    return count


@pytest.mark.parametrize("beam_size", [1, 4])
def test_t5_small_gives_transformers_tokens(beam_size):
    lines, model = news("eng"), unity_ggml.load(unity_ggml.convert_model(T5))
    found = model.translate(lines, tgt_lang="deu", **as_transformers(beam_size, 200))
    prompts = [f"translate English to German: {line}" for line in lines]
    assert count_equal(found, generate_all(T5, prompts, beam_size, 200)) >= 0.99 * len(lines)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_flan_t5_small_gives_transformers_tokens(beam_size):
    prompts = [question.format(line) for question in QUESTIONS for line in news("eng")[::60][:10]]
    found = unity_ggml.load(unity_ggml.convert_model(FLAN)).translate(
        prompts, **as_transformers(beam_size, 60)
    )
    assert count_equal(found, generate_all(FLAN, prompts, beam_size, 60)) == 50


@pytest.mark.parametrize("name", [T5, FLAN])
@pytest.mark.parametrize(
    ("type", "kernels"), [("f16", "ggml"), ("q4_1", "ggml"), ("q8_0", ""), ("q4_k_m", "")]
)
def test_verify(name, type, kernels, monkeypatch):
    monkeypatch.setenv("UNITY_KERNELS", kernels)
    cli("convert", name, "--type", type, "--verify")


def test_trimming_keeps_the_translations():
    def chrf(**options):
        model = unity_ggml.load(unity_ggml.convert_model(T5, "x.gguf", **options))
        outputs = model.translate(news("eng"), tgt_lang="deu", beam_size=1)
        return sacrebleu.corpus_chrf(outputs, [news("deu")]).score

    assert chrf(languages="eng,deu", verify=True) >= chrf() - 0.3
