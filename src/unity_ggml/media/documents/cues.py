"""Finds the sentences that run through subtitles' cues, and shares their translations out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate

from unity_ggml.media.documents.passages import Edit, Passage, Task
from unity_ggml.media.documents.pieces import (
    Kind,
    Piece,
    balanced,
    has_language,
    peel,
    plain,
    plain_text,
    write,
)
from unity_ggml.media.documents.rolling import Part, parts_of
from unity_ggml.media.documents.sharing import length, restore_marks, rewrap, share
from unity_ggml.native_loader import split_sentences

MAX_PAUSE_MS = 2000
MAX_OVERLAP_MS = 500
# Subtitles without punctuation would otherwise be one sentence.
MAX_JOINED_CUES, MAX_JOINED_CHARACTERS = 8, 300

_TURN = "start of turn"
_TURN_MARK = re.compile(r"[-\u2010-\u2015]+(?![\d-])|>>+|[♪♫]+|#$")
_SPEAKER_OR_SOUND = re.compile(r"[A-Z][A-Z .'\d]+:|\[[^\]]*\]$|\([^)]*\)$")
_ENDS_TURN = re.compile(r"[♪♫]$|^\W*(?:\[[^\]]*\]|\([^)]*\))$")
# Tags that tell when or where text appears, and so nothing about who speaks.
_TIMING_TAGS = re.compile(r"<[\d:.]+>|\\(?:an?\d+|[kK][fo]?\d+|fade?\([^()]*\))|[{}]")


@dataclass(frozen=True)
class Cue:
    start: int
    end: int
    """Where its text starts and ends in the file."""
    line: int
    times_ms: tuple[int, int] | None
    pieces: list[Piece]
    style: str = ""


@dataclass
class _Fragment:
    """The part of a sentence that is in one cue, with the markup around it."""

    cue: Cue
    head: list[Piece]
    words: list[Piece]
    tail: list[Piece]
    voice: str
    starts_sentence: bool
    translation: list[Piece] = field(default_factory=list)

    def pieces(self) -> list[Piece]:
        if not self.translation:
            return self.head + self.words + self.tail
        words = rewrap(restore_marks(self.translation, self.words), self.words)
        return self.head + words + self.tail


def translate_cues(cues: list[Cue], task: Task, escape: Callable[[str], str]) -> list[Edit]:
    """Returns the edits that translate the cues. `escape` spells text as the format needs."""
    follows = [index > 0 and _follows(cues[index - 1], cue) for index, cue in enumerate(cues)]
    parts_by_cue = parts_of([cue.pieces for cue in cues], follows)
    fragments_of = {
        part: list(_fragments(cue, task.src_lang)) for part, cue in _originals(cues, parts_by_cue)
    }
    sentences: list[list[_Fragment]] = []
    for fragments in fragments_of.values():
        for fragment in fragments:
            if sentences and _continues(sentences[-1], fragment, task.src_lang):
                _set_ellipses_aside(sentences[-1][-1], fragment)
                sentences[-1].append(fragment)
            else:
                sentences.append([fragment])
    too_short = _translate([each for each in sentences if has_language(each[0].words)], task)
    _translate([[fragment] for sentence in too_short for fragment in sentence], task)
    translations = {
        part: _translation(fragments)
        for part, fragments in fragments_of.items()
        if any(fragment.translation for fragment in fragments)
    }
    edits = []
    for cue, parts in zip(cues, parts_by_cue, strict=True):
        if any(part.original in translations for part in parts):
            pieces = []
            for part in parts:
                translation = translations.get(part.original)
                pieces += part.line_break
                pieces += part.translated_like(translation) if translation else part.pieces
            edits.append(Edit(cue.start, cue.end, write(pieces, escape)))
    return edits


def _follows(earlier: Cue, cue: Cue) -> bool:
    """Returns whether a cue comes soon enough after another to show its lines again."""
    if not (earlier.times_ms and cue.times_ms):
        return False
    return cue.times_ms[0] - earlier.times_ms[1] <= MAX_PAUSE_MS


def _originals(cues: list[Cue], parts_by_cue: list[list[Part]]) -> Iterator[tuple[Part, Cue]]:
    """Yields each part that is translated, as a cue that lasts while its line is the newest."""
    ends_ms = {
        parts[-1].original: cue.times_ms[1]
        for cue, parts in zip(cues, parts_by_cue, strict=True)
        if cue.times_ms
    }
    for cue, parts in zip(cues, parts_by_cue, strict=True):
        line = cue.line
        for part in parts:
            line += sum(piece.text.count("\n") for piece in part.line_break)
            if part is not part.showings[0]:
                continue
            times_ms = cue.times_ms
            if times_ms:
                times_ms = times_ms[0], ends_ms.get(part.original, times_ms[0])
            pieces = part.original.pieces
            yield part.original, replace(cue, line=line, times_ms=times_ms, pieces=pieces)


def _translation(fragments: list[_Fragment]) -> list[Piece]:
    pieces = [piece for fragment in fragments for piece in fragment.pieces()]
    # A turn's mark was read as text, and is escaped as text.
    return [replace(piece, kind=Kind.TEXT) if piece.name == _TURN else piece for piece in pieces]


def _translate(sentences: list[list[_Fragment]], task: Task) -> list[list[_Fragment]]:
    """Translates the sentences, and shares each translation out over its fragments.

    Returns the sentences whose translations have too few words to give each cue one.
    """
    passages = []
    for first, *others in sentences:
        pieces = list(first.words)
        for fragment in others:
            pieces += [Piece(Kind.WRAP, "\n"), *fragment.words]
        # Marks belong to their cue, and karaoke has them inside words, so the model sees none.
        pieces = [piece for piece in pieces if piece.kind is not Kind.MARK]
        passages.append(Passage(pieces, first.cue.line))
    task.translate(passages)
    too_short = []
    for sentence, passage in zip(sentences, passages, strict=True):
        if not passage.translation:
            continue
        if parts := share(passage.translation, [length(each.words) for each in sentence]):
            for fragment, part in zip(sentence, parts, strict=True):
                fragment.translation = part
        else:
            too_short.append(sentence)
    return too_short


def _sentence_spans(text: str, lang: str | None) -> Iterator[tuple[int, int]]:
    end = 0
    for sentence in split_sentences(text, lang):
        start = text.index(sentence, end)
        end = start + len(sentence)
        yield start, end


def _continues(sentence: list[_Fragment], fragment: _Fragment, lang: str | None) -> bool:
    """Returns whether `fragment` goes on with `sentence`, which is from earlier cues."""
    last = sentence[-1]
    has_same_speaker = last.voice == fragment.voice and last.cue.style == fragment.cue.style
    if fragment.starts_sentence or not has_same_speaker:
        return False
    if not (last.cue.times_ms and fragment.cue.times_ms):
        return False
    pause_ms = fragment.cue.times_ms[0] - last.cue.times_ms[1]
    if not -MAX_OVERLAP_MS <= pause_ms <= MAX_PAUSE_MS:
        return False
    characters = sum(length(each.words) for each in [*sentence, fragment])
    if len(sentence) >= MAX_JOINED_CUES or characters > MAX_JOINED_CHARACTERS:
        return False
    if not (has_language(last.words) and has_language(fragment.words)):
        return False
    if _ENDS_TURN.search(plain_text(last.words + last.tail)):
        return False
    if _linking_ellipsis(last, fragment):
        return True
    before = plain_text(last.words)
    spans = _sentence_spans(f"{before} {plain_text(fragment.words)}", lang)
    return any(start < len(before) < end for start, end in spans)


def _linking_ellipsis(last: _Fragment, following: _Fragment) -> str | None:
    """Returns the dots that end one cue and start the next, to show that a sentence goes on."""
    end, start = last.words[-1], following.words[0]
    for dots in "...", "…":
        if (
            end.kind is start.kind is Kind.TEXT
            and end.text.endswith(dots)
            and start.text.startswith(dots)
        ):
            return dots
    return None


def _set_ellipses_aside(last: _Fragment, following: _Fragment) -> None:
    """Keeps linking dots from the model, which would end the sentence at them."""
    if dots := _linking_ellipsis(last, following):
        last.words[-1] = Piece(Kind.TEXT, last.words[-1].text.removesuffix(dots))
        last.tail = [Piece(Kind.TEXT, dots), *last.tail]
        following.words[0] = Piece(Kind.TEXT, following.words[0].text.removeprefix(dots))
        following.head = [*following.head, Piece(Kind.TEXT, dots)]


def _fragments(cue: Cue, lang: str | None) -> Iterator[_Fragment]:
    for number, lines in enumerate(_turns(cue.pieces)):
        pieces, is_marked = _with_turn_marks(_joined(lines))
        head, words, tail = peel(balanced(pieces))
        tags = "".join(piece.text for piece in head if piece.text.startswith(("<", "{")))
        voice = _TIMING_TAGS.sub("", tags)
        is_new = number > 0 or is_marked or bool(_SPEAKER_OR_SOUND.match(plain_text(words)))
        sentences = _sentences(words, lang)
        for index, sentence in enumerate(sentences):
            before, inner, after = peel(sentence)
            if index == 0:
                before = head + before
            if index == len(sentences) - 1:
                after = after + tail
            yield _Fragment(cue, before, inner, after, voice, is_new or index > 0)


def _is_voice(piece: Piece) -> bool:
    return piece.kind is Kind.OPEN and piece.name == "v"


def _turns(pieces: list[Piece]) -> list[list[list[Piece]]]:
    """Returns the lines of each speaker. A line break is the first piece of the line after it."""
    lines: list[list[Piece]] = [[]]
    has_words = False
    for piece in pieces:
        if piece.kind is Kind.WRAP or (_is_voice(piece) and has_words):
            lines.append([])
            has_words = False
        has_words = has_words or piece.is_spoken
        lines[-1].append(piece)
    first, *others = lines
    turns = [[first]]
    for line in others:
        text = plain_text(line)
        if (
            _TURN_MARK.match(text)
            or _SPEAKER_OR_SOUND.match(text)
            or _ENDS_TURN.search(plain_text(turns[-1][-1]))
            or any(map(_is_voice, line))
        ):
            turns.append([])
        turns[-1].append(line)
    return turns


def _joined(lines: list[list[Piece]]) -> list[Piece]:
    """Returns a turn's pieces. Tags that are repeated around every line go into its line breaks."""
    peeled = [peel(balanced(line)) for line in lines]
    head, words, tail = peeled[0]
    opening = [piece for piece in head if piece.kind is Kind.OPEN]
    wrapped_alike = all(
        line_head[1:] == opening and line_tail == tail for line_head, _, line_tail in peeled[1:]
    )
    if not opening or not wrapped_alike:
        return [piece for line in lines for piece in line]
    for (line_break, *_), line_words, _ in peeled[1:]:
        text = "".join(piece.text for piece in [*tail, line_break, *opening])
        words += [Piece(Kind.WRAP, text), *line_words]
    return head + words + tail


