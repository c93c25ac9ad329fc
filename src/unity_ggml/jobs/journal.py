"""The folder in which a job keeps its results until all are there.

- `job.json` has the format's `version`, the program's version, the options, and the size and CRC-32
  of the model and each input.
- `results` has a line for each batch: its CRC-32, a space, and a JSON list with each item's
  outputs, flags and error. An embedding's size and CRC-32 are there too, and its bytes follow the
  line.
- `lock` is the running job's, `running` is a mark that stays if it dies, and `draft-*` are outputs
  that are being written.
"""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout
from zlib_ng import zlib_ng

from unity_ggml.base.errors import UnityError
from unity_ggml.jobs.fingerprint import Fingerprint, describe_change
from unity_ggml.jobs.items import Flag, Result

VERSION = 2
# A killed process loses nothing that was flushed. This bounds what a power cut loses.
_SYNC_SECONDS = 5


class Journal:
    def __init__(self, folder: Path, file: BinaryIO, last_run_died: bool) -> None:
        self.folder, self._file = folder, file
        self.last_run_died = last_run_died
        self._synced_at = time.monotonic()
        self.num_items = self.num_failed = self.num_flagged = 0
        size = 0
        for results, size in self._batches_and_ends():  # noqa: B007 (the last one counts)
            self._count(results)
        file.truncate(size)

    def append(self, results: Sequence[Result]) -> None:
        """Records the results of the next batch."""
        records = [(*each[:3], len(each.vectors), zlib_ng.crc32(each.vectors)) for each in results]
        payload = json.dumps(records).encode()
        self._file.write(b"%08x %s\n" % (zlib_ng.crc32(payload), payload))
        self._file.writelines(each.vectors for each in results)
        self._file.flush()
        self._count(results)
        if time.monotonic() - self._synced_at > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced_at = time.monotonic()

    def batches(self) -> Iterator[list[Result]]:
        return (results for results, _ in self._batches_and_ends())

    def results(self) -> Iterator[Result]:
        return chain.from_iterable(self.batches())

    def _count(self, results: Sequence[Result]) -> None:
        self.num_items += len(results)
        self.num_failed += sum(result.error is not None for result in results)
        self.num_flagged += sum(bool(result.flags) for result in results)

    def _batches_and_ends(self) -> Iterator[tuple[list[Result], int]]:
        """Yields each batch and its end in the file, up to the first that is cut off or damaged."""
        with (self.folder / "results").open("rb") as file:
            for line in file:
                checksum, _, payload = line.removesuffix(b"\n").partition(b" ")
                if not line.endswith(b"\n") or checksum != b"%08x" % zlib_ng.crc32(payload):
                    return
                results = []
                for texts, flags, error, size, own_checksum in json.loads(payload):
                    if zlib_ng.crc32(vectors := file.read(size)) != own_checksum:
                        return
                    results.append(Result(texts, [Flag(*each) for each in flags], error, vectors))
                yield results, file.tell()


@contextmanager
def open_journal(folder: Path, fingerprint: Fingerprint, resume: bool) -> Iterator[Journal]:
    """Yields the job's journal, which is removed if the block succeeds or it is still empty."""
    # The results may be for an output that only its owner can read.
    folder.mkdir(0o700, parents=True, exist_ok=True)
    header, results, running = folder / "job.json", folder / "results", folder / "running"
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UnityError(f"another process is running this job, in {folder}") from None

    def has_results() -> bool:
        return results.exists() and results.stat().st_size > 0

    try:
        if has_results():
            _check_can_resume(header, fingerprint, resume)
        else:
            with header.open("w") as file:
                json.dump({"version": VERSION, **fingerprint}, file)
                file.flush()
                os.fsync(file.fileno())
        last_run_died = running.exists()
        running.touch()
        try:
            with results.open("ab") as stream:
                yield Journal(folder, stream, last_run_died)
        finally:
            running.unlink()
        results.unlink()  # First, so that results are never left without their header.
    finally:
        is_finished = not has_results()
        if is_finished:  # Under the lock, or this could remove the files of the next run.
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        if is_finished:
            with suppress(OSError):  # Windows could not remove it while the lock was open.
                folder.rmdir()


def _check_can_resume(header: Path, fingerprint: Fingerprint, resume: bool) -> None:
    start_again = f"delete {header.parent} to start again"
    if not resume:
        raise UnityError(f"this output has an unfinished job; add --resume, or {start_again}")
    try:
        earlier: dict[str, Any] = json.loads(header.read_bytes())
        if earlier["version"] != VERSION:
            problem: str | None = (
                f"its state has version {earlier['version']}, and this program reads {VERSION}"
            )
        else:
            problem = describe_change(earlier, fingerprint)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        problem = f"{header} is damaged"
    if problem:
        raise UnityError(f"cannot resume: {problem}; {start_again}")
