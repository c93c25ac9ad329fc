// What page.js stands on when the server runs the model. A release has another backend.js.

async function fetchJson(path, options) {
  const response = await fetch(path, options);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

export async function connect() {
  const [about, languages] = await Promise.all([fetchJson("about"), fetchJson("languages")]);
  return { ...about, languages };
}

export function interpret({ text, file, source, target, speak, key }, signal) {
  const body = file ? new FormData() : new URLSearchParams();
  const fields = { q: text, file, source, target, speak, api_key: key };
  for (const [name, value] of Object.entries(fields)) {
    if (value !== undefined) body.set(name, value);
  }
  return fetchJson("interpret", { method: "POST", body, signal });
}
