"""Prepares a model and the machine for tuning, and gives back a model to write."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import torch

from unity_ggml.base.cores import available_cores
from unity_ggml.formats import Model, Tensor, UnityError
from unity_ggml.model import LoadedModel
from unity_ggml.quantize import Recipe, encode, plan_types
from unity_ggml.quantize.centring import centred
from unity_ggml.quantize.encode import gains_by_centring
from unity_ggml.quantize.plan import Plan
from unity_ggml.toolkit.calibration.examples import Runner
from unity_ggml.toolkit.calibration.working_copy import working_copy
from unity_ggml.toolkit.conversion.subject import Subject
from unity_ggml.toolkit.conversion.writing import writable_container
from unity_ggml.toolkit.tuning.checkpoint import checkpoint_path
from unity_ggml.toolkit.tuning.material import Material
from unity_ggml.toolkit.tuning.memory import choose_device
from unity_ggml.toolkit.tuning.request import TuningProgress, TuningRequest, TuningStatus
from unity_ggml.toolkit.tuning.tuner import Clock, Tuner

log = logging.getLogger(__name__)


@contextmanager
def tuned(
    subject: Subject, recipe: Recipe, request: TuningRequest, progress: TuningProgress | None
) -> Iterator[tuple[Model, TuningStatus]]:
    """Yields the model with its quantized tensors encoded already, and how it compares.

    The saved state goes only if the block, which is to write the model, succeeds.
    """
    clock, threads = Clock(request.seconds), subject.threads or available_cores()
    container = writable_container(subject.model, subject.target)
    plan, arranged = plan_types(subject.model, recipe, container), container.arrange(subject.model)
    if not any(each.is_quantized for each in plan.types.values()):
        raise UnityError(f"--tune is for quantized types, and {recipe.name} has none here")
    device = choose_device(arranged)
    log.info("tuning on %s", device)
    source = centred(arranged) if gains_by_centring(arranged, plan) else arranged

    with _open_runner(subject) as runner, _torch_settings(device, threads):
        material = Material(runner, request)
        # With a calibration, encoding centres the model by itself.
        start = _encoded(arranged if subject.calibration else source, plan, subject, threads)
        checkpoint = checkpoint_path(subject.target)
        tuner = Tuner(_untied(source), _untied(start), material, clock, checkpoint, progress)
        changed, status = tuner.run()
    rounded = {name: each for name, each in start.tensors.items() if each.type.is_quantized}
    del tuner
    yield replace(source, tensors={**source.tensors, **rounded, **changed}), status
    checkpoint.unlink(missing_ok=True)


def _encoded(model: Model, plan: Plan, subject: Subject, threads: int) -> Model:
    """Returns what `quantize` would write without tuning, with its quantized tensors in memory."""
    encoded = encode(model, plan, None, subject.calibration)

    def in_memory(tensor: Tensor) -> Tensor:
        data = np.concatenate(list(pool.map(lambda rows: tensor.read(*rows), tensor.chunks())))
        return replace(tensor, read=lambda start, stop: data[start:stop])

    with ThreadPoolExecutor(threads) as pool, ThreadPoolExecutor(2) as pairs:
        quantized = {name: each for name, each in encoded.tensors.items() if each.type.is_quantized}
        read = dict(zip(quantized, pairs.map(in_memory, quantized.values()), strict=True))
    return replace(encoded, tensors={**encoded.tensors, **read})


def _untied(model: Model) -> Model:
    """A `.ggml` file has a copy of each tied table, which may be in another type."""
    ties = {alias: owner for alias, owner in model.ties.items() if alias not in model.tensors}
    return replace(model, ties=ties)


@contextmanager
def _open_runner(subject: Subject) -> Iterator[Runner]:
    """Yields the native model that writes the targets, with the tokens that the subject has."""
    folder, threads = subject.target.parent, subject.threads
    with ExitStack() as stack:
        runner = Runner(stack.enter_context(subject.as_file()), threads)
        with runner.native:
            weights = stack.enter_context(working_copy(runner, folder))
        runner.native = LoadedModel(weights, threads)
        stack.enter_context(runner.native)
        yield runner


@contextmanager
def _torch_settings(device: torch.device, threads: int) -> Iterator[None]:
    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng([] if device.type == "cpu" else [device]))
            torch.default_generator.manual_seed(0)
            stack.enter_context(torch.no_grad())
            if device.type != "cpu":
                torch.cuda.manual_seed(0)
                stack.enter_context(device)
            yield
    except torch.cuda.OutOfMemoryError:
        raise UnityError("the GPU ran out of memory; hide it with CUDA_VISIBLE_DEVICES=") from None
    finally:
        torch.set_num_threads(threads_before)
