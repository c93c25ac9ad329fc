"""whisper.cpp's `.bin`: what is written, what is refused, and what both readers make of it."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.model_files import assert_both_readers_refuse
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import ODD_TEXTS, cli, refusal
from unity_ggml import UnityError
from unity_ggml.formats import WHISPER_CPP, Tensor, read_file
from unity_ggml.formats.architectures import whisper
from unity_ggml.formats.protocol import Protocol
from unity_ggml.quantize import recipe_named
from unity_ggml.toolkit.conversion import preview, write_model

SMALL = {"real_ids": True, "width": 32, "decoder_attention_heads": 2}
FILTERS_OFFSET = 56
TOKENS_OFFSET = FILTERS_OFFSET + 4 * 80 * 201
SEARCH = {"raw": True, "max_length": 6}


@pytest.fixture(scope="module")
def gguf(whisper_file):
    return whisper_file(**SMALL)


@pytest.fixture(scope="module")
def source(gguf):
    return read_file(gguf).model


@pytest.fixture(scope="module")
def f32(gguf):
    return unity_ggml.convert_model(gguf, gguf.with_suffix(".bin"), type="f32").path


def parse(path):
    """The file's parts, read without the project's code. A tensor is its type and its shape."""
    with Path(path).open("rb") as file:

        def numbers(count):
            return struct.unpack(f"<{count}i", file.read(4 * count))

        header = numbers(14)
        filters = np.frombuffer(file.read(4 * header[-2] * header[-1]), "f4").reshape(header[-2:])
        tokens = [file.read(*numbers(1)) for _ in range(*numbers(1))]
        tensors_offset, tensors = file.tell(), {}
        while file.peek():
            rank, name_bytes, type_id = numbers(3)
            shape = numbers(rank)[::-1]
            tensors[file.read(name_bytes).decode()] = type_id, shape
            file.seek(int(np.prod(shape) * {0: 4, 1: 2, 2: 18 / 32}[type_id]), 1)
    return header, filters, tokens, tensors_offset, tensors


def heard(path, **options):
    found = unity_ggml.load(path, threads=1).translate_audio(samples_of(CLIPS[0]), **options)
    return found.tokens, found.step_scores


def with_sizes(source, **sizes):
    """A model of these sizes whose weights are zeros, and whose protocol is that of `source`."""
    declared = whisper.declare(whisper.WhisperConfig(**source.hparams | sizes))
    specs = {name: spec for name, spec in declared.specs.items() if name not in declared.ties}
    tensors = {name: Tensor.from_array(np.zeros(s.shape, "f2")) for name, s in specs.items()}
    return replace(source, hparams=declared.hparams, root=declared.root, tensors=tensors)


def test_what_is_written(gguf, seeded_whisper):
    _, reference = seeded_whisper(**SMALL)
    cli("quantize", "q4_0", gguf, "-o", "x.bin")
    header, filters, tokens, _, tensors = parse("x.bin")
    assert header == (0x67676D6C, 51865, 100, 32, 1, 2, 48, 32, 2, 3, 80, 2002, 80, 201)
    np.testing.assert_allclose(filters, reference.extractor.mel_filters.T, atol=1e-8)
    assert len(tokens) == 50257
    text = "Ça va, 世界?"
    ids = reference.tokenizer.encode(text, add_special_tokens=False)
    assert b"".join(tokens[each] for each in ids) == text.encode()
    assert len(tensors) == 11 + 2 * 15 + 3 * 24
    expected = {
        "encoder.conv1.weight": (1, (32, 80, 3)),
        "encoder.conv2.bias": (0, (32, 1)),
        "encoder.positional_embedding": (0, (100, 32)),
        "encoder.ln_post.weight": (0, (32,)),
        "decoder.positional_embedding": (0, (48, 32)),
        "decoder.token_embedding.weight": (2, (51865, 32)),
        "decoder.blocks.2.cross_attn.key.weight": (2, (32, 32)),
        "decoder.blocks.2.mlp.0.weight": (2, (128, 32)),
        "decoder.blocks.2.mlp.0.bias": (0, (128,)),
    }
    assert {name: tensors[name] for name in expected} == expected


def test_it_comes_back_whole(f32, source):
    found = read_file(unity_ggml.convert_model(f32, "back.gguf").path).model
    assert (found.root, found.hparams, found.ties) == (source.root, source.hparams, source.ties)
    assert found.vocabulary.pieces == source.vocabulary.pieces
    assert found.vocabulary.pipeline == source.vocabulary.pipeline
    # The words that fill up the seeded vocabulary have merges that no training would give.
    trained = source.vocabulary.merges.partition(b"\nB B\n")[0]
    assert trained.count(b"\n") > 100
    assert found.vocabulary.merges.startswith(trained)
    assert found.protocol == replace(source.protocol, alignment_heads=())
    for name, tensor in source.tensors.items():
        np.testing.assert_array_equal(found.tensors[name].numpy(), tensor.numpy())


def test_the_runtime_runs_it_as_it_does_the_gguf(f32, gguf, seeded_whisper):
    _, reference = seeded_whisper(**SMALL)
    assert heard(f32, **SEARCH) == heard(gguf, **SEARCH)
    loaded = unity_ggml.load(f32, threads=1)
    for text in *ODD_TEXTS, "Two (( symbols --":
        assert loaded.tokenize(text) == reference.tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize(
    ("size", "encoder_layers", "heads", "targets"),
    [(51864, 4, "1\t0\n2\t0", 1), (51865, 4, "2\t2\n3\t0", 1), (51866, 5, "2\t2\n3\t0", 100)],
)
def test_both_readers_imply_the_same(size, encoder_layers, heads, targets, f32, source):
    """The header has tiny's shape, and the tensors come from a model that has it too."""
    sizes = {"d_model": 6, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "vocab_size": size}
    sizes |= {"encoder_layers": encoder_layers, "decoder_layers": 4, "decoder_attention_heads": 6}
    model = with_sizes(source, **sizes)
    WHISPER_CPP.write(model, Path("x.bin"))

    found, loaded = read_file(Path("x.bin")).model, unity_ggml.load("x.bin", threads=1)
    assert Protocol.from_keys(loaded.protocol, size, size) == found.protocol
    assert loaded.hparams == found.hparams
    assert loaded.layer_config.items() <= found.root.flat_config().items()
    assert loaded.protocol["alignment_heads"].startswith(heads)
    assert len(found.protocol.targets) == targets
    # These are the ids in whisper.cpp's source.
    expected = {51864: (50257, 50362), 51865: (50258, 50363), 51866: (50258, 50364)}[size]
    assert (found.protocol.target[0], found.protocol.target[-1]) == expected
    assert found.vocabulary.pieces[-1] == "<|30.00|>"


