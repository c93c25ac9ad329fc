"""Saves `goldens/llama_cpp_t5`: `python -m tests.helpers.llama_cpp_goldens LLAMA_CPP_FOLDER`.

llama.cpp's own converter writes the files. SentencePiece and transformers give the expected values.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.helpers.t5_models import MADLAD_IDS, T5_IDS, TEXTS, randomized, train_sentencepiece
from tests.support import GOLDENS

FOLDER = GOLDENS / "llama_cpp_t5"
SIZES = {"vocab_size": 460, "d_model": 16, "d_kv": 6, "num_heads": 2, "d_ff": 24, "num_layers": 2}
MADLAD = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "eos_token_id": 2}
MADLAD_TOKENIZER = {"byte_fallback": True, "remove_extra_whitespaces": False}


def save(name, llama_cpp, folder):
    is_madlad = name == "madlad"
    options = MADLAD_IDS | MADLAD_TOKENIZER if is_madlad else T5_IDS
    data = train_sentencepiece(450, normalization_rule_name="identity", **options)
    (folder / "spiece.model").write_bytes(data)
    torch.manual_seed(0)
    config = transformers.T5Config(**SIZES, decoder_start_token_id=0, **MADLAD if is_madlad else {})
    model = transformers.T5ForConditionalGeneration(config)
    if is_madlad:
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    randomized(model).save_pretrained(folder)
    if not is_madlad:  # As in the first T5's checkpoints.
        unread = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
        tensors = load_file(folder / "model.safetensors") | {unread: torch.ones(32, 2)}
        save_file(tensors, folder / "model.safetensors")
    converter = [sys.executable, llama_cpp / "convert_hf_to_gguf.py", folder, "--outtype=f32"]
    subprocess.run(
        [*converter, "--outfile", FOLDER / f"{name}.gguf", "--model-name", name], check=True
    )

    processor = sentencepiece.SentencePieceProcessor(model_proto=data)
    texts = [f"<2de> {TEXTS[0]}" if is_madlad else TEXTS[0], "two  spaces, 猫"]
    ids = [processor.encode(text, add_eos=True) for text in texts]
    options = {"max_new_tokens": 12, "return_dict_in_generate": True, "output_logits": True}
    output = model.generate(torch.tensor(ids[:1]), **options)
    tokens = output.sequences[0].tolist()
    return {
        "ids": dict(zip(texts, ids, strict=True)),
        "tokens": tokens,
        "text": processor.decode([token for token in tokens[1:] if token < len(processor)]),
        "step_scores": [float(each.log_softmax(-1).max()) for each in output.logits],
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    expected = {}
    for each in "t5", "madlad":
        with tempfile.TemporaryDirectory() as scratch:
            expected[each] = save(each, Path(sys.argv[1]), Path(scratch))
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