def _with_turn_marks(pieces: list[Piece]) -> tuple[list[Piece], bool]:
    """Returns the pieces with a leading dash as a MARK, and whether there is one."""
    for index, piece in enumerate(pieces):
        if piece.is_spoken:
            match = _TURN_MARK.match(piece.text)
            if piece.kind is not Kind.TEXT or not match:
                break
            split = [Piece(Kind.MARK, match[0], _TURN)]
            if rest := piece.text[match.end() :]:
                split.append(replace(piece, text=rest))
            return pieces[:index] + split + pieces[index + 1 :], True
    return pieces, False


def _sentences(words: list[Piece], lang: str | None) -> list[list[Piece]]:
    """Returns the words, divided at the spaces that end a sentence outside any pair of tags."""
    texts = list(map(plain, words))
    ends = {end for _, end in _sentence_spans("".join(texts), lang)}
    sentences: list[list[Piece]] = [[]]
    depth = 0
    for piece, offset in zip(words, accumulate(map(len, texts), initial=0), strict=False):
        if piece.kind is Kind.OPEN:
            depth += 1
        elif piece.kind is Kind.CLOSE:
            depth -= 1
        if piece.is_blank and depth == 0 and offset in ends:
            sentences.append([])
        sentences[-1].append(piece)
    return sentences