def test_a_file_that_also_lists_special_tokens(f32, source):
    """whisper.cpp's converter for transformers' folders writes all of `vocab.json`."""
    data, (*_, end, _) = f32.read_bytes(), parse(f32)
    tokens = struct.pack("<i", 50258) + data[TOKENS_OFFSET + 4 : end] + b"\r\0\0\0<|endoftext|>"
    Path("x.bin").write_bytes(data[:TOKENS_OFFSET] + tokens + data[end:])
    assert read_file(Path("x.bin")).model.vocabulary.pieces == source.vocabulary.pieces
    assert heard("x.bin", **SEARCH) == heard(f32, **SEARCH)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["q4_k"], "row of 32 does not fit blocks of 256; the nearest type that loads is q5_0"),
        (["q3_k_m"], "would be q3_K and q4_K; the nearest type that loads is iq4_nl"),
        (["q8_0", "--tensor-type=v_proj=f16"], "the nearest type that loads is q8_0"),
        (["auto", "--max-size=2.5MB"], "the nearest type that fits is q8_0"),
        (["q8_0", "--languages=en"], "needs all the others; write this model as .gguf"),
    ],
)
def test_what_whisper_cpp_could_not_load(arguments, message, gguf):
    type, *options = arguments
    assert message in refusal("quantize", type, gguf, *options, "-o", "x.bin")
    assert not list(Path().iterdir())


