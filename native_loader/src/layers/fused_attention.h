// Attention as one node, on our own kernels. It needs `graph.kernels()`.
#pragma once

#include "layers/relative_positions.h"

namespace unity {

// `queries`, `keys` and `values` are `[model_dim, time, batch]`, and so is the result.
ggml_tensor* fused_attention(Graph& graph, ggml_tensor* queries, const Seqs& keys,
                             ggml_tensor* values, int64_t num_heads, Visibility visibility,
                             const RelativePositions* positions);

// One query for each sequence, over the rows of `cache` that `rows` lists for it in turn. The first
// `lens` of them count, or all if that is empty.
ggml_tensor* cached_attention(Graph& graph, ggml_tensor* queries, const KeyValueCache& cache,
                              ggml_tensor* rows, std::vector<int32_t> lens, int64_t num_heads);

}  // namespace unity
