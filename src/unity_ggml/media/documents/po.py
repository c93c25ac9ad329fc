"""gettext catalogs (PO and POT). Each empty `msgstr` is filled in."""

from __future__ import annotations

from dataclasses import dataclass

from unity_ggml.base.errors import errors_about
from unity_ggml.media.documents.languages import are_different
from unity_ggml.media.documents.passages import Edit, Task, edited
from unity_ggml.media.documents.po_entries import Entry, read_entries, write_field
from unity_ggml.media.documents.po_header import Header
from unity_ggml.media.documents.po_merge import merged, revived
from unity_ggml.media.documents.po_messages import Message


@dataclass(frozen=True)
class _Gap:
    """An entry that lacks a translation."""

    entry: Entry
    line: int
    """Its line in the source, which for a merged catalog is the template."""
    messages: dict[str, Message]
    """What each empty `msgstr` is to be a translation of."""
    doubt: str | None = None
    """Why it needs review, however well those are translated."""


def translate(text: str, task: Task) -> list[Edit]:
    """Returns the edits that fill in a catalog's empty translations, and its header.

    If the output is a catalog already, the result is that one, with this one's messages added.
    """
    entries = read_entries(text)
    header = Header(entries)
    if header.has_translations and are_different(header.language, task.tgt_lang):
        raise header.refusal(task)
    lines = {entry.key: entry.line for entry in entries if not entry.is_obsolete}
    if not task.existing or task.existing.isspace():
        return sorted(_fill(text, entries, lines, task), key=lambda edit: edit.start)
    catalog = _with_existing(text, entries, task.existing, task)
    return [Edit(0, len(text), edited(catalog, _fill(catalog, read_entries(catalog), lines, task)))]


def add_to(existing: str, translated: str) -> str:
    """Returns a catalog with what it lacks taken from a translated one. Nothing is translated."""
    entries = read_entries(translated)
    task = Task(list, tgt_lang=Header(entries).language)
    return _with_existing(translated, entries, existing, task)


def _with_existing(text: str, entries: list[Entry], existing: str, task: Task) -> str:
    """Returns the existing catalog with the messages of `text`, and a header that suits them."""
    with errors_about("the catalog that the output would replace"):
        known = read_entries(existing)
        header = Header(known)
        is_copy = not header.has_translations and header.language == Header(entries).language
        if are_different(header.language, task.tgt_lang) and not is_copy:
            raise header.refusal(task)
        catalog = revived(existing, known, entries)
        catalog = merged(catalog, read_entries(catalog), text, entries, task)
        if catalog == existing and all(map(_is_complete, known)):
            return existing
        return edited(catalog, Header(read_entries(catalog)).complete(task))


def _is_complete(entry: Entry) -> bool:
    is_wanted = entry.source("msgid") and not entry.is_obsolete
    return not is_wanted or all(each.source for each in entry.translations.values())


def _fill(
    text: str, entries: list[Entry], lines: dict[tuple[str | None, str], int], task: Task
) -> list[Edit]:
    """Returns the edits for the header, and for the entries that have a line in the source."""
    unfilled = [entry for entry in entries if entry.key in lines and not _is_complete(entry)]
    header = Header(entries)
    if not unfilled and not header.is_wrong_for(text, task):
        return []
    edits = header.complete(task)
    gaps = [_gap(entry, lines[entry.key], header) for entry in unfilled]
    messages = [message for gap in gaps for message in gap.messages.values()]
    task.translate([passage for message in messages for passage in message.prose.passages])
    again = [message for message in messages if message.drop_lost_number()]
    task.translate([passage for message in again for passage in message.prose.passages])
    for gap in gaps:
        edits += _fill_gap(gap, task)
    return edits


def _gap(entry: Entry, line: int, header: Header) -> _Gap:
    singular, plural = entry.fields["msgid"].source, entry.source("msgid_plural")
    if plural is None:
        return _Gap(entry, line, {"msgstr": Message(singular, entry, line)})
    forms = {
        f"msgstr[{form}]": Message(plural, entry, line, header.examples.get(form))
        for form in range(header.plural_count)
    }
    plural_forms = len(forms)
    # "One file" cannot stand for 21 files.
    one = Message(singular, entry, line, number=1)
    shows_number = one.placeholders() == forms["msgstr[0]"].placeholders()
    if len(forms) > 1 and (shows_number or not header.singular_has_other_numbers):
        forms[f"msgstr[{header.singular_form}]"] = one
        plural_forms -= 1
    doubt = None
    if header.is_plural_guessed:
        doubt = "the language's plural forms are unknown, and English's were used"
    elif plural_forms > 1:
        doubt = "several of its forms come from the source's one plural"
    messages = {name: message for name, message in forms.items() if not entry.source(name)}
    return _Gap(entry, line, messages, doubt if messages else None)


def _fill_gap(gap: _Gap, task: Task) -> list[Edit]:
    """Returns the edits that fill in an entry's empty translations, and mark it if in doubt."""
    entry, fields = gap.entry, gap.entry.translations
    written = {name: write_field(name, each.translation()) for name, each in gap.messages.items()}
    if entry.has_translation:
        edits = [Edit(fields[n].start, fields[n].end, written[n]) for n in written if n in fields]
        missing = "".join(f"\n{written[name]}" for name in written if name not in fields)
        edits.append(Edit(entry.end, entry.end, missing))
    else:
        edits = [Edit(next(iter(fields.values())).start, entry.end, "\n".join(written.values()))]
    doubts = [*(message.doubt() for message in gap.messages.values()), gap.doubt]
    if doubt := next(filter(None, doubts), None):
        task.warn(gap.line, f"marked fuzzy, as {doubt}")
        edits += entry.mark_fuzzy()
    return edits
