import html
import re

import pytest
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

from tests.helpers.translators import MARKUP, sent, translated
from unity_ggml import Translation

render = MarkdownIt("commonmark").enable("table").render

# What stands between « and » is language.
MARKDOWN = """\
---
title: Birds
---
# «Three birds» {#birds}

> [!NOTE]
> «They sing in»
> «the garden.»

- [ ] «Run» `make bird` «with» **«care»**[^note]«, as» {{ user_name }} «does»[1].
  1. «See» [«the page»](http://example.org/a_b "a title") «or» https://example.org/Köln_(a)/_x_y

«Name» | «Call»
:-- | --:
«bird» \\| «cat» | `a \\| b`

```python
print("code")
```

    indented code

<div align="center">
  <b>«Bold»</b> «words»
</div>

<div translate="no">

Brand name

</div>

«Press» <kbd>ctrl</kbd> «for» $x_a * y_b$ ![a bird](bird.png) <http://example.org> :smile:

$$
x_a
- y_b
$$

!!! note
    «Birds are shy.»\\
    «Walk slowly.»

::: tip
«Be quiet.»
:::

[^note]: «A footnote.»

[page]: http://example.org "The title"
"""
HTML = """\
<!DOCTYPE html>
<HTML lang=en><title>«Birds» &amp; «cats»</title>
<style>p > b { content: "text" }</style><script>if (a < b) say("<p>text")</script>
<!-- a comment -->
<p class='a'  title="A title">«Three» <a href="?a=1&amp;b=2">«blue»
    «birds»</a> «run» <code>make <b>bird</b></code>.<br>«They sing.»
<p translate="no">Brand <span translate="yes">«new»</span> name
<p>«See» <span class="notranslate">Acme</span> &product; <img alt="A bird"> {{ user.name }}.
<pre>some   text</pre><textarea>a <b> value</textarea>
<ul><li translate=no>one<li>«two»</ul><ruby>«bird»<rt>tori</ruby> «song»
"""


@pytest.mark.parametrize(("layout", "suffix"), [(MARKDOWN, ".md"), (HTML, ".html")])
def test_only_language_changes(layout, suffix):
    result = translated(re.sub("[«»]", "", layout), suffix)
    assert result.text == re.sub("«(.*?)»", lambda match: match[1].upper(), layout)
    assert result.warnings == []


@pytest.mark.parametrize(
    ("source", "suffix", "texts"),
    [
        ("> Three *blue\n> birds* run `a`.", ".md", ["Three <g1>blue birds</g1> run <x2/>."]),
        ("**One  \ntwo**", ".md", ['One<br id="1"/>two']),
        ("Three \x1b[32mblue\x1b[0m birds", ".md", ["Three <m1/>blue<m2/> birds"]),
        ("[Home](a) | [About us](b)", ".md", ["Home", "About us"]),
        ("<p>Three\n\tblue &eacute;<p><i>Birds</i>", ".html", ["Three blue é", "Birds"]),
        ("<p>Write &#60;g1&gt; <b>here</b>.", ".html", ["Write <g1> <g2>here</g2>."]),
        ("<p>Use the &lt;p&gt; tag.", ".html", ["Use the <x1/> tag."]),
    ],
)
def test_what_the_model_gets(source, suffix, texts):
    assert sent(source, suffix) == texts


def test_tags_follow_their_words():
    answers = {"<g1>Blue</g1> <g2>birds</g2> run <x3/>.": "<x3/> <g2>oiseaux</g2> <g1>bleus</g1>."}
    result = translated("*Blue* [birds] run `a`.\n\n[birds]: /b\n", ".md", answers)
    assert result.text == "`a` [oiseaux][birds] *bleus*.\n\n[birds]: /b\n"


def test_emphasis_that_stars_cannot_mark_becomes_a_tag():
    result = translated("A _blue_ bird.", ".md", lambda _: "一只<g1>蓝</g1>鸟。")
    assert result.text == "一只<em>蓝</em>鸟。"


