"""Small seeded Whisper models that transformers builds, with tokenizers in the real layout."""

import functools
import itertools
import json
from typing import NamedTuple

import numpy as np
import soundfile
import tokenizers
import torch
import transformers
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from tests.support import GOLDENS, TEXT_SAMPLES

CLIPS = [GOLDENS / "audio" / name for name in ("s00_eng.wav", "s01_fra.wav", "s02_deu.wav")]
ALIGNMENT_HEADS = [[1, 0], [2, 1]]
_SYMBOLS = ['"', "#", "(", ")", "*", "[", "]", "((", "))", "--"]


class Whisper(NamedTuple):
    model: transformers.WhisperForConditionalGeneration
    tokenizer: transformers.WhisperTokenizer
    extractor: transformers.WhisperFeatureExtractor

    def features(self, samples):
        return self.extractor(samples, sampling_rate=16000, return_tensors="pt").input_features

    def generate(self, samples, length=12, **options):
        """The tokens after the start, without `<|endoftext|>`."""
        found = self.model.generate(self.features(samples), max_new_tokens=length, **options)
        return found[0].tolist()

    def sequence(self, samples, length=12, **options):
        """The tokens from `<|startoftranscript|>` on, as the runtime gives them."""
        options |= {"max_new_tokens": length, "return_dict_in_generate": True}
        tokens = self.model.generate(self.features(samples), **options).sequences[0].tolist()
        return tokens[tokens.index(self.model.config.decoder_start_token_id) :]


def raw_tokens(native, samples, length=12, **options):
    return native.translate_audio(samples, raw=True, max_length=length, **options).tokens


def encoded(native, features):
    return native.forward("speech_encoder", native.forward("speech_encoder_frontend", features.mT))


def logits_of(native, features, target):
    embedded = native.forward("text_decoder_frontend", target)
    hidden = native.forward("text_decoder", embedded, encoded(native, features))
    return native.forward("final_proj", hidden)


def samples_of(clip, seconds=2):
    return soundfile.read(clip, dtype="float32")[0][: int(16000 * seconds)]


@functools.cache
def _trained_pieces():
    trainer = tokenizers.ByteLevelBPETokenizer()
    texts = [sample["text"] for sample in TEXT_SAMPLES] + [*_SYMBOLS, " " + " ".join(_SYMBOLS)]
    trainer.train_from_iterator(texts * 2, 500, show_progress=False)
    trained = json.loads(trainer.to_str())["model"]
    return trained["vocab"], [tuple(merge) for merge in trained["merges"]]


def new_tokenizer(num_languages=99, num_text_tokens=0, has_times=True):
    """Text, `<|endoftext|>`, `<|startoftranscript|>`, languages, tasks, markers and times."""
    vocab, merges = (each.copy() for each in _trained_pieces())
    letters = "BCDFGHJKLMNPQRSTVWXZ"
    for word in (p for size in (2, 3, 4) for p in itertools.product(letters, repeat=size)):
        if len(vocab) >= num_text_tokens:
            break
        vocab["".join(word)] = len(vocab)
        merges.append(("".join(word[:-1]), word[-1]))
    vocab["<|endoftext|>"] = len(vocab)
    names = ["startoftranscript", *list(LANGUAGES)[:num_languages], "translate", "transcribe"]
    names += ["startoflm", "startofprev", "nocaptions" if num_languages < 100 else "nospeech"]
    tokenizer = transformers.WhisperTokenizer(vocab, merges, pad_token="<|endoftext|>")
    tokenizer.add_special_tokens(
        {"additional_special_tokens": [f"<|{name}|>" for name in (*names, "notimestamps")]}
    )
    if has_times:
        tokenizer.add_tokens([f"<|{0.02 * step:.2f}|>" for step in range(1501)])
    tokenizer.set_prefix_tokens()
    return tokenizer


