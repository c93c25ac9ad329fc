"""Every architecture, type and command on a device, as it rounds by default."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers import bart_models, t5_models, w2v_bert_models
from tests.helpers.model_files import reseal
from tests.helpers.mpt_models import save_mpt
from tests.helpers.products import stored_weights
from tests.helpers.small_models import write_unity
from tests.helpers.speaking_models import V1, V2, save_speaking_model
from tests.helpers.translation_goldens import translate
from tests.helpers.whisper_models import save_whisper
from tests.support import (
    ALL_QUANTIZED,
    SPEECH_SAMPLES,
    TEXT_SAMPLES,
    TINY,
    assert_close,
    cli,
    run,
    shared,
)
from unity_ggml import DeviceError, NativeError, convert_model
from unity_ggml.native_loader import install_prefix
from unity_ggml.native_loader.library import library

TEXT, FRENCH = "Three blue birds sing.", "Trois oiseaux bleus chantent."
LANGUAGES = {"src_lang": "eng", "tgt_lang": "fra"}


def save_source(architecture):
    """The random models are 256 wide, which the K types need."""
    match architecture:
        case "unity_tiny":
            return TINY
        case "unity":
            write_unity("source", dim=256, heads=4, inner=256)
        case "speaking_v1":
            save_speaking_model(V1, "source")
        case "speaking_v2":
            save_speaking_model(V2, "source")
        case "bart":
            bart_models.save_random_model("source", 0.03, d_model=256, encoder_ffn_dim=256)
        case "w2v_bert":
            w2v_bert_models.save_random_model("source", hidden_size=256, num_attention_heads=4)
        case "t5":
            t5_models.save_madlad("source", d_model=256, d_kv=64, d_ff=256)
        case "mpt":
            save_mpt("source", d_model=256, n_heads=4)
        case "whisper":
            save_whisper("source", width=256)
        case _:
            return shared(f"reference/{architecture}")
    return "source"


@pytest.mark.parametrize(
    "architecture",
    [
        *("unity_tiny", "unity_tiny_hf", "nllb_tiny", "bilingual_tiny", "mpt_tiny/hf"),
        *("unity", "bart", "w2v_bert", "mpt", "t5", "speaking_v1", "speaking_v2", "whisper"),
    ],
)
def test_verify_passes_with_every_layer_on_the_device(architecture, device, caplog):
    source = save_source(architecture)
    for type in "f32", "f16", "q8_0", "q4_k_m":
        summary = convert_model(source, f"{type}.gguf", type=type, verify=True, device=device)
        assert summary.verification.ok
    assert "cannot run" not in caplog.text


def test_verify_finds_a_layer_that_the_device_gets_slightly_wrong(device, tiny_file, monkeypatch):
    forward, wrong = unity_ggml.native_loader.NativeModel.forward, "text_decoder.layers.1.ffn"

    def faulty(model, name, *inputs):
        return forward(model, name, *inputs) * (1.01 if name == wrong else 1)

    monkeypatch.setattr(unity_ggml.native_loader.NativeModel, "forward", faulty)
    assert unity_ggml.verify_model(tiny_file(), TINY, device=device).first_failure.name == wrong


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", *ALL_QUANTIZED])
def test_products_use_gguf_pys_values(type, load):
    torch.manual_seed(0)
    module = torch.nn.Linear(512, 75)
    model = load(convert_model(module, "x.gguf", type=type))
    weights = stored_weights("x.gguf", type)
    # Eight bits hold these inputs exactly, so only weights and sums are rounded, to f16.
    x = np.random.default_rng(0).integers(-8, 9, (40, 512)).astype(np.float32)
    x[:, ::32] = 127
    for width in 1, 5, 40:
        expected = x[:width] @ weights.T + module.bias.data.numpy()
        assert_close(model.forward("", x[:width]), expected, 2e-3)


def test_f32_gives_the_goldens_tokens(load, tiny_file):
    model = load(tiny_file())
    for sample in TEXT_SAMPLES + SPEECH_SAMPLES:
        if sample["reference"]:
            found, expected = translate(model, sample), sample["beam"]["5"][0]
            assert (found.tokens, found.text) == (expected["tokens"], expected["text"])
            assert found.score == pytest.approx(expected["score"], abs=5e-3)


def test_a_batch_and_several_threads_give_the_same_texts(load, tiny_file):
    model = load(tiny_file())
    texts = [
        each["text"] for each in TEXT_SAMPLES if each["src_lang"] == "eng" and each["reference"]
    ]
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda text: model.translate(text, **LANGUAGES), texts))
    assert len(set(alone)) > 1
    assert model.translate(texts, **LANGUAGES) == alone


def test_steps_reuse_a_graph_and_fetch_only_the_best_tokens(load, tiny_file):
    model, num_steps = load(tiny_file()), 60
    model.translate(TEXT, **LANGUAGES, min_length=num_steps, max_length=num_steps, raw=True)
    with model._context() as context:
        usage = library().unity_context_usage(context)
    # New graphs: the encoder, the prefix, five beams, longer rows, larger caches and the last step.
    assert usage.num_graphs > num_steps
    assert usage.num_graphs - usage.num_reused_graphs <= 10
    logit_bytes = num_steps * 5 * 428 * 4
    assert 0 < usage.bytes_fetched < logit_bytes / 5


def test_the_observer_sees_each_products_inputs(load, tiny_file):
    model, seen = load(tiny_file()), {}
    x = np.random.default_rng(0).normal(size=(1, 6, 128)).astype(np.float32)
    ffn = "text_encoder.layers.0.ffn"
    assert_close(model.forward(ffn, x, products=seen), model.forward(ffn, x), 1e-5)
    np.testing.assert_array_equal(seen[f"{ffn}.inner_proj.weight"], x[0])
    inner = model.forward(f"{ffn}.inner_proj", x)[0].clip(0)
    assert_close(seen[f"{ffn}.output_proj.weight"], inner, 1e-5)


def test_weights_that_give_nan_are_an_error(load, tiny_file):
    data = bytearray(tiny_file("f32", "gguf").read_bytes())
    tensors = gguf.GGUFReader(tiny_file("f32", "gguf")).tensors
    (offset,) = (t.data_offset for t in tensors if t.name == "text_decoder.layer_norm.weight")
    data[offset : offset + 4] = np.float32("nan").tobytes()
    Path("nan.gguf").write_bytes(data)
    reseal("nan.gguf", tiny_file("f32", "gguf"))
    with pytest.raises(NativeError, match="not finite"):
        load("nan.gguf").translate(TEXT, **LANGUAGES)


def test_every_command_takes_the_device(device, monkeypatch):
    loaded_on, load = [], library().unity_model_open

    def record(options, model):
        loaded_on.append(options.device.decode().partition(":")[0])
        return load(options, model)

    def command(*arguments):
        loaded_on.clear()
        output = cli(*arguments, "--device", device).stdout
        assert loaded_on[-1] == device.partition(":")[0]
        return output

    monkeypatch.setattr(library(), "unity_model_open", record)
    Path("text").write_text(f"{TEXT}\n" * 9)
    command("convert", TINY, "-o", "tiny.gguf", "--parts", "text", "--verify")
    command("verify", "tiny.gguf", "--source", TINY)
    assert command("translate", "tiny.gguf", TEXT, "--to", "fra") == f"{FRENCH}\n"
    command("calibrate", "tiny.gguf", "--input", "text", "--to", "fra")
    cli("quantize", "q8_0", "tiny.gguf", "--calibration", "tiny.calibration")
    command("compare", "tiny.gguf", "tiny.q8_0.gguf", "--input", "text", "--max-kl", 0.01)
    command("release", TINY, "-o", "release", "--parts", "text")
    command("check", "release")

    save_mpt("mpt")
    cli("convert", "mpt", "-o", "mpt.gguf")
    command("generate", "mpt.gguf", TEXT, "--draft", "mpt.gguf", "--max-tokens", 8)
    found = json.loads(command("perplexity", "mpt.gguf", "text", "--context", 16, "--json"))
    monkeypatch.delenv("UNITY_KERNELS", raising=False)
    expected = unity_ggml.load("mpt.gguf").perplexity(Path("text").read_text(), 16)
    assert found["perplexity"] == pytest.approx(expected.perplexity, rel=0.01)


def test_a_model_that_is_too_large_is_told_what_fits(device, load, tiny_file, monkeypatch):
    path = tiny_file("f32", "gguf")
    monkeypatch.setenv("UNITY_DEVICE_MEMORY", "13000000")
    with pytest.raises(DeviceError):  # And no report that the file is wrong.
        unity_ggml.verify_model(path, TINY, device=device)
    with pytest.raises(DeviceError, match=r"weights take 17 MB, but .* room for 6 MB") as refused:
        load(path)
    advice = str(refused.value).split("`")[1].split()[1:]
    with monkeypatch.context() as on_the_cpu:
        on_the_cpu.delenv("UNITY_KERNELS", raising=False)
        cli(*advice, path, "-o", "smaller.gguf")
    assert load("smaller.gguf").translate(TEXT, **LANGUAGES) == FRENCH


def test_auto_takes_a_gpu_that_has_room(gpu, tiny_file, monkeypatch):
    path = tiny_file()
    gpus = [each.name for each in unity_ggml.list_devices()[1:]]
    assert unity_ggml.load(path, device="auto").device in gpus
    monkeypatch.setenv("UNITY_DEVICE_MEMORY", "1000")
    assert unity_ggml.load(path, device="auto").device == "cpu"


def test_a_gpu_that_is_not_there_is_told_which_are(gpu, tiny_file):
    back_end = gpu.partition(":")[0]
    with pytest.raises(DeviceError, match=f"no device {back_end}:99, only cpu, .*{back_end}:0"):
        unity_ggml.load(tiny_file(), device=f"{back_end}:99")


def test_a_draft_on_another_device_is_refused(gpu, load):
    save_mpt("mpt")
    path = convert_model("mpt", "mpt.gguf")
    with pytest.raises(NativeError, match="the draft: it must be on"):
        load(path).generate(TEXT, draft=unity_ggml.load(path))


def test_the_console_runs_on_a_gpu(gpu, tiny_file):
    console = install_prefix() / "bin" / "unity"
    assert f"{gpu.partition(':')[0]}:0\t" in run(console, "--devices").stdout
    result = run(console, "-m", tiny_file(), "--text", "--device", gpu, input=f"{TEXT} fra\n")
    assert result.stdout == f"Translation: {FRENCH}\n"


def test_the_child_of_a_fork_gets_an_error(gpu, load, tiny_file):
    model = load(tiny_file())
    model.translate(TEXT, **LANGUAGES)
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(DeviceError, match="after a fork"):
                model.translate(TEXT, **LANGUAGES)
            del model
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_what_falls_back_to_the_cpu_is_right_and_is_reported(gpu, load, caplog):
    if "llvmpipe" not in unity_ggml.list_devices()[-1].description:
        pytest.skip("needs lavapipe, whose shaders reach only 128 MiB of a buffer")
    torch.manual_seed(0)
    module = torch.nn.Linear(4096, 8200)
    model, x = load(convert_model(module, "x.gguf")), torch.randn(3, 4096)
    for _ in range(2):
        assert_close(model.forward("", x.numpy()), module(x).detach().numpy(), 1e-5)
    assert model.fallbacks == ["MUL_MAT of 8200 by 4096 values in f32"]
    assert caplog.text.count(f"vulkan:0 cannot run {model.fallbacks[0]}") == 1
