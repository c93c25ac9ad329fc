#include "layers/fused_attention.h"

namespace unity {
namespace {

// Aligned to a cache line, and kept for the thread's next task.
float* scratch(size_t size) {
    thread_local std::vector<CacheLine> lines;
    if (lines.size() * 16 < size) lines.resize(size / 16 + 1);
    return lines[0].values;
}

}  // namespace

ggml_tensor* fused_attention(Graph& graph, ggml_tensor* queries, const Seqs& keys,
                             ggml_tensor* values, int64_t num_heads, Visibility visibility,
                             const RelativePositions* positions) {
    const int64_t dim = queries->ne[0], time = queries->ne[1], head_dim = dim / num_heads;
    const DistanceKeys distances =
        positions ? positions->distance_keys(graph, time) : DistanceKeys{};
    std::vector<ggml_tensor*> sources = {queries, keys.values, values};
    if (positions) sources.push_back(distances.keys);

    const auto run = [=, kernels = graph.kernels()](ggml_tensor* result, int64_t task) {
        const int64_t b = task / num_heads, channel = task % num_heads * head_dim;
        const int64_t query_offset = b * time * dim + channel;
        const int64_t key_offset = b * keys.time() * dim + channel;
        HeadAttention head{};
        head.queries = floats(queries) + query_offset;
        head.keys = floats(keys.values) + key_offset;
        head.values = floats(values) + key_offset;
        head.output = floats(result) + query_offset;
        head.stride = dim;
        head.head_dim = head_dim;
        head.num_queries = time;
        head.num_keys = keys.lens.empty() ? keys.time() : keys.lens[b];
        head.visibility = visibility;
        if (distances.keys) {
            head.distance_stride = distances.keys->ne[0];
            head.distance_keys = floats(distances.keys) + channel % head.distance_stride;
            head.num_distances = distances.keys->ne[1];
            head.zero_distance = distances.zero_row;
        }
        if (distances.content_bias) {
            head.content_bias = floats(distances.content_bias) + channel;
            head.distance_bias = floats(distances.distance_bias) + channel;
        }
        kernels->attend(head, scratch(kernels->attention_scratch_size(head)));
    };
    return graph.for_each(num_heads * keys.batch(), {dim, time, keys.batch()}, sources, run);
}

ggml_tensor* cached_attention(Graph& graph, ggml_tensor* queries, const KeyValueCache& cache,
                              ggml_tensor* rows, std::vector<int32_t> lens, int64_t num_heads) {
    const int64_t dim = queries->ne[0], batch = queries->ne[2], length = rows->ne[0] / batch;
    // The beams of a sentence share rows, so one task takes a group of heads for all of them.
    int64_t groups = graph.num_threads();
    while (num_heads % groups) --groups;
    const auto run = [=, kernels = graph.kernels(), keys = cache.keys, values = cache.values](
                         ggml_tensor* result, int64_t group) {
        const int64_t channel = group * dim / groups;
        for (int64_t b = 0; b < batch; ++b) {
            kernels->attend_cached(
                {floats(queries) + b * dim + channel, floats(keys) + channel,
                 floats(values) + channel, floats(result) + b * dim + channel, dim, dim / num_heads,
                 num_heads / groups, static_cast<const int32_t*>(rows->data) + b * length,
                 lens.empty() ? length : lens[b]},
                scratch(num_heads * (length + 16)));
        }
    };
    return graph.for_each(groups, {dim, 1, batch}, {queries, rows}, run);
}

}  // namespace unity
