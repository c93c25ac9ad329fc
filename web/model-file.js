// A model's file in the runtime's memory. Its bytes stream in and out, so no other copy is held.

import { isNode, megabytes, UnityError } from "./common.js";

const BLOCK_BYTES = 1 << 20;
const PLACE = isNode ? "WebAssembly" : "this browser";

export class ModelFile {
  #runtime;
  #address = 0;
  #capacity = 0;
  size = 0;

  constructor(runtime) {
    this.#runtime = runtime;
  }

  /** Makes room for a file of this size. Throws if its weights would not fit beside it. */
  reserve(size) {
    if (size <= this.#capacity) return;
    this.#resize(size);
    const weights = this.#runtime.resize(0, size);
    if (!weights) throw tooLarge(size);
    this.#runtime.free(weights);
  }

  /** Replaces the contents with those of a stream. `onGrowth` gets the size after each block. */
  async fill(stream, onGrowth) {
    this.size = 0;
    for await (const block of blocksIn(stream)) {
      const end = this.size + block.length;
      // The file is the last thing in memory, so it grows in place.
      if (end > this.#capacity) this.#resize(end + 4 * BLOCK_BYTES);
      this.#runtime.view(this.#address + this.size, block.length).set(block);
      this.size = end;
      onGrowth(end);
    }
  }

  /** Returns a copy of the bytes from `start`. */
  slice(start, maxBytes) {
    return this.#runtime.view(this.#address + start, Math.min(maxBytes, this.size - start)).slice();
  }

  /** A block of the stream is overwritten when the next is asked for. */
  stream() {
    const block = new Uint8Array(BLOCK_BYTES);
    let start = 0;
    const pull = (controller) => {
      const count = Math.min(BLOCK_BYTES, this.size - start);
      block.set(this.#runtime.view(this.#address + start, count));
      controller.enqueue(block.subarray(0, count));
      start += count;
      if (start === this.size) controller.close();
    };
    return new ReadableStream({ pull }, { highWaterMark: 0 });
  }

  sha256() {
    return this.#runtime.sha256(this.#address, this.size);
  }

  /** Has the runtime check the file, and open it. */
  open() {
    this.#explainingMemory(() => this.#runtime.open(this.#address, this.size));
  }

  /** Moves the weights into the runtime, frees the file, and returns the model's description. */
  start() {
    const description = this.#explainingMemory(() => this.#runtime.prepare());
    this.#runtime.free(this.#address);
    return description;
  }

  #resize(capacity) {
    const address = this.#runtime.resize(this.#address, capacity);
    if (!address) throw tooLarge(capacity);
    this.#address = address;
    this.#capacity = capacity;
  }

  #explainingMemory(step) {
    try {
      return step();
    } catch (error) {
      throw error.code === "memory" ? tooLarge(this.size) : error;
    }
  }
}

/** Reads into one block again and again, as new ones would pile up until they were collected. */
async function* blocksIn(stream) {
  let reader;
  try {
    reader = stream.getReader({ mode: "byob" });
  } catch {
    reader = stream.getReader(); // Not every stream can do that. This reader ignores the block.
  }
  let next = await reader.read(new Uint8Array(BLOCK_BYTES));
  while (!next.done) {
    yield next.value;
    next = await reader.read(new Uint8Array(next.value.buffer));
  }
}

function tooLarge(size) {
  const need = `it needs at least ${megabytes(2 * size)} of memory`;
  const advice = "Use a smaller model or type.";
  return new UnityError("memory", `The model is too large for ${PLACE}: ${need}. ${advice}`);
}
