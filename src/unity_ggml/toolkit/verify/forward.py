"""Runs each layer natively on the reference's own input, and the whole model end to end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from unity_ggml.formats import Layer, Model
from unity_ggml.formats.layer import GROUP, join
from unity_ggml.formats.protocol import LANGUAGE_MODEL, Protocol
from unity_ggml.formats.tensor import Floats
from unity_ggml.native_loader import DeviceError, NativeError, NativeModel, State
from unity_ggml.toolkit.verify.inputs import STACKS, Inputs, input_shapes
from unity_ggml.toolkit.verify.limits import (
    FEATURES_LIMIT,
    Rounding,
    cpu_limit,
    gpu_limit,
    is_gpu,
    rounding_in,
)
from unity_ggml.toolkit.verify.reference import (
    COARSEST_GPU,
    Array,
    Reference,
    log_mel,
    window_samples,
)
from unity_ggml.toolkit.verify.report import Check

Run = Callable[..., Array]
"""Returns a layer's output, given its name and its inputs."""

_SENTENCE = "The night train left an hour late, and nobody on the platform could say why."
_FRONTEND = "speech_encoder_frontend"
_FIRST_STEP_LENGTH = 4  # As a target's start does, these positions come together.


def _errors(found: Floats, expected: Floats, axis: int | None) -> np.ndarray:
    error = np.square(found - expected, dtype=np.float64).sum(axis)
    size = np.square(expected, dtype=np.float64).sum(axis)
    return np.asarray(np.sqrt(error / np.maximum(size, 1e-60)))


def relative_error(found: Floats, expected: Floats) -> float:
    """Returns the norm of the error over the norm of `expected`."""
    return float(_errors(found, expected, None))


def median_frame_error(found: Floats, expected: Floats) -> float:
    """Returns the median of the frames' relative errors.

    Deep in a model, a few frames can hold most of the squared error, so a mean would mislead.
    """
    return float(np.median(_errors(found, expected, -1)))


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """Gives PyTorch one thread. Its idle ones spin, and stall ggml's when the two take turns."""
    previous = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


def _at_once(native: NativeModel, name: str, *arguments: Array) -> Array:
    return torch.tensor(native.forward(name, *(argument.numpy() for argument in arguments)))


def _in_steps(native: NativeModel, name: str, x: Array, *memory: Array) -> Array:
    """Runs a layer of the decoder as a search does, with a cache."""
    state, rest = State(), [each.numpy() for each in memory]
    steps = np.split(x.numpy(), range(_FIRST_STEP_LENGTH, x.shape[1]), axis=1)
    return torch.tensor(np.hstack([native.forward(name, s, *rest, state=state) for s in steps]))


def _caches_apart(layer: Layer, arguments: tuple[Array, ...]) -> bool:
    """Returns whether the layer attends to a long memory, whose cache has code of its own."""
    has_memory = len(arguments) > 1
    return has_memory and any(each.settings.get("long_memory") for _, each in layer.walk())


@dataclass(frozen=True)
class _NativeBlocks(Reference):
    """Joins native blocks as the reference joins its own.

    A trained model can amplify one differently rounded activation without bound, so a quantized
    stack is compared with its blocks, each of which is compared with the reference.
    """

    run: Run | None = None

    def whole(self, name: str, *inputs: Array) -> Array:
        return super().__call__(name, *inputs)

    def __call__(self, key: str, *inputs: Array) -> Array:
        assert self.run
        return self.run(join(self.name, key), *inputs)


def check_forward(native: NativeModel, model: Model, source: Model, inputs: Inputs) -> list[Check]:
    """Returns a check of each native layer's output against the PyTorch reference's.

    The reference has the source's config and, wherever the file has them, the file's weights.
    """
    checks = list(_check_features(native, source, inputs))
    on_gpu = is_gpu(native.kernels)
    reached = set()

    def compare(name: str, arguments: tuple[Array, ...], output: Array) -> None:
        if name not in native.layer_kinds:
            return
        reached.add(name)
        checks.append(_check_layer(native, _at_once, stored, name, arguments, output))
        if checks[-1].ok and _caches_apart(source.layers[name], arguments):
            cached = _check_layer(native, _in_steps, stored, name, arguments, output)
            checks.append(replace(cached, detail=cached.detail or "with a cache"))

    tensors = {}
    for name, spec in source.specs.items():
        is_in_file = model.has_tensor(name) and model.tensor(name).shape == spec.shape
        tensors[name] = model.tensor(name) if is_in_file else source.tensor(name)
    stored = replace(source, tensors=tensors)
    wanted = {name.partition(".")[0] for name in native.layer_kinds}
    reference = Reference(stored, kernels=None if on_gpu else native.kernels, observer=compare)
    with np.errstate(all="ignore"), _one_torch_thread():
        _run_model(reference, native, source, inputs, wanted)
        # Translating text reaches neither the parts that speak, nor a live module's lone layers.
        for name, layer in source.layers.items():
            if name in native.layer_kinds and name not in reached and layer.kind != GROUP:
                reference(name, *_made_up_inputs(layer, inputs))
    return checks


