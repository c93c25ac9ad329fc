"""Small seeded models that transformers builds, and comparisons with what it computes."""

import json
import shutil
from pathlib import Path

import sentencepiece
import soundfile
import torch
import transformers

import unity_ggml
from tests.support import GOLDENS, TINY, assert_close

TEXT = "Three blue birds sing, and twelve cows sleep."
CLIPS = [GOLDENS / "audio" / name for name in ("s00_eng.wav", "s01_fra.wav", "s02_deu.wav")]
NLLB_LANGUAGES = ["eng_Latn", "fra_Latn", "deu_Latn"]
SEAMLESS_LANGUAGES = ["__eng__", "__fra__", "__deu__"]

_TEXT_SIZES = {
    "vocab_size": 428,
    "max_position_embeddings": 100,
    "encoder_layers": 2,
    "encoder_attention_heads": 4,
    "encoder_ffn_dim": 96,
    "decoder_layers": 3,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 40,
}
_SEAMLESS_SIZES = _TEXT_SIZES | {
    "hidden_size": 64,
    "speech_encoder_layers": 2,
    "speech_encoder_attention_heads": 8,
    "speech_encoder_intermediate_size": 72,
    "conv_depthwise_kernel_size": 7,
    "t2u_vocab_size": 30,
    "t2u_max_position_embeddings": 50,
    "t2u_encoder_layers": 1,
    "t2u_encoder_ffn_dim": 24,
    "t2u_decoder_layers": 2,
    "t2u_decoder_ffn_dim": 16,
    "unit_embed_dim": 8,
    "unit_hifi_gan_vocab_size": 8,
    "upsample_initial_channel": 32,
}
_V2_SIZES = {
    "char_vocab_size": 420,
    "t2u_variance_predictor_embed_dim": 64,
    "t2u_variance_predictor_hidden_dim": 12,
    "left_max_position_embeddings": 9,
    "right_max_position_embeddings": 4,
    "speech_encoder_chunk_size": 11,
    "speech_encoder_left_chunk_num": 1,
}


def random_model(class_name, **options):
    """With random norms and biases, and no two sizes alike."""
    torch.manual_seed(0)
    model_class = getattr(transformers, class_name)
    sizes = _TEXT_SIZES | {"d_model": 64} if "M2M" in class_name else _SEAMLESS_SIZES
    sizes = sizes | _V2_SIZES if "v2" in class_name else sizes
    model = model_class(model_class.config_class(**sizes | options))
    for tensor in *model.parameters(), *(b for n, b in model.named_buffers() if "running" in n):
        tensor.data += 0.1 * torch.randn_like(tensor)
    return model.eval()


def write_old_tokenizer(folder, is_nllb, **settings):
    """The files of the published repositories, less tokenizer.json."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    shutil.copy(TINY / "tokenizer.model", folder / "sentencepiece.bpe.model")
    languages = NLLB_LANGUAGES if is_nllb else SEAMLESS_LANGUAGES
    documents = {
        "tokenizer_config": {
            "tokenizer_class": "NllbTokenizer" if is_nllb else "SeamlessM4TTokenizer",
            **settings,
        },
        "special_tokens_map": {"additional_special_tokens": languages},
    }
    if is_nllb:
        documents["special_tokens_map"]["mask_token"] = {"content": "<mask>"}
    else:
        documents["added_tokens"] = {code: 421 + i for i, code in enumerate(languages)}
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document))


def new_tokenizer(is_nllb):
    """transformers' own, with the tiny model's pieces. It saves no SentencePiece model."""
    processor = sentencepiece.SentencePieceProcessor(str(TINY / "tokenizer.model"))
    pieces = processor.id_to_piece(list(range(3, len(processor))))
    special = ["<s>", "<pad>", "</s>", "<unk>"] if is_nllb else ["<pad>", "<unk>", "<s>", "</s>"]
    languages = NLLB_LANGUAGES if is_nllb else SEAMLESS_LANGUAGES
    vocab = {piece: i for i, piece in enumerate([*special, *pieces, *languages])}
    merges = [
        (p[:i], p[i:]) for p in pieces for i in range(1, len(p)) if {p[:i], p[i:]} <= vocab.keys()
    ]
    kind = transformers.NllbTokenizer if is_nllb else transformers.SeamlessM4TTokenizer
    return kind(
        vocab,
        merges,
        additional_special_tokens=languages,
        src_lang=languages[0],
        tgt_lang=languages[1],
    )


def save(model, folder, **options):
    model.save_pretrained(folder, **options)
    write_old_tokenizer(folder, model.config.model_type == "m2m_100")
    return model


@torch.no_grad()
def _check(expected_model, inputs, native, memory, found):
    target = torch.tensor([found.tokens[:-1]])
    logits = expected_model(**inputs, decoder_input_ids=target).logits
    # All but the last token, which the length limit may have forced.
    assert logits[0, 1:-1].argmax(-1).tolist() == found.tokens[2:-1]
    scores = logits[0].log_softmax(-1).gather(1, torch.tensor(found.tokens[1:])[:, None])
    torch.testing.assert_close(torch.tensor(found.step_scores[1:]), scores[:, 0], rtol=0, atol=1e-3)
    if memory is not None:
        hidden = native.forward(
            "text_decoder", native.forward("text_decoder_frontend", target), memory
        )
        assert_close(native.forward("final_proj", hidden), logits.numpy(), 1e-4)


def check_text(expected_model, path, language="fra"):
    native = unity_ggml.load(path)
    source = torch.tensor([native.tokenize(TEXT)])
    found = native.translate(TEXT, tgt_lang=language, beam_size=1, max_length=12, raw=True)
    memory = native.forward("text_encoder", native.forward("text_encoder_frontend", source))
    _check(expected_model, {"input_ids": source}, native, memory, found)
    return found


def check_speech(expected_model, path, clips=CLIPS):
    native, masked = unity_ggml.load(path), set()
    for clip in clips:
        samples = soundfile.read(clip, dtype="float32")[0]
        # The last of these lengths ends with a padded frame that starts a window of the adaptor.
        for length in len(samples), len(samples) - 160, 400 + 160 * 102:
            inputs = transformers.SeamlessM4TFeatureExtractor()(
                samples[:length], sampling_rate=16000, return_tensors="pt"
            )
            found = native.translate_audio(
                samples[:length], tgt_lang="fra", beam_size=1, max_length=12, raw=True
            )
            is_whole = bool(inputs["attention_mask"].all())
            memory = (
                native.forward("speech_encoder", inputs["input_features"]) if is_whole else None
            )
            _check(expected_model, inputs, native, memory, found)
            masked.add(is_whole)
    assert masked == {True, False}
