"""Paths and helpers that the tests share."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from unity_ggml.cli import main

ROOT = Path(__file__).parents[1]
TINY = ROOT / "examples" / "unity_tiny"
TINY_CHECKPOINT = TINY / "unity_tiny.fairseq2.pt"
GOLDENS = ROOT / "tests" / "goldens"
SHARED = Path(os.environ.get("UNITY_SHARED_DIR", ROOT.parent / "shared"))
QUANTIZED = ["q8_0", "q5_1", "q5_0", "q4_1", "q4_0"]
TYPES = ["f32", "f16", *QUANTIZED]
K_TYPES = ["q6_K", "q5_K", "q4_K", "q3_K", "q2_K"]
LEVEL_TYPES = [*QUANTIZED, *K_TYPES, "iq4_nl", "iq4_xs"]
CODEBOOK_TYPES = ["iq3_s", "iq3_xxs", "iq2_s"]
ALL_QUANTIZED = [*LEVEL_TYPES, *CODEBOOK_TYPES]
READ_ONLY_TYPES = [
    *("iq2_xs", "iq2_xxs", "iq1_m", "iq1_s", "tq2_0", "tq1_0"),
    *("mxfp4", "nvfp4", "q2_0", "q1_0"),
]


def shared(relative):
    """A path in the reference data, which is not part of the repository."""
    if not SHARED.is_dir():
        give_up = pytest.fail if os.environ.get("UNITY_REQUIRE_SHARED") else pytest.skip
        give_up(f"needs the reference data in {SHARED}; set UNITY_SHARED_DIR")
    return SHARED / relative


def program(name):
    """A program of the system's, which `.ci/run` installs."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("UNITY_REQUIRE_PROGRAMS") else pytest.skip)(f"needs {name}")
    return path


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


TEXT_SAMPLES = read_json(GOLDENS / "text_samples.json")
SPEECH_SAMPLES = read_json(GOLDENS / "speech_samples.json")
ODD_TEXTS = [
    case["text"]
    for case in read_json(GOLDENS / "tokenizer.json")["cases"]
    if "<" not in case["text"]
]


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


# Before version 8.2, click mixes the two streams unless it is asked not to.
_SEPARATE_STREAMS = {"mix_stderr": False} if hasattr(CliRunner(), "mix_stderr") else {}


def cli(*arguments, status=0, stdin=None):
    """Runs a command in this process. An exception that escapes it fails the test."""
    result = CliRunner(**_SEPARATE_STREAMS).invoke(
        main, list(map(str, arguments)), stdin, catch_exceptions=False
    )
    assert result.exit_code == status, result.stdout + result.stderr
    return result


def refusal(*arguments):
    """The message of a command that must fail with exit status 1."""
    message = cli(*arguments, status=1).stderr
    assert message.count("Error: ") == 1
    return message


def installed(command):
    return str(Path(sys.executable).with_name(command))


def run(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def assert_close(found, expected, tolerance):
    """Within `tolerance` of the expected array's largest magnitude."""
    expected = np.asarray(expected)
    assert found.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest)


def parse_ggml(path):
    """Meta's five sections, read without the project's code. Tensors are mapped."""
    data, offset = np.memmap(os.fspath(path), np.uint8, "r"), 4

    def take(size):
        nonlocal offset
        offset += size
        return data[offset - size : offset]

    def number(code):
        return struct.unpack(code, take(struct.calcsize(code)))[0]

    def string():
        return take(number("<i")).tobytes().decode()

    def tensor():
        rank, type_id = number("<i"), number("<i")
        shape = [number("<q") for _ in range(rank)][::-1]
        dtype = np.dtype({0: "f4", 1: "f2", 16: "i1", 18: "i4"}[type_id])
        return take(int(np.prod(shape)) * dtype.itemsize).view(dtype).reshape(shape)

    def config():
        return {string(): take(8).tobytes() for _ in range(number("<q"))}

    def vocabulary():
        return (string(), tensor().tobytes(), tensor().tobytes()) if number("<q") else None

    assert data[:4].tobytes() == b"lmgg"
    parsed = {"hparams": config(), "layer_config": config(), "vocabulary": vocabulary()}
    count, parsed["byte_size"] = number("<q"), number("<q")
    parsed["tensors"] = {string(): tensor() for _ in range(count)}
    parsed["target_vocabulary"] = vocabulary()
    parsed["end"] = offset
    return parsed


def packed(config):
    """A config as Meta's converter stores its values."""
    codes = {bool: "<q", int: "<q", float: "<d", str: "8s"}
    return {
        key: struct.pack(codes[type(value)], value.encode() if isinstance(value, str) else value)
        for key, value in config.items()
    }
