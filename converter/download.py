"""Downloads into the Hugging Face cache. An interrupted download goes on where it stopped.

`huggingface_hub` takes a third of a second to import, so only callers that need it import this.
"""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import constants, errors
from huggingface_hub.file_download import http_get, repo_folder_name
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from unity_ggml.formats import UnityError

_HUB_URL = re.compile(r"https://huggingface\.co/([^/]+/[^/]+)/resolve/([^/]+)/([^?]+)(?:\?.*)?")


class NotFoundError(UnityError):
    """The server, or the cache when offline, does not have the file."""


def hub_url(repo: str, filename: str, revision: str | None = None) -> str:
    place = f"{quote(revision or 'main', safe='')}/{quote(filename)}"
    return f"https://huggingface.co/{repo}/resolve/{place}"


def at_revision(url: str, revision: str) -> str:
    if not (found := _HUB_URL.fullmatch(url)):
        raise UnityError(f"--revision is for files on the hub, and {url} is not one")
    return hub_url(found[1], unquote(found[3]), revision)


def cached(url: str) -> Path | None:
    """The file, if an earlier download left it in the cache. Makes no request."""
    return Path(path) if isinstance(path := _look_up(url), str) else None


def _look_up(url: str) -> object:
    if found := _HUB_URL.fullmatch(url):
        repo, revision, filename = map(unquote, found.groups())
        return hub.try_to_load_from_cache(repo, filename, revision=revision)
    return str(_asset_path(url)) if _asset_path(url).exists() else None


def download(url: str, advice: str) -> Path:
    """Returns the file's place in the cache. `advice` says how to do without the download."""
    try:
        if found := _HUB_URL.fullmatch(url):
            repo, revision, filename = map(unquote, found.groups())
            if cached(url) is None:
                _fetch_blob(repo, filename, revision)
            return Path(hub.hf_hub_download(repo, filename, revision=revision))
        _fetch(url, _asset_path(url), {}, None)
        return _asset_path(url)
    except Exception as error:  # The HTTP client, and so its errors, vary with the hub's version.
        kind = NotFoundError if _is_absent(url, error) else UnityError
        raise kind(f"cannot download {url}: {_reason(error)}\n{advice}") from None


def _is_absent(url: str, error: Exception) -> bool:
    """A file that could not be asked for must not pass for one that does not exist."""
    if not isinstance(error, errors.LocalEntryNotFoundError):
        return isinstance(error, errors.EntryNotFoundError)
    return constants.HF_HUB_OFFLINE or _look_up(url) is hub._CACHED_NO_EXIST


def _reason(error: BaseException) -> str:
    while error.__cause__ and not hasattr(error, "response"):
        error = error.__cause__
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403):
        return f"the server refused (HTTP {status}); a gated model needs `hf auth login`"
    if status:
        return f"the server answered HTTP {status}"
    if constants.HF_HUB_OFFLINE:
        return "it is not in the cache, and HF_HUB_OFFLINE is set"
    reason = str(error).partition("\n")[0] or type(error).__name__
    return f"{reason}; run the command again to resume"


def _asset_path(url: str) -> Path:
    digest = hashlib.sha256(url.encode()).hexdigest()[:16]
    name = Path(urlsplit(url).path).name or "download"
    return Path(constants.HF_ASSETS_CACHE, "unity-ggml", digest, name)


def _fetch_blob(repo: str, filename: str, revision: str) -> None:
    """Puts the data where `hf_hub_download` looks for it, as that discards partial downloads."""
    url = hub.hf_hub_url(repo, filename, revision=revision)
    remote = None
    with suppress(Exception):  # `hf_hub_download` meets the same failure, and explains it.
        remote = hub.get_hf_file_metadata(url)
    if remote and remote.etag and re.fullmatch(r"\w+", remote.etag):
        folder = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo, repo_type="model"))
        # The token must not follow a redirect to another host.
        same_host = urlsplit(remote.location).netloc == urlsplit(url).netloc
        headers = build_hf_headers(token=None if same_host else False)
        _fetch(remote.location, folder / "blobs" / remote.etag, headers, remote.size, filename)


def _fetch(
    url: str, destination: Path, headers: dict[str, str], size: int | None, label: str = ""
) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f"{destination.name}.incomplete")
    with FileLock(f"{partial}.lock"):
        if destination.exists():
            return
        with partial.open("ab") as stream:
            http_get(
                url,
                stream,
                resume_size=stream.tell(),
                headers=headers,
                expected_size=size,
                displayed_filename=label or destination.name,
            )
        partial.replace(destination)