def _generation_config(tokenizer, is_multilingual, length):
    """As the published ones are, with the bans that OpenAI's code makes of these symbols."""
    ids = {piece[2:-2]: i for piece, i in tokenizer.get_vocab().items() if piece[:2] == "<|"}

    def encode(text):
        return tokenizer.encode(text, add_special_tokens=False)

    texts = [*_SYMBOLS, *"+/:;<=>@\\^_`{|}~"]
    spelled = [encode(space + text) for text in texts for space in ("", " ")]
    banned = {tokens[0] for tokens in spelled if len(tokens) == 1}
    banned |= {encode(text)[0] for text in (" -", " '", "♪", " ♪")}
    banned |= {ids["startoftranscript"], *range(ids["translate"], ids["notimestamps"])}
    settings = {
        "alignment_heads": ALIGNMENT_HEADS,
        "begin_suppress_tokens": [*encode(" "), ids["endoftext"]],
        "suppress_tokens": sorted(banned),
        "decoder_start_token_id": ids["startoftranscript"],
        "is_multilingual": is_multilingual,
        "max_length": length,
        "no_timestamps_token_id": ids["notimestamps"],
        "prev_sot_token_id": ids["startofprev"],
        **{f"{name}_token_id": ids["endoftext"] for name in ("bos", "eos", "pad")},
    }
    if is_multilingual:
        settings["lang_to_id"] = {f"<|{code}|>": ids[code] for code in LANGUAGES if code in ids}
        settings["task_to_id"] = {task: ids[task] for task in ("transcribe", "translate")}
        settings["forced_decoder_ids"] = [[1, None], [2, ids["transcribe"]]]
    return transformers.GenerationConfig(**settings)


def _randomize(model, num_text_tokens):
    for name, tensor in model.named_parameters():
        if tensor.ndim == 1:
            tensor.data += 0.1 * torch.randn_like(tensor)
        elif "encoder.embed_positions" not in name:
            # Sharp attention to the encoder makes each token depend on the sound.
            gain = 3 if "encoder_attn.q" in name or "conv" in name else 1
            tensor.data = gain * torch.randn_like(tensor) / np.sqrt(tensor[0].numel())
    # Strong positions keep it from repeating one token.
    model.model.decoder.embed_positions.weight.data.normal_(std=1.5)
    model.proj_out.weight.data *= 2
    # It should write text, as a trained one does, and not times or languages.
    model.proj_out.weight.data[num_text_tokens + 1 :] *= 0.5


def save_whisper(
    folder,
    width=64,
    mel_bins=80,
    is_multilingual=True,
    seconds=2,
    real_ids=False,
    ends_early=False,
    seed=0,
    **options,
):
    """Saves a model with heads of 32, two encoder layers and three decoder layers.

    With 128 `mel_bins` it has large-v3's hundredth language. With `real_ids` it has as many text
    tokens as the published models, as whisper.cpp needs. With `ends_early`, its texts end before
    the limit. `options` go to its config.
    """
    num_text_tokens = (50257 if is_multilingual else 50256) if real_ids else 0
    tokenizer = new_tokenizer(100 if mel_bins == 128 else 99, num_text_tokens)
    end = tokenizer.eos_token_id
    sizes = {"vocab_size": len(tokenizer), "num_mel_bins": mel_bins, "d_model": width}
    sizes |= {"max_source_positions": 50 * seconds, "max_target_positions": 48}
    for stack, depth in ("encoder", 2), ("decoder", 3):
        sizes |= {f"{stack}_layers": depth, f"{stack}_attention_heads": width // 32}
        sizes[f"{stack}_ffn_dim"] = 4 * width
    sizes |= {f"{name}_token_id": end for name in ("bos", "eos", "pad")}
    sizes |= {"decoder_start_token_id": end + 1, "begin_suppress_tokens": None}
    config = transformers.WhisperConfig(**sizes | options)
    torch.manual_seed(seed)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    _randomize(model, end)
    if ends_early:
        model.proj_out.weight.data[end] = 1.05 * model.proj_out.weight.data[131]
    model.generation_config = _generation_config(
        tokenizer, is_multilingual, config.max_target_positions
    )
    extractor = transformers.WhisperFeatureExtractor(mel_bins, chunk_length=seconds)
    for each in model, tokenizer, extractor:
        each.save_pretrained(folder)
    return Whisper(model, tokenizer, extractor)
