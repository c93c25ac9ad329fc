#pragma once

#include <ggml-cpp.h>

#include <vector>

#include "compute/allocation.h"
#include "compute/page_arena.h"
#include "compute/tensor.h"

namespace unity {

// Rows in the CPU's memory, each a key, its value, and a scale for each of the two. They come in
// blocks, so that growing copies nothing and leaves few rows unused.
class RowBlocks {
  public:
    // `element` and `width` must be the same in each call.
    void reserve(ggml_type element, int64_t width, int64_t num_rows, PageArena& arena);
    char* row(uint32_t number) const {
        return blocks_[number / rows_per_block] + number % rows_per_block * row_bytes();
    }
    float* scales(uint32_t number) const {
        return reinterpret_cast<float*>(row(number) + bytes_to_scales());
    }
    size_t bytes_to_scales() const { return 2 * key_bytes; }

    ggml_type type = GGML_TYPE_F32;
    int64_t dim = 0;
    size_t key_bytes = 0;

  private:
    static constexpr uint32_t rows_per_block = 32;

    // The scales take a whole cache line, so that rows of the usual widths start on one.
    size_t row_bytes() const { return bytes_to_scales() + 64; }

    std::vector<char*> blocks_;
};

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
    RowBlocks blocks;  // Our kernels fill these instead. A copy of the cache leaves them out.

  private:
    Context context_;
    Buffer buffer_;
};

}  // namespace unity
