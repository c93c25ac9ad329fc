"""Folders that look like a whole transformers model, and are something else."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import unity_ggml
from tests.helpers.t5_models import TEXTS, save_t5
from tests.support import assert_close, cli, installed, read_json, refusal, run

T5_CONFIG = json.dumps({"model_type": "t5"}).encode()
# The start of what CTranslate2 writes: its version, and the name of the model's class.
CTRANSLATE2 = struct.pack("<IH", 6, 16) + b"TransformerSpec\0" + struct.pack("<II", 7, 0)
CTRANSLATE2_CONFIG = json.dumps({"add_source_bos": False, "decoder_start_token": "</s>"}).encode()


def write(folder, files):
    for name, data in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)


def save_as(class_name, whole_class=transformers.T5ForConditionalGeneration, **options):
    """Saves the part of a whole model that a class loads, as users do with a published one."""
    _, tokenizer = save_t5("whole", whole_class, **options)
    model = getattr(transformers, class_name).from_pretrained("whole").eval()
    model.save_pretrained("part")
    tokenizer.save_pretrained("part")
    return model, tokenizer


@pytest.mark.parametrize("family", ["T5", "MT5"])
def test_an_encoder_alone(family):
    whole_class = getattr(transformers, f"{family}ForConditionalGeneration")
    model, tokenizer = save_as(f"{family}EncoderModel", whole_class)
    with torch.no_grad():
        states = [model(**tokenizer(text, return_tensors="pt"))[0][0] for text in TEXTS]
    expected = np.stack([each.mean(0) for each in states])

    cli("convert", "part", "--verify", "-o", "x.gguf")
    assert_close(unity_ggml.load("x.gguf", 1).embed(TEXTS), expected, 1e-5)
    cli("quantize", "q8_0", "x.gguf")
    cli("verify", "x.q8_0.gguf", "--source=part")
    cli("embed", "x.q8_0.gguf", TEXTS[1], "-o", "vectors.npy")
    # `verify` has bounded each layer's error. This shows that the vector is still this text's.
    assert np.linalg.norm(expected - np.load("vectors.npy"), axis=1).argmin() == 1
    for flags in [], ["--to=deu"]:
        assert "an encoder, which `embed` runs" in refusal("translate", "x.gguf", TEXTS[0], *flags)

    Path("part/modules.json").write_text("[]")
    assert "modules of sentence-transformers" in cli("convert", "part").stderr


def test_an_output_projection_that_was_not_saved_is_not_made_up():
    save_as("T5Model", tie_word_embeddings=False)
    assert "has no lm_head.weight" in refusal("convert", "part")
    cli("convert", "part", "--parts=text_encoder")


def test_byt5():
    save_t5("byt5")
    for name in "spiece.model", "tokenizer.json":
        Path("byt5", name).unlink()
    transformers.ByT5Tokenizer().save_pretrained("byt5")
    assert "its tokenizer is a ByT5Tokenizer, which is not" in refusal("convert", "byt5")
    config = read_json(Path("byt5/config.json")) | {"tokenizer_class": "ByT5Tokenizer"}
    write("checkpoint", {"config.json": json.dumps(config).encode()})
    assert "ByT5" in refusal("convert", "checkpoint")


@pytest.mark.parametrize(
    ("what", "files"),
    [
        ("a CTranslate2 model", {"model.bin": CTRANSLATE2, "config.json": CTRANSLATE2_CONFIG}),
        ("a CTranslate2 model", {"model.bin": CTRANSLATE2, "config.json": T5_CONFIG}),
        ("a CTranslate2 model", {"model/model.bin": CTRANSLATE2, "sentencepiece.model": b"x"}),
        ("an ONNX export", {"encoder_model.onnx": b"x", "config.json": T5_CONFIG}),
        ("an ONNX export", {"onnx/encoder_model.onnx": b"x", "config.json": T5_CONFIG}),
        ("an OpenVINO export", {"openvino_encoder_model.bin": b"x", "config.json": T5_CONFIG}),
        ("a TensorFlow model", {"tf_model.h5": b"x", "training_args.bin": b"x"}),
        ("a Flax model", {"flax_model.msgpack": b"x", "config.json": T5_CONFIG}),
    ],
)
def test_an_export_is_refused_as_what_it_is(what, files):
    write("export", files)
    for source in "export", f"export/{next(iter(files))}":
        assert f"{source} is {what}" in refusal("convert", source)


def test_an_export_beside_the_weights_is_passed_over(state_dict, save_checkpoint):
    folder = save_checkpoint(state_dict).parent
    write(folder, {"onnx/model.onnx": b"x", "tf_model.h5": b"x"})
    cli("convert", folder, "--parts=text_encoder")
    shutil.move(folder / "model.pt", folder / "model.bin")
    cli("convert", folder, "--parts=text_encoder")


def test_an_export_on_the_hub_is_refused_before_it_is_downloaded(hub):
    write("export", {"model.bin": CTRANSLATE2, "config.json": CTRANSLATE2_CONFIG})
    for path in Path("export").resolve().iterdir():
        hub.publish("me/export", path.name, path)
    result = run(installed("convert-unity"), "me/export", env=hub.environment, status=1)
    assert "me/export is a CTranslate2 model" in result.stderr
    assert [Path(key).name for key, _ in hub.downloads] == ["config.json"]
