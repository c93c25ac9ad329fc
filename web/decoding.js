// Has the browser decode a recording. It can do that only on a page's thread, and all at once.

import { SAMPLE_RATE, UnityError } from "./common.js";
import { leastSeconds } from "./damage.js";

// An hour of stereo takes 1.4 GB while it is decoded, and much more would kill the page.
const MAX_SECONDS = 3600;
const METADATA_MILLISECONDS = 3000;
const ADVICE =
  "A 16 kHz WAV file of any length works: make one with `ffmpeg -i INPUT -ar 16000 output.wav`.";

/** Returns the samples of each channel at 16 kHz, and as `loss` a warning if some are missing. */
export async function decode(blob, signal) {
  const seconds = await durationOf(blob);
  signal?.throwIfAborted();
  if (Number.isFinite(seconds) && seconds > MAX_SECONDS) {
    const problem =
      "The recording is over an hour long, which is too much for a browser to decode.";
    throw new UnityError("memory", `${problem} ${ADVICE}`);
  }
  const bytes = new Uint8Array(await blob.arrayBuffer().catch(refuse));
  // Decoding takes the bytes away, so they are examined first.
  const expectedSeconds = leastSeconds(bytes, seconds);
  const context = new OfflineAudioContext(1, 1, SAMPLE_RATE);
  const sound = await context.decodeAudioData(bytes.buffer).catch(refuse);
  return {
    channels: Array.from({ length: sound.numberOfChannels }, (_, at) => sound.getChannelData(at)),
    loss: sound.duration < expectedSeconds ? lossAfter(sound.duration) : null,
  };
}

function refuse() {
  throw new UnityError("input", `This is not a recording that the browser can decode. ${ADVICE}`);
}

function lossAfter(seconds) {
  const problem = "the recording is cut short, damaged or joined from several files";
  return `${problem}, and only ${seconds.toFixed(1)} s of it could be read`;
}

/** Returns the length in seconds, or something that is not finite if the file does not tell. */
async function durationOf(blob) {
  const player = new Audio();
  player.preload = "metadata";
  player.src = URL.createObjectURL(blob);
  await new Promise((resolve) => {
    player.onloadedmetadata = resolve;
    player.onerror = resolve;
    setTimeout(resolve, METADATA_MILLISECONDS); // A hidden tab may put off loading any media.
  });
  URL.revokeObjectURL(player.src);
  return player.duration;
}
