"""What `quantize` measures and says of the file that it wrote."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import unity_ggml
from tests.helpers.bart_models import save_random_model
from tests.helpers.mpt_models import save_mpt
from tests.support import GOLDENS, ROOT, TEXT_SAMPLES, TINY, cli
from unity_ggml.formats import read_file
from unity_ggml.formats.protocol import Direction, Protocol
from unity_ggml.native_loader import NativeError
from unity_ggml.toolkit.calibration.examples import Runner
from unity_ggml.toolkit.comparison.sample_text import PASSAGES, SENTENCES
from unity_ggml.toolkit.conversion import quality, write_model

CLIP = GOLDENS / "audio" / "s00_eng.wav"
TEXTS = [each["text"] for each in TEXT_SAMPLES if each["reference"]]


@pytest.fixture
def few_passages(monkeypatch):
    monkeypatch.setattr(quality, "PASSAGES", PASSAGES[:2])


def measured(path, type, **options):
    return unity_ggml.quantize_model(path, type, "x.gguf", measure=True, threads=1, **options)


def test_the_figure_is_the_kl_from_transformers(monkeypatch, few_passages):
    theirs, _ = save_random_model("bart")
    seen, hidden_states = [], Runner.hidden_states

    def watch(runner, example):
        states = hidden_states(runner, example)
        if runner.path.name == "x.gguf":
            seen.append((example, runner.native.forward("final_proj", states)))
        return states

    monkeypatch.setattr(Runner, "hidden_states", watch)
    [found] = measured(unity_ggml.convert_model("bart").path, "q4_0").qualities
    divergences = []
    for example, logits in seen:
        ids = {"input_ids": example.source.tolist(), "decoder_input_ids": example.target}
        p = theirs(**{key: torch.tensor([x]) for key, x in ids.items()}).logits[0, -len(logits) :]
        q = torch.distributions.Categorical(logits=torch.tensor(logits))
        divergences += torch.kl_div(q.logits, p.detach().softmax(-1)).sum(-1).tolist()
    assert (found.figure, found.num_positions) == ("KL", len(divergences))
    assert found.value == pytest.approx(sum(divergences) / len(divergences), rel=1e-3)


def test_the_figure_ranks_files_as_their_quality_does(text_model):
    statistics = unity_ggml.calibrate_model(text_model, "c", texts=TEXTS, threads=1)
    plain, calibrated = (measured(text_model, "q4_k_m", calibration=c) for c in (None, statistics))
    assert max(calibrated.errors.values()) > max(plain.errors.values())
    assert calibrated.qualities[0].value < plain.qualities[0].value


@pytest.mark.real_weights
def test_calibration_more_than_halves_the_figure_of_t5():
    base = unity_ggml.convert_model("google-t5/t5-small", "t5.gguf").path
    cli("calibrate", base)
    plain, calibrated = (measured(base, "q4_k_m", calibration=c) for c in (None, "t5.calibration"))
    assert calibrated.qualities[0].value < plain.qualities[0].value / 2


def test_calibration_never_sees_the_sample():
    shipped = (ROOT / "src/unity_ggml/toolkit/calibration/text").iterdir()
    text = "".join(path.read_text(encoding="utf-8") for path in shipped if path.is_file())
    assert len(text) > 10_000
    assert not [each for each in SENTENCES if each in text]


def test_a_ruined_file_gets_a_warning(few_passages):
    save_mpt("mpt", d_model=256, n_heads=4, n_layers=1)
    base = unity_ggml.convert_model("mpt", "mpt.gguf").path
    ruined, fine = cli("quantize", "q2_k", base), cli("quantize", "q6_k", base)
    assert re.search(r"loss is ruinous: KL [\d.]+, on \d+ tokens of built-in text", ruined.stdout)
    assert "mpt.q2_k.gguf is ruined" in ruined.stderr
    assert "KL" in fine.stdout
    assert "ruin" not in fine.stdout + fine.stderr
    assert "KL" not in cli("quantize", "q6_k", base, "--no-measure").stdout


def test_an_encoder_gets_the_frame_error_of_compare(few_passages):
    base = unity_ggml.convert_model(TINY, "encoder.gguf", layers="^text_encoder").path
    [found] = measured(base, "q4_0").qualities
    [result] = unity_ggml.compare_models(base, "x.gguf", texts=" ".join(PASSAGES[0])).files
    assert found.figure == "frame error"
    # Of an even number of frames, the two take different medians.
    assert found.value == pytest.approx(result.figures["frame_error"].value, rel=0.01)


def test_speech_is_measured_only_on_a_calibration_and_says_so(whisper_file):
    output = cli("quantize", "q4_0", whisper_file(), "-o", "x.gguf").stdout
    assert "Not measured: speech" in output
    assert "KL" not in output
    assert re.search(r"calibrate \S+ --audio RECORDINGS", output)
    unity_ggml.calibrate_model(whisper_file(), "c", audio=CLIP, max_tokens=1, threads=1)
    summary = measured(whisper_file(), "q4_0", calibration="c")
    assert [each.sample for each in summary.qualities] == ["the calibration's own speech"]
    assert not summary.unmeasured
    Path("mine.txt").write_text(TEXTS[0], encoding="utf-8")
    trimmed = measured(whisper_file(), "q4_0", calibration="c", vocabulary_from="mine.txt")
    assert 0 < trimmed.qualities[0].num_positions <= summary.qualities[0].num_positions


def test_a_trimmed_file_is_measured_for_rounding_alone(text_model, few_passages):
    Path("mine.txt").write_text(TEXTS[0], encoding="utf-8")
    [found] = measured(text_model, "q5_0", vocabulary_from="mine.txt").qualities
    trimmed = unity_ggml.quantize_model(text_model, "f32", "t.gguf", vocabulary_from="mine.txt")
    assert [found] == measured(trimmed, "q5_0").qualities
    assert sorted(path.name for path in Path().iterdir()) == ["mine.txt", "t.gguf", "x.gguf"]


def test_a_bare_module_is_not_measured_and_gets_no_advice():
    base = unity_ggml.convert_model(TINY, "bare.gguf", layers=r"^text_encoder\.layers\.0").path
    output = cli("quantize", "q4_0", base).stdout
    assert "Not measured: the model takes neither text nor speech" in output
    assert "calibrate" not in output


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [("en:de fr:en", True), ("fr:en", False), (":en", False), (":en :de", True), ("en:en", True)],
)
def test_which_models_read_the_english_sample(pairs, expected):
    protocol = Protocol().with_directions(Direction(*pair.split(":")) for pair in pairs.split())
    assert quality.reads_english(protocol) is expected


def test_a_model_of_another_language_says_what_it_was_measured_on(text_model, few_passages):
    model = read_file(text_model).model
    protocol = model.protocol.limited_to([Direction("fra", "deu")])
    base = write_model(replace(model, protocol=protocol), Path("fr.gguf"), None).path
    assert "not this model's language" in measured(base, "q4_0").qualities[0].sample
    unity_ggml.calibrate_model(base, "c", texts=TEXTS[:4], threads=1)
    [found] = measured(base, "q4_0", calibration="c").qualities
    assert found.sample == "the calibration's own text"


@pytest.mark.parametrize("error", [NativeError("no"), MemoryError(), OSError("no")])
def test_a_failure_to_measure_keeps_the_file(error, text_model, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(quality, "make_examples", fail)
    assert "Not measured: " in cli("quantize", "q4_0", text_model, "-o", "x.gguf").stdout
    assert unity_ggml.load("x.gguf").translate(TEXTS[0], tgt_lang="fra").text


def test_a_source_that_would_fill_the_memory_is_not_run(text_model, monkeypatch):
    monkeypatch.setattr(quality, "memory_bytes", lambda: text_model.stat().st_size)
    assert "memory" in measured(text_model, "q4_0").unmeasured


def test_the_advice_to_calibrate_can_be_pasted(text_model):
    shutil.copy(text_model, "-it's mine.gguf")
    options = "--no-measure", "-o", "out dir/x.gguf", "--", "-it's mine.gguf"
    assert "Run: " not in cli("quantize", "q5_0", *options).stdout
    line = cli("quantize", "q4_0", *options).stdout.partition("Run: ")[2]
    calibrate, quantize = map(shlex.split, line.split(" && "))
    cli(*calibrate[1:], "--max-tokens=64", "--input", ROOT / "examples/news.txt")
    assert "Run: " not in cli(*quantize).stdout
    assert read_file(Path("out dir/x.gguf")).model.tensor("final_proj.weight").calibrated
    assert "Run: quantize --calibration" in cli("quantize", "q4_0", *options).stdout


def test_converting_straight_to_four_bits_says_what_it_costs():
    for type, is_advised in ("q4_0", True), ("q5_0", False):
        output = cli("convert", TINY, "--parts=text", "--type", type, "-o", "x.gguf").stdout
        assert ("without calibration" in output) is is_advised
