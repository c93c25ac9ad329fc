"""v2 speaks a text's characters, also where its tokens are their bytes."""

from pathlib import Path

import unity_ggml
from tests.helpers.speaking_models import (
    TEXT_OPTIONS,
    V2,
    check_speech,
    forcing,
    speak,
    speaking_model,
    text_inputs,
)
from tests.helpers.transformers_models import TEXT, save
from unity_ggml.formats.sentencepiece_model import parse_model
from unity_ggml.formats.vocabulary import TokenType

FIRST_BYTE = 40


def test_the_bytes_of_a_character_are_spoken_as_it():
    theirs = speaking_model(V2)
    theirs.generation_config.char_to_id["ŋ"] = 419
    save(theirs, "source")
    path = Path("source/sentencepiece.bpe.model")
    tokenizer = parse_model(path.read_bytes())
    tokenizer.trainer_spec.byte_fallback = True
    for byte in range(256):
        piece = tokenizer.pieces[FIRST_BYTE + byte]
        piece.piece, piece.type = f"<0x{byte:02X}>", TokenType.BYTE
    path.write_bytes(tokenizer.SerializeToString())

    ours = unity_ggml.load(unity_ggml.convert_model("source", "x.gguf"), threads=1)
    forced = {"prefix": "aŋa", "max_length": 1, "force_eos": True}
    found = ours.translate(TEXT, speak=True, **TEXT_OPTIONS | forced)
    first, second = (FIRST_BYTE + 1 + byte for byte in "ŋ".encode())
    assert {first, second} <= set(found.tokens)
    theirs.generation_config.id_to_text |= {str(first): "ŋ", str(second): ""}
    check_speech(found, speak(theirs, text_inputs(ours, TEXT), **forcing(found.tokens)))
