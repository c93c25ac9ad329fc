// The page of the server and of a release, which differ only in their backend.js. That has:
//
//   connect(report)                     describes the model, and may report its loading first
//   interpret(request, signal, onText)  gives the answer, and may give its text in pieces first
//
// Whatever comes from the user or the model is written with textContent, and so stays text.

import { connect, interpret } from "./backend.js";

const element = (id) => document.getElementById(id);

const TRANSCRIBE = { code: "auto", name: "The same language" };

let about;
let sources;

// The request whose answer is awaited. A newer one aborts it, which stops its work.
let running = new AbortController();

function fillSelect(select, choices, preferred) {
  select.replaceChildren(...choices.map(({ name, code }) => new Option(name, code)));
  if (choices.some(({ code }) => code === preferred)) select.value = preferred;
}

function offerSources() {
  about.languages.sort((a, b) => a.name.localeCompare(b.name));
  sources = about.languages.filter(({ targets }) => targets.length);
  const takesAnySource = about.readsText ? about.takesAnySource : sources.length > 1;
  if (takesAnySource) {
    const isCommon = (code) => sources.every(({ targets }) => targets.includes(code));
    const targets = sources[0].targets.filter(isCommon);
    sources.unshift({ code: "auto", name: "Any language", targets });
  }
  const english = sources.find(({ name }) => name === "English");
  fillSelect(element("source"), sources, takesAnySource ? "auto" : english?.code);
  offerTargets();
}

function offerTargets() {
  const source = sources.find(({ code }) => code === element("source").value);
  const targets = about.languages.filter(({ code }) => source.targets.includes(code));
  if (!about.readsText) {
    const others = targets.filter(({ code }) => code !== source.code);
    fillSelect(element("target"), [TRANSCRIBE, ...others], element("target").value);
    return offerSpeech();
  }
  const other = targets.find(({ code }) => code !== source.code);
  fillSelect(element("target"), targets, element("target").value || other?.code);
  offerSpeech();
}

function offerSpeech() {
  element("speak-label").hidden = !about.spokenLanguages.includes(element("target").value);
}

function offerSubtitles(subtitles, fileName) {
  element("subtitles").hidden = !subtitles;
  for (const [format, text] of Object.entries(subtitles ?? {})) {
    const link = element(format);
    URL.revokeObjectURL(link.href);
    // As plain text, it is not rendered even if the link is opened in a tab.
    link.href = URL.createObjectURL(new Blob([text], { type: "text/plain;charset=utf-8" }));
    link.download = `${fileName.replace(/\.[^.]*$/, "") || "subtitles"}.${format}`;
  }
}

function show(answer, fileName) {
  const { status = "", error = "", translatedText = "", warnings = [], subtitles, audio } = answer;
  element("status").textContent = status;
  element("progress").hidden = answer.fraction === undefined;
  element("progress").value = answer.fraction ?? 0;
  element("stop").hidden = !answer.isRunning;
  element("error").textContent = error;
  element("result").textContent = translatedText;
  element("result").classList.toggle("flagged", warnings.length > 0);
  element("flag").hidden = warnings.length === 0;
  element("warnings").replaceChildren(
    ...warnings.map((text) => Object.assign(document.createElement("li"), { textContent: text })),
  );
  offerSubtitles(subtitles, fileName);
  const player = element("speech");
  player.pause();
  player.hidden = !audio;
  if (audio) player.src = `data:audio/wav;base64,${audio}`;
}

function showModel({ model, status, fraction }) {
  document.title = model;
  element("model").textContent = model;
  show({ status, fraction });
}

async function send(request) {
  running.abort();
  running = new AbortController();
  const { signal } = running;
  const target = element("target").value;
  const speak = element("speak").checked && !element("speak-label").hidden;
  const whole = { ...request, target, speak, key: element("key").value };
  show({ status: target === TRANSCRIBE.code ? "Transcribing…" : "Translating…", isRunning: true });
  try {
    const answer = await interpret(whole, signal, (text) => element("result").append(text));
    show(answer, request.file?.name);
  } catch (error) {
    if (signal.aborted) return;
    // What came before the failure may have taken an hour.
    show({ error: error.message, translatedText: element("result").textContent });
  }
}

function stop() {
  running.abort();
  show({ status: "Stopped before the end.", translatedText: element("result").textContent });
}

function sendText(event) {
  event.preventDefault();
  const text = element("text").value;
  if (text) send({ text, source: element("source").value });
}

function sendRecording(files) {
  if (files.length > 1) {
    running.abort();
    return show({ error: "Drop one recording at a time." });
  }
  send({ file: files[0], source: about.readsText ? undefined : element("source").value });
}

function listen() {
  element("source").addEventListener("change", offerTargets);
  element("target").addEventListener("change", offerSpeech);
  element("form").addEventListener("submit", sendText);
  element("stop").addEventListener("click", stop);
  element("text").addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) sendText(event);
  });
  element("file").addEventListener("change", ({ target }) => {
    if (target.files.length) sendRecording(target.files);
    target.value = ""; // So that the same file can be chosen again, for another language.
  });
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    sendRecording(event.dataTransfer.files);
  });
}

show({ status: "Loading…" });
try {
  about = await connect(showModel);
  showModel(about);
  element("typing").hidden = !about.readsText;
  element("recording").hidden = !about.hearsSpeech;
  element("key-label").hidden = !about.keyRequired;
  offerSources();
  listen();
  element("form").hidden = false;
} catch (error) {
  show({ error: error.message });
}
