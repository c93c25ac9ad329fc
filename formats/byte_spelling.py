"""GPT-2's pieces spell each byte as a printable character."""

from __future__ import annotations

_UNPRINTABLE = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
_SPELLINGS = {byte: 0x100 + index for index, byte in enumerate(_UNPRINTABLE)}
_BYTES = {character: byte for byte, character in _SPELLINGS.items()}


def spell(data: bytes) -> str:
    return data.decode("latin-1").translate(_SPELLINGS)


def unspell(piece: str) -> bytes:
    return from_code_points(piece.translate(_BYTES))


def from_code_points(text: str) -> bytes:
    """Each character is a byte. One too large for that stands for itself."""
    return b"".join(c.encode("latin-1" if ord(c) < 256 else "utf-8", "replace") for c in text)
