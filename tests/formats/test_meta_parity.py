"""Our `.ggml` files against those of Meta's converter."""

import hashlib

import numpy as np
import pytest
import torch

import unity_ggml
from benchmarks.random_models import write_checkpoint, write_tokenizer
from tests.support import TINY, cli, packed, parse_ggml, read_json, refusal, shared
from unity_ggml.converter import Source, load_source
from unity_ggml.converter.hub import cards
from unity_ggml.formats import GGML, Role, read_file

SOURCES = [
    "unity_tiny/unity_tiny.fairseq.pt",
    "unity_tiny/unity_tiny.fairseq2.pt",
    "nllb_tiny/nllb_tiny.fairseq.pt",
]


@pytest.mark.parametrize("type", ["f32", "f16"])
@pytest.mark.parametrize("source", SOURCES)
def test_file_equals_metas(source, type):
    checkpoint = shared("reference") / source
    ours = parse_ggml(unity_ggml.convert_model(checkpoint, "ours.ggml", type=type))
    theirs = parse_ggml(checkpoint.with_name(f"{checkpoint.parent.name}.f32.ggml"))
    index = read_json(checkpoint.with_name("ggml_index.json"))

    for section in "hparams", "layer_config":
        assert list(ours[section].items()) == list(theirs[section].items())
    for section in "vocabulary", "target_vocabulary", "byte_size":
        assert ours[section] == theirs[section]
    assert list(ours["tensors"]) == list(index["tensors"][type])
    assert ours["end"] == index["files"][type]["bytes"]
    for name, (type_id, shape, digest) in index["tensors"][type].items():
        tensor = ours["tensors"][name]
        assert (tensor.dtype, list(tensor.shape)) == ({0: "f4", 1: "f2", 18: "i4"}[type_id], shape)
        if "pos_enc" in name:
            # A last-bit difference in a frequency is 2**-12 at position 4096. f16 adds as much.
            tolerance = 2**-12 * (1.01 if type == "f32" else 2.02)
            np.testing.assert_allclose(tensor, theirs["tensors"][name], rtol=0, atol=tolerance)
        else:
            assert hashlib.sha256(tensor).hexdigest()[:16] == digest, name


@pytest.mark.parametrize("type", ["f32", "f16"])
def test_reads_metas_file_as_our_own(type, tiny_file):
    theirs = read_file(shared(f"reference/unity_tiny/unity_tiny.{type}.ggml")).model
    ours = read_file(tiny_file(type)).model
    assert theirs.hparams == ours.hparams
    assert theirs.root.flat_config() == ours.root.flat_config()
    inferred = theirs.root.flat_options()
    assert inferred.pop("t2u_model.carried")
    assert inferred.items() <= ours.root.flat_options().items()
    assert {n: x.kind for n, x in theirs.layers.items()} == {
        n: x.kind for n, x in ours.layers.items()
    }
    assert theirs.ties == ours.ties
    assert theirs.vocabulary.pieces == ours.vocabulary.pieces


@pytest.mark.parametrize("name", ["unity_tiny", "nllb_tiny", "bilingual_tiny"])
def test_repacking_metas_file_loses_nothing(name):
    original = shared(f"reference/{name}/{name}.f32.ggml")
    cli("convert", original, "-o", "middle.gguf")
    cli("convert", "middle.gguf", "-o", "back.ggml")
    theirs, ours = parse_ggml(original), parse_ggml("back.ggml")
    our_tensors, their_tensors = ours.pop("tensors"), theirs.pop("tensors")
    assert ours == theirs
    assert list(our_tensors) == list(their_tensors)
    for key, tensor in their_tensors.items():
        np.testing.assert_array_equal(our_tensors[key], tensor)


def test_metas_file_from_before_2024_loads(tmp_path):
    old = tmp_path / "old.ggml"
    old.write_bytes(shared("reference/nllb_tiny/nllb_tiny.f32.ggml").read_bytes()[:-8])
    assert unity_ggml.load(old).hparams["vocab_info__size"] == 428
    assert unity_ggml.inspect_model(old)["languages"][1] == "fra_Latn"


def test_metas_file_takes_its_tokenizer():
    original = shared("reference/nllb_tiny/nllb_tiny.f32.ggml")
    cli("convert", original, "--tokenizer", TINY / "tokenizer.model", "-o", "x.gguf")
    assert unity_ggml.inspect_model("x.gguf")["has_sentencepiece"]
    other = shared("reference/bilingual_tiny/src.spm")
    assert "not those in the model" in refusal("convert", original, "--tokenizer", other)


