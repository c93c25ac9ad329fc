/** Downloads a model, or takes it from the cache, checks it, and starts it in a worker. */
export function load(url: string | URL, options?: LoadOptions): Promise<Model>;

export interface LoadOptions {
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
  /** The file must have this hash. If the cache has it, no request is made. */
  sha256?: string;
  /** The file's length in bytes. One that is too large is then refused before any request. */
  size?: number;
  /** If false, the cache is neither read nor written. */
  cache?: boolean;
  /** The default is one for each core, up to 4. A page that is not isolated gets only one. */
  threads?: number;
  /** The default is the fastest that runs here. */
  kernels?: "wasm_relaxed" | "wasm_simd" | "ggml";
}

export interface Progress {
  /** In bytes, like `total`. */
  loaded: number;
  /** Null if the host does not tell. */
  total: number | null;
  fromCache: boolean;
}

/** A model runs one call at a time, and the others wait. */
export interface Model {
  /** As the model spells them. An option also takes a two-letter code, or an English name. */
  readonly languages: string[];
  /** The pairs that the model is limited to, if it is. A `from` of null is any language. */
  readonly directions: { from: string | null; to: string }[];
  readonly readsText: boolean;
  readonly hearsSpeech: boolean;
  readonly threads: number;
  readonly kernels: string;

  translate(text: string, options?: TranslateOptions): Promise<Translation>;
  /** Writes down a recording or, with `to`, translates it. */
  transcribe(recording: Recording, options?: TranscribeOptions): Promise<Translation>;
  /** The size of the WebAssembly memory, which never shrinks. */
  memoryBytes(): Promise<number>;
  /** Frees the memory and the threads. Calls that have not finished are rejected. */
  close(): void;
}

/**
 * Mono samples at 16 kHz in [-1, 1], a file's contents or, in Node, a path.
 *
 * A 16 kHz WAV file is read a piece at a time. A browser decodes any other format whole, up to an
 * hour of it, and Node refuses it.
 */
export type Recording = Float32Array | Blob | ArrayBuffer | Uint8Array | string | URL;

export interface CallOptions {
  from?: string;
  to?: string;
  beamSize?: number;
  /** Rejects the call with the signal's reason, and stops its work. The model stays loaded. */
  signal?: AbortSignal;
}

export interface TranslateOptions extends CallOptions {
  /** Gets each sentence as soon as it is translated. The pieces join into the result's `text`. */
  onText?: (piece: string) => void;
}

export interface TranscribeOptions extends CallOptions {
  /** Names and context for Whisper. */
  prompt?: string;
  onSegment?: (segment: Segment) => void;
}

export interface Translation {
  text: string;
  /** If there are any, the text needs a look. Show them to the user. */
  warnings: string[];
  /** Whether the recording was cut short or damaged, so that this is the text of what is left. */
  incomplete: boolean;
  /** The placeholders and addresses that the model lost, and that were put back at a guess. */
  restored: string[];
  stopReason: "eos" | "length" | "repetition" | "no_input";
  score: number | null;
  language: string | null;
  sourceLanguage: string | null;
  segments: Segment[];
}

/** A sentence of a text, or a stretch of a recording. Times are in seconds, and 0 for a text. */
export interface Segment {
  text: string;
  source: string;
  start: number;
  end: number;
  language: string | null;
  words: Word[];
}

/** Only Whisper gives a word's times. They are 0 for other models. */
export interface Word {
  text: string;
  confidence: number | null;
  start: number;
  end: number;
}

/** Its message is written to be shown to the user. */
export class UnityError extends Error {
  readonly code: "download" | "damaged" | "memory" | "input" | "unsupported" | "closed";
}

/** These return the segments of a recording as the text of a subtitle file. */
export function toSrt(segments: Segment[]): string;
export function toVtt(segments: Segment[]): string;
