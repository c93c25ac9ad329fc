#pragma once

#include <ggml-cpp.h>

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "file/model_file.h"

namespace unity {

// Hands a file's tensors to the layers that claim them, and owns the memory they end up in.
//
// A tensor that is missing or misshapen is noted, and its claim returns nothing, so that
// `check()` can list every problem together.
class Weights {
  public:
    explicit Weights(const ModelFile& file);

    // In its stored type, as `[row, rows]`. Mapped in place if the file is aligned.
    ggml_tensor* matrix(const std::string& name, const Shape& shape);

    // Widened to f32.
    std::vector<float> values(const std::string& name, const Shape& shape);
    ggml_tensor* constant(const std::vector<float>& values);

    // Claims a tensor that no layer reads.
    void ignore(const std::string& name, const Shape& shape);
    void ignore_all_under(const std::string& layer);

    void check() const;

  private:
    const StoredTensor* claim(const std::string& name, const Shape& shape, bool is_weight);
    ggml_tensor* allocate(ggml_type type, int64_t row_size, int64_t num_rows, const char* mapped);

    const ModelFile& file_;
    std::vector<ggml_context_ptr> contexts_;
    std::vector<ggml_backend_buffer_ptr> buffers_;
    ggml_backend_buffer_ptr mapping_;
    std::unordered_map<const StoredTensor*, ggml_tensor*> matrices_;
    std::set<const StoredTensor*> claimed_;
    std::set<std::string> missing_, misshapen_;
};

}  // namespace unity
