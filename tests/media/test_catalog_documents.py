import io

import polib
import pytest
from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from tests.helpers.translators import MARKUP, sent, translated
from unity_ggml import Translation

HEADER = """\
msgid ""
msgstr ""
"Language: fr\\n"
"Content-Type: text/plain; charset=UTF-8\\n"
"Plural-Forms: nplurals=2; plural=(n > 1);\\n"

"""


def entry(msgid, comments=""):
    return f'{HEADER}{comments}msgid "{msgid}"\nmsgstr ""\n'


def test_only_empty_translations_change():
    layout = HEADER + (
        '# A note\n#. For translators\n#: a.c:1\n#, c-format\nmsgctxt "menu"\n'
        'msgid ""\n"Open "\n"%s"\nmsgstr "@1"\n\n'
        'msgid "Bird"\nmsgstr   "Oiseau"\n\n'
        '#~ msgid "Old"\n#~ msgstr ""\n\n'
        'msgid "\\nUsage:\\tsing  \\033[0m\\n"\nmsgstr "@2"\n'
    )
    result = translated(layout.replace("@1", "").replace("@2", ""), ".po")
    usage = '"\n"\\n"\n"USAGE:\\tSING  \\033[0m\\n'
    assert result.text == layout.replace("@1", "OPEN %s").replace("@2", usage)


def test_a_tag_with_a_placeholder_inside_stays_whole():
    source = entry('Click <a href=\\"%(url)s\\">here</a> <img src=\\"%s\\"> <b>now</b>.')
    assert sent(source, ".po") == ["Click <g1>here</g1> <m2/> <b>now</b>."]
    found = polib.pofile(translated(source.replace("<b>now</b>", "now"), ".po").text)[0]
    assert found.msgstr == 'CLICK <a href="%(url)s">HERE</a> <img src="%s"> NOW.'
    assert not found.fuzzy


def test_an_icu_choice_is_copied_and_marked_fuzzy():
    found = polib.pofile(translated(entry("{n, plural, one {A cat} other {Cats}}"), ".po").text)[0]
    assert (found.msgstr, found.fuzzy) == (found.msgid, True)


def test_a_wrapped_sentence_is_sent_whole():
    source = entry('Three \\"blue\\"\\nbirds of %(name)s.\\nThey sing 5% of the time.\\n')
    assert sent(source, ".po") == ['Three "blue" birds of <x1/>.', "They sing 5% of the time."]


@pytest.mark.parametrize(
    ("language", "code", "forms"),
    [
        ("deu", "de", ["ONE BIRD", "%(n)d BIRDS"]),
        ("rus_Cyrl", "ru", ["%(n)d BIRDS"] * 3),
        ("cmn", "zh", ["%(n)d BIRDS"]),
        ("arb", "ar", ["%(n)d BIRDS", "ONE BIRD", *["%(n)d BIRDS"] * 4]),
    ],
)
def test_a_template_gets_the_targets_plural_forms(language, code, forms):
    template, file = Catalog(), io.BytesIO()
    template.add(("One bird", "%(n)d birds"))
    write_po(file, template)
    result = translated(file.getvalue().decode(), ".pot", tgt_lang=language)
    catalog = read_po(io.StringIO(result.text), abort_invalid=True)
    assert (str(catalog.locale), catalog.num_plurals) == (code, len(forms))
    assert list(polib.pofile(result.text)[0].msgstr_plural.values()) == forms


def test_a_catalog_without_a_header_gets_one():
    catalog = polib.pofile(translated('msgid "Bird"\nmsgstr ""', ".po", tgt_lang="deu").text)
    assert catalog.metadata == {"Content-Type": "text/plain; charset=UTF-8", "Language": "de"}
    assert catalog[0].msgstr == "BIRD"


def guessed(text):
    translation = Translation(text)
    translation.restored, translation.warnings = ["<x1/>"], []
    return translation


@pytest.mark.parametrize("comments", ["", "#, c-format\n", '#| msgid "Old"\n'])
@pytest.mark.parametrize(
    ("answer", "is_fuzzy"),
    [
        ("<x1/> de <x2/>", False),
        ("<x2/> de <x1/>", True),
        ("<x1/> de", True),
        ("<x1/> de <x2/> {name}", True),
        (guessed("<x1/> de <x2/>"), True),
    ],
)
def test_placeholders_that_do_not_survive_make_an_entry_fuzzy(comments, answer, is_fuzzy):
    result = translated(entry("%s of %s", comments), ".po", lambda _: answer)
    [message] = polib.pofile(result.text)
    assert message.fuzzy == is_fuzzy == bool(result.warnings)
    assert message.msgstr.count("%s") == 2
    assert ("c-format" in message.flags) == ("c-format" in comments)


def test_named_placeholders_may_move():
    result = translated(entry("{a} of %(b)s"), ".po", lambda _: "<x2/> no <x1/>")
    [message] = polib.pofile(result.text)
    assert (message.msgstr, message.fuzzy) == ("%(b)s no {a}", False)


@pytest.mark.parametrize(
    ("comments", "expected"),
    [
        ("", MARKUP),
        ("#, c-format\n", MARKUP.replace("%", "%%")),
        ("#, python-brace-format\n", MARKUP.replace("{f}", "{{f}}")),
    ],
)
def test_translations_are_escaped(comments, expected):
    result = translated(entry("Birds", comments), ".po", lambda _: MARKUP)
    assert polib.pofile(result.text)[0].msgstr == expected


def test_another_language_in_the_header_is_reported():
    result = translated(entry("Birds"), ".po", tgt_lang="deu")
    assert result.text.startswith(HEADER)
    assert result.warnings == ["line 1: the header says `Language: fr`, which is not the target"]
