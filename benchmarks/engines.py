"""The programs that are timed. Each loads a model, and returns a function that answers requests.

Run as `python -m benchmarks.engines ENGINE MODEL`, this answers each line of JSON with the seconds
that it took, and the answer. With a request as its last argument, it answers that one and exits.
An engine imports only what it needs, so that no other counts in its start-up or its memory.
"""

from __future__ import annotations

import json
import math
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

Request = dict[str, Any]
Answer = Callable[..., Any]
"""Takes a request as its keyword arguments."""
Engine = Callable[[str], Answer]

THREADS = 2
SAMPLE_RATE = 16000
CT2_WORKERS = "BENCHMARK_CT2_WORKERS"
"""The variable that says among how many of its workers CTranslate2 divides the threads."""
CT2_BATCH_TOKENS = 2048
"""On lines of news, this is faster than 64 sentences, which beats 16, 32 and 128."""


def _ours(path: str) -> Any:
    import unity_ggml

    return unity_ggml.load(path, THREADS)


def _samples(path: str) -> Any:
    import numpy as np

    return np.load(path)


def _import_ct2() -> Any:
    # Its package imports these if it can, which would count against it.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2

    return ctranslate2


def _ct2_workers() -> int:
    return int(os.environ.get(CT2_WORKERS, 1))


def _ct2(path: str, device: str = "cpu") -> Any:
    return _import_ct2().Translator(
        path,
        device,
        compute_type="int8" if device == "cpu" else "int8_float16",
        inter_threads=_ct2_workers(),
        intra_threads=THREADS // _ct2_workers(),
    )


def our_text(path: str) -> Answer:
    return partial(_ours(path).translate, raw=True)


def ct2_text(path: str) -> Answer:
    import sentencepiece

    translator = _ct2(path)
    processor = sentencepiece.SentencePieceProcessor(str(Path(path, "spiece.model")))

    def translate(texts: list[str], beam_size: int, max_length: int) -> list[str]:
        sources = [[*pieces, "</s>"] for pieces in processor.encode(texts, out_type=str)]
        share = math.ceil(len(sources) / _ct2_workers()) * max(map(len, sources))
        results = translator.translate_batch(
            sources,
            beam_size=beam_size,
            max_decoding_length=max_length,
            max_batch_size=min(share, CT2_BATCH_TOKENS),
            batch_type="tokens",
        )
        known = ([each for each in result.hypotheses[0] if each != "<unk>"] for result in results)
        return [processor.decode(pieces) for pieces in known]

    return translate


def our_tokens(path: str) -> Answer:
    """Answers with the tokens between a target's two first and its last."""
    model = _ours(path)

    def translate(texts: list[str], pieces: object = None, **options: Any) -> list[list[int]]:
        results = model.translate(texts, raw=True, model_defaults=False, **options)
        return [each.tokens[2:-1] for each in results]

    return translate


def ct2_tokens(path: str, device: str = "cpu") -> Answer:
    """Takes NLLB's `texts`, or the `pieces` of a model whose tokenizer it lacks."""
    translator = _ct2(path, device)
    if (tokenizer := Path(path, "tokenizer.model")).exists():
        import sentencepiece

        processor = sentencepiece.SentencePieceProcessor(str(tokenizer))

    def translate(
        texts: list[str],
        beam_size: int,
        min_length: int,
        max_length: int,
        tgt_lang: str | None = None,
        pieces: list[list[str]] | None = None,
    ) -> list[list[str]]:
        sources = pieces or [
            ["__eng_Latn__", *each, "</s>"] for each in processor.encode(texts, out_type=str)
        ]
        # Its lengths count the prefix. With one more, it runs as many decoder steps as we do.
        results = translator.translate_batch(
            sources,
            [[f"__{tgt_lang}__" if tgt_lang else "<s>"]] * len(sources),
            max_batch_size=math.ceil(len(sources) / _ct2_workers()),
            beam_size=beam_size,
            min_decoding_length=min_length + 1,
            max_decoding_length=max_length + 1,
        )
        return [result.hypotheses[0][1:] for result in results]

    return translate


