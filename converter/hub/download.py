"""Downloads into the Hugging Face cache. Each is checked, and one that is cut resumes.

`huggingface_hub` takes a third of a second to import, so only callers that need it import this.
"""

from __future__ import annotations

import hashlib
import logging
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import constants, errors
from huggingface_hub.file_download import http_get, repo_folder_name
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.hub.hashes import has_hash, is_hash
from unity_ggml.converter.hub.refusals import causes, explain_refusal, status_of
from unity_ggml.formats.binary import describe_impostor

log = logging.getLogger(__name__)

_NOT_FOUND = 404
_RANGE_PAST_THE_END = 416
_HUB_URL = re.compile(r"https://huggingface\.co/([^/]+/[^/]+)/resolve/([^/]+)/([^?]+)(?:\?.*)?")


class NotFoundError(UnityError):
    """The server, or the cache when offline, does not have the file."""


def hub_url(repo: str, filename: str, revision: str | None = None) -> str:
    place = f"{quote(revision or 'main', safe='')}/{quote(filename)}"
    return f"https://huggingface.co/{repo}/resolve/{place}"


def at_revision(url: str, revision: str) -> str:
    """Returns the URL of the same file on the hub at another revision."""
    if not (found := _HUB_URL.fullmatch(url)):
        raise UnityError(f"--revision is for files on the hub, and {url} is not one")
    return hub_url(found[1], unquote(found[3]), revision)


def cached(url: str) -> Path | None:
    """Returns the file if an earlier download left it in the cache. Makes no request."""
    if not _HUB_URL.fullmatch(url):
        asset = _asset_path(url)
        return asset if asset.exists() and not _fault(asset) else None
    path = _look_up(url)
    if not isinstance(path, str):
        return None
    if fault := _cached_fault(Path(path)):
        raise UnityError(f"{path}: {fault}; delete it, and download it again")
    return Path(path)


def download(url: str, advice: str) -> Path:
    """Returns the file's place in the cache. `advice` says how to do without the download."""
    try:
        if _HUB_URL.fullmatch(url):
            return _from_hub(url)
        return cached(url) or _fetch(url, _asset_path(url))
    except Exception as error:  # The HTTP client, and so its errors, vary with the hub's version.
        kind = NotFoundError if _is_absent(url, error) else UnityError
        raise kind(f"cannot download {url}: {_reason(url, error)}\n{advice}") from None


def list_files(repo: str, revision: str | None) -> list[str]:
    """Returns the names of a repository's files, or none if the hub does not tell them."""
    try:
        return hub.HfApi(constants.ENDPOINT).list_repo_files(repo, revision=revision)
    except Exception:  # The HTTP client, and so its errors, vary with the hub's version.
        return []


def _hub_address(url: str) -> tuple[str, str, str]:
    """Returns the repository, the revision and the file's name."""
    found = _HUB_URL.fullmatch(url)
    assert found
    return unquote(found[1]), unquote(found[2]), unquote(found[3])


def _look_up(url: str) -> object:
    """Returns the cached file's path as a string. Anything else means that it is not cached."""
    repo, revision, filename = _hub_address(url)
    return hub.try_to_load_from_cache(repo, filename, revision=revision)


def _from_hub(url: str) -> Path:
    repo, revision, filename = _hub_address(url)
    earlier = _look_up(url)
    if not isinstance(earlier, str) or _cached_fault(Path(earlier)):
        _fetch_blob(repo, filename, revision)
    # This downloads by itself if the branch has moved, and falls back on the cache when offline.
    path = Path(hub.hf_hub_download(repo, filename, revision=revision))
    fault = _cached_fault(path)
    if not fault:
        return path
    if str(path) == earlier:
        # It stays, because offline a file that is not in the cache is taken not to exist.
        raise UnityError(
            f"the copy in the cache, {path}, is damaged: {fault};"
            " delete it, or run the command again when the hub can be reached"
        )
    path.resolve().unlink()
    path.unlink(missing_ok=True)
    raise _discarded(fault)


