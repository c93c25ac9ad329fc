"""What a tokenizer of `tokenizers` does before it looks words up, as a file stores it."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import NamedTuple

from unity_ggml.base.errors import UnityError

_LENGTH = struct.Struct("<I")


class Step(NamedTuple):
    """One step of a tokenizer. `docs/formats.md` lists the names, and what each takes."""

    name: str
    argument: str = ""
    data: bytes = b""


def pack_steps(steps: Iterable[Step]) -> bytes:
    """Returns the three fields of each step, each after its length."""
    fields = []
    for name, argument, data in steps:
        fields += [name.encode(), argument.encode(), data]
    return b"".join(_LENGTH.pack(len(field)) + field for field in fields)


def unpack_steps(packed: bytes) -> list[Step]:
    fields, offset = [], 0
    try:
        while offset < len(packed):
            (size,) = _LENGTH.unpack_from(packed, offset)
            (field,) = struct.unpack_from(f"{size}s", packed, offset + _LENGTH.size)
            fields.append(field)
            offset += _LENGTH.size + size
        triples = zip(fields[0::3], fields[1::3], fields[2::3], strict=True)
        return [Step(name.decode(), argument.decode(), data) for name, argument, data in triples]
    except (struct.error, ValueError):
        raise UnityError("the file is damaged: its tokenizer's pipeline cannot be read") from None
