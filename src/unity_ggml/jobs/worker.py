"""Runs batches of items through a model, here or on a cluster, so that a bad item fails alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from itertools import groupby

from unity_ggml.base.errors import UnityError
from unity_ggml.jobs.inputs import is_stream
from unity_ggml.jobs.items import Done, Item, Result
from unity_ggml.jobs.request import Settings
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import DeviceError, FileChangedError


class Worker:
    """A `Runner`. Each task is a subclass, which says how to run texts and perhaps files."""

    def __init__(self, model: LoadedModel, settings: Settings) -> None:
        self.model, self.settings = model, settings

    def __call__(self, batches: Iterable[list[Item]]) -> Generator[list[Done], None, None]:
        for are_recordings, group in groupby(batches, is_stored_recording):
            if are_recordings:
                with closing(self.run_recordings(item for [item] in group)) as finished:
                    yield from ([done] for done in finished)
            else:
                yield from (list(zip(items, self.run(items), strict=True)) for items in group)

    def run(self, items: Sequence[Item]) -> list[Result]:
        """Returns a result for each item. It raises only if no item is to blame."""
        results = [Result(error=item.problem) for item in items]
        texts_by_options = defaultdict(list)
        recordings = []
        for index, item in enumerate(items):
            if item.problem or item.source is None:
                continue
            if item.kind == "text":
                texts_by_options[item.options].append(index)
            elif item.kind == "recording":
                recordings.append(index)
            else:
                results[index] = self.try_file(item.source, item)
        if recordings:
            finished = self.run_recordings(items[index] for index in recordings)
            for index, (_, result) in zip(recordings, finished, strict=True):
                results[index] = result
        for indices in texts_by_options.values():
            found = self.run_texts([items[index] for index in indices])
            for index, result in zip(indices, found, strict=True):
                results[index] = result
        return results

    def run_recordings(self, items: Iterable[Item]) -> Generator[Done, None, None]:
        """Yields each item with its result, in their order. It may read ahead in `items`."""
        for item in items:
            yield item, self.try_file(item.source or "", item)

    def try_file(self, path: str, item: Item) -> Result:
        try:
            return self.run_file(path, item)
        except Exception as error:
            return Result(error=blame(error, path))

    def run_texts(self, items: Sequence[Item]) -> list[Result]:
        """Returns the results of texts that have the same options."""
        raise NotImplementedError

    def run_file(self, path: str, item: Item) -> Result:
        raise NotImplementedError


def is_stored_recording(batch: Sequence[Item]) -> bool:
    """Returns whether a batch is a recording that may be read before the last one is done.

    The writer of a pipe may be waiting for that one's result.
    """
    return batch[0].kind == "recording" and not is_stream(batch[0].source or "")


def blame(error: Exception, path: str = "") -> str:
    """Returns why an item failed, without its path. Raises an error that is no item's fault.

    A file goes through the parsers of others, which may raise anything.
    """
    if isinstance(error, DeviceError | FileChangedError):
        raise error
    if isinstance(error, UnityError):
        return str(error).removeprefix(path).lstrip(":, ")
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"{error} ({type(error).__name__})"
