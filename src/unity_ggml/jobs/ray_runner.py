"""Runs a job's batches on Ray Data, which schedules them and retries those of a lost worker."""

from __future__ import annotations

import inspect
import logging
import pickle
import warnings
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

from unity_ggml.base.batches import batched
from unity_ggml.base.cores import available_cores
from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles
from unity_ggml.jobs.apart import run_apart
from unity_ggml.jobs.fingerprint import model_digests
from unity_ggml.jobs.inputs import files_of_model
from unity_ggml.jobs.items import Done, Item
from unity_ggml.jobs.ray_session import LOCAL, check_ray_installed, current_actor, ray_session
from unity_ggml.jobs.request import Request, Settings
from unity_ggml.jobs.translating import Translating
from unity_ggml.jobs.worker import is_stored_recording
from unity_ggml.model import LoadedModel
from unity_ggml.packages import installed_version

# Each worker holds a copy of the weights, so a large machine should not get one for every core.
_MAX_DEFAULT_THREADS = 4
# Ray's default is to retry for ever, even a batch that kills every worker that takes it.
_MAX_RETRIES = 5
# Ray gives a worker at most this many batches at once, and again after its death, in any order.
_BATCHES_IN_FLIGHT = 4
# Short recordings go to a worker together, to share its batches. A long one fills them by itself.
_GROUP_RECORDINGS, _GROUP_BYTES = 8, 4 << 20


@dataclass(frozen=True)
class RayRunner:
    """A `Runner`. By default it has as many workers as fit in the cluster."""

    request: Request
    address: str = LOCAL
    num_workers: int | None = None
    threads: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_ray_installed()

    def __call__(self, batches: Iterator[list[Item]]) -> Generator[list[Done], None, None]:
        if (first := next(batches, None)) is None:
            return
        num_cpus = max(available_cores(), (self.num_workers or 1) * (self.threads or 1))
        with ray_session(self.address, num_cpus):
            from ray.exceptions import RayError

            try:
                dataset = self._translated(chain([first], batches))
                for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
                    for done in map(_unpack, block["batch"].to_pylist()):
                        # The journal has a batch for each recording, wherever it ran.
                        is_group = done[0][0].kind == "recording"
                        yield from ([each] for each in done) if is_group else [done]
            except RayError as error:
                cause = str(error).strip().splitlines()[-1]
                raise UnityError(f"Ray failed: {cause}; --resume continues the job") from None

    def _translated(self, batches: Iterator[list[Item]]) -> Any:
        """Returns a dataset with a row for each batch, so batches are those of one process."""
        import ray
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        context.print_on_execution_start = False

        num_workers, threads, num_gpus = self._share(ray.cluster_resources())
        model = self.request.model.absolute()
        arguments = model, _identity(model), self.request.settings, threads, self.device
        blocks = [ray.put(_block(batch)) for batch in _grouped(batches, num_workers)]
        dataset = ray.data.from_arrow_refs(blocks)
        # Ray means to remove the only way to limit retries, and until then warns of its use.
        can_limit = "ray_remote_args" in inspect.signature(dataset.map_batches).parameters
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
            return dataset.map_batches(
                _Stage,
                fn_constructor_args=arguments,
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(size=min(num_workers, len(blocks))),
                num_cpus=threads,
                num_gpus=num_gpus,
                **({"max_task_retries": _MAX_RETRIES} if can_limit else {}),
            )

    def _share(self, resources: dict[str, float]) -> tuple[int, int, int]:
        """Returns the number of workers, and the threads and GPUs of each."""
        import ray

        cpus, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        uses_gpus = gpus > 0 and self.device != "cpu"
        wanted_workers = self.num_workers or (gpus if uses_gpus else None)
        cpus_of_nodes = [int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]]
        if self.threads and 0 < max(cpus_of_nodes) < self.threads:
            raise UnityError(f"--threads is {self.threads}, and no machine has so many cores")
        fair_share = cpus // (wanted_workers or 2)
        threads = self.threads or max(1, min(_MAX_DEFAULT_THREADS, fair_share, max(cpus_of_nodes)))
        num_fitting = sum(each // threads for each in cpus_of_nodes)
        return wanted_workers or max(1, num_fitting), threads, int(uses_gpus)


def _grouped(batches: Iterator[list[Item]], num_workers: int) -> Iterator[list[Item]]:
    """Yields the batches with neighbouring recordings joined, as far as no worker is left idle."""
    for are_recordings, group in groupby(batches, is_stored_recording):
        if are_recordings:
            items = [item for [item] in group]
            count = min(_GROUP_RECORDINGS, len(items) // num_workers)
            yield from batched(items, count, _GROUP_BYTES, _size_bytes)
        else:
            yield from group


def _size_bytes(recording: Item) -> int:
    try:
        return Path(recording.source or "").stat().st_size
    except OSError:
        return 0  # The worker reports it.


class _Identity(NamedTuple):
    """What a worker must share with the job, to give the same results."""

    version: str
    digests: list[str | None]


def _identity(model: Path) -> _Identity:
    return _Identity(installed_version(), model_digests(model))


class _Stage:
    """Returns an error that ends the job as a value, since Ray would wrap it in tracebacks."""

    def __init__(
        self, path: Path, identity: _Identity, settings: Settings, threads: int, device: str
    ) -> None:
        self._worker: Translating | str
        self._path, self._files = path, InputFiles(files_of_model(path))
        self._num_suspects = _BATCHES_IN_FLIGHT if _has_restarted() else 0
        own = _identity(path)
        if own.version != identity.version:
            self._worker = f"it has unity-ggml {own.version}, and the job has {identity.version}"
        elif own.digests != identity.digests:
            self._worker = f"{path} is missing, or is not the same model"
        else:
            try:
                self._worker = Translating(LoadedModel(path, threads, device=device), settings)
            except UnityError as error:
                self._worker = str(error)

    def __call__(self, block: Any) -> Any:
        [batch] = block["batch"].to_pylist()
        if isinstance(self._worker, str):
            return _block(self._worker)
        items = pickle.loads(batch)
        self._num_suspects -= 1
        try:
            if self._num_suspects >= 0:
                results = run_apart(self._worker, self._path, items)
            else:
                results = self._worker.run(items)
            self._files.check_unchanged()
        except UnityError as error:
            return _block(str(error))
        return _block(list(zip(items, results, strict=True)))


def _has_restarted() -> bool:
    actor = current_actor()
    return actor is not None and actor.was_current_actor_reconstructed


def _block(value: object) -> Any:
    import pyarrow as pa

    return pa.table({"batch": [pickle.dumps(value)]})


def _unpack(data: bytes) -> list[Done]:
    results: list[Done] | str = pickle.loads(data)
    if isinstance(results, str):
        raise UnityError(f"on a worker of the cluster: {results}")
    return results
