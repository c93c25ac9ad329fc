"""The name and the licence that a file gets."""

import json
import shutil
from pathlib import Path

import gguf
import peft
import pytest
import torch
import transformers
import yaml

import unity_ggml
from tests.helpers.mpt_models import save_mpt
from tests.helpers.t5_models import save_t5
from tests.helpers.transformers_models import random_model, save
from tests.support import TINY, TINY_CHECKPOINT, cli, read_json
from unity_ggml.converter import Source, load_source
from unity_ggml.converter.hub import cards
from unity_ggml.converter.licenses import is_non_commercial

NLLB = "M2M100ForConditionalGeneration"
NC = "cc-by-nc-4.0"


def labels(path):
    info = unity_ggml.inspect_model(path)
    return info["name"], info["license"], info["base_license"]


def write_readme(folder, front_matter):
    Path(folder, "README.md").write_text(f"---\n{front_matter}\n---\nlicense: wrong\n")


def write_card(path, **fields):
    card = read_json(TINY / "card.json") | {"tokenizer": str(TINY / "tokenizer.model")}
    Path(path).write_text(json.dumps(card | {"checkpoint": str(TINY_CHECKPOINT)} | fields))


@pytest.mark.parametrize("suffix", ["ggml", "gguf"])
def test_the_options_are_stored_and_survive_quantizing(suffix):
    cli("convert", TINY, "--name", "Hausa für Ärzte", "--license", "MIT", "-o", f"x.{suffix}")
    cli("quantize", "q8_0", f"x.{suffix}")
    assert labels(f"x.q8_0.{suffix}") == ("Hausa für Ärzte", "MIT", "")
    assert "Hausa für Ärzte" in cli("inspect", f"x.q8_0.{suffix}").stdout
    cli("verify", f"x.{suffix}", "--source", TINY)
    cli("release", f"x.{suffix}", "--types", "f16", "-o", "out")
    assert Path("out/Hausa_für_Ärzte.f16.gguf").is_file()
    assert "license: mit\n" in Path("out/README.md").read_text()


@pytest.mark.parametrize("save_model", [save_t5, save_mpt])
def test_llama_cpps_dialects_have_them_under_ggufs_keys(save_model):
    save_model("model")
    write_readme("model", f"license: {NC}")
    unity_ggml.convert_model("model", name="mine", license="mit")
    fields = gguf.GGUFReader("mine.gguf").fields
    assert [fields[f"general.{key}"].contents() for key in ("name", "license")] == ["mine", "mit"]
    assert labels("mine.gguf") == ("mine", "mit", NC)


def test_a_bin_says_that_it_cannot_hold_them():
    save_mpt("mpt")
    assert "no room" in cli("convert", "mpt", "--license", NC, "-o", "x.bin").stderr


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("../a/b\n\x1b[2J", "_a_b_2J.ggml"),
        ("..", "model.ggml"),
        ("x\udcff", "x_.ggml"),
        ("語" * 100, "語" * 60 + ".ggml"),
    ],
)
def test_a_name_stays_text(name, file):
    cli("convert", TINY, "--name", name, "--license", name, "--layers", "final_proj")
    assert [path.name for path in Path().iterdir()] == [file]
    stored = name.replace("\udcff", "?")
    assert labels(file) == (stored, stored, "")
    assert not any(line.startswith(("\x1b", "[2J")) for line in cli("inspect", file).stdout.split())


@pytest.mark.parametrize(
    ("front_matter", "license", "base_license"),
    [
        ("license: CC BY-NC 4.0", "CC BY-NC 4.0", ""),
        (f"license:\n- mit\n- {NC}", f"mit, {NC}", ""),
        ("license: other\nlicense_name: our-terms", "our-terms", ""),
        ("license: 1.10", "1.10", ""),
        ("license:\ntags: [a]", "", ""),
        ("base_model: facebook/nllb-200-distilled-600M", NC, ""),
        ("license: mit\nbase_model:\n- facebook/seamless-m4t-v2-large", "mit", NC),
        ("license: mit\nbase_model: facebook/m2m100_418M", "mit", ""),
    ],
)
def test_the_readme_gives_the_default(front_matter, license, base_license):
    save(random_model(NLLB), "hf")
    shutil.copytree(TINY, "meta")
    for folder in "hf", "meta":
        write_readme(folder, front_matter)
        model = load_source(Source.of(folder))
        assert (model.license, model.base_license) == (license, base_license)


def test_a_readme_that_cannot_be_read_is_reported():
    shutil.copytree(TINY, "meta")
    write_readme("meta", f"license: [{NC}")
    assert "its licence is not read" in cli("convert", "meta").stderr


