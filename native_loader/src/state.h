#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "kernels/head_cache.h"

namespace unity {

// The keys and values of one attention layer, one row for each position, in order of arrival.
class KeyValueCache {
  public:
    // Makes room for `num_rows`, keeping the rows that are there.
    void reserve(int64_t model_dim, int64_t num_rows);

    ggml_tensor* keys = nullptr;  // [model_dim, capacity]
    ggml_tensor* values = nullptr;

  private:
    ggml_context_ptr context_;
    ggml_backend_buffer_ptr buffer_;
};

// What a language model's layers remember of one sequence: by layer, each head's cache.
using SequenceCache = std::unordered_map<const void*, std::vector<HeadCache>>;

// The new positions of one sequence, among the rows of a packed batch.
struct Span {
    SequenceCache* cache;  // Null if nothing is to be remembered.
    int64_t first_position, first_row, count;
};

// What incremental decoding remembers. Rows are only ever appended to the caches, and a sequence
// is a list of its rows, so reordering sequences copies no keys or values.
class State {
  public:
    int64_t num_steps() const { return num_steps_; }
    int64_t num_rows() const { return num_rows_; }
    int64_t batch_size() const { return history_.size(); }

    KeyValueCache& cache(const void* layer) { return caches_[layer]; }
    SequenceCache& sequence(int64_t index) { return sequences_[index]; }

    // Each sequence's rows in a self-attention cache, once `new_steps` more have been appended.
    std::vector<int32_t> self_rows(int64_t batch_size, int64_t new_steps) const;

    // The encoder's output is cached on the first step, and its rows are shared after a reorder.
    void set_sources(int64_t batch_size, int64_t source_len, const std::vector<int32_t>& lens);
    int64_t source_len() const { return source_len_; }
    std::vector<int32_t> source_rows() const;
    std::vector<int32_t> source_lens() const;

    // Call once the graph of a step has been computed.
    void advance(int64_t batch_size, int64_t new_steps);
    void reorder(const std::vector<int32_t>& order);

  private:
    std::unordered_map<const void*, KeyValueCache> caches_;
    std::unordered_map<int64_t, SequenceCache> sequences_;
    std::vector<std::vector<int32_t>> history_;
    std::vector<int32_t> sources_;
    std::vector<int32_t> lens_by_source_;
    int64_t source_len_ = 0;
    int64_t num_steps_ = 0;
    int64_t num_rows_ = 0;
};

}  // namespace unity
