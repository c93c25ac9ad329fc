"""A server whose model's file is overwritten."""

import shutil
from pathlib import Path

from tests.helpers.servers import BIRDS, ENGLISH_WAV, OISEAUX, answer_of


def test_the_server_goes_on_unchanged(start_server, tiny_file, model):
    live = Path(shutil.copy(tiny_file("q8_0", "gguf"), "live.gguf"))
    server = start_server(live)
    live.write_bytes(b"GGUF")
    assert server.translate(BIRDS) == (200, {"translatedText": OISEAUX})
    heard = answer_of(server.start_transcribing(ENGLISH_WAV.read_bytes()))
    assert (heard[0], heard[1]["text"]) == (200, model.translate_audio(ENGLISH_WAV))
