"""The static page of a release, which runs its model in a visitor's browser."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_ggml.formats import Model, UnityError
from unity_ggml.locating.choice import Entry

_PACKAGE = Path(__file__).parents[2]
MODULE_FOLDER = _PACKAGE / "web"
_SERVERS_PAGE = [_PACKAGE / "serve/static" / name for name in ("index.html", "page.css", "page.js")]
_BUILDS = [
    f"unity-{instructions}{threads}.{suffix}"
    for instructions in ("simd", "relaxed")
    for threads in ("", "-threads")
    for suffix in ("js", "wasm")
]


def page_sources() -> list[Path]:
    """Returns the files to copy. Raises if this installation has no WebAssembly."""
    builds = [MODULE_FOLDER / name for name in _BUILDS]
    if not all(path.is_file() for path in builds):
        raise UnityError(
            "--web needs the runtime's WebAssembly, which this installation lacks; in a clone of"
            " unity-ggml run `make web`, and then install from that clone"
        )
    scripts = (path for path in MODULE_FOLDER.glob("*.js") if not path.name.startswith("unity-"))
    return [*_SERVERS_PAGE, *scripts, *builds]


def check_suits_page(model: Model) -> None:
    has_encoder = "text_encoder" in model.layers or "speech_encoder" in model.layers
    if not (has_encoder and "text_decoder" in model.layers and model.protocol.languages):
        raise UnityError(
            "--web makes a page that translates or transcribes, so it needs a model with an"
            " encoder, a decoder and named languages"
        )


def is_for_browsers(variant: Entry) -> bool:
    """A browser opens a model from one buffer, and so cannot open one that is split."""
    return len(variant["files"]) == 1


def page_section(manifest: Mapping[str, Any]) -> list[str]:
    """Returns the card's paragraphs on the page, if the release has one."""
    if "page" not in manifest:
        return []
    return [
        "## In a browser",
        "Put this folder on any static host, and open `index.html`. The model runs in the visitor's"
        " browser, and their text and recordings are sent nowhere. To try it, run"
        " `python -m http.server --bind 127.0.0.1` in the folder. Add `?type=TYPE` to the address"
        " for another of the files.",
    ]
