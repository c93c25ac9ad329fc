"""Live fairseq2 modules against their own forward pass. Run these with `make test-fairseq2`."""

import json
import os
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers.fairseq2_models import fs2, randomized, unity_module, v2_module
from tests.support import GOLDENS, TINY, TINY_CHECKPOINT, assert_close, installed, read_json, run
from unity_ggml import UnityError
from unity_ggml.converter import Source, fairseq, load_source
from unity_ggml.converter.hub import cards
from unity_ggml.formats import Role

pytestmark = pytest.mark.fairseq2


def convert(module, **options):
    model = unity_ggml.load(unity_ggml.convert_model(module, "x.gguf", verify=True, **options))
    assert model.layer_config == unity_ggml.read_layer_config(module)
    return model


def attention(**options):
    return fs2.StandardMultiheadAttention(32, 4, **options)


def ffn(**options):
    return fs2.StandardFeedForwardNetwork(32, 48, True, **options)


def conformer(sdpa, **options):
    conv = fs2.ConformerConvolution(32, 5, **options)
    return fs2.ConformerBlock(
        ffn(inner_activation=torch.nn.SiLU()), attention(sdpa=sdpa), conv, ffn()
    )


def decoder_layer(**options):
    return fs2.StandardTransformerDecoderLayer(attention(), attention(), ffn(), **options)


# How to build each, and how to call it with an input and an encoder's output.
MODULES = {
    "linear": (lambda: fs2.Linear(32, 24, True), lambda m, x, y: m(x)),
    "norm": (lambda: fs2.StandardLayerNorm(32, True, eps=0.1), lambda m, x, y: m(x)),
    "ffn": (
        lambda: ffn(inner_activation=torch.nn.GELU(), inner_dropout_p=0.1),
        lambda m, x, y: m(x),
    ),
    "positions": (
        lambda: fs2.SinusoidalPositionEncoder(32, 20, _legacy_pad_idx=1),
        lambda m, x, y: m(x, None),
    ),
    "learned": (lambda: fs2.LearnedPositionEncoder(32, 20), lambda m, x, y: m(x, None)),
    "attention": (lambda: attention(bias=False), lambda m, x, y: m(x, None, y, None, y)),
    "encoder layer": (
        lambda: fs2.StandardTransformerEncoderLayer(attention(), ffn()),
        lambda m, x, y: m(x, None)[0],
    ),
    "decoder": (
        lambda: fs2.StandardTransformerDecoder([decoder_layer(), decoder_layer()]),
        lambda m, x, y: m(x, None, y, None)[0],
    ),
    "conformer": (
        lambda: conformer(fs2.RelativePositionSDPA(32, 4, fs2.RelativePositionalEncoding(32, 30))),
        lambda m, x, y: m(x, None)[0],
    ),
    "shaw": (
        lambda: conformer(
            fs2.ShawRelativePositionSDPA(32, 4, 3, max_right_rel_pos=1),
            causal_depthwise_conv=True,
            norm_type="layer_norm",
        ),
        lambda m, x, y: m(x, None)[0],
    ),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module(name):
    build, call = MODULES[name]
    module, x, y = randomized(build()), torch.randn(2, 9, 32), torch.randn(2, 5, 32)
    inputs = (x, y) if name in ("attention", "decoder") else (x,)
    assert_close(convert(module).forward("", *inputs), call(module, x, y), 1e-5)


def test_the_config_of_a_linear_layer():
    assert unity_ggml.read_layer_config(fs2.Linear(16, 24, True)) == {
        "input_dim": 16,
        "output_dim": 24,
    }


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: attention(pos_encoder=fs2.RotaryEncoder(8, 20)), "pos_encoder"),
        (lambda: attention(num_key_value_heads=2), "k_proj"),
        (lambda: attention(scale_heads=True), "head_scale_weight"),
        (lambda: ffn(norm_order=fs2.TransformerNormOrder.PRE_WITH_NORMFORMER), "inner_layer_norm"),
        (lambda: fs2.RMSNorm(8, False), "RMSNorm"),
    ],
)
def test_what_the_runtime_lacks_is_refused(build, message):
    with pytest.raises(UnityError, match=message):
        unity_ggml.convert_model(build(), "x.gguf")


