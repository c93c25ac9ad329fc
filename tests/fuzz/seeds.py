"""Writes small sound files for the fuzzer to start from: `seeds.py LOADER FOLDER`."""

import sys
import tempfile
from pathlib import Path

import torch

import unity_ggml
from tests.helpers.bart_models import save_random_model
from tests.helpers.mpt_models import save_mpt
from tests.helpers.other_types import SAMPLE
from tests.helpers.small_models import write_unity
from tests.helpers.speaking_models import V1, V2, save_speaking_model
from tests.helpers.whisper_models import save_whisper
from tests.support import GOLDENS, parse_ggml


def write_seeds(loader, folder, scratch):
    def convert(source, name, **options):
        return unity_ggml.convert_model(source, folder / f"{name}.{loader}", **options).path

    if loader != "ggml":
        save_mpt(scratch / "mpt", d_model=32, n_heads=2, n_layers=1)
        convert(scratch / "mpt", "mpt", type="q4_0")
        # A `.bin` needs a row for each of the real tokens, so only a narrow one is small.
        heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
        save_whisper(
            scratch / "whisper",
            4 if loader == "bin" else 8,
            seconds=1,
            real_ids=loader == "bin",
            **heads,
        )
        convert(scratch / "whisper", "whisper", type="f16")
    if loader == "bin":
        return
    small = write_unity(scratch / "small", dim=8, inner=8)
    whole = convert(small, "whole")
    convert(small, "text", parts="text", type="f16")
    convert(small, "speech", layers="speech_encoder_frontend|speech_encoder.adaptor")
    convert(write_unity(scratch / "wide"), "blocks", layers="text_decoder", type="q4_1")
    for type in "q8_0", "q5_0", "q6_k", "q2_k":
        convert(torch.nn.Linear(256 if "k" in type else 32, 3), type, type=type)
    if loader == "ggml":
        (folder / "metas.ggml").write_bytes(whole.read_bytes()[: parse_ggml(whole)["end"]])
    else:
        for type in "bf16", "iq4_xs", "iq3_xxs", "iq2_s":
            convert(torch.nn.Linear(256, 3), type, type=type)
        convert(SAMPLE, "other_types", layers="text_encoder")
        shaw = {"pos_encoder_type": "shaw_relative", "chunk_size": 2}
        convert(write_unity(scratch / "v2", dim=8, inner=8, speech=shaw), "v2", parts="speech")
        sizes = {"d_model": 8, "decoder_layers": 1, "encoder_layers": 1, "encoder_ffn_dim": 8}
        save_random_model(scratch / "bart", **sizes)
        convert(scratch / "bart", "bart", type="f16")
        for name in "t5", "madlad":
            convert(GOLDENS / "llama_cpp_t5" / f"{name}.gguf", name, type="f16")
        sizes = {"hidden_size": 8, "upsample_initial_channel": 8, "unit_embed_dim": 4}
        sizes |= {"t2u_max_position_embeddings": 60, "t2u_variance_predictor_embed_dim": 8}
        for name in V1, V2:
            save_speaking_model(name, scratch / name, **sizes)
            convert(scratch / name, name, parts="text,t2u,vocoder", type="f16")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_seeds(sys.argv[1], Path(sys.argv[2]), Path(name))
