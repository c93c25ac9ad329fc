"""A Markdown parser that knows the common extensions, and records how its tokens were spelled."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from markdown_it import MarkdownIt, helpers, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis, strikethrough
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.dollarmath.index import math_block_dollar
from mdit_py_plugins.footnote import footnote_plugin

from unity_ggml.base.errors import UnityError

_InlineRule = Callable[[StateInline, bool], bool]

_MAX_FORMULA_LINES = 100
_MAX_TEMPLATE_LINES = 300
_TEMPLATE = re.compile(r"\{\{\{[^{}]*\}\}\}|\{\{[^{}]*\}\}|\{%[^{}]*%\}")
_TEMPLATE_TARGET = re.compile(
    rf'\]\((?:[^\s(){{}}]{{0,300}}(?:{_TEMPLATE.pattern})){{1,9}}[^\s(){{}}]*(?: "[^"\n]*")?\)'
)
# Containers, admonitions, tabs, includes and abbreviations.
_DIRECTIVE_LINE = re.compile(r'(?::::|!!!|\?\?\?|===[!+]* "|--8<--|\*\[[^\[\]\n]+\]:)[^\n]*')
_DEFINITION_MARK = re.compile(r"[:~][ \t]+(?=\S)")
_FOOTNOTE_MARK = re.compile(r"\[\^[^ \n\]]{1,999}\]")
_TAB = re.compile(r'===[!+]* +"')
# Hugo's and Jekyll's tags around code, and any tag that goes on in the next line.
_CODE_TAG = re.compile(r"\{(?:%-?|\{<) *(highlight|mermaid|math|katex|comment)\b")
_UNFINISHED_TAG = re.compile(r"\{(?:%|\{[<%])[^{}]*$")
_END_OF_TAG = re.compile(r"[%}]\}")


def _with_source(rule: _InlineRule) -> _InlineRule:
    """Returns a rule that also records how its token was spelled, which markdown-it forgets."""

    def recording_rule(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent and len(state.tokens) > count:
            source = state.src[start : state.pos]
            if rule is rules_inline.link:
                label_end = _label_end(state, start, True)
                source = state.src[label_end : state.pos]
                if source in ("]", "][]"):  # The text was the reference's name as well.
                    source = "]" + state.src[start : label_end + 1]
            elif rule is rules_inline.newline and state.tokens[-1].type == "hardbreak":
                source = "  " + source
            state.tokens[-1].meta["source"] = source
        return True

    return recording_rule


def _image(state: StateInline, silent: bool) -> bool:
    """Reads an image, but not its description, which would be parsed again at every depth."""
    start = state.pos
    if not rules_inline.image(state, True):
        return False
    if not silent:
        state.push("image", "img", 0).meta["source"] = state.src[start : state.pos]
    return True


def _label_end(state: StateInline, start: int, forbids_links: bool = False) -> int:
    """Returns where the bracket at `start` is closed, or -1.

    markdown-it's function reads what is in brackets again for each bracket around it. This one
    remembers its answers.
    """
    if state.src.find("]", start, state.posMax) < 0:
        return -1
    known: dict[tuple[int, int, bool], int] = vars(state).setdefault("label_ends", {})
    key = start, state.posMax, forbids_links
    if key not in known:
        outer_position, state.pos = state.pos, start + 1
        while 0 < (position := state.pos) < state.posMax and state.src[position] != "]":
            state.md.inline.skipToken(state)
            if state.src[position] == "[" and state.pos == position + 1:
                state.pos = _label_end(state, position, forbids_links) + 1
            elif state.src[position] == "[" and forbids_links:
                state.pos = 0
        known[key] = position if 0 < position < state.posMax else -1
        state.pos = outer_position
    return known[key]


def _footnote_mark(state: StateInline, silent: bool) -> bool:
    """Does as the plugin's rule, which reads to the paragraph's end for each unclosed `[^`."""
    match = _FOOTNOTE_MARK.match(state.src, state.pos, state.posMax)
    return _take(state, silent, "footnote_ref", match)


def _take(state: StateInline, silent: bool, type: str, match: re.Match[str] | None) -> bool:
    """Makes a token of the match, if there is one."""
    if not match:
        return False
    if not silent:
        state.push(type, "", 0).meta["source"] = match[0]
    state.pos = match.end()
    return True


def _count_unmarked_line(state: StateBlock, line: int, _end_line: int, silent: bool) -> bool:
    """Refuses quotations that have the parser read the same lines again and again.

    It asks of each line without a `>` whether that ends a quotation, once for each that it is in.
    """
    count = vars(state)["unmarked_lines"] = vars(state).get("unmarked_lines", 0) + silent
    if count > 4 * len(state.bMarks) + 10_000:
        raise UnityError(f"line {line + 1}: too many lines of a quotation lack their `>`")
    return False


def _math_block(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Runs the plugin's rule on a limited number of lines.

    Without the limit, it would read to the end of the file for each `$$` that is never closed.
    """
    rule = math_block_dollar(allow_blank_lines=False)
    return rule(state, start_line, min(end_line, start_line + _MAX_FORMULA_LINES), silent)


