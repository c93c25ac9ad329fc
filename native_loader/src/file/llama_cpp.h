// GGUF files that have llama.cpp's keys, tensor names and tokenizers.
#pragma once

#include "file/model_file.h"

namespace unity {

bool has_llama_cpp_layout(const Config& metadata);

// Gives such a file its layers and its vocabulary, once it has been read.
void interpret_llama_cpp_layout(ModelFile& file);

// Sets the vocabulary's `types`, and returns the tokens. The tokenizer must be of this `kind`.
const std::vector<std::string_view>& read_tokens(ModelFile& file, const std::string& kind);

}  // namespace unity
