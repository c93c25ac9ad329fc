"""The model card, as huggingface_hub's parser reads it."""

import re
import shlex
import textwrap
from pathlib import Path

import pytest
import soundfile
import torch
import transformers
from huggingface_hub import ModelCard

import unity_ggml
from tests.helpers.mpt_models import save_mpt
from tests.helpers.small_models import write_unity
from tests.helpers.t5_models import save_madlad, save_t5
from tests.support import GOLDENS, cli, installed, read_json, refusal, run
from unity_ggml.base.inputs import InputFiles
from unity_ggml.converter import Source, load_source
from unity_ggml.converter.hub.cards import built_in_cards
from unity_ggml.converter.loading import load_checked_source
from unity_ggml.formats import read_file
from unity_ggml.toolkit.release.card_fields import card_fields, iso_codes
from unity_ggml.toolkit.release.programs import other_programs


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_unity(tmp_path_factory.mktemp("source") / "small")


def metadata(folder):
    return ModelCard.load(Path(folder, "README.md")).data.to_dict()


def test_a_source_on_the_hub_is_the_base_model(hub):
    save_t5("t5")
    for path in Path("t5").iterdir():
        hub.publish("someone/t5", path.name, path.resolve())
    command = installed("unity-ggml"), "release", "someone/t5", "--types=f16", "-o", "out"
    run(*command, "--license=Apache-2.0", env=hub.environment)
    assert metadata("out") == {
        "license": "apache-2.0",
        "base_model": "someone/t5",
        "base_model_relation": "quantized",
        "base_model_revision": hub.commit,
        "pipeline_tag": "translation",
        "language": iso_codes(unity_ggml.load("out").languages),
        "tags": ["gguf", "unity-ggml"],
    }

    # A commit that leaves the weights alone does not make it another release.
    hub.commit = "1" * 40
    run(*command, "--license=Apache-2.0", env=hub.environment)
    assert metadata("out")["base_model_revision"] == hub.commit


@pytest.mark.parametrize(
    ("parts", "task"),
    [
        ("", "translation"),
        ("speech,text_decoder", "automatic-speech-recognition"),
        ("speech", "feature-extraction"),
        ("text_encoder", "feature-extraction"),
    ],
)
def test_the_task_is_named_and_the_cards_commands_run(parts, task, source, monkeypatch):
    unity_ggml.release_model(source, "out", types="f16", parts=parts)
    assert metadata("out")["pipeline_tag"] == task
    assert "base_model" not in metadata("out")

    monkeypatch.chdir("out")
    samples, rate = soundfile.read(GOLDENS / "audio" / "s00_eng.wav")
    soundfile.write("speech.wav", samples[:rate], rate)  # This model hears little more.
    card = Path("README.md").read_text().replace("Good morning.", "A b.")  # It knows few letters.
    code = [line[4:] for line in card.splitlines() if line[:4] == " " * 4]
    assert code[0] == "pip install ./lite"
    commands = [shlex.split(line)[1:] for line in code if line.startswith("unity-ggml")]
    assert commands[0][0] == "check" and commands[1][0] in ("translate", "embed")
    for arguments in commands:
        cli(*arguments)
    variables = {}
    exec("\n".join(code[-2:]), variables)
    assert variables["model"].layers


def test_a_language_model_with_its_own_licence_and_a_named_original():
    save_mpt("mpt")
    arguments = "release", "mpt", "--types=f16", "-o", "out", "--license=Our Terms 1.0"
    cli(*arguments, "--base-model=a/b")
    assert metadata("out") == {
        "license": "other",
        "license_name": "our-terms-1.0",
        "base_model": "a/b",
        "base_model_relation": "finetune",
        "pipeline_tag": "text-generation",
        "tags": ["gguf", "unity-ggml"],
    }
    assert read_json(Path("out/manifest.json"))["model"]["license"] == "Our Terms 1.0"
    card = Path("out/README.md").read_text()
    assert "It is a fine-tune of a/b." in card and "    llama-completion -m mpt.f16.gguf -p" in card
    cli(*arguments, "--base-model=a/b", "--base-relation=quantized")
    assert metadata("out")["base_model_relation"] == "quantized"
    assert "needs --base-model" in refusal(*arguments, "--base-relation=quantized")
    assert "OWNER/NAME" in refusal("release", "mpt", "-o", "out", "--base-model=a b")


def test_a_local_fine_tune_names_the_repository_that_it_started_from(source):
    request = Source.of(source, base="seamlessM4T_medium")
    cached = Path("hub/models--facebook--seamless-m4t-medium/snapshots/abc/model.pt")
    fields = card_fields(request, load_source(Source.of(source)), [source, cached], None)
    assert fields["base_model"] == "facebook/seamless-m4t-medium"
    assert (fields["base_model_relation"], fields["base_model_revision"]) == ("finetune", "abc")


