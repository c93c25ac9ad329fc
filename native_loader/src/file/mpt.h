// MPT's two layouts name no layers, so this gives them those of `formats/architectures/mpt.py`.
#pragma once

#include "file/model_file.h"

namespace unity {

struct MptConfig {
    int64_t d_model, max_seq_len, n_heads, n_layers, vocab_size, ffn_dim;
    double layer_norm_epsilon, alibi_bias_max, clip_qkv;
};

// Declares the layers, and gives the file's tensors our names.
void declare_mpt(const MptConfig& config, ModelFile& file);

}  // namespace unity
