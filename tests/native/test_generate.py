"""Sampling, streaming and drafts."""

import collections
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import generation

import unity_ggml
from tests.helpers.mpt_models import TEXTS, logits_of, save_mpt
from tests.support import cli, refusal
from unity_ggml import CheckedRows, NativeError, gather_rows

PROMPTS = ["", "a", "ab ab ab ab ab ab", *(text[:90] for text in TEXTS[:18])]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpt")
    save_mpt(folder / "small", d_model=32, n_heads=2, n_layers=5)
    save_mpt(folder / "mpt")
    paths = {
        t: unity_ggml.convert_model(folder / "mpt", folder / f"{t}.gguf", type=t).path
        for t in ("f32", "q8_0", "q4_0")
    }
    return paths | {"small": unity_ggml.convert_model(folder / "small", folder / "small.bin").path}


@pytest.fixture(scope="module")
def model(files):
    return unity_ggml.load(files["f32"])


@pytest.mark.parametrize("temperature", [0, 0.9])
@pytest.mark.parametrize("type", ["f32", "q8_0"])
def test_neither_batches_nor_drafts_change_the_output(type, temperature, files):
    model, options = (
        unity_ggml.load(files[type]),
        {"temperature": temperature, "max_tokens": 60, "repeat_penalty": 1.1},
    )
    options |= {"context": 70, "early_stop_window": 3, "early_stop_threshold": 0.2}
    plain = [model.generate(prompt, seed=7 + i, **options) for i, prompt in enumerate(PROMPTS)]
    assert len({len(each.step_scores) for each in plain}) > 2
    for drafting in (
        {},
        {"draft": files["q4_0"]},
        {"draft": files["small"], "draft_tokens": 2},
        {"lookup": True},
    ):
        found = model.generate(PROMPTS, seed=7, batch_size=13, **options, **drafting)
        assert [(g, g.tokens, g.stop_reason) for g in found] == [
            (g, g.tokens, g.stop_reason) for g in plain
        ]
        if model.kernels != "ggml":
            assert [each.step_scores for each in found] == [each.step_scores for each in plain]
        assert any(each.num_drafted for each in found) == bool(drafting)


def test_good_drafts_are_accepted(model, files):
    options = {"seed": 0, "temperature": 1, "max_tokens": 41, "ignore_eos": True}
    found = model.generate(PROMPTS, draft=model, **options)
    assert {each.acceptance_rate for each in found if each.num_drafted} == {1}
    assert model.generate("a", draft=files["q8_0"], **options).acceptance_rate > 0.6
    assert model.generate("a", lookup=True, temperature=0, max_tokens=100).num_accepted > 0


@pytest.mark.parametrize("drafts", [False, True])
def test_samples_have_the_models_distribution(drafts, model, files):
    """Three steps, so that the second is a drafted one."""
    prompt, count = model.tokenize("Three blue"), 6000
    warp = generation.LogitsProcessorList([
        generation.RepetitionPenaltyLogitsProcessor(1.5),
        generation.TemperatureLogitsWarper(1.3),
        generation.TopKLogitsWarper(6),
        generation.TopPLogitsWarper(0.9),
    ])  # fmt: skip

    def likely(tokens):
        scores = warp(torch.tensor([tokens]), torch.tensor(logits_of(model, tokens)[-1:]))
        return [(token, p) for token, p in enumerate(scores.softmax(-1)[0].tolist()) if p]

    expected = {(a, b): count * p * q for a, p in likely(prompt) for b, q in likely([*prompt, a])}
    options = {
        "temperature": 1.3,
        "top_k": 6,
        "top_p": 0.9,
        "repeat_penalty": 1.5,
        "ignore_eos": True,
    }
    found = model.generate(
        [prompt] * count, max_tokens=3, seed=1, draft=files["q4_0"] if drafts else None, **options
    )
    seen = collections.Counter(tuple(each.tokens[-3:-1]) for each in found)
    assert seen.keys() <= expected.keys() and len(expected) > 8
    chi_square = sum((seen[pair] - n) ** 2 / n for pair, n in expected.items())
    assert chi_square < len(expected) + 4 * (2 * len(expected)) ** 0.5
    assert (0 < sum(each.num_accepted for each in found) < count) == drafts


