// Writes the segments of a recording as SubRip or WebVTT.

const MAX_LINE_CHARACTERS = 42;
const MAX_CUE_SECONDS = 7;
const MIN_CUE_SECONDS = 0.8; // A cue that is gone sooner cannot be read.
const LONG_PAUSE_SECONDS = 1;

const SENTENCE_END = /\p{Sentence_Terminal}[\p{Pe}\p{Pf}"']*\s*$/u;
const CLAUSE_END = /\p{Terminal_Punctuation}[\p{Pe}\p{Pf}"']*\s*$/u;
// A word with the space after it. In a script with no spaces, a line may break after any letter.
const UNSPACED = "\\p{Ideographic}\\p{sc=Hira}\\p{sc=Kana}\\p{sc=Thai}\\p{sc=Laoo}\\p{sc=Khmr}";
const PIECE = new RegExp(`[${UNSPACED}][\\p{M}\\p{P}]*\\s*|[^\\s${UNSPACED}]{1,40}\\s*`, "gu");

export function toSrt(segments) {
  // SubRip has no escapes. A word joiner keeps players from reading text as a tag or a timing.
  const inert = (text) => text.replace(/[<{]/g, "$&\u2060").replaceAll(">", "\u2060>");
  const blocks = cuesOf(segments).map((cue, at) => `${at + 1}\n${block(cue, ",", inert)}`);
  return blocks.join("");
}

export function toVtt(segments) {
  const entities = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };
  const inert = (text) => text.replace(/[&<>]/g, (character) => entities[character]);
  const blocks = cuesOf(segments).map((cue) => block(cue, ".", inert));
  return `WEBVTT\n\n${blocks.join("")}`;
}

function block({ start, end, text }, decimalMark, inert) {
  const timestamp = (seconds) => {
    const milliseconds = Math.round(1000 * seconds);
    const hours = String(Math.floor(milliseconds / 3_600_000)).padStart(2, "0");
    return hours + new Date(milliseconds).toISOString().slice(13, 23).replace(".", decimalMark);
  };
  return `${timestamp(start)} --> ${timestamp(end)}\n${inert(text)}\n\n`;
}

function cuesOf(segments) {
  let off = 0;
  return segments
    .flatMap((segment) => sentencesOf(piecesOf(segment)))
    .flatMap(divided)
    .map((pieces) => {
      // A cue that is too brief stays on, and the next waits for it.
      const start = Math.max(off, pieces[0].start);
      off = Math.min(Math.max(pieces.at(-1).end, start + MIN_CUE_SECONDS), start + MAX_CUE_SECONDS);
      return { start, end: off, text: linesOf(pieces).join("\n") };
    });
}

/** Cuts a segment's text wherever a line may break, and gives each piece its time. */
function piecesOf(segment) {
  const letters = (text) => text.replace(/\s/g, "");
  const { words } = segment;
  const isSpelledOut = words.map((word) => letters(word.text)).join("") === letters(segment.text);
  const timed = isSpelledOut && words.some((word) => word.end > 0) ? words : [segment];
  // Each letter gets an equal share of the time of its word, or else of the segment.
  const times = timed.flatMap(({ text, start, end }) => {
    const { length } = letters(text);
    const at = (index) => start + ((end - start) * index) / length;
    return Array.from({ length }, (_, index) => ({ start: at(index), end: at(index + 1) }));
  });
  let position = 0;
  return (segment.text.replace(/\s+/g, " ").match(PIECE) ?? []).map((text) => {
    const { start } = times[position];
    position += letters(text).length;
    return { text, start, end: times[position - 1].end };
  });
}

function sentencesOf(pieces) {
  const sentences = [];
  for (const piece of pieces) {
    const open = sentences.at(-1);
    if (open && !endsBefore(open, piece)) open.push(piece);
    else sentences.push([piece]);
  }
  return sentences;
}

function endsBefore(sentence, next) {
  const last = sentence.at(-1);
  const hasLasted = next.start - sentence[0].start >= MIN_CUE_SECONDS;
  return next.start - last.end >= LONG_PAUSE_SECONDS || (hasLasted && SENTENCE_END.test(last.text));
}

/** Halves the pieces until each part fits the screen. */
function divided(pieces) {
  const isBrief = pieces.at(-1).end - pieces[0].start <= MAX_CUE_SECONDS;
  const fits = isBrief && linesOf(pieces).every((line) => line.length <= MAX_LINE_CHARACTERS);
  return fits || pieces.length === 1 ? [pieces] : halves(pieces).flatMap(divided);
}

function linesOf(pieces) {
  const isShort = textOf(pieces).length <= MAX_LINE_CHARACTERS || pieces.length === 1;
  return (isShort ? [pieces] : halves(pieces)).map(textOf);
}

/** Cuts near the middle, and after punctuation if there is some within a sixth of the text. */
function halves(pieces) {
  const { length } = textOf(pieces);
  let position = 0;
  const costs = pieces.slice(0, -1).map(({ text }) => {
    position += text.length;
    return Math.abs(position - length / 2) - (CLAUSE_END.test(text) ? length / 6 : 0);
  });
  const cut = costs.indexOf(Math.min(...costs)) + 1;
  return [pieces.slice(0, cut), pieces.slice(cut)];
}

function textOf(pieces) {
  const texts = pieces.map(({ text }) => text);
  return texts.join("").trim();
}
