// whisper.cpp's file has only sizes, text tokens and tensors. These functions add the rest, as
// `formats/architectures/` does in Python.
#pragma once

#include "file/model_file.h"

namespace unity {

struct WhisperConfig {
    struct Stack {
        int64_t max_positions, dim, num_heads, depth;
    };

    int64_t vocab_size, num_mel_bins;
    Stack encoder, decoder;
};

// Declares the layers, and gives the file's tensors our names.
void declare_whisper(const WhisperConfig& config, ModelFile& file);

// Returns how many tokens precede `<|endoftext|>`. Throws if no Whisper has a vocabulary this size.
size_t count_text_tokens(int64_t vocab_size);

// Gives the file its vocabulary and its protocol. `tokens` has the bytes of the text tokens.
void add_whisper_tokens(const WhisperConfig& config, const std::vector<std::string_view>& tokens,
                        ModelFile& file);

}  // namespace unity
