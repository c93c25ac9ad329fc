"""A config's `task_specific_params`: the prefix and the search that each of T5's tasks takes."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from typing import Any

from unity_ggml.formats import UnityError
from unity_ggml.formats.vocabulary import TaskPrefix

log = logging.getLogger(__name__)

Settings = Mapping[str, Any]

_TRANSLATION = re.compile(r"translation_([a-z]{2,3})_to_([a-z]{2,3})")


def _tasks(config: Settings) -> dict[str, Settings]:
    tasks = config.get("task_specific_params") or {}
    if not isinstance(tasks, dict) or not all(isinstance(each, dict) for each in tasks.values()):
        raise UnityError("task_specific_params must have keys and values for each task")
    return tasks


def shared_search_settings(config: Settings) -> dict[str, Any]:
    """Returns the search settings on which all the translating tasks agree."""
    tasks = [task for name, task in _tasks(config).items() if _TRANSLATION.fullmatch(name)]
    if not tasks:
        return {}
    return {
        key: value
        for key, value in tasks[0].items()
        if key != "prefix" and all(task.get(key) == value for task in tasks)
    }


def read_task_prefixes(config: Settings, where: str) -> list[TaskPrefix]:
    """Returns the translating tasks' prefixes, and warns of what the runtime will not follow."""
    shared = shared_search_settings(config)
    prefixes, unfollowed = [], []
    for name, task in _tasks(config).items():
        languages, text = _TRANSLATION.fullmatch(name), task.get("prefix")
        # The runtime tokenizes a prefix apart from the text, so a space must separate the two.
        if languages and isinstance(text, str) and text.endswith(" ") and text.isprintable():
            prefixes.append(TaskPrefix(languages[1], languages[2], text.rstrip()))
            unfollowed += [f"{name}'s {key}" for key in task if key not in ("prefix", *shared)]
        else:
            unfollowed.append(name)
    if unfollowed:
        log.warning(
            "%s: these presets of its config are not stored: %s."
            " To use one, write its prefix in your text, and give its settings as options",
            where,
            ", ".join(unfollowed),
        )
    return prefixes
