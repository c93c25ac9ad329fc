// What the caller's side and the worker's side both need.

export const isNode = Boolean(globalThis.process?.versions?.node) && !globalThis.location;

export const sharesMemory = isNode || Boolean(globalThis.crossOriginIsolated);

export const SAMPLE_RATE = 16000;

export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

export class UnityError extends Error {
  name = "UnityError";

  constructor(code, message) {
    super(message);
    this.code = code;
  }
}
