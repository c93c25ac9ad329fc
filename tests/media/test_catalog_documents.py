import gettext
import io

import polib
import pytest
from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from tests.helpers.translators import MARKUP, sent, translated, upper
from unity_ggml import Translation, UnityError
from unity_ggml.media.documents import po
from unity_ggml.media.documents.passages import Task, edited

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


def test_any_warning_makes_an_entry_fuzzy():
    answer = Translation("Die \ufffdnderungen")
    answer.restored, answer.warnings = [], ["a letter is missing"]
    result = translated(entry("The changes"), ".po", lambda _: answer)
    assert polib.pofile(result.text)[0].fuzzy
    assert result.warnings[0] == "line 7: a letter is missing"


PLURAL = 'msgid "%d bird"\nmsgid_plural "%d birds"\nmsgstr[0] ""\nmsgstr[1] ""\n'


@pytest.mark.parametrize("language", ["en", "en_US", "English", ""])
@pytest.mark.parametrize(
    ("target", "code", "forms", "is_fuzzy"),
    [
        ("deu", "de", [1, 0, 1, 1], False),
        ("fra", "fr", [0, 0, 1, 1], False),
        ("spa", "es", [1, 0, 1, 1], False),
        ("zho_Hant", "zh_Hant", [0, 0, 0, 0], False),
        ("pol", "pl", [2, 0, 1, 2], True),
        ("ron", "ro", [1, 0, 1, 2], True),
        ("ace_Latn", "ace", [1, 0, 1, 1], True),
    ],
)
def test_an_untranslated_catalog_gets_the_targets_rules(language, target, code, forms, is_fuzzy):
    header = HEADER.replace(": fr", f": {language}").replace("n > 1", "n != 1")
    result = translated(header + PLURAL, ".po", tgt_lang=target)
    catalog = polib.pofile(result.text)
    form_of = gettext.c2py(catalog.metadata["Plural-Forms"].split("plural=")[1].rstrip(";"))
    assert catalog.metadata["Language"] == code
    assert list(map(form_of, [0, 1, 2, 25])) == forms
    assert len(catalog[0].msgstr_plural) == max(forms) + 1
    assert catalog[0].fuzzy == is_fuzzy == bool(result.warnings)


@pytest.mark.parametrize(
    "field", ["Language: en", "Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;"]
)
def test_a_catalog_without_plurals_gets_the_rules_too(field):
    source = f'msgid ""\nmsgstr "{field}\\n"\n\nmsgid "Bird"\nmsgstr ""\n'
    catalog = polib.pofile(translated(source, ".po", tgt_lang="fra").text)
    assert catalog.metadata["Plural-Forms"] == "nplurals=2; plural=(n > 1);"


def test_one_does_not_stand_for_zero():
    source = HEADER + PLURAL.replace('"%d bird"', '"One bird"')
    [message] = polib.pofile(translated(source, ".po", tgt_lang="fra").text)
    assert (message.msgstr_plural[0], message.fuzzy) == ("%d BIRDS", True)


@pytest.mark.parametrize(
    ("field", "target"),
    [
        ("Language: fr", "deu"),
        ("Language: fr_FR.UTF-8", "deu"),
        ("Language: French", "deu"),
        ("Language-Team: French <fr@example.org>", "deu"),
        ("Language: sr@latin", "srp_Cyrl"),
        ("Language: zh_TW", "zho_Hans"),
    ],
)
@pytest.mark.parametrize("gap", ["", '\nmsgid "Cat"\nmsgstr ""\n'])
def test_a_catalog_in_another_language_is_refused(field, target, gap):
    source = HEADER.replace("Language: fr", field) + 'msgid "Bird"\nmsgstr "Oiseau"\n' + gap
    with pytest.raises(UnityError, match="line 1: this catalog is in"):
        translated(source, ".po", tgt_lang=target)


@pytest.mark.parametrize(
    ("language", "target"),
    [("pt_BR", "por"), ("zh_TW", "cmn_Hant"), ("nb", "no"), ("ko", "kor_Hang")],
)
def test_a_variety_of_the_target_keeps_its_header(language, target):
    source = HEADER.replace(": fr", f": {language}") + 'msgid "A"\nmsgstr "B"\n\nmsgid "c"\nmsgstr '
    assert translated(source + '""', ".po", tgt_lang=target).text == source + '"C"'


