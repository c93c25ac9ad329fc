// Keeps downloaded models. Storage may be absent or full, so only `read` ever throws.
//
// A model's bytes are kept under their SHA-256, beside a record of where they came from. The record
// is written first, so that room is made before the bytes come. Either may be found alone or half
// written, after a crash or while another tab loads the same model.

import { isNode } from "./common.js";
import { streamOfFile } from "./disk.js";

const MAX_UNUSED_MILLISECONDS = 30 * 24 * 3600 * 1000;
const MAX_TOTAL_BYTES = 2e9;

const ignore = () => null;

export class ModelCache {
  #store;

  /** Returns null where there is no storage, as on a page that is served over plain HTTP. */
  static async open() {
    const store = await (isNode ? folderStore() : browserStore()).catch(ignore);
    return store && new ModelCache(store);
  }

  constructor(store) {
    this.#store = store;
  }

  /** Returns the record of the file with this hash or, with none, of the last from this URL. */
  async find(url, sha256) {
    const records = (await this.#records()).filter(({ size }) => size > 0);
    return records.find((each) => (sha256 ? each.sha256 === sha256 : each.url === url));
  }

  /** Returns a stream of the file's bytes. */
  read({ sha256 }) {
    return this.#store.stream(sha256);
  }

  async noteUse(record) {
    await this.#makeRoomFor(record);
    const text = JSON.stringify({ ...record, lastUse: Date.now() });
    return this.#store.write(`${record.sha256}.json`, text).then(() => true, ignore);
  }

  async add(record, stream) {
    try {
      if (await this.noteUse(record)) await this.#store.write(record.sha256, stream);
    } catch {
      await this.remove(record);
    }
  }

  async remove({ sha256 }) {
    await this.#store.delete(sha256).catch(ignore);
    await this.#store.delete(`${sha256}.json`).catch(ignore);
  }

  /** Removes the files that this one replaces, those long unused, and the oldest of too many. */
  async #makeRoomFor(record) {
    let totalBytes = record.size;
    for (const other of await this.#records()) {
      if (other.sha256 === record.sha256) continue;
      const isRecent = Date.now() - other.lastUse < MAX_UNUSED_MILLISECONDS;
      const fits = totalBytes + other.size <= MAX_TOTAL_BYTES;
      if (isRecent && fits && other.url !== record.url) totalBytes += other.size;
      else await this.remove(other);
    }
  }

  /** Returns the records, the last used first. One that is damaged or lost has only its hash. */
  async #records() {
    const names = (await this.#store.names().catch(ignore)) ?? [];
    const records = [];
    for (const sha256 of new Set(names.flatMap((name) => name.match(/^[0-9a-f]{64}/) ?? []))) {
      const read = this.#store.text(`${sha256}.json`).then(JSON.parse);
      records.push({ lastUse: 0, ...(await read.catch(ignore)), sha256 });
    }
    return records.sort((a, b) => b.lastUse - a.lastUse);
  }
}

// A store has names. Each is written and read as a string or as a stream.

async function browserStore() {
  const cache = await caches.open("unity-ggml");
  const key = (name) => `/unity-ggml/${name}`; // It must look like a URL, but is never requested.
  return {
    names: async () => (await cache.keys()).map(({ url }) => url.split("/").at(-1)),
    text: async (name) => (await cache.match(key(name))).text(),
    stream: async (name) => (await cache.match(key(name))).body,
    write: (name, body) => cache.put(key(name), new Response(body)),
    delete: (name) => cache.delete(key(name)),
  };
}

async function folderStore() {
  const fs = await import("node:fs/promises");
  const { homedir } = await import("node:os");
  const folder = `${process.env.XDG_CACHE_HOME || `${homedir()}/.cache`}/unity-ggml/web`;
  await fs.mkdir(folder, { recursive: true, mode: 0o700 });
  return {
    names: () => fs.readdir(folder),
    text: (name) => fs.readFile(`${folder}/${name}`, "utf8"),
    stream: (name) => streamOfFile(`${folder}/${name}`),
    write: (name, body) => fs.writeFile(`${folder}/${name}`, body),
    delete: (name) => fs.rm(`${folder}/${name}`, { force: true }),
  };
}
