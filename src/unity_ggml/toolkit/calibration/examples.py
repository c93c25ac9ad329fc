"""Users' text and audio as the arrays that a model takes, and running those a block at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unity_ggml.audio import SAMPLE_RATE
from unity_ggml.formats import UnityError, read_file
from unity_ggml.formats.protocol import LANGUAGE_MODEL
from unity_ggml.formats.tensor import Floats
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeModel, Translation

TEXT, SPEECH, DECODER = "text_encoder", "speech_encoder", "text_decoder"
NO_ENCODER = ""
ENCODERS = (NO_ENCODER, TEXT, SPEECH)
_CLIP_SAMPLES = 15 * SAMPLE_RATE
_MIN_CLIP_SAMPLES = SAMPLE_RATE // 10
_SAMPLES_PER_POSITION = SAMPLE_RATE // 50
# A window's segment spans only its words, whose times may be this far out.
_WORD_MARGIN_SAMPLES = SAMPLE_RATE // 4


@dataclass(frozen=True, eq=False)
class Example:
    encoder: str
    """One of `ENCODERS`."""
    source: np.ndarray
    """Token ids, or filterbank frames."""
    target: list[int]
    """The decoder's input. Empty if the model has no decoder."""
    text: str = ""
    """The text that the source's ids came from. Neither it nor its `languages` are saved."""
    languages: tuple[str | None, str | None] = (None, None)
    """The source and the target."""
    window_frames: int = 0
    """If the encoder hears windows, their length. The source's last frame then fills the rest."""

    @property
    def whole_source(self) -> np.ndarray:
        """What the encoder's frontend takes."""
        if not self.window_frames:
            return self.source
        return np.pad(self.source, [(0, self.window_frames - len(self.source)), (0, 0)], "edge")

    @property
    def length(self) -> int:
        """The number of positions in the source or, for a language model, in the target."""
        return len(self.source) or len(self.target)

    def to_json(self) -> dict[str, Any]:
        source = self.source.astype(float).round(2) if self.encoder == SPEECH else self.source
        fields = {"encoder": self.encoder, "source": source.tolist(), "target": self.target}
        return fields | ({"window_frames": self.window_frames} if self.window_frames else {})

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> Example:
        dtype = {NO_ENCODER: np.int32, TEXT: np.int32, SPEECH: np.float32}[fields["encoder"]]
        source, window_frames = np.array(fields["source"], dtype), fields.get("window_frames", 0)
        return Example(fields["encoder"], source, [*fields["target"]], window_frames=window_frames)


