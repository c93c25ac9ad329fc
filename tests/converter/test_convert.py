"""Checkpoints and cards as users have them, good and bad."""

import argparse
import errno
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml

import unity_ggml
from benchmarks.random_models import write_tokenizer
from tests.helpers.mpt_models import save_mpt
from tests.support import (
    TINY,
    TINY_CHECKPOINT,
    assert_close,
    cli,
    installed,
    read_json,
    refusal,
    run,
    shared,
)
from unity_ggml.formats import read_file, storage


def assert_converts_to(expected, *arguments):
    cli("convert", *arguments, "-o", "out.ggml")
    assert Path("out.ggml").read_bytes() == expected.read_bytes()


def test_the_main_job_as_typed():
    run(installed("convert-unity"), TINY)
    run(installed("quantize"), "q8_0")
    assert sorted(path.name for path in Path().iterdir()) == [
        "unity_tiny.ggml",
        "unity_tiny.q8_0.ggml",
    ]


def test_converting_and_loading_import_neither_torch_nor_the_hub():
    script = (
        f"import sys, unity_ggml.cli; unity_ggml.load(unity_ggml.convert_model({str(TINY)!r}));"
        "print({'torch', 'huggingface_hub'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", script).stdout == "set()\n"


@pytest.mark.parametrize(
    "form", ["bare", "legacy", "parameters", "strided", "double", "one buffer"]
)
def test_ways_to_save_a_checkpoint(form, state_dict, save_checkpoint, tiny_file):
    floats = {key: tensor for key, tensor in state_dict.items() if tensor.is_floating_point()}
    if form == "parameters":
        state_dict |= {key: torch.nn.Parameter(tensor) for key, tensor in floats.items()}
    elif form == "strided":
        state_dict |= {key: t.mT.contiguous().mT for key, t in floats.items() if t.ndim > 1}
    elif form == "double":
        state_dict |= {key: tensor.double() for key, tensor in floats.items()}
    elif form == "one buffer":
        pieces = torch.cat([t.flatten() for t in floats.values()]).split(
            [t.numel() for t in floats.values()]
        )
        state_dict |= {
            key: piece.view(floats[key].shape) for key, piece in zip(floats, pieces, strict=True)
        }
    contents = (
        state_dict if form == "bare" else {"model": state_dict, "args": argparse.Namespace(a=1)}
    )
    path = save_checkpoint(contents, _use_new_zipfile_serialization=form != "legacy")
    assert_converts_to(tiny_file(), path)


def test_bfloat16_safetensors(state_dict):
    state = {k: t.bfloat16() if t.is_floating_point() else t for k, t in state_dict.items()}
    safetensors.torch.save_file(state, "model.safetensors")
    cli("convert", "model.safetensors", "--card", TINY / "card.json", "-o", "x.gguf")
    found = read_file(Path("x.gguf")).model.tensor("final_proj.weight").numpy()
    np.testing.assert_array_equal(found, state["final_proj.weight"].float())


def test_no_code_from_a_pickle_runs(state_dict, save_checkpoint, tiny_file):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    extras = {"payload": Payload(), "array": np.arange(3), "set": {1}, "path": Path("x")}
    assert_converts_to(tiny_file(), save_checkpoint({"model": state_dict, **extras}))
    assert not Path("ran").exists()


def test_an_output_projection_that_differs_stays_untied(state_dict, save_checkpoint, goldens):
    state_dict["final_proj.weight"] = state_dict["final_proj.weight"] * 2
    model = unity_ggml.load(unity_ggml.convert_model(save_checkpoint(state_dict), "x.gguf"))
    assert_close(
        model.forward("final_proj", goldens["final_proj.x"]), 2 * goldens["final_proj.y"], 1e-4
    )
    tokens, expected = goldens["embedding_frontend.tokens"], goldens["embedding_frontend.y"]
    assert_close(model.forward("text_decoder_frontend", tokens), expected, 1e-4)


