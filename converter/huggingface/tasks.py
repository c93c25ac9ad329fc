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
    """Those on which all the translating tasks agree."""
    tasks = [task for name, task in _tasks(config).items() if _TRANSLATION.fullmatch(name)]
    return {
        key: value
        for key, value in (tasks[0] if tasks else {}).items()
        if key != "prefix" and all(task.get(key) == value for task in tasks)
    }


def read_task_prefixes(config: Settings, where: str) -> list[TaskPrefix]:
    """Also reports what the runtime will not follow of each task."""
    shared, prefixes, unfollowed = shared_search_settings(config), [], []
    for name, task in _tasks(config).items():
        languages, text = _TRANSLATION.fullmatch(name), task.get("prefix")
        # The runtime cuts a prefix into tokens on its own, which takes a space after it.
        if languages and isinstance(text, str) and text.endswith(" ") and text.isprintable():
            prefixes.append(TaskPrefix(languages[1], languages[2], text.rstrip()))
            unfollowed += [f"{name}'s {key}" for key in task if key not in ("prefix", *shared)]
        else:
            unfollowed.append(name)
    if unfollowed:
        log.warning(
            "%s: of its task_specific_params, the runtime does not follow %s;"
            " give such a prefix in the text, and such a setting as an option",
            where,
            ", ".join(unfollowed),
        )
    return prefixes
