// Checks a GGUF of ours that another program has edited, split, merged or quantized, against the
// key `unity.seal`. `formats/seal.py` writes that, and gives the reasons.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "file/model_file.h"

namespace unity {

// Where a key lies in a file, with its value.
struct KeySpan {
    std::string key;
    uint64_t offset_bytes;
    uint64_t size_bytes;
};

class Copy {
  public:
    // Returns nothing for a file that has no seal, or whose keys lie as we wrote them. `spans` are
    // those of its first part.
    static std::optional<Copy> recognise(const ModelFile& file, const std::vector<KeySpan>& spans);

    // These take the tensors of all the parts.
    void add_bytes(const std::string& name, std::string_view bytes);
    void add_weights(const std::string& stored_name, const StoredTensor& tensor);

    // Throws if the config or the vocabulary has changed, or a tensor is missing. Gives each tensor
    // that is still ours its checksum.
    void finish();

  private:
    struct Listed {
        TensorData* data;
        uint32_t checksum;
        bool is_vector;
    };

    uint32_t sealed_contents_ = 0;
    uint32_t contents_ = 0;
    size_t num_sealed_tensors_ = 0;
    std::map<uint32_t, uint32_t> checksums_;  // By each tensor's label.
    std::vector<Listed> listed_;
    bool is_requantized_ = false;
};

}  // namespace unity
