"""Small seeded BART models that transformers builds, and its greedy search."""

import tokenizers
import torch
import transformers

from tests.support import ODD_TEXTS, TEXT_SAMPLES


def save_random_model(folder, noise=0.3, **options):
    trainer = tokenizers.ByteLevelBPETokenizer()
    texts = [sample["text"] for sample in TEXT_SAMPLES] + ODD_TEXTS
    trainer.train_from_iterator(texts * 2, 500, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    torch.manual_seed(0)
    sizes = {"d_model": 64, "encoder_layers": 2, "decoder_layers": 3, "max_position_embeddings": 80}
    sizes |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
    sizes |= {"encoder_ffn_dim": 96, "decoder_ffn_dim": 32, "vocab_size": trainer.get_vocab_size()}
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes | options))
    for tensor in *model.parameters(), model.final_logits_bias:
        tensor.data += noise * torch.randn_like(tensor)
    model.generation_config.forced_bos_token_id = 0
    model.save_pretrained(folder)
    trainer.save(f"{folder}/tokenizer.json")
    return model.eval(), trainer


def greedy(model, source, length):
    config = transformers.GenerationConfig(
        max_new_tokens=length + 1,
        min_length=0,
        num_beams=1,
        no_repeat_ngram_size=0,
        length_penalty=1.0,
        early_stopping=False,
        decoder_start_token_id=2,
        forced_bos_token_id=0,
        forced_eos_token_id=2,
        eos_token_id=2,
        pad_token_id=1,
    )
    return model.generate(torch.tensor([source]), generation_config=config)[0].tolist()
