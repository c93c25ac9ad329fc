"""Adds a template's messages to a catalog that people may have worked on."""

from __future__ import annotations

import re

from unity_ggml.media.documents.passages import Edit, Task, edited
from unity_ggml.media.documents.po_entries import Entry, write_field

_OBSOLETE_MARK = re.compile(r"^#~ ?(\|?)", re.MULTILINE)


def revived(text: str, entries: list[Entry], template: list[Entry]) -> str:
    """Returns the catalog with those of its obsolete entries in use that the template has again."""
    missing = {entry.key for entry in template if not entry.is_obsolete}
    missing -= {entry.key for entry in entries if not entry.is_obsolete}
    edits = []
    for entry in entries:
        if entry.is_obsolete and entry.key in missing:
            missing.remove(entry.key)
            source = text[entry.start : entry.end]
            live = _OBSOLETE_MARK.sub(lambda match: "#|" if match[1] else "", source)
            edits.append(Edit(entry.start, entry.end, live))
    return edited(text, edits)


def merged(
    text: str, entries: list[Entry], template_text: str, template: list[Entry], task: Task
) -> str:
    """Returns the catalog with the messages that it lacks, and with all that it had."""
    known = {entry.key: entry for entry in entries if not entry.is_obsolete}
    edits, added = [], []
    for new in template:
        if new.is_obsolete or new.is_header:
            continue
        source = template_text[new.start : new.end].strip()
        old = known.get(new.key)
        if old is None:
            added.append(source)
        elif old.source("msgid_plural") != new.source("msgid_plural"):
            edits += _with_new_plural(old, new, task)
        elif new.has_translation:
            edits += _with_translations(old, new, task)
    if added and known:
        # Obsolete entries stay at the end.
        end = max(entry.end for entry in known.values())
        edits.append(Edit(end, end, "".join(f"\n\n{source}" for source in added)))
    elif added:
        edits.append(Edit(0, 0, "".join(f"{source}\n\n" for source in added)))
    return edited(text, edits)


def _with_translations(old: Entry, new: Entry, task: Task) -> list[Edit]:
    """Returns the edits that fill the gaps of an entry from one that has translations."""
    given = {name: each.source for name, each in new.translations.items() if each.source}
    if any(old.source(name) not in (None, "", source) for name, source in given.items()):
        task.warn(new.line, "the output already had another translation of this, which was kept")
    gaps = {name: source for name, source in given.items() if not old.source(name)}
    if not gaps:
        return []
    fields = {name: each.source for name, each in old.fields.items()} | gaps
    return (old.mark_fuzzy() if "fuzzy" in new.flags else []) + _with_fields(old, fields)


def _with_fields(entry: Entry, fields: dict[str, str]) -> list[Edit]:
    written = "\n".join(write_field(name, source) for name, source in fields.items())
    return [Edit(next(iter(entry.fields.values())).start, entry.end, written)]


def _with_new_plural(old: Entry, new: Entry, task: Task) -> list[Edit]:
    """Returns the edits for a message that has gained, lost or changed its plural."""
    fields = {n: each.source for n, each in new.fields.items() if n not in new.translations}
    first, *others = (each.source for each in old.translations.values())
    edits = []
    if "msgid_plural" in fields:
        forms = [first, *(others or [""])]
        fields |= {f"msgstr[{form}]": source for form, source in enumerate(forms)}
    else:
        fields["msgstr"] = first
        position = old.start + len(old.comments) - len(old.comments.lstrip())
        notes = "".join(f'# Former plural: "{source}"\n' for source in others if source)
        edits.append(Edit(position, position, notes))
    if old.has_translation:
        task.warn(new.line, "marked fuzzy, as its plural has changed since it was translated")
        edits += old.mark_fuzzy()
    return edits + _with_fields(old, fields)