def test_the_gather_matches_numpy():
    rng = np.random.default_rng(0)
    for _ in range(200):
        sequences, kept, start = [], [], 0
        for state in rng.choice(
            ["prompt", "generating", "just_stopped", "stopped_earlier"], rng.integers(7)
        ):
            rows = int(rng.integers(1, 6))
            sequences.append(CheckedRows(state, rows, accepted := int(rng.integers(rows + 1))))
            kept += range(start, start + {"prompt": rows, "generating": accepted}.get(state, 0))
            start += rows * (state != "stopped_earlier")
        hidden = rng.normal(size=(start, 5)).astype(np.float32)
        np.testing.assert_array_equal(gather_rows(hidden, sequences), hidden[kept])
    for wrong in ("prompt", 3), ("generating", 2, 3), ("asleep", 2):
        with pytest.raises(NativeError):
            gather_rows(np.zeros((2, 4)), [wrong])


def test_a_draft_head_sees_each_kept_row_once(model):
    options = {"temperature": 0, "max_tokens": 20, "batch_size": 9}
    plain, rows = model.generate(PROMPTS[:5], **options), collections.defaultdict(list)

    def head(index, tokens, hidden):
        rows[index].append(hidden)
        return [*plain[index].tokens[len(tokens) :][:2], 5, 5]

    for index, found in enumerate(model.generate(PROMPTS[:5], draft_head=head, **options)):
        assert found.tokens == plain[index].tokens and 0 < found.acceptance_rate <= 1
        seen = np.concatenate(rows[index])
        expected = model.forward(
            "text_decoder", model.forward("text_decoder_frontend", found.tokens)
        )
        np.testing.assert_allclose(seen, expected[: len(seen)], atol=1e-4)
    with pytest.raises(NativeError, match="token id"):
        model.generate("a", draft_head=lambda *_: [9999])
    with pytest.raises(ZeroDivisionError):
        model.generate("a", draft_head=lambda *_: 1 / 0)


def test_streaming_never_splits_a_character(model):
    pieces = collections.defaultdict(list)
    found = model.generate(
        ["a"] * 30,
        temperature=50,
        seed=0,
        max_tokens=100,
        on_text=lambda i, text: pieces[i].append(text),
    )
    for index, each in enumerate(found):
        assert "".join(pieces[index]) == each == model.detokenize(each.tokens[1:])
    assert any(c > "\x7f" and c != "\ufffd" for c in "".join(found))
    assert {each.tokens[-1] for each in found if each.stop_reason == "eos"} == {0}


def test_stopping(model):
    plain = model.generate("a", temperature=0, max_tokens=120)
    sure = np.exp(plain.step_scores) > (
        threshold := float(np.median(np.exp(plain.step_scores))) - 1e-4
    )
    end = next(i for i in range(4, 121) if sure[i - 4 : i].all())
    stopped = model.generate(
        "a", temperature=0, early_stop_window=4, early_stop_threshold=threshold
    )
    assert (stopped.tokens, stopped.stop_reason) == (plain.tokens[: 1 + end], "repetition")
    assert model.generate("a", temperature=0, stop_loops=True).stop_reason == "repetition"
    assert len(model.generate("a", temperature=0, context=300, max_tokens=999).tokens) == 300
    assert model.generate("a", max_tokens=0) == ""


def test_the_command_takes_the_examples_spellings(files, tiny_file):
    Path("prompt").write_text("Three blue\r\n", "utf-8-sig", newline="")
    ours = (
        "--max-tokens=9",
        "--top-k=9",
        "--top-p=.9",
        "--temperature=2",
        "--seed=3",
        "--context=99",
    )
    theirs = "-n", 9, "--top_k", 9, "--top_p", 0.9, "--temp", 2, "-s", 3, "-c", 99, "-b", 2, "-t", 1
    found = json.loads(cli("generate", files["f32"], "Three blue", *ours, "--json").stdout)
    for prompt in ("-p", "Three blue"), ("-f", "prompt"):
        result = cli("generate", "-m", files["f32"], *prompt, *theirs, "--draft", files["q8_0"])
        assert result.stdout_bytes.decode() == f"Three blue{found['text']}\n"
        assert "Acceptance rate" in result.stderr
    assert "leaves no room" in refusal("generate", files["f32"], "a " * 500)
    assert "top_p must be" in refusal("generate", files["f32"], "a", "--top-p=2")
    assert "one chunk needs 128" in refusal("perplexity", files["f32"], "prompt")
    assert "use `translate`" in refusal("generate", tiny_file(), "a")
    assert "the draft" in refusal("generate", files["f32"], "a", "--draft", tiny_file())
    cli("generate", files["f32"], status=2)
