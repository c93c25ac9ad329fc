"""`calibrate`, calibrated rounding and `auto`, for a model that hears windows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import unity_ggml
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import assert_close, cli, refusal
from unity_ggml.formats import GGUF, Tensor, read_file
from unity_ggml.quantize import RECIPES, Calibration, encode, plan_types
from unity_ggml.quantize.centring import centred, centred_like
from unity_ggml.quantize.plan import OUTPUT
from unity_ggml.toolkit.calibration import sensitivity
from unity_ggml.toolkit.calibration.examples import Example, Runner
from unity_ggml.toolkit.calibration.recorder import Recorder
from unity_ggml.toolkit.conversion.writing import write_model


@pytest.fixture
def targets(monkeypatch):
    """The examples that the decoder is calibrated on."""
    seen, run_decoder = [], Recorder.run_decoder

    def watch(recorder, examples, memories):
        seen.extend(examples)
        run_decoder(recorder, examples, memories)

    monkeypatch.setattr(Recorder, "run_decoder", watch)
    return seen


@pytest.fixture(scope="module")
def calibration(whisper_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("whisper") / "calibration"
    return unity_ggml.calibrate_model(whisper_file(), out, audio=CLIPS[1:], threads=1).path


def test_moments_are_those_of_transformers(seeded_whisper, whisper_file, targets):
    whisper, samples = seeded_whisper()[1], samples_of(CLIPS[0], 1)
    soundfile.write("clip.wav", samples, 16000, "FLOAT")
    unity_ggml.calibrate_model(whisper_file(), "c", audio="clip.wav", max_tokens=1, src_lang="fra")
    saved = Calibration(Path("c"), read_file(whisper_file()).model)

    stacks, features = whisper.model.model, whisper.features(samples)
    modules = {
        "speech_encoder.layers.1.ffn.output_proj": stacks.encoder.layers[1].fc2,
        "text_decoder.layers.2.encoder_decoder_attn.v_proj": stacks.decoder.layers[
            2
        ].encoder_attn.v_proj,
        "text_decoder.layers.2.ffn.output_proj": stacks.decoder.layers[2].fc2,
        "final_proj": whisper.model.proj_out,
    }
    rows = {module: [] for module in modules.values()}
    hooks = [each.register_forward_pre_hook(lambda m, x: rows[m].append(x[0][0])) for each in rows]
    with torch.no_grad():
        for each in targets:
            whisper.model(features, decoder_input_ids=torch.tensor([each.target]))
    for hook in hooks:
        hook.remove()

    # Sound reaches 51 of the 100 positions. Every second of those counts, and every eighth other.
    counted = [*range(0, 51, 2), *range(51, 100, 8)]
    for index, (name, module) in enumerate(modules.items()):
        x = (rows[module][0][counted] if index < 2 else torch.cat(rows[module])).numpy()
        squares, _, count, _ = saved.moments(f"{name}.weight")
        assert count == len(x)
        assert_close(squares, np.square(x).mean(0), 1e-3)
    transcript = targets[0].target[4:]
    assert len(transcript) > 5
    assert transcript == whisper.generate(samples, len(transcript), language="fr")


def test_the_decoder_sees_times_context_translation_and_other_languages(whisper_file, targets):
    unity_ggml.calibrate_model(whisper_file(), "c", audio=CLIPS, max_tokens=800, src_lang="de")
    pieces = read_file(whisper_file()).model.vocabulary.pieces
    spelled = [[pieces[token].strip("<|>") for token in each.target] for each in targets]
    plain, timed, foreign, translated, _, continued, other_foreign, _ = spelled
    assert plain[:4] == ["startoftranscript", "de", "transcribe", "notimestamps"]
    assert timed[:3] == plain[:3]
    assert "notimestamps" not in timed
    assert translated[1:3] == ["de", "translate"]
    assert continued[: len(timed) + 1] == ["startofprev", *timed[3:], *timed[:3]]
    assert len({"de", foreign[1], other_foreign[1]}) == 3


def test_the_command_takes_a_folder_and_a_model_of_one_language(whisper_file):
    Path("talks").mkdir()
    Path("talks/a.wav").write_bytes(CLIPS[0].read_bytes())
    model = whisper_file(is_multilingual=False)
    output = cli("calibrate", model, "--audio=talks", "--max-tokens=800", "-o", "c").stdout
    assert "200 in speech_encoder" in output
    assert "Not reached" not in output


def test_what_it_cannot_calibrate_on_is_refused(whisper_file):
    def refused(*arguments):
        return refusal("calibrate", whisper_file(), "-o", "c", *arguments)

    soundfile.write("silence.wav", np.zeros(48000), 16000)
    Path("text").write_text("Hello.")
    assert "nothing to calibrate on" in refused("--audio=silence.wav")
    assert "cannot take text" in refused("--audio", CLIPS[0], "--input=text")
    assert "only to en" in refused("--audio", CLIPS[0], "--from=deu", "--to=fra")
    assert not Path("c").exists()


def kls(base, *files):
    found = unity_ggml.compare_models(base, files, audio=CLIPS[0], beam_size=1, threads=1)
    return [each.figures["kl"].value for each in found.files]


def test_calibration_and_auto_lower_kl_on_other_speech(calibration, whisper_file):
    base, plain = whisper_file(), whisper_file("q4_0")
    calibrated = unity_ggml.quantize_model(base, "q4_0", "c.gguf", calibration=calibration)
    size = whisper_file("q5_0").stat().st_size
    auto = unity_ggml.quantize_model(base, "auto", "a.gguf", calibration=calibration, max_size=size)
    assert auto.size_bytes <= size
    found = kls(base, auto, calibrated, plain)
    assert found == sorted(found)


def test_a_centred_table_computes_the_same_and_verifies(calibration, seeded_whisper, whisper_file):
    folder, base = seeded_whisper()[0], whisper_file()
    moved = write_model(centred(read_file(base).model), Path("moved.gguf"), None)
    assert kls(base, moved)[0] < 1e-8

    out = unity_ggml.quantize_model(base, "q4_0", "c.gguf", calibration=calibration).path
    report = unity_ggml.verify_model(out, folder, threads=1)
    assert report.ok
    assert any("centred" in note for note in report.notes)


def test_only_the_tables_own_centre_is_excused(whisper_file):
    source, name = read_file(whisper_file()).model, "text_decoder_frontend.pos_encoder.weight"
    moved = centred(source)
    excused = centred_like(moved, source, source)
    np.testing.assert_array_equal(excused.tensor(name).floats(), moved.tensor(name).floats())
    faulty = Tensor.from_array(moved.tensor(name).numpy() + np.float32(0.01))
    for model in source, replace(moved, tensors={**moved.tensors, name: faulty}):
        assert centred_like(model, source, source) is source


def test_rounding_a_table_costs_nothing_for_what_its_rows_share(calibration, whisper_file):
    model = read_file(whisper_file()).model
    statistics, plan = Calibration(calibration, model), plan_types(model, RECIPES["q4_0"], GGUF)
    table = model.tensor(OUTPUT).numpy()
    shared = 10 * table[0]
    offset = replace(model, tensors={**model.tensors, OUTPUT: Tensor.from_array(table + shared)})
    errors = [
        (encode(each, plan, None, statistics).tensor(OUTPUT).numpy() - table).std(0).mean()
        for each in (model, offset)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.02)


def test_auto_needs_no_calibration(whisper_file):
    size = whisper_file("q5_0").stat().st_size
    auto = unity_ggml.quantize_model(whisper_file(), "auto", "a.gguf", max_size=size)
    assert 0.98 * size < auto.size_bytes <= size


def test_recomputing_a_long_window_changes_no_sensitivity(calibration, whisper_file, monkeypatch):
    runner = Runner(whisper_file(), 1)
    examples = [Example.from_json(Calibration(calibration, runner.stored).examples[0])]
    kept = sensitivity.measure_sensitivities(runner, examples)
    monkeypatch.setattr(sensitivity, "_MAX_KEPT_POSITIONS", 0)
    assert kept["speech_encoder_frontend.conv2.weight"].any()
    np.testing.assert_equal(sensitivity.measure_sensitivities(runner, examples), kept)