def logits(model, memory, target):
    return model.forward(
        "final_proj",
        model.forward("text_decoder", model.forward("text_decoder_frontend", target), memory),
    )


def test_a_whole_nllb_model():
    module = randomized(
        fs2.create_nllb_model(
            fs2.NllbConfig(32, 50, fs2.VocabularyInfo(70, 1, 2, 3, 0), 2, 3, 4, 2, 40, 0.1)
        )
    )
    model, source, target = convert(module), torch.randint(70, (2, 7)), torch.randint(70, (2, 5))
    memory = model.forward("text_encoder", model.forward("text_encoder_frontend", source))
    expected = module.project(*module.decode(target, None, *module.encode(source, None))).logits
    assert_close(logits(model, memory, target), expected, 1e-5)


def test_a_whole_unity_model(tiny_file):
    module, _ = unity_module("medium", read_json(TINY / "card.json")["model_config"])
    module.load_state_dict(torch.load(TINY_CHECKPOINT)["model"])
    model, expected = convert(module, card=TINY / "card.json"), unity_ggml.load(tiny_file())
    assert model.layer_config == expected.layer_config
    frames = torch.randn(1, 90, 80)
    assert_close(
        model.forward("speech_encoder", frames), module.encode_speech(frames, None)[0], 1e-5
    )
    found, truth = (
        m.translate_audio(GOLDENS / "audio/s00_eng.wav", tgt_lang="deu") for m in (model, expected)
    )
    assert (found, found.step_scores) == (truth, truth.step_scores)


def test_v2_in_both_of_metas_layouts(monkeypatch):
    module, config = v2_module(monkeypatch)
    loader = import_module("seamless_communication.models.unity.loader")

    # Random tensors under our fairseq keys, which Meta's loader must turn into the same model.
    declared = cards.declare(cards.load_card("card.json").config)
    rules, state = fairseq.rules_for(declared), randomized(module).state_dict()
    names = [
        n
        for n, s in declared.specs.items()
        if s.role is not Role.POSITIONS and n not in declared.ties
    ]
    old = {rules.keys_for(name)[0]: state[name].clone() for name in names}
    old["decoder.embed_tokens_unit.weight"] = old["decoder.output_projection.weight"]
    torch.save({"model": old}, "fairseq.pt")
    module.load_state_dict(
        loader.convert_unity_checkpoint(torch.load("fairseq.pt"), config)["model"]
    )
    torch.save({"model": module.state_dict()}, "fairseq2.pt")

    frames, target = torch.randn(1, 200, 80), torch.randint(428, (1, 6))
    expected = module.project(
        *module.decode(target, None, *module.encode_speech(frames, None))
    ).logits
    for source in "fairseq.pt", "fairseq2.pt", module:
        found = load_source(Source.of(source))
        for name, tensor in module.state_dict().items():
            np.testing.assert_array_equal(found.tensor(name).numpy().ravel(), tensor.ravel(), name)
        model = unity_ggml.load(unity_ggml.convert_model(source, "x.gguf", verify=True))
        assert_close(logits(model, model.forward("speech_encoder", frames), target), expected, 1e-4)


def test_the_asset_store_resolves_a_users_card(tiny_file):
    files = {
        "checkpoint": TINY_CHECKPOINT.as_uri(),
        "tokenizer": (TINY / "tokenizer.model").as_uri(),
    }
    documents = (
        read_json(TINY / "card.json") | files | {"name": "my_base"},
        {"name": "my_model", "base": "my_base"},
    )
    Path("assets").mkdir()
    Path("assets/mine.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    environment = os.environ | {"FAIRSEQ2_USER_ASSET_DIR": str(Path("assets").resolve())}
    run(installed("convert-unity"), "my_model", env=environment)
    assert unity_ggml.verify_model("my_model.ggml", TINY).ok
