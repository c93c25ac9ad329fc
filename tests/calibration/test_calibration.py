"""`calibrate`, calibrated rounding and `auto`, judged on text that calibration did not see."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.bart_models import save_random_model
from tests.support import (
    GOLDENS,
    LEVEL_TYPES,
    SPEECH_SAMPLES,
    TEXT_SAMPLES,
    TINY,
    assert_close,
    cli,
    refusal,
)
from unity_ggml.formats import TensorType, read_file
from unity_ggml.native_loader import decode_rows, encode_calibrated, encode_rows, factor_moments
from unity_ggml.quantize import Calibration
from unity_ggml.quantize.rounding import Rounder
from unity_ggml.quantize.statistics import CalibrationWriter, Moments
from unity_ggml.toolkit.calibration import working_copy
from unity_ggml.toolkit.calibration.examples import Example, Runner
from unity_ggml.toolkit.calibration.sensitivity import measure_sensitivities

TEXTS = [s["text"] for s in TEXT_SAMPLES if s["reference"] and s["src_lang"] == "eng"]
OTHERS = [s["text"] for s in TEXT_SAMPLES if s["reference"] and s["src_lang"] != "eng"]
CLIPS = [GOLDENS / sample["wav"] for sample in SPEECH_SAMPLES]


@pytest.fixture(scope="module")
def calibration(tiny_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("calibration") / "tiny.calibration"
    return unity_ggml.calibrate_model(
        tiny_file(), out, texts=OTHERS, src_lang="fra", audio=CLIPS[1:]
    ).path


def kls(base, *files):
    found = unity_ggml.compare_models(base, files, texts=TEXTS, audio=CLIPS[:1], beam_size=1)
    return [each.figures["kl"].value for each in found.files]


def test_moments_are_those_of_transformers(monkeypatch):
    model, _ = save_random_model("bart")
    path = unity_ggml.convert_model("bart").path
    sums, add = {}, CalibrationWriter.add

    def record(writer, names, products, *rest):
        sums[names[0]] = products
        add(writer, names, products, *rest)

    monkeypatch.setattr(CalibrationWriter, "add", record)
    unity_ggml.calibrate_model(path, "c", texts=TEXTS[:2])
    saved, rows = Calibration(Path("c"), read_file(path).model), []
    model.model.decoder.layers[1].fc2.register_forward_pre_hook(lambda _, x: rows.append(x[0][0]))
    with torch.no_grad():
        for each in saved.examples:
            model(torch.tensor([each["source"]]), decoder_input_ids=torch.tensor([each["target"]]))
    x = torch.cat(rows).numpy()
    name = "text_decoder.layers.1.ffn.output_proj.weight"
    squares, correlations, count, _ = saved.moments(name)
    assert count == len(x)
    assert_close(sums[name], x.T @ x, 1e-4)
    assert_close(squares, np.square(x).mean(0), 1e-4)
    roots = np.sqrt(sums[name].diagonal())
    # The file rounds correlations to steps of 1/512 or finer.
    assert np.abs(correlations - sums[name] / np.outer(roots, roots)).max() < 1 / 511


def test_a_large_model_runs_as_a_temporary_copy_in_eight_bits(monkeypatch, tiny_file):
    base, data = tiny_file(), {"texts": OTHERS, "src_lang": "fra", "audio": CLIPS[1:]}
    exact = unity_ggml.calibrate_model(base, "exact/c", **data)
    monkeypatch.setattr(working_copy, "MIN_PARAMETERS", 0)
    quick = unity_ggml.calibrate_model(base, "quick/c", **data)
    assert quick.path.read_bytes() != exact.path.read_bytes()
    assert quick.unreached == exact.unreached
    with pytest.raises(unity_ggml.UnityError, match="nothing to calibrate on"):
        unity_ggml.calibrate_model(base, "quick/d", texts=["12"])
    assert list(Path("quick").iterdir()) == [quick.path]
    files = [
        unity_ggml.quantize_model(base, "q4_0", f"{i}.gguf", calibration=each)
        for i, each in enumerate([quick, exact])
    ]
    ours, theirs = kls(base, *files)
    # Any change of the moments rounds many weights the other way, which moves KL by chance.
    assert ours < 1.2 * theirs


def test_feedback_is_the_papers_gptq():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 96)) @ rng.normal(size=(96, 96))
    moments, rows = x.T @ x / 500 + np.eye(96), rng.normal(size=(70, 96)).astype(np.float32)
    order = np.arange(96, dtype=np.int32)[::-1]  # Rounds the first column first.
    factor_moments(factor := moments[::-1, ::-1].astype(np.float32))
    data = encode_calibrated(rows, 2, np.ones(96), factor, order)

    scales = (
        data.reshape(70, 3, 18)[..., :2].copy().view(np.float16).astype(float).repeat(32, 1)[..., 0]
    )
    upper, expected = np.linalg.cholesky(np.linalg.inv(moments)).T, rows.astype(float)
    for j in range(96):
        rounded = np.rint(expected[:, j] / scales[:, j]).clip(-8, 7) * scales[:, j]
        expected[:, j:] -= np.outer((expected[:, j] - rounded) / upper[j, j], upper[j, j:])
    np.testing.assert_allclose(decode_rows(data, 2, 96), expected, atol=1e-6)


@pytest.mark.parametrize("type", LEVEL_TYPES)
def test_feedback_halves_the_error_in_every_type(type):
    rng, type_id = np.random.default_rng(0), TensorType[type.upper()].value
    x = rng.normal(size=(2000, 40)) @ rng.normal(size=(40, 512)) + rng.normal(size=(2000, 512))
    rows, order = (
        rng.normal(size=(8, 512)).astype(np.float32),
        rng.permutation(512).astype(np.int32),
    )
    factor_moments(factor := (x[:1500, order].T @ x[:1500, order]).astype(np.float32))
    plain, calibrated = (
        np.linalg.norm(x[1500:] @ (decode_rows(data, type_id, 512) - rows).T)
        for data in (
            encode_rows(rows, type_id).data,
            encode_calibrated(rows, type_id, np.ones(512), factor, order),
        )
    )
    assert calibrated < plain / 2


@pytest.mark.parametrize("type", [TensorType.Q2_K, TensorType.Q3_K])
def test_choosing_scales_group_by_group_lowers_the_error(type):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 200)) @ rng.normal(size=(200, 512)) + 5 * rng.normal(
        size=(4000, 512)
    )
    rows, seen = rng.normal(size=(70, 512)).astype(np.float32), x[:3000].astype(np.float32)
    moments = Moments(np.square(seen).mean(0), np.corrcoef(seen.T).astype(np.float32), len(seen))
    fixed, searched = (
        np.square(
            x[3000:] @ (Rounder.of(moments, by_group=each).encode(rows, type)[1] - rows).T
        ).sum()
        for each in (False, True)
    )
    assert searched < 0.9 * fixed


def test_the_output_projection_gains_on_tokens_that_calibration_never_saw(tiny_file):
    base, only_the_table = tiny_file("f32", "gguf"), {"tensor_types": "final_proj=q4_0"}
    german = unity_ggml.calibrate_model(base, "statistics", texts=TEXTS, tgt_langs="deu")
    files = [
        unity_ggml.quantize_model(base, "f32", f"{i}.gguf", calibration=each, **only_the_table)
        for i, each in enumerate([german, None])
    ]
    found = unity_ggml.compare_models(base, files, texts=TEXTS, tgt_lang="spa", beam_size=1)
    ours, theirs = (each.figures["kl"].value for each in found.files)
    assert ours < theirs


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
def test_a_calibrated_file_is_better_and_verifies(suffix, calibration, tiny_file):
    base, plain, out = tiny_file("f32", suffix), tiny_file("q4_0", suffix), Path(f"x.{suffix}")
    output = cli("quantize", "q4_0", base, "--calibration", calibration, "-o", out).stdout
    assert "never reached them: t2u_model." in output
    exact_table = {"tensor_types": ["final_proj=f16"]}  # It gains less, and has a test of its own.
    bodies = [
        unity_ggml.quantize_model(base, "q4_0", f"{i}.{suffix}", calibration=each, **exact_table)
        for i, each in enumerate([calibration, None])
    ]
    ours, theirs, our_whole, their_whole = kls(base, *bodies, out, plain)
    assert ours < theirs / 2
    assert our_whole < their_whole
    assert unity_ggml.verify_model(out, TINY).ok
    again = unity_ggml.quantize_model(
        base, "q4_0", f"y.{suffix}", calibration=calibration, threads=5
    )
    assert again.path.read_bytes() == out.read_bytes()


def test_verify_names_a_zeroed_block_in_a_calibrated_file(calibration, tiny_file):
    unity_ggml.quantize_model(tiny_file(), "q4_0", "x.gguf", calibration=calibration)
    name, data = "text_decoder.layers.1.ffn.output_proj", bytearray(Path("x.gguf").read_bytes())
    start = read_file(Path("x.gguf")).parts[0].offsets[f"{name}.weight"] + 18 * 50
    data[start : start + 18] = bytes(18)
    Path("bad.gguf").write_bytes(data)
    failure = unity_ggml.verify_model("bad.gguf", TINY).first_failure
    assert (failure.name, failure.worst.what) == (name, "weights")


def test_the_command(tiny_file):
    Path("text").write_text("\r\n".join([*TEXTS, "", "word " * 3000]), "utf-8-sig")
    output = cli(
        "calibrate", tiny_file("q8_0"), "--input", "text", "-o", "c", "--to=deu", "--max-tokens=99"
    ).stdout
    assert "Not reached, so they will be rounded plainly: speech_encoder" in output
    cli("quantize", "q5_0", tiny_file("f16", "gguf"), "--calibration", "c", "-o", "x.gguf")
    assert "is the input" in refusal("calibrate", tiny_file(), "--input", "text", "-o", "text")
    assert (
        "nothing to calibrate on"
        in cli("calibrate", tiny_file(), "--input=-", "-o", "d", stdin="12\n", status=1).stderr
    )
    assert not Path("d").exists()
    cli("calibrate", tiny_file(), "--input=-", "--to=deu", "-o", "d/", stdin=TEXTS[0])
    assert Path("d/tiny.f32.calibration").exists()


def test_wrong_statistics_are_refused(calibration, tiny_file, state_dict, save_checkpoint):
    def refused(model, statistics):
        return refusal("quantize", "q4_0", model, "--calibration", statistics, "-o", "x.gguf")

    state_dict["text_encoder.layers.1.ffn.inner_proj.weight"] *= 1.01
    assert "another model" in refused(
        unity_ggml.convert_model(save_checkpoint(state_dict)).path, calibration
    )
    data = calibration.read_bytes()
    for damaged in data[:-100], data[:90000] + b"?" * 9 + data[90009:], b"":
        Path("c").write_bytes(damaged)
        assert "damaged" in refused(tiny_file(), "c")
    with zipfile.ZipFile("c", "w") as archive:
        archive.writestr("calibration.json", '{"version": 3}')
    assert "upgrade" in refused(tiny_file(), "c")
    with zipfile.ZipFile("c", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("calibration.json", '{"version": 2}' + " " * 10**6)
    assert "damaged" in refused(tiny_file(), "c")
    assert not Path("x.gguf").exists()


def test_sensitivity_predicts_the_kl_of_noise():
    model, _ = save_random_model("bart", noise=0.1)
    runner, generator = (
        Runner(unity_ggml.convert_model("bart").path, 1),
        torch.Generator().manual_seed(0),
    )
    ids = torch.randint(4, 400, (2, 40, 30), generator=generator)
    examples = [Example("text_encoder", s.numpy(), t.tolist()) for s, t in zip(*ids, strict=True)]
    predicted = measure_sensitivities(runner, examples)[
        "text_decoder.layers.1.ffn.inner_proj.weight"
    ]
    weight, found = model.model.decoder.layers[1].fc1.weight, []
    with torch.no_grad():
        p, original = (
            model(ids[0], decoder_input_ids=ids[1]).logits.double().log_softmax(-1),
            weight.clone(),
        )
        for _ in range(20):
            noise = (
                torch.randn(weight.shape, generator=generator)
                * original.square().mean(1, True).sqrt()
            )
            weight.copy_(original + 0.05 * noise)
            q = model(ids[0], decoder_input_ids=ids[1]).logits.double().log_softmax(-1)
            found.append((p.exp() * (p - q)).sum(-1).mean())
    # Both sides are means of random draws.
    assert np.square(predicted).sum(0).mean() * 0.05**2 == pytest.approx(np.mean(found), rel=0.25)


@pytest.mark.parametrize("calibrated", [False, True])
def test_auto_fits_and_beats_the_fixed_recipes(calibrated, calibration, tiny_file):
    base, options = tiny_file(), {"calibration": calibration if calibrated else None}
    budget = tiny_file("q5_0", "gguf").stat().st_size + 60_000
    auto = unity_ggml.quantize_model(
        base, "auto", ".", max_size=budget, save_recipe="r.json", **options
    )
    assert auto.path == Path("tiny.auto.gguf")
    assert 0.99 * budget < auto.path.stat().st_size <= budget
    names = "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1", "q3_k_m", "q4_k_m"
    fixed = [unity_ggml.quantize_model(base, name, f"{name}.gguf", **options) for name in names]
    ours, *theirs = kls(base, auto, *(each for each in fixed if each.size_bytes <= budget))
    assert ours <= min(theirs)
    assert (
        unity_ggml.quantize_model(base, "r.json", "again.gguf", **options).path.read_bytes()
        == auto.path.read_bytes()
    )


def test_budgets_at_the_extremes(tiny_file):
    arguments = "quantize", "auto", tiny_file(), "-o", "x.gguf"
    least = re.search(
        r"smallest possible size is .* \((.*) bytes", refusal(*arguments, "--max-size=1MB")
    )
    size = int(least[1].replace(",", ""))
    refusal(*arguments, "--max-size", size - 1)
    cli(*arguments, "--max-size", size)
    assert Path("x.gguf").stat().st_size <= size
    cli(*arguments, "--max-size", "1.5 GiB", "--tensor-type", "final_proj=q4_0")
    assert set(unity_ggml.inspect_model("x.gguf")["types"]) == {"f32", "q4_0", "i32"}
    assert "not a size" in refusal(*arguments, "--max-size=big")
    assert "over the 1,000" in refusal("quantize", "q8_0", tiny_file(), "--max-size=1kB")
    cli(*arguments, status=2)
