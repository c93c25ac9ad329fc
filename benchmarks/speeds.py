"""The rows of the table of speeds. Each benchmark makes its models once, in a folder of its own."""

from __future__ import annotations

import json
import os
import random
import sys
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path

import jiwer
import numpy as np
import sacrebleu
import transformers

import unity_ggml
from benchmarks import engines, measure
from benchmarks.ct2_models import convert_for_ct2, ct2_settings, write_ct2_model
from benchmarks.engines import SAMPLE_RATE, THREADS, Request
from benchmarks.measure import SHARED, Run, cpu_flags
from benchmarks.news import factbook, news
from benchmarks.random_models import random_mpt, write_card_model
from benchmarks.random_seamless import write_seamless
from benchmarks.sentences import make_request, t5_request, with_length
from benchmarks.table import Pair, Table, note, peak_mib, take_turns
from benchmarks.workers import Program
from tests.helpers.sounds import joined, transcribed_clips
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import read_file
from unity_ggml.quantize import RECIPES
from unity_ggml.toolkit.conversion import write_model
from unity_ggml.toolkit.trimming import Trimming

T5, BART, WHISPER = "google-t5/t5-small", "facebook/bart-large-cnn", "openai/whisper-small"
NLLB, SEAMLESS = "nllb-200_dense_distill_600m", "seamlessM4T_medium"
TRIMMED_TOKENS = 48_000
NUM_CLIPS = 26


def t5(table: Table, folder: Path) -> None:
    programs = (
        Program(engines.our_text, _in_q8_0(T5, folder)),
        Program(engines.ct2_text, convert_for_ct2(T5, folder, "spiece.model"), ct2_settings()),
    )
    lines = news("eng")
    by_length, middle = sorted(lines, key=len), len(lines) // 2
    table.begin("Real t5-small, CTranslate2")
    one = t5_request([by_length[middle]], 4)
    table.compare("One sentence, beam 4", programs, one, one)
    # Lines of like lengths keep two workers as evenly busy as the whole file does.
    typical = by_length[middle:][:64]
    for beam_size in 1, 4:
        sample = t5_request(typical, beam_size) | {"max_length": 20}
        work = f"{len(lines)} lines, beam {beam_size}"
        for pair in table.compare(work, programs, t5_request(lines, beam_size), sample):
            ours, theirs = (sacrebleu.corpus_chrf(run.answer, [news("deu")]).score for run in pair)
            note(f"chrF is {ours:.2f}, and CTranslate2's {theirs:.2f}.")


def nllb(table: Table, folder: Path) -> None:
    checkpoint = write_card_model(NLLB, folder)
    model = load_source(Source.of(checkpoint))
    small = Trimming.of((), (), TRIMMED_TOKENS).applied_to(model).model
    ours, trimmed = (
        Program(engines.our_tokens, write_model(each, folder / f"{type}.gguf", RECIPES[type]).path)
        for each, type in ((model, "q8_0"), (small, "q4_k_m"))
    )
    theirs = Program(engines.ct2_tokens, write_ct2_model(model, folder), ct2_settings())
    checkpoint.unlink()
    os.sync()
    request = partial(make_request, unity_ggml.load(ours.model))

    def compare(work: str, asked: Request, *programs: Program, once: bool = False) -> None:
        table.compare(work, programs, asked, with_length(asked, 4), once=once)

    table.begin("NLLB-600M, CTranslate2")
    compare("One sentence, beam 1", request(1, 1), ours, theirs)
    compare(f"The same, q4_k_m of {TRIMMED_TOKENS:,} tokens", request(1, 1), trimmed, theirs)
    compare("One sentence, beam 5", request(1, 5), ours, theirs)
    starts = [[*each.command, json.dumps(request(1, 5))] for each in (ours, theirs)]
    runs = take_turns([partial(measure.run, each) for each in starts], table.seconds)
    table.print_pairs("The same, from the start of Python", [Pair(*runs)])
    compare("16 sentences, beam 1", request(16, 1), ours, theirs)
    compare("16 sentences, beam 5", request(16, 5), ours, theirs)

    table.close_workers()
    if "avx_vnni" not in cpu_flags():
        table.print_row("This CPU lacks AVX-VNNI, so that row is left out", [])
        return
    table.begin("NLLB-600M, our AVX2")
    variants = (ours._replace(settings=[{"UNITY_KERNELS": each}]) for each in ("avx_vnni", "avx2"))
    compare("16 sentences, beam 1, on AVX-VNNI", request(16, 1), *variants, once=True)


def files(table: Table, folder: Path) -> None:
    checkpoint = write_card_model(SEAMLESS, folder)
    f32 = unity_ggml.convert_model(checkpoint, folder / "f32.ggml").path
    table.begin("SeamlessM4T medium, `cp`")
    commands = {
        "Converting to f32": ["convert", checkpoint],
        "Quantizing that to q8_0": ["quantize", "q8_0", f32],
    }
    _against_cp(table, f32, commands)


