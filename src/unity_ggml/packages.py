"""What differs between the two packages that hold this code: unity-ggml and unity-ggml-lite."""

from __future__ import annotations

import shlex
from importlib.util import find_spec

from unity_ggml.base.errors import UnityError

# What pip installs to get a module, where that is not the module's own name.
_PACKAGE_OF_MODULE = {
    "prometheus_client": "prometheus-client",
    "python_multipart": "python-multipart",
}


def require(purpose: str, *modules: str) -> None:
    """Raises a `UnityError` that says how to install the modules, if any is absent.

    It imports nothing, so call it before the work that needs them starts.
    """
    absent = [_PACKAGE_OF_MODULE.get(name, name) for name in modules if find_spec(name) is None]
    if absent:
        what = "a package that is" if len(absent) == 1 else "packages that are"
        raise UnityError(
            f"{purpose} needs {what} not installed; run: pip install {shlex.join(absent)}"
        )


def installed_version() -> str:
    """Returns the version of whichever package is installed."""
    from importlib import metadata  # Slow to import.

    try:
        return metadata.version("unity-ggml")
    except metadata.PackageNotFoundError:
        return metadata.version("unity-ggml-lite")
