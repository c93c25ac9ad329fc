"""Translators in processes of their own, since CTranslate2 reads its settings only once.

Run as a script, this is such a process. It answers each line of JSON with the generated tokens
or, for T5, with their text.
With a request as its last argument, it answers that one and exits.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Request = dict[str, Any]
Translate = Callable[[Request], list[Any]]

CT2_SETTINGS = {
    "default": {},
    "AVX-512": {"CT2_FORCE_CPU_ISA": "AVX512"},
    "packed MKL": {"CT2_USE_MKL": "1", "CT2_USE_EXPERIMENTAL_PACKED_GEMM": "1"},
}
_WORKER_A_THREAD = "BENCHMARK_WORKER_A_THREAD"


def command(engine: str, model: Path, threads: int) -> list[str]:
    return [sys.executable, __file__, engine, str(model), str(threads)]


def ct2_settings() -> dict[str, dict[str, str]]:
    """Returns the environment of each setting, with one worker and with one for each thread."""
    info = Path("/proc/cpuinfo")
    has_avx512 = info.exists() and "avx512bw" in info.read_text()
    settings = {}
    for name, variables in CT2_SETTINGS.items():
        if has_avx512 or name != "AVX-512":
            settings[name] = variables
            settings[f"{name}, a worker a thread"] = variables | {_WORKER_A_THREAD: "1"}
    return settings


class Worker:
    def __init__(self, arguments: list[str], environment: dict[str, str] | None = None) -> None:
        pipe, variables = subprocess.PIPE, os.environ | (environment or {})
        self.process = subprocess.Popen(
            arguments, stdin=pipe, stdout=pipe, text=True, env=variables
        )

    def __call__(self, request: Request) -> list[Any]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return list(json.loads(self.process.stdout.readline()))

    def close(self) -> None:
        self.process.communicate()


def _ours(path: str, threads: int) -> Translate:
    import unity_ggml

    model = unity_ggml.load(path, threads)

    def translate(request: Request) -> list[list[Any]]:
        options = {key: value for key, value in request.items() if key not in ("texts", "pieces")}
        return [
            each.tokens[2:-1] for each in model.translate(request["texts"], raw=True, **options)
        ]

    return translate


def _ours_t5(path: str, threads: int) -> Translate:
    import unity_ggml

    model = unity_ggml.load(path, threads)
    return lambda request: model.translate(request.pop("texts"), raw=True, **request)


def _ct2_t5(path: str, threads: int) -> Translate:
    import sentencepiece

    translator = _ct2_translator(path, threads, "cpu")
    processor = sentencepiece.SentencePieceProcessor(str(Path(path, "spiece.model")))

    def translate(request: Request) -> list[str]:
        results = translator.translate_batch(
            [[*pieces, "</s>"] for pieces in processor.encode(request["texts"], out_type=str)],
            beam_size=request["beam_size"],
            max_decoding_length=request["max_length"],
            max_batch_size=request["batch_size"],
        )
        known = ([each for each in result.hypotheses[0] if each != "<unk>"] for result in results)
        return [processor.decode(pieces) for pieces in known]

    return translate


def _ct2_marian(path: str, threads: int) -> Translate:
    import sentencepiece

    translator = _ct2_translator(path, threads, "cpu")
    processor = sentencepiece.SentencePieceProcessor(str(Path(path, "source.spm")))

    def translate(request: Request) -> list[list[str]]:
        results = translator.translate_batch(
            [[*pieces, "</s>"] for pieces in processor.encode(request["texts"], out_type=str)],
            beam_size=request["beam_size"],
            min_decoding_length=request["min_length"],
            max_decoding_length=request["max_length"],
            max_batch_size=request["batch_size"],
        )
        return [result.hypotheses[0] for result in results]

    return translate


def _ct2_translator(path: str, threads: int, device: str) -> Any:
    # Its package imports these if it can, which would count against its start-up.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2

    compute_type = "int8" if device == "cpu" else "int8_float16"
    workers = threads if _WORKER_A_THREAD in os.environ else 1
    return ctranslate2.Translator(
        path,
        device,
        compute_type=compute_type,
        inter_threads=workers,
        intra_threads=threads // workers,
    )


def _ct2(path: str, threads: int, device: str = "cpu") -> Translate:
    translator = _ct2_translator(path, threads, device)
    if (tokenizer := Path(path, "tokenizer.model")).exists():
        import sentencepiece

        processor = sentencepiece.SentencePieceProcessor(str(tokenizer))

    def translate(request: Request) -> list[list[Any]]:
        sources = request.get("pieces") or [
            ["__eng_Latn__", *processor.encode(text, out_type=str), "</s>"]
            for text in request["texts"]
        ]
        start = f"__{request['tgt_lang']}__" if "tgt_lang" in request else "<s>"
        # Its lengths count the prefix. With one more, it runs as many decoder steps as we do.
        results = translator.translate_batch(
            sources,
            [[start]] * len(sources),
            max_batch_size=math.ceil(len(sources) / translator.num_translators),
            beam_size=request["beam_size"],
            min_decoding_length=request["min_length"] + 1,
            max_decoding_length=request["max_length"] + 1,
        )
        return [result.hypotheses[0][1:] for result in results]

    return translate


if __name__ == "__main__":
    engine, path, threads, *only = sys.argv[1:]
    engines = {"ours": _ours, "ct2": _ct2, "ct2-cuda": partial(_ct2, device="cuda")}
    engines |= {"ours-t5": _ours_t5, "ct2-t5": _ct2_t5}
    engines |= {"ours-marian": _ours_t5, "ct2-marian": _ct2_marian}
    answer = engines[engine](path, int(threads))
    for line in only or sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
