"""Checks a file against the hub's hash, and keeps a record so that it is hashed only once."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_rehashed: ContextVar[set[str] | None] = ContextVar("rehashed", default=None)


@contextmanager
def rehashing() -> Iterator[None]:
    """Makes `has_hash` ignore the records of earlier runs inside the block."""
    token = _rehashed.set(set())
    try:
        yield
    finally:
        _rehashed.reset(token)


def is_hash(etag: str) -> bool:
    """Returns whether `etag` is a SHA-256 or a SHA-1. The hub's are, but a mirror's may not be."""
    return bool(re.fullmatch(r"[0-9a-f]{64}|[0-9a-f]{40}", etag))


def has_hash(path: Path, etag: str, records: Path) -> bool:
    """Returns whether the file has the hash `etag`.

    The whole file is read, unless the folder `records` shows that it passed before and has not
    changed since.
    """
    status = path.stat()
    state = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}".encode()
    record, rehashed = records / etag, _rehashed.get()
    believes_record = rehashed is None or etag in rehashed
    if believes_record and record.is_file() and record.read_bytes() == state:
        return True

    matches = _matches(path, etag)
    with suppress(OSError):  # A cache may be read-only.
        records.mkdir(parents=True, exist_ok=True)
        record.write_bytes(state if matches else b"")
    if matches and rehashed is not None:
        rehashed.add(etag)
    return matches


def _matches(path: Path, etag: str) -> bool:
    """Returns whether `etag` is the SHA-256 of a large file, or the git blob id of a small one."""
    blob_header = b"blob %d\0" % path.stat().st_size
    if len(etag) == 40:
        return _digest(path, "sha1", blob_header) == etag
    return sha256_of(path) == etag or _digest(path, "sha256", blob_header) == etag


def sha256_of(path: Path) -> str:
    return _digest(path, "sha256", b"")


def _digest(path: Path, algorithm: str, header: bytes) -> str:
    digest = hashlib.new(algorithm, header, usedforsecurity=False)
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
