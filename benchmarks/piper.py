"""A trained HiFi-GAN from a Piper voice, as a vocoder of Meta's whose units are its own inputs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

REPOSITORY, VOICE = "rhasspy/piper-voices", "en/en_GB/cori/high/en_GB-cori-high.onnx"
PHONEMES = (
    "ðə nˈaɪt tɹˈeɪn lˈɛft ɐn ˈaʊə lˈeɪt, and nˈəʊbɒdi kʊd sˈeɪ wˈaɪ.",
    "θɹˈiː fˈɑːməz ɡɹˈəʊ ɹˈaɪs, bˈiːnz and ˈapəlz əbˌʌv ðə ɹˈɪvə.",
    "plˈiːz tˈɜːn ˈɒf ðə lˈaɪts, lˈɒk ðə dˈɔː and lˈiːv ðə kˈiː.",
    "hˌaʊ mˈʌtʃ dˈʌz ɪt kˈɒst tə sˈɛnd ɐ smˈɔːl pˈɑːsəl?",
)
# The voice has no language or speaker, so those inputs get weights of zero. 32 keeps blocks whole.
_UNUSED_CHANNELS = 32


class Utterance(NamedTuple):
    units: range
    samples: np.ndarray
    """From onnxruntime."""


def write_vocoder(folder: Path) -> tuple[Path, list[Utterance]]:
    """Returns the vocoder's card, and what it should say in English."""
    model = onnx.load(hf_hub_download(REPOSITORY, VOICE))
    # A node's name is like /dec/resblocks.0/convs1.2/Conv.
    convolutions = {
        ".".join(node.name.split("/")[2:-1]): node
        for node in model.graph.node
        if node.name.startswith("/dec/") and node.op_type in ("Conv", "ConvTranspose")
    }
    frames, utterances = _speak(model, convolutions["conv_pre"].input[0])

    stored = {each.name: each for each in model.graph.initializer}
    state = {"conv_post.bias": torch.zeros(1), "dict.weight": torch.tensor(frames)}
    for name, node in convolutions.items():
        for key, value in zip(("weight", "bias"), node.input[1:], strict=False):
            state[f"{name}.{key}"] = torch.tensor(numpy_helper.to_array(stored[value]))
    padding = (0, 0, _UNUSED_CHANNELS, _UNUSED_CHANNELS)
    state["conv_pre.weight"] = torch.nn.functional.pad(state["conv_pre.weight"], padding)
    state |= {f"{name}.weight": torch.zeros(1, _UNUSED_CHANNELS) for name in ("lang", "spkr")}
    torch.save({"generator": state}, folder / "piper.pt")

    config = {
        "upsample_rates": [8, 8, 2, 2],
        "upsample_kernel_sizes": [16, 16, 4, 4],
        "model_in_dim": state["conv_pre.weight"].shape[1],
        "num_embeddings": len(frames),
        "embedding_dim": frames.shape[1],
        "dur_predictor_params": None,
        **dict.fromkeys(["lang_embedding_dim", "spkr_embedding_dim"], _UNUSED_CHANNELS),
        **dict.fromkeys(["num_langs", "num_spkrs"], 1),
        "lang_spkr_idx_map": {"multilingual": {"eng": 0}, "multispkr": {"eng": [0]}},
    }
    card = {"base": "vocoder_v2", "checkpoint": "piper.pt", "model_config": config}
    (folder / "piper.json").write_text(json.dumps(card))
    return folder / "piper.json", utterances


def _speak(model: onnx.ModelProto, frames_name: str) -> tuple[np.ndarray, list[Utterance]]:
    """Runs the whole voice. Returns its decoder's input frames, one utterance after another."""
    settings = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
    symbols = settings["phoneme_id_map"]
    model.graph.output.append(onnx.ValueInfoProto(name=frames_name))
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    scales = [settings["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]

    frames, utterances = [], []
    for phonemes in PHONEMES:
        ids = [symbols[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
        inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32(scales)}
        samples, found = session.run(None, inputs)
        start = len(frames)
        frames.extend(found[0].T)
        utterances.append(Utterance(range(start, len(frames)), samples.ravel()))
    return np.array(frames), utterances
