import html
import re

import pytest
from markdown_it import MarkdownIt

from tests.helpers.translators import MARKUP, sent, translated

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


def test_what_html_keeps_is_reported():
    result = translated('<html lang="en">Birds\n<!-- never closed', ".html", tgt_lang="fra")
    assert result.text == '<html lang="en">BIRDS\n<!-- never closed'
    assert result.warnings == [
        'line 1: attributes are kept, so the page still says lang="en"',
        "line 2: a tag, comment or script never ends, so the rest was left as it is",
    ]
