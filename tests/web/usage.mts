// Uses the module as its declarations allow, and as they must not. `make lint-web` compiles this.

import { load, type Segment, toSrt, UnityError } from "../../web/index.js";

try {
  const model = await load("model.gguf", {
    onProgress: ({ loaded, total }) => loaded / (total ?? 1),
  });
  const { text, warnings } = await model.translate("Hello.", { to: "de", onText: console.log });
  console.log(text.length, warnings.join());

  const segments: Segment[] = [];
  const signal = AbortSignal.timeout(1000);
  await model.transcribe(new Blob(), { signal, onSegment: (segment) => segments.push(segment) });
  console.log(toSrt(segments), await model.memoryBytes());

  // @ts-expect-error Only a recording takes a prompt.
  await model.translate("Hello.", { prompt: "Names" });
  // @ts-expect-error Samples are floats.
  await model.transcribe(new Int16Array());
  model.close();
} catch (error) {
  if (error instanceof UnityError && error.code === "memory") console.log(error.message);
}
