"""Checkpoints as training leaves them, each saved by the tool that it stands for."""

import argparse
import collections
import json
import shutil
from pathlib import Path

import numpy as np
import omegaconf
import peft
import pytest
import torch
import transformers
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.nn.parallel import DistributedDataParallel

import unity_ggml
from tests.helpers.bart_models import save_random_model as save_bart
from tests.helpers.mpt_models import logits_of, save_mpt
from tests.helpers.training import module_with
from tests.helpers.transformers_models import check_text, new_tokenizer, random_model, save
from tests.support import TINY, assert_close, cli, installed, read_json, refusal, run, shared
from unity_ggml import UnityError
from unity_ggml.formats import read_file

NLLB = "M2M100ForConditionalGeneration"
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:::lightning")


def converted(*arguments, suffix="gguf"):
    cli("convert", *arguments, "-o", f"out.{suffix}")
    return Path(f"out.{suffix}").read_bytes()


def compile_layer(model, name):
    model.set_submodule(name, torch.compile(model.get_submodule(name)))
    return model


def checkpoint_layer(model, name):
    """As FSDP's recipes do. `named_parameters` then has the wrapper in its names."""
    model.set_submodule(name, checkpoint_wrapper(model.get_submodule(name)))
    return model


def save_with_lightning(path, **layers):
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.save_hyperparameters({"rate": 0.1, "paths": argparse.Namespace(data=Path("x"))})
            for name, layer in layers.items():
                self.add_module(name, layer)

        def training_step(self, batch):
            return 0 * sum(parameter.sum() for parameter in self.parameters())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0)

    trainer = lightning.Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(Task().train(), torch.utils.data.DataLoader([0]))
    trainer.save_checkpoint(path)
    for layer in layers.values():
        layer.eval()


@pytest.mark.usefixtures("process_group")
@pytest.mark.parametrize("layout", ["fairseq2", "fairseq"])
def test_wrappers_in_metas_layouts(layout, save_checkpoint):
    state = torch.load(shared(f"reference/unity_tiny/unity_tiny.{layout}.pt"))["model"]
    expected = converted(save_checkpoint(state))
    model = compile_layer(module_with(state), "text_encoder.layers.1")
    wrapped = torch.compile(DistributedDataParallel(model)).state_dict()
    assert "_orig_mod.module.text_encoder.layers.1._orig_mod.self_attn.q_proj.bias" in wrapped
    assert converted(save_checkpoint(wrapped)) == expected


@pytest.mark.usefixtures("process_group")
@pytest.mark.parametrize("wrap", [torch.compile, DistributedDataParallel, nn.DataParallel])
def test_wrappers_in_transformers_layout(wrap):
    model = save(random_model(NLLB), "source")
    expected = converted("source")
    Path("source/model.safetensors").unlink()
    compile_layer(model, "model.encoder")
    checkpoint_layer(model, "model.decoder.layers.1")
    parameters = dict(wrap(model).named_parameters())
    assert any("._checkpoint_wrapped_module." in key for key in parameters)
    torch.save(parameters, "source/pytorch_model.bin")
    assert converted("source") == expected


def test_wrappers_in_a_sharded_index():
    model = save(random_model("SeamlessM4Tv2Model"), "plain/source")
    save(compile_layer(model, "text_encoder.layers.0"), "source", max_shard_size="500kB")
    assert "._orig_mod." in Path("source/model.safetensors.index.json").read_text()
    for parts in "text", "speech,text,t2u":
        assert converted("source", "--parts", parts) == converted("plain/source", "--parts", parts)


@pytest.mark.usefixtures("process_group")
def test_wrappers_around_a_live_module():
    # `module` is also what DDP calls the module that it wraps.
    layers = {"module": nn.Linear(8, 4), "compiled": nn.Linear(8, 3), "saving": nn.Linear(8, 2)}
    group = checkpoint_layer(compile_layer(nn.ModuleDict(layers), "compiled"), "saving")
    wrapped = torch.compile(DistributedDataParallel(group))
    model = unity_ggml.load(unity_ggml.convert_model(wrapped, "x.gguf", verify=True))
    x = torch.randn(3, 8)
    for name, layer in layers.items():
        assert_close(model.forward(name, x), layer(x).detach(), 1e-6)
    assert unity_ggml.read_layer_config(wrapped) == model.layer_config


def test_two_keys_that_become_one(state_dict, save_checkpoint):
    state_dict["module.final_proj.weight"] = 2 * state_dict["final_proj.weight"]
    message = refusal("convert", save_checkpoint(state_dict))
    assert "final_proj.weight and module.final_proj.weight are both" in message


