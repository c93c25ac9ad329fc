"""The header of a gettext catalog: its language, character set and plural forms."""

from __future__ import annotations

import gettext
import re

import polib
from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from unity_ggml.formats import UnityError
from unity_ggml.media.documents.languages import are_different, short_code
from unity_ggml.media.documents.passages import Job

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9]\d?)\s*;\s*plural\s*=\s*([^;]+)")


class Header:
    """A catalog's header. `text` is its `msgstr`, completed with what the translations need."""

    def __init__(self, source: str, line: int, has_plurals: bool, job: Job) -> None:
        self.text = polib.unescape(source)
        if not re.search(r"charset=utf-8", self._get("Content-Type"), re.IGNORECASE):
            self._set("Content-Type", "text/plain; charset=UTF-8")
        language = self._get("Language")
        if are_different(language, job.tgt_lang):
            job.warn(line, f"the header says `Language: {language}`, which is not the target")
        elif not language:
            language = short_code(job.tgt_lang) or ""
            if language:
                self._set("Language", language)

        forms = _PLURAL_FORMS.search(self._get("Plural-Forms"))
        self.plural_count, expression = (int(forms[1]), forms[2]) if forms else (2, "(n != 1)")
        if has_plurals and not forms:
            try:
                plural = get_plural(short_code(language) or "unknown")
                self.plural_count, expression = plural.num_plurals, plural.plural_expr
            except (UnknownLocaleError, ValueError):
                job.warn(line, "the language's plural forms are unknown, so English's were used")
            self._set("Plural-Forms", f"nplurals={self.plural_count}; plural={expression};")
        self.singular_form = 0
        self.singular_has_other_numbers = False
        if has_plurals:
            try:
                form_of = gettext.c2py(expression.strip())
                self.singular_form = form_of(1)
                # As in Russian, where 21 takes the form of 1.
                self.singular_has_other_numbers = self.singular_form in map(form_of, range(2, 200))
            except (ValueError, ArithmeticError):
                raise UnityError(f"line {line}: cannot read `plural={expression}`") from None

    def _get(self, name: str) -> str:
        match = re.search(f"^{name}:(.*)", self.text, re.MULTILINE | re.IGNORECASE)
        return match[1].strip() if match else ""

    def _set(self, name: str, value: str) -> None:
        line = f"{name}: {value}"
        self.text, count = re.subn(f"(?im)^{name}:.*", lambda _: line, self.text)
        if not count:
            self.text = f"{self.text.rstrip()}\n{line}\n".lstrip()
