// Starts the best build of the runtime, and wraps the functions of glue.cpp.

import { isNode, sharesMemory, UnityError } from "./common.js";

// More gain little on models that a browser can hold, and each costs memory.
const MAX_DEFAULT_THREADS = 4;
const MEMORY_LIMIT_BYTES = 2 ** 32;

// The code of the error for each status of glue.cpp. With no file system, 1 can only mean memory.
const CODES = { "-1": "undecoded", 1: "memory", 2: "damaged" };

export class Runtime {
  #module;
  #threads;
  #kernels;

  static async start({ threads, kernels }) {
    const runtime = new Runtime();
    runtime.#threads = await threadsToUse(threads);
    runtime.#kernels = kernels;
    const name = `unity-${instructionsFor(kernels)}${runtime.#threads > 1 ? "-threads" : ""}`;
    try {
      const { default: create } = await import(`./${name}.js`);
      runtime.#module = await create({ threads: runtime.#threads, printErr: () => {} });
    } catch (error) {
      const problem = `The runtime (${name}.js and ${name}.wasm) could not be started`;
      throw new UnityError("unsupported", `${problem}: ${error.message}`);
    }
    return runtime;
  }

  get memoryBytes() {
    return this.#module.wasmMemory.buffer.byteLength;
  }

  /** Returns a view of the module's memory. It is good only until the next call. */
  view(address, size) {
    return new Uint8Array(this.#module.wasmMemory.buffer, address >>> 0, size);
  }

  /** Acts as C's realloc does, and so returns 0 if there is no room. */
  resize(address, size) {
    return size < MEMORY_LIMIT_BYTES ? this.#module._web_resize(address, size) >>> 0 : 0;
  }

  free(address) {
    this.#module._free(address);
  }

  sha256(address, size) {
    return this.#call("sha256", address, size);
  }

  open(address, size) {
    this.#call("open", address, size);
  }

  /** Makes the open model ready, after which its file may be freed. Returns its description. */
  prepare() {
    const description = this.#call("start", this.#threads, this.#kernels);
    const rows = description.directions.split("\n").map((line) => line.split("\t"));
    const directions = rows
      .filter(([, to]) => to)
      .map(([from, to]) => ({ from: from || null, to }));
    return { ...description, directions };
  }

  translate({ from, to, beamSize, text }, onPiece, keepsGoing) {
    this.#listen(onPiece, keepsGoing);
    return this.#call("translate", from, to, beamSize, text);
  }

  /** `blocks` is a generator of the bytes of a WAV file. */
  transcribe({ from, to, beamSize, prompt }, blocks, onPiece, keepsGoing) {
    let rest = new Uint8Array();
    let failure;
    this.#listen(onPiece, () => !failure && keepsGoing());
    this.#module.readBytes = (target, capacity) => {
      try {
        if (rest.length === 0) rest = blocks.next().value ?? rest;
      } catch (error) {
        failure = new UnityError("input", `The recording could not be read: ${error.message}`);
      }
      const count = Math.min(capacity, rest.length);
      this.view(target, count).set(rest.subarray(0, count));
      rest = rest.subarray(count);
      return count;
    };
    try {
      const translation = this.#call("transcribe", from, to, beamSize, prompt);
      if (failure) throw failure;
      return translation;
    } catch (error) {
      throw failure ?? error;
    } finally {
      this.#module.readBytes = null;
      blocks.return();
    }
  }

  #listen(onPiece, keepsGoing) {
    this.#module.onPiece = (address) => onPiece(this.#readJson(address));
    this.#module.keepsGoing = keepsGoing;
  }

  /** Each argument is a number, a string, or undefined for C's 0. */
  #call(name, ...values) {
    const strings = [];
    try {
      const numbers = values.map((value) => {
        if (typeof value !== "string") return value ?? 0;
        strings.push(this.#newString(value));
        return strings.at(-1);
      });
      const { value, status, message } = this.#readJson(this.#module[`_web_${name}`](...numbers));
      if (status === undefined) return value;
      throw new UnityError(CODES[status] ?? "input", message.replace(/^the buffer: /, ""));
    } finally {
      for (const address of strings) this.free(address);
    }
  }

  #newString(text) {
    const bytes = new TextEncoder().encode(`${text}\0`);
    const address = this.resize(0, bytes.length);
    if (!address) throw new UnityError("memory", "out of memory");
    this.view(address, bytes.length).set(bytes);
    return address;
  }

  #readJson(address) {
    const bytes = this.view(address);
    // It is copied, as a decoder refuses shared memory.
    return JSON.parse(new TextDecoder().decode(bytes.slice(0, bytes.indexOf(0))));
  }
}

async function threadsToUse(wanted = MAX_DEFAULT_THREADS) {
  if (!sharesMemory) return 1;
  if (isNode) return Math.min(wanted, (await import("node:os")).availableParallelism());
  return Math.min(wanted, navigator.hardwareConcurrency ?? 1);
}

function instructionsFor(kernels) {
  const select = [0xfd, 0x52];
  if (!globalThis.WebAssembly?.validate(moduleWith(select))) {
    throw new UnityError("unsupported", "This browser cannot run WebAssembly with SIMD.");
  }
  const allowsRelaxed = kernels === undefined || kernels === "wasm_relaxed";
  return allowsRelaxed && hasRelaxedProduct() ? "relaxed" : "simd";
}

/** It is tried, because an early V8 has the instruction and loses its third operand. */
function hasRelaxedProduct() {
  const dotAndAdd = [0xfd, 0x93, 0x02];
  try {
    const { exports } = new WebAssembly.Instance(new WebAssembly.Module(moduleWith(dotAndAdd)));
    return exports[""](3) === 3 * 3 + 3;
  } catch {
    return false;
  }
}

/** Its one function applies the instruction to three vectors of a number, and returns a lane. */
function moduleWith(opcode) {
  const sized = (bytes) => [bytes.length, ...bytes];
  const header = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const types = [1, ...sized([1, 0x60, 1, 0x7f, 1, 0x7f])];
  const functions = [3, ...sized([1, 0])];
  const exports = [7, ...sized([1, 0, 0, 0])];
  const splat = [0x20, 0, 0xfd, 0x11];
  const firstLane = [0xfd, 0x1b, 0];
  const body = [0, ...splat, ...splat, ...splat, ...opcode, ...firstLane, 0x0b];
  const code = [10, ...sized([1, ...sized(body)])];
  return Uint8Array.from([...header, ...types, ...functions, ...exports, ...code]);
}
