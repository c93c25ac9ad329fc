"""The structures of `unity.h`."""

from __future__ import annotations

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any


def _structure(name: str, /, **fields: Any) -> Any:
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


Array = _structure(
    "Array", dtype=c_int, rank=c_int32, shape=c_int64 * 4, data=c_void_p, seq_lens=c_void_p
)
Device = _structure(
    "Device", name=c_char_p, description=c_char_p, free_bytes=c_uint64, total_bytes=c_uint64
)
Usage = _structure("Usage", num_graphs=c_int64, num_reused_graphs=c_int64, bytes_fetched=c_int64)
ConfigEntry = _structure(
    "ConfigEntry", key=c_char_p, type=c_int, integer=c_int64, real=c_double, text=c_char_p
)
EncodeStats = _structure(
    "EncodeStats", largest=c_double, error_squares=c_double, value_squares=c_double
)
OnAudio = CFUNCTYPE(c_bool, c_void_p, c_size_t, POINTER(c_float), c_size_t)
OnSegment = CFUNCTYPE(c_bool, c_void_p, c_void_p)
Options = _structure(
    "Options",
    src_lang=c_char_p,
    tgt_lang=c_char_p,
    prefix=c_char_p,
    raw=c_bool,
    beam_size=c_int32,
    n_best=c_int32,
    min_length=c_int32,
    max_length=c_int32,
    soft_max_a=c_float,
    soft_max_b=c_int32,
    max_seq_len=c_int32,
    len_penalty=c_float,
    normalize_scores=c_bool,
    unk_penalty=c_float,
    forbid_unk=c_bool,
    no_repeat_ngram=c_int32,
    early_stop_window=c_int32,
    early_stop_threshold=c_float,
    batch_size=c_int32,
    max_segment_seconds=c_float,
    min_pause=c_float,
    exact=c_bool,
    search_rule=c_char_p,
    force_eos=c_bool,
    truncate=c_bool,
    on_audio=OnAudio,
    user=c_void_p,
    speak=c_bool,
    speaker=c_int32,
    unit_beam_size=c_int32,
    unit_min_length=c_int32,
    unit_max_length=c_int32,
    on_segment=OnSegment,
    ban=POINTER(c_char_p),
    glossary=POINTER(c_char_p),
    reserved=c_int64 * 6,
)
PairScore = _structure(
    "PairScore",
    log_prob=c_double,
    mean_log_prob=c_double,
    tokens=POINTER(c_int32),
    step_scores=POINTER(c_float),
    num_tokens=c_size_t,
    is_truncated=c_bool,
    has_unknown=c_bool,
)
EmbedOptions = _structure(
    "EmbedOptions",
    src_lang=c_char_p,
    layer=c_int32,
    pooling=c_int32,
    truncate=c_bool,
    reserved=c_int64 * 8,
)
Embedding = _structure(
    "Embedding",
    values=POINTER(c_float),
    num_rows=c_int64,
    dim=c_int64,
    is_truncated=c_bool,
    has_unknown=c_bool,
)
Span = _structure("Span", start=c_size_t, end=c_size_t)
Speech = _structure(
    "Speech",
    units=POINTER(c_int32),
    num_units=c_size_t,
    samples=POINTER(c_float),
    num_samples=c_size_t,
)
Word = _structure("Word", text=c_char_p, confidence=c_float)
Hypothesis = _structure(
    "Hypothesis",
    text=c_char_p,
    score=c_float,
    stop_reason=c_int,
    tokens=POINTER(c_int32),
    step_scores=POINTER(c_float),
    num_tokens=c_size_t,
    words=POINTER(Word),
    num_words=c_size_t,
)
Segment = _structure(
    "Segment",
    source=c_char_p,
    start_seconds=c_double,
    end_seconds=c_double,
    language=c_char_p,
    hypotheses=POINTER(Hypothesis),
    num_hypotheses=c_size_t,
)
LanguageScore = _structure("LanguageScore", language=c_char_p, probability=c_float)
Translation = _structure(
    "Translation",
    text=c_char_p,
    score=c_float,
    stop_reason=c_int,
    language=c_char_p,
    source_language=c_char_p,
    language_scores=POINTER(LanguageScore),
    num_language_scores=c_size_t,
    segments=POINTER(Segment),
    num_segments=c_size_t,
    warnings=POINTER(c_char_p),
    num_warnings=c_size_t,
)

Observer = CFUNCTYPE(None, c_void_p, c_char_p, POINTER(c_float), c_int64, c_int64)
ReadSamples = CFUNCTYPE(c_int64, c_void_p, POINTER(c_float), c_size_t)
Step = CFUNCTYPE(c_bool, c_void_p, POINTER(c_int32), POINTER(c_int32), c_size_t, POINTER(c_float))
Scorer = _structure(
    "Scorer",
    step=Step,
    user=c_void_p,
    vocabulary_size=c_int32,
    eos=c_int32,
    pad=c_int32,
    unk=c_int32,
)
Prompt = _structure("Prompt", prefix=POINTER(c_int32), prefix_size=c_size_t, source_length=c_int32)

Vocabulary = _structure(
    "Vocabulary", pieces=POINTER(c_char_p), types=c_char_p, num_tokens=c_size_t, merges=c_char_p
)
Text = _structure("Text", text=c_char_p, tokens=POINTER(c_int32), num_tokens=c_size_t)
DraftStep = _structure(
    "DraftStep",
    sequence=c_size_t,
    tokens=POINTER(c_int32),
    num_tokens=c_size_t,
    hidden=POINTER(c_float),
    num_rows=c_int64,
    width=c_int64,
)
DraftHead = CFUNCTYPE(c_int32, c_void_p, POINTER(DraftStep), POINTER(c_int32), c_int32)
OnText = CFUNCTYPE(c_bool, c_void_p, c_size_t, c_char_p)
GenerateOptions = _structure(
    "GenerateOptions",
    max_tokens=c_int32,
    temperature=c_float,
    top_k=c_int32,
    top_p=c_float,
    repeat_penalty=c_float,
    repeat_last_n=c_int32,
    seed=c_int64,
    context=c_int32,
    batch_size=c_int32,
    ignore_eos=c_bool,
    stop_loops=c_bool,
    early_stop_window=c_int32,
    early_stop_threshold=c_float,
    draft=c_void_p,
    lookup=c_bool,
    draft_head=DraftHead,
    draft_tokens=c_int32,
    on_text=OnText,
    user=c_void_p,
    special=c_bool,
    max_seq_len=c_int64,
    no_repeat_ngram=c_int64,
    reserved=c_int64 * 13,
)
Generation = _structure(
    "Generation",
    text=c_char_p,
    tokens=POINTER(c_int32),
    num_tokens=c_size_t,
    num_prompt_tokens=c_size_t,
    step_scores=POINTER(c_float),
    stop_reason=c_int,
    num_drafted=c_int64,
    num_accepted=c_int64,
)
Perplexity = _structure(
    "Perplexity", perplexity=c_double, num_tokens=c_int64, num_scored=c_int64, context=c_int64
)
