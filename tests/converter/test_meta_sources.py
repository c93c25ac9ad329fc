"""Meta's on-device sizes, fine-tunes, bilingual models and flags."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch

import unity_ggml
from benchmarks.random_models import random_tensor
from tests.helpers.small_models import write_tokenizer
from tests.helpers.training import module_with, save_as_metas_fine_tuner
from tests.helpers.translation_goldens import assert_same, check_beams
from tests.support import (
    GOLDENS,
    SPEECH_SAMPLES,
    TEXT_SAMPLES,
    TINY,
    TINY_CHECKPOINT,
    assert_close,
    cli,
    parse_ggml,
    read_json,
    refusal,
    shared,
)
from unity_ggml.converter import Source, load_source
from unity_ggml.converter.hub import cards
from unity_ggml.formats import Role, read_file
from unity_ggml.formats.architectures.config import updated

CLIP, SENTENCE = GOLDENS / "audio/s00_eng.wav", "Three blue birds sing."


@pytest.mark.parametrize("name", ["unity_base", "unity_base_v2", "nllb_dense_1b", "nllb_dense_3b"])
def test_presets_are_the_published_configs(name):
    manifest = read_json(shared(f"reference/manifests/{name}.json"))
    Path("card.json").write_text(
        json.dumps({key: manifest[key] for key in ("model_type", "model_arch")})
    )
    preset = cards.load_card("card.json").config
    assert cards.declare(updated(preset, manifest["config"])).root == cards.declare(preset).root


@pytest.mark.parametrize("name", ["seamless_nano", "seamless_micro"])
def test_an_on_device_card(name):
    lines = [sample["text"] for sample in TEXT_SAMPLES]
    ids = {"bos_id": 0, "pad_id": 1, "eos_id": 2, "unk_id": 3}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix="tokenizer",
        vocab_size=100,
        minloglevel=2,
        **ids,
    )
    hparams = {"mt_model_config__vocab_info__size": 110}
    declared = cards.declare(updated(cards.built_in_cards()[name].config, hparams))
    specs = {
        n: s
        for n, s in declared.specs.items()
        if s.role is not Role.POSITIONS and n not in declared.ties
    }
    torch.save(
        {"model": {n: random_tensor(n, spec.shape) for n, spec in specs.items()}}, "model.pt"
    )
    model = unity_ggml.load(
        unity_ggml.convert_model("model.pt", card=name, hparams=hparams, type="q8_0")
    )
    assert model.tokenize("a") == [
        *sentencepiece.SentencePieceProcessor("tokenizer.model").encode("a"),
        2,
    ]
    assert model.translate_audio(CLIP, tgt_lang="hin", max_length=3).tokens[:2] == [2, 101]
    assert model.detokenize([*model.tokenize("a"), 109]) == "a"

    # Meta's tokenizer for these models numbers the languages in alphabetical order.
    Path("mine.yaml").write_text(f"{{base: {name}, langs: [spa, eng, hin]}}")
    pieces = load_source(Source.of("model.pt", "mine.yaml", hparams=hparams)).vocabulary.pieces
    assert pieces[100:103] == ("__eng__", "__hin__", "__spa__")
    write_tokenizer(Path("other.model"))
    with pytest.raises(unity_ggml.UnityError, match="11 pieces"):
        load_source(Source.of("model.pt", name, "other.model", hparams))


def test_tables_padded_to_a_round_size(state_dict, save_checkpoint, model):
    padded = {
        key: torch.cat([tensor, torch.zeros(20, 128)]) if tensor.shape == (428, 128) else tensor
        for key, tensor in state_dict.items()
    }
    size = "mt_model_config__vocab_info__size=448"
    result = cli("convert", save_checkpoint(padded), "--hparams", size, "-o", "x.gguf")
    assert "the last 20 are taken for padding" in result.stderr
    found, expected = (
        each.translate(SENTENCE, tgt_lang="fra") for each in (unity_ggml.load("x.gguf"), model)
    )
    assert found.tokens == expected.tokens


@pytest.mark.usefixtures("process_group")
@pytest.mark.parametrize(
    ("mode", "is_distributed", "absent"),
    [
        ("SPEECH_TO_TEXT", False, "text_encoder or t2u"),
        ("SPEECH_TO_SPEECH", True, "text_encoder"),  # TEXT_TO_SPEECH saves the same keys.
    ],
)
def test_what_metas_fine_tuner_saves(mode, is_distributed, absent, state_dict):
    tuned = module_with(state_dict)
    save_as_metas_fine_tuner(tuned, mode, "tuned.pt", is_distributed=is_distributed)
    assert "fine-tune of unity_tiny" in refusal("convert", "tuned.pt")
    result = cli("convert", "tuned.pt", "--card", TINY / "card.json", "--verify")
    assert f"has no {absent};" in result.stderr
    check_beams(unity_ggml.load("tuned.ggml", threads=1), SPEECH_SAMPLES)
    assert "no complete text_encoder" in refusal("translate", "tuned.ggml", SENTENCE, "--to=fra")


@pytest.fixture
def tuned_table(state_dict):
    """Saves a speech-to-text fine-tune that has changed the tied table."""
    torch.manual_seed(0)
    table = state_dict["final_proj.weight"] + 0.01 * torch.randn(428, 128)
    state = {key: table if t.shape == table.shape else t for key, t in state_dict.items()}
    save_as_metas_fine_tuner(module_with(state), "SPEECH_TO_TEXT", "tuned.pt")
    return table.numpy()


@pytest.mark.parametrize("base", ["checkpoint", "file"])
def test_a_fine_tune_takes_missing_parts_from_its_base(base, tuned_table, model, tiny_file):
    base = TINY if base == "checkpoint" else tiny_file()
    cli("convert", "tuned.pt", "--base", base, "-o", "x.gguf")
    cli("verify", "x.gguf", "--source", "tuned.pt", "--base", base)
    np.testing.assert_array_equal(
        read_file(Path("x.gguf")).model.tensor("final_proj.weight").numpy(), tuned_table
    )
    tuned, tokens = unity_ggml.load("x.gguf"), model.tokenize(SENTENCE)
    assert_close(*(m.forward("text_encoder_frontend", tokens) for m in (tuned, model)), 1e-6)
    assert tuned.translate(SENTENCE, tgt_lang="fra") == model.translate(SENTENCE, tgt_lang="fra")
    assert "t2u" in unity_ggml.inspect_model("x.gguf")["parts"]


@pytest.mark.parametrize("form", ["ggml", "gguf", "meta"])
def test_a_bilingual_model(form):
    folder = shared("reference/bilingual_tiny")
    path = folder / "bilingual_tiny.f32.ggml"
    if form != "meta":
        path = unity_ggml.convert_model(folder, f"x.{form}", verify=True).path
    model, arrays = unity_ggml.load(path), np.load(folder / "logits.npz")
    memory = model.forward(
        "text_encoder", model.forward("text_encoder_frontend", arrays["source_tokens"])
    )
    hidden = model.forward(
        "text_decoder", model.forward("text_decoder_frontend", arrays["target_tokens"]), memory
    )
    assert_close(model.forward("final_proj", hidden), arrays["logits"], 1e-4)
    for sample in read_json(folder / "samples.json"):
        assert model.tokenize(sample["text"]) == sample["source_tokens"]
        for size, expected in sample["beam"].items():
            found = model.translate(sample["text"], beam_size=int(size), n_best=int(size))
            assert_same(found.hypotheses, expected)
    assert cli("translate", path, sample["text"]).output == expected[0]["text"] + "\n"


def test_a_bilingual_model_equals_metas_file():
    folder = shared("reference/bilingual_tiny")
    shutil.copytree(
        folder,
        "models/en-es",
        ignore=shutil.ignore_patterns("*.ggml"),
        copy_function=shutil.copyfile,
    )
    cli("convert", "-m", "models/en-es", "--model_type", "bitext")
    ours, theirs = parse_ggml("models/en-es.ggml"), parse_ggml(folder / "bilingual_tiny.f32.ggml")
    our_tensors, their_tensors = ours.pop("tensors"), theirs.pop("tensors")
    assert (ours, list(our_tensors)) == (theirs, list(their_tensors))
    for name, tensor in their_tensors.items():
        np.testing.assert_allclose(
            our_tensors[name], tensor, rtol=0, atol=2**-13 if "pos_enc" in name else 0
        )
    Path("models/en-es").chmod(0o755)
    Path("models/en-es/card.json").unlink()
    assert "--card" in refusal("convert", "models/en-es")


def test_metas_flags(tiny_file):
    cli("convert", "--model_name", TINY_CHECKPOINT, "--fp16", "--model_type", "UNITY")
    assert Path("unity_tiny.ggml").read_bytes() == tiny_file("f16").read_bytes()
    hparams = '{"adaptor_dropout_p": 0.5}'
    cli("convert", "-m", TINY, "--out", "x.ggml", "--layers", "text_encoder", "--hparams", hparams)
    assert unity_ggml.load("x.ggml").hparams["adaptor_dropout_p"] == 0.5
    assert "no complete text_decoder" in refusal("translate", "x.ggml", SENTENCE, "--to=fra")
    assert "type unity, not nllb" in refusal("convert", "-m", TINY, "--model_type=nllb")
    assert "TorchScript" in refusal("convert", "-m", TINY, "--model_type=bitext_scripted")
    cli("convert", TINY, "-m", TINY, status=2)


def test_metas_layer_names_for_nllb():
    model = load_source(Source.of(shared("reference/nllb_tiny"), layers="encoder"))
    assert list(model.root.children) == ["text_encoder_frontend", "text_encoder"]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_other_architectures_are_refused_by_name():
    torch.jit.script(torch.nn.Linear(2, 2)).save("scripted.ptl")
    torch.save({"generator": {"conv_pre.bias": torch.ones(2)}}, "voice.pt")
    torch.save(
        {"model": {"encoder.layers.3.moe_layer.experts.0.fc1.bias": torch.ones(2)}}, "54b.pt"
    )
    for source, message in {
        "scripted.ptl": "TorchScript",
        "voice.pt": "vocoder",
        "vocoder_v2": "a vocoder is not",
        "54b.pt": "mixture of experts",
    }.items():
        assert message in refusal("convert", source)
