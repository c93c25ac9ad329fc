"""A model in a build for ARM or WebAssembly, which runs in `served_model.cpp`."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile

import unity_ggml
from tests.support import assert_close


class ServedModel:
    def __init__(self, path, command, kernels=""):
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"UNITY_KERNELS": kernels},
        )
        self._states = []  # Kept, so that no two have the same id.
        self.kernels = self._ask("load", os.fspath(path))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def _ask(self, *words):
        print(*words, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "the program has stopped"
        return answer.removesuffix("\n")

    def forward(self, name, *inputs, seq_lens=(), encoder_seq_lens=(), state=None, output=None):
        self._states.append(state)
        words = [name or "-", id(state) if state else "-", output or "-"]
        for index, (x, lens) in enumerate(zip(inputs, (seq_lens, encoder_seq_lens), strict=False)):
            is_ids = x.dtype.kind != "f"
            x.astype(np.int32 if is_ids else np.float32).tofile(f"input{index}")
            np.array(lens, np.int32).tofile(f"lens{index}")
            words += [int(is_ids), x.ndim, *x.shape]
        shape = [int(extent) for extent in self._ask("forward", *words).split()]
        return np.fromfile("output", np.float32).reshape(shape)

    def translate(self, text, src_lang, tgt_lang, beam_size, **_):
        Path("input0").write_text(text, encoding="utf-8")
        return self._search(src_lang, tgt_lang, beam_size)

    def translate_audio(self, path, tgt_lang, beam_size, **_):
        soundfile.read(path, dtype="float32")[0].tofile("input0")
        return self._search("-", tgt_lang, beam_size)

    def whole_text(self, source, tgt_lang="-"):
        """Translates a text or samples with the model's defaults. Gives the text or the error."""
        is_text = isinstance(source, str)
        Path("input0").write_bytes(source.encode() if is_text else source.tobytes())
        self._ask("whole_text", int(is_text), tgt_lang)
        return Path("output").read_text(encoding="utf-8")

    def _search(self, *words):
        hypotheses = []
        for each in self._ask("translate", *words).removesuffix("\t").split("\t"):
            text, score, tokens, step_scores = each.split("|")
            found = SimpleNamespace(text=text, score=float(score))
            found.tokens = [int(token) for token in tokens.split()]
            found.step_scores = [float(step) for step in step_scores.split()]
            hypotheses.append(found)
        return SimpleNamespace(hypotheses=hypotheses)

    def encode(self, rows, type):
        rows.tofile("input0")
        self._ask("encode", type.value, *rows.shape)
        return Path("output").read_bytes()


def check_rounded_attention(served, whisper_path):
    """It agrees with this machine's build, with a cache and without."""
    name, random = "text_decoder.layers.0.encoder_decoder_attn", np.random.default_rng(0)
    x, memory = (random.normal(size=(1, length, 64)).astype(np.float32) for length in (29, 70))
    for new_state in lambda: None, unity_ggml.State:
        expected = unity_ggml.load(whisper_path).forward(name, x, memory, state=new_state())
        assert_close(served.forward(name, x, memory, state=new_state()), expected, 1e-3)
