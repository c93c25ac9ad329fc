import json
import select
from pathlib import Path

import numpy as np
import openai
import pysubs2
import pytest
import soundfile
from openai.types.audio import TranscriptionVerbose, TranslationVerbose

import unity_ggml
from tests.helpers.recordings import CLIPS, encoded, save_tracks, saved
from tests.helpers.servers import BIRDS, ENGLISH_WAV, FRENCH_WAV
from tests.support import TINY
from unity_ggml.serve.flags import warning_headers
from unity_ggml.serve.server import listen

PENGUINS = "Nine black penguins dream here."

# The client warns that OpenAI is retiring its own service for translations.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


def client_of(server, key="unused"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


@pytest.fixture
def client(server):
    return client_of(server)


def transcribe(client, **fields):
    return client.audio.transcriptions.create(
        **{"model": "whisper-1", "file": ENGLISH_WAV} | fields
    )


def test_models(client):
    (listed,) = client.models.list()
    assert listed.id == "tiny.f32"
    assert client.models.retrieve(listed.id) == listed
    assert transcribe(client, model=listed.id).text == PENGUINS
    with pytest.raises(openai.NotFoundError) as raised:
        transcribe(client, model="other")
    assert (raised.value.param, raised.value.code) == ("model", "model_not_found")
    with pytest.raises(openai.NotFoundError):
        client.embeddings.create(model=listed.id, input="a")


def test_settings_that_mean_what_we_do_are_taken(client):
    fields = {"temperature": 0.0, "prompt": "", "stream": False, "chunking_strategy": "auto"}
    assert transcribe(client, language="en", **fields).text == PENGUINS


def test_translating_into_english(client, model):
    expected = model.translate_audio(FRENCH_WAV, tgt_lang="eng")
    create = client.audio.translations.create
    assert create(model="whisper-1", file=FRENCH_WAV).text == expected
    found = create(model="whisper-1", file=FRENCH_WAV, response_format="verbose_json")
    assert TranslationVerbose.model_validate(found.to_dict()).language == "english"
    assert transcribe(client, file=FRENCH_WAV).text == model.translate_audio(FRENCH_WAV) != expected


def test_each_format_of_response(client):
    assert transcribe(client, response_format="text") == f"{PENGUINS}\n"
    found = transcribe(client, response_format="verbose_json", timestamp_granularities=["segment"])
    verbose = TranscriptionVerbose.model_validate(found.to_dict())
    assert (verbose.text, verbose.language) == (PENGUINS, "english")
    assert verbose.duration == pytest.approx(soundfile.info(ENGLISH_WAV).duration, abs=1e-3)
    (segment,) = verbose.segments
    assert segment.text == PENGUINS and -0.1 < segment.avg_logprob < 0
    for format in "srt", "vtt":
        (cue,) = pysubs2.SSAFile.from_string(transcribe(client, response_format=format), format)
        assert (cue.text, cue.start) == (PENGUINS, round(1000 * segment.start))


def test_a_browsers_recording(client):
    webm = encoded(soundfile.read(ENGLISH_WAV, dtype="f4")[0], "webm", "libopus", piped=True)
    assert transcribe(client, file=("blob", webm)).text == PENGUINS


def test_warnings_reach_the_client_in_any_format(client):
    fields = {"model": "whisper-1", "file": saved(np.zeros(16000))}
    assert transcribe(client, **fields).to_dict()["warnings"] == ["no speech was found"]
    raw = client.audio.transcriptions.with_raw_response.create(**fields, response_format="srt")
    assert json.loads(raw.headers["Unity-Warnings"]) == ["no speech was found"]


def test_a_cut_recording_is_flagged(client):
    cut = saved(np.concatenate([CLIPS[0], np.zeros(32000)]))[:-60000]
    found = transcribe(client, file=cut).to_dict()
    assert (found["text"], found["incomplete"]) == (PENGUINS, True)
    assert "cut short" in found["warnings"][0]
    vtt = transcribe(client, file=cut, response_format="vtt")
    assert vtt.endswith(f"{PENGUINS}\n\nNOTE Warning: {found['warnings'][0]}\n\n")
    assert "incomplete" not in transcribe(client).to_dict()


def test_the_language_chooses_the_sound_track(client):
    save_tracks("film.mkv", [("ger", 2, 0), ("eng", 0, 0)])
    fields = {"model": "whisper-1", "file": Path("film.mkv")}
    found = transcribe(client, **fields, language="en", response_format="verbose_json").to_dict()
    assert (found["text"], found.get("warnings")) == (PENGUINS, None)
    assert found["duration"] == pytest.approx(len(CLIPS[0]) / 16000, abs=1e-3)
    found = client.audio.translations.create(**fields, extra_body={"language": "en"})
    assert found.to_dict() == {"text": PENGUINS}
    with pytest.raises(openai.BadRequestError, match="no sound track in fra"):
        transcribe(client, **fields, language="fr")


def test_the_header_of_warnings_is_one_short_line():
    warnings = [f"鳥\r\nSet-Cookie: {number}" for number in range(1000)]
    header = warning_headers(warnings)["Unity-Warnings"]
    assert header.isascii() and header.isprintable() and len(header) < 2100
    *shown, last = json.loads(header)
    assert shown == warnings[: len(shown)] and last.startswith(f"{1000 - len(shown)} more")


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "Penguins"},
        {"temperature": 0.5},
        {"stream": True},
        {"language": "tlh"},
        {"response_format": "diarized_json"},
        {"timestamp_granularities": ["word"], "response_format": "verbose_json"},
        {"timestamp_granularities": ["segment"]},
        {"include": ["logprobs"]},
    ],
    ids=str,
)
def test_what_we_do_not_honour_is_refused(client, fields):
    with pytest.raises(openai.BadRequestError) as raised:
        transcribe(client, **fields)
    assert raised.value.param.removesuffix("[]") == next(iter(fields))


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"),
        ("a.ffconcat", "ffconcat version 1.0\nfile '{}'\n"),
        ("a.wav", "ffconcat version 1.0\nfile '{}'\n"),
    ],
    ids=["hls", "concat", "concat named as a recording"],
)
def test_a_playlist_opens_no_file_or_address(client, tmp_path, name, playlist):
    other = tmp_path / "other.wav"
    other.write_bytes(ENGLISH_WAV.read_bytes())
    with listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/other.wav"
        for entry in other.name, other, other.as_uri(), address:
            with pytest.raises(openai.BadRequestError, match="playlists are not followed"):
                transcribe(client, file=(name, playlist.format(entry).encode()))
        was_called, _, _ = select.select([listener], [], [], 0)
        assert not was_called


