"""`quantize --tune`, from end to end. Its clock counts forward passes, and not time."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers import mpt_models
from tests.helpers.whisper_models import CLIPS, save_whisper
from tests.support import GOLDENS, TEXT_SAMPLES, TINY, cli, refusal
from unity_ggml.formats import read_file
from unity_ggml.quantize.centring import centre_of
from unity_ggml.toolkit.calibration.examples import Runner
from unity_ggml.toolkit.tuning import descent, material, memory, tuner
from unity_ggml.toolkit.tuning.request import TuningRequest

pytestmark = pytest.mark.usefixtures("passes")

TEST_TEXTS = [
    each["text"] for each in TEXT_SAMPLES if each["reference"] and each["src_lang"] == "eng"
]
TEXTS = [
    f"{number} {colour} {animals} {act}."
    for number in ("Two", "Three", "Four", "Five")
    for colour in ("red", "blue", "white", "black")
    for animals in ("cats", "dogs", "birds", "goats")
    for act in ("sleep", "sing", "run today")
]
TEXTS = [each for each in TEXTS if each not in TEST_TEXTS]
SECONDS = 1 / 60


def tune(path, out="x.gguf", type="q4_0", seconds=25, **options):
    options = {"texts": TEXTS, "src_lang": "eng", "threads": 1} | options
    return unity_ggml.quantize_model(path, type, out, tune=seconds * SECONDS, **options)


def test_a_tuned_file_is_nearer_in_the_runtime_and_verifies(text_model):
    Path("in.txt").write_text("\n".join(TEXTS))
    options = "--input=in.txt", "--from=eng", "--to=fra", "--no-measure", "--threads=1"
    result = cli("quantize", "q4_0", text_model, "-o", "x.gguf", "--tune=0.8", *options)
    before, after = re.search(r"lowered the KL from (\S+) to (\S+), on", result.stdout).groups()
    assert float(after) < float(before)
    assert f"Tuning: KL {before}, 1 min left" in result.stderr
    assert "calibrat" not in result.stdout
    assert not Path("x.gguf.tuning").exists()

    plain = unity_ggml.quantize_model(text_model, "q4_0", "plain.gguf")
    assert Path("x.gguf").stat().st_size < 1.01 * plain.size_bytes
    files = ["x.gguf", plain.path]
    found = unity_ggml.compare_models(
        text_model, files, texts=TEST_TEXTS, src_lang="eng", tgt_lang="fra"
    )
    assert found.files[0].figures["kl"].value < found.files[1].figures["kl"].value
    assert read_file(Path("x.gguf")).model.is_tuned
    cli("verify", "x.gguf", "--source", TINY)


def test_speech_and_text_in_metas_format(tiny_file):
    summary = tune(tiny_file(), "x.ggml", audio=GOLDENS / "audio", tgt_langs="fra", seconds=40)
    assert summary.tuning.best < summary.tuning.start
    model = read_file(summary.path).model
    tuned = {name.partition(".")[0] for name, t in model.tensors.items() if t.tuned_distance}
    assert {"speech_encoder", "text_encoder", "text_decoder"} <= tuned
    cli("verify", "x.ggml", "--source", TINY)


@pytest.mark.parametrize(("out", "is_calibrated"), [("x.bin", False), ("x.gguf", True)])
def test_whisper(out, is_calibrated):
    save_whisper("whisper", real_ids=out == "x.bin")
    path = unity_ggml.convert_model("whisper", "whisper.gguf").path
    calibration = (
        unity_ggml.calibrate_model(path, "c", audio=CLIPS, max_tokens=800)
        if is_calibrated
        else None
    )
    summary = tune(path, out, texts=None, src_lang=None, audio=CLIPS, calibration=calibration)
    # Three seeded windows need not beat a calibration on the same clips.
    assert is_calibrated or summary.tuning.best < summary.tuning.start
    cli("verify", out, "--source", "whisper", *(["--tuned"] if out == "x.bin" else []))


def test_a_quantized_whisper_keeps_its_table_and_its_positions_in_step(whisper_file):
    """Centring moves a vector from the one to the other, so their sum stays."""
    path = whisper_file("q8_0")
    calibration = unity_ggml.calibrate_model(path, "c", audio=CLIPS[:1], max_tokens=400)
    options = {"texts": None, "src_lang": None, "audio": CLIPS, "calibration": calibration}
    tune(path, seconds=5, force=True, **options)
    before, after = (
        unity_ggml.load(each).forward("text_decoder_frontend", np.arange(40)).mean(axis=0)
        for each in (path, "x.gguf")
    )
    centre = centre_of(read_file(path).model)
    assert abs((after - before) @ centre) < 0.5 * centre @ centre


def test_a_language_model_on_the_shipped_text():
    mpt_models.save_mpt("mpt")
    summary = tune(unity_ggml.convert_model("mpt").path, texts=None, src_lang=None)
    assert summary.tuning.best < summary.tuning.start
    cli("verify", "x.gguf", "--source", "mpt")


def test_an_encoder_and_a_trimmed_model(text_model):
    encoder = unity_ggml.convert_model(text_model, "encoder.gguf", layers="^text_encoder").path
    status = tune(encoder).tuning
    assert (status.figure, status.best < status.start) == ("frame error", True)
    status = tune(text_model, "trimmed.gguf", languages="eng,fra").tuning
    assert status.best < status.start
    cli("verify", "trimmed.gguf", "--source", TINY)


def test_a_limit_on_the_size_counts_the_marks_of_tuning(text_model):
    limit = unity_ggml.quantize_model(text_model, "q4_0", dry_run=True).size_bytes + 100
    with pytest.raises(unity_ggml.UnityError, match="over the"):
        tune(text_model, max_size=limit)
    assert tune(text_model, type="auto", max_size=limit).path.stat().st_size <= limit


def test_it_never_writes_a_worse_file(text_model, monkeypatch):
    monkeypatch.setattr(tuner, "round_matrix", lambda *_: None)
    monkeypatch.setattr(descent, "_RATE_PER_GRID_STEP", 100)
    status = tune(text_model).tuning
    assert status.best == status.start
    plain = unity_ggml.quantize_model(text_model, "q4_0", "plain.gguf")
    assert Path("x.gguf").read_bytes() == plain.path.read_bytes()


def test_it_resumes_from_its_best_state(text_model, monkeypatch, passes):
    seen = []

    def kill_in_descent(status):
        seen.append(status)
        if status.seconds_left < 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(text_model, seconds=60, on_tuning=kill_in_descent)
    assert seen[-1].best < seen[-1].start
    assert not Path("x.gguf").exists()

    saved = Path("x.gguf.tuning").read_bytes()
    for other in {"type": "q5_0"}, {"texts": TEXTS[1:]}:
        with pytest.raises(unity_ggml.UnityError, match="another model, type or data"):
            tune(text_model, **other)
    Path("x.gguf.tuning").write_bytes(saved[:-40])
    with pytest.raises(unity_ggml.UnityError, match="damaged"):
        tune(text_model)
    Path("x.gguf.tuning").write_bytes(saved)

    monkeypatch.setattr(tuner, "round_matrix", lambda *_: pytest.fail("it rounded again"))
    resumed = []
    tune(text_model, seconds=60, on_tuning=resumed.append)
    assert resumed[0].best == seen[-1].best
    assert 0 < resumed[0].seconds_left < 35
    assert resumed[-1].best <= seen[-1].best * 1.01  # The last figure is of scales in f16.


def test_what_is_held_back_is_never_learnt_from(text_model, monkeypatch):
    given = []
    monkeypatch.setattr(
        material, "make_examples", lambda _, texts, *rest: given.append(texts) or []
    )
    data = material.Material(Runner(text_model, 1), TuningRequest.of(1, TEXTS * 2, (), "eng", ()))
    with pytest.raises(unity_ggml.UnityError, match="nothing to tune on"):
        data.held_back()
    batches = data.batches()
    assert [next(batches) for _ in range(4)] == [None] * 4
    held, first, second, *_ = given
    assert len(held) == len(TEXTS) // 10
    assert not set(held) & {*first, *second}
    assert {*held, *first, *second, *given[3]} >= set(TEXTS)


def test_languages_that_were_not_asked_for_are_kept_up(text_model):
    runner = Runner(text_model, 1)
    data = material.Material(runner, TuningRequest.of(1, TEXTS, (), "eng", "fr"))

    def languages(batches):
        tokens = torch.cat([rows.target.values[rows.target.positions == 1] for rows in batches])
        codes = {token: code for code, token in runner.protocol.language_tokens.items()}
        return Counter(codes[token] for token in tokens.tolist())

    held, learnt = data.held_back(), languages(iter(data.batches().__next__, None))
    assert "fra" not in languages(held[material.OTHER_TARGETS])
    assert 0 < learnt["deu"] + learnt["spa"] < learnt["fra"] / 3


def test_it_leaves_pytorch_as_it_was(text_model):
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    tune(text_model, seconds=1)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_refusals(text_model, tiny_file, whisper_file, monkeypatch):
    Path("few.txt").write_text("One.\nTwo.\n" * 20)
    for arguments, message in [
        (["q4_0", text_model, "--tune=0"], "minutes above 0"),
        (["q4_0", text_model, "--tune=nan"], "minutes above 0"),
        (["q4_0", text_model, "--input=few.txt"], "are for --tune"),
        (["f16", text_model, "--tune=1"], "for quantized types"),
        (["q4_0", text_model, "--tune=1", "--input=few.txt"], "at least 10 different lines"),
        (["q4_0", text_model, "--tune=1", "--audio", CLIPS[0]], "cannot take audio"),
        (["q4_0", text_model, "--tune=1", "--to=xyz"], "xyz"),
        (["q4_0", whisper_file(), "--tune=1"], "give --audio"),
        (["q4_0", tiny_file(), "--tune=1"], "give --audio"),
    ]:
        assert message in refusal("quantize", *arguments, "-o", "x.gguf")
    monkeypatch.setattr(memory, "memory_bytes", lambda: 10**8)
    assert "GB of memory" in refusal("quantize", "q4_0", text_model, "--tune=1", "-o", "x.gguf")
    assert [each.name for each in Path().iterdir()] == ["few.txt"]
