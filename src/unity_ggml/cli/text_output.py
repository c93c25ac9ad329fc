"""Where `translate` puts its text: on standard output, or in the file that `--output` names."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unity_ggml.base.inputs import InputFiles
from unity_ggml.base.output import atomic_output, check_not_a_model
from unity_ggml.file_kinds import check_can_hold_text

Write = Callable[[str], object]


def _print(text: str) -> None:
    if sys.stdout:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


@contextmanager
def text_output(name: str, input_files: InputFiles) -> Iterator[Write]:
    """Yields a function that writes UTF-8, whatever the locale.

    Standard output is flushed at each call. A file appears only if the block succeeds.
    """
    if name == "-":
        yield _print
        return
    with atomic_output(Path(name), input_files) as partial, partial.open("wb") as file:
        check_not_a_model(Path(name))
        check_can_hold_text(name)
        yield lambda text: file.write(text.encode())
