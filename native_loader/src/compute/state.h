#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "compute/cache.h"

namespace unity {

// A cache for each attention layer, by the layer's address.
using LayerCaches = std::unordered_map<const void*, KeyValueCache>;

// The new positions of one sequence, among the rows of a packed batch.
struct Span {
    LayerCaches* caches;  // Null if nothing is to be remembered.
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
    // For layers that keep each sequence's positions apart. Reordering copies these.
    LayerCaches& sequence(int64_t index) { return sequences_[index]; }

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
    LayerCaches caches_;
    std::unordered_map<int64_t, LayerCaches> sequences_;
    std::vector<std::vector<int32_t>> history_;
    std::vector<int32_t> sources_;
    std::vector<int32_t> lens_by_source_;
    int64_t source_len_ = 0;
    int64_t num_steps_ = 0;
    int64_t num_rows_ = 0;
};

}  // namespace unity