@pytest.mark.parametrize(
    ("has_text_encoder", "speech", "decoder"),
    [(True, "speech_encoder.", "shared_decoder."), (False, "encoder.", "decoder.")],
)
def test_fairseq_prefixes_without_t2u(has_text_encoder, speech, decoder, save_checkpoint, goldens):
    prefixes = {"encoder.": speech, "target_letter_decoder.": decoder}
    if has_text_encoder:
        prefixes["text_encoder."] = "text_encoder."
    state = {
        new + key.removeprefix(old).replace("linear_q", "q_proj"): tensor
        for key, tensor in torch.load(shared("reference/unity_tiny/unity_tiny.fairseq.pt"))[
            "model"
        ].items()
        for old, new in prefixes.items()
        if key.startswith(old)
    }
    options = "--hparams", "t2u_config=null", "--hparams", f"use_text_encoder={has_text_encoder}"
    cli("convert", save_checkpoint({"model": state}), *options, "-o", "x.ggml")
    model = unity_ggml.load("x.ggml")
    assert ("text_encoder" in model.layers) == has_text_encoder
    found = model.forward("speech_encoder", goldens["speech_encoder_even.fbank"])
    assert_close(found, goldens["speech_encoder_even.y"], 1e-4)


def test_wrong_tensors_are_listed_together(save_checkpoint):
    state = torch.load(shared("reference/unity_tiny/unity_tiny.fairseq.pt"))["model"]
    del state["text_encoder.layers.0.fc1.weight"], state["encoder.adaptor.out_ln.bias"]
    state["stray.weight"] = torch.ones(3)
    state["decoder.layers.0.fc2.weight"] = state["decoder.layers.0.fc2.weight"].T
    message = refusal("convert", save_checkpoint({"model": state}))
    assert (
        "text_encoder.layers.0.fc1.weight (text_encoder.layers.0.ffn.inner_proj.weight)" in message
    )
    assert "encoder.adaptor.out_ln.bias" in message
    assert "stray.weight" in message
    assert "expected (128, 32), found (32, 128)" in message


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "HTML page"),
        (b"just some words", "not a PyTorch checkpoint"),
        (TINY_CHECKPOINT.read_bytes()[:3000000], "truncated"),
        (b"\xff\x00\x00\x00\x00\x00\x00\x00{", "truncated"),
    ],
    ids=["empty", "lfs", "html", "text", "cut", "cut safetensors"],
)
def test_a_file_that_is_no_checkpoint(contents, message):
    Path("model.pt").write_bytes(contents)
    assert message in refusal("convert", "model.pt")


def test_shapes_are_not_guessed_from():
    shutil.copy(TINY_CHECKPOINT, "model.pt")
    assert "--card" in refusal("convert", "model.pt")


def test_wrong_tokenizers():
    write_tokenizer(Path("big.model"), 500)
    message = refusal("convert", TINY, "--tokenizer", "big.model")
    assert "500 pieces" in message
    assert "428 tokens" in message
    assert "not a SentencePiece" in refusal("convert", TINY, "--tokenizer", TINY / "card.json")
    assert "No such file" in refusal("convert", TINY, "--tokenizer", "absent.model")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_yaml_card_with_a_base(encoding, tiny_file):
    card = read_json(TINY / "card.json")
    base = {
        "name": "base",
        "langs": card.pop("langs"),
        "tokenizer": (TINY / "tokenizer.model").as_uri(),
    }
    del card["tokenizer"]
    card |= {"base": "base", "checkpoint": str(TINY_CHECKPOINT)}
    text = yaml.safe_dump_all([base, card]).replace("\n", "\r\n")
    Path("mine.yaml").write_bytes(text.encode(encoding))
    assert_converts_to(tiny_file(), "mine.yaml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_arch": "huge"}, "'huge', not one of medium"),
        ({"base": "nothing"}, "base 'nothing'"),
        ({"langs": ["eng", False]}, "in quotes"),
        ({"langs": ["eng", "eng"]}, "eng twice"),
        ({"default_lang": "zzz"}, "not in `langs`"),
        ({"model_config": {"model_dmi": 1}}, "did you mean model_dim"),
        ({"model_config": {"model_dim": "wide"}}, "must be of type int"),
        ({"model_config": {"adaptor_stride": 0}}, "from 1 to"),
        ({"model_config": {"num_adaptor_layers": 10**6}}, "to 1024"),
        ({"model_config": {"use_conformer_adaptor": True}}, "use_conformer_adaptor = True"),
        ({"model_config": {"mt_model_config": {"num_encoder_attn_heads": 7}}}, "7 heads"),
    ],
)
def test_a_wrong_card(changes, message):
    Path("card.yaml").write_text(yaml.safe_dump(read_json(TINY / "card.json") | changes))
    assert message in refusal("convert", TINY_CHECKPOINT, "--card", "card.yaml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["whisper-tiny"], "starts with its owner, as openai/whisper"),
        (["seamlessm4t_medium"], "did you mean seamlessM4T_medium?"),
        (["models/absent.pt"], "no such file"),
        (["."], "no checkpoint"),
        ([TINY, "-o", "model.pt"], ".ggml or .gguf"),
        ([TINY, "--parts", "vocoder"], "it has speech, text, t2u"),
        ([TINY, "--layers", "("], "not a regular expression"),
        ([TINY, "--layers", "nothing"], "matches no tensor"),
        ([TINY, "--card", "absent.json"], "no such card"),
    ],
)
def test_wrong_arguments(arguments, message):
    assert message in refusal("convert", *arguments)
    assert not list(Path().iterdir())


