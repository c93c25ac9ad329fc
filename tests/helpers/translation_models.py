"""Small seeded Marian, mBART and SMaLL-100 models, with the published tokenizers and settings."""

import json
import shutil
from pathlib import Path

import sentencepiece
import torch
import transformers

from tests.support import read_json, shared

# The width suits the K types, and all other sizes differ.
SIZES = {"d_model": 256, "encoder_layers": 2, "decoder_layers": 3, "max_position_embeddings": 96}
SIZES |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
SIZES |= {"encoder_ffn_dim": 512, "decoder_ffn_dim": 96}
NARROW = {"d_model": 32}


def randomized(model):
    """With random norms and biases, and an output that depends on its input."""
    for name, tensor in model.named_parameters():
        if "embed_positions" in name and model.config.model_type == "marian":
            continue
        noise = torch.randn_like(tensor)
        if tensor.ndim == 2:
            tensor.data = (
                noise
                * (1.0 if "embed" in name or "shared" in name else 0.7)
                / tensor.shape[1] ** 0.5
            )
        elif name.endswith("weight"):
            # Norms that flip signs keep a tied output from only repeating its last token.
            tensor.data = noise.sign() + 0.1 * noise
        else:
            tensor.data = 0.03 * noise
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias += 0.05 * torch.randn_like(model.final_logits_bias)
    return model.eval()


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(read_json(Path(path)) | changes))


def save_marian(folder, published="opus-mt-en-mg", tags=(), languages=None, **options):
    """The published files, but for the sizes and the weights. Each tag takes a rare word's id."""
    shutil.copytree(shared(f"real/configs/{published}"), folder, copy_function=shutil.copyfile)
    (folder := Path(folder)).chmod(0o755)
    pieces = list(ids := read_json(folder / "vocab.json"))
    for tag, piece in zip(tags, reversed(pieces[:-1]), strict=False):
        ids[f">>{tag}<<"] = ids.pop(piece)
    (folder / "vocab.json").write_text(json.dumps(ids))
    if languages:
        edit_json(
            folder / "tokenizer_config.json", source_lang=languages[0], target_lang=languages[1]
        )
    edit_json(folder / "config.json", num_hidden_layers=2, **SIZES | options)
    return _with_weights(folder, transformers.MarianMTModel)


def save_mbart(folder, num_languages, sentencepiece_model, is_resaved=False, **options):
    """As it is published, with SentencePiece's file alone, or else as transformers saves it."""
    (folder := Path(folder)).mkdir()
    (folder / "sentencepiece.bpe.model").write_bytes(sentencepiece_model)
    num_pieces = len(sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model))
    settings = {"vocab_size": num_pieces + num_languages + 2, "scale_embedding": True}
    if num_languages == 52:
        settings |= {"tokenizer_class": "MBart50Tokenizer", "decoder_start_token_id": 2}
        settings |= {"activation_function": "relu", "early_stopping": True}
    settings |= {"model_type": "mbart", "num_beams": 5, "forced_eos_token_id": 2}
    (folder / "config.json").write_text(json.dumps(settings | SIZES | options))
    model, tokenizer = _with_weights(folder, transformers.MBartForConditionalGeneration)
    if is_resaved:
        (folder / "sentencepiece.bpe.model").unlink()
        tokenizer.save_pretrained(folder)
    return model, tokenizer


def save_small100(folder, **options):
    """M2M-100's published files, beside a module of the name that SMaLL-100 brings."""
    shutil.copytree(shared("real/configs/m2m100_418M"), folder, copy_function=shutil.copyfile)
    (folder := Path(folder)).chmod(0o755)
    (folder / "tokenization_small100.py").touch()
    sizes = SIZES | options
    edit_json(folder / "config.json", num_hidden_layers=sizes["encoder_layers"], **sizes)
    return _with_weights(folder, transformers.M2M100ForConditionalGeneration)


def _with_weights(folder, model_class):
    """Adds weights to a folder, and returns what transformers then loads from it."""
    torch.manual_seed(0)
    model = randomized(model_class(model_class.config_class.from_pretrained(folder)))
    model.save_pretrained(folder / "saved")
    (folder / "saved/model.safetensors").replace(folder / "model.safetensors")
    shutil.rmtree(folder / "saved")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return model_class.from_pretrained(folder, dtype=torch.float32).eval(), tokenizer


def assert_same_search(ours, theirs, inputs, text, length=12, generate=None, **languages):
    """Our search and transformers' give the same tokens and scores, at beams 1 and 4."""
    for beam_size in 1, 4:
        expected = theirs.generate(
            torch.tensor([inputs]),
            **{"num_beams": beam_size, "max_length": length, **(generate or {})},
            output_scores=True,
            return_dict_in_generate=True,
        )
        tokens = expected.sequences[0].tolist()
        start = (
            len(ours.translate(text, max_length=1, min_length=0, raw=True, **languages).tokens) - 1
        )
        found = ours.translate(
            text, beam_size=beam_size, max_length=length - start, raw=True, exact=True, **languages
        )
        assert found.tokens == tokens
        assert len(set(tokens)) > 4, "a model that repeats itself proves little"
        if beam_size > 1:
            assert abs(found.score - expected.sequences_scores.item()) < 1e-4
    return found
