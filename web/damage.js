// A browser decodes what it can of a recording, and says nothing of the rest. This finds that out.

// The tracks of a video need not end together.
const SPARE_SECONDS = 1;
// A WAV file's header, or the padding and tags after its sound, may take this much.
const SPARE_BYTES = 4096;
// A program that writes to a pipe leaves a size of about 0, or at least this.
const PLACEHOLDER_SIZE = 0x7fff0000;

const textAt = (bytes, start, size) => String.fromCharCode(...bytes.subarray(start, start + size));

/** Returns whether the file's own structure shows that a browser will not read all of its sound. */
export function isBroken(bytes) {
  if (textAt(bytes, 0, 4) === "OggS") return isBrokenOgg(bytes);
  return textAt(bytes, 0, 4) === "RIFF" && textAt(bytes, 8, 4) === "WAVE" && isBrokenWav(bytes);
}

/** Returns the fewest seconds that decoding should give, from the length that a player found. */
export function leastSeconds(bytes, duration) {
  return Number.isFinite(duration) && statesItsLength(bytes) ? duration - SPARE_SECONDS : 0;
}

function isBrokenWav(bytes) {
  const size = new DataView(bytes.buffer).getUint32(4, true);
  if (size < SPARE_BYTES || size >= PLACEHOLDER_SIZE) return false;
  const end = 8 + size;
  const goesOn = bytes.length - end > SPARE_BYTES && !/ID3|APE/.test(textAt(bytes, end, 4));
  return size > bytes.length || goesOn;
}

function isBrokenOgg(bytes) {
  const headerBytes = 27;
  let start = 0;
  let isPastFirstPages = false;
  while (textAt(bytes, start, 4) === "OggS") {
    const beginsStream = bytes[start + 5] & 2;
    if (beginsStream && isPastFirstPages) return true; // Another file is joined to it.
    isPastFirstPages ||= !beginsStream;
    const numSizes = bytes[start + headerBytes - 1] ?? 0;
    const sizes = bytes.subarray(start + headerBytes, start + headerBytes + numSizes);
    start += sizes.reduce((sum, size) => sum + size, headerBytes + numSizes);
  }
  return start > bytes.length || bytes.length - start > SPARE_BYTES;
}

/** FLAC, MP4, WebM and an MP3 with a Xing frame do. For others, a player guesses from the size. */
function statesItsLength(bytes) {
  const tagSize = bytes.subarray(6, 10).reduce((size, byte) => (size << 7) | byte, 0);
  const start = textAt(bytes, textAt(bytes, 0, 3) === "ID3" ? 10 + tagSize : 0, 64);
  return /fLaC|ftyp|webm|matroska|Xing|Info/.test(start);
}
