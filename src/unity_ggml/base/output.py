"""The one way that files are written: they appear whole or not at all, and destroy no input."""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import InputFiles, OptionalPath

PART_SUFFIX = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")
_PARTIAL_NAME = re.compile(r"\.unity-[0-9a-f]{12}\.partial")


def check_distinct(output: Path, inputs: Iterable[OptionalPath]) -> None:
    """Refuses to write over one of `inputs`, any part of one that is split, or a special file."""
    _check_replaceable(output)
    target = _link_target(output)
    first_part = target.with_name(PART_SUFFIX.sub(r"-00001-of-\1", target.name))
    existing = [path for path in (output, first_part) if path.exists()]
    for each in map(Path, filter(None, inputs)):
        if each.exists() and any(path.samefile(each) for path in existing):
            other_name = "" if each == output else f" {each}"
            raise UnityError(
                f"{output} is the input{other_name}, which would be lost; choose another name"
            )


def check_not_a_model(output: Path) -> None:
    """This knows the containers' first bytes itself, as `base` imports no other part."""
    if output.is_file():
        with output.open("rb") as file:
            if file.read(4) in (b"GGUF", b"lmgg"):
                raise UnityError(
                    f"{output} is a model file, which would be lost; choose another name"
                )


def check_separate(outputs: Iterable[Path]) -> None:
    """Refuses outputs of which two are one file, or one is a folder above another."""
    name_of: dict[Path, Path] = {}
    for output in outputs:
        target = _link_target(output)
        if (earlier := name_of.get(target)) is not None:
            other_name = "" if earlier == output else f", which is also {earlier}"
            raise UnityError(
                f"two outputs would both be written to {output}{other_name}; choose another name"
            )
        name_of[target] = output
    if clashes := name_of.keys() & {folder for target in name_of for folder in target.parents}:
        raise UnityError(
            f"{name_of[min(clashes)]} would be both a file and a folder; choose another name"
        )


def copy_access(old: Path, new: Path) -> None:
    """Gives `new` the permissions of the file that it is to replace, if there is one.

    It gets that file's owner and group too, as far as the system allows.
    """
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    mode = status.st_mode & 0o777
    if sys.platform != "win32":
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.chown(new, owner, group)
        if new.stat().st_gid != status.st_gid:
            mode &= ~0o070 | (mode & 0o007) << 3  # Another group gets no more than everyone does.
    with suppress(PermissionError):  # Some file systems have no permissions.
        new.chmod(mode)


@contextmanager
def atomic_output(path: Path, inputs: InputFiles | None = None) -> Iterator[Path]:
    """Yields the name of an empty file, which replaces `path` only if the block succeeds.

    If `path` is a link, its target is replaced. A file that is replaced keeps its permissions. It
    may not be one of `inputs`, and these must be unchanged when the block ends.
    """
    inputs = inputs or InputFiles()
    check_distinct(path, inputs)
    target = _link_target(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(target.parent, inputs)
    partial = target.with_name(f".unity-{uuid.uuid4().hex[:12]}.partial")
    try:
        with _claimed(partial):
            partial.touch(0o600 if target.exists() else 0o666)  # The old file may be private.
            yield partial
            inputs.check_unchanged()
            copy_access(target, partial)
            partial.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UnityError(f"{path}: the disk is full; nothing was written") from None
        if error.errno and error.filename in (None, str(partial), str(_lock_of(partial))):
            raise UnityError(f"{path}: cannot write: {error.strerror}") from None
        raise


def _check_replaceable(path: Path) -> None:
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return
    if stat.S_ISDIR(mode):
        raise UnityError(f"{path} is a folder; name a file")
    if not stat.S_ISREG(mode):
        raise UnityError(f"{path} is a pipe, a device or a socket; name a regular file")


def _link_target(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _lock_of(partial: Path) -> Path:
    return partial.with_suffix(".lock")


@contextmanager
def _claimed(partial: Path) -> Iterator[None]:
    """Locks `partial`, and removes it afterwards. Raises `TimeoutError` if a writer has it.

    The system frees a lock however its process ends, so a free lock means a dead writer.
    """
    from filelock import FileLock  # Slow to import.

    lock = FileLock(_lock_of(partial))
    lock.acquire(timeout=0)
    try:
        yield
    finally:
        partial.unlink(missing_ok=True)
        lock.release()
        _lock_of(partial).unlink(missing_ok=True)


def _remove_abandoned(folder: Path, inputs: InputFiles) -> None:
    """Removes the partial files of processes that were killed, unless one is being salvaged."""
    input_names = {path.resolve().name for path in inputs}
    for partial in folder.glob(".unity-*.partial"):
        if not _PARTIAL_NAME.fullmatch(partial.name) or partial.name in input_names:
            continue
        # It may be in use, have just been finished, or belong to another user.
        with suppress(OSError), _claimed(partial):
            pass
