"""OpenAI's whisper-tiny and whisper-base, against transformers on real speech."""

import os
from pathlib import Path

import huggingface_hub
import pytest
import soundfile
import torch
import transformers

import unity_ggml
from tests.helpers.onednn import on_onednn
from tests.support import ODD_TEXTS, read_json, shared
from unity_ggml.converter.loading import load_source
from unity_ggml.converter.source import Source

pytestmark = pytest.mark.real_weights

# A loop would run on for 448 tokens. The longest true text has under half of these.
MAX_TOKENS = 160
BATCH_SIZE = 8


def folder_of(size):
    patterns = ["*.json", "*.txt", "*.safetensors"]
    return Path(
        huggingface_hub.snapshot_download(f"openai/whisper-{size}", allow_patterns=patterns)
    )


def clips():
    """All of them, or as many as `UNITY_WHISPER_CLIPS` says, spread over the languages."""
    paths = sorted(shared("real/speech").glob("*.ogg"))
    return paths[:: len(paths) // int(os.environ.get("UNITY_WHISPER_CLIPS", len(paths)))]


@torch.no_grad()
def expected_tokens(model, extractor, batch):
    """Each clip's tokens for each task. The encoder runs once for both."""
    features = extractor(batch, sampling_rate=16000, return_tensors="pt").input_features
    hidden = torch.cat([model.model.encoder(each[None]).last_hidden_state for each in features])
    end = model.generation_config.eos_token_id
    for task in "transcribe", "translate":
        encoded = transformers.modeling_outputs.BaseModelOutput(hidden)
        options = {"task": task, "max_new_tokens": MAX_TOKENS, "return_dict_in_generate": True}
        rows = model.generate(encoder_outputs=encoded, **options).sequences.tolist()
        yield task, [row[: row.index(end) + 1] if end in row else row for row in rows]


@pytest.mark.parametrize("size", ["tiny", "base"])
def test_raw_gives_transformers_tokens(size):
    folder, paths = folder_of(size), clips()
    model = on_onednn(transformers.WhisperForConditionalGeneration.from_pretrained(folder))
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    native = unity_ggml.load(unity_ggml.convert_model(folder, "whisper.gguf", type="f32").path)
    differing = {"transcribe": [], "translate": []}
    for first in range(0, len(paths), BATCH_SIZE):
        named = paths[first : first + BATCH_SIZE]
        batch = [soundfile.read(path, 30 * 16000, dtype="float32")[0] for path in named]
        for task, rows in expected_tokens(model, extractor, batch):
            target = "eng" if task == "translate" else None
            options = {"raw": True, "max_length": MAX_TOKENS, "tgt_lang": target}
            found = native.translate_recordings(batch, **options)
            for path, ours, tokens in zip(named, found, rows, strict=True):
                if ours.tokens != tokens:
                    differing[task].append(path.name)
    print(f"whisper-{size}, of {len(paths)} clips these differ: {differing}")
    assert all(len(names) <= 0.02 * len(paths) for names in differing.values()), differing


@pytest.mark.parametrize("size", ["tiny", "base"])
def test_without_its_generation_config_it_gets_the_same_protocol(size, caplog):
    folder = folder_of(size)
    whole = load_source(Source.of(folder))
    assert not caplog.text
    published = read_json(folder / "generation_config.json")
    assert list(whole.protocol.never_written) == published["suppress_tokens"]

    Path("bare").mkdir()
    for name in "model.safetensors", "vocab.json", "merges.txt", "added_tokens.json":
        Path("bare", name).symlink_to(folder / name)
    config = transformers.WhisperConfig.from_pretrained(folder)
    config.suppress_tokens = config.begin_suppress_tokens = None
    config.to_json_file("bare/config.json")
    bare = load_source(Source.of("bare"))
    assert bare.protocol == whole.protocol
    assert bare.vocabulary.pieces == whole.vocabulary.pieces

    native = unity_ggml.load(unity_ggml.convert_model("bare", "bare.gguf").path)
    tokenizer = transformers.WhisperTokenizer.from_pretrained(folder)
    for text in ODD_TEXTS:
        assert native.tokenize(text) == tokenizer.encode(text, add_special_tokens=False)
