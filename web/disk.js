// Reads a model's file in Node.

const BLOCK_BYTES = 1 << 20;

/** Returns a stream of the file's bytes. A block is overwritten when the next is asked for. */
export async function streamOfFile(path) {
  const file = await (await import("node:fs/promises")).open(path);
  // Node's own streams allocate each block, and tens of megabytes of them wait to be collected.
  const block = new Uint8Array(BLOCK_BYTES);
  const pull = async (controller) => {
    let count = 0;
    try {
      count = (await file.read(block)).bytesRead;
    } finally {
      if (count === 0) await file.close();
    }
    if (count) controller.enqueue(block.subarray(0, count));
    else controller.close();
  };
  return new ReadableStream({ pull }, { highWaterMark: 0 });
}
