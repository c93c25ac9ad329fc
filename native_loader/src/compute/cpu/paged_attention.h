// Causal attention with ALiBi, over a cache that is laid out in pages of 32 positions.
#pragma once

#include <cstdint>

#include "compute/cache.h"

namespace unity {

// The new positions of one head. The rows of the inputs are `input_stride` apart.
struct CausalStep {
    const float *queries, *keys, *values;
    int64_t input_stride;
    float* output;
    int64_t output_stride;
    int64_t head_dim;
    int64_t first_position, count;
    float slope;
    float clip;
};

void reserve_pages(KeyValueCache& cache, int64_t num_heads, int64_t head_dim,
                   int64_t num_positions);

// Stores the new keys and values in the cache, over whatever the head had at these positions, and
// then attends. A query's result has the same bits whichever others come with it. Threads may work
// on different heads of one cache.
void attend_paged(const CausalStep& step, KeyValueCache& cache, int64_t head);

}  // namespace unity
