"""What the operator of a server chooses."""

from __future__ import annotations

import hmac
from dataclasses import dataclass
from typing import NamedTuple

# A character takes this many as two escaped surrogates in JSON, or as four bytes in a form.
_MAX_BYTES_A_CHARACTER = 12
_BYTES_FOR_OTHER_FIELDS = 20_000


class BodyLimit(NamedTuple):
    max_bytes: int
    message: str
    """What a client is told when its request is larger."""


@dataclass(frozen=True)
class ServerSettings:
    api_key: str | None = None
    allowed_origins: tuple[str, ...] = ()
    """The web sites whose pages may read our answers."""
    beam_size: int | None = None
    max_requests: int = 64
    """How many may be uploading, waiting or running at once."""
    max_characters: int = 100_000
    max_upload_mb: int = 25
    max_audio_minutes: int = 60
    stop_seconds: int = 20
    """How long running requests get to finish, once the server is told to stop."""

    @property
    def text_limit(self) -> BodyLimit:
        max_bytes = self.max_characters * _MAX_BYTES_A_CHARACTER + _BYTES_FOR_OTHER_FIELDS
        message = f"the request is too large; it may have {self.max_characters:,} characters"
        return BodyLimit(max_bytes, message)

    @property
    def upload_limit(self) -> BodyLimit:
        max_bytes = self.max_upload_mb * 2**20 + _BYTES_FOR_OTHER_FIELDS
        message = f"the request is too large; a recording may have {self.max_upload_mb} MiB"
        return BodyLimit(max_bytes, message)

    def accepts_key(self, given: str) -> bool:
        if self.api_key is None:
            return True
        ours, theirs = (key.encode(errors="surrogatepass") for key in (self.api_key, given))
        return hmac.compare_digest(ours, theirs)
