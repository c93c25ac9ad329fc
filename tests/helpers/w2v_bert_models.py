"""Small seeded w2v-BERT models that transformers builds."""

import torch
import transformers


def save_random_model(folder, class_name="Wav2Vec2BertModel", **options):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "intermediate_size": 72,
        "conv_depthwise_kernel_size": 7,
        "left_max_position_embeddings": 9,
        "right_max_position_embeddings": 4,
    }
    model = getattr(transformers, class_name)(transformers.Wav2Vec2BertConfig(**sizes | options))
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    transformers.SeamlessM4TFeatureExtractor().save_pretrained(folder)
    return model.eval()