@pytest.mark.parametrize(
    ("msgid", "answers", "msgstr"),
    [
        ("&File", {"File": "Datei"}, "&Datei"),
        ("_File", {"File": "Datei"}, "_Datei"),
        ("E&xit", {"Exit": "Beenden"}, "&Beenden"),
        ("E_xit", {"Exit": "Exportieren"}, "E_xportieren"),
        ("Save &As...", {"Save As...": "Datei speichern als..."}, "Datei speichern &als..."),
        ("&Open...", {"Open...": "開く..."}, "開く(&O)..."),
        ("&Open\\tCtrl+O", {"Open": "Öffnen"}, "&Öffnen\tCtrl+O"),
        ("Save && &Quit", {"Save <x1/> Quit": "Sichern <x1/> Ende"}, "&Sichern && Ende"),
        ("Cats & dogs", {"Cats & dogs": "Katzen und Hunde"}, "Katzen und Hunde"),
        ("Our R&D", {"Our R&D": "Unsere R&D"}, "Unsere R&D"),
        ("Set max_size.", {"Set max_size.": "Setze max_size."}, "Setze max_size."),
        (
            "Images (*.png *.jpg);;All files (*)",
            {"Images": "Bilder", "All files": "Alle Dateien"},
            "Bilder (*.png *.jpg);;Alle Dateien (*)",
        ),
        (
            "Images (*.png)|*.png;*.jpg|All|*.*",
            {"Images": "Bilder", "All": "Alle"},
            "Bilder (*.png)|*.png;*.jpg|Alle|*.*",
        ),
        ("*.png|Images", {"Images": "Bilder"}, "*.png|Bilder"),
        ("Delete *.tmp", {"Delete <x1/>": "<x1/> löschen"}, "*.tmp löschen"),
        ("Image;Photo;", {"Image": "Bild", "Photo": "Foto"}, "Bild;Foto;"),
        ("translator-credits", {}, "translator-credits"),
        ("Add a day", {"Add a day": "Tag hinzufügen"}, "Tag hinzufügen"),
    ],
)
def test_what_a_program_reads_in_a_message_survives(msgid, answers, msgstr):
    result = translated(entry(msgid), ".po", answers)
    [message] = polib.pofile(result.text)
    assert (message.msgstr, message.fuzzy, result.warnings) == (msgstr, False, [])
    assert polib.pofile(translated(entry(msgid), ".po", str).text)[0].msgstr == message.msgid


@pytest.mark.parametrize(
    "msgid",
    [
        "MMMM d, yyyy",
        "M/d/yy",
        "h:mm AP",
        "yyyy-MM-dd'T'HH:mm:ss",
        "dddd, MMMM Do YYYY [at] h:mm a",
        "MMM d",
        "F j, Y",
        "g:i a",
        "%B %-d, %Y",
        "%a %e",
        "%m/%d",
    ],
)
def test_a_pattern_for_dates_is_copied_and_marked_fuzzy(msgid):
    result = translated(entry(msgid), ".po", {})
    [message] = polib.pofile(result.text)
    assert (message.msgstr, message.fuzzy) == (msgid, True)
    assert "pattern for a date" in result.warnings[0]


@pytest.mark.parametrize(
    ("msgid", "answer", "msgstr"),
    [
        ("Today at h:mm a", "Heute um <x1/>", "Heute um h:mm a"),
        ("Show hi_dden files", "Zeige hi_dden Dateien", "Zeige hi_dden Dateien"),
        ("Fields with * are required.", "Felder sind Pflicht.", "Felder sind Pflicht."),
    ],
)
def test_what_cannot_be_made_sure_is_fuzzy(msgid, answer, msgstr):
    [message] = polib.pofile(translated(entry(msgid), ".po", lambda _: answer).text)
    assert (message.msgstr, message.fuzzy) == (msgstr, True)


def merge(template, existing, target="fra"):
    task = Task(lambda texts: list(map(upper, texts)), tgt_lang=target, existing=existing)
    return edited(template, po.translate(template, task)), task.warnings


