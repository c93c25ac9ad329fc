"""The mathematics of tuning, against the native runtime, autograd and gguf-py."""

import gguf
import numpy as np
import pytest
import torch

import unity_ggml
from tests.helpers import bart_models, mpt_models, t5_models, whisper_models
from tests.support import GOLDENS, assert_close
from unity_ggml.audio import read_audio
from unity_ggml.formats import Tensor, TensorType, read_file
from unity_ggml.native_loader import decode_rows, encode_rows
from unity_ggml.quantize.rounding import Rounder
from unity_ggml.toolkit.calibration.examples import NO_ENCODER, TEXT, Example, Runner
from unity_ggml.toolkit.tuning.curvature import Curvature
from unity_ggml.toolkit.tuning.descent import Descent
from unity_ggml.toolkit.tuning.divergence import States, losses, probes
from unity_ggml.toolkit.tuning.gains import ScaledMatrix
from unity_ggml.toolkit.tuning.network import Network, Weights
from unity_ggml.toolkit.tuning.rows import pack
from unity_ggml.toolkit.tuning.two_sided import round_matrix

pytestmark = pytest.mark.usefixtures("in_f32")


def token_examples(encoder, has_targets=True):
    random = np.random.default_rng(0)

    def tokens(is_wanted):
        return random.integers(4, 200, random.integers(3, 20) if is_wanted else 0)

    return [Example(encoder, tokens(encoder), tokens(has_targets).tolist()) for _ in range(14)]


def check_against_native(path, make_examples):
    runner = Runner(path, 1)
    examples = make_examples(runner)
    rows = pack(examples, runner.prefix_size)
    found = Network(runner.stored, weights=Weights(runner.stored, ())).states(rows).values.numpy()
    expected = np.concatenate([runner.hidden_states(each) for each in examples])
    # Packing changes the order.
    nearest = np.linalg.norm(expected[:, None] - found, axis=-1).argmin(axis=1)
    assert len(found) == len(expected)
    assert_close(found[nearest], expected, 1e-4)
    return rows


@pytest.mark.parametrize("family", ["unity", "bart", "t5", "encoder"])
def test_packed_texts_do_not_see_each_other(family, tiny_file):
    if family == "unity":
        path = tiny_file()
    elif family == "encoder":
        path = unity_ggml.convert_model(tiny_file(), "x.gguf", layers="^text_encoder").path
    else:
        {"bart": bart_models.save_random_model, "t5": t5_models.save_t5}[family]("source")
        path = unity_ggml.convert_model("source", "x.gguf").path
    rows = check_against_native(path, lambda _: token_examples(TEXT, family != "encoder"))
    assert len(rows.is_scored) <= 3


def test_a_language_model():
    mpt_models.save_mpt("mpt")
    check_against_native(unity_ggml.convert_model("mpt").path, lambda _: token_examples(NO_ENCODER))


def test_the_targets_of_a_window_share_its_row(whisper_file):
    def examples(runner):
        windows = [
            runner.window_example(whisper_models.samples_of(c), [])
            for c in whisper_models.CLIPS[:2]
        ]
        targets = [[9, 8, 7, 6, *each.target] for each in token_examples(NO_ENCODER)[:3]]
        return [
            Example(w.encoder, w.source, t, window_frames=w.window_frames)
            for w in windows
            for t in targets
        ]

    assert len(check_against_native(whisper_file(), examples).is_scored) == 2


def test_a_conformer(tiny_file):
    def examples(runner):
        samples = read_audio(GOLDENS / "audio" / "s00_eng.wav", 1)
        return list(
            runner.speech_examples(samples, runner.native.translate_audio(samples, tgt_lang="fra"))
        )

    check_against_native(tiny_file(), examples)


@pytest.mark.parametrize(
    "name", ["q2_k", "q3_k", "q4_1", "q8_0", "iq4_xs", "iq3_s", "iq3_xxs", "iq2_s"]
)
def test_gains_are_what_the_bytes_decode_to(name):
    type, random = TensorType[name.upper()], np.random.default_rng(0)
    data = encode_rows(random.normal(size=(5, 512)).astype(np.float32), type.value).data
    matrix = ScaledMatrix(Tensor((5, 512), type, lambda a, b: data[a:b]), rate=0.1)
    matrix.add_product(torch.randn(7, 512), torch.randn(7, 5))
    matrix.step(1)
    found = gguf.quants.dequantize(matrix.encoded(), gguf.GGMLQuantizationType(type.value))
    assert np.abs(found - decode_rows(data, type.value, 512)).max() > 0.1
    assert_close(matrix.weight.numpy(), found, 2e-3)


def test_the_gradients_are_those_of_autograd(tiny_file):
    source, rounded = (read_file(tiny_file(type, "gguf")).model for type in ("f32", "q4_1"))
    matrices = [name for name, each in rounded.tensors.items() if each.type.is_quantized]
    rows = pack(token_examples(TEXT), 2)
    teacher = Network(source, weights=Weights(source, ()))
    expected = teacher.states(rows)
    descent, weights = Descent(rounded, matrices, (), loss=1), Weights(rounded, ())
    weights.update({name: each.weight.clone() for name, each in descent.network.matrices.items()})
    names = ["final_proj.weight", "text_encoder.layers.0.self_attn.q_proj.weight"]
    for name in names:
        weights[name].requires_grad_()
    last = Network(rounded, weights=weights).states(rows).values
    wanted = (expected.values @ expected.table.T).softmax(-1)
    torch.nn.functional.cross_entropy(
        last @ weights[names[0]].T, wanted, reduction="sum"
    ).backward()

    parts = rows.divided(100)
    assert len(parts) > 1
    for part in parts:
        descent.add_gradients(part, teacher.states(part))
    for name in names:
        # A gain on both the scale and the minimum is one on the whole block.
        by_block = (weights[name].grad * weights[name].detach()).unflatten(1, (-1, 32)).sum(-1)
        assert_close(descent.network.matrices[name].gains.gradients.sum(0), by_block.numpy(), 1e-4)


def test_probes_have_the_curvature_of_the_loss():
    torch.manual_seed(0)
    state, table, step = torch.randn(1, 6), torch.randn(50, 6), 0.02 * torch.randn(1, 6)
    [loss] = losses(States(state, table, None), States(state + step, table, None))
    states = States(state.expand(128, 6), table, None)
    found = torch.cat([probes(states) for _ in range(1000)])
    assert float((found @ step.T).square().mean() / 2) == pytest.approx(float(loss), rel=0.15)


def test_rows_make_up_for_each_other():
    """A few directions of the output matter far more than the rest, as in a trained model."""
    torch.manual_seed(0)
    weights, mixing, directions = torch.randn(192, 256), torch.randn(256, 256), torch.randn(192, 6)
    inputs = mixing @ mixing.T / 256 + 0.1 * torch.eye(256)
    outputs = directions @ directions.T + 0.1 * torch.eye(192)
    type = TensorType.Q3_K
    curvature = Curvature(inputs, outputs, count=10**6)
    data = round_matrix(Tensor.from_array(weights.numpy()), curvature, type)
    one_sided = Rounder(inputs.numpy(), by_group=True).encode(weights.numpy(), type)[1]

    def loss(values):
        errors = torch.tensor(values) - weights
        return float((errors.T @ outputs @ errors @ inputs).trace())

    assert loss(decode_rows(data, type.value, 256)) < loss(one_sided) / 3