def _check_layer(
    native: NativeModel,
    manner: Callable[..., Array],
    stored: Model,
    name: str,
    arguments: tuple[Array, ...],
    expected: Array,
) -> Check:
    """Compares a native layer that is run in this manner with the reference's output."""
    run = partial(manner, native)
    try:
        found = run(name, *arguments)
    except DeviceError:
        raise
    except NativeError as error:
        return Check.mismatch(name, "forward", str(error))
    if found.shape != expected.shape:
        return _wrong_shape(name, found, expected)
    if stored.layers[name].kind == "GELU":
        # Far below zero, where nearly all of Whisper's inputs are, PyTorch's f32 loses its digits.
        expected = Reference(stored)(name, arguments[0].double())
    is_stack = stored.layers[name].kind in STACKS
    metric = median_frame_error if is_stack else relative_error
    limit = cpu_limit(stored, name)
    if is_stack and rounding_in(stored, name) is Rounding.TO_8_BITS:
        expected = _NativeBlocks(stored, run=run).whole(name, *arguments)
    elif is_gpu(native.kernels):
        rounded = Reference(stored, kernels=COARSEST_GPU)(name, *arguments)
        limit = gpu_limit(stored.layers[name], metric(rounded.numpy(), expected.numpy()))
    return Check(name, "forward", metric(found.numpy(), expected.numpy()), limit)


def _wrong_shape(name: str, found: Array, expected: Array) -> Check:
    detail = f"its output has the shape {tuple(found.shape)}, not {tuple(expected.shape)}"
    return Check.mismatch(name, "forward", detail)


def _check_features(native: NativeModel, source: Model, inputs: Inputs) -> Iterator[Check]:
    """Yields a check of the log-mel features, if the file and its source both take them."""
    if not _hears_windows(source) or native.layer_kinds.get("fbank") != "WaveformToLogMel":
        return
    samples = _first_window(source, inputs)
    expected = log_mel(source.layers[_FRONTEND], samples)
    try:
        found = _at_once(native, "fbank", samples)
    except NativeError as error:
        yield Check.mismatch("fbank", "forward", str(error))
        return
    if found.shape != expected.shape:
        yield _wrong_shape("fbank", found, expected)
    else:
        difference = relative_error(found.numpy(), expected.numpy())
        yield Check("fbank", "forward", difference, FEATURES_LIMIT)


def _made_up_inputs(layer: Layer, inputs: Inputs) -> list[Array]:
    arrays = []
    for length, width in input_shapes(layer, 20):
        if width > 0:
            arrays.append(_made_up(length, width))
        else:  # It takes token ids.
            arrays.append(torch.tensor(inputs.tokens(-width, length)))
    return arrays


def _made_up(length: int, width: int) -> Array:
    return torch.randn(1, length, width, generator=torch.Generator().manual_seed(length))


@_one_torch_thread()  # So that the figures do not depend on the number of cores.
def measure_quality(native: NativeModel, source: Model, inputs: Inputs) -> dict[str, float]:
    """Returns how far the file's outputs are from those of the source's own weights, in f32."""
    reference = Reference(source)
    if _hears_windows(source) and "text_decoder" in native.layer_kinds:
        inputs = replace(inputs, sentence=_transcript(native, source, inputs))
        if not inputs.sentence:
            return {}
    elif not source.target_vocabulary:  # On random tokens, a trained model magnifies any noise.
        with suppress(NativeError):
            inputs = replace(inputs, sentence=tuple(native.tokenize(_SENTENCE)))

    def run_native(name: str, *arguments: Array) -> Array:
        if name not in native.layer_kinds:
            return reference(name, *arguments)
        return _at_once(native, name, *arguments)

    wanted = {name for name in source.root.children if name in native.layer_kinds}
    found = _run_model(run_native, native, source, inputs, wanted)
    expected = _run_model(reference, native, source, inputs, wanted)
    quality = {
        f"{name}_median_frame_error": median_frame_error(found[name].numpy(), output.numpy())
        for name, output in expected.items()
        if name in wanted - {"final_proj"}
    }
    if "final_proj" in wanted:
        p = expected["final_proj"].double().log_softmax(-1)
        q = found["final_proj"].double().log_softmax(-1)
        quality["mean_kl"] = max(0.0, float((p.exp() * (p - q)).sum(-1).mean()))
        quality["top1_agreement"] = float((p.argmax(-1) == q.argmax(-1)).double().mean())
    return quality


