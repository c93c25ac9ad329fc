#include "file/llama_cpp.h"

#include "file/declaration.h"
#include "file/mpt.h"
#include "file/t5.h"

namespace unity {
namespace {

using Interpreter = void (*)(ModelFile&);

// Returns the function that interprets this file, or null if it is in our own layout. That includes
// a T5 that llama.cpp's keys cannot describe.
Interpreter interpreter_for(const Config& metadata) {
    const auto* architecture = metadata.get<std::string>("general.architecture");
    if (!architecture) return nullptr;
    if (*architecture == "mpt") return interpret_mpt_gguf;
    if (*architecture == "t5" && metadata.find("t5.block_count")) return interpret_t5_gguf;
    return nullptr;
}

}  // namespace

bool has_llama_cpp_layout(const Config& metadata) {
    return interpreter_for(metadata);
}

void interpret_llama_cpp_layout(ModelFile& file) {
    interpreter_for(file.metadata)(file);
}

const std::vector<std::string_view>& read_tokens(ModelFile& file, const std::string& kind) {
    if (const auto found = required_key<std::string>(file, "tokenizer.ggml.model"); found != kind) {
        bad_file("the tokenizer '", found, "' is not supported; ", kind, " is");
    }
    const auto& tokens = file.string_arrays["tokenizer.ggml.tokens"];
    const std::string_view types = file.blobs["tokenizer.ggml.token_type"];
    if (tokens.empty() || types.size() != sizeof(int32_t) * tokens.size()) {
        bad_file("the file is damaged: its tokens and their types differ in number");
    }
    std::string low_bytes;
    for (size_t id = 0; id < tokens.size(); ++id) low_bytes += types[sizeof(int32_t) * id];
    file.vocabulary.types = file.hold(low_bytes);
    return tokens;
}

}  // namespace unity