def test_a_file_with_no_text_encoder_takes_recordings_alone(start_server):
    path = unity_ggml.convert_model(TINY, "speech.gguf", parts=["speech", "text_decoder"]).path
    server = start_server(path)
    assert transcribe(client_of(server)).text == PENGUINS
    assert server.translate(BIRDS) == (400, {"error": "speech takes recordings, and no text"})


def test_an_empty_upload(client):
    with pytest.raises(openai.BadRequestError, match="is empty"):
        transcribe(client, file=b"")


def test_limits_on_recordings(start_server):
    server = start_server(max_upload_mb=1, max_audio_minutes=1)
    too_long = saved(np.zeros(61 * 16000), "FLAC")
    for data, message in (bytes(20_000_000), "1 MiB"), (too_long, "at most 1 min"):
        with pytest.raises(openai.APIStatusError, match=message) as raised:
            transcribe(client_of(server), file=data)
        assert raised.value.status_code == 413
    speech = soundfile.read(ENGLISH_WAV)[0]
    late = saved(np.concatenate([np.zeros(55 * 16000), speech]), "FLAC")
    (segment,) = transcribe(client_of(server), file=late, response_format="verbose_json").segments
    assert segment.start > 54 and "penguins" in segment.text


def test_the_key(start_server):
    server = start_server(api_key="secret")
    assert transcribe(client_of(server, "secret")).text == PENGUINS
    wrong = client_of(server, "wrong")
    with pytest.raises(openai.AuthenticationError):
        transcribe(wrong)
    with pytest.raises(openai.AuthenticationError):
        wrong.audio.translations.create(model="whisper-1", file=FRENCH_WAV)
    with pytest.raises(openai.AuthenticationError):
        wrong.models.list()
