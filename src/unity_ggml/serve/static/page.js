// Whatever comes from the user or the server is written with textContent, and so stays text.

const element = (id) => document.getElementById(id);

const TRANSCRIBE = { code: "auto", name: "The same language" };

async function fetchJson(path, options) {
  const response = await fetch(path, options);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

const [about, languages] = await Promise.all([fetchJson("about"), fetchJson("languages")]);
languages.sort((a, b) => a.name.localeCompare(b.name));

// The request whose answer is awaited. A newer one aborts it, which frees its place on the server.
let running = new AbortController();

function fillSelect(select, choices, preferred) {
  select.replaceChildren(...choices.map(({ name, code }) => new Option(name, code)));
  if (choices.some(({ code }) => code === preferred)) select.value = preferred;
}

function offerTargets() {
  const source = sources.find(({ code }) => code === element("source").value);
  const targets = languages.filter(({ code }) => source.targets.includes(code));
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

async function send(body) {
  running.abort();
  running = new AbortController();
  const { signal } = running;
  body.set("target", element("target").value);
  body.set("speak", element("speak").checked && !element("speak-label").hidden);
  body.set("api_key", element("key").value);
  show({ status: body.get("target") === TRANSCRIBE.code ? "Transcribing…" : "Translating…" });
  try {
    show(await fetchJson("interpret", { method: "POST", body, signal }), body.get("file")?.name);
  } catch (error) {
    if (!signal.aborted) show({ error: error.message });
  }
}

function sendText(event) {
  event.preventDefault();
  const text = element("text").value;
  if (text) send(new URLSearchParams({ q: text, source: element("source").value }));
}

function sendRecording(files) {
  if (files.length > 1) return show({ error: "Drop one recording at a time." });
  const body = new FormData();
  body.set("file", files[0]);
  if (!about.readsText) body.set("source", element("source").value);
  send(body);
}

element("model").textContent = about.model;
element("typing").hidden = !about.readsText;
element("recording").hidden = !about.hearsSpeech;
element("key-label").hidden = !about.keyRequired;
const sources = languages.filter(({ targets }) => targets.length);
const takesAnySource = about.readsText ? about.takesAnySource : sources.length > 1;
if (takesAnySource) {
  const isCommon = (code) => sources.every(({ targets }) => targets.includes(code));
  const targets = sources[0].targets.filter(isCommon);
  sources.unshift({ code: "auto", name: "Any language", targets });
}
fillSelect(element("source"), sources, takesAnySource ? "auto" : "en");
offerTargets();

element("source").addEventListener("change", offerTargets);
element("target").addEventListener("change", offerSpeech);
element("form").addEventListener("submit", sendText);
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
element("translate").disabled = false;
