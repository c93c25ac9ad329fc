#include "file/declaration.h"

#include <algorithm>

namespace unity {

void Declaration::hparams(Entries entries) {
    for (const auto& [key, value] : entries) file_.hparams.set(key, value);
}

void Declaration::layer(const std::string& name, std::string kind, Entries config,
                        Entries options) {
    file_.layer_options.set(name + ".kind", std::move(kind));
    for (const auto& [key, value] : config) file_.layer_config.set(join(name, key), value);
    for (const auto& [key, value] : options) file_.layer_options.set(join(name, key), value);
}

void Declaration::linear(const std::string& name, int64_t input_dim, int64_t output_dim,
                         bool has_bias) {
    layer(name, "Linear", {{"input_dim", input_dim}, {"output_dim", output_dim}},
          {{"bias", has_bias}});
}

void Declaration::frontend(const std::string& name, int64_t vocabulary_size, int64_t dim) {
    layer(name, "TransformerEmbeddingFrontend", {{"model_dim", dim}, {"scale", 1.0}});
    layer(name + ".embed", "Embedding",
          {{"num_embeddings", vocabulary_size}, {"embedding_dim", dim}});
}

void Declaration::rename(const std::string& theirs, const std::string& ours) {
    for (const char* key : {".weight", ".bias"}) rename_tensor(theirs + key, ours + key);
}

void Declaration::rename_tensor(const std::string& theirs, const std::string& ours) {
    auto node = file_.tensors.extract(theirs);
    if (!node) return;
    node.key() = ours;
    if (!file_.tensors.insert(std::move(node)).inserted) damaged("it has ", ours, " twice");
}

void Declaration::tie(const std::string& name, const std::string& owner) {
    file_.metadata.set(concat("unity.ties.", name, ".weight"), owner + ".weight");
}

void Declaration::check_depth(int64_t num_layers) const {
    constexpr int64_t max_layers = 1024;
    if (num_layers < 1 || num_layers > std::min<int64_t>(max_layers, file_.tensors.size())) {
        bad_file("the file is damaged or cut short: it claims ", num_layers, " layers, and has ",
                 file_.tensors.size(), " tensors; download it again");
    }
}

const std::vector<std::string_view>& read_tokens(ModelFile& file, const std::string& kind) {
    if (const auto found = required_key<std::string>(file, "tokenizer.ggml.model"); found != kind) {
        bad_file("the tokenizer '", found, "' is not supported; ", kind, " is");
    }
    const auto& tokens = file.string_arrays["tokenizer.ggml.tokens"];
    const std::string_view types = file.blobs["tokenizer.ggml.token_type"];
    if (tokens.empty() || types.size() != sizeof(int32_t) * tokens.size()) {
        damaged("its tokens and their types differ in number");
    }
    std::string low_bytes;
    for (size_t id = 0; id < tokens.size(); ++id) low_bytes += types[sizeof(int32_t) * id];
    file.vocabulary.types = file.hold(low_bytes);
    return tokens;
}

}  // namespace unity
