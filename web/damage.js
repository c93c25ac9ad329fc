// A browser decodes what it can of a recording, and says nothing of the rest: it skips damage, or
// stops at it. This finds that out from the file's own structure.

// The tracks of a video need not end together, and encoders pad the sound.
const SPARE_SECONDS = 1;
// FLAC counts its samples, so only resampling changes its length.
const FLAC_SPARE_SECONDS = 0.01;
// A header, or the padding and small tags after the sound, may take this much.
const SPARE_BYTES = 4096;
// A program that writes to a pipe leaves a size of about 0, or at least this.
const PLACEHOLDER_SIZE = 0x7fff0000;
const ID3V1_BYTES = 128;
const BROKEN = Infinity;

const textAt = (bytes, start, size) => String.fromCharCode(...bytes.subarray(start, start + size));
const bigEndian = (bytes, base = 256) => bytes.reduce((value, byte) => value * base + byte, 0);
// An upload can leave a line break at the end.
const isBlank = (byte) => byte === 0 || byte === 0x0a || byte === 0x0d;
const isPadding = (bytes) => bytes.length <= SPARE_BYTES && bytes.every(isBlank);
// Some programs append an ID3v1 tag to any kind of file.
const isEnding = (bytes) =>
  isPadding(bytes) || (bytes.length === ID3V1_BYTES && textAt(bytes, 0, 3) === "TAG");

/**
 * Returns the fewest seconds that decoding should give, or Infinity if some sound is surely lost.
 * `duration` is the length that a player found. It guesses that from the size if none is stated.
 */
export function leastSeconds(file, duration) {
  const bytes = file.subarray(id3BytesAt(file, 0));
  const head = textAt(bytes, 0, 64);
  const stated = Number.isFinite(duration) ? duration : 0;
  if (head.startsWith("OggS")) return isBrokenOgg(bytes) ? BROKEN : 0;
  if (/^RIFF.{4}WAVE/s.test(head)) return isBrokenWav(bytes) ? BROKEN : 0;
  if (head.startsWith("fLaC")) return stated - FLAC_SPARE_SECONDS;
  if (head.includes("ftyp")) return hasBrokenFragment(bytes) ? BROKEN : stated - SPARE_SECONDS;
  if (/webm|matroska/.test(head)) return Math.max(stated, secondsOfWebm(bytes)) - SPARE_SECONDS;
  if (/^(FORM|caff|RF64)/.test(head)) return 0; // Their plain samples can look like frames.
  return Math.max(/Xing|Info/.test(head) ? stated : 0, secondsOfFrames(bytes)) - SPARE_SECONDS;
}

function isBrokenWav(bytes) {
  const size = new DataView(bytes.buffer, bytes.byteOffset).getUint32(4, true);
  if (size < SPARE_BYTES || size >= PLACEHOLDER_SIZE) return false;
  const end = 8 + size;
  const goesOn = bytes.length - end > SPARE_BYTES && !/ID3|APE/.test(textAt(bytes, end, 4));
  return size > bytes.length || goesOn;
}

/** An MP4 file that was written in fragments has no index, so its length is that of what is left. */
function hasBrokenFragment(bytes) {
  let start = 0;
  let hasFragments = false;
  while (!isEnding(bytes.subarray(start))) {
    const type = textAt(bytes, start + 4, 4);
    if (!/^[\w ]{4}$/.test(type)) return hasFragments;
    hasFragments ||= type === "moof";
    const size = bigEndian(bytes.subarray(start, start + 4));
    if (size === 0) return false; // It goes on to the end.
    start += size === 1 ? Math.max(16, bigEndian(bytes.subarray(start + 8, start + 16))) : size;
  }
  return hasFragments && start > bytes.length;
}

function isBrokenOgg(bytes) {
  const headerBytes = 27;
  let start = 0;
  let isPastFirstPages = false;
  const nextNumbers = new Map();
  while (textAt(bytes, start, 4) === "OggS") {
    const beginsStream = bytes[start + 5] & 2;
    if (beginsStream && isPastFirstPages) return true; // Another file is joined to it.
    isPastFirstPages ||= !beginsStream;
    const numSizes = bytes[start + headerBytes - 1] ?? 0;
    const sizes = bytes.subarray(start + headerBytes, start + headerBytes + numSizes);
    const end = sizes.reduce((sum, size) => sum + size, start + headerBytes + numSizes);
    const page = bytes.subarray(start, end);
    if (end > bytes.length || !hasRightChecksum(page) || followsGap(page, nextNumbers)) return true;
    start = end;
  }
  return bytes.length - start > SPARE_BYTES;
}

/** Each stream numbers its pages. This keeps those that are due in `nextNumbers`. */
function followsGap(page, nextNumbers) {
  const header = new DataView(page.buffer, page.byteOffset);
  const stream = header.getUint32(14, true);
  const number = header.getUint32(18, true);
  const due = nextNumbers.get(stream) ?? number;
  // A capture of a broadcast jumps from its headers, which have no time, to where it began.
  const hasTime = header.getBigInt64(6, true) > 0n;
  if (hasTime || nextNumbers.has(stream)) nextNumbers.set(stream, number + 1);
  return number > due;
}

const OGG_CHECKSUMS = Int32Array.from({ length: 256 }, (_, byte) => {
  let sum = byte << 24;
  for (let bit = 0; bit < 8; bit++) sum = (sum << 1) ^ (sum < 0 ? 0x04c11db7 : 0);
  return sum;
});

function hasRightChecksum(page) {
  const field = 22; // Its own four bytes count as zeros.
  let sum = 0;
  for (let i = 0; i < page.length; i++) {
    const byte = i >= field && i < field + 4 ? 0 : page[i];
    sum = (sum << 8) ^ OGG_CHECKSUMS[(sum >>> 24) ^ byte];
  }
  return sum === new DataView(page.buffer, page.byteOffset).getInt32(field, true);
}

