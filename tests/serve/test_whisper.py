"""A server on a model that hears windows, reads no text, and gives the times of words."""

import io
import json
import shutil
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import openai
import pytest
from openai.types.audio import TranscriptionVerbose, TranslationVerbose

import unity_ggml
from tests.helpers.recordings import CLIPS, RATE, saved
from tests.helpers.servers import BIRDS, ENGLISH_WAV, RunningServer, answer_of, wait_until
from tests.support import read_json
from unity_ggml.model import Recording
from unity_ggml.native_loader.results import Hypothesis, Segment, Word
from unity_ggml.serve import service
from unity_ggml.serve.openai_segments import segments_of

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

SHORT = ENGLISH_WAV.read_bytes()
LONG = saved(np.concatenate([CLIPS[0], np.zeros(31 * RATE)]), "FLAC")


@pytest.fixture(scope="module")
def whisper(whisper_file):
    return unity_ggml.load(whisper_file(), 1)


@pytest.fixture(scope="module")
def server(whisper_file):
    with closing(RunningServer(whisper_file())) as running:
        yield running


def audio_of(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0).audio


@pytest.fixture
def audio(server):
    return audio_of(server)


class HeldRecordings:
    """Holds each recording at its first read until it is released, and lists the model's calls."""

    def __init__(self, server, monkeypatch):
        self.gates, self.num_calls, self.order = {}, 0, []
        read, translate = Recording.read, server.service.model.translate_streams

        def held(recording, *arguments):
            if recording not in self.gates:
                self.gates[recording] = threading.Event()
                self.order.append(recording)
            assert self.gates[recording].wait(60)
            return read(recording, *arguments)

        def counted(*arguments, **options):
            self.num_calls += 1
            return translate(*arguments, **options)

        monkeypatch.setattr(Recording, "read", held)
        monkeypatch.setattr(server.service.model, "translate_streams", counted)

    def release(self, index):
        wait_until(lambda: len(self.order) > index)
        self.gates[self.order[index]].set()


def start_in_order(server, count):
    connections = []
    for _ in range(count):
        connections.append(server.start_transcribing(SHORT))
        wait_until(lambda: server.metric("unity_lane_jobs", lane="short") == len(connections))
    return connections


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"prompt": "Three blue birds"}, {"prompt": "Three blue birds"}),
        ({"temperature": 0.9}, {"temperature": 0.9}),
        ({"language": "de"}, {"src_lang": "de"}),
    ],
)
def test_each_field_reaches_the_model(fields, options, audio, whisper):
    found = audio.transcriptions.create(model="whisper-1", file=ENGLISH_WAV, **fields).text
    assert found == whisper.translate_audio(ENGLISH_WAV, **options)
    assert found != whisper.translate_audio(ENGLISH_WAV)
    found = audio.translations.create(model="whisper-1", file=ENGLISH_WAV, extra_body=fields).text
    assert found == whisper.translate_audio(ENGLISH_WAV, tgt_lang="en", **options)


def test_the_language_auto_is_no_language(audio, whisper):
    found = audio.transcriptions.create(model="whisper-1", file=ENGLISH_WAV, language="auto")
    assert found.text == whisper.translate_audio(ENGLISH_WAV)


def test_words_and_segments(audio, whisper):
    fields = {"model": "whisper-1", "file": ENGLISH_WAV, "response_format": "verbose_json"}
    assert audio.transcriptions.create(**fields).words is None
    found = audio.transcriptions.create(
        **fields, language="de", timestamp_granularities=["word", "segment"]
    )
    verbose = TranscriptionVerbose.model_validate(found.to_dict())
    expected = whisper.translate_audio(ENGLISH_WAV, src_lang="de")
    words = expected.words
    assert [(w.word, w.start, w.end) for w in verbose.words] == [
        (w.text, w.start, w.end) for w in words
    ]
    assert words and verbose.language == "german"
    assert verbose.segments[0].no_speech_prob == expected.segments[0].no_speech_probability > 0
    assert "".join(each.text for each in verbose.segments).replace(" ", "") == "".join(
        expected.split()
    )
    found = audio.translations.create(**fields, extra_body={"timestamp_granularities": ["word"]})
    assert TranslationVerbose.model_validate(found.to_dict()).words


