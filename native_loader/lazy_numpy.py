"""NumPy, imported on first use. Text needs none of it, and it would double Python's start-up."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["np"]


class _LazyNumPy:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("numpy"), name)


if TYPE_CHECKING:
    import numpy as np
else:
    np = _LazyNumPy()
