"""Files that are cut, or that lie about their sizes, and seeded random architectures."""

import os
import platform
import random
import struct
import sys
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.model_files import SUFFIXES, assert_both_readers_refuse, reseal
from tests.helpers.small_models import write_unity
from tests.support import cli, installed, parse_ggml, program, refusal, run
from unity_ggml.formats import read_file


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_anywhere_is_refused(suffix):
    path = unity_ggml.convert_model(write_unity("small"), f"x.{suffix}", type="q8_0").path
    data = path.read_bytes()
    metas_ends = [end := parse_ggml(unity_ggml.convert_model("small", "f.ggml"))["end"], end - 8]
    for cut in *random.Random(0).sample(range(4, len(data)), 200), len(data) - 1:
        Path("cut").write_bytes(data[:cut])
        assert_both_readers_refuse("cut", "truncated")
    for cut in metas_ends:
        Path("bare").write_bytes(Path("f.ggml").read_bytes()[:cut])
        assert "no checksums" in cli("check", "bare").stdout
        assert not unity_ggml.load("bare").check()


def key(name, *rest):
    return struct.pack("<Q", len(name)) + name + b"".join(rest)


def gguf_header(num_tensors, num_keys):
    version = key(b"unity.format_version", struct.pack("<Iq", 11, 1))
    return b"GGUF" + struct.pack("<IQQ", 3, num_tensors, 1 + num_keys) + version


LIES = {
    "tensors": lambda n: gguf_header(n // 32, 0),
    "keys": lambda n: gguf_header(0, n // 16),
    "string": lambda n: gguf_header(0, 1) + key(b"k", struct.pack("<IQ", 8, n)),
    "bytes": lambda n: gguf_header(0, 1) + key(b"k", struct.pack("<IIQ", 9, 0, n)),
    "strings": lambda n: gguf_header(0, 1) + key(b"k", struct.pack("<IIQ", 9, 8, n // 8)),
    "shape": lambda n: gguf_header(1, 0) + key(b"t", struct.pack("<I4qIQ", 4, *[n] * 4, 0, 0)),
    "hparams": lambda n: b"lmgg" + struct.pack("<q", n // 16),
    "vocabulary": lambda n: b"lmgg" + struct.pack("<3qi", 0, 0, n // 8, 2**31 - 1),
}
CAPPED = """
import resource, sys, unity_ggml
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    for read in unity_ggml.load, unity_ggml.inspect_model:
        try:
            read(path)
        except ValueError as error:
            print(error)
"""


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="it reserves terabytes")
def test_enormous_claims_are_refused_within_a_memory_cap():
    """Each file is sparse and of 4 GiB, so that the smaller claims do fit in it."""
    for name, lie in LIES.items():
        for size in 3 << 30, 1 << 62:
            with Path(f"{name}{size}").open("wb") as stream:
                stream.write(lie(size))
                stream.truncate(4 << 30)
    paths = list(Path().iterdir())
    messages = run(sys.executable, "-c", CAPPED, *paths).stdout.splitlines()
    assert len(messages) == 2 * len(paths)
    assert all("damaged" in message for message in messages), messages
    for path in paths:
        path.unlink()


def test_a_config_that_contradicts_the_tensors_is_refused():
    data = unity_ggml.convert_model(write_unity("small"), "x.ggml").path.read_bytes()
    name = b"text_encoder.layers.0.ffn.inner_proj.output_dim"
    Path("bad").write_bytes(
        data.replace(name + struct.pack("<q", 32), name + struct.pack("<q", 2**24))
    )
    reseal("bad", "x.ggml")
    assert_both_readers_refuse("bad", "text_encoder.layers.0.ffn")
    assert "ffn" in refusal("check", "bad")


@pytest.mark.parametrize("seed", range(12))
def test_a_random_architecture_verifies_and_round_trips(seed):
    rng = random.Random(seed)
    heads, is_v2 = rng.choice([1, 2, 3, 5]), seed % 3 == 0
    speech = {"depthwise_conv_kernel_size": rng.choice([1, 3, 7]), "pad_last_frame": seed % 2 == 1}
    speech |= (
        {"pos_encoder_type": "shaw_relative", "chunk_size": rng.choice([None, 3])} if is_v2 else {}
    )
    source = write_unity(
        "source",
        dim=heads * rng.choice([4, 6, 18, 32]),
        heads=heads,
        inner=rng.choice([1, 7, 64, 256]),
        layers=rng.randint(1, 2),
        speech=speech,
        use_gelu=rng.random() < 0.5,
        num_adaptor_layers=rng.randint(1, 2),
        adaptor_kernel_size=rng.randint(1, 5),
        adaptor_stride=rng.randint(1, 4),
        adaptor_layer_norm=rng.random() < 0.5,
    )
    type = rng.choice(["f32", "f16", "q8_0", "q5_1", "q4_k_m"])
    unity_ggml.convert_model(source, "typed.gguf", type=type, verify=True)
    path = unity_ggml.convert_model(source, "a.gguf").path
    middle = unity_ggml.convert_model(path, "b.gguf" if is_v2 else "b.ggml", verify=True)
    back = read_file(unity_ggml.convert_model(middle, "c.gguf").path).model
    original = read_file(path).model
    assert (back.root, back.hparams, back.ties) == (original.root, original.hparams, original.ties)
    assert all((back.tensors[n].numpy() == t.numpy()).all() for n, t in original.tensors.items())


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates other x86-64 CPUs")
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="qemu cannot run it")
@pytest.mark.parametrize("cpu", ["qemu64", "SandyBridge", "Haswell"])
def test_older_cpus(cpu, tiny_file):
    command = installed("unity"), "-m", tiny_file("q8_0", "gguf"), "--text", "-t", 1, "-b", 1
    found = run(program("qemu-x86_64"), "-cpu", cpu, *command, input="Three blue birds sing. fra")
    assert found.stdout == "Translation: Trois oiseaux bleus chantent.\n"