def ct2_tokens_on_cuda(path: str) -> Answer:
    return ct2_tokens(path, "cuda")


def our_whisper(path: str) -> Answer:
    """It finds its own cuts, at pauses."""
    model = _ours(path)

    def transcribe(sound: str, beam_size: int, cut_seconds: int) -> str:
        return str(model.translate_audio(_samples(sound), src_lang="en", beam_size=beam_size))

    return transcribe


def faster_whisper(path: str) -> Answer:
    """Its batches get fixed cuts, which spares it the time that we spend on finding pauses."""
    _import_ct2()
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    workers = _ct2_workers()
    model = WhisperModel(
        path, "cpu", compute_type="int8", cpu_threads=THREADS // workers, num_workers=workers
    )

    def transcribe(sound: str, beam_size: int, cut_seconds: int) -> str:
        samples = _samples(sound)
        end = len(samples) / SAMPLE_RATE
        starts = range(0, math.ceil(end), cut_seconds)
        cuts = [{"start": start, "end": min(end, start + cut_seconds)} for start in starts]
        share = math.ceil(len(cuts) / workers)

        def batch(first: int) -> str:
            segments, _ = BatchedInferencePipeline(model).transcribe(
                samples, "en", beam_size=beam_size, clip_timestamps=cuts[first : first + share]
            )
            return "".join(each.text for each in segments)

        with ThreadPoolExecutor(workers) as pool:
            return "".join(pool.map(batch, range(0, len(cuts), share)))

    return transcribe


def our_speech(path: str) -> Answer:
    """Answers with the number of samples that it spoke."""
    model = _ours(path)

    def speak(sound: str, num_tokens: int, num_units: int) -> int:
        found = model.translate_audio(
            _samples(sound),
            tgt_lang="fra",
            speak=True,
            raw=True,
            search_rule="transformers",
            beam_size=1,
            min_length=num_tokens,
            max_length=num_tokens,
            unit_beam_size=1,
            unit_min_length=num_units,
            unit_max_length=num_units,
        )
        return int(found.audio.size)

    return speak


def transformers_speech(path: str) -> Answer:
    import torch
    import transformers

    torch.set_num_threads(THREADS)
    transformers.logging.set_verbosity_error()
    model = transformers.AutoModel.from_pretrained(path, dtype=torch.float32).eval()
    extractor = transformers.SeamlessM4TFeatureExtractor()

    @torch.inference_mode()
    def speak(sound: str, num_tokens: int, num_units: int) -> int:
        samples, _ = model.generate(
            **extractor(_samples(sound), sampling_rate=SAMPLE_RATE, return_tensors="pt"),
            tgt_lang="fra",
            text_num_beams=1,
            text_min_new_tokens=num_tokens,
            text_max_new_tokens=num_tokens,
            speech_num_beams=1,
            speech_min_new_tokens=num_units,
            speech_max_new_tokens=num_units,
        )
        return int(samples.numel())

    return speak


def our_generator(path: str) -> Answer:
    model = _ours(path)

    def generate(prompt: list[int], num_tokens: int) -> None:
        model.generate([prompt], temperature=0, max_tokens=num_tokens, ignore_eos=True)

    return generate


def llama_cpp_generator(path: str) -> Answer:
    """It is not charged for choosing tokens."""
    from llama_cpp import Llama

    llama = Llama(path, n_ctx=512, n_threads=THREADS, n_threads_batch=THREADS, verbose=False)

    def generate(prompt: list[int], num_tokens: int) -> None:
        llama.reset()
        llama.eval(prompt)
        for token in range(num_tokens - 1):  # The first comes from the prompt's pass.
            llama.eval([token])

    return generate


def main(engine: str, path: str, *requests: str) -> None:
    answer = globals()[engine](path)
    for request in map(json.loads, requests or sys.stdin):
        start = time.perf_counter()
        found = answer(**request)
        print(json.dumps([time.perf_counter() - start, found]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