def origin(location, **options):
    request, inputs = Source.of(location, **options), InputFiles()
    model = load_checked_source(request, inputs)
    fields = card_fields(request, model, inputs.weight_files, None)
    return fields.get("base_model"), fields.get("base_model_relation")


def test_an_adapter_is_a_fine_tune_of_its_base(hub):
    import peft

    model, _ = save_t5("t5")
    for path in Path("t5").iterdir():
        hub.publish("someone/t5", path.name, path.resolve())
    model.name_or_path = "someone/t5"
    adapter = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q"]))
    adapter.save_pretrained("adapter", save_embedding_layers=False)
    Path("adapter/README.md").unlink()
    assert origin("adapter", base="t5") == (None, None)
    for path in Path("adapter").iterdir():
        hub.publish("you/adapter", path.name, path.resolve())
    command = installed("unity-ggml"), "release", "you/adapter", "--types=f16", "-o", "out"
    run(*command, env=hub.environment)
    found = metadata("out")
    assert (found["base_model"], found["base_model_relation"]) == ("someone/t5", "finetune")
    assert found["base_model_revision"] == hub.commit


def test_a_trainers_card_names_the_base():
    save_t5("t5")
    Path("t5/README.md").write_text("---\nbase_model:\n- google-t5/t5-small\n---\n")
    assert origin("t5") == ("google-t5/t5-small", "finetune")
    Path("t5/README.md").write_text("---\nbase_model: [a/b, c/d]\n---\n")
    assert origin("t5") == (None, None)


def test_a_t5_that_learned_spanish_does_not_list_french():
    save_t5("t5")
    cli("release", "t5", "--types=f16", "--direction=en:es:to <Spanish>:", "-o", "out")
    assert metadata("out")["language"] == ["en", "es"]
    card = Path("out/README.md").read_text()
    assert "'Good morning.' --to es\n" in card
    assert "    llama-completion -m t5.f16.gguf --temp 0 -p 'to <Spanish>: Good morning.'\n" in card


def test_the_call_for_transformers_gives_the_originals_logits(monkeypatch):
    original, _ = save_t5("t5")
    unity_ggml.release_model("t5", "out", types="f32")
    monkeypatch.chdir("out")
    card, variables = Path("README.md").read_text(), {}
    assert "| llama.cpp, transformers |" in card
    exec(textwrap.dedent(re.search(r"    from transformers.*?\n\n", card, re.DOTALL)[0]), variables)
    inputs = {"input_ids": torch.tensor([[5, 6, 7]]), "decoder_input_ids": torch.tensor([[0, 9]])}
    torch.testing.assert_close(variables["t5"](**inputs).logits, original(**inputs).logits)


def test_transformers_is_given_the_config_of_a_gated_t5():
    original, _ = save_madlad("madlad")
    opened = read_file(unity_ggml.convert_model("madlad").path)
    config = transformers.T5Config(**other_programs(opened, "x", opened.model)["transformers"])
    for key in *opened.model.hparams.keys() - {"n_positions"}, "eos_token_id":
        assert getattr(config, key) == getattr(original.config, key)


def test_a_program_is_named_only_for_a_file_that_it_runs(tiny_file, whisper_file):
    def programs(path, output, **options):
        opened = read_file(unity_ggml.convert_model(path, output, **options).path)
        return list(other_programs(opened, output, opened.model))

    assert programs(tiny_file(), "x.ggml") == ["unity.cpp"]
    assert programs(tiny_file(), "part.ggml", parts="text_encoder") == []
    assert programs(tiny_file(), "x.gguf") == []
    assert programs(whisper_file(real_ids=True), "x.bin", type="f16") == ["whisper.cpp"]
    assert programs(whisper_file(real_ids=True), "f32.bin", type="f32") == []
    save_t5("t5", relative_attention_max_distance=64)
    assert programs("t5", "t5.gguf") == []


def test_languages_have_iso_codes():
    assert iso_codes(["eng", "fra_Latn", "de", "cmn", "cmn_Hant"]) == ["de", "en", "fr", "zh"]
    assert iso_codes(["arb", "ceb", "fr_CA", "no"]) == ["ar", "ceb", "fr", "no"]
    assert iso_codes(["unk", "translate", "back_translated"]) == []
    for name in "seamlessM4T_medium", "nllb-200_dense_1b":
        assert all(iso_codes([code]) for code in built_in_cards()[name].langs)