@pytest.mark.parametrize(
    "text", [MARKUP, "# a", "- a", "1. a", "12) a", "> a", "+ a", "[a]: b", "a #", "~~~ a", "a\\"]
)
@pytest.mark.parametrize(
    "layout", ["@\n", "## @\n", "@\n---\n", "> - @\n", "| @ |\n|---|\n", "<p>@</p>"]
)
def test_translations_do_not_become_markdown(text, layout):
    source = layout.replace("@", "Birds")
    result = translated(source, ".md", lambda _: text)
    expected = render(source).replace("Birds", html.escape(text, quote=False))
    assert render(result.text).replace("&quot;", '"') == expected


def test_an_exclamation_does_not_make_a_link_an_image():
    result = translated("See [this](a).", ".md", lambda _: "Vois!<g1>ça</g1>")
    assert render(result.text) == '<p>Vois!<a href="a">ça</a></p>\n'


def test_translations_do_not_become_html():
    result = translated("<p>Birds</p>", ".html", lambda _: MARKUP)
    assert result.text == f"<p>{html.escape(MARKUP, quote=False)}</p>"


def test_a_page_that_declares_another_encoding_stays_readable():
    head = '<meta charset="iso-8859-1">'
    assert translated(head + "Summer", ".html", lambda _: "Été").text == head + "&#201;t&#233;"


@pytest.mark.parametrize("answer", ["Oiseau", "</g1>Oiseau<g1><x2/>", "<x2/>Oiseau<x2/><g1></g1>"])
def test_lost_markup_is_put_back(answer):
    result = translated("\n<p>A <b>blue</b> <code>c</code></p>", ".html", lambda _: answer)
    assert result.text == "\n<p>Oiseau<b></b> <code>c</code></p>"
    assert result.warnings[0].startswith("line 2: the translation lost")


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("\n<!-- never closed", "line 2: a tag, comment or script never ends"),
        ('<html translate="no"><body>Birds', "line 1: <html> forbids translation"),
        ('<html lang="fr">\n<p lang="la">Carpe <b>diem</b>', 'line 2: the text with lang="la"'),
    ],
)
def test_what_html_keeps_is_reported(source, warning):
    result = translated(source, ".html", tgt_lang="fra")
    assert result.text == source
    assert [each[: len(warning)] for each in result.warnings] == [warning]


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_a_warning_names_the_line_of_its_passage(suffix):
    def translate(text):
        answer = Translation(text)
        answer.warnings, answer.restored = ["doubtful"] * (text == "Sold out"), []
        return answer

    source = "<div>\n<span>Price</span>\n<span>Sold out</span>\n</div>"
    assert translated(source, suffix, translate).warnings == ["line 3: doubtful"]


@pytest.mark.parametrize("suffix", [".html", ".md"])
@pytest.mark.parametrize(
    ("source", "texts"),
    [
        ("[Price][$20][$15][Sold out]", ["Price", "Sold out"]),
        ("[Price] [$20]\n[Sold out!]", ["Price", "Sold out!"]),
        ("[red] / [green] [blue]", ["red", "green", "blue"]),
        ("<a>[[red] [green]][blue]</a><a>[Cats]</a>", ["red", "green", "blue", "Cats"]),
        ("Only [today][Sold out] here", ["Only <g1>today</g1>", "<g1>Sold out</g1> here"]),
        ("[Price] [$20] a month", ["Price", "<g1><x2/></g1> a month"]),
        ("Was <s>20 €</s>, now $15.", ["Was <g1><x2/></g1>, now $15."]),
        ("<b>Price</b><small>per month</small>", ["Price", "per month"]),
        ("<b>Price</b> <b>$20</b> <i>Sold out</i>", ["Price", "Sold out"]),
        ("<i>Blue shirt</i><em>in stock</em>", ["Blue shirt", "in stock"]),
        ("<b>Blue sh</b><b>irt</b>", ["<g1>Blue sh</g1><g2>irt</g2>"]),
        ("Inbox[4]", ["Inbox"]),
        ("The [big] [dog] runs", ["The <g1>big</g1> <g2>dog</g2> runs"]),
        ("[The new ][bridge opens.]", ["<g1>The new </g1><g2>bridge opens.</g2>"]),
        ("[B][irds]", ["<g1>B</g1><g2>irds</g2>"]),
        ("Water is H<sub>2</sub>O", ["Water is H<g1>2</g1>O"]),
    ],
)
def test_neighbouring_elements_keep_their_own_text(source, texts, suffix):
    source = source.replace("[", "<span>").replace("]", "</span>")
    assert sent(source, suffix) == texts
    result = translated(source, suffix)
    assert (result.text.lower(), result.warnings) == (source.lower(), [])


