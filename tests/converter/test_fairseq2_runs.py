"""Folders that fairseq2 0.8.1's trainer saved, against the values that it computes from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import yaml

import unity_ggml
from tests.support import GOLDENS, TINY, assert_close, cli, read_json, refusal
from unity_ggml.converter import Source, fairseq2, load_source
from unity_ggml.converter.hub import cards
from unity_ggml.converter.readers.fairseq2_run import find_step

RUNS = GOLDENS / "fairseq2_runs"
STEP = "run/checkpoints/step_300"
SHARDED = "run/checkpoints/step_1/model"
SHARD = "pp_00/tp_00/sdp_00.pt"
LANGS = ["eng", "fra", "deu", "spa"]


def copy_run(name="nllb", to="run"):
    """Copies a run to where it was trained, which is beside its tokenizer."""
    shutil.copy(TINY / "tokenizer.model", ".")
    return Path(shutil.copytree(RUNS / name, to))


def edit(path, section, /, **changes):
    fields = yaml.safe_load(Path(path).read_text())
    inner = fields
    for key in section.split():
        inner = inner[key]
    inner.update(changes)
    Path(path).write_text(yaml.safe_dump(fields))


def saved_weights():
    return torch.load(RUNS / "nllb/checkpoints/step_300/model" / SHARD)


def save_shard(weights, model, shard=SHARD):
    Path(model, shard).parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights, Path(model, shard))


def load(location, **options):
    return load_source(Source.of(location, **options))


def assert_has_saved_weights(model):
    for key, expected in saved_weights().items():
        name = key if key.startswith("final_proj") else f"text_{key}"
        np.testing.assert_array_equal(model.tensor(name).numpy(), expected, key)


@pytest.mark.parametrize("name", ["nllb", "nllb_fsdp", "nllb_tp_fsdp"])
def test_nllb_computes_what_fairseq2_does(name):
    cli("convert", copy_run(name), "-o", "x.gguf", "--verify")
    model, expected = unity_ggml.load("x.gguf"), np.load(RUNS / "expected.npz")
    memory = model.forward(
        "text_encoder", model.forward("text_encoder_frontend", expected["source"])
    )
    target = model.forward("text_decoder_frontend", expected["target"])
    logits = model.forward("final_proj", model.forward("text_decoder", target, memory))
    assert_close(logits, expected["logits"], 1e-5)
    for sample in read_json(RUNS / "translations.json"):
        languages = "--from", sample["src_lang"], "--to", sample["tgt_lang"]
        found = cli("translate", "x.gguf", sample["text"], *languages, "--beam-size", 4).stdout
        assert found == sample["translation"] + "\n"
    assert unity_ggml.inspect_model("x.gguf")["default_language"] == "deu"


def test_w2v_bert_computes_what_fairseq2_does():
    assert not cli("convert", RUNS / "w2vbert", "--verify", "-o", "x.gguf").stderr
    model, expected = unity_ggml.load("x.gguf"), np.load(RUNS / "expected.npz")
    assert_close(model.forward("speech_encoder", expected["fbank"]), expected["encoded"], 1e-5)
    soundfile.write("second.wav", np.sin(np.arange(16000) / 9), 16000)
    cli("embed", "x.gguf", "--audio", "second.wav", "-o", "x.npy")
    assert np.load("x.npy").shape == (1, 16)


@pytest.mark.parametrize("name", ["nllb_fsdp", "nllb_tp_fsdp"])
def test_shards_join_exactly_in_any_range_of_rows(name):
    model = load(copy_run(name))
    assert_has_saved_weights(model)
    assert model.ties == load(copy_run(to="plain")).ties
    for key in "inner_proj", "output_proj":
        tensor = model.tensor(f"text_encoder.layers.1.ffn.{key}.weight")
        expected = saved_weights()[f"encoder.layers.1.ffn.{key}.weight"]
        for start in range(tensor.num_rows):
            for stop in range(start + 1, tensor.num_rows + 1):
                np.testing.assert_array_equal(tensor.floats(start, stop), expected[start:stop])


@pytest.mark.parametrize(
    "inside",
    [
        *(".", "config.yaml", "checkpoints", "checkpoints/model.yaml", "checkpoints/step_1"),
        *(f"checkpoints/step_1/model/{rest}" for rest in ("", "pp_00", "pp_00/tp_01", SHARD)),
        "checkpoints/step_1/model/pp_00/tp_01/sdp_01.pt",
    ],
)
def test_anything_in_a_run_names_the_whole_model(inside):
    model = load(copy_run("nllb_tp_fsdp") / inside)
    assert model.name == "run-step_1"
    assert_has_saved_weights(model)


def test_a_step_converts_from_inside_its_folder(monkeypatch):
    copy_run("nllb_fsdp")
    monkeypatch.chdir(f"{SHARDED}/pp_00/tp_00")
    assert_has_saved_weights(load("sdp_01.pt"))


def test_the_last_finished_step_is_taken_and_named():
    copy_run()
    other = {key: torch.zeros_like(tensor) for key, tensor in saved_weights().items()}
    for step in "step_90", "step_400.tmp":
        save_shard(other, f"run/checkpoints/{step}/model")
    Path("run/checkpoints/scores").mkdir()
    for step, score in (90, "-1.5"), (300, "-2.5"):
        Path(f"run/checkpoints/scores/step_{step}.txt").write_text(f"{score}\n")
    result = cli("convert", "run", "-o", "x.gguf")
    assert "took step_300, the last finished step; step_90 has the best score" in result.stderr
    assert_has_saved_weights(load("x.gguf"))
    assert not load("run/checkpoints/step_90").tensor("final_proj.weight").numpy().any()
    for inside in "", f"model/{SHARD}":
        message = refusal("convert", f"run/checkpoints/step_400.tmp/{inside}")
        assert "has not finished saving step_400.tmp" in message


def test_the_folder_of_a_sweep_is_entered_if_it_is_the_only_one():
    copy_run(to="out/ws_1.0a1b2c3d")
    assert load("out").name == "out-step_300"
    copy_run(to="out/ws_8.ffffffff")
    message = refusal("convert", "out")
    assert "several runs" in message and "ws_8.ffffffff" in message


def test_a_run_that_is_named_like_a_card_is_not_taken_for_it():
    assert_has_saved_weights(load(copy_run(to="nllb-200_dense_1b")))


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        (["tp_00/sdp_00.pt"], "sdp_00.pt is missing"),
        (["tp_00"], "tp_00 is missing"),
        (["tp_01/sdp_01.pt"], "different numbers of shards"),
        (["tp_01"], "only part of a sharded model"),
        (["tp_00/sdp_01.pt", "tp_01/sdp_01.pt"], "only part of a sharded model"),
    ],
)
def test_a_lost_shard_is_refused(lost, message):
    copy_run("nllb_tp_fsdp")
    for index, name in enumerate(lost):
        Path(SHARDED, "pp_00", name).rename(f"lost{index}")
    assert message in refusal("convert", "run")


def test_a_shard_that_was_copied_out_is_refused():
    copy_run("nllb_fsdp")
    shutil.copy(f"{SHARDED}/{SHARD}", "best.pt")
    for options in (), ("--card", "run/checkpoints/model.yaml"):
        message = refusal("convert", "best.pt", *options)
        assert "only part of a sharded model" in message and "pp_NN/tp_NN/sdp_NN.pt" in message


def test_a_shard_of_another_type_is_refused():
    copy_run("nllb_fsdp")
    save_shard({key: t.half() for key, t in torch.load(f"{SHARDED}/{SHARD}").items()}, SHARDED)
    assert "do not fit together" in refusal("convert", "run")


def test_the_last_ranks_may_have_nothing_of_a_tensor():
    copy_run()
    for rank in range(12):
        # FSDP cuts as `chunk` does. Version 1 saves an empty vector for a rank that is left over.
        pieces = {key: (*t.chunk(12), *[torch.Tensor()] * 12) for key, t in saved_weights().items()}
        shard = {key: each[rank].clone() for key, each in pieces.items()}
        save_shard(shard, f"{STEP}/model", f"pp_00/tp_00/sdp_{rank:02d}.pt")
    assert_has_saved_weights(load("run"))


def test_every_rank_has_the_whole_of_a_buffer():
    model = copy_run("w2vbert") / "checkpoints/step_10/model"
    weights = torch.load(model / SHARD)
    for rank in range(2):
        is_buffer = {key: "running_" in key or not t.dim() for key, t in weights.items()}
        shard = {k: t if is_buffer[k] else t.tensor_split(2)[rank] for k, t in weights.items()}
        save_shard(shard, model, f"pp_00/tp_00/sdp_{rank:02d}.pt")
    found = load("run")
    for name, tensor in load(RUNS / "w2vbert").tensors.items():
        np.testing.assert_array_equal(found.tensor(name).numpy(), tensor.numpy(), name)


def test_the_stages_of_a_pipeline_join_if_they_agree():
    copy_run()
    weights = saved_weights()
    first = {key: tensor for key, tensor in weights.items() if key.startswith("encoder")}
    second = {key: t for key, t in weights.items() if not key.startswith("encoder.")}
    save_shard(first, f"{STEP}/model")
    save_shard(second, f"{STEP}/model", "pp_01/tp_00/sdp_00.pt")
    assert_has_saved_weights(load("run"))
    save_shard({key: tensor + 1 for key, tensor in first.items()}, f"{STEP}/model")
    assert "two stages hold different values" in refusal("convert", "run")


ENCODER = "model_config w2v2_config encoder_config"


@pytest.mark.parametrize(
    ("name", "section", "changes", "message"),
    [
        ("nllb", "", {"model_family": "llama"}, "'llama', not one of"),
        ("nllb", "", {"model_family": ["nllb"]}, "must be text"),
        ("nllb", "", {"model_config": 3}, "must have keys and values"),
        ("nllb", "model_config", {"use_rope": True}, "use_rope is not supported"),
        ("nllb", "model_config", {"num_encoder_layers": 3}, "the number of layers is wrong"),
        ("w2vbert", ENCODER, {"pos_encoder_type": "rotary"}, "'rotary' is not supported"),
        ("w2vbert", ENCODER, {"use_fbank": False}, "use_fbank = False is not supported"),
        ("w2vbert", ENCODER, {"layer_norm_features": True}, "layer_norm_features"),
        ("w2vbert", ENCODER, {"sample_fbank_every_k": 2}, "sample_fbank_every_k"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused(name, section, changes, message):
    edit(copy_run(name) / "checkpoints/model.yaml", section, **changes)
    assert message in refusal("convert", "run")


def test_a_small_number_is_read_as_fairseq2_writes_it():
    path = copy_run() / "checkpoints/model.yaml"
    path.write_text(path.read_text().replace("dropout_p: 0.0", "dropout_p: 1e-05"))
    assert load("run").hparams["dropout_p"] == 1e-5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": "char_tokenizer"}, "tokenizer family 'char_tokenizer' is not supported"),
        ({"config_overrides": {"lowercase": True}}, "option lowercase is not supported"),
        ({"config_overrides": None}, "does not give the model's languages"),
        ({"path": None, "name": "mine"}, "the unknown card 'mine'"),
    ],
)
def test_a_tokenizer_that_cannot_be_followed_asks_for_a_card(changes, message):
    edit(copy_run() / "config.yaml", "tokenizer", **changes)
    found = refusal("convert", "run")
    assert message in found and "config.yaml" in found and "--card" in found


def tokenizer_card(**more):
    config = {"langs": LANGS, "default_lang": "fra"}
    fields = {"name": "mine", "tokenizer": "tokenizer.model", "tokenizer_family": "nllb"}
    return fields | {"tokenizer_config_overrides": config} | more


def test_a_card_gives_the_tokenizer_and_the_run_the_sizes():
    edit(copy_run() / "config.yaml", "tokenizer", path=None, name="mine", config_overrides=None)
    card = tokenizer_card(model_family="nllb", model_arch="dense_3b")
    Path("mine.json").write_text(json.dumps(card))
    model = load("run", card="mine.json")
    assert_has_saved_weights(model)
    assert model.hparams["num_decoder_attn_heads"] == 2
    assert (model.name, model.protocol.default_language) == ("run-step_300", "fra")


def test_a_tokenizer_that_has_moved_can_be_named():
    edit(copy_run() / "config.yaml", "tokenizer", path="/nowhere/spm.model")
    assert "--tokenizer" in refusal("convert", "run")
    assert len(load("run", tokenizer="tokenizer.model").vocabulary.pieces) == 428
    shutil.copy("tokenizer.model", "run/spm.model")
    assert len(load("run").vocabulary.pieces) == 428


@pytest.mark.parametrize("tokenizer", ["nllb-200", "nllb-200_dense_distill_600m", None])
def test_a_fine_tune_of_nllb_has_its_languages_and_licence(tokenizer):
    edit(copy_run() / "checkpoints/model.yaml", "model_config", vocab_size=256206)
    edit("run/config.yaml", "tokenizer", path=None, name=tokenizer, config_overrides=None)
    edit("run/config.yaml", "model", name="nllb-200_dense_distill_600m")
    card = fairseq2.card_of(find_step(Path("run")), None)
    assert card.langs == cards.load_card("nllb-200_dense_1b").langs
    assert (card.licenses, card.config.model_dim) == (("cc-by-nc-4.0",), 16)


def todays_cards(key="model_config_overrides"):
    sizes = yaml.safe_load((RUNS / "nllb/checkpoints/model.yaml").read_text())["model_config"]
    model = {"name": "tuned", "model_family": "nllb", "model_arch": "dense_300m", key: sizes}
    return [tokenizer_card(), model | {"tokenizer_ref": "mine", "checkpoint": "weights"}]


@pytest.mark.parametrize("key", ["model_config", "model_config_override", "model_config_overrides"])
def test_a_card_of_today_names_a_models_folder(key):
    shutil.copytree(RUNS / "nllb_fsdp/checkpoints/step_1/model", "weights")
    shutil.copy(TINY / "tokenizer.model", ".")
    Path("cards.yaml").write_text(yaml.safe_dump_all(todays_cards(key)))
    model = load("cards.yaml")
    assert_has_saved_weights(model)
    assert (model.name, list(model.protocol.languages)) == ("tuned", LANGS)
    assert "--card" in refusal("convert", "weights")
    assert_has_saved_weights(load("weights", card="cards.yaml"))


def test_a_release_of_a_sharded_run_hashes_every_shard():
    manifest = unity_ggml.release_model(copy_run("nllb_tp_fsdp"), "out", types="f16")
    assert len({file["sha256"] for file in manifest["source"]["files"]}) == 4
    assert Path("out/run-step_1.f16.gguf").is_file()
