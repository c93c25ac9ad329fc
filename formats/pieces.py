"""How a file stores the pieces of a vocabulary, each of which may be any bytes.

Two pieces may be equal. A SentencePiece model is stricter, so it has the placeholder `<piece N>`
for a piece that is empty, repeated, over 1,000 characters long or not UTF-8, or that has a NUL or a
space. The list of pieces then gives the token's text.

M2M-100 and Opus-MT take their ids from a `vocab.json`. A word that only that file has gets a
placeholder too, and is found when SentencePiece leaves exactly that word unknown. Pieces that only
SentencePiece has come last, and mean `<unk>`.

A vocabulary with the 256 pieces `<0x00>` to `<0xFF>` spells a character that has no piece in bytes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from unity_ggml.formats.binary import MAX_TOKENS, MappedFile, decode


def to_bytes(piece: str) -> bytes:
    """Returns a piece's bytes. A `str` holds those that are not UTF-8 as Python's surrogates."""
    return piece.encode(errors="surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def is_text(piece: str) -> bool:
    """Returns whether a piece is valid UTF-8 with no NUL."""
    try:
        return 0 not in piece.encode()
    except UnicodeEncodeError:
        return False


def pack(pieces: Sequence[str]) -> dict[str, bytes]:
    """Returns the pieces joined by NUL and, unless all of them are text, their lengths."""
    blobs = {"pieces": to_bytes("\0".join(pieces))}
    if not is_text(" ".join(pieces)):
        blobs["lengths"] = np.array([len(to_bytes(piece)) for piece in pieces], "<u4").tobytes()
    return blobs


def unpack(file: MappedFile, joined: bytes, lengths: object = None) -> tuple[str, ...]:
    """Returns the pieces that `pack` packed."""
    if lengths is None:
        pieces = tuple(decode(file, joined, "the vocabulary").split("\0", MAX_TOKENS))
    elif isinstance(lengths, bytes) and len(lengths) % 4 == 0 and len(lengths) <= 4 * MAX_TOKENS:
        pieces = cut(file, joined, np.frombuffer(lengths, "<u4").tolist())
    else:
        raise file.error("the file is damaged: the lengths of its tokens cannot be read")
    if len(pieces) > MAX_TOKENS:
        raise file.error(f"the file is damaged: its vocabulary has over {MAX_TOKENS:,} tokens")
    return pieces


def cut(file: MappedFile, joined: bytes, lengths: Sequence[int]) -> tuple[str, ...]:
    """Returns the pieces of these lengths, which have one byte between them."""
    if sum(lengths) + len(lengths) != len(joined) + 1:
        raise file.error("the file is damaged: its tokens do not have the lengths that it gives")
    pieces, start = [], 0
    for length in lengths:
        pieces.append(from_bytes(joined[start : start + length]))
        start += length + 1
    return tuple(pieces)
