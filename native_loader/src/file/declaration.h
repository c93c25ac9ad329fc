// A file in another program's layout names no layers. This declares our layers for it, and gives
// its tensors our names.
#pragma once

#include "file/model_file.h"

namespace unity {

class Declaration {
  public:
    using Entries = std::initializer_list<Config::Entry>;

    explicit Declaration(ModelFile& file) : file_(file) {}

    void hparams(Entries entries);
    void layer(const std::string& name, std::string kind, Entries config, Entries options = {});
    void linear(const std::string& name, int64_t input_dim, int64_t output_dim, bool has_bias);
    // Declares a frontend that only looks tokens up, with no positions and no scale.
    void frontend(const std::string& name, int64_t vocabulary_size, int64_t dim);

    // Renames the weight and the bias of the layer that the file calls `theirs`, if it has them.
    void rename(const std::string& theirs, const std::string& ours);
    void rename_tensor(const std::string& theirs, const std::string& ours);
    // Makes the layer `name` read the weight of `owner`, unless it has its own.
    void tie(const std::string& name, const std::string& owner);
    // Throws unless a file of this size could hold a stack of this depth.
    void check_depth(int64_t num_layers) const;

  private:
    ModelFile& file_;
};

template <class T>
T required_key(const ModelFile& file, const std::string& key) {
    const T* value = file.metadata.get<T>(key);
    if (!value) bad_file("the file lacks the key ", key, ", or it has another type");
    return *value;
}

// Sets the vocabulary's `types`, and returns the tokens. The tokenizer must be of this `kind`.
const std::vector<std::string_view>& read_tokens(ModelFile& file, const std::string& kind);

// These give a GGUF in llama.cpp's layout its layers and its vocabulary, once it has been read.
void interpret_mpt_gguf(ModelFile& file);
void interpret_t5_gguf(ModelFile& file);

}  // namespace unity