def test_a_segment_is_a_sentence_with_its_own_tokens(whisper, seeded_whisper):
    tokenizer = seeded_whisper()[1].tokenizer
    sentences = ["Three blue birds sing.", "Ça chante ici 鳥"]
    first, second = (tokenizer.encode(f" {each}", add_special_tokens=False) for each in sentences)
    start, text = tokenizer.prefix_tokens, " ".join(sentences)
    tokens = [*start, *first, *second, tokenizer.eos_token_id]
    scores = [0] * len(start) + [-1] * len(first) + [-2] * len(second) + [-9]
    words = [Word(word, 1, 40 + index, 40.5 + index) for index, word in enumerate(text.split())]
    window = Segment("", 40, 47.5, "en", [Hypothesis(text, 0, "eos", tokens, scores, words)])
    keys = "id", "start", "end", "text", "tokens", "avg_logprob", "temperature"
    assert [[each[key] for key in keys] for each in segments_of([window], whisper, 0.2)] == [
        [0, 40, 43.5, sentences[0], first, -1, 0.2],
        [1, 44, 47.5, sentences[1], second, -2, 0.2],
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 1.5},
        {"temperature": "nan"},
        {"prompt": "a" * 100_001},
        {"timestamp_granularities": ["letter"], "response_format": "verbose_json"},
        {"timestamp_granularities": ["word"]},
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_a_wrong_value_is_refused_by_name(fields, audio):
    with pytest.raises(openai.BadRequestError) as raised:
        audio.transcriptions.create(model="whisper-1", file=ENGLISH_WAV, **fields)
    assert raised.value.param == next(iter(fields))


def test_the_other_routes(server):
    refused = 400, {"error": f"{server.service.name} takes recordings, and no text"}
    assert server.translate(BIRDS) == server.post_form("/interpret", q=BIRDS) == refused
    assert server.get("/health") == (200, {"status": "ok"})
    assert server.get("/frontend/settings")[0] == 200
    languages = {each["name"]: each for each in server.get("/languages")[1]}
    assert languages["German"] == {"code": "de", "name": "German", "targets": ["en", "de"]}
    assert len(languages) == 99 and "Javanese" in languages
    assert server.service.beam_size == 5


def test_a_model_that_translates_by_default_is_told_to_transcribe(
    start_server, seeded_whisper, whisper
):
    shutil.copytree(seeded_whisper()[0], "tuned")
    settings = Path("tuned/generation_config.json")
    settings.write_text(json.dumps(read_json(settings) | {"task": "translate"}))
    server = start_server(unity_ggml.convert_model("tuned", "tuned.gguf").path)
    audio = audio_of(server)
    fields = {"model": "whisper-1", "file": ENGLISH_WAV}
    found = audio.transcriptions.create(**fields, language="de").text
    assert found == whisper.translate_audio(ENGLISH_WAV, src_lang="de")
    assert found != server.service.model.translate_audio(ENGLISH_WAV, src_lang="de")
    with pytest.raises(openai.BadRequestError, match="name the language"):
        audio.transcriptions.create(**fields)


def test_a_model_that_only_transcribes(start_server, whisper_file):
    server = start_server(whisper_file(encoder_layers=4))  # Like turbo, its decoder is shallower.
    assert all(each["targets"] == [each["code"]] for each in server.get("/languages")[1])
    assert answer_of(server.start_transcribing(SHORT))[0] == 200
    audio = audio_of(server)
    with pytest.raises(openai.BadRequestError, match="does not translate"):
        audio.translations.create(model="whisper-1", file=ENGLISH_WAV)


def test_a_model_for_english_alone(start_server, whisper_file):
    server = start_server(whisper_file(is_multilingual=False))
    assert server.get("/languages")[1] == [{"code": "en", "name": "English", "targets": ["en"]}]
    assert answer_of(server.start_transcribing(SHORT))[0] == 200


