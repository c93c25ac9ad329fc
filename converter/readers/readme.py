"""The metadata at the top of a model's `README.md`."""

from __future__ import annotations

import logging
from pathlib import Path

import yaml

log = logging.getLogger(__name__)


def read_front_matter(readme: Path) -> dict[str, str]:
    """Returns each field as text. A list's items are joined with commas."""
    text = readme.read_text(encoding="utf-8-sig", errors="replace")
    front_matter = text.split("\n---")[0] if text.startswith("---") else ""
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)  # It reads every value as text.
    except (yaml.YAMLError, RecursionError):
        log.warning("%s: its front matter is not valid YAML, so its licence is not read", readme)
        return {}

    def joined(value: object) -> str:
        items = value if isinstance(value, list) else [value]
        return ", ".join(dict.fromkeys(item for item in items if isinstance(item, str)))

    return {key: joined(value) for key, value in fields.items()} if isinstance(fields, dict) else {}
