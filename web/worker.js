// The worker that holds a model. It answers the requests of channel.js, one at a time.

import { isNode, UnityError } from "./common.js";
import { loadModel } from "./loading.js";
import { blocksOf } from "./recording.js";
import { Runtime } from "./runtime.js";
import { watch } from "./stopping.js";

let runtime;

const METHODS = {
  async load(options, send) {
    runtime = await Runtime.start(options);
    return loadModel(runtime, options, send);
  },
  translate: (options, send, keepsGoing) => runtime.translate(options, send, keepsGoing),
  transcribe: (options, send, keepsGoing) =>
    runtime.transcribe(options, blocksOf(options.sound), send, keepsGoing),
  memoryBytes: () => runtime.memoryBytes,
};

async function answer(port, { id, method, parameters, token }) {
  const keepsGoing = watch(token);
  if (!keepsGoing()) return; // It was given up while it waited.
  const send = (piece) => port.postMessage({ id, piece });
  try {
    port.postMessage({ id, value: await METHODS[method](parameters, send, keepsGoing) });
  } catch (error) {
    // After anything else, such as a trap, the runtime's memory cannot be trusted.
    if (!(error instanceof UnityError)) return port.postMessage({ crash: String(error) });
    port.postMessage({ id, error: { code: error.code, message: error.message } });
  }
}

// A browser drops the first message if this module, or one that it imports, awaits before here.
if (isNode) {
  const { parentPort } = await import("node:worker_threads");
  parentPort.on("message", (request) => answer(parentPort, request));
} else {
  self.onmessage = ({ data }) => answer(self, data);
  // Emscripten reports a module that cannot start twice, and `load` has passed on the first.
  self.onunhandledrejection = (event) => runtime || event.preventDefault();
}
