// Uses a release's page in a frame as a visitor would, and posts what it showed to the host.

const { text, longText, recording } = await (await fetch("task.json")).json();
const frame = document.body.appendChild(document.createElement("iframe"));
const element = (id) => frame.contentDocument.getElementById(id);

async function until(isMet) {
  while (!isMet()) {
    if (element("error").textContent) throw new Error(element("error").textContent);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

async function open() {
  await new Promise((onload) => Object.assign(frame, { onload, src: "index.html" }));
  await until(() => !element("form").hidden);
}

function translate(source) {
  element("text").value = source;
  element("target").value = "de";
  element("translate").click();
}

async function transcribe() {
  const transfer = new DataTransfer();
  transfer.items.add(new File([await (await fetch(recording)).blob()], recording));
  element("file").files = transfer.files;
  element("file").dispatchEvent(new Event("change"));
}

async function visit() {
  await open();
  await open(); // This time the model comes from the cache.
  if (recording) {
    await transcribe();
  } else {
    // If this were not stopped, the next would wait for hours.
    translate(longText);
    await until(() => element("result").textContent);
    element("stop").click();
    translate(text);
  }
  await until(() => element("stop").hidden);
  return element("error").textContent || element("result").textContent;
}

await fetch("report", { method: "POST", body: await visit().catch(String) });
