"""Loads a checkpoint of OpenAI's Whisper, which has its own tensor names and no tokenizer."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from unity_ggml.base.errors import errors_about
from unity_ggml.converter.hub.repository import Repository, tokenizer_repository
from unity_ggml.converter.keys import KeyRules, match
from unity_ggml.converter.readers.checkpoint import Checkpoint, read_checkpoint
from unity_ggml.converter.readers.exports import refuse_mlx
from unity_ggml.converter.readers.torch_file import read_entry
from unity_ggml.converter.readers.wrappers import (
    refuse_unmerged_adapter,
    unwrap_keys,
    warn_of_left_out,
)
from unity_ggml.converter.source import Source
from unity_ggml.converter.tokenizers import whisper_tokens
from unity_ggml.converter.whisper_generation import with_learned_start
from unity_ggml.formats import Model, UnityError, Vocabulary, whisper_facts
from unity_ggml.formats.architectures import whisper
from unity_ggml.formats.architectures.config import updated

_EMBEDDING = "decoder.token_embedding.weight"
_RULES = KeyRules([(re.escape(ours), theirs) for ours, theirs in whisper_facts.OPENAI_NAMES])
_HEAD_DIM = 64  # In every published size.


def has_own_layout(keys: Collection[str]) -> bool:
    return any(re.search(r"\.blocks\.\d+\.(\w+\.)?cross_attn_ln\.", key) for key in keys)


def load(source: Source, path: Path) -> Model:
    source.refuse("card", "base", because="is a whole model of OpenAI's")
    saved = read_checkpoint(path)
    if any(".mlp1." in key for key in saved):
        refuse_mlx(path)
    refuse_unmerged_adapter(saved, path)
    checkpoint, left_out = unwrap_keys(saved, ("encoder", "decoder"), path)
    dims = read_entry(path, "dims")
    with errors_about(path):
        config = _config(checkpoint, dims if isinstance(dims, dict) else {})
    declared = source.declare(whisper.declare, config)
    model = source.checked(match(declared, checkpoint, _RULES), path, "its first layer")
    warn_of_left_out(left_out, path)
    model = replace(model, name=path.stem)
    if not any(name.startswith(("text_", "final_proj")) for name in model.specs):
        return model

    config = source.overridden(config)
    vocabulary = _vocabulary(source, path, config.vocab_size)
    is_multilingual = whisper.has_multilingual_text(vocabulary.pieces)
    protocol = whisper.protocol_for(
        config, vocabulary.pieces, is_multilingual=is_multilingual, name=path.stem
    )
    protocol = with_learned_start(protocol, config, path)
    return replace(model, vocabulary=vocabulary, protocol=protocol)


def _config(checkpoint: Checkpoint, dims: dict[str, object]) -> whisper.WhisperConfig:
    """Takes from `dims` only what no shape shows, as a trainer's checkpoint has none."""

    def size(key: str, axis: int) -> int:
        if key not in checkpoint or len(checkpoint[key].shape) < 2:
            raise UnityError(f"it has no matrix {key}, so it is not a whole Whisper model")
        return checkpoint[key].shape[axis]

    width = size(_EMBEDDING, 1)
    sizes: dict[str, object] = {
        "vocab_size": size(_EMBEDDING, 0),
        "d_model": width,
        "num_mel_bins": size("encoder.conv1.weight", 1),
        "max_source_positions": size("encoder.positional_embedding", 0),
        "max_target_positions": size("decoder.positional_embedding", 0),
    }
    for stack, heads_key in ("encoder", "n_audio_head"), ("decoder", "n_text_head"):
        blocks = {key.split(".")[2] for key in checkpoint if key.startswith(f"{stack}.blocks.")}
        sizes[f"{stack}_layers"] = len(blocks)
        sizes[f"{stack}_ffn_dim"] = size(f"{stack}.blocks.0.mlp.0.weight", 0)
        sizes[f"{stack}_attention_heads"] = dims.get(heads_key, max(1, width // _HEAD_DIM))
    return updated(whisper.WhisperConfig(), sizes)


def _vocabulary(source: Source, path: Path, size: int) -> Vocabulary:
    """Reads `--tokenizer`, or else one beside the checkpoint, or else that of OpenAI's package."""
    name = whisper_tokens.tiktoken_name(size)
    chosen = source.tokenizer or _nearby_tokenizer(path.parent, name)
    if not chosen:
        usual = whisper_tokens.published_tokenizer(size) or "with the folder of the model's own"
        raise UnityError(
            f"{path} holds no tokenizer; add --tokenizer {usual}, or give it the file"
            f" whisper/assets/{name} of OpenAI's package"
        )
    if chosen.suffix == ".tiktoken":
        return whisper_tokens.read_tiktoken(chosen, size)
    return whisper_tokens.read_whisper_tokens(tokenizer_repository(chosen), size)


def _nearby_tokenizer(folder: Path, tiktoken_name: str) -> Path | None:
    if Repository.folder(folder).has_tokenizer():
        return folder
    package = find_spec("whisper")  # This does not import it.
    installed = (package and package.submodule_search_locations) or ()
    places = folder, *(Path(each, "assets") for each in installed)
    return next(filter(Path.is_file, (place / tiktoken_name for place in places)), None)