def test_models_that_it_could_not_run(source):
    trimmed = replace(source.vocabulary, trimming="{}")
    refused = {
        "needs decoder_ffn_dim = 128, but this model has 64": with_sizes(
            source, decoder_ffn_dim=64
        ),
        "needs activation_function = 'gelu'": with_sizes(source, activation_function="relu"),
        # One added token gives large-v3's size, but not its ids.
        "this one of 51866 they are elsewhere": with_sizes(source, vocab_size=51866),
        "this one of 51870 they are elsewhere": with_sizes(source, vocab_size=51870),
        "no output projection other than the embedding": replace(source, ties={}),
        "is trimmed": replace(source, vocabulary=trimmed),
        "only whole models": replace(source, vocabulary=None),
    }
    for message, model in refused.items():
        with pytest.raises(UnityError, match=message):
            preview(model, Path("x.bin"), recipe_named("f16"), None)


def test_metas_format_is_refused_as_its_runtime_could_not_run_it(gguf):
    assert "write this model as .gguf" in refusal("convert", gguf, "-o", "x.ggml")


def test_the_default_type_is_one_that_every_version_runs(gguf):
    assert parse(unity_ggml.convert_model(gguf, "x.bin").path)[0][11] == 1


def test_what_it_cannot_hold_is_reported(source, caplog):
    def warnings(model, type):
        caplog.clear()
        write_model(model, Path("x.bin"), recipe_named(type))
        return caplog.text

    usual = replace(source.protocol, alignment_heads=())
    assert not warnings(
        replace(with_sizes(source, max_source_positions=1500), protocol=usual), "f16"
    )
    tuned = replace(source.protocol, default_language="de", never_written=())
    found = warnings(replace(source, protocol=tuned, generation={"tgt_lang": "en"}), "f32")
    for part in "-l de", "--translate", "suppressed tokens and alignment heads", "2 s at", "f32":
        assert part in found


def test_verify_allows_for_positions_that_went_through_f16(whisper_file, gguf):
    path = unity_ggml.convert_model(whisper_file("f16", **SMALL), "x.bin").path
    report = unity_ggml.verify_model(path, gguf)
    assert report.ok, report.verdict()


@pytest.mark.parametrize(
    ("offset", "number", "message"),
    [
        (4, 51900, "with 51900 tokens, it does not say which are the special ones"),
        (16, 0, "damaged"),
        (36, 2**31 - 1, "damaged"),
        (44, 1002, "older than ggml's of May 2023"),
        (52, 2**30, "claims 80 by 1073741824 mel filters"),
        (FILTERS_OFFSET + 4, 0, "mel filters are not Whisper's"),
        (FILTERS_OFFSET + 4, -1, "mel filters are not Whisper's"),
        (TOKENS_OFFSET, 100, "claims 100 tokens"),
        (TOKENS_OFFSET + 4, 2**30, "a token claims 1073741824 bytes"),
    ],
)
def test_a_wrong_number(offset, number, message, f32):
    data = bytearray(f32.read_bytes())
    struct.pack_into("<i", data, offset, number)
    Path("x.bin").write_bytes(data)
    assert_both_readers_refuse("x.bin", message)


@pytest.mark.parametrize("size", [40, FILTERS_OFFSET + 9, TOKENS_OFFSET + 999, -1])
def test_a_cut_file(size, f32):
    Path("x.bin").write_bytes(f32.read_bytes()[:size])
    assert_both_readers_refuse("x.bin", "truncated")


def test_a_file_that_is_cut_between_tensors(f32):
    data = f32.read_bytes()
    Path("x.bin").write_bytes(data[: data.index(b"decoder.token_embedding") - 20])
    assert_both_readers_refuse("x.bin", "final_proj.weight")
