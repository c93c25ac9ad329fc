"""The module in Node, imported as a package."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile

from tests.helpers.servers import BIRDS, FRENCH_WAV, OISEAUX
from tests.support import GOLDENS, ROOT, program, run

pytestmark = pytest.mark.web


def node(body, **values):
    """Runs a function's body, and returns its result. Node must then exit by itself."""
    Path("node_modules").mkdir(exist_ok=True)
    if not (link := Path("node_modules/unity-ggml")).exists():
        link.symlink_to(ROOT / "web")
    script = f"""
        import fs from "node:fs";
        import {{ load, toSrt, toVtt }} from "unity-ggml";
        const {{ {", ".join(values)} }} = {json.dumps(values, default=str)};
        const failure = (call) =>
            call.then(() => "passed", (it) => `${{it.code ?? it.name}}: ${{it.message}}`);
        console.log(JSON.stringify(await (async () => {{ {body} }})()));
    """
    variables = os.environ | {"XDG_CACHE_HOME": str(Path("cache").resolve())}
    command = program("node"), "--input-type=module"
    result = run(*command, input=script, env=variables, timeout=600)
    assert result.stderr == ""
    return json.loads(result.stdout)


@pytest.mark.parametrize("threads", [1, 2])
def test_t5_small_streams_the_native_text_in_bounded_memory(model_file, native, threads):
    text, path = (ROOT / "examples/news.txt").read_text("utf-8"), model_file("t5")
    body = """
        const model = await load(path, { threads }), pieces = [];
        const onText = (piece) => pieces.push(piece);
        const result = await model.translate(text, { to: "German", onText });
        return [result, pieces, model, await model.memoryBytes()];
    """
    result, pieces, model, memory = node(body, path=path, text=text, threads=threads)
    expected = native("t5").translate(text, tgt_lang="de")
    assert "".join(pieces) == result["text"] == expected
    assert len(pieces) >= len(expected.segments) > 1
    assert model["threads"] == min(threads, os.cpu_count())
    assert {"from": "en", "to": "ro"} in model["directions"]
    assert memory < 2 * path.stat().st_size + 64e6


def test_every_form_of_recording(model_file, native):
    soundfile.read(FRENCH_WAV, dtype="float32")[0].tofile("samples")
    body = """
        const model = await load(new URL(path)), bytes = fs.readFileSync(wav), results = [];
        const samples = new Float32Array(new Uint8Array(fs.readFileSync("samples")).buffer);
        const cut = bytes.subarray(0, -1000);
        for (const recording of [wav, bytes, new Blob([bytes]), samples, cut]) {
            const segments = [], onSegment = (segment) => segments.push(segment);
            const result = await model.transcribe(recording, { to: "de", onSegment });
            results.push({ ...result, streamed: segments });
        }
        return results;
    """
    *results, cut = node(body, path=model_file("tiny").as_uri(), wav=FRENCH_WAV)
    expected = native("tiny").translate_audio(FRENCH_WAV, tgt_lang="de")
    for each in results:
        assert (each["text"], each["sourceLanguage"]) == (expected, expected.source_language)
        assert each["streamed"] == each["segments"] != []
        assert (each["warnings"], each["incomplete"]) == ([], False)
    assert cut["incomplete"] and "cut short" in cut["warnings"][0]


def test_a_long_recording_takes_no_more_memory(model_file):
    speech = soundfile.read(FRENCH_WAV, dtype="int16")[0]
    for name, minutes in ("short.wav", 2), ("long.wav", 20):
        silence = np.zeros(minutes * 60 * 16000, np.int16)
        soundfile.write(name, np.concatenate([speech, silence, speech]), 16000)
    body = """
        const model = await load(path, { threads: 1 }), found = [];
        for (const name of ["short.wav", "long.wav"]) {
            const { segments } = await model.transcribe(name, { to: "de" });
            found.push([segments.at(-1).start, await model.memoryBytes()]);
        }
        return found;
    """
    (_, short), (start, long) = node(body, path=model_file("tiny"))
    assert start > 1200 and long - short < 5e6  # Its samples would take 77 MB.


def test_whisper_takes_a_prompt_and_gives_the_times_of_words(model_file, native):
    wav, prompt = GOLDENS / "audio/s04_eng.wav", "ALL IN CAPITALS."
    body = """
        const model = await load(path, { threads: 1 });
        const result = await model.transcribe(wav, { from: "en", prompt, beamSize: 1 });
        return [result, await model.memoryBytes()];
    """
    result, memory = node(body, path=model_file("whisper"), wav=wav, prompt=prompt)
    expected = native("whisper").translate_audio(wav, src_lang="en", prompt=prompt, beam_size=1)
    assert result["text"] == expected
    ends = [word["end"] for word in result["segments"][0]["words"]]
    assert ends == pytest.approx([word.end for word in expected.words], abs=0.1)
    assert memory < 2 * model_file("whisper").stat().st_size + 64e6


def test_whisper_keeps_to_its_memory_over_many_windows(model_file):
    speech = soundfile.read(GOLDENS / "audio/s04_eng.wav", dtype="int16")[0]
    soundfile.write("long.wav", np.tile(np.pad(speech, (0, 24 * 16000)), 5), 16000)
    body = """
        const model = await load(path, { threads: 1 });
        const { segments } = await model.transcribe("long.wav", { from: "en" });
        return [segments.at(-1).end, await model.memoryBytes()];
    """
    end, memory = node(body, path=model_file("whisper"))
    assert end > 100 and memory < 2 * model_file("whisper").stat().st_size + 64e6


