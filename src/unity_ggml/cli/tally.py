"""Counts the items of `score` and `embed`, which go on after a bad one."""

from __future__ import annotations

import click

from unity_ggml.formats import UnityError
from unity_ggml.formats.storage import Progress


class Tally:
    def __init__(self, total: int | None, progress: Progress | None) -> None:
        self._total, self._progress = total or 0, progress
        self._num_done = self._num_failed = self._num_partial = 0

    def add_success(self) -> None:
        self._num_done += 1
        if self._progress:
            self._progress(self._num_done, self._total)

    def add_failure(self, name: str, cause: str) -> None:
        click.echo(f"Failed: {name}: {cause}", err=True)
        self._num_done += 1
        self._num_failed += 1

    def add_partial(self, name: str, cause: str) -> None:
        """Counts a failure that still has a result worth writing."""
        self.add_failure(name, cause)
        self._num_partial += 1

    def check_any_succeeded(self) -> None:
        """Call this before the output replaces an earlier one, which would be worth more."""
        if self._num_done and self._num_failed - self._num_partial == self._num_done:
            raise UnityError("every item failed")

    def check_all_succeeded(self) -> None:
        if self._num_failed:
            kept = "what could be read was" if self._num_partial else "the rest were"
            raise UnityError(
                f"{self._num_failed:,} of {self._num_done:,} items failed; {kept} written"
            )