@pytest.mark.parametrize("suffix", [".html", ".md"])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<option>Red</option>", '<option value="Red">ROT</option>'),
        ("<OPTION selected> Red<option>2", '<OPTION selected value="Red"> ROT<option>2'),
        ('<option>A  "b" &amp; c', '<option value="A &quot;b&quot; &amp; c">ROT'),
        ('<option data-value="r">Red', '<option data-value="r" value="Red">ROT'),
        (
            '<option value="">Red<option :value="c">Red',
            '<option value="">ROT<option :value="c">ROT',
        ),
        ("<option translate=no>Red</option>", "<option translate=no>Red</option>"),
    ],
)
@pytest.mark.parametrize("layout", ["<select>{}</select>", "<datalist>\n{}\n</datalist>"])
def test_a_form_submits_what_it_did(source, expected, layout, suffix):
    source = layout.format(source)
    assert translated(source, suffix, lambda _: "ROT").text == layout.format(expected)
    assert translated(source, suffix, str).text == source


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ('<html lang="en">', "deu_Latn", '<html lang="de">'),
        ("<html xml:lang='en-GB' LANG=en>", "cmn_Hant", "<html xml:lang='zh-Hant' LANG=zh-Hant>"),
        ('<html lang="en"><p dir="ltr">', "arb", '<html lang="ar" dir="rtl"><p dir="rtl">'),
        ('<html dir="rtl" lang="he">', "deu", '<html dir="ltr" lang="de">'),
        ("<html><bdo dir=ltr>", "heb", '<html dir="rtl"><bdo dir=ltr>'),
        ('<html lang="de-AT"><p dir="rtl">', "deu", '<html lang="de-AT"><p dir="rtl">'),
        ('<html lang="{{ lang }}">', "deu", '<html lang="{{ lang }}">'),
        ("<p lang=en>1<b lang=en-US>", "deu", "<p lang=de>1<b lang=de>"),
        ("<pre lang=en>a</pre><p lang=de>Ja</p>", "deu", "<pre lang=en>a</pre><p lang=de>Ja</p>"),
        (
            '<meta http-equiv="Content-Language" content="en">',
            "deu",
            '<meta http-equiv="Content-Language" content="de">',
        ),
    ],
)
def test_a_page_says_that_it_is_in_the_target_language(source, target, expected):
    result = translated(source + " birds", ".html", src_lang="eng", tgt_lang=target)
    assert (result.text, result.warnings) == (expected + " BIRDS", [])


@pytest.mark.parametrize(("charset", "text"), [("windows-1252", "café"), ("UTF-16", "cafe")])
def test_a_page_declares_the_encoding_that_it_is_written_in(charset, text):
    layout = '<meta http-equiv="Content-Type" content="text/html; charset={}"><p>{}'
    result = translated(layout.format(charset, text), ".html", lambda _: "Été")
    assert result.text == layout.format("utf-8", "Été")


def backwards(text):
    return " ".join(reversed(text.split()))


