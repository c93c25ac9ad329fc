"""Puts off checking the inputs' checksums, so that a job which streams them reads them only once.

A file remembers the checksums of what was read from it, so a check that comes last is nearly free.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Check = Callable[[], None]

_current: ContextVar[Checks | None] = ContextVar("checks", default=None)


class Checks:
    """Runs each check that it is given: at once, or if it is postponing, at `run`."""

    def __init__(self, is_postponing: bool = False) -> None:
        self._is_postponing = is_postponing
        self._pending: dict[Check, None] = {}

    def add(self, check: Check) -> None:
        """Thread-safe. A check that is waiting already is not added again."""
        if self._is_postponing:
            self._pending[check] = None
        else:
            check()

    def run(self) -> None:
        """Runs the checks that are waiting, and postpones no more."""
        pending, self._pending, self._is_postponing = self._pending, {}, False
        for check in pending:
            check()


def current_checks() -> Checks:
    """Returns the job's checks. Other threads cannot ask, so a reader does as it opens a file."""
    return _current.get() or Checks()


@contextmanager
def postponed_checks() -> Iterator[None]:
    """Postpones the checks of what the block opens. It must run them before it keeps a result.

    They also run if the block fails, as damage to an input may be the cause.
    """
    checks = Checks(is_postponing=True)
    token = _current.set(checks)
    try:
        yield
    except Exception:
        checks.run()
        raise
    finally:
        _current.reset(token)
    checks.run()