def test_requests_join_the_running_call_and_one_that_leaves_cancels_only_itself(
    server, whisper, monkeypatch
):
    expected = whisper.translate_audio(ENGLISH_WAV)
    held = HeldRecordings(server, monkeypatch)
    first, leaving, unstarted, last = start_in_order(server, 4)
    unstarted.close()
    wait_until(lambda: server.metric("unity_lane_jobs", lane="short") == 3)
    held.release(0)
    wait_until(lambda: len(held.order) == 2)
    leaving.close()
    wait_until(lambda: server.metric("unity_lane_jobs", lane="short") == 2)
    held.release(1)
    held.release(2)
    assert answer_of(first)[1]["text"] == answer_of(last)[1]["text"] == expected
    assert (held.num_calls, len(held.order)) == (1, 3)
    with pytest.raises(unity_ggml.NativeError, match="cancelled"):
        held.order[1].result()
    wait_until(lambda: server.metric("unity_open_requests") == 0)


def test_the_last_client_to_leave_stops_the_call_but_not_the_next(server, monkeypatch):
    held = HeldRecordings(server, monkeypatch)
    [leaving] = start_in_order(server, 1)
    wait_until(lambda: held.order)
    leaving.close()
    wait_until(lambda: server.metric("unity_lane_jobs", lane="short") == 0)
    [later] = start_in_order(server, 1)
    held.release(0)
    held.release(1)
    assert answer_of(later)[0] == 200 and held.num_calls == 2


def test_an_answer_does_not_wait_for_a_later_request(start_server, monkeypatch):
    server = start_server()
    held = HeldRecordings(server, monkeypatch)
    first, second = start_in_order(server, 2)
    held.release(0)
    assert answer_of(first)[0] == 200
    held.release(1)
    assert answer_of(second)[0] == 200 and held.num_calls == 1


def test_a_short_recording_joins_the_batch_of_a_long_one_and_passes_one_that_waits(
    start_server, whisper_file, whisper, monkeypatch
):
    expected = [whisper.translate_audio(io.BytesIO(each)) for each in (LONG, LONG, SHORT)]
    monkeypatch.setattr(service, "MAX_LONG_RECORDINGS_IN_BATCH", 1)
    server = start_server(whisper_file(), max_requests=8)
    held = HeldRecordings(server, monkeypatch)
    connections = [server.start_transcribing(LONG)]
    wait_until(lambda: held.order)
    connections.append(server.start_transcribing(LONG))
    wait_until(lambda: server.metric("unity_lane_jobs", lane="long") == 2)
    assert answer_of(server.start_transcribing(LONG))[0] == 429
    connections.append(server.start_transcribing(SHORT))
    wait_until(lambda: server.metric("unity_lane_jobs", lane="short") == 2)
    held.release(0)
    wait_until(lambda: len(held.order) == 2)
    assert held.num_calls == 1 and not held.order[0].is_done
    held.release(1)
    held.release(2)
    assert [answer_of(each)[1]["text"] for each in connections] == expected
    assert held.order[1].result() == expected[2] != expected[1]


def test_long_uploads_neither_hold_up_short_ones_nor_take_all_places(start_server, monkeypatch):
    server = start_server(max_requests=4)
    held = HeldRecordings(server, monkeypatch)
    long = server.start_transcribing(LONG)
    wait_until(lambda: held.order)
    assert answer_of(server.start_transcribing(LONG))[0] == 429
    short = server.start_transcribing(SHORT)
    held.release(1)
    assert answer_of(short)[0] == 200
    held.release(0)
    assert answer_of(long)[0] == 200


def test_a_long_text_gets_its_turn_between_recordings(start_server, monkeypatch):
    server = start_server()
    held = HeldRecordings(server, monkeypatch)
    first = server.start_transcribing(LONG)
    wait_until(lambda: held.order)
    text, second = server.start_translating(f"{BIRDS} " * 100), server.start_transcribing(LONG)
    wait_until(lambda: server.metric("unity_lane_jobs", lane="long") == 3)
    held.release(0)
    assert answer_of(first)[0] == answer_of(text)[0] == 200
    held.release(1)
    assert answer_of(second)[0] == 200
