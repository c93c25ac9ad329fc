"""Small seeded T5 and M2M-100 models that transformers builds, with tokenizers of real words."""

import functools
import io
import json
from pathlib import Path

import sentencepiece
import torch
import transformers
import wordfreq

TEXTS = [
    "The children walked to the old house.",
    "Die Straße war am Morgen sehr ruhig, sagte er.",
    "Это очень большой город!",
    "Why? In 2031, they said: nobody knows (yet).",
]
TAGS = ["<2de>", "<2en>", "<2ru>", "<2zh>", "<2zh_Hant>", "<2translate>"]
TASKS = {
    f"translation_en_to_{code}": {"prefix": f"translate English to {name}: ", "num_beams": 3}
    for code, name in (("de", "German"), ("ru", "Russian"))
}
_SIZES = {"d_model": 64, "d_kv": 24, "num_heads": 4, "d_ff": 96, "num_layers": 3}
T5_IDS = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
MADLAD_IDS = {"unk_id": 0, "bos_id": 1, "eos_id": 2, "user_defined_symbols": ",".join(TAGS)}


@functools.cache
def train_sentencepiece(size=1200, **options):
    words = [word for code in ("en", "de", "ru") for word in wordfreq.top_n_list(code, 1500)]
    lines = [*words, *map(str.capitalize, words[::3]), *TEXTS * 5, "Q X Z 4 5 6 7 8 9"]
    stream = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=stream,
        vocab_size=size,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return stream.getvalue()


def randomized(model):
    """With random norms, and an output that depends on its input."""
    for name, tensor in model.named_parameters():
        # T5 does not scale its scores, and has small queries instead.
        spread = 1.0 if "relative_attention_bias" in name else 0.03 if ".q." in name else 0.1
        tensor.data += spread * torch.randn_like(tensor)
    return model.eval()


def _save_t5(folder, model_class, sentencepiece_ids, tokenizer_options, **options):
    Path(folder).mkdir(exist_ok=True)
    sentencepiece_ids = sentencepiece_ids | options.pop("sentencepiece_options", {})
    Path(folder, "spiece.model").write_bytes(train_sentencepiece(**sentencepiece_ids))
    tokenizer = transformers.T5Tokenizer.from_pretrained(folder, **tokenizer_options)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = _SIZES | {"num_decoder_layers": 2, "vocab_size": 1216, "decoder_start_token_id": 0}
    model = model_class(model_class.config_class(**sizes | options))
    if options.get("tie_word_embeddings") is False:
        model.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn_like(model.lm_head.weight))
    else:  # A random model would otherwise only repeat its last token.
        model.shared.weight.data *= 0.05
    randomized(model).save_pretrained(folder)
    return model, tokenizer


def save_t5(folder, model_class=transformers.T5ForConditionalGeneration, **options):
    options = {"task_specific_params": TASKS} | options
    return _save_t5(folder, model_class, T5_IDS, {"extra_ids": 10}, **options)


def save_madlad(folder, **options):
    """As the published one, it starts a target with `<unk>` and pads with `<s>`."""
    options |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    options |= {"pad_token_id": 1, "eos_token_id": 2}
    model_class = transformers.T5ForConditionalGeneration
    tokenizer_options = {"extra_ids": 0, "pad_token": "<s>"}
    return _save_t5(folder, model_class, MADLAD_IDS, tokenizer_options, **options)


def save_m2m(folder):
    """Its ids are not in SentencePiece's order, and each has pieces that the other lacks."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    (folder / "source.model").write_bytes(data := train_sentencepiece(model_type="bpe"))
    processor = sentencepiece.SentencePieceProcessor(model_proto=data)
    pieces = sorted(set(processor.id_to_piece(list(range(3, len(processor))))) - {"▁th", "er"})
    ids = {piece: i for i, piece in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces, "☃"])}
    (folder / "source.json").write_text(json.dumps(ids))
    tokenizer = transformers.M2M100Tokenizer(
        str(folder / "source.json"), str(folder / "source.model")
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"d_model": 64, "encoder_layers": 2, "decoder_layers": 3, "max_position_embeddings": 99}
    sizes |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
    sizes |= {"encoder_ffn_dim": 96, "decoder_ffn_dim": 32, "vocab_size": len(ids) + 108}
    config = transformers.M2M100Config(**sizes, scale_embedding=False)
    model = randomized(transformers.M2M100ForConditionalGeneration(config))
    model.save_pretrained(folder)
    return model, tokenizer


def generate(model, tokenizer, text, beam_size, length, **options):
    inputs = tokenizer(text, return_tensors="pt")
    options |= {"num_beams": beam_size, "max_new_tokens": length}
    return model.generate(**inputs, **options)[0].tolist()


def as_transformers(beam_size, length):
    """Our options for the search that `generate` runs."""
    return {
        "beam_size": beam_size,
        "max_length": length,
        "search_rule": "transformers",
        "raw": True,
    }


def logits_of(native, source, target):
    memory = native.forward("text_encoder", native.forward("text_encoder_frontend", source))
    hidden = native.forward("text_decoder", native.forward("text_decoder_frontend", target), memory)
    return native.forward("final_proj", hidden)
