"""Tags, addresses and placeholders stay in the text, and out of the speech."""

import numpy as np

import unity_ggml
from tests.helpers.speaking_models import V1
from tests.support import TINY

A = "Three blue birds sing."


def test_only_language_and_numbers_are_spoken(speaking):
    path = unity_ggml.convert_model(TINY, "speaking.gguf", vocoder=speaking(V1).folder).path
    texts = [f"## <b>{A}</b> 🐈 https://example.org", A, "<b>12</b>", "12", "{name}"]
    found = unity_ggml.load(path).translate(texts, tgt_lang="fra", speak=True)
    marked, plain, marked_number, number, placeholder = (each.audio for each in found)
    assert plain.size > 0
    assert number.size > 0
    np.testing.assert_array_equal(marked, plain)
    np.testing.assert_array_equal(marked_number, number)
    assert placeholder.size == 0
    is_flagged = ["speech leaves out addresses" in str(each.warnings) for each in found]
    assert is_flagged == [True, False, False, False, True]

    pieces, text = [], f"<b>{A}</b>\n12\n{A}"
    model, options = unity_ggml.load(path), {"tgt_lang": "fra", "speak": True}
    streamed = model.translate(text, on_text=lambda _, piece: pieces.append(piece), **options)
    assert "".join(pieces) == streamed
    np.testing.assert_array_equal(streamed.audio, np.concatenate([plain, number, plain]))
