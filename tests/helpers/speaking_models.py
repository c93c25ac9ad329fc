"""Small seeded SeamlessM4T models whose units vary and last, and what transformers says."""

import copy
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from tests.helpers import transformers_models
from tests.helpers.transformers_models import new_tokenizer, random_model

V1, V2 = "SeamlessM4TModel", "SeamlessM4Tv2Model"
NUM_UNITS = 37
UNIT_LANGUAGES = {"eng": 41, "fra": 43, "deu": 42}
VOCODER_LANGUAGES = {"fra": 3, "eng": 1}
TEXT_LANGUAGES = {"eng": 421, "fra": 422, "deu": 423}
TEXT_OPTIONS = {"tgt_lang": "fra", "beam_size": 1, "max_length": 12, "force_eos": False}
TEXT_OPTIONS |= {"search_rule": "transformers", "raw": True}

SIZES = {
    "t2u_vocab_size": 4 + NUM_UNITS + len(UNIT_LANGUAGES),
    "t2u_max_position_embeddings": 700,
    "t2u_max_new_tokens": 40,
    "t2u_encoder_attention_heads": 4,
    "t2u_decoder_attention_heads": 2,
    "unit_hifi_gan_vocab_size": NUM_UNITS,
    "unit_embed_dim": 32,
    "lang_embed_dim": 5,
    "spkr_embed_dim": 27,
    "vocoder_num_langs": 4,
    "vocoder_num_spkrs": 6,
    "upsample_initial_channel": 76,
    "upsample_rates": [5, 2],
    "upsample_kernel_sizes": [11, 4],
    "resblock_kernel_sizes": [3, 7, 11],
    "resblock_dilation_sizes": [[1, 3, 5], [2, 1], [1, 4]],
}
_METAS_NAMES = {
    "hifi_gan.": "",
    "upsampler": "ups",
    "unit_embedding": "dict",
    "speaker_embedding": "spkr",
    "language_embedding": "lang",
    "predictor.conv1": "predictor.conv1.0",
    "predictor.conv2": "predictor.conv2.0",
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


def scale_by_fan_in(module, gain=1.0):
    """Keeps each layer's output near its input's size, so that the tanh does not saturate."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv1d | torch.nn.Linear):
            layer.weight.data.normal_(0, gain * layer.weight[0].numel() ** -0.5)
        elif isinstance(layer, torch.nn.ConvTranspose1d):
            fan_in = layer.in_channels * layer.kernel_size[0] / layer.stride[0]
            layer.weight.data.normal_(0, gain * fan_in**-0.5)
        elif isinstance(layer, torch.nn.Embedding):
            layer.weight.data.normal_()


def set_durations(predictor, typical):
    predictor.proj.weight.data *= 0.4
    predictor.proj.bias.data.fill_(np.log1p(typical))


def randomize_vocoder(vocoder):
    scale_by_fan_in(vocoder)
    vocoder.hifi_gan.conv_post.weight.data *= 0.3
    set_durations(vocoder.dur_predictor, 2)


def make_lively(decoder):
    """A random decoder would give one token over and over, most of all with a tied table."""
    scale_by_fan_in(decoder.layers, gain=0.7)
    for name, layer in decoder.layers.named_modules():
        if name.endswith(("fc2", "conv2")):
            # Without the constant part of what a ReLU gives.
            layer.weight.data = 4 * (layer.weight - layer.weight.mean(1, keepdim=True)).data
    decoder.layer_norm.weight.data[::2] *= -1
    decoder.embed_tokens.weight.data.normal_(0, 0.3)


def speaking_model(class_name, **options):
    model = random_model(class_name, tie_word_embeddings=class_name == V2, **SIZES | options)
    units = model.t2u_model
    for decoder in model.text_decoder, units.model.decoder:
        make_lively(decoder)
    randomize_vocoder(model.vocoder)
    # transformers fails on a symbol that is no unit, and reads PAD in a text as padding.
    table = units.lm_head.weight.data
    table[[0, 1, 3, *UNIT_LANGUAGES.values()]] *= 0.2
    model.lm_head.weight.data[0] = 0

    config = model.generation_config
    config.text_decoder_lang_to_code_id = TEXT_LANGUAGES
    config.t2u_lang_code_to_id = UNIT_LANGUAGES
    config.vocoder_lang_code_to_id = VOCODER_LANGUAGES
    config._from_model_config = False
    if class_name == V2:
        decoder = units.model.decoder
        scale_by_fan_in(decoder.duration_predictor)
        set_durations(decoder.duration_predictor, 2)
        decoder.pos_emb_alpha.data.fill_(1.7)
        decoder.pos_emb_alpha_char.data.fill_(0.6)
        pieces = {str(token): piece for piece, token in new_tokenizer(False).get_vocab().items()}
        characters = sorted(set("".join(pieces.values())) - {"e"}, reverse=True)
        config.id_to_text = pieces
        config.char_to_id = {character: 5 + row for row, character in enumerate(characters)}
    return model


def save_speaking_model(class_name, folder, **options):
    return transformers_models.save(speaking_model(class_name, **options), folder)


class Spoken(NamedTuple):
    tokens: list
    units: list
    samples: np.ndarray


@torch.no_grad()
def speak(model, inputs, speaker=0, **options):
    """What `generate` gives with `TEXT_OPTIONS`, and the units that it hands to the vocoder."""
    given = {}
    hook = model.vocoder.register_forward_pre_hook(
        lambda module, arguments, named: given.update(named), with_kwargs=True
    )
    options["speaker_id" if "v2" in model.config.model_type else "spkr_id"] = speaker
    options.setdefault("text_max_new_tokens", TEXT_OPTIONS["max_length"])
    output = model.generate(**inputs, tgt_lang="fra", return_intermediate_token_ids=True, **options)
    hook.remove()
    units = given["input_ids"][0].tolist()
    return Spoken(output.sequences[0].tolist(), units, output.waveform[0].numpy())


@torch.no_grad()
def vocode(vocoder, units, language, speaker):
    ids = (torch.tensor([each]) for each in (units, [speaker], [language]))
    return vocoder(*ids)[0][0].numpy()


def text_inputs(native, text):
    return {"input_ids": torch.tensor([native.tokenize(text)])}


def forcing(tokens):
    """The options with which `speak` gives this translation."""
    return {
        "text_prefix_allowed_tokens_fn": lambda batch, so_far: [tokens[len(so_far)]],
        "text_max_new_tokens": len(tokens),
    }


def check_speech(found, expected):
    assert found.tokens == expected.tokens
    assert found.units == expected.units
    assert found.sample_rate == 16000
    # Sums in another order differ by a few millionths.
    np.testing.assert_allclose(found.audio, expected.samples, rtol=0, atol=5e-5)
    # Or else the comparison would show little.
    assert len(set(expected.units)) > 2
    assert 0.02 < expected.samples.std() < 0.6


@torch.no_grad()
def check_generator(forward, theirs):
    """Runs a batch through the HiFi-GAN. `forward` is that of the model that `theirs` became."""
    x = torch.randn(3, 17, 64, generator=torch.Generator().manual_seed(0))
    expected = theirs.vocoder.hifi_gan(x.mT)[..., None]
    np.testing.assert_allclose(forward("vocoder.hifi_gan", x.numpy()), expected, atol=2e-5)


def save_metas_vocoder(vocoder, path, entry="generator", prefix="", **card):
    """Saves a vocoder of transformers' with weight norm and Meta's names, and a card beside it."""
    vocoder = copy.deepcopy(vocoder)
    for layer in vocoder.hifi_gan.modules():
        if isinstance(layer, torch.nn.Conv1d | torch.nn.ConvTranspose1d):
            torch.nn.utils.parametrizations.weight_norm(layer)
            layer.parametrizations.weight.original1.data *= 3  # Only its direction counts.
    state = {}
    for key, tensor in vocoder.state_dict().items():
        for theirs, metas in _METAS_NAMES.items():
            key = key.replace(theirs, metas)
        state[prefix + key] = tensor
    torch.save({entry: state}, path)

    c = vocoder.config
    shared = ["upsample_rates", "upsample_kernel_sizes", "upsample_initial_channel"]
    shared += ["resblock_kernel_sizes", "resblock_dilation_sizes"]
    config = {key: getattr(c, key) for key in shared} | {
        "model_in_dim": c.lang_embed_dim + c.unit_embed_dim + c.spkr_embed_dim,
        "num_embeddings": c.unit_hifi_gan_vocab_size,
        "embedding_dim": c.unit_embed_dim,
        "dur_predictor_params": {"var_pred_hidden_dim": c.unit_embed_dim},
        "lang_embedding_dim": c.lang_embed_dim,
        "num_langs": c.vocoder_num_langs,
        "spkr_embedding_dim": c.spkr_embed_dim,
        "num_spkrs": c.vocoder_num_spkrs,
        "lang_spkr_idx_map": {
            "multilingual": VOCODER_LANGUAGES,
            "multispkr": {"fra": [4, 2], "eng": [1]},
        },
    }
    fields = {"name": "mine", "model_type": "vocoder_code_hifigan", "model_arch": "base"}
    fields |= {"checkpoint": Path(path).name, "model_config": config, **card}
    Path(path).with_suffix(".yaml").write_text(json.dumps(fields))
    return Path(path)
