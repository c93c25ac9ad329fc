// Tells a worker to stop a call. It is busy then, and reads no messages, so it polls a token.
//
// The token is a flag in shared memory where there is any. Elsewhere it is a blob's URL, which the
// worker can read without yielding, and which the caller revokes.

import { sharesMemory } from "./common.js";

const POLL_MILLISECONDS = 100;

export function newToken() {
  return sharesMemory ? new Int32Array(new SharedArrayBuffer(4)) : URL.createObjectURL(new Blob());
}

export function revoke(token) {
  if (typeof token === "string") URL.revokeObjectURL(token);
  else Atomics.store(token, 0, 1);
}

/** Returns a function that says whether the token still holds. It is cheap to call often. */
export function watch(token) {
  if (token instanceof Int32Array) return () => Atomics.load(token, 0) === 0;
  if (!token || !readsBlobs()) return () => true;
  let holds = true;
  let nextPoll = 0;
  return () => {
    if (holds && performance.now() >= nextPoll) {
      holds = exists(token);
      nextPoll = performance.now() + POLL_MILLISECONDS;
    }
    return holds;
  };
}

let blobsAreReadable;

// A Content-Security-Policy may forbid it, which must not look like a request to stop.
function readsBlobs() {
  blobsAreReadable ??= exists(URL.createObjectURL(new Blob()));
  return blobsAreReadable;
}

function exists(url) {
  try {
    const request = new XMLHttpRequest();
    request.open("GET", url, false);
    request.send();
    return request.status === 200;
  } catch {
    return false;
  }
}
