// What a release's page.js stands on: the model of manifest.json, run in this browser.

import { megabytes } from "./common.js";
import { load, toSrt, toVtt } from "./index.js";

const DEFAULT_TYPE = "q8_0";
const LANGUAGE_NAMES = new Intl.DisplayNames("en", { type: "language", fallback: "none" });

let model;

export async function connect(report) {
  const { name, variants } = await readManifest();
  const file = chooseFile(variants, new URLSearchParams(location.search).get("type"));
  const onProgress = ({ loaded, fromCache }) => {
    const amount = `${megabytes(loaded)} of ${megabytes(file.bytes)}`;
    const status = fromCache ? "Opening the model…" : `Downloading the model: ${amount}`;
    report({ model: name, status, fraction: loaded / file.bytes });
  };
  report({ model: name, status: "Opening the model…", fraction: 0 });
  const options = { sha256: file.sha256, size: file.bytes, onProgress };
  model = await load(encodeURIComponent(file.name), options);
  return {
    model: name,
    status: "The model runs in this browser. What you give it is not sent anywhere.",
    readsText: model.readsText,
    hearsSpeech: model.hearsSpeech,
    spokenLanguages: [],
    takesAnySource: model.directions.some(({ from }) => from === null),
    keyRequired: false,
    languages: model.languages.map((code) => ({
      code,
      name: nameOf(code),
      targets: targetsOf(code),
    })),
  };
}

export async function interpret({ text, file, source, target }, signal, onText) {
  const language = (code) => (code === "auto" ? undefined : code);
  const options = { from: language(source), to: language(target), signal };
  const onSegment = (segment) => onText(segment.text && `${segment.text} `);
  const result = await (file
    ? model.transcribe(file, { ...options, onSegment })
    : model.translate(text, { ...options, onText }));
  const answer = { translatedText: result.text, warnings: result.warnings };
  if (!file || !result.text) return answer;
  return { ...answer, subtitles: { srt: toSrt(result.segments), vtt: toVtt(result.segments) } };
}

async function readManifest() {
  try {
    const response = await fetch("manifest.json", { cache: "no-cache" });
    const manifest = await response.json();
    return { name: manifest.model.name, variants: [...manifest.variants] };
  } catch {
    throw new Error("manifest.json could not be read. It must be beside this page.");
  }
}

/** Returns the file of that type, or by default of `DEFAULT_TYPE` or else the smallest. */
function chooseFile(variants, type) {
  const whole = variants.filter(({ files }) => files.length === 1);
  if (whole.length === 0) {
    throw new Error("The model is too large for a browser: each of its types is split into parts.");
  }
  whole.sort((a, b) => a.bytes - b.bytes);
  const wanted = (type || DEFAULT_TYPE).toLowerCase();
  const matching = whole.filter((each) => each.type.toLowerCase() === wanted);
  if (type && matching.length === 0) {
    const types = new Set(whole.map((each) => each.type));
    throw new Error(`This page has no type ${type}. It has ${[...types].join(", ")}.`);
  }
  return (matching.find(({ format }) => format === "gguf") ?? matching[0] ?? whole[0]).files[0];
}

function targetsOf(code) {
  const { directions, languages, readsText } = model;
  if (directions.length === 0) return languages;
  const targets = directions
    .filter(({ from }) => from === null || from === code)
    .map(({ to }) => to);
  return readsText ? targets : [...targets, code]; // The last is transcribing.
}

/** Names the script or the region only if the model has the language in several. */
function nameOf(code) {
  const baseOf = (each) => each.split(/[_-]/)[0];
  const isAlone = model.languages.filter((each) => baseOf(each) === baseOf(code)).length === 1;
  try {
    return LANGUAGE_NAMES.of(isAlone ? baseOf(code) : code.replaceAll("_", "-")) ?? code;
  } catch {
    return code; // It does not have the form of a language's tag.
  }
}
