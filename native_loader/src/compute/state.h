#pragma once

#include <cstdint>
#include <memory>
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

// The rows of a cache that each sequence of a batch attends to.
struct RowLists {
    std::vector<int32_t> rows;  // One list after another, all of the same length.
    int64_t batch = 0;
    std::vector<int32_t> lens;  // Each list's length without padding. Empty if none is padded.

    int64_t length() const { return rows.size() / batch; }
};

// What is remembered of the encoder's output for one input. Its beams share it.
struct SourceMemory {
    std::vector<int32_t> rows;
    int32_t len;         // How many of them are not padding.
    LayerCaches caches;  // For operations that keep each source apart, and so use no rows.
};

// What incremental decoding remembers. A sequence is a list of its rows in the caches, so
// reordering sequences copies no keys or values. A row that no sequence has is used again.
class State {
  public:
    // Which rows one step writes and reads, in every layer of one kind.
    struct Step {
        std::vector<int32_t> written;
        RowLists read;
    };

    int64_t num_steps() const { return num_steps_; }
    int64_t batch_size() const { return sequences_.size(); }
    // Returns how many positions a sequence has so far.
    int64_t length_of(int64_t index) const;

    KeyValueCache& cache(const void* layer) { return caches_[layer]; }
    PageArena& arena() { return *arena_; }  // For the blocks of those caches.
    // Returns one sequence's own caches, for layers that keep each sequence's positions apart.
    // Reordering copies these.
    LayerCaches& sequence(int64_t index) { return own_caches_[index]; }

    // Adds a source of `size` positions, which lasts while a sequence or the caller holds it. The
    // next step brings the encoder's output for the new sources, one after another.
    std::shared_ptr<SourceMemory> add_source(int32_t size, int32_t len);
    const std::vector<std::shared_ptr<SourceMemory>>& new_sources() const { return new_sources_; }
    // Adds a sequence that has no positions yet.
    void add_sequence(std::shared_ptr<SourceMemory> source);
    SourceMemory& source_of(int64_t index) const { return *sequences_[index].source; }

    // These return the rows for the coming step: the first for self-attention, and the second for
    // attention to the encoder's output.
    const Step& self_step(int64_t batch_size, int64_t new_positions);
    const Step& source_step();

    // Adds the step's new positions to each sequence. Call it once the step's graph is computed.
    void advance(int64_t batch_size, int64_t new_positions);
    // Makes sequence i continue the old sequence `order[i]`.
    void reorder(const std::vector<int32_t>& order);

  private:
    using Rows = std::vector<int32_t>;

    struct Sequence {
        Rows rows;
        std::shared_ptr<SourceMemory> source;  // Or null.
    };

    std::unique_ptr<PageArena> arena_ = std::make_unique<PageArena>();
    LayerCaches caches_;
    std::unordered_map<int64_t, LayerCaches> own_caches_;
    std::vector<Sequence> sequences_;
    std::vector<std::weak_ptr<SourceMemory>> sources_;
    std::vector<std::shared_ptr<SourceMemory>> new_sources_;
    // Each of these is worked out on its first use in a step. Until then, its `read.batch` is 0.
    Step self_step_;
    Step source_step_;
    int64_t num_steps_ = 0;
};

}  // namespace unity
