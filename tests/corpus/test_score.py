"""Scores of given translations, against transformers."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import unity_ggml
from tests.helpers import bart_models, w2v_bert_models
from tests.helpers.t5_models import TEXTS, save_m2m, save_madlad, save_t5
from tests.support import TEXT_SAMPLES, cli, refusal, shared

# Of unequal lengths, and enough for several batches.
SOURCES = [*TEXTS, "", " ".join(TEXTS[:2])] * 3
TARGETS = [*TEXTS[::-1], "Nobody knows.", ""] * 3
SENTENCE, TRANSLATION = "Three blue birds sing.", "Trois oiseaux bleus chantent."


@torch.no_grad()
def expected_scores(model, source, prefix, target):
    ids = torch.tensor([prefix + target[:-1]])
    logits = model(input_ids=torch.tensor([source]), decoder_input_ids=ids).logits[0]
    return logits[len(prefix) - 1 :].log_softmax(-1)[range(len(target)), target].numpy()


def assert_scores(found, model, source, prefix, target):
    expected = expected_scores(model, source, prefix, target)
    assert found.tokens == target
    # Both sum in f32, in different orders.
    np.testing.assert_allclose(found.step_scores, expected, atol=1e-3)
    assert found.log_prob == pytest.approx(sum(found.step_scores))
    assert found.mean_log_prob == pytest.approx(found.log_prob / len(target))


@pytest.mark.parametrize(
    ("save", "task"), [(save_t5, "translate English to German: "), (save_madlad, "<2de> ")]
)
def test_t5(save, task):
    expected_model, tokenizer = save("t5")
    found = unity_ggml.load(unity_ggml.convert_model("t5")).score(SOURCES, TARGETS, tgt_lang="de")
    for each, source, target in zip(found, SOURCES, TARGETS, strict=True):
        source_ids = tokenizer.encode((task + source).strip())
        assert_scores(each, expected_model, source_ids, [0], tokenizer.encode(target))


def test_the_language_and_a_prefix_are_left_out():
    expected_model, tokenizer = save_m2m("m2m")
    native = unity_ggml.load(unity_ggml.convert_model("m2m"))
    tokenizer.src_lang = "de"
    for prefix in None, "The old":
        found = native.score(SOURCES, TARGETS, src_lang="de", tgt_lang="fr", prefix=prefix)
        forced = [2, tokenizer.get_lang_id("fr"), *tokenizer.encode(prefix or "")[1:-1]]
        for each, source, target in zip(found, SOURCES, TARGETS, strict=True):
            ids = tokenizer.encode(source), forced, tokenizer.encode(target)[1:]
            assert_scores(each, expected_model, *ids)


def test_bart():
    expected_model, tokenizer = bart_models.save_random_model("bart")
    found = unity_ggml.load(unity_ggml.convert_model("bart")).score(SENTENCE, TRANSLATION)
    source, target = tokenizer.encode(SENTENCE).ids, tokenizer.encode(TRANSLATION).ids
    assert_scores(found, expected_model, [0, *source, 2], [2, 0], [*target, 2])


def test_the_true_translation_scores_best(model):
    targets = [TRANSLATION, "Trois oiseaux rouges chantent.", "Drei blaue Vögel singen.", SENTENCE]
    found = model.score([SENTENCE] * 4, targets, tgt_lang="fra")
    assert found[0].mean_log_prob > max(each.mean_log_prob for each in found[1:])
    searched = model.translate(SENTENCE, tgt_lang="fra")
    assert found[0].step_scores == pytest.approx(searched.step_scores[2:], abs=1e-4)


@pytest.mark.parametrize("type", ["f32", "q8_0"])
def test_a_score_does_not_depend_on_its_batch(type, tiny_file):
    native = unity_ggml.load(tiny_file(type))
    texts = [sample["text"] for sample in TEXT_SAMPLES[:20]]
    together = native.score(texts, texts[::-1], tgt_lang="deu")
    alone = [native.score(*pair, tgt_lang="deu") for pair in zip(texts, texts[::-1], strict=True)]
    assert [each.log_prob for each in together] == pytest.approx(
        [each.log_prob for each in alone], abs=1e-3
    )


def test_bad_arguments(model):
    assert model.score([], [], tgt_lang="fra") == []
    with pytest.raises(unity_ggml.NativeError, match="there are 2 and 1"):
        model.score(["a", "b"], ["a"], tgt_lang="fra")
    with pytest.raises(TypeError, match="unknown option 'beam_size'"):
        model.score("a", "b", tgt_lang="fra", beam_size=2)
    for pair in ("a", "red " * 5000), ("red " * 5000, "a"):
        with pytest.raises(unity_ggml.NativeError, match="takes at most"):
            model.score(*pair, tgt_lang="fra")
        assert model.score(*pair, tgt_lang="fra", truncate=True).is_truncated


def test_the_command(model, tiny_file):
    sources, targets = [SENTENCE, "", "Red."] * 100, [TRANSLATION, "Rouge.", ""] * 100
    Path("a.txt").write_text("\ufeff" + "\r\n".join(sources) + "\r\n", newline="")
    Path("b.txt").write_text("\n".join(targets) + "\n")
    command = "score", tiny_file("f32", "gguf"), "a.txt"
    expected = model.score(sources, targets, tgt_lang="fra")
    rows = np.loadtxt(cli(*command, "b.txt", "--to", "fra").stdout.splitlines(), delimiter="\t")
    columns = [(each.log_prob, each.mean_log_prob, len(each.tokens)) for each in expected]
    np.testing.assert_allclose(rows, columns, atol=1e-3)
    cli(*command, "b.txt", "--to", "fra", "--json", "-o", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["tokens"] == expected[0].tokens
    assert "would be lost" in refusal(*command, "b.txt", "--to", "fra", "-o", "b.txt")
    assert "needs --to" in cli(*command, "b.txt", status=2).stderr


@pytest.mark.parametrize("num_targets", [0, 2, 4])
def test_unequal_lengths(num_targets, tiny_file):
    Path("a.txt").write_text("Red.\n" * 3)
    Path("b.txt").write_text("Rouge.\n" * num_targets)
    command = "score", tiny_file(), "--to", "fra", "a.txt"
    result = cli(*command, "b.txt", status=1)
    assert f"a.txt has 3 and b.txt has {num_targets}" in result.stderr
    assert result.stdout == ""
    result = cli(*command, "-", "-o", "out.tsv", status=1, stdin="Rouge.\n" * num_targets)
    assert f"a.txt has 3 and standard input has {num_targets}" in result.stderr
    assert not Path("out.tsv").exists()


def test_blank_lines_after_the_last_pair(tiny_file):
    Path("a.txt").write_text("Red.\n\nBlue.\n")
    Path("b.txt").write_text("Rouge.\n\nBleu.\n\n \n")
    assert cli("score", tiny_file(), "a.txt", "b.txt", "--to", "fra").stdout.count("\n") == 3


def test_a_bad_line_fails_alone(model, tiny_file):
    lines = [b"Red.", b"red " * 5000, b"Blue.", b"caf\xe9", b"a" * 2_500_000, b"a\0", b"Green."]
    Path("a.txt").write_bytes(b"\n".join(lines))
    Path("b.txt").write_text("Rouge.\n" * len(lines))
    command = "score", tiny_file("f32", "gguf"), "a.txt", "b.txt", "--to=fra", "--encoding=utf8"
    message = refusal(*command, "-o", "out.tsv")
    for part in "line 2: a text has", "line 4: this is not UTF-8", "line 5: a line", "4 of 7 items":
        assert part in message
    good = model.score(["Red.", "Blue.", "Green."], ["Rouge."] * 3, tgt_lang="fra")
    expected = np.full(len(lines), np.nan)
    expected[[0, 2, 6]] = [each.log_prob for each in good]
    np.testing.assert_allclose(np.loadtxt("out.tsv")[:, 0], expected, atol=1e-3)
    refusal(*command, "-o", "out.jsonl")
    assert "a text has" in json.loads(Path("out.jsonl").read_text().splitlines()[1])["error"]


def test_a_stray_carriage_return_moves_no_line(tiny_file):
    Path("a.txt").write_bytes(b"Red.\rBlue.\nGreen.\n")
    Path("b.txt").write_bytes(b"Rouge. Bleu.\nVert.\rVert.\n")
    Path("clean_a.txt").write_bytes(b"Red. Blue.\nGreen.\n")
    Path("clean_b.txt").write_bytes(b"Rouge. Bleu.\nVert. Vert.\n")
    command = "score", tiny_file(), "--to", "fra"
    expected = cli(*command, "clean_a.txt", "clean_b.txt").stdout
    assert cli(*command, "a.txt", "b.txt").stdout == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Red.\nBlue.\n".encode("utf-16-le"), "a.txt, line 1: this is not UTF-8"),
        pytest.param(b"red " * 5000, "every item failed", id="long"),
    ],
)
def test_an_unreadable_file_leaves_the_earlier_output(content, message, tiny_file):
    Path("a.txt").write_bytes(content)
    Path("out.tsv").write_text("earlier")
    assert message in refusal(
        "score", tiny_file(), "a.txt", "a.txt", "--to", "fra", "-o", "out.tsv"
    )
    assert Path("out.tsv").read_text() == "earlier"


def test_tables_are_not_mistaken_for_text(tiny_file):
    command = "score", tiny_file(), "--to", "fra", "a.txt"
    assert "b.csv is a table" in cli(*command, "b.csv", status=2).stderr
    assert "not as Parquet" in cli(*command, "b.txt", "-o", "out.parquet", status=2).stderr


def test_a_model_that_cannot_score():
    w2v_bert_models.save_random_model("w2v")
    Path("a.txt").write_text("Red.\n")
    path = unity_ggml.convert_model("w2v").path
    assert "cannot score translations" in refusal("score", path, "a.txt", "a.txt")


@pytest.mark.real_weights
def test_published_weights():
    name, task = "google-t5/t5-small", "translate English to German: "
    sources, targets = (
        shared(f"real/ntrex/{code}.txt").read_text(encoding="utf-8").splitlines()[:30]
        for code in ("eng", "deu")
    )
    expected_model = transformers.T5ForConditionalGeneration.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    path = unity_ggml.convert_model(name, "t5.gguf", type="f32").path
    found = unity_ggml.load(path).score(sources, targets, tgt_lang="deu")
    path.unlink()
    worst = 0
    for each, source, target in zip(found, sources, targets, strict=True):
        ids = tokenizer.encode(task + source), [0], tokenizer.encode(target)
        assert_scores(each, expected_model, *ids)
        worst = max(worst, abs(each.log_prob - expected_scores(expected_model, *ids).sum()))
    print(f"largest difference in a pair's log-probability: {worst:.2g}")
