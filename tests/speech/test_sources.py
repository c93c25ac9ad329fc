"""Where a vocoder and the tables for speaking come from, and which files get them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import unity_ggml
from tests.helpers.speaking_models import (
    TEXT_OPTIONS,
    V1,
    VOCODER_LANGUAGES,
    randomize_vocoder,
    save_metas_vocoder,
    speaking_model,
    vocode,
)
from tests.helpers.transformers_models import TEXT, save
from tests.support import ROOT, TINY, cli, parse_ggml, read_json, refusal, shared
from unity_ggml.converter.hub import cards
from unity_ggml.converter.meta_vocoder import built_in_vocoders
from unity_ggml.formats import read_file

UNITS = [3, 30, 7, 7, 0, 19, 1]
CARRIED = ROOT / "tests" / "released" / "v1.carried"


def check_vocoder(path, theirs, speaker):
    expected = vocode(theirs, UNITS, VOCODER_LANGUAGES["fra"], speaker)
    np.testing.assert_allclose(unity_ggml.load(path).vocode(UNITS, "fra"), expected, atol=2e-5)


def parts_of(path):
    return list(unity_ggml.inspect_model(path)["parts"])


@pytest.mark.parametrize(
    ("entry", "prefix", "named"),
    [
        ("generator", "", "voice/mine.pt"),
        ("model", "code_generator.", "voice/mine.yaml"),
        ("model", "", "voice"),
    ],
)
def test_metas_layouts(v1, entry, prefix, named):
    Path("voice").mkdir()
    save_metas_vocoder(v1.theirs.vocoder, "voice/mine.pt", entry, prefix)
    cli("convert", TINY, "--vocoder", named, "--verify")
    check_vocoder("unity_tiny.gguf", v1.theirs.vocoder, speaker=4)  # The language's first.
    assert unity_ggml.load("unity_tiny.gguf").spoken_languages == ["eng", "fra"]
    cli("verify", "unity_tiny.gguf", "--source", TINY, "--vocoder", named)
    assert "name it with --vocoder" in refusal("verify", "unity_tiny.gguf", "--source", TINY)


def test_a_card_brings_its_vocoder_only_when_it_is_asked_for(v1):
    shutil.copytree(TINY, "source")
    save_metas_vocoder(v1.theirs.vocoder, "mine.pt")
    card = read_json(TINY / "card.json") | {"vocoder": "../mine.yaml"}
    Path("source/card.json").write_text(json.dumps(card))
    assert parts_of(unity_ggml.convert_model("source", "x.gguf")) == ["speech", "text", "t2u"]
    cli("convert", "source", "--parts", "text,t2u,vocoder")
    assert parts_of("unity_tiny.gguf") == ["text", "t2u", "vocoder"]
    cli("verify", "unity_tiny.gguf", "--source", "source")


def test_each_seamless_card_names_a_vocoder_for_its_languages():
    for name, vocoder in ("seamlessM4T_medium", "36langs"), ("seamlessM4T_v2_large", "v2"):
        card = cards.built_in_cards()[name]
        assert card.vocoder == f"vocoder_{vocoder}"
        languages = built_in_vocoders()[card.vocoder].languages
        assert len(languages) == 36
        assert set(card.unit_langs) - set(languages) == {"kan", "tam"}
        assert set(languages) <= set(card.langs)


def test_a_cards_unit_tokens_are_those_of_transformers(tiny_file):
    expected = read_json(shared("reference/unity_tiny_hf/generation_config.json"))
    table = read_file(tiny_file()).model.layers["t2u_model"].options["languages"]
    found = {code: int(token) for code, token in (line.split("=") for line in table.split())}
    assert found == expected["t2u_lang_code_to_id"]


def test_transformers_vocoder_with_weight_norm_and_alone(v1):
    model = speaking_model(V1)
    model.vocoder.apply_weight_norm()
    for name, tensor in model.vocoder.named_parameters():
        tensor.data *= 2 if name.endswith("original1") else 1
    save(model, "whole")
    check_vocoder(unity_ggml.convert_model("whole", "x.gguf"), model.vocoder, 0)

    alone = transformers.SeamlessM4TCodeHifiGan(model.config).eval()
    randomize_vocoder(alone)
    alone.save_pretrained("alone")
    assert "add it to one with --vocoder" in refusal("convert", "alone")
    assert "vocoder_lang_code_to_id" in refusal("convert", v1.folder, "--vocoder", "alone")
    shutil.copy("whole/generation_config.json", "alone")
    cli("convert", v1.folder, "--vocoder", "alone", "-o", "y.gguf")
    check_vocoder("y.gguf", alone, 0)


def test_another_model_or_file_can_lend_its_vocoder(v1):
    for lender in v1.folder, v1.path:
        cli("convert", TINY, "--vocoder", lender, "-o", "x.gguf")
        check_vocoder("x.gguf", v1.theirs.vocoder, 0)


def test_a_ggml_file_has_the_parts_that_metas_runtime_knows(v1):
    for command in ("convert", v1.folder), ("convert", v1.path), ("quantize", "f16", v1.path):
        assert "Left out the vocoder" in cli(*command, "-o", "x.ggml").stdout
        stored = parse_ggml("x.ggml")
        assert not [
            key for key in (*stored["tensors"], *stored["layer_config"]) if "vocoder" in key
        ]
        assert parts_of("x.ggml") == ["speech", "text", "t2u"]
    assert unity_ggml.convert_model(v1.folder).path.suffix == ".ggml"
    for option in ("--parts", "text,vocoder"), ("--vocoder", v1.path):
        assert "only GGUF holds" in refusal("convert", v1.folder, *option, "-o", "y.ggml")


def test_a_ggml_file_speaks_once_it_is_repacked_with_a_vocoder(v1):
    cli("convert", v1.folder, "-o", "x.ggml")
    cli("convert", "x.ggml", "--vocoder", v1.folder)
    found, expected = (
        model.translate(TEXT, speak=True, **TEXT_OPTIONS)
        for model in (unity_ggml.load("x.gguf"), v1.ours)
    )
    assert found.units == expected.units


@pytest.mark.parametrize("name", ["v1.ggml", "v2.gguf"])
def test_a_released_file_that_only_carries_the_unit_model(v1, name):
    """The expected units are transformers', from the sources of these files."""
    expected = read_json(CARRIED / "expected.json")[Path(name).stem]
    options = TEXT_OPTIONS | {"prefix": "A b. a", "max_length": 1, "force_eos": True}
    old = unity_ggml.load(CARRIED / name)
    assert old.translate("A b.", **options) == "A b. a"
    with pytest.raises(unity_ggml.NativeError, match="only carried in this file; repack it"):
        old.forward("t2u_model.encoder", np.ones((3, 16), np.float32))

    table = "languages" if name == "v1.ggml" else "characters"
    assert f"no table of {table}" in cli("convert", CARRIED / name, "-o", "repacked.gguf").stderr
    assert f"no table of {table}" in refusal("convert", CARRIED / name, "--vocoder", v1.path)
    assert not unity_ggml.verify_model("repacked.gguf", "repacked.gguf").notes
    report = unity_ggml.verify_model(CARRIED / name, "repacked.gguf")
    assert report.ok
    assert "carried but not run" in report.notes[0]

    shutil.copytree(v1.folder, "source")
    tables = expected["tables"] | {"vocoder_lang_code_to_id": VOCODER_LANGUAGES}
    Path("source/generation_config.json").write_text(json.dumps(tables))
    cli("convert", CARRIED / name, "--vocoder", "source", "-o", "x.gguf", "--verify")
    if name == "v1.ggml":
        options["unit_max_length"] = len(expected["units"])
    assert (
        unity_ggml.load("x.gguf").translate("A b.", speak=True, **options).units
        == expected["units"]
    )


