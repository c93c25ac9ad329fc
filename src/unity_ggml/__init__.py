"""Convert, quantize, verify and run translation models as ggml files."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING

from unity_ggml.base.errors import UnityError
from unity_ggml.base.lazy import lazy_attributes
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import (
    CheckedRows,
    DeviceError,
    Embedding,
    EmbedOptions,
    FileChangedError,
    GenerateOptions,
    Generation,
    NativeError,
    PairScore,
    Perplexity,
    ScoreOptions,
    State,
    TranslateOptions,
    Translation,
    beam_search,
    gather_rows,
    list_devices,
    split_sentences,
)

if TYPE_CHECKING:
    from unity_ggml.converter import read_layer_config
    from unity_ggml.media.documents import TranslatedDocument, translate_document
    from unity_ggml.toolkit.calibration import calibrate_model
    from unity_ggml.toolkit.comparison import Comparison, compare_models
    from unity_ggml.toolkit.conversion import Summary, convert_model, quantize_model
    from unity_ggml.toolkit.inspection import inspect_model
    from unity_ggml.toolkit.release import CheckReport, check_model, gather_releases, release_model
    from unity_ggml.toolkit.verify import Report, VerificationError, verify_model
else:
    __getattr__, __dir__ = lazy_attributes(
        __name__,
        {
            "toolkit.calibration": ["calibrate_model"],
            "toolkit.comparison": ["Comparison", "compare_models"],
            "toolkit.conversion": ["Summary", "convert_model", "quantize_model"],
            "converter": ["read_layer_config"],
            "toolkit.inspection": ["inspect_model"],
            "media.documents": ["TranslatedDocument", "translate_document"],
            "toolkit.release": ["CheckReport", "check_model", "gather_releases", "release_model"],
            "toolkit.verify": ["Report", "VerificationError", "verify_model"],
        },
    )

__all__ = [
    "CheckReport",
    "CheckedRows",
    "Comparison",
    "DeviceError",
    "EmbedOptions",
    "Embedding",
    "FileChangedError",
    "GenerateOptions",
    "Generation",
    "LoadedModel",
    "NativeError",
    "PairScore",
    "Perplexity",
    "Report",
    "ScoreOptions",
    "State",
    "Summary",
    "TranslateOptions",
    "TranslatedDocument",
    "Translation",
    "UnityError",
    "VerificationError",
    "beam_search",
    "calibrate_model",
    "check_model",
    "compare_models",
    "convert_model",
    "gather_releases",
    "gather_rows",
    "inspect_model",
    "list_devices",
    "load",
    "quantize_model",
    "read_layer_config",
    "release_model",
    "split_sentences",
    "translate_document",
    "verify_model",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def load(
    path: str | os.PathLike[str],
    threads: int | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    *,
    device: str = "cpu",
    type: str | None = None,
    revision: str | None = None,
) -> LoadedModel:
    """Loads a model in the native runtime, by default on every core.

    `path` is a model file, or a release: a folder, or an "owner/repo" on the Hugging Face hub, that
    `release_model` made. `type` chooses among a release's files, and defaults to its only type or
    else "q8_0". `revision` is a branch, tag or commit on the hub.

    `tokenizer` is a `tokenizer.json`, which gives a legacy MPT file its merges. `device` is "cpu",
    "cuda", "vulkan" or "metal", a GPU by its number as in "cuda:1", or "auto".
    """
    return LoadedModel(path, threads, tokenizer, device=device, type=type, revision=revision)
