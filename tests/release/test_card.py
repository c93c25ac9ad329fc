"""The model card, as huggingface_hub's parser reads it."""

import shlex
from pathlib import Path

import pytest
import soundfile
from huggingface_hub import ModelCard

import unity_ggml
from tests.helpers.mpt_models import save_mpt
from tests.helpers.small_models import write_unity
from tests.helpers.t5_models import save_t5
from tests.support import GOLDENS, cli, installed, read_json, refusal, run
from unity_ggml.converter import Source, load_source
from unity_ggml.converter.hub.cards import built_in_cards
from unity_ggml.toolkit.release.card_fields import card_fields, iso_codes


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
    cli("release", "mpt", "--types=f16", "-o", "out", "--license=Our Terms 1.0", "--base-model=a/b")
    assert metadata("out") == {
        "license": "other",
        "license_name": "our-terms-1.0",
        "base_model": "a/b",
        "base_model_relation": "quantized",
        "pipeline_tag": "text-generation",
        "tags": ["gguf", "unity-ggml"],
    }
    assert read_json(Path("out/manifest.json"))["model"]["license"] == "Our Terms 1.0"
    assert "OWNER/NAME" in refusal("release", "mpt", "-o", "out", "--base-model=a b")


def test_a_local_fine_tune_names_the_repository_that_it_started_from(source):
    request = Source.of(source, base="seamlessM4T_medium")
    cached = Path("hub/models--facebook--seamless-m4t-medium/snapshots/abc/model.pt")
    fields = card_fields(request, load_source(Source.of(source)), [source, cached], None)
    assert fields["base_model"] == "facebook/seamless-m4t-medium"
    assert (fields["base_model_relation"], fields["base_model_revision"]) == ("finetune", "abc")


def test_languages_have_iso_codes():
    assert iso_codes(["eng", "fra_Latn", "de", "cmn", "cmn_Hant"]) == ["de", "en", "fr", "zh"]
    assert iso_codes(["arb", "ceb", "fr_CA", "no"]) == ["ar", "ceb", "fr", "no"]
    assert iso_codes(["unk", "translate", "back_translated"]) == []
    for name in "seamlessM4T_medium", "nllb-200_dense_1b":
        assert all(iso_codes([code]) for code in built_in_cards()[name].langs)