@pytest.mark.parametrize(
    ("link", "anchor", "heading"),
    [
        ("[Go](#{})", "install-the-program", 0),
        ("[Go](README.md#{})", "install-the-program-1", 2),
        ("[Go][a]\n\n[a]: #{}", "install-the-program_1", 2),
        ('<a href="#{}">Go</a>', "2-the-café--its-menu", 1),
        ("[Go](#{})", "the-cafe-its-menu", 1),
        ("[Go](#{})", "ask-us", 3),
    ],
)
def test_a_link_still_leads_to_its_heading(link, anchor, heading):
    source = link.format(anchor) + (
        "\n\n# Install the program\n\n2\\. The café & *its* `menu`\n---\n\n"
        "> ## Install the program ##\n\n<h2>Ask us</h2>\n"
    )
    page = render(translated(source, ".md", lambda text: f"Neu {text}").text)
    headings = re.findall(r"<h\d>(.*)</h\d>", page)
    assert [f'<a id="{anchor}"></a>' in each for each in headings] == [
        i == heading for i in range(4)
    ]
    assert translated(source, ".md", str).text == source


def test_anchors_are_those_that_another_renderer_makes():
    titles = ["What's new?", "C++ and snake_case", "Use `--to`", "Über uns", "What's new?"]
    headings = "".join(f"## {title}\n" for title in titles)
    anchors = re.findall('id="(.*?)"', MarkdownIt().use(anchors_plugin).render(headings))
    source = headings + "".join(f"- [Go](#{anchor})\n" for anchor in anchors)
    result = translated(source, ".md", lambda text: f"Neu {text}")
    assert re.findall('id="(.*?)"', result.text) == anchors
    assert len(anchors) == len(titles)


def test_a_heading_with_an_id_of_its_own_gets_no_other():
    result = translated("# Blue birds {#blue-birds}\n[Go](#blue-birds)", ".md", backwards)
    assert result.text == "# birds Blue {#blue-birds}\n[Go](#blue-birds)"


@pytest.mark.parametrize(
    "layout",
    [
        "«The term»\n: «Its meaning.»\n",
        "«One term»\n«Other term»\n: «Its meaning.»\n: «Or this.»\n",
        "«One term»\n: «Its meaning.»\n«Other term»\n~ «Its sense.»\n",
        "**«The term»**\n\n:   «Its meaning.»\n\n    «More text.»\n\n        some code\n",
        "{{< note >}}\n«Be careful.»\n{{< /note >}}\n",
        "{{% note %}}\n> «Be careful.»\n> {{% a %}}\n> «Walk slowly.»\n{{% /note %}}\n",
        '{{<tab name="a *b* c">}}«Be careful.»{{</tab>}} «Walk slowly.»\n',
        '{{< figure\n  src="a b"\n>}}\n«Be careful.»\n',
        "«See this.»\n{% highlight sh %}\nmake all\n\nrun it\n{% endhighlight %}\n",
        "{% if a %}«Good day.»{% else %}«Good night.»{% endif %}\n",
        "<div>\n{{ the.menu }}\n«Good day.»{{#if a}} «Come in.» {{/if}}\n</div>\n",
        '[«Our help»]({{< ref "a b" >}}#c)\n\n![a bird]({{ site.url }}/a.png)\n',
        '!!! note "«Our title»"\n\n    «Be careful.»\n\n??? tip\n    «Walk slowly.»\n',
        '=== "The tab"\n\n    «Be careful.»\n\n«Walk slowly.»\n\n    some code\n',
        "::: tip The *title*\n«Be careful.»\n:::\n*[HTML]: A language\n",
        "*«Be careful.»\n{{< a >}}\n«Walk slowly.»*\n",
    ],
)
def test_the_lines_of_extensions_stay_lines(layout):
    result = translated(re.sub("[«»]", "", layout), ".md", backwards)
    assert result.text == re.sub("«(.*?)»", lambda match: backwards(match[1]), layout)
    assert result.warnings == []