def test_lightning_with_metas_layout(state_dict, tiny_file):
    save_with_lightning("last.ckpt", model=module_with(state_dict))
    assert torch.load("last.ckpt", weights_only=False)["optimizer_states"]
    found = converted("last.ckpt", "--card", TINY / "card.json", suffix="ggml")
    assert found == tiny_file().read_bytes()


@pytest.mark.parametrize(
    ("class_name", "attribute"), [(NLLB, "model"), ("SeamlessM4TForTextToText", "translator")]
)
def test_lightning_with_transformers_layout(class_name, attribute):
    expected = random_model(class_name)
    loss = nn.CrossEntropyLoss(torch.ones(428))
    save_with_lightning("run/last.ckpt", **{attribute: expected, "loss": loss})
    assert "needs its config.json beside it" in refusal("convert", "run/last.ckpt")
    expected.config.save_pretrained("run")
    new_tokenizer(class_name == NLLB).save_pretrained("run")
    result = cli("convert", "run/last.ckpt", "--verify")
    assert "left out loss" in result.stderr
    check_text(expected, "last.ggml")
    assert converted("run", suffix="ggml") == Path("last.ggml").read_bytes()


@pytest.mark.parametrize("attribute", ["encoder", "net"])
def test_a_task_with_layers_of_its_own(attribute):
    model = save(random_model(NLLB), "source")
    expected = converted("source")
    Path("source/model.safetensors").unlink()
    task = nn.ModuleDict({attribute: model, "head": nn.Linear(4, 2)})
    torch.save(task.state_dict(), "source/pytorch_model.bin")
    assert converted("source") == expected


def test_a_tasks_layer_cannot_replace_the_models():
    model = save(random_model(NLLB), "source")
    Path("source/model.safetensors").unlink()
    task = nn.ModuleDict({"net": model, "lm_head": nn.Linear(model.config.d_model, 428, False)})
    torch.save(task.state_dict(), "source/pytorch_model.bin")
    assert "save the state dict of one model alone" in refusal("convert", "source")


def test_a_tensor_beside_the_state_dict(state_dict, save_checkpoint, tiny_file):
    path = save_checkpoint({"net": state_dict, "loss": torch.tensor(0.5)})
    assert converted(path, suffix="ggml") == tiny_file().read_bytes()


def test_metas_layout_beside_a_config_of_transformers(state_dict, save_checkpoint, tiny_file):
    """The repository of SeamlessM4T v2 has both."""
    path = save_checkpoint({"model": state_dict})
    random_model(NLLB).config.save_pretrained(path.parent)
    assert converted(path, suffix="ggml") == tiny_file().read_bytes()


@pytest.mark.parametrize("entries", [["model_state_dict"], ["module"], ["state", "model"], ["net"]])
def test_entries_that_hold_the_state_dict(entries, state_dict, save_checkpoint, tiny_file):
    contents = state_dict
    for entry in reversed(entries):
        contents = {entry: contents, "epoch": 3, "optimizer": {"state": {0: {"m": torch.ones(1)}}}}
    if entries == ["model_state_dict"]:
        contents["model"] = {"name": "a config, not weights"}
    assert converted(save_checkpoint(contents), suffix="ggml") == tiny_file().read_bytes()


def test_a_trainers_checkpoint_takes_its_tokenizer_from_elsewhere(hub):
    expected = random_model(NLLB)
    arguments = transformers.TrainingArguments(
        "run", max_steps=1, save_steps=1, learning_rate=0.01, use_cpu=True, disable_tqdm=True
    )
    examples = [{"input_ids": [421, 7, 8, 2], "labels": [422, 9, 2]}]
    transformers.Trainer(expected, arguments, train_dataset=examples).train()
    folder = "run/checkpoint-1"
    assert "--tokenizer, which takes a folder, a hub id" in refusal("convert", folder)

    new_tokenizer(True).save_pretrained("tokens")
    from_folder = converted(folder, "--tokenizer", "tokens")
    check_text(expected.eval(), "out.gguf")
    assert converted(folder, "--tokenizer", "tokens/tokenizer.json") == from_folder
    assert unity_ggml.verify_model("out.gguf", folder, tokenizer="tokens").ok
    cli("release", folder, "--tokenizer=tokens", "--types=f16", "--formats=gguf", "-o", "release")

    for path in Path("tokens").resolve().iterdir():
        hub.publish("me/tokens", path.name, path)
    command = installed("convert-unity"), folder, "--tokenizer=me/tokens", "-o", "hub.gguf"
    run(*command, env=hub.environment)
    assert Path("hub.gguf").read_bytes() == from_folder

    assert "no such file" in refusal("convert", folder, "--tokenizer", "tokens/absent.json")
    assert "takes a folder" in refusal("convert", folder, "--tokenizer", TINY / "tokenizer.model")