def test_another_models_tables_are_refused(v2):
    assert "another model's source" in refusal(
        "convert", CARRIED / "v2.gguf", "--vocoder", v2.folder
    )


def test_metas_own_file_speaks_with_its_card(v1):
    theirs = shared("reference/unity_tiny/unity_tiny.f32.ggml")
    assert "as in --card" in refusal("convert", theirs, "--vocoder", v1.path)
    cli("convert", theirs, "--vocoder", v1.path, "--card", TINY / "card.json", "-o", "x.gguf")
    cli("convert", TINY, "--vocoder", v1.path, "-o", "y.gguf")
    found, expected = (
        unity_ggml.load(name).translate("Three birds sing.", tgt_lang="fra", speak=True)
        for name in ("x.gguf", "y.gguf")
    )
    assert found.units == expected.units != []


def test_a_vocoder_that_does_not_fit_stops_only_those_who_ask_for_it(v1):
    shutil.copytree(v1.folder, "source")
    config = read_json(Path("source/config.json")) | {"upsample_kernel_sizes": [9, 4]}
    Path("source/config.json").write_text(json.dumps(config))
    assert "the vocoder is left out" in cli("convert", "source", "-o", "x.gguf").stderr
    assert "upsampler.0.weight" in refusal("convert", "source", "--parts", "text,t2u,vocoder")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"upsample_rates": [5]}, "a size for each of upsample_rates"),
        ({"upsample_rates": "5, 2"}, "must be a list"),
        ({"resblock_kernel_sizes": [3, 6, 11]}, "must be odd"),
        ({"resblock_dilation_sizes": [1, 3, 5]}, "must list 1 to 12 numbers"),
        ({"num_spkrs": 3}, "speakers under 3 for fra"),
        ({"lang_spkr_idx_map": {}}, "must have `multilingual`"),
        ({"upsample_rate": [5, 2]}, "did you mean upsample_rates"),
        ({"num_embeddings": 38}, "dict.weight"),
    ],
)
def test_a_wrong_card_is_refused(v1, change, message):
    card = save_metas_vocoder(v1.theirs.vocoder, "mine.pt").with_suffix(".yaml")
    fields = read_json(card)
    fields["model_config"] |= change
    card.write_text(json.dumps(fields))
    assert message in refusal("convert", TINY, "--vocoder", card)


def test_what_is_no_vocoder_or_takes_none_is_refused(v1, tiny_file):
    save_metas_vocoder(v1.theirs.vocoder, "mine.pt").with_suffix(".yaml").unlink()
    torch.save({"model": {"x": torch.ones(1)}}, "other.pt")
    for arguments, message in [
        ((TINY, "--vocoder", "vocoder_v3"), "the built-in cards are vocoder_36langs, vocoder_v2"),
        ((TINY, "--vocoder", "models/absent.safetensors"), "no such file"),
        ((TINY, "--vocoder", "models/absent.pth"), "no such file"),
        ((TINY, "--vocoder", "other.pt"), "not the checkpoint of a vocoder"),
        ((TINY, "--vocoder", "mine.pt"), "put beside it mine.yaml"),
        ((TINY, "--vocoder", tiny_file()), "this model file has no vocoder"),
        ((tiny_file(), "--parts", "text,vocoder"), "name one with --vocoder"),
        (("nllb-200_dense_1b", "--vocoder", "vocoder_v2"), "takes no vocoder"),
        (("mine.pt",), "add it to one with --vocoder"),
    ]:
        assert message in refusal("convert", *arguments)