def whisper(table: Table, folder: Path) -> None:
    ct2 = convert_for_ct2(WHISPER, folder, "tokenizer.json")
    programs = (
        Program(engines.our_whisper, _in_q8_0(WHISPER, folder)),
        Program(engines.faster_whisper, ct2, ct2_settings()),
    )
    samples, text = _speech(NUM_CLIPS)
    request = {"sound": _saved(samples, folder), "beam_size": 5, "cut_seconds": 28}
    # It has two cuts, so that each of two workers gets one.
    sample = request | {"sound": _saved(samples[: 8 * SAMPLE_RATE], folder), "cut_seconds": 4}
    table.begin("Real whisper-small, faster-whisper")
    work = f"{len(samples) / SAMPLE_RATE:.0f} s of speech, beam 5"
    pairs = table.compare(work, programs, request, sample)

    normalize = transformers.WhisperTokenizer.from_pretrained(WHISPER).normalize

    def word_errors(run: Run) -> str:
        return f"{jiwer.wer(normalize(text), normalize(run.answer)):.1%}"

    table.print_row("Its wrong words", [", ".join(map(word_errors, pair)) for pair in pairs])


def bart(table: Table, folder: Path) -> None:
    f32 = unity_ggml.convert_model(BART, folder / "f32.gguf").path
    table.begin("Real bart-large-cnn, `cp`")
    _against_cp(table, f32, {"Quantizing to q4_k_m": ["quantize", "q4_k_m", f32]})

    q8 = _in_q8_0(f32, folder)
    programs = (
        Program(engines.our_tokens, q8),
        Program(engines.ct2_tokens, convert_for_ct2(BART, folder), ct2_settings()),
    )
    passage, vocabulary = factbook()[0], read_file(q8).model.vocabulary
    assert vocabulary
    pieces = [vocabulary.pieces[token] for token in unity_ggml.load(q8).tokenize(passage)]
    request = {"texts": [passage], "pieces": [pieces], "beam_size": 4}
    table.begin("Real bart-large-cnn, CTranslate2")
    work = "One passage, beam 4, 64 tokens"
    table.compare(work, programs, with_length(request, 64), with_length(request, 8))


def speaking(table: Table, folder: Path) -> None:
    source = write_seamless(folder / "source")
    programs = (
        Program(engines.our_speech, _in_q8_0(source, folder)),
        Program(engines.transformers_speech, source),
    )
    samples, _ = _speech(2)

    def request(seconds: int) -> Request:
        """A second of speech is about 3 tokens, and 25 units."""
        sound = _saved(samples[: seconds * SAMPLE_RATE], folder)
        return {"sound": sound, "num_tokens": 3 * seconds, "num_units": 25 * seconds}

    table.begin("SeamlessM4T medium, transformers")
    work = "Speech to speech, 10 s, beam 1"
    [(ours, theirs)] = table.compare(work, programs, request(10), request(1), once=True)
    assert ours.answer == theirs.answer, "they spoke for different times"


def mpt(table: Table, folder: Path) -> None:
    path = write_model(random_mpt(), folder / "mpt.gguf", RECIPES["q8_0"]).path
    os.sync()
    programs = Program(engines.our_generator, path), Program(engines.llama_cpp_generator, path)
    prompt = random.Random(0).choices(range(50000), k=256)
    sample = {"prompt": prompt[:4], "num_tokens": 2}
    works = {
        "Writing 64 tokens": {"prompt": prompt[:1], "num_tokens": 64},
        "Reading a prompt of 256 tokens": {"prompt": prompt, "num_tokens": 1},
    }
    table.begin("MPT 1.3B, llama.cpp")
    for work, request in works.items():
        table.compare(work, programs, request, sample, once=True)


def _in_q8_0(source: str | Path, folder: Path) -> Path:
    path = unity_ggml.convert_model(source, folder / "q8_0.gguf", type="q8_0").path
    os.sync()  # So that no run pays for writing it out.
    return path


def _speech(num_clips: int) -> tuple[np.ndarray, str]:
    return joined(islice(transcribed_clips(SHARED / "real/speech", "LJ"), num_clips))


def _saved(samples: np.ndarray, folder: Path) -> str:
    path = folder / f"{len(samples)}.npy"
    np.save(path, samples)
    return str(path)


def _against_cp(table: Table, f32: Path, commands: Mapping[str, list[str | Path]]) -> None:
    """Prints a row for each of our commands, whose start-up counts, against a copy of `f32`."""
    output = f32.with_stem("output")

    def run(*command: str | Path) -> Run:
        found = measure.run([*command, output])
        output.unlink()
        return found

    os.sync()
    # Where the file system can, `cp` would share the blocks and copy nothing.
    copy = partial(run, "cp", "--reflink=never", f32)
    jobs = [
        partial(run, sys.executable, "-m", "unity_ggml", *each, f"--threads={THREADS}", "-o")
        for each in commands.values()
    ]
    # Writing varies far more than computing does, so it gets more rounds.
    copied, *runs = take_turns([copy, *jobs], 6 * table.seconds * len(jobs))
    for work, ours in zip(commands, runs, strict=True):
        table.print_row(work, [Pair(ours, copied).speeds()], peak_mib(ours))


BENCHMARKS = {each.__name__: each for each in (t5, nllb, files, whisper, bart, speaking, mpt)}
