"""Paired differences, and which file `compare` chooses."""

import itertools
import json
import random
from html import escape
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import _bootstrap_resample

import unity_ggml
from tests.helpers.sentences import write_test_set
from tests.support import TINY, cli
from unity_ggml.toolkit.comparison import figures
from unity_ggml.toolkit.comparison.report import Comparison
from unity_ggml.toolkit.comparison.results import Estimate, FileResult
from unity_ggml.toolkit.comparison.verdict import Judge
from unity_ggml.toolkit.trimming import languages


def result(name="file", size=1, differences=None, **found):
    found = {key: Estimate(*each) for key, each in found.items()}
    differences = {key: Estimate(*each) for key, each in (differences or {}).items()}
    return FileResult(name, size, 8, 1, 1, found, {}, [], differences)


BASE = result(chrf=(55, 54, 56), wer=(0.1, 0.09, 0.11))


@pytest.mark.parametrize(("key", "metric"), [("chrf", sacrebleu.CHRF), ("bleu", sacrebleu.BLEU)])
def test_a_difference_is_that_of_sacrebleus_paired_resamples(key, metric, monkeypatch):
    rng = random.Random(0)

    def spoiled(lines, rate):
        return [" ".join(w[::-1] if rng.random() < rate else w for w in x.split()) for x in lines]

    words = ["".join(each) for each in itertools.permutations("abcde", 4)]
    references = [" ".join(rng.choices(words, k=rng.randint(5, 20))) for _ in range(40)]
    base = spoiled(references, 0.3)
    other = spoiled(base, 0.02)
    monkeypatch.setenv("SACREBLEU_SEED", "0")  # It then draws the inputs that we do.

    def resampled(outputs):
        counts = metric()._extract_corpus_statistics(outputs, [references])
        return np.array([each.score for each in _bootstrap_resample(counts, metric())[1]])

    scores = [metric().corpus_score(each, [references]).score for each in (other, base)]
    interval = np.percentile(resampled(other) - resampled(base), [2.5, 97.5])
    ours, own = (figures.text_scores(each, references, "eng")[key] for each in (other, base))
    found, alone = figures.estimate(ours - own), figures.estimate(ours)
    assert found == pytest.approx([scores[0] - scores[1], *interval], abs=1e-4)  # Theirs is f32.
    assert found.high - found.low < (alone.high - alone.low) / 2


@pytest.mark.parametrize(
    ("key", "interval", "verdict"),
    [
        ("chrf", (-0.4, 0.1), "no loss"),
        ("chrf", (0.2, 0.9), "no loss"),
        ("chrf", (-0.4, -0.1), "small loss"),
        ("chrf", (-0.9, -0.1), "loss"),
        ("chrf", (-3, 3), "undecided"),
        ("wer", (-0.03, 0.005), "no loss"),
        ("wer", (0.001, 0.005), "small loss"),
        ("wer", (0.001, 0.03), "loss"),
        ("wer", (-0.005, 0.03), "undecided"),
    ],
)
def test_a_wide_interval_is_no_pass(key, interval, verdict):
    judge = Judge.of(BASE, 500, 10_000, transcribes=key == "wer")
    assert judge.verdict(result(differences={key: (np.mean(interval), *interval)})) == verdict


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        ({"kl": (0.005, 0.004, 0.006)}, "close"),
        ({"kl": (0.009, 0.007, 0.011)}, "undecided"),
        ({"kl": (0.02, 0.015, 0.025)}, "differs"),
        ({"kl": (0, 0, 0), "coverage": (1, 1, 1)}, "close"),
        ({"kl": (0, 0, 0), "coverage": (0.999, 0.997, 1)}, "undecided"),
        ({"kl": (0, 0, 0), "coverage": (0.95, 0.94, 0.96)}, "differs"),
    ],
)
def test_without_references_only_change_is_judged(found, verdict):
    judge = Judge.of(result(), 500, 10_000, transcribes=False)
    assert judge.verdict(result(**found)) == verdict
    assert "no loss" not in judge.basis() + judge.conclusion("file")


@pytest.mark.parametrize(
    ("base", "inputs", "tokens", "choice", "ending"),
    [
        (BASE, 500, 10_000, "b", "The smallest file that shows no loss is b."),
        (BASE, 5, 10_000, None, "these have 5 and 10,000."),
        (BASE, 500, 900, None, "these have 500 and 900."),
        (result(chrf=(15, 14, 16)), 500, 10_000, None, "check their order and language."),
    ],
)
def test_the_choice_needs_inputs_that_could_have_shown_a_loss(base, inputs, tokens, choice, ending):
    same, worse = {"chrf": (0, 0, 0)}, {"chrf": (-2, -3, -1)}
    files = [result("a", 3, same), result("b", 2, same), result("c", 1, worse)]
    judge = Judge.of(base, inputs, tokens, transcribes=False)
    comparison = Comparison(base, files, inputs, tokens, True, None, judge)
    assert comparison.to_json()["choice"] == choice
    assert comparison.conclusion[-1].endswith(ending)


def test_the_table_the_json_and_the_page_agree(tiny_file, monkeypatch):
    monkeypatch.setattr(languages, "_MAX_LISTED_WORDS", 3000)
    unity_ggml.convert_model(TINY, "<good>.gguf", type="q8_0", parts="text")
    unity_ggml.convert_model(TINY, "trimmed.gguf", type="q8_0", parts="text", languages="eng,deu")
    files = tiny_file(), "<good>.gguf", "trimmed.gguf"
    arguments = "compare", *files, *write_test_set()
    printed = cli(*arguments, "--html=page.html").stdout
    found = json.loads(cli(*arguments, "--json").stdout)
    page = Path("page.html").read_text(encoding="utf-8")

    assert found["files"][0]["verdict"] == "no loss"
    passing = [each for each in found["files"] if each["verdict"] == "no loss"]
    assert found["choice"] == min(passing, key=lambda each: each["bytes"])["path"]
    conclusion = f"The smallest file that shows no loss is {found['choice']}."
    assert printed.splitlines()[-1] == conclusion
    assert escape(conclusion) in page and "<good>" not in page
    for each, row in zip(found["files"], printed.splitlines()[-4:-2], strict=True):
        difference = each["differences"]["chrf"]["value"]
        assert difference == pytest.approx(each["chrf"] - found["base"]["chrf"])
        assert row.split()[:2] == [each["path"], f"{difference:+.2f}"]
        assert row.endswith(each["verdict"])
        assert f"<td>{escape(each['path'])}</td><td>{difference:+.2f}" in page


def test_repeats_of_a_line_are_no_evidence(tiny_file):
    texts = ["Three blue birds sing."] * 40
    found = unity_ggml.compare_models(tiny_file(), tiny_file(), texts=texts, beam_size=1)
    assert found.verdicts == ["undecided"]
    assert "these have 1 and" in found.conclusion[-1]
