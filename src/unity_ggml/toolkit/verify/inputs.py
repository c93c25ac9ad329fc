"""What the layers are run on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unity_ggml.audio import SAMPLE_RATE, read_audio
from unity_ggml.base.inputs import PathLike
from unity_ggml.formats import Layer, UnityError
from unity_ggml.formats.tensor import Floats

MIN_AUDIO_SECONDS = 0.1
MAX_AUDIO_SECONDS = 30

STACKS = (
    *("SpeechEncoder", "StandardTransformerEncoder", "StandardTransformerDecoder"),
    *("FeedForwardTransformer", "HifiGan"),
)
_WIDTHS = (
    *("num_fbank_channels", "num_mel_bins", "input_dim", "in_channels", "model_dim"),
    *("normalized_shape", "num_features", "encoding_dim"),
)


def input_shapes(layer: Layer, length: int) -> list[tuple[int, int]]:
    """Returns the length and the width of each of the layer's inputs.

    For an input of token ids, the width is minus the number of tokens in the layer's table.
    """
    inner = [each.settings for _, each in layer.walk()]
    length = min([length, *(s["max_seq_len"] for s in inner if "max_seq_len" in s)])
    if layer.kind in ("Embedding", "TransformerEmbeddingFrontend"):
        return [(length, -next(s["num_embeddings"] for s in inner if "num_embeddings" in s))]
    if layer.kind == "NARDecoderFrontend":
        return [(length, -layer.children["embed_char"].settings["num_embeddings"])]
    settings = layer.children.get("feature_extractor", layer).settings
    # A layer that has no width of its own takes that of the first one inside it.
    width = next((each[key] for each in (settings, *inner) for key in _WIDTHS if key in each), 40)
    length = max(length, settings.get("kernel_size", 0), settings.get("stride", 0))
    if "num_fbank_channels" in settings:
        length -= length % settings["stride"]
    shapes = [(length, width)]
    if any("encoder_decoder_attn" in each.children for _, each in layer.walk()):
        shapes.append((length + 4, width))  # The encoder's output, with a length of its own.
    return shapes


@dataclass(frozen=True)
class Inputs:
    samples: Floats | None = None
    sentence: tuple[int, ...] = ()
    """Token ids to use in place of random ones."""

    @staticmethod
    def read(audio: PathLike | None) -> Inputs:
        if audio is None:
            return Inputs()
        samples = read_audio(Path(audio), MAX_AUDIO_SECONDS)
        if len(samples) < MIN_AUDIO_SECONDS * SAMPLE_RATE:
            raise UnityError(f"{audio}: verifying needs at least {MIN_AUDIO_SECONDS} s of audio")
        return Inputs(samples)

    def waveform(self) -> Floats:
        """Returns the user's audio, or three seconds of a gliding, pulsing tone in noise."""
        if self.samples is not None:
            return self.samples
        time = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
        phase = 2 * np.pi * (140 * time + 8 * np.sin(4 * time))
        voice = sum(np.sin(n * phase) * np.sin(n * time + n) / n for n in range(1, 12))
        noise = np.random.default_rng(0).normal(0, 0.003, len(time))
        return np.asarray(0.1 * voice * np.sin(9 * time) ** 2 + noise, np.float32)

    @staticmethod
    def tokens(vocabulary_size: int, length: int) -> NDArray[np.int32]:
        """Returns seeded ids, with the first four and the last, which fairseq reorders."""
        random = np.random.default_rng(length).integers(vocabulary_size, size=length)
        ids = np.concatenate([[3, 2, 1, 0, -1], random])[:length] % vocabulary_size
        return np.asarray(ids[None], np.int32)