SHORTENED = {
    "https://tinyurl.com/flores200sacrebleuspm": "https://dl.fbaipublicfiles.com/large_objects/"
    "nllb/models/spm_200/flores200_sacrebleu_tokenizer_spm.model"
}


def test_built_in_cards_are_the_published_ones():
    published = read_json(shared("reference/manifests/cards.json"))
    names = {name for name, card in published.items() if "checkpoint" in card}
    assert set(cards.built_in_cards()) == names
    for name, card in cards.built_in_cards().items():
        expected = published.get(published[name].get("base"), {}) | published[name]
        assert list(card.langs) == expected["langs"]
        assert card.checkpoint == expected["checkpoint"]
        assert card.tokenizer == SHORTENED.get(expected["tokenizer"], expected["tokenizer"])
        assert (card.default_lang, *card.licenses) == (expected["default_lang"], "cc-by-nc-4.0")


def hollow_checkpoint(path, shapes):
    """Full-size shapes in a small file: each tensor is one value, expanded."""
    torch.save({"model": {k: torch.zeros(()).expand(shape) for k, shape in shapes.items()}}, path)
    return path


@pytest.mark.parametrize(
    ("manifest", "layout", "eng"),
    [
        ("unity_medium", "fairseq", 256047),
        ("unity_medium", "fairseq2", 256047),
        ("unity_base", "fairseq2", 256022),
        ("unity_base_v2", "fairseq2", 256022),
        ("nllb_dense_600m", "fairseq", 256047),
        ("nllb_dense_1b", "fairseq2", 256047),
        ("nllb_dense_3b", "fairseq2", 256047),
    ],
)
def test_published_size_is_recognised_by_its_shapes(manifest, layout, eng, tmp_path):
    manifest = read_json(shared(f"reference/manifests/{manifest}.json"))
    write_tokenizer(tmp_path / "tokenizer.model")
    shapes = manifest[f"{layout}_tensors"]
    # Comparing three separate tables would read gigabytes.
    shapes = {key: shape for key, shape in shapes.items() if not key.endswith(".embed.weight")}
    model = load_source(Source.of(hollow_checkpoint(tmp_path / "model.pt", shapes)))

    assert model.num_parameters == manifest["num_parameters"]
    assert model.vocabulary.pieces[eng] in ("__eng__", "__eng_Latn__")
    assert model.license == "cc-by-nc-4.0"
    if expected := manifest.get("ggml"):
        assert list(model.hparams.items()) == list(expected["hparams"].items())
        assert list(model.root.flat_config().items()) == list(expected["layer_config"].items())
        assert list(GGML.arrange(model).tensors) == list(expected["tensors"])


def test_nllb_100_loses_its_dummy_row(tmp_path):
    card = cards.built_in_cards()["seamlessM4T_large"]
    declared = cards.declare(card.config)
    rules = unity_ggml.converter.fairseq.rules_for(declared)
    weights = {n: s.shape for n, s in declared.specs.items() if s.role is not Role.POSITIONS}
    shapes = {rules.keys_for(n)[0]: s for n, s in weights.items() if n not in declared.ties}
    shapes["target_letter_decoder.output_projection.weight"] = (256103, 1024)
    write_tokenizer(tmp_path / "tokenizer.model")
    model = load_source(Source.of(hollow_checkpoint(tmp_path / "model.pt", shapes)))
    assert model.tensor("text_decoder_frontend.embed.weight").shape == (256102, 1024)


@pytest.mark.full_size
def test_full_size_medium_matches_the_manifest(tmp_path):
    manifest = read_json(shared("reference/manifests/unity_medium.json"))
    write_tokenizer(tmp_path / "tokenizer.model")
    write_checkpoint(tmp_path / "medium.pt", manifest["fairseq_tensors"])
    try:
        cli("convert", "medium.pt")
        ours, expected = parse_ggml("medium.ggml"), manifest["ggml"]
        for section in "hparams", "layer_config":
            assert list(ours[section].items()) == list(packed(expected[section]).items())
        assert ours["byte_size"] == expected["f32_byte_size_field"]
        shapes = [(name, list(tensor.shape)) for name, tensor in ours["tensors"].items()]
        assert shapes == list(expected["tensors"].items())

        state = torch.load("medium.pt", mmap=True)["model"]
        table = state["target_letter_decoder.output_projection.weight"].numpy()
        embedding = ours["tensors"]["text_encoder_frontend.embed.weight"]
        np.testing.assert_array_equal(embedding[[0, 1, 2, 3, -1]], 32 * table[[1, 3, 0, 2, -1]])

        cli("quantize", "q8_0", "-o", "medium.gguf")
        cli("verify", "medium.gguf", "--source", "medium.pt")
    finally:
        for path in tmp_path.glob("medium.*"):
            path.unlink()