def test_reviewed_translations_are_kept_and_only_gaps_are_filled():
    template = "\n".join(
        f'#: new.c\nmsgid "{name}"\nmsgstr ""\n' for name in ["Bird", "Cat", "Dog", "Fox", "Owl"]
    )
    template += '\nmsgctxt "verb"\nmsgid "Bird"\nmsgstr ""\n\n' + PLURAL
    layout = (
        "# The French team\n"
        + HEADER
        + '# Checked\n#: old.c\n#, no-wrap\nmsgid ""\n"Bi"\n"rd"\nmsgstr "Oiseau"\n\n'
        '#, fuzzy\n#| msgid "Cats"\nmsgid "Cat"\nmsgstr "Chats"\n\n'
        'msgid "Dog"\nmsgstr "{dog}"\n\n'
        'msgid "Gone"\nmsgstr "Parti"\n\n'
        'msgid "%d bird"\nmsgid_plural "%d birds"\nmsgstr[0] "%d oiseau"\nmsgstr[1] "{birds}"\n\n'
        '# Back again\n{mark}msgid "Fox"\n{mark}msgstr "Renard"\n\n'
        '{new}#~ msgid "Old"\n#~ msgstr "Vieux"\n'
    )
    new = '#: new.c\nmsgid "Owl"\nmsgstr "OWL"\n\nmsgctxt "verb"\nmsgid "Bird"\nmsgstr "BIRD"\n\n'
    expected = layout.format(dog="DOG", birds="%d BIRDS", mark="", new=new)
    assert merge(template, layout.format(dog="", birds="", mark="#~ ", new="")) == (expected, [])
    assert merge(template, expected) == (expected, [])


def test_a_message_whose_plural_changed_keeps_its_translation_for_review():
    single = 'msgid "%d bird"\nmsgstr "{}"\n'
    text, warnings = merge(PLURAL, HEADER + single.format("%d oiseau"))
    [message] = polib.pofile(text)
    assert (message.msgstr_plural, message.fuzzy) == ({0: "%d oiseau", 1: "%d BIRDS"}, True)
    assert [line for line, _ in warnings] == [1]
    [message] = polib.pofile(merge(single.format(""), text)[0])
    assert (message.msgstr, message.tcomment) == ("%d oiseau", 'Former plural: "%d BIRDS"')


def test_translations_in_the_source_fill_gaps_but_replace_none():
    layout = HEADER + 'msgid "Bird"\nmsgstr "{}"\n\nmsgid "Cat"\nmsgstr "{}"\n'
    text, warnings = merge(layout.format("Piaf", "Chat"), layout.format("Oiseau", ""))
    assert text == layout.format("Oiseau", "Chat")
    assert [line for line, _ in warnings] == [7]


@pytest.mark.parametrize(
    ("existing", "message"),
    [
        (HEADER + 'msgid "Bird"\nmsgstr "Oiseau"\n', "line 1: this catalog is in `fr`"),
        (HEADER, "line 1: this catalog is in `fr`"),
        ("<<<<<<< HEAD\n", "line 1: this is not valid PO"),
        ('msgid "Bird"\nmsgstr ""\n"Vogel\n', "line 3: this is not valid PO"),
    ],
)
def test_an_output_that_cannot_be_added_to_is_refused(existing, message):
    with pytest.raises(UnityError, match=f"the output would replace: {message}"):
        merge('msgid "Bird"\nmsgstr ""\n', existing, "deu")


def test_a_finished_translation_can_be_added_to_a_catalog_that_changed_meanwhile():
    layout = (
        HEADER + 'msgid "Bird"\nmsgstr "{}"\n\nmsgid "Cat"\nmsgstr "{}"\n\nmsgid "A"\nmsgstr ""\n'
    )
    result = po.add_to(layout.format("Oiseau", ""), layout.format("BIRD", "CAT"))
    assert result == layout.format("Oiseau", "CAT") == po.add_to(result, result)
    with pytest.raises(UnityError, match="this catalog is in `de`"):
        po.add_to(result.replace(": fr", ": de"), result)


def test_a_complete_catalog_declares_the_encoding_that_it_is_written_in():
    source = HEADER + 'msgid "Summer"\nmsgstr "Été"\n'
    assert translated(source.replace("UTF-8", "ISO-8859-1"), ".po").text == source


def test_each_plural_form_is_translated_with_a_number_that_takes_it():
    answers = {"1 bird": "1 ptak", "94 birds": "94 ptaki", "98 birds": "Ptaków: 98."}
    [message] = polib.pofile(translated(PLURAL, ".po", answers, tgt_lang="pol").text)
    assert list(message.msgstr_plural.values()) == ["%d ptak", "%d ptaki", "Ptaków: %d."]


def test_a_count_that_was_spelled_out_is_sent_again_as_a_placeholder():
    answers = {"1 bird": "Ein Vogel", "<x1/> bird": "<x1/> Vogel", "98 birds": "98 Vögel"}
    [message] = polib.pofile(translated(PLURAL, ".po", answers, tgt_lang="deu").text)
    assert (message.msgstr_plural, message.fuzzy) == ({0: "%d Vogel", 1: "%d Vögel"}, False)
