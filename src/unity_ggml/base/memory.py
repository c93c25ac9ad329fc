"""How much memory this process may use."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def memory_bytes() -> float:
    """Returns the memory of the machine or of the container, or infinity if neither is known."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        limits.append(int(_CONTAINER_MEMORY.read_text()))
    return min(limits)
