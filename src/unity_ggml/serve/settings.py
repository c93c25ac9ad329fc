"""What the operator of a server chooses."""

from __future__ import annotations

import hmac
from dataclasses import dataclass

# A character takes this many as two escaped surrogates in JSON, or as four bytes in a form.
_MAX_BYTES_A_CHARACTER = 12
_BYTES_FOR_OTHER_FIELDS = 20_000


@dataclass(frozen=True)
class Settings:
    api_key: str | None = None
    beam_size: int | None = None
    max_requests: int = 64
    """How many may be uploading, waiting or running at once."""
    max_characters: int = 100_000
    max_upload_mb: int = 25
    max_audio_minutes: int = 60
    stop_seconds: int = 20
    """How long running requests get to finish, once the server is told to stop."""

    @property
    def max_text_body_bytes(self) -> int:
        return self.max_characters * _MAX_BYTES_A_CHARACTER + _BYTES_FOR_OTHER_FIELDS

    @property
    def max_upload_body_bytes(self) -> int:
        return self.max_upload_mb * 2**20 + _BYTES_FOR_OTHER_FIELDS

    def accepts_key(self, given: str) -> bool:
        if self.api_key is None:
            return True
        ours, theirs = (key.encode(errors="surrogatepass") for key in (self.api_key, given))
        return hmac.compare_digest(ours, theirs)
