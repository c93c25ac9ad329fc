"""How many cores the process may use. The native loader's `system.cpp` has the same rule."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def available_cores() -> int:
    """Returns the number of cores that the affinity and the control groups' CPU quotas allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = [_quota_cores(group) for group in _control_groups()]
    return min([cores, *filter(None, quotas)])


def _control_groups() -> Iterator[Path]:
    """Yields the process's groups and those above them. In a container, only some exist."""
    for line in _read(_MEMBERSHIPS).splitlines():
        _number, controllers, name = line.split(":", 2)
        is_version_2 = not controllers
        if is_version_2 or "cpu" in controllers.split(","):
            root = _GROUPS if is_version_2 else _GROUPS / "cpu"
            own = PurePosixPath(name.lstrip("/"))
            yield from (root / group for group in (own, *own.parents))


def _quota_cores(group: Path) -> int | None:
    """Returns the number of cores that the group's CPU quota pays for, or None if it has none."""
    # Version 2 has one file and version 1 has two. With no quota, they hold "max" and -1.
    version_1 = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
    match (_read(group / "cpu.max") or version_1).split():
        case quota, period if quota.isdigit():
            return max(1, int(quota) // int(period))
        case _:
            return None


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
