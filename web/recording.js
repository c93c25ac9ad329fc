// Gives the worker a recording as the bytes of a file, a block at a time, without yielding.

import { isNode, SAMPLE_RATE } from "./common.js";

const fs = isNode ? await import("node:fs") : null;

const BLOCK_BYTES = 1 << 18;

/** Yields blocks that are not empty. `sound` comes from `soundOf` in index.js. */
export function* blocksOf({ blob, bytes, file, channels }) {
  if (channels) yield* wavOf(channels);
  else if (blob) yield* blocksOfBlob(blob);
  else if (file) yield* blocksOfFile(new URL(file));
  else if (bytes.length) yield bytes;
}

function* blocksOfBlob(blob) {
  const reader = new FileReaderSync();
  for (let start = 0; start < blob.size; start += BLOCK_BYTES) {
    yield new Uint8Array(reader.readAsArrayBuffer(blob.slice(start, start + BLOCK_BYTES)));
  }
}

function* blocksOfFile(url) {
  const descriptor = fs.openSync(url);
  try {
    const block = new Uint8Array(BLOCK_BYTES);
    for (;;) {
      const count = fs.readSync(descriptor, block);
      if (count === 0) return;
      yield block.subarray(0, count);
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

// As a WAV file, samples take the one path on which the runtime mixes channels.
function* wavOf(channels) {
  const numFrames = channels[0].length;
  yield wavHeader(channels.length, numFrames);
  for (let start = 0; start < numFrames; start += SAMPLE_RATE) {
    const count = Math.min(SAMPLE_RATE, numFrames - start);
    const block = new Float32Array(count * channels.length);
    channels.forEach((samples, channel) => {
      for (let i = 0; i < count; i++) block[i * channels.length + channel] = samples[start + i];
    });
    yield new Uint8Array(block.buffer);
  }
}

function wavHeader(numChannels, numFrames) {
  const frameBytes = 4 * numChannels;
  const dataBytes = numFrames * frameBytes;
  const tag = (name) => new Uint32Array(new TextEncoder().encode(name).buffer)[0];
  const halves = (first, second) => first | (second << 16);
  const floats = 3;
  const format = [halves(floats, numChannels), SAMPLE_RATE, SAMPLE_RATE * frameBytes];
  const words = [
    ...[tag("RIFF"), 36 + dataBytes, tag("WAVE")],
    ...[tag("fmt "), 16, ...format, halves(frameBytes, 32)],
    ...[tag("data"), dataBytes],
  ];
  return new Uint8Array(Uint32Array.from(words).buffer);
}
