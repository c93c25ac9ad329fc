// The caller's end of a worker: requests go to it, and their pieces and answers come back.

import { isNode, UnityError } from "./common.js";
import { newToken, revoke } from "./stopping.js";

export class Channel {
  #worker;
  #pending = new Map();
  #nextId = 0;
  #whyClosed;

  static async open() {
    const url = new URL("./worker.js", import.meta.url);
    if (!isNode) return new Channel(new Worker(url, { type: "module" }));
    const threads = await import("node:worker_threads");
    // A worker would inherit flags that are only for the main script, such as --input-type.
    return new Channel(new threads.Worker(url, { execArgv: [] }));
  }

  constructor(worker) {
    this.#worker = worker;
    const fail = ({ message = "worker.js could not be loaded" }) =>
      this.close(new UnityError("unsupported", `The model's worker failed: ${message}`));
    if (isNode) {
      worker.on("message", (message) => this.#receive(message)).on("error", fail);
    } else {
      worker.onmessage = ({ data }) => this.#receive(data);
      worker.onerror = fail;
    }
  }

  /** Runs one of worker.js's methods. `onPiece` gets what it sends before its answer. */
  async request(method, parameters, onPiece, signal) {
    signal?.throwIfAborted();
    if (this.#whyClosed) throw this.#whyClosed;
    const id = this.#nextId++;
    const token = (signal || onPiece) && newToken(); // A callback that throws also ends the call.
    const abort = () => this.#settle(id, "reject", signal.reason);
    signal?.addEventListener("abort", abort);
    try {
      return await new Promise((resolve, reject) => {
        this.#worker.postMessage({ id, method, parameters, token });
        this.#pending.set(id, { resolve, reject, onPiece });
        this.#worker.ref?.();
      });
    } finally {
      signal?.removeEventListener("abort", abort);
      if (token) revoke(token);
    }
  }

  close(why = new UnityError("closed", "The model is closed. Load it again to use it.")) {
    this.#whyClosed ??= why;
    this.#worker.terminate();
    for (const id of this.#pending.keys()) this.#settle(id, "reject", this.#whyClosed);
  }

  #receive({ id, piece, value, error, crash }) {
    if (crash) return this.close(new UnityError("closed", `The model stopped: ${crash}`));
    if (error) return this.#settle(id, "reject", new UnityError(error.code, error.message));
    if (piece === undefined) return this.#settle(id, "resolve", value);
    try {
      this.#pending.get(id)?.onPiece?.(piece);
    } catch (thrown) {
      this.#settle(id, "reject", thrown);
    }
  }

  #settle(id, how, outcome) {
    this.#pending.get(id)?.[how](outcome);
    this.#pending.delete(id);
    // An idle model does not keep Node from exiting.
    if (this.#pending.size === 0) this.#worker.unref?.();
  }
}
