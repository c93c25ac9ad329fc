"""The header of a gettext catalog: its language, character set and plural forms."""

from __future__ import annotations

import gettext
import re
from collections.abc import Callable

import polib
from babel import Locale, UnknownLocaleError
from babel.messages.plurals import PLURALS, get_plural

from unity_ggml.base.errors import UnityError
from unity_ggml.media.documents.languages import are_different, language_tag, short_code
from unity_ggml.media.documents.passages import Edit, Task
from unity_ggml.media.documents.po_entries import Entry, write_field

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9]\d?)\s*;\s*plural\s*=\s*([^;]+)")
_ENGLISH_PLURAL = 2, "(n != 1)"
# Enough numbers to meet every form, as rules look at the last two digits.
_NUMBERS = range(200)


def _plural_rule(language: str | None) -> tuple[int, str] | None:
    """Returns how many plural forms a language has, and the expression that chooses one."""
    if language not in PLURALS:
        return None
    try:
        plural = get_plural(language)
    except UnknownLocaleError:
        return None
    form_of = gettext.c2py(plural.plural_expr)
    # Newer rules give French and its kin a form for "a million of", which gettext does without.
    if plural.num_plurals == 3 and set(map(form_of, _NUMBERS)) == {0, 2}:
        return (2, "(n > 1)") if form_of(0) == form_of(1) else _ENGLISH_PLURAL
    return plural.num_plurals, plural.plural_expr


class Header:
    """A catalog's header, and the changes that its new translations need."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entry = next((e for e in entries if e.is_header and not e.is_obsolete), None)
        self._field = next(iter(self._entry.translations.values())) if self._entry else None
        self._source = self._text = polib.unescape(self._field.source) if self._field else ""
        self._has_plurals = any("msgid_plural" in e.fields for e in entries if not e.is_obsolete)
        self.has_translations = any(entry.has_translation for entry in entries)
        self.line = self._entry.line if self._entry else 1
        self.language = self._language()
        self.plural_count = 2
        self.singular_form = 0
        self.singular_has_other_numbers = False
        self.is_plural_guessed = False
        self.examples: dict[int, int] = {}
        """A number that takes each form: a large one, as small ones get spelled out."""

    def refusal(self, task: Task) -> UnityError:
        return UnityError(
            f"line {self.line}: this catalog is in `{self.language}`, and the target is"
            f" `{language_tag(task.tgt_lang)}`; translate its template into a new file, or correct"
            " `Language` if that is wrong"
        )

    def is_wrong_for(self, text: str, task: Task) -> bool:
        """Returns whether the header must change even if no translation is added to `text`."""
        is_readable = text.isascii() and "utf-16" not in self._get("Content-Type").lower()
        return are_different(self.language, task.tgt_lang) or not (is_readable or self._is_utf8())

    def _is_utf8(self) -> bool:
        return bool(re.search(r"charset=utf-8", self._get("Content-Type"), re.IGNORECASE))

    def complete(self, task: Task) -> list[Edit]:
        """Returns the edit that gives the header the target's language and plural forms."""
        if not self._is_utf8():
            self._set("Content-Type", "text/plain; charset=UTF-8")
        target = language_tag(task.tgt_lang)
        is_new = target is not None and (not self.language or are_different(self.language, target))
        if target and (is_new or not self._get("Language")):
            self._set("Language", target.replace("-", "_"))
        # A template often comes with the plural forms of its source.
        self._complete_plural_forms(task, replace=is_new and not self.has_translations)
        if self._text == self._source:
            return []
        written = write_field("msgstr", polib.escape(self._text))
        if self._field is None:
            return [Edit(0, 0, f'msgid ""\n{written}\n\n')]
        return [Edit(self._field.start, self._field.end, written)]

    def _complete_plural_forms(self, task: Task, replace: bool) -> None:
        forms = _PLURAL_FORMS.search(self._get("Plural-Forms"))
        # Python's gettext cannot load a catalog that still has a template's `plural=EXPRESSION`.
        is_wanted = self._get("Plural-Forms") or (replace and self.language)
        if not is_wanted and not self._has_plurals:
            return
        rule = _plural_rule(short_code(task.tgt_lang) or short_code(self.language))
        if forms and not replace:
            self.plural_count, expression = int(forms[1]), forms[2]
        else:
            self.plural_count, expression = rule or _ENGLISH_PLURAL
            self._set("Plural-Forms", f"nplurals={self.plural_count}; plural={expression};")
        # An earlier run may have written the guess.
        self.is_plural_guessed = not rule and (self.plural_count, expression) == _ENGLISH_PLURAL
        if not self._has_plurals:
            return
        try:
            form_of: Callable[[int], int] = gettext.c2py(expression.strip())
            self.singular_form = form_of(1)
            self.examples = {form_of(number): number for number in range(99)}
            # In Russian 21 takes the form of 1, and in French 0 does.
            others = (form_of(number) for number in _NUMBERS if number != 1)
            self.singular_has_other_numbers = self.singular_form in others
        except (ValueError, ArithmeticError):
            raise UnityError(f"line {self.line}: cannot read `plural={expression}`") from None

    def _language(self) -> str | None:
        """Returns the code of the catalog's language. Older catalogs have only its English name."""
        language = self._get("Language")
        if short_code(language):
            return language
        code_of = {name.lower(): code for code, name in Locale("en").languages.items()}
        names = language, self._get("X-Poedit-Language"), self._get("Language-Team")
        codes = (code_of.get(re.split("[<(]", name)[0].strip().lower()) for name in names)
        return next(filter(None, codes), None)

    def _get(self, name: str) -> str:
        match = re.search(f"^{name}:(.*)", self._text, re.MULTILINE | re.IGNORECASE)
        return match[1].strip() if match else ""

    def _set(self, name: str, value: str) -> None:
        line = f"{name}: {value}"
        self._text, count = re.subn(f"(?im)^{name}:.*", lambda _: line, self._text)
        if not count:
            self._text = f"{self._text.rstrip()}\n{line}\n".lstrip()