def test_barts_tokenizer_from_elsewhere():
    save_bart("bart")
    expected = converted("bart")
    Path("bart/tokenizer.json").rename("tokenizer.json")
    assert "--tokenizer" in refusal("convert", "bart")
    assert converted("bart", "--tokenizer", "tokenizer.json") == expected


def test_a_language_model_with_a_classifier():
    expected, _ = save_mpt("mpt")
    transformers.MptForSequenceClassification.from_pretrained("mpt").save_pretrained("scorer")
    result = cli("convert", "scorer", "--tokenizer", "mpt")
    assert "left out score" in result.stderr
    ids = torch.tensor([[5, 80, 9]])
    found = logits_of(unity_ggml.load("scorer.gguf"), ids)
    assert_close(found, expected(ids).logits.detach(), 1e-4)


@pytest.mark.parametrize("field", ["tokenizer", "checkpoint"])
def test_a_file_beside_a_card_stands_for_its_url(field, hub, tiny_file):
    folder = shutil.copytree(TINY, Path("source"))
    names = {"tokenizer": "published.spm", "checkpoint": "unity_tiny.fairseq2.pt?download=true"}
    card = read_json(TINY / "card.json") | {field: f"{hub.url}/{names[field]}"}
    (folder / "card.json").write_text(json.dumps(card))
    run(installed("convert-unity"), folder / "card.json", env=hub.environment)
    assert hub.num_requests == 0
    assert Path("unity_tiny.ggml").read_bytes() == tiny_file().read_bytes()


def test_a_file_without_checksums(state_dict, save_checkpoint, tiny_file):
    torch.serialization.set_crc32_options(False)
    try:
        # The checksum of no bytes is 0, so this tensor's alone is right.
        path = save_checkpoint({"model": state_dict, "empty": torch.ones(0)})
    finally:
        torch.serialization.set_crc32_options(True)
    assert converted(path, "--verify", suffix="ggml") == tiny_file().read_bytes()


class History(list):
    pass


class Seen(set):
    pass


class Entries(dict):
    class Nested:
        pass


Best = collections.namedtuple("Best", ["step", "loss"])


@pytest.mark.parametrize("protocol", [2, 5])
def test_other_objects_in_the_file(protocol, state_dict, save_checkpoint, tiny_file):
    state_dict["final_proj.weight"].is_trained = True
    contents = Entries(
        model=collections.defaultdict(list, state_dict),
        losses=[collections.deque([1.0]), collections.deque([1.0, 2.0], 5)],
        history=[History([1]), History([1, 2]), Seen([1]), frozenset([Entries.Nested()])],
        best={Best(3, 0.5): collections.Counter("aab"), Entries.Nested(): np.float64(1)},
        config=omegaconf.OmegaConf.create({"rates": [0.1], "data": {"path": "x"}}),
        random_state=[bytearray(b"ab"), np.random.default_rng(0), torch.get_rng_state()],
    )
    path = save_checkpoint(contents, pickle_protocol=protocol)
    assert converted(path, suffix="ggml") == tiny_file().read_bytes()


def test_batch_norm_without_its_counter(state_dict, save_checkpoint, goldens):
    counters = [key for key in state_dict if key.endswith("num_batches_tracked")]
    assert counters
    path = save_checkpoint({key: t for key, t in state_dict.items() if key not in counters})
    cli("convert", path, "--verify", "-o", "x.ggml")
    found = unity_ggml.load("x.ggml").forward(
        "speech_encoder", goldens["speech_encoder_even.fbank"]
    )
    assert_close(found, goldens["speech_encoder_even.y"], 1e-4)
    assert read_file(Path("x.ggml")).model.tensor(counters[0]).numpy() == 0


def test_a_whole_model_with_an_unmerged_adapter(state_dict):
    config = peft.LoraConfig(target_modules=["q_proj"])
    live = peft.get_peft_model(save(random_model(NLLB), "source"), config)
    Path("source/model.safetensors").unlink()
    torch.save(live.state_dict(), "source/pytorch_model.bin")
    metas, adapted = module_with(state_dict), "text_decoder.layers.0.self_attn.q_proj"
    metas.set_submodule(adapted, nn.Linear(128, 128))  # PEFT adapts only classes that it knows.
    peft.inject_adapter_in_model(peft.LoraConfig(target_modules=[adapted]), metas)
    torch.save(metas.state_dict(), "meta.pt")
    for source in "source", "meta.pt":
        message = refusal("convert", source)
        assert "merge_and_unload()" in message
        assert len(message.splitlines()) == 2
    with pytest.raises(UnityError, match="merge_and_unload"):
        unity_ggml.convert_model(live, "x.gguf")
