"""Uploads a release to the Hugging Face hub."""

from __future__ import annotations

import logging
import re
import time
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.hub.refusals import explain_refusal, status_of
from unity_ggml.toolkit.release.sums import SUMS, read_sums

log = logging.getLogger(__name__)

_WAITS_SECONDS = (1, 5)


def check_repository_name(repo: str | None) -> None:
    if repo and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", repo, re.ASCII):
        raise UnityError(f"{repo!r} is not a repository's name; write it as OWNER/NAME")


def upload(folder: Path, repo: str, *, private: bool) -> None:
    """Uploads the files in one commit, so that the repository never has half a release."""
    import huggingface_hub as hub

    names = [*read_sums(folder), SUMS]
    for wait in *_WAITS_SECONDS, None:
        try:
            api = hub.HfApi()
            full_name = api.create_repo(repo, private=private, exist_ok=True).repo_id
            files = [hub.CommitOperationAdd(name, folder / name) for name in names]
            api.create_commit(full_name, files, commit_message="Release with unity-ggml")
            return
        except Exception as error:  # The HTTP client, and so its errors, vary with the version.
            status, refusal = status_of(error), explain_refusal(error, on_hub=True, writing=True)
            reason = refusal or (f"HTTP {status}" if status else str(error).strip().split("\n")[0])
            if wait is None or refusal or status in (400, 404):
                raise UnityError(
                    f"cannot upload to {repo}: {reason}\nThe release in {folder} is whole; run the"
                    " same command again to upload it."
                ) from None
            log.warning("the upload failed (%s); trying again", reason)
            time.sleep(wait)
