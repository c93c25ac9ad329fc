// Brings a model into the runtime from the cache, a host or a disk, and checks it.

import { ModelCache } from "./cache.js";
import { isNode, megabytes, UnityError } from "./common.js";
import { streamOfFile } from "./disk.js";
import { ModelFile } from "./model-file.js";

// What hosts send in place of a model, by how it starts.
const IMPOSTORS = [
  [/^\s*</, "a web page"],
  [/^version https:\/\/git-lfs/, "a Git LFS pointer"],
  [/^$/, "empty"],
];

/** Returns the model's description. The options are those of `load`. */
export async function loadModel(runtime, options, onProgress) {
  const loader = new Loader(runtime, options, onProgress);
  await loader.open(options.cache ?? true);
  try {
    return loader.file.start();
  } catch (error) {
    if (error.code === "memory") await loader.uncache();
    throw error;
  }
}

class Loader {
  #cache;
  #record;

  constructor(runtime, { address, sha256, size }, onProgress) {
    this.file = new ModelFile(runtime);
    this.url = new URL(address);
    // These parts may hold a secret, which should not be shown.
    const hidden = { username: "", password: "", search: "", hash: "" };
    this.name = Object.assign(new URL(address), hidden).href;
    this.sha256 = sha256?.toLowerCase();
    this.size = size;
    this.onProgress = onProgress;
  }

  async open(usesCache) {
    if (this.size) this.file.reserve(this.size);
    if (isNode && this.url.protocol === "file:") return this.#receive(await this.#readDisk());
    if (usesCache && this.url.protocol.startsWith("http")) this.#cache = await ModelCache.open();
    if (!this.#cache) return this.#receive(await this.#request());

    // With no hash to go by, the host is asked whether its file is still the one that was cached.
    const { href } = this.url;
    const version = this.sha256 ? null : await versionAt(href);
    const cached = await this.#cache.find(href, this.sha256);
    const isCurrent = this.sha256 || (version && version === cached?.version);
    if (cached && isCurrent && (await this.#openCached(cached))) return;

    let response;
    try {
      response = await this.#request();
    } catch (error) {
      if (error.isOutage && cached && (await this.#openCached(cached))) return;
      throw error;
    }
    const sha256 = await this.#receive(response);
    this.#record = { url: href, version, sha256, size: this.file.size };
    await this.#cache.add(this.#record, this.file.stream());
  }

  async uncache() {
    if (this.#record) await this.#cache.remove(this.#record);
  }

  /** Returns whether the entry was whole. If it was not, it is removed. */
  async #openCached(record) {
    try {
      this.file.reserve(record.size);
      const report = (loaded) => this.onProgress({ loaded, total: record.size, fromCache: true });
      await this.file.fill(await this.#cache.read(record), report);
      if (this.file.sha256() === record.sha256) {
        this.file.open();
        this.#record = record;
        await this.#cache.noteUse(record);
        return true;
      }
    } catch (error) {
      if (error.code === "memory") throw error;
    }
    await this.#cache.remove(record);
    return false;
  }

  async #readDisk() {
    const { statSync } = await import("node:fs");
    try {
      const status = statSync(this.url);
      if (!status.isFile()) throw new Error(`${this.name} is not a file`);
      const headers = { "Content-Length": status.size };
      return new Response(await streamOfFile(this.url), { headers });
    } catch (error) {
      throw new UnityError("download", `The model could not be read: ${error.message}`);
    }
  }

  async #request() {
    const failed = (why, isOutage) => {
      const error = new UnityError("download", `The model could not be downloaded: ${why}.`);
      return Object.assign(error, { isOutage });
    };
    // The browser's own cache would keep a second copy, and might answer with an old one.
    const response = await fetch(this.url, { cache: "no-store" }).catch(() => {
      throw failed(`${this.name} is out of reach, or closed to this page`, true);
    });
    if (response.ok && response.body) return response;
    throw failed(`${this.name} answered with status ${response.status}`, response.status >= 500);
  }

  /** Reads, checks and opens the file. Returns its hash, if anything needs that. */
  async #receive(response) {
    // A compressed body is longer than its header says, and a page cannot always see that it is one.
    const isEncoded = response.headers.has("Content-Encoding");
    const stated = isEncoded ? null : Number(response.headers.get("Content-Length")) || null;
    const expected = this.size ?? stated;
    if (expected) this.file.reserve(expected);
    const report = (loaded) =>
      this.onProgress({ loaded, total: loaded <= expected ? expected : null, fromCache: false });
    await this.file.fill(response.body, report).catch((error) => {
      throw error instanceof UnityError ? error : this.#cutShort(expected);
    });

    const start = new TextDecoder().decode(this.file.slice(0, 64));
    const impostor = IMPOSTORS.find(([pattern]) => pattern.test(start));
    if (impostor) throw new UnityError("download", `${this.name} is ${impostor[1]}, not a model.`);
    if (this.file.size < this.size) throw this.#cutShort(expected);
    const sha256 = this.sha256 || this.#cache ? this.file.sha256() : null;
    if (this.size && this.file.size !== this.size)
      throw this.#damaged("it is longer than expected");
    if (this.sha256 && sha256 !== this.sha256) throw this.#damaged("its SHA-256 is wrong");
    try {
      this.file.open();
    } catch (error) {
      // The runtime's own advice, to give a path, is no help here.
      if (error.code === "input" && error.message.includes("split file")) {
        throw new UnityError("input", `${this.name} is part of a split file. Give a whole one.`);
      }
      throw error.code === "damaged" ? this.#damaged(error.message) : error;
    }
    return sha256;
  }

  #cutShort(expected) {
    const whole = expected > this.file.size ? ` of ${megabytes(expected)}` : "";
    const amount = `${megabytes(this.file.size)}${whole}`;
    return new UnityError("download", `The model's download was cut short, after ${amount}.`);
  }

  #damaged(why) {
    return new UnityError("damaged", `${this.name} is damaged, or the wrong file: ${why}.`);
  }
}

/** Returns a text that changes when the file does, or null if the host gives none. */
async function versionAt(url) {
  const response = await fetch(url, { method: "HEAD", cache: "no-store" }).catch(() => null);
  if (!response?.ok) return null;
  const header = (name) => response.headers.get(name);
  if (!header("ETag") && !header("Last-Modified")) return null;
  return JSON.stringify(["ETag", "Last-Modified", "Content-Length"].map(header));
}