def test_hparams_reach_the_layers():
    result = cli(
        "convert",
        TINY,
        "--hparams",
        "mt_model_config__num_encoder_attn_heads=8",
        "--hparams",
        "heads=2",
    )
    assert (
        unity_ggml.load("unity_tiny.ggml").layer_config["text_encoder.layers.1.self_attn.num_heads"]
        == 8
    )
    assert "heads is recorded, but changes no layer" in result.stderr
    cli("convert", TINY, "--hparams", "heads", status=2)


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
@pytest.mark.parametrize(
    ("option", "kept", "lost"),
    [
        ("--parts=speech,text", "text_encoder_frontend", None),
        ("--parts=text_encoder", "text_encoder_frontend", "final_proj"),
        ("--parts=speech", "speech_encoder", "text_decoder"),
        (
            r"--layers=text_encoder_frontend|text_decoder\.layers\.1",
            "text_decoder.layers.1",
            "text_decoder",
        ),
        (
            r"--layers=speech_encoder\.inner\.layers\.1",
            "speech_encoder.inner.layers.1",
            "speech_encoder",
        ),
    ],
)
def test_a_filtered_file_runs_what_it_has(option, kept, lost, suffix):
    cli("convert", TINY, option, "-o", f"x.{suffix}", "--verify")
    assert "t2u" not in unity_ggml.inspect_model(f"x.{suffix}")["parts"]
    layers = unity_ggml.load(f"x.{suffix}").layers
    assert kept in layers
    assert lost not in layers


def test_a_name_that_is_not_utf8():
    save_mpt("mpt", d_model=32, n_heads=2)
    name = Path("mpt").rename(os.fsdecode(b"caf\xe9"))
    run(installed("convert-unity"), name, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert unity_ggml.inspect_model(f"{name}.gguf")["name"] == "caf?"


def test_paths_with_spaces_and_other_scripts(tiny_file):
    folder = shutil.copytree(TINY, Path("модели 模型 #1"))
    cli("convert", folder, "-o", "out put/ملف é.ggml")
    assert Path("out put/ملف é.ggml").read_bytes() == tiny_file().read_bytes()
    cli("quantize", "q8_0", "out put/ملف é.ggml")
    assert "final_proj" in unity_ggml.load("out put/ملف é.q8_0.ggml").layers


def assert_only_the_older_file_is_left():
    assert [path.name for path in Path().iterdir()] == ["x.ggml"]
    assert Path("x.ggml").read_text() == "older"


def test_a_full_disk(monkeypatch):
    def fill(checksums):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("x.ggml").write_text("older")
    monkeypatch.setattr(storage, "_checksum_table", fill)
    assert "x.ggml: the disk is full" in refusal("convert", TINY, "-o", "x.ggml")
    assert_only_the_older_file_is_left()


def test_a_write_that_the_system_refuses():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    Path("x.ggml").write_text("older")
    result = run(installed("convert-unity"), TINY, "-o", "x.ggml", preexec_fn=limit, status=1)
    assert "x.ggml: cannot write: File too large" in result.stderr
    assert_only_the_older_file_is_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption(number, monkeypatch):
    Path("x.ggml").write_text("older")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(storage, "_checksum_table", lambda _: signal.raise_signal(number))
    try:
        cli("convert", TINY, "-o", "x.ggml", status=1)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_only_the_older_file_is_left()
