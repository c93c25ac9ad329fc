"""Says who refused a request, and what would help.

The HTTP client, and so its errors, vary with the version of `huggingface_hub`. Errors are therefore
told apart by their responses and their names.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_LOG_IN = "set HF_TOKEN or run `hf auth login`"
_CHECK_PROXY = "check HTTPS_PROXY, or try another network"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields `error`, and then each error that led to it."""
    while error:
        yield error
        error = error.__cause__


def status_of(error: BaseException) -> int | None:
    """Returns the HTTP status behind `error`, or None if no server answered."""
    response = _response(error)
    return None if response is None else int(response.status_code)


def explain_refusal(error: BaseException, *, on_hub: bool, writing: bool = False) -> str | None:
    """Returns the cause and the remedy, or None if the request failed for another reason."""
    for cause in causes(error):
        if type(cause).__name__ == "ProxyError":
            return f"the proxy refused the connection ({cause}); {_CHECK_PROXY}"
    response = _response(error)
    if response is None:
        return None
    status = response.status_code
    if status == 407:
        return "the proxy wants a user name and a password (HTTP 407); put them in HTTPS_PROXY"
    if on_hub and (status == 401 or _is_from_hub(response)):
        advice = _hub_advice(response, writing)
        return f"the hub refused (HTTP {status}); {advice}" if advice else None
    if status not in (401, 403):
        return None
    if on_hub:
        return f"a proxy or a firewall refused the way to the hub (HTTP 403); {_CHECK_PROXY}"
    return (
        f"the server, or a proxy on the way, refused (HTTP {status});"
        " check the address in a browser, or try another network"
    )


def _response(error: BaseException) -> Any:
    responses = (getattr(cause, "response", None) for cause in causes(error))
    return next((response for response in responses if response is not None), None)


def _is_from_hub(response: Any) -> bool:
    """Returns whether the hub itself refused, and not a proxy."""
    # The hub gives its reason in a header or as JSON, whereas a proxy sends a page.
    headers = response.headers
    has_reason = "X-Error-Code" in headers or "X-Error-Message" in headers
    return has_reason or "json" in headers.get("Content-Type", "")


def _hub_advice(response: Any, writing: bool) -> str | None:
    status, code = response.status_code, response.headers.get("X-Error-Code")
    if writing:
        return "set HF_TOKEN to a token that may write there" if status in (401, 403) else None
    if code == "GatedRepo":
        return f"the model is gated, so accept its terms on its page, and {_LOG_IN}"
    if code == "RevisionNotFound":
        return "the repository has no such branch, tag or commit, so check --revision"
    if "Invalid credentials" in response.headers.get("X-Error-Message", ""):
        return f"your token is wrong or has expired, so {_LOG_IN} with a new one"
    if code == "RepoNotFound" or status == 401:
        return (
            "the repository does not exist, or is private."
            f" Check its name, and if it is private, {_LOG_IN}"
        )
    if status == 403:
        return f"your token may not read this repository, so {_LOG_IN} with one that may"
    return None
