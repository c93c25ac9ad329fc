"""UnitY models of any sizes, with random weights and a tokenizer of under a kilobyte."""

import json
from dataclasses import replace
from pathlib import Path

import torch
from sentencepiece import sentencepiece_model_pb2

from benchmarks import random_models
from unity_ggml import convert_model
from unity_ggml.converter.hub import cards
from unity_ggml.converter.tokenizers.from_card import read_vocabulary
from unity_ggml.formats import Role
from unity_ggml.formats.architectures.nllb import VocabularyInfo
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.conversion import write_model

PIECES = ["▁", *"Aabe.", "▁a", "▁b"]


def write_tokenizer(path):
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    for piece, kind in ("<unk>", 2), ("<s>", 3), ("</s>", 3), *((each, 1) for each in PIECES):
        model.pieces.add(piece=piece, type=kind, score=-len(model.pieces))
    path.write_bytes(model.SerializeToString())


def write_unity(folder, dim=32, heads=2, inner=32, layers=1, speech=(), **options):
    """`speech` and `options` change the speech encoder's config and the model's."""
    folder = Path(folder)
    folder.mkdir()
    sizes = {"model_dim": dim, "ffn_inner_dim": inner, "max_seq_len": 64}
    sizes |= {"num_encoder_layers": layers, "num_encoder_attn_heads": heads}
    text = {"num_decoder_layers": layers, "num_decoder_attn_heads": heads}
    text["vocab_info"] = {"size": len(PIECES) + 9}
    frames = {"num_fbank_channels": 4, "feature_dim": 8, "depthwise_conv_kernel_size": 3}
    config = {"model_dim": dim, "t2u_config": None, "adaptor_kernel_size": 2, "adaptor_stride": 2}
    config |= {"adaptor_expansion_dim": inner, "mt_model_config": sizes | text, **options}
    config["w2v2_encoder_config"] = sizes | frames | dict(speech)
    card = {"name": "small", "model_type": "unity", "model_arch": "medium", "license": "mit"}
    card |= {"langs": ["eng", "fra"], "default_lang": "eng", "model_config": config}
    (folder / "card.json").write_text(json.dumps(card))
    write_tokenizer(folder / "tokenizer.model")

    declared, state = cards.declare(cards.load_card(folder / "card.json").config), {}
    generator = torch.Generator().manual_seed(0)
    for name, spec in declared.specs.items():
        values = torch.rand(spec.shape, generator=generator) - 0.5
        if name not in declared.ties and spec.role is not Role.POSITIONS:
            is_gain = name.endswith(("norm.weight", "running_var"))
            state[name] = values + 1 if is_gain else values * 3 / spec.shape[-1] ** 0.5
    torch.save({"model": state}, folder / "model.pt")
    return folder


def with_large_vocabulary(state_dict, save_checkpoint):
    """The tiny model in q8_0, with enough made-up tokens to be scored from four bits."""
    torch.manual_seed(0)
    table = state_dict["final_proj.weight"]
    extra = table[torch.randint(4, 421, (9000,))] * 0.7 + torch.randn(9000, 128) * table.std() / 4
    larger = torch.cat([table[:421], extra, table[421:]])
    path = save_checkpoint(
        {k: larger if t.shape == (428, 128) else t for k, t in state_dict.items()}
    )
    random_models.write_tokenizer(path.with_name("tokenizer.model"), 9420)
    hparams = {"mt_model_config__vocab_info__size": 9428}
    return convert_model(path, "x.gguf", type="q8_0", hparams=hparams)


def with_wide_vocabulary(folder):
    """Returns a random NLLB of one layer, whose vocabulary is scored from three bits in K types."""
    card = cards.built_in_cards()["nllb-200_dense_distill_600m"]
    info = VocabularyInfo(41_000 + len(card.langs) + 4)
    sizes = {"num_encoder_layers": 1, "num_decoder_layers": 1, "ffn_inner_dim": 256}
    config = replace(card.config, model_dim=256, vocab_info=info, **sizes)
    random_models.write_tokenizer(folder / "tokenizer.model", 41_000)
    vocabulary, protocol = read_vocabulary(folder / "tokenizer.model", card, info)
    model = random_models.with_random_tensors(cards.declare(config))
    model = replace(model, vocabulary=vocabulary, protocol=protocol)
    write_model(model, folder / "wide.gguf", RECIPES["f32"])
    return folder / "wide.gguf"
