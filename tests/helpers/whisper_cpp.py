"""whisper.cpp itself: the library in pywhispercpp's wheel, and the program `whisper-quantize`."""

import ctypes
import os
import subprocess
from functools import cache, cached_property
from pathlib import Path

import _pywhispercpp as binding
import numpy as np

from tests.support import ROOT

PROGRAMS = Path(os.environ.get("WHISPER_CPP_BIN", ROOT / "build" / "whisper-cpp" / "bin"))

_Log = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
_silence = _Log(lambda level, text, data: None)


class _ContextParams(ctypes.Structure):
    _fields_ = (
        ("use_gpu", ctypes.c_bool),
        ("flash_attn", ctypes.c_bool),
        ("gpu_device", ctypes.c_int),
        ("dtw_settings", ctypes.c_uint64 * 5),
    )


@cache
def _library():
    (path,) = Path(binding.__file__).parent.glob("pywhispercpp.libs/libwhisper*")
    library = ctypes.CDLL(path)
    library.whisper_init_from_file_with_params.restype = ctypes.c_void_p
    library.whisper_get_logits.restype = ctypes.POINTER(ctypes.c_float)
    library.whisper_log_set(_silence, None)
    return library


def quantize(source, out, type):
    """Runs its quantizer on an f16 file, and returns `out`."""
    command = [PROGRAMS / "whisper-quantize", source, out, type.lower()]
    subprocess.run(command, check=True, capture_output=True)
    return Path(out)


class WhisperCpp:
    """A `.bin`, loaded twice if need be: the binding has the search, and only C has the logits."""

    def __init__(self, path, threads=1):
        self.path, self.threads = path, threads

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if "_context" in vars(self):
            _library().whisper_free(self._context)
        if "_bound_context" in vars(self):
            binding.whisper_free(self._bound_context)

    @cached_property
    def _context(self):
        # Its flash attention also attends to the frames that pad a window to a multiple of 256.
        exact = _ContextParams(use_gpu=False, flash_attn=False)
        context = _library().whisper_init_from_file_with_params(os.fsencode(self.path), exact)
        if not context:
            raise ValueError(f"whisper.cpp cannot load {self.path}")
        return ctypes.c_void_p(context)

    @cached_property
    def _bound_context(self):
        assert Path(self.path).is_file()
        _library()  # This silences its log.
        defaults = binding.whisper_context_default_params()
        return binding.whisper_init_from_file_with_params(str(self.path), defaults)

    @property
    def num_tokens(self):
        return _library().whisper_n_vocab(self._context)

    def transcribe(self, samples, language="en", beam_size=1, **options):
        """The text of 16 kHz samples. `options` are fields of `whisper_full_params`."""
        strategies = binding.whisper_sampling_strategy
        params = binding.whisper_full_default_params(strategies(int(beam_size > 1)))
        params.beam_search = {"beam_size": beam_size, "patience": -1}
        settings = {"language": language, "n_threads": self.threads, "print_progress": False}
        for name, value in (settings | options).items():
            setattr(params, name, value)
        context, samples = self._bound_context, np.ascontiguousarray(samples, np.float32)
        assert binding.whisper_full(context, params, samples, len(samples)) == 0
        segments = range(binding.whisper_full_n_segments(context))
        text = b"".join(binding.whisper_full_get_segment_text(context, i) for i in segments)
        return text.decode(errors="replace").strip()

    def logits(self, samples, tokens):
        """The logits after each of `tokens`, which start with `<|startoftranscript|>`."""
        library, context = _library(), self._context
        samples = np.ascontiguousarray(samples, np.float32)
        assert library.whisper_pcm_to_mel(context, samples.ctypes, len(samples), self.threads) == 0
        assert library.whisper_encode(context, 0, self.threads) == 0
        rows = np.empty((len(tokens), self.num_tokens), np.float32)
        for position, token in enumerate(tokens):  # A call gives only its last token's logits.
            given = ctypes.byref(ctypes.c_int32(token))
            assert library.whisper_decode(context, given, 1, position, self.threads) == 0
            rows[position] = np.ctypeslib.as_array(
                library.whisper_get_logits(context), rows.shape[1:]
            )
        return rows