def test_an_adapter_has_its_own_name_and_licence():
    save(random_model(NLLB), "base")
    write_readme("base", f"license: {NC}")
    base = getattr(transformers, NLLB).from_pretrained("base")
    peft.get_peft_model(base, peft.LoraConfig(target_modules=["fc1"])).save_pretrained("tuned")
    assert labels(unity_ggml.convert_model("tuned")) == ("tuned", NC, "")
    write_readme("tuned", "license: apache-2.0")
    assert "does not allow commercial use" in cli("convert", "tuned").stderr
    assert labels("tuned.ggml") == ("tuned", "apache-2.0", NC)


def test_another_licence_does_not_hide_a_non_commercial_one():
    write_card("card.json", license=NC)
    assert NC in cli("convert", "card.json", "--license", "mit", "-o", "x.ggml").stderr
    cli("convert", "x.ggml", "--license", "apache-2.0", "--name", "y")
    cli("quantize", "f16", "y.gguf")
    assert labels("y.f16.gguf") == ("y", "apache-2.0", NC)
    assert NC in cli("inspect", "y.f16.gguf").stdout
    cli("release", "y.gguf", "--types", "f16", "-o", "out")
    card = Path("out/README.md").read_text()
    assert f"under {NC}, which does not allow commercial use" in card
    assert not cli("convert", "x.ggml", "--license", "cc-by-nc-sa-4.0").stderr
    assert labels("x.gguf")[1:] == ("cc-by-nc-sa-4.0", "")


def test_a_card_and_a_base_pass_their_licence_on():
    write_card("base.json", license=NC)
    documents = read_json(Path("base.json")), {"name": "b", "base": "unity_tiny", "license": "mit"}
    Path("derived.yaml").write_text(yaml.safe_dump_all(documents))
    assert labels(unity_ggml.convert_model("derived.yaml")) == ("b", "mit", NC)
    assert load_source(Source.of(TINY_CHECKPOINT, base="base.json")).license == NC


@pytest.fixture
def like_published(monkeypatch):
    """Makes the tiny model's card stand for one of Meta's."""
    fields = read_json(TINY / "card.json") | {"name": "published", "license": NC}
    fields |= {"checkpoint": "https://example.org/a.pt", "tokenizer": str(TINY / "tokenizer.model")}
    monkeypatch.setitem(cards._built_in_fields(), "published", fields)
    monkeypatch.setitem(cards.built_in_cards(), "published", cards.load_card("published"))


def test_only_the_published_checkpoint_gets_a_published_name(like_published):
    for stem, name in ("a", "published"), ("tuned", "tuned"):
        shutil.copy(TINY_CHECKPOINT, f"{stem}.pt")
        model = load_source(Source.of(f"{stem}.pt", card="published"))
        assert (model.name, model.license) == (name, NC)


def test_a_trainers_checkpoint_of_nllb_is_known_by_its_vocabulary():
    langs = list(cards.load_card("nllb-200_dense_1b").langs)
    words = ["<s>", "<pad>", "</s>", "<unk>", *(f"w{index}" for index in range(255_997)), *langs]
    vocab = {word: index for index, word in enumerate(words)}
    sizes = {"d_model": 4, "encoder_ffn_dim": 4, "decoder_ffn_dim": 4, "vocab_size": 256206}
    sizes |= {f"{s}_{n}": 1 for s in ("encoder", "decoder") for n in ("layers", "attention_heads")}
    getattr(transformers, NLLB)(transformers.M2M100Config(**sizes)).save_pretrained("checkpoint-9")
    transformers.NllbTokenizer(vocab=vocab, merges=[]).save_pretrained("checkpoint-9")
    assert load_source(Source.of("checkpoint-9")).license == NC


def test_what_counts_as_non_commercial():
    assert all(map(is_non_commercial, [NC, "CC_BY_NC", "fair-noncommercial-research-license"]))
    assert not any(map(is_non_commercial, ["", "mit", "uiuc-ncsa", "Acme Inc licence"]))


def test_a_bases_card_does_not_bring_the_bases_weights_into_a_folder(state_dict):
    Path("tuned").mkdir()
    state_dict["text_decoder.layer_norm.bias"] += 1
    torch.save(state_dict, "tuned/best.pt")
    found = load_source(Source.of("tuned", card=TINY / "card.json"))
    bias = found.tensor("text_decoder.layer_norm.bias").numpy()
    assert bias.tolist() == state_dict["text_decoder.layer_norm.bias"].tolist()
