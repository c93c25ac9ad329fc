"""Speaking against Meta's own `Translator`. Run these with `make test-fairseq2`."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import unity_ggml
from tests.helpers.fairseq2_models import fs2, unity_module, v2_module
from tests.support import GOLDENS, TINY, TINY_CHECKPOINT, read_json
from unity_ggml.converter import fairseq
from unity_ggml.converter.hub import cards
from unity_ggml.converter.meta_vocoder import built_in_vocoders
from unity_ggml.formats import Role

pytestmark = pytest.mark.fairseq2

TEXTS = "Three blue birds sing.", "Two red cats sleep, and four white goats eat."
VOCODER = {
    "upsample_rates": [5, 2],
    "upsample_kernel_sizes": [11, 4],
    "upsample_initial_channel": 44,
    "model_in_dim": 35,
    "num_embeddings": 32,
    "embedding_dim": 24,
    "dur_predictor_params": {
        "encoder_embed_dim": 24,
        "var_pred_hidden_dim": 10,
        "var_pred_kernel_size": 3,
        "var_pred_dropout": 0.5,
    },
    "lang_embedding_dim": 4,
    "num_langs": 3,
    "spkr_embedding_dim": 7,
    "num_spkrs": 5,
    "lang_spkr_idx_map": {"multilingual": {"fra": 2}, "multispkr": {"fra": [3, 1]}},
}


def metas(name):
    return import_module(f"seamless_communication.{name}")


def randomize(module):
    """Each output stays near its input's size, and durations are near 2."""
    for name, tensor in module.named_parameters():
        if name.endswith("weight_g"):
            tensor.data.uniform_(0.5, 1)
        elif tensor.ndim > 1:
            is_table = "embed" in name or name.endswith(
                ("dict.weight", "spkr.weight", "lang.weight")
            )
            tensor.data.normal_(0, 0.3 if is_table else tensor[0].numel() ** -0.5)
        else:
            tensor.data += 0.1 * torch.randn_like(tensor)
        if name.endswith("predictor.proj.weight"):
            tensor.data *= 0.4
        if name.endswith("predictor.proj.bias"):
            tensor.data.fill_(1.1)
        if name.endswith(("ffn.output_proj.weight", "conv1d.conv2.weight")):
            tensor.data = 4 * (tensor.data - tensor.data.mean(1, keepdim=True))
        if name.endswith("decoder.layer_norm.weight"):
            tensor.data[::2] *= -1  # Or else a tied table makes each token predict itself.


def save_vocoder(entry):
    """Returns its card, as Meta's loader takes it."""
    builder = metas("models.vocoder.builder")
    config = vars(builder.vocoder_archs.get_config("base")) | VOCODER
    vocoder = builder.create_vocoder_model(builder.VocoderConfig(**config))
    randomize(vocoder)
    saved = vocoder.code_generator if entry == "generator" else vocoder
    torch.save({entry: saved.state_dict()}, "voice.pt")
    card = {"name": "voice", "model_type": "vocoder_code_hifigan", "model_arch": "base"}
    card |= {"checkpoint": Path("voice.pt").resolve().as_uri(), "model_config": VOCODER}
    Path("voice.yaml").write_text(json.dumps(card))
    return import_module("fairseq2.assets").AssetCard(card)


def with_trained_text_model(module):
    """So that its translations end, and have words and punctuation."""
    torch.manual_seed(0)
    trained = torch.load(TINY_CHECKPOINT)["model"]
    is_v2 = hasattr(module.t2u_model.decoder_frontend, "embed_char")
    prefixes = ("text_", "final_proj") if is_v2 else ("text_", "final_proj", "speech_")
    module.load_state_dict(
        {k: t for k, t in trained.items() if k.startswith(prefixes)}, strict=False
    )
    randomize(module.t2u_model)
    # Meta's vocoder fails on a symbol that is no unit.
    module.t2u_model.final_proj.weight.data[[0, 1, 3, *range(36, 46)]] *= 0.1
    return module


def make_translator(module, vocoder_card, monkeypatch):
    fields, translator = read_json(Path("card.json")), metas("inference.translator")
    tokenizer = fs2.NllbTokenizer("tokenizer.model", fields["langs"], "eng")
    monkeypatch.setattr(translator, "load_unity_model", lambda *_, **__: module)
    card = import_module("fairseq2.assets").AssetCard(fields)
    return translator.Translator(card, vocoder_card, torch.device("cpu"), tokenizer)


