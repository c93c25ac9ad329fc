#pragma once

#include <ggml-cpp.h>

#include "compute/allocation.h"
#include "compute/tensor.h"

namespace unity {

// The keys and values of one attention layer, with a row of each for every position. Rows are only
// added or overwritten. The operation that fills a cache chooses its width and how values lie in
// it.
class KeyValueCache {
  public:
    KeyValueCache() = default;
    KeyValueCache(const KeyValueCache& other);
    KeyValueCache& operator=(const KeyValueCache&) = delete;

    // Makes room for `num_rows`, keeping the rows that are there. New rows are not initialized.
    void reserve(int64_t width, int64_t num_rows, ggml_backend_buffer_type_t memory);
    int64_t capacity() const { return keys ? keys->ne[1] : 0; }

    Tensor* keys = nullptr;  // `[width, capacity]`
    Tensor* values = nullptr;

  private:
    Context context_;
    Buffer buffer_;
};

}  // namespace unity