const WEBM_PARENTS = { segment: 0x18538067, info: 0x1549a966, cluster: 0x1f43b675, group: 0xa0 };
const WEBM = { nanosecondsPerTick: 0x2ad7b1, clusterTicks: 0xe7, block: 0xa1, simpleBlock: 0xa3 };

/** Returns the time that the shortest track spans. A browser's own recordings state no length. */
function secondsOfWebm(bytes) {
  const parents = Object.values(WEBM_PARENTS);
  const tracks = new Map();
  let secondsPerTick = 0.001;
  let clusterTicks = 0;
  for (let start = 0; !isEnding(bytes.subarray(start)); ) {
    const element = webmElementAt(bytes, start);
    if (!element) return BROKEN;
    const { id, bodyStart, end } = element;
    start = parents.includes(id) ? bodyStart : end;
    if (start > bytes.length) return BROKEN;
    const body = bytes.subarray(bodyStart, start);
    if (id === WEBM.nanosecondsPerTick) secondsPerTick = bigEndian(body) / 1e9;
    if (id === WEBM.clusterTicks) clusterTicks = bigEndian(body);
    if (id === WEBM.block || id === WEBM.simpleBlock) {
      const [track, high, low] = body;
      const ticks = clusterTicks + (((high << 24) >> 16) | low);
      tracks.set(track, { first: tracks.get(track)?.first ?? ticks, last: ticks });
    }
  }
  const spans = Array.from(tracks.values(), ({ first, last }) => last - first);
  return spans.length ? Math.min(...spans) * secondsPerTick : 0;
}

/** An element starts with its id and its size. The leading zeros of each give its length. */
function webmElementAt(bytes, start) {
  const lengthAt = (at) => Math.clz32(bytes[at]) - 23;
  const sizeStart = start + lengthAt(start);
  const bodyStart = sizeStart + lengthAt(sizeStart);
  if (sizeStart - start > 4 || bodyStart - sizeStart > 8) return null;
  const size = bytes.slice(sizeStart, bodyStart);
  size[0] &= 0xff >> size.length;
  const id = bigEndian(bytes.subarray(start, sizeStart));
  return { id, bodyStart, end: bodyStart + bigEndian(size) };
}

/** Adds up the frames of MP3 or raw AAC. Only tags and padding may lie between them. */
function secondsOfFrames(bytes) {
  let seconds = 0;
  let start = nextFrames(bytes, 0);
  while (start < bytes.length) {
    const frame = frameAt(bytes, start);
    if (frame) {
      seconds += frame.seconds;
      start += frame.size;
      continue;
    }
    const next = nextFrames(bytes, start);
    const isSmallEnding = next >= bytes.length && next - start <= SPARE_BYTES;
    if (!isSmallEnding && !isFiller(bytes.subarray(start, next))) return BROKEN;
    start = next;
  }
  return start > bytes.length && !isFiller(bytes.subarray(-ID3V1_BYTES)) ? BROKEN : seconds;
}

/** A tag has its name at its start or, in ID3v1's 128 bytes or a footer, near its end. */
function isFiller(bytes) {
  const end = String.fromCharCode(...bytes.subarray(-160));
  return (
    isPadding(bytes) || /^(ID3|TAG|APETAGEX|LYRICS)/.test(textAt(bytes, 0, 8)) || /TAG/.test(end)
  );
}

/** Returns where three frames next follow each other. Any bytes may look like one or two. */
function nextFrames(bytes, from) {
  const startsRun = (at, count) => {
    const frame = frameAt(bytes, at);
    return frame && (count === 1 || startsRun(at + frame.size, count - 1));
  };
  let start = from;
  while (start < bytes.length && !startsRun(start, 3)) start += id3BytesAt(bytes, start) || 1;
  return start;
}

function id3BytesAt(bytes, start) {
  if (bytes[start] !== 0x49 || textAt(bytes, start, 3) !== "ID3" || bytes[start + 3] > 4) return 0;
  return 10 + bigEndian(bytes.subarray(start + 6, start + 10), 128);
}

const AAC_RATES = [
  96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000,
];
const MPEG_1_RATES = [44100, 48000, 32000];
const MPEG_1_KILOBITS = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const MPEG_2_KILOBITS = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];

/** Returns the size and the seconds of the frame that starts here, or null. */
function frameAt(bytes, start) {
  if (bytes[start] !== 0xff) return null;
  const header = bytes.subarray(start, start + 7);
  if ((header[1] & 0xf6) === 0xf0) return aacFrame(header);
  return (header[1] & 0xe6) === 0xe2 ? mp3Frame(header) : null;
}

function aacFrame(header) {
  const rate = AAC_RATES[(header[2] >> 2) & 15];
  const size = ((header[3] & 3) << 11) | (header[4] << 3) | (header[5] >> 5);
  return rate && size >= 7 ? { size, seconds: (1024 * (1 + (header[6] & 3))) / rate } : null;
}

function mp3Frame(header) {
  const version = (header[1] >> 3) & 3;
  const isMpeg1 = version === 3;
  const rate = MPEG_1_RATES[(header[2] >> 2) & 3] * [0.25, 0, 0.5, 1][version];
  const kilobits = (isMpeg1 ? MPEG_1_KILOBITS : MPEG_2_KILOBITS)[header[2] >> 4];
  if (!rate || !kilobits) return null;
  const numSamples = isMpeg1 ? 1152 : 576;
  const padding = (header[2] >> 1) & 1;
  const size = Math.floor((numSamples * kilobits * 125) / rate) + padding;
  return { size, seconds: numSamples / rate };
}
