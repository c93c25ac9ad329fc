#pragma once

#include <cstdint>

namespace unity {

// Which keys a query may see.
struct Visibility {
    bool causal = false;
    // If this is not 0, positions form chunks of this size. A query then sees the keys of its own
    // chunk, and of the `left_chunks` before it.
    int64_t chunk_size = 0;
    int64_t left_chunks = 0;

    struct Range {
        int64_t first, end;
    };

    // Returns the keys that the query at `position` sees. The range is never empty, so that a
    // padded position has something to attend to.
    [[gnu::always_inline]] Range keys_for(int64_t position, int64_t num_keys) const {
        Range range{0, causal && position < num_keys ? position + 1 : num_keys};
        if (!chunk_size) return range;
        const int64_t chunk = position / chunk_size;
        if ((chunk + 1) * chunk_size < range.end) range.end = (chunk + 1) * chunk_size;
        if (chunk > left_chunks) range.first = (chunk - left_chunks) * chunk_size;
        if (range.first >= range.end) range.first = range.end - 1;
        return range;
    }
};

}  // namespace unity