def test_a_download_is_cached_on_disk(serve, model_file):
    host = serve("tiny")
    body = 'return (await (await load(url)).translate(text, { to: "fr" })).text;'
    for _ in range(2):
        assert node(body, url=f"{host.url}/{model_file('tiny').name}", text=BIRDS) == OISEAUX
    assert len(host.downloads) == 1
    (entry,) = (path for path in Path("cache/unity-ggml/web").iterdir() if not path.suffix)
    assert entry.read_bytes() == model_file("tiny").read_bytes()


def test_bad_input_is_refused_and_the_model_goes_on(model_file):
    soundfile.write("fast.wav", np.zeros(100), 44100)
    Path("pointer.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    calls = {
        'load("absent.gguf")': "download: The model could not be read: ENOENT",
        'load(".")': "download: The model could not be read",
        'load("pointer.gguf")': "download: .* is a Git LFS pointer",
        "load(part)": "input: .* is part of a split file",
        'load("fast.wav")': "damaged: ",
        'load(path, { kernels: "avx2" })': "input: .*avx2",
        "load(path, { signal: AbortSignal.abort() })": "20: ",
        'model.translate("Hi.", { to: "Klingon" })': "input: .*Klingon",
        'model.translate("Hi.", { target: "fr" })': "TypeError: target is not an option",
        'model.translate("Hi.", "fr")': "TypeError: the options must be an object",
        'model.translate("Hi.", { to: "fr", beamSize: 1.5 })': "TypeError: beamSize must be",
        'model.translate(["Hi."], { to: "fr" })': "TypeError: the text must be",
        'model.translate("Hi.", { to: "fr", onText() { throw Error("mine"); } })': "Error: mine",
        'model.transcribe("fast.wav")': "input: .*44100 Hz.*ffmpeg",
        'model.transcribe("absent.wav")': "input: The recording could not be read: ENOENT",
        "model.transcribe(new Int16Array(9))": "TypeError: a recording must be",
        "model.transcribe(new Float32Array(16000).fill(NaN))": "input: ",
        'model.translate("Hi.", { to: "fr" })': "passed",
        '(model.close(), model.translate("Hi."))': "closed: ",
    }
    awaited = ", ".join(f"await failure({call})" for call in calls)
    body = f"const model = await load(path); return [{awaited}];"
    part = ROOT / "tests/released/v1/small.q5_0-00001-of-00002.gguf"
    found = node(body, path=model_file("tiny"), part=part)
    for message, pattern in zip(found, calls.values(), strict=True):
        assert re.match(pattern, message), message


def test_texts_as_people_paste_them_all_at_once(model_file, native):
    texts = ["", " \n", f"\ufeff{BIRDS}\r\n{BIRDS}\r\n", f"{BIRDS}\0{BIRDS}", f"{BIRDS} 👍🏽"]
    body = """
        const model = await load(path);
        return Promise.all(texts.map((text) => model.translate(text, { to: "fr" })));
    """
    found = [each["text"] for each in node(body, path=model_file("tiny"), texts=texts)]
    assert found == [native("tiny").translate(text, tgt_lang="fr") for text in texts]


def test_a_model_says_what_it_takes(model_file):
    body = """
        const [reader, listener] = await Promise.all([load(t5), load(whisper)]);
        return Promise.all([reader.transcribe("a.wav"), listener.translate("Hi.")].map(failure));
    """
    assert node(body, t5=model_file("t5"), whisper=model_file("whisper")) == [
        "input: This model takes text, not recordings.",
        "input: This model takes recordings, not text.",
    ]


def test_the_runtimes_warnings_reach_the_caller(model_file, native):
    text = "The sign says 東京 in red. Привет, как дела?"
    body = 'return (await load(path)).translate(text, { to: "de" });'
    found = node(body, path=model_file("t5"), text=text)
    assert found["warnings"] == native("t5").translate(text, tgt_lang="de").warnings != []


@pytest.mark.parametrize("write", ["toSrt", "toVtt"])
@pytest.mark.parametrize(
    "text",
    [
        "We walked along the river for most of that day, and nobody said a word. Then it rained. "
        * 3,
        "我们沿着河走了大半天，谁也没有说一句话。后来下雨了，我们就回家了。" * 4,
        "a" * 200,
    ],
    ids=["words", "no spaces", "one word"],
)
def test_subtitles_hold_all_the_text_in_cues_that_fit(write, text):
    segments = [{"text": text, "start": 3590, "end": 3620, "words": []}]
    cues = pysubs2.SSAFile.from_string(node(f"return {write}(segments);", segments=segments))
    assert "".join("".join(cue.plaintext.split()) for cue in cues) == text.replace(" ", "")
    assert cues[0].start == 3_590_000 and cues[-1].end <= 3_620_000
    for cue, following in zip(cues, [*cues[1:], None], strict=True):
        lines = cue.plaintext.split("\n")
        assert len(lines) <= 2 and max(map(len, lines)) <= 42 and 800 <= cue.duration <= 7000
        assert following is None or cue.end <= following.start


def test_markup_in_subtitles_stays_text():
    segments = [{"text": "<b>a</b> --> {\\an8} &\n\nb", "start": 0, "end": 2, "words": []}]
    srt, vtt = node("return [toSrt(segments), toVtt(segments)];", segments=segments)
    assert vtt.endswith("\n&lt;b&gt;a&lt;/b&gt; --&gt; {\\an8} &amp; b\n\n")
    assert srt.count("-->") == 1 and "<b>" not in srt and "{\\" not in srt