class Runner:
    """A model file, loaded, with what it takes to make and run its examples."""

    def __init__(self, path: Path, threads: int | None, device: str = "cpu") -> None:
        self.path, self.threads = path, threads
        opened = read_file(path)
        self.stored, self.size_bytes = opened.model, opened.size
        self.native = LoadedModel(path, threads, device=device)
        self.protocol = self.stored.protocol
        self.prefix_size = max(1, len(self.protocol.target))
        self.window_samples = self._window_samples()
        """The length of the speech encoder's windows, or 0 if it takes any length."""

    def _window_samples(self) -> int:
        if self.native.layer_kinds.get(f"{SPEECH}_frontend") != "LogMelFrontend":
            return 0
        return self.max_length(SPEECH) * _SAMPLES_PER_POSITION

    @property
    def is_language_model(self) -> bool:
        return self.protocol.role == LANGUAGE_MODEL

    @property
    def text_encoder(self) -> str:
        """The one of `ENCODERS` that text goes through."""
        return NO_ENCODER if self.is_language_model else TEXT

    def has(self, part: str) -> bool:
        """Returns whether the file has all the layers that running `part` takes."""
        if part == NO_ENCODER:
            return self.is_language_model
        needed = {part, f"{part}_frontend"}
        if part == DECODER:
            needed.add("final_proj")
        return needed <= self.native.layer_kinds.keys()

    def require(self, part: str, what: str) -> None:
        if not self.has(part) or (part == TEXT and not self.stored.vocabulary):
            raise UnityError(
                f"{self.path} cannot take {what}: it has no complete {part or 'language model'}"
            )

    def check_options(self, *options: object) -> None:
        if self.is_language_model and any(options):
            raise UnityError(f"{self.path} is a language model, and takes no languages or beams")

    def max_length(self, part: str) -> int:
        """Returns the number of positions that `part` can take."""
        otherwise = self.stored.hparams.get("max_seq_len", 1024)
        return int(
            self.native.layer_config.get(f"{part}_frontend.pos_encoder.max_seq_len", otherwise)
        )

    def plain_example(self, tokens: list[int]) -> Example:
        """Makes an example for a language model, which has no source."""
        return Example(NO_ENCODER, np.empty(0, np.int32), tokens[: self.max_length(DECODER)])

    def text_example(
        self, text: str, languages: tuple[str | None, str | None], tokens: list[int]
    ) -> Example:
        source = np.array(self.native.tokenize(text, *languages)[: self.max_length(TEXT)], np.int32)
        return Example(TEXT, source, self._decoder_input(tokens), text, languages)

    def text_examples(self, translation: Translation) -> list[Example]:
        """Makes an example of each segment that went through the model."""
        languages = translation.source_language, translation.language
        return [
            self.text_example(segment.source, languages, tokens)
            for segment in translation.segments
            if (tokens := segment.hypotheses[0].tokens)
        ]

    def as_target(self, text: str, language: str | None) -> list[int]:
        """Returns the tokens with which a model of one vocabulary would write a text."""
        start = self.protocol.filled(self.protocol.target, target=language or "")
        framing = {*start[1:], *self.protocol.language_tokens.values()}
        return [*start, *(t for t in self.native.tokenize(text, language) if t not in framing)]

    def speech_examples(
        self, samples: Floats, translation: Translation | None
    ) -> Iterator[Example]:
        """Makes an example of each segment of the translation or, without one, of every 15 s."""
        clips: list[tuple[int, int, list[int]]]
        if translation is None:
            starts = range(0, len(samples), _CLIP_SAMPLES)
            clips = [(start, start + _CLIP_SAMPLES, []) for start in starts]
        else:
            clips = [
                (round(s.start * SAMPLE_RATE), round(s.end * SAMPLE_RATE), s.hypotheses[0].tokens)
                for s in translation.segments
            ]
        if self.window_samples:
            for start, stop, tokens in clips:
                margin = min(_WORD_MARGIN_SAMPLES, max(0, self.window_samples - stop + start) // 2)
                clip = samples[max(0, start - margin) : stop + margin][: self.window_samples]
                yield self.window_example(clip, self._decoder_input(tokens))
            return
        stride = int(self.native.layer_config[f"{SPEECH}_frontend.feature_extractor.stride"])
        for start, stop, tokens in clips:
            clip = samples[start:stop]
            if len(clip) >= _MIN_CLIP_SAMPLES:
                frames = self.native.forward("fbank", clip)
                whole = frames[: len(frames) // stride * stride]
                yield Example(SPEECH, whole, self._decoder_input(tokens))

    def window_example(self, samples: Floats, target: list[int]) -> Example:
        """Makes an example that keeps only one of the equal frames that pad its window."""
        frames = self.native.forward("fbank", samples)
        last_heard = np.flatnonzero((frames != frames[-1]).any(axis=1)).max(initial=-1)
        return Example(SPEECH, frames[: last_heard + 2].copy(), target, window_frames=len(frames))

    def _decoder_input(self, tokens: list[int]) -> list[int]:
        """Returns an output without its EOS, and without any repeats of a forced first token.

        BART may repeat that token, and is then so unstable that any noise changes its output.
        """
        forced = self.protocol.target[1:]
        generated = [token for token in tokens[self.prefix_size : -1] if token not in forced]
        return [*tokens[: self.prefix_size], *generated][: self.max_length(DECODER)]

    def hidden_states(self, example: Example) -> Floats:
        """Returns the decoder's output at each generated position, or else the encoder's."""
        run = self.native.forward
        memory = None
        if example.encoder:
            memory = run(example.encoder, run(f"{example.encoder}_frontend", example.whole_source))
            if not example.target:
                return memory
        hidden = run(DECODER, run(f"{DECODER}_frontend", example.target), memory)
        return hidden[self.prefix_size - 1 :]

    def blocks(self, part: str) -> list[str]:
        """Returns the names of the layers that make up `part`, in order, for `run_block`."""

        def inside(name: str) -> Iterator[str]:
            for key in self.stored.layers[name].children:
                if key in ("inner", "layers", "adaptor_layers"):
                    yield from inside(f"{name}.{key}")
                elif (
                    key not in ("activation", "proj2")
                    and f"{name}.{key}" in self.native.layer_kinds
                ):
                    yield f"{name}.{key}"

        return [f"{part}_frontend", *inside(part)]


def run_block(
    model: NativeModel,
    name: str,
    x: np.ndarray,
    memory: Floats | None = None,
    products: dict[str, Floats] | None = None,
) -> Floats:
    """Returns the output of one of `Runner.blocks`. `products` collects each matrix's inputs."""
    if name == f"{SPEECH}.proj1":  # This residual block is no layer of its own.
        update = x
        for key in "proj1", "activation", "proj2":
            update = model.forward(f"{SPEECH}.{key}", update, products=products)
        return np.asarray(x + 0.5 * update, np.float32)
    attends = f"{name}.encoder_decoder_attn" in model.layer_kinds
    return model.forward(name, x, memory if attends else None, products=products)