def _template_block(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Skips the lines of a template's tag, and those of the code that it encloses."""
    first = _line(state, start_line)
    if code := _CODE_TAG.match(first):
        closing = re.compile(rf"\{{(?:%-?|\{{<) *(?:end|/) *{code[1]}\b")
    elif _UNFINISHED_TAG.match(first):
        closing = _END_OF_TAG
    else:
        return False
    end_line = min(end_line, start_line + _MAX_TEMPLATE_LINES)
    if not closing.search(state.src, state.bMarks[start_line], state.eMarks[end_line - 1]):
        return False
    for line in range(start_line, end_line):
        if end := closing.search(_line(state, line)):
            # Words after the tag are left to the paragraph.
            if _line(state, line)[end.end() :].strip("-%>} \t"):
                return False
            if not silent:
                state.line = line + 1
            return True
    return False


def _tab(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Reads the indented content of one of MkDocs' tabs, which would pass for code."""
    if not _TAB.match(_line(state, start_line)):
        return False
    if not silent:
        state.line = start_line + 1
        state.blkIndent += 4
        state.push("tab_open", "div", 1)
        state.md.block.tokenize(state, start_line + 1, end_line)
        state.push("tab_close", "div", -1)
        state.blkIndent -= 4
    return True


def _line(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _extension(state: StateInline, silent: bool) -> bool:
    """Reads a template's tag, or what an extension puts at the start of a line, as one token."""
    kind, match = "template", _TEMPLATE.match(state.src, state.pos, state.posMax)
    follows_break = bool(state.tokens) and state.tokens[-1].type.endswith("break")
    if not (match or silent or state.pending) and (state.pos == 0 or follows_break):
        if match := _DEFINITION_MARK.match(state.src, state.pos, state.posMax):
            kind = "definition_mark"
        else:
            kind, match = "directive", _DIRECTIVE_LINE.match(state.src, state.pos, state.posMax)
    return _take(state, silent, kind, match)


def _template_link(state: StateInline, silent: bool) -> bool:
    """Reads a link or an image whose target is a template, as in `[Help]({{< ref "help" >}})`."""
    is_image = state.src.startswith("![", state.pos)
    bracket = state.pos + is_image
    if state.src[bracket] != "[" or state.src.find("{", bracket, bracket + 1000) < 0:
        return False
    label_end = _label_end(state, bracket, not is_image)
    target = _TEMPLATE_TARGET.match(state.src, label_end, state.posMax) if label_end > 0 else None
    if not target:
        return False
    if is_image and not silent:
        state.push("image", "img", 0).meta["source"] = state.src[state.pos : target.end()]
    elif not silent:
        end = state.posMax
        state.push("link_open", "a", 1)
        state.pos, state.posMax = bracket + 1, label_end
        state.md.inline.tokenize(state)
        state.posMax = end
        state.push("link_close", "a", -1).meta["source"] = target[0]
    state.pos = target.end()
    return True


def markup_spans(parser: MarkdownIt, env: dict[str, Any], text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each link, piece of code, tag and emphasis in a paragraph."""
    state = StateInline(text, parser, env, [])
    delimiter_starts: list[int] = []
    while (start := state.pos) < len(text):
        if emphasis.tokenize(state, False) or strikethrough.tokenize(state, False):
            delimiter_starts += [start] * (len(state.delimiters) - len(delimiter_starts))
            continue
        state.pending = " "  # With no token between them, two runs of delimiters would be one.
        if not rules_inline.text(state, True):
            state.md.inline.skipToken(state)
            # At its limit of nesting, the parser skips beyond the end.
            state.pos = state.pos if state.pos <= len(text) else start + 1
            yield start, state.pos
    rules_inline.link_pairs(state)
    for opener, start in zip(state.delimiters, delimiter_starts, strict=True):
        if opener.end >= 0:
            # The length of `~~` is given as 0.
            yield start, delimiter_starts[opener.end] + (state.delimiters[opener.end].length or 2)


def new_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.disable("text_join")  # It would merge escapes into the text around them.
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.use(
        dollarmath_plugin,
        allow_space=False,
        allow_digits=False,
        double_inline=True,
    )
    parser.use(admon_plugin).use(deflist_plugin)
    parser.block.ruler.at("math_block", _math_block)
    parser.block.ruler.after("fence", "template_block", _template_block, {"alt": ["paragraph"]})
    parser.block.ruler.after("fence", "tab", _tab)
    parser.block.ruler.before("fence", "count", _count_unmarked_line, {"alt": ["blockquote"]})
    parser.inline.ruler.at("footnote_ref", _footnote_mark)
    parser.inline.ruler.before("text", "extension", _extension)
    parser.inline.ruler.after("image", "template_link", _template_link)
    parser.inline.ruler.at("backticks", _with_source(rules_inline.backtick))
    parser.inline.ruler.at("image", _image)
    own_helpers = vars(helpers) | {"parseLinkLabel": _label_end}
    parser.helpers = SimpleNamespace(**own_helpers)  # type: ignore[assignment]
    for name in "link", "autolink", "newline", "escape":
        parser.inline.ruler.at(name, _with_source(getattr(rules_inline, name)))
    return parser