def check_speaking(translator, path, tasks):
    ours, given = unity_ggml.load(path), []
    hook = translator.vocoder.register_forward_hook(lambda _, x, y: given.append((x[0], y)))
    options = metas("inference.generator").SequenceGeneratorOptions
    limit = int(ours.hparams["t2u_config__unit_max_seq_len"])
    units_options = options(soft_max_seq_len=(25, 50), hard_max_seq_len=limit)
    for source, speaker in tasks:
        chosen = {"tgt_lang": "fra", "raw": True, "speak": True, "speaker": speaker}
        if isinstance(source, str):
            task, found = "t2st", ours.translate(source, **chosen)
        else:
            task, found = "s2st", ours.translate_audio(source.numpy(), **chosen)
        texts, _ = translator.predict(
            source, task, "fra", "eng", spkr=speaker, unit_generation_opts=units_options
        )
        units, samples = given.pop()
        assert found == str(texts[0])
        assert found.units == units[0].tolist()
        assert len(set(found.units)) > 2
        np.testing.assert_allclose(found.audio, samples.flatten(), rtol=0, atol=5e-5)
        assert 0.02 < samples.std() < 0.6
    hook.remove()


def test_v1(monkeypatch):
    module, _ = unity_module("medium", read_json(TINY / "card.json")["model_config"])
    torch.save({"model": with_trained_text_model(module).state_dict()}, "model.pt")
    for name in "card.json", "tokenizer.model":
        shutil.copy(TINY / name, ".")
    translator = make_translator(module, save_vocoder("generator"), monkeypatch)
    clip = torch.tensor(soundfile.read(GOLDENS / "audio/s00_eng.wav", dtype="float32")[0])
    for source in "model.pt", module:
        path = unity_ggml.convert_model(
            source, "x.gguf", card="card.json", vocoder="voice.pt", verify=True
        )
        check_speaking(translator, path, [(TEXTS[0], -1), (TEXTS[1], 1), (clip, -1)])


def test_v2_in_each_layout(monkeypatch):
    module, config = v2_module(monkeypatch)
    state = with_trained_text_model(module).state_dict()
    torch.save({"model": state}, "fairseq2.pt")
    translator = make_translator(module, save_vocoder("model"), monkeypatch)
    tasks = [(TEXTS[0], -1), (TEXTS[1], 1)]
    for source in "fairseq2.pt", module:
        path = unity_ggml.convert_model(
            source, "x.gguf", card="card.json", vocoder="voice.yaml", verify=True
        )
        check_speaking(translator, path, tasks)

    # Under fairseq's keys, Meta's loader reorders the characters and the text's control symbols.
    declared = cards.declare(cards.load_card("card.json").config)
    rules = fairseq.rules_for(declared)
    stored = [name for name, spec in declared.specs.items() if spec.role is not Role.POSITIONS]
    old = {rules.keys_for(n)[0]: state[n].clone() for n in stored if n not in declared.ties}
    old["decoder.embed_tokens_unit.weight"] = old["decoder.output_projection.weight"]
    table = old["target_letter_decoder.output_projection.weight"]
    table[[1, 3, 0, 2]] = table[:4].clone()
    torch.save({"model": old}, "fairseq.pt")
    converted = metas("models.unity.loader").convert_unity_checkpoint(
        torch.load("fairseq.pt"), config
    )
    module.load_state_dict(converted["model"])
    check_speaking(
        translator, unity_ggml.convert_model("fairseq.pt", "x.gguf", vocoder="voice.pt"), tasks
    )


def test_the_built_in_cards_are_metas():
    pytest.importorskip("seamless_communication")
    store = import_module("fairseq2.assets").asset_store
    for name, ours in built_in_vocoders().items():
        theirs = store.retrieve_card(name)
        config = vars(metas("models.vocoder.loader").load_vocoder_config(theirs))
        voices = config.pop("lang_spkr_idx_map")
        assert ours.checkpoint == theirs.field("checkpoint").as_(str)
        assert ours.languages == voices["multilingual"]
        assert ours.speakers == {code: each[0] for code, each in voices["multispkr"].items()}
        own = json.loads(json.dumps(vars(ours.config), default=vars))
        assert own == config | {"leaky_relu_slope": metas("models.vocoder.hifigan").LRELU_SLOPE}
    for name in "seamlessM4T_medium", "seamlessM4T_large", "seamlessM4T_v2_large":
        ours, theirs = cards.built_in_cards()[name], store.retrieve_card(name)
        assert ours.num_units == theirs.field("num_units").as_(int)
        assert list(ours.unit_langs) == theirs.field("unit_langs").as_list(str)
