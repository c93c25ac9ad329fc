"""Turns a file's bytes into text. A byte-order mark decides, then `--encoding`, and then UTF-8."""

from __future__ import annotations

import codecs
import re
from typing import cast

import webencodings  # type: ignore[import-untyped]

from unity_ggml.base.errors import UnityError

_KEEP_BAD_BYTES = "unity_ggml.keep_bad_bytes"
_BAD_BYTE = re.compile("[\udc00-\udcff]")


def _as_surrogates(error: UnicodeError) -> tuple[str, int]:
    """Does as `surrogateescape`, which fails on the bytes below 128 that UTF-16 can have."""
    bad = cast(UnicodeDecodeError, error)
    return "".join(chr(0xDC00 + byte) for byte in bad.object[bad.start : bad.end]), bad.end


codecs.register_error(_KEEP_BAD_BYTES, _as_surrogates)


def find_encoding(name: str) -> webencodings.Encoding:
    """Returns an encoding by a browser's name for it, or else by Python's, such as `cp850`."""
    try:
        if found := webencodings.lookup(name):
            return found
        b"a".decode(name, _KEEP_BAD_BYTES)  # Some of Python's codecs are not for text files.
        codec = codecs.lookup(name)
    except (LookupError, ValueError):
        raise UnityError(f"{name!r} is not the name of an encoding, as windows-1252 is") from None
    return webencodings.lookup(codec.name) or webencodings.Encoding(codec.name, codec)


def needs_mark(start: bytes, encoding: str | None) -> bool:
    """Returns whether the UTF-8 copy of a file that starts so should have a byte-order mark.

    Excel and video players take a file without one for the system's legacy encoding.
    """
    decoder = Decoder(encoding)
    decoder.decode(start[: len(codecs.BOM_UTF8)], is_last=True)
    return start.startswith(codecs.BOM_UTF8) or not decoder.is_utf8


class Decoder:
    """Decodes one file, a piece at a time. Bad bytes stay in the text, for `problem` to find."""

    def __init__(self, encoding: str | None, option: str = "--encoding") -> None:
        self._named = None if encoding is None else find_encoding(encoding)
        self._option = option
        self._decoder = webencodings.IncrementalDecoder(self._named or "utf-8", _KEEP_BAD_BYTES)

    def decode(self, data: bytes, *, is_last: bool) -> str:
        """Returns the next text, which never has the file's byte-order mark."""
        # The library waits for three bytes, but the writer of a shorter line may await its answer.
        is_short_line = self._decoder.encoding is None and len(data) < 3 and data.endswith(b"\n")
        return str(self._decoder.decode(data, is_last or is_short_line))

    @property
    def is_utf8(self) -> bool:
        return bool(self._decoder.encoding.name == "utf-8")

    def problem(self, line: str, number: int) -> str | None:
        """Returns why a line shows that the whole file is being misread, if it does."""
        # A NUL at the start is a sign of UTF-16 without a mark. Later, it spoils only its line.
        if not _BAD_BYTE.search(line) and not (number == 1 and "\0" in line):
            return None
        used = self._decoder.encoding.name
        if used != (self._named.name if self._named else "utf-8"):
            return f"this is not {used.upper()} text, though the file's byte-order mark says so"
        example = "utf-16le" if "\0" in line else "windows-1252"
        if self._named is None:
            return f"this is not UTF-8 text; name its encoding, as in {self._option} {example}"
        return f"this is not {used.upper()} text; name another encoding with {self._option}"

    @property
    def allows_bad_lines(self) -> bool:
        """Whether UTF-8 was asked for by name, so that bad bytes are damage to a line alone."""
        return self._named is not None and self._named.name == "utf-8" and self.is_utf8

    def decode_whole(self, data: bytes) -> str:
        """Returns a whole file's text, or raises an error that starts with the bad line."""
        text = self.decode(data, is_last=True)
        if _BAD_BYTE.search(text) or "\0" in text:
            for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
                if problem := self.problem(line, number):
                    raise UnityError(f"line {number}: {problem}")
        return text