def _transcript(native: NativeModel, source: Model, inputs: Inputs) -> tuple[int, ...]:
    """Returns the tokens that the file writes for the user's speech, from the decoder's start.

    On any other text or sound the decoder only guesses, and its figures would mean nothing.
    """
    if inputs.samples is None or not native.layer_kinds.keys() >= source.root.children.keys():
        return ()
    heard = native.translate_stream([_first_window(source, inputs).numpy()], raw=True)
    return tuple(heard.tokens[:-1]) if heard.text else ()


def _run_model(
    run: Run, native: NativeModel, source: Model, inputs: Inputs, wanted: set[str]
) -> dict[str, Array]:
    """Runs the top-level layers in `wanted`, and those that feed them."""

    def embed(frontend: str, length: int) -> Array:
        size = source.layers[f"{frontend}.embed"].settings["num_embeddings"]
        if _hears_windows(source):
            length = len(inputs.sentence) or length
        if positions := source.layers.get(f"{frontend}.pos_encoder"):
            length = min(length, positions.settings["max_seq_len"])
        if not inputs.sentence or max(inputs.sentence) >= size:
            return run(frontend, torch.tensor(inputs.tokens(size, length)))
        tokens = list(inputs.sentence)
        if frontend == "text_decoder_frontend":
            tokens = _as_target(tokens, source.protocol)
        return run(frontend, torch.tensor([tokens[:length]]))

    def wants(*prefixes: str) -> bool:
        return any(name.startswith(prefixes) and name in source.layers for name in wanted)

    def can_run(name: str) -> bool:
        return name in source.layers and source.layers[name].kind != GROUP

    def made_up(length: int) -> Array:
        return _made_up(length, source.root.settings["model_dim"])

    outputs = {}
    if wants("speech_encoder"):
        x = made_up(50)
        if _hears_windows(source):
            x = run(
                _FRONTEND, log_mel(source.layers[_FRONTEND], _first_window(source, inputs))[None]
            )
        elif can_run(_FRONTEND):
            x = run(_FRONTEND, _filterbank(native, source, inputs))
        if can_run("speech_encoder"):
            outputs["speech_encoder"] = run("speech_encoder", x)
    if wants("text_encoder"):
        x = embed("text_encoder_frontend", 24) if can_run("text_encoder_frontend") else made_up(24)
        if can_run("text_encoder"):
            outputs["text_encoder"] = run("text_encoder", x)
    if wants("text_decoder", "final_proj"):
        x = embed("text_decoder_frontend", 20) if can_run("text_decoder_frontend") else made_up(20)
        if can_run("text_decoder"):
            memory = []
            if "text_decoder.layers.0.encoder_decoder_attn" in source.layers:
                memory = [outputs.get("text_encoder", outputs.get("speech_encoder", made_up(24)))]
            x = run("text_decoder", x, *memory)
            outputs["text_decoder"] = x
        if can_run("final_proj"):
            outputs["final_proj"] = run("final_proj", x)
    return outputs


def _as_target(sentence: list[int], protocol: Protocol) -> list[int]:
    """Returns a decoder's input for a sentence that was tokenized as a source."""
    if protocol.role == LANGUAGE_MODEL or protocol.markers:  # A transcript has its start.
        return sentence
    # The token that ends the source moves to the front, where a target has its start.
    start = [*protocol.filled(protocol.target), sentence[-1]][0]
    return [start, *sentence[:-1]]


def _hears_windows(source: Model) -> bool:
    return source.layers.get(_FRONTEND, Layer()).kind == "LogMelFrontend"


def _first_window(source: Model, inputs: Inputs) -> Array:
    return torch.tensor(inputs.waveform()[: window_samples(source.layers[_FRONTEND])])


def _filterbank(native: NativeModel, source: Model, inputs: Inputs) -> Array:
    """Returns speech features in whole groups of frames, as many as the encoder can take."""
    extractor = source.layers[f"{_FRONTEND}.feature_extractor"].settings
    channels, stride = extractor["num_fbank_channels"], extractor["stride"]
    frames = native.forward("fbank", inputs.waveform()) if "fbank" in native.layer_kinds else None
    if frames is None or frames.shape[1] != channels:
        frames = np.random.default_rng(0).normal(size=(100, channels)).astype(np.float32)
    limits = [
        layer.settings["max_seq_len"]
        for layer in source.layers.values()
        if layer.kind == "RelativePositionalEncoding"
    ]
    num_positions = min([len(frames) // stride, *limits])
    return torch.tensor(frames[None, : num_positions * stride])
