// The module's public side, which runs on the caller's thread. index.d.ts documents it.

import { Channel } from "./channel.js";
import { isNode, UnityError } from "./common.js";
import { decode } from "./decoding.js";

export { toSrt, toVtt } from "./subtitles.js";
export { UnityError };

// Unlike instanceof, this also knows the objects of another frame.
const isA = (kind, value) => Object.prototype.toString.call(value) === `[object ${kind}]`;
const isText = (value) => typeof value === "string" && !value.includes("\0");
const isCount = (value) => Number.isSafeInteger(value) && value > 0;

// What each option must be, in words and as a test.
const TEXT = ["a string with no NUL character", isText];
const COUNT = ["a whole number from 1 to 512", (value) => isCount(value) && value <= 512];
const FUNCTION = ["a function", (value) => typeof value === "function"];
const SIGNAL = ["an AbortSignal", (value) => isA("AbortSignal", value)];
const LOAD_OPTIONS = {
  onProgress: FUNCTION,
  signal: SIGNAL,
  sha256: ["64 hexadecimal digits", (value) => isText(value) && /^[0-9a-f]{64}$/i.test(value)],
  size: ["a number of bytes", isCount],
  cache: ["true or false", (value) => typeof value === "boolean"],
  threads: COUNT,
  kernels: TEXT,
};
const CALL_OPTIONS = { from: TEXT, to: TEXT, beamSize: COUNT, signal: SIGNAL };

export async function load(url, options = {}) {
  const { onProgress, signal, ...settings } = checked(options, LOAD_OPTIONS);
  const address = await absolute(url);
  const channel = await Channel.open();
  try {
    const description = await channel.request("load", { ...settings, address }, onProgress, signal);
    return new Model(channel, description);
  } catch (error) {
    channel.close();
    throw error;
  }
}

class Model {
  #channel;

  constructor(channel, description) {
    this.#channel = channel;
    Object.assign(this, description);
  }

  async translate(text, options = {}) {
    const { onText, signal, ...settings } = checked(options, { ...CALL_OPTIONS, onText: FUNCTION });
    if (typeof text !== "string") throw new TypeError("the text must be a string");
    if (!this.readsText) throw new UnityError("input", "This model takes recordings, not text.");
    // A NUL would end the text early. As in Python, it becomes a space.
    const parameters = { ...settings, text: text.replaceAll("\0", " ") };
    return this.#channel.request("translate", parameters, onText, signal);
  }

  async transcribe(recording, options = {}) {
    const kinds = { ...CALL_OPTIONS, prompt: TEXT, onSegment: FUNCTION };
    const { onSegment, signal, ...settings } = checked(options, kinds);
    if (!this.hearsSpeech) throw new UnityError("input", "This model takes text, not recordings.");
    const run = (sound) =>
      this.#channel.request("transcribe", { ...settings, sound }, onSegment, signal);
    const sound = await soundOf(recording);
    try {
      return await run(sound);
    } catch (error) {
      if (error?.code !== "undecoded") throw error;
      if (!globalThis.OfflineAudioContext) throw new UnityError("input", error.message);
    }
    const { channels, loss } = await decode(sound.blob, signal);
    const result = await run({ channels });
    return loss ? { ...result, warnings: [loss, ...result.warnings], incomplete: true } : result;
  }

  memoryBytes() {
    return this.#channel.request("memoryBytes");
  }

  close() {
    this.#channel.close();
  }
}

/** Returns the options that are set. Throws if one is unknown, or of the wrong kind. */
function checked(options, kinds) {
  check("the options", options, ["an object", (value) => value && typeof value === "object"]);
  const given = Object.entries(options).filter(
    ([, value]) => value !== undefined && value !== null,
  );
  for (const [name, value] of given) {
    if (!Object.hasOwn(kinds, name)) {
      throw new TypeError(`${name} is not an option; they are ${Object.keys(kinds).join(", ")}`);
    }
    check(name, value, kinds[name]);
  }
  return Object.fromEntries(given);
}

function check(name, value, [expected, isRight]) {
  if (!isRight(value)) throw new TypeError(`${name} must be ${expected}`);
}

/** Returns a URL that means the same in the worker. In Node, a path becomes a `file:` URL. */
async function absolute(url) {
  if (isA("URL", url)) return url.href;
  check("the address", url, TEXT);
  if (!isNode) return new URL(url, globalThis.document?.baseURI ?? location.href).href;
  if (/^(https?|file):\/\//i.test(url)) return new URL(url).href;
  return (await import("node:url")).pathToFileURL(url).href;
}

/** Returns the recording in a form that the worker can read without yielding. */
async function soundOf(recording) {
  if (isA("Float32Array", recording)) return { channels: [recording] };
  if (isA("ArrayBuffer", recording)) return soundOf(new Uint8Array(recording));
  if (isA("Uint8Array", recording)) {
    return isNode ? { bytes: recording } : { blob: new Blob([recording]) };
  }
  if (isA("Blob", recording) || isA("File", recording)) {
    return isNode ? soundOf(await recording.arrayBuffer()) : { blob: recording };
  }
  if (isNode && (typeof recording === "string" || isA("URL", recording))) {
    return { file: await absolute(recording) };
  }
  throw new TypeError("a recording must be a Float32Array, a Blob, bytes or, in Node, a path");
}
