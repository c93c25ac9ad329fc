"""GPT-2's pieces spell each byte as a printable character."""

from __future__ import annotations

_UNPRINTABLE = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
_SPELLINGS = {byte: 0x100 + index for index, byte in enumerate(_UNPRINTABLE)}
_BYTES = {character: byte for byte, character in _SPELLINGS.items()}


def spell(data: bytes) -> str:
    """Returns the piece that spells `data`."""
    return data.decode("latin-1").translate(_SPELLINGS)


def unspell(piece: str) -> bytes:
    """Returns the bytes that `piece` spells."""
    return from_code_points(piece.translate(_BYTES))


def from_code_points(text: str) -> bytes:
    """Returns a byte for each character below 256, and the UTF-8 of any other."""
    return b"".join(c.encode("latin-1" if ord(c) < 256 else "utf-8", "replace") for c in text)
