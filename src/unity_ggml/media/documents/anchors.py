"""Keeps links to Markdown's headings alive.

A site makes a heading's anchor from its words, and each site in its own way. So a translated
heading gets its old anchor written into it, in the spelling that the links have.
"""

from __future__ import annotations

import html
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

_LINK_START = r"""(?:\]\(|\]:|href=)[ \t]?["'<]?"""
# The page and the fragment of a link that stays on its site.
_LINK = re.compile(_LINK_START + r"""([^\s#:()"'<>]{0,300})#([^\s()"'<>]{1,300})""")
_OWN_ID = re.compile(r"""(?:\s(?:id|name)=["']?|\{:? ?#)([^\s"'<>{}]+)""")
_REPEAT = re.compile(r"(.+)[-_](\d{1,4})")


def linked_anchors(text: str) -> set[str]:
    """Returns the anchors that the links of a Markdown file lead to, in it or in another file."""
    return {unquote(fragment) for _, fragment in _LINK.findall(text)}


def anchors_linked_between(files: Iterable[tuple[Path, str]]) -> dict[Path, list[str]]:
    """Returns for each Markdown file, given with its text, the anchors that the others link to.

    Sites move pages and change their suffixes, so a page is known by its name alone.
    """
    paths = []
    anchors_in: dict[str, set[str]] = {}
    for path, text in files:
        paths.append(path)
        for page, fragment in _LINK.findall(text):
            if page:
                name = _page_name(path.parent / unquote(page))
                anchors_in.setdefault(name, set()).add(unquote(fragment))
    return {path: sorted(anchors_in.get(_page_name(path), ())) for path in paths}


def _page_name(path: Path) -> str:
    path = Path(os.path.normpath(path.absolute()))
    is_front_page = path.stem.lower() in ("index", "_index", "readme")
    return (path.parent if is_front_page else path).stem.lower()


def slug(heading: str) -> str:
    """Returns the anchor that GitHub makes of a heading."""
    return re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")


def _letters(text: str) -> str:
    """Returns what all sites' anchors for one heading have in common."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def anchors_of(headings: list[str], linked: set[str], text: str) -> list[str]:
    """Returns for each heading of `text` the tags of the linked anchors that are made from it."""
    exact: dict[str, int] = {}
    alike: dict[str, list[int]] = {}
    seen: Counter[str] = Counter()
    for index, heading in enumerate(headings):
        name = slug(heading)
        if (anchor := f"{name}-{seen[name]}" if seen[name] else name) in linked:
            exact.setdefault(anchor, index)
        seen[name] += 1
        letters = _letters(heading)
        # Pandoc leaves out a heading's number.
        for key in {letters, letters.lstrip("0123456789")} - {""}:
            alike.setdefault(key, []).append(index)
    tags = [""] * len(headings)
    for anchor in sorted(linked - set(_OWN_ID.findall(text))):
        found = [exact[anchor]] if anchor in exact else alike.get(_letters(anchor), [])
        if not found and (repeat := _REPEAT.fullmatch(anchor)):
            found = alike.get(_letters(repeat[1]), [])[int(repeat[2]) :]
        if found:
            tags[found[0]] += f'<a id="{html.escape(anchor)}"></a>'
    return tags
