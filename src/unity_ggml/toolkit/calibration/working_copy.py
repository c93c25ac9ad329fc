"""A temporary copy of a model in eight bits, which runs several times as fast as the original.

Its errors are small beside those that calibration is for, and they average out in the moments.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from unity_ggml.base.output import atomic_output
from unity_ggml.base.progress import Progress
from unity_ggml.formats import GGUF, Container, Model, Role, TensorType
from unity_ggml.quantize import Recipe, encode, plan_types
from unity_ggml.toolkit.calibration.examples import Runner

# A smaller model takes only seconds as it is.
MIN_PARAMETERS = 20_000_000
_RECIPE = Recipe("calibration", {Role.MATRIX: TensorType.Q8_0, Role.EMBEDDING: TensorType.Q8_0})


@contextmanager
def working_copy(runner: Runner, folder: Path) -> Iterator[Path]:
    """Yields the file to run: a copy in `folder`, or the model's own if a copy would not pay."""
    model = runner.stored
    is_slow = runner.native.device == "cpu" and model.num_parameters >= MIN_PARAMETERS
    if not is_slow or model.is_quantized or GGUF.refusal(model):
        yield runner.path
        return
    with temporary_copy(model, _RECIPE, folder, runner.threads) as path:
        yield path


def temporary_copy(
    model: Model, recipe: Recipe | None, folder: Path, threads: int | None
) -> AbstractContextManager[Path]:
    """Yields a file in `folder` that holds the model, and removes it afterwards."""
    encoded = encode(GGUF.arrange(model), plan_types(model, recipe, GGUF))
    return temporary_file(encoded, GGUF, folder, threads, None)


@contextmanager
def temporary_file(
    encoded: Model,
    container: Container,
    folder: Path,
    threads: int | None,
    progress: Progress | None,
) -> Iterator[Path]:
    """Does the same for a model that is already arranged and encoded for `container`."""
    finished = folder / f".unity-{uuid.uuid4().hex}.copy"
    try:
        # The copy runs while it is still a partial file. If this process is killed, a later run
        # then removes it.
        with atomic_output(finished) as partial:
            container.write(encoded, partial, threads, progress)
            yield partial
    finally:
        finished.unlink(missing_ok=True)
