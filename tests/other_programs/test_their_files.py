"""Other programs' GGUFs, most of which have the name of one of our architectures.

The keys and tensor names are those that each program's converter writes.
"""

import struct
from pathlib import Path

import gguf
import numpy as np
import pytest

import unity_ggml
from tests.helpers.copies import small_file
from tests.helpers.model_files import assert_both_readers_refuse
from tests.support import installed, refusal, run
from unity_ggml.formats import read_file

FILES = [
    ("nllb.cpp", "nllb", "embedding_length encoder.block_count", "position_embd.weight"),
    ("a fork of llama.cpp", "nllb", "embedding_length block_count", "token_embd.weight"),
    ("llama.cpp", "t5encoder", "embedding_length block_count", "enc.blk.0.attn_q.weight"),
    ("CrispASR", "m2m100", "d_model encoder.n_layers", "shared.embed.weight"),
    ("CrispASR", "t5", "d_model encoder.n_layers", "enc.rel_bias.weight"),
    ("CrispASR", "marian", "d_model encoder.n_layers", "shared.embed.weight"),
    ("transcribe.cpp", "whisper", "encoder.d_model encoder.n_layers", "frontend.mel_filterbank"),
    ("another program", "marian", "d_model encoder_layers", "weight"),
    ("another program", "bart", "block_count", "weight"),
    ("another program", "whisper", "", "weight"),
]


def write(program, architecture, keys, tensor):
    writer = gguf.GGUFWriter("theirs.gguf", architecture)
    start = "stt." * (program == "transcribe.cpp") + architecture
    for key in keys.split():
        writer.add_uint32(f"{start}.{key}", 8)
    writer.add_token_list(["<s>", "<pad>", "</s>", "<unk>"])
    writer.add_tensor(tensor, np.ones((4, 8), np.float32))
    if not architecture:
        writer.kv_data[0].clear()
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path("theirs.gguf")


@pytest.mark.parametrize("file", FILES, ids=lambda file: "-".join(file[:2]))
def test_each_is_refused_as_what_it_is(file):
    path, messages = write(*file), []
    for open_file in read_file, unity_ggml.load:
        with pytest.raises(unity_ggml.UnityError) as raised:
            open_file(path)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
    assert f"a file for {file[0]} (its architecture is '{file[1]}')" in messages[0]
    assert "give the original model to convert-unity" in messages[0]


def test_candles_have_no_keys_at_all():
    path = write("", "", "", "encoder.block.0.layer.0.SelfAttention.q.weight")
    path.write_bytes(b"GGUF" + struct.pack("<I", 2) + path.read_bytes()[8:])
    assert_both_readers_refuse(path, "names no architecture, like Candle's")


def test_one_of_ours_that_lost_its_version_is_damaged():
    path = small_file("ours")
    path.write_bytes(path.read_bytes().replace(b"unity.format_version", b"unity.format_versioo"))
    assert_both_readers_refuse(path, "damaged: it lacks unity.format_version")


def test_every_command_says_so(tiny_file):
    path, ours = write(*FILES[0]), tiny_file("f32", "gguf")
    Path("in.txt").write_text("Hello.\n")
    for command in (
        ("translate", path, "Hello.", "--to=fra"),
        ("translate", path, "--input=in.txt", "--to=fra", "-oout"),
        ("generate", path, "Hello"),
        ("score", path, "in.txt", "in.txt", "--to=fra"),
        ("embed", path, "--input=in.txt", "-oout.npy"),
        ("serve", path, "--port=0"),
        ("inspect", path),
        ("check", path),
        ("verify", path, "--source", ours),
        ("verify", ours, "--source", path),
        ("convert", path, "-oout.gguf"),
        ("quantize", "q8_0", path),
        ("calibrate", path, "--input=in.txt"),
        ("compare", ours, path, "--input=in.txt"),
        ("release", path, "-oout"),
        ("release", ours, "--file", path, "-oout"),
    ):
        assert "a file for nllb.cpp" in refusal(*command), command
    assert "a file for nllb.cpp" in run(installed("unity"), "-m", path, input="", status=1).stderr
    assert {each.name for each in Path().rglob("*") if each.is_file()} == {path.name, "in.txt"}