def _fetch_blob(repo: str, filename: str, revision: str) -> None:
    """Puts the data where `hf_hub_download` looks for it.

    That function resumes only within one run, and checks a download's size but not its hash.
    """
    url = hub.hf_hub_url(repo, filename, revision=revision)
    remote = None
    with suppress(Exception):  # `hf_hub_download` meets the same failure, and explains it.
        remote = hub.get_hf_file_metadata(url)
    if remote and remote.commit_hash and remote.etag and re.fullmatch(r"\w+", remote.etag):
        folder = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo, repo_type="model"))
        blob = folder / "blobs" / remote.etag
        _fetch(url, blob, build_hf_headers(), remote.size, remote.etag)


def _fetch(
    url: str,
    destination: Path,
    headers: dict[str, str] | None = None,
    size: int | None = None,
    etag: str = "",
) -> Path:
    """Makes `destination` an intact copy of `url`. The data gets that name only once checked."""
    name = Path(urlsplit(url).path).name
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f"{destination.name}.incomplete")
    with FileLock(f"{partial}.lock"):
        if destination.exists():
            fault = _fault(destination, etag, name)
            if not fault:
                return destination
            log.warning("%s in the cache is damaged (%s); downloading it again", name, fault)
        try:
            with partial.open("ab") as stream:
                http_get(
                    url,
                    stream,
                    resume_size=stream.tell(),
                    headers=headers,
                    expected_size=size,
                    displayed_filename=name,
                )
        except Exception as error:
            _drop_unless_resumable(partial, error)
            raise
        if fault := _fault(partial, etag, name):
            partial.unlink()
            raise _discarded(fault)
        return partial.replace(destination)


def _drop_unless_resumable(partial: Path, error: Exception) -> None:
    if not partial.stat().st_size or status_of(error) == _RANGE_PAST_THE_END:
        partial.unlink()
    elif fault := _fault(partial):  # A page in the file's place fails the check of its size.
        partial.unlink()
        raise _discarded(fault)


def _fault(path: Path, etag: str = "", name: str = "") -> str | None:
    """Returns what is wrong with a download of the file `name`, or None if nothing is."""
    if is_hash(etag):
        records = Path(constants.HF_ASSETS_CACHE, "unity-ggml", "checked")
        if has_hash(path, etag, records):
            return None
        return "its hash is not the one that the hub gives"
    if name == "README.md":  # A model card may be empty, or be written in HTML.
        return None
    impostor = describe_impostor(path)
    if not impostor:
        return None
    fault, _, _advice_for_a_local_file = impostor.partition(";")
    return fault


def _cached_fault(path: Path) -> str | None:
    """Returns what is wrong with a file in the hub's cache, or None if nothing is."""
    # Such a file is a link to a blob, whose name is its ETag.
    etag = path.readlink().name if path.is_symlink() else ""
    return _fault(path, etag, path.name)


def _discarded(fault: str) -> UnityError:
    return UnityError(f"what arrived is damaged, and was not kept: {fault}; run the command again")


def _asset_path(url: str) -> Path:
    digest = hashlib.sha256(url.encode()).hexdigest()[:16]
    name = Path(urlsplit(url).path).name or "download"
    return Path(constants.HF_ASSETS_CACHE, "unity-ggml", digest, name)


def _is_absent(url: str, error: Exception) -> bool:
    """Returns whether the file does not exist, as opposed to the request having failed."""
    if status_of(error) == _NOT_FOUND:  # A mirror may not say what it did not find.
        not_the_file = errors.RepositoryNotFoundError, errors.RevisionNotFoundError
        return not any(isinstance(cause, not_the_file) for cause in causes(error))
    if not isinstance(error, errors.LocalEntryNotFoundError):
        return False
    return constants.HF_HUB_OFFLINE or _look_up(url) is hub._CACHED_NO_EXIST


def _reason(url: str, error: Exception) -> str:
    if isinstance(error, UnityError):
        return str(error)
    if refusal := explain_refusal(error, on_hub=bool(_HUB_URL.fullmatch(url))):
        return refusal
    if status := status_of(error):
        return f"the server answered HTTP {status}"
    if constants.HF_HUB_OFFLINE:
        return "it is not in the cache, and HF_HUB_OFFLINE is set"
    *_, first_cause = causes(error)
    reason = str(first_cause).partition("\n")[0] or type(first_cause).__name__
    return f"{reason}; run the command again to resume"
