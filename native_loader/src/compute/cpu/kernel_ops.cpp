#include "compute/cpu/kernel_ops.h"

#include <numeric>

namespace unity {
namespace {

// Where one sequence is, among all the rows of a batch.
struct AttendedRows {
    int64_t first_query, num_queries;
    int64_t first_key, num_keys;
};

std::vector<AttendedRows> attended_rows(const std::vector<Span>& spans, int64_t num_queries,
                                        const Seqs& keys) {
    std::vector<AttendedRows> all;
    for (const Span& span : spans) {
        all.push_back({span.first_row, span.count, span.first_row, span.count});
    }
    if (!spans.empty()) return all;
    for (int64_t b = 0; b < keys.batch(); ++b) {
        const int64_t num_keys = keys.lens.empty() ? keys.time() : keys.lens[b];
        all.push_back({b * num_queries, num_queries, b * keys.time(), num_keys});
    }
    return all;
}

// Divides each sequence's queries, which must all see every key, into as many as `num_parts`.
std::vector<AttendedRows> divided(const std::vector<AttendedRows>& sequences, int64_t num_parts) {
    constexpr int64_t least_queries = 256;  // Each part rounds the keys and values again.
    std::vector<AttendedRows> parts;
    for (const auto& [first_query, num_queries, first_key, num_keys] : sequences) {
        const int64_t size = std::max(least_queries, divide_up(num_queries, num_parts));
        for (int64_t i = 0; i < num_queries; i += size) {
            parts.push_back(
                {first_query + i, std::min(size, num_queries - i), first_key, num_keys});
        }
    }
    return parts;
}

}  // namespace

float* KernelOps::scratch(size_t size) {
    constexpr size_t floats_per_line = sizeof(CacheLine) / sizeof(float);
    thread_local std::vector<CacheLine> lines;
    if (lines.size() * floats_per_line < size) lines.resize(size / floats_per_line + 1);
    return lines[0].values;
}

Tensor* KernelOps::map_positions(Tensor* x, int64_t dim, Map map) {
    const auto map_one = [=](Tensor* y, int64_t i) {
        map(values_of(x) + i * x->ne[0], values_of(y) + i * dim);
    };
    return for_each({ggml_nrows(x), ggml_nelements(x) * work_per_value, map_one},
                    {dim, x->ne[1], x->ne[2]}, {x});
}

Tensor* KernelOps::layer_norm(Tensor* x, Tensor* weight, Tensor* bias, float eps) {
    const int64_t dim = x->ne[0];
    const float* shift = bias ? values_of(bias) : nullptr;
    return map_positions(x, dim, [=](const float* position, float* y) {
        kernels_.layer_norm(position, dim, eps, values_of(weight), shift, y);
    });
}

Tensor* KernelOps::rms_norm(Tensor* x, Tensor* weight, float eps) {
    const int64_t dim = x->ne[0];
    return map_positions(x, dim, [=](const float* position, float* y) {
        kernels_.rms_norm(position, dim, eps, values_of(weight), y);
    });
}

Tensor* KernelOps::activate(Function function, Tensor* x) {
    const int64_t dim = x->ne[0];
    return map_positions(x, dim, [=](const float* position, float* y) {
        kernels_.activate(function, position, dim, y);
    });
}

Tensor* KernelOps::gate(Tensor* x) {
    const int64_t dim = x->ne[0] / 2;
    return map_positions(x, dim, [=](const float* halves, float* y) {
        kernels_.gate(halves, halves + dim, dim, y);
    });
}

Tensor* KernelOps::convolve_depthwise(Tensor* x, Tensor* taps) {
    const int64_t channels = x->ne[0], num_taps = ggml_nelements(taps) / channels;
    const int64_t time = x->ne[1] - num_taps + 1, batch = x->ne[2];
    const auto convolve = [=](Tensor* y, int64_t i) {
        const int64_t sequence = i / time, position = i % time;
        const float* window = values_of(x) + (sequence * x->ne[1] + position) * channels;
        kernels_.convolve(window, values_of(taps), num_taps, channels, values_of(y) + i * channels);
    };
    const int64_t work = time * batch * ggml_nelements(taps);
    return for_each({time * batch, work, convolve}, {channels, time, batch}, {x});
}

Tensor* KernelOps::bias_by_distance(const DistanceBias& bias) {
    const auto table = reinterpret_cast<intptr_t>(bias.table);
    return graph.shared({"bias by distance", {table}, bias.rows},
                        [&] { return look_up(*bias.table, graph.indices(bias.rows)); });
}

// There is one task for each head of each sequence, or of each part of a long one.
Tensor* KernelOps::attend(const Queries& queries, const KeysAndValues& memory) {
    const Seqs& keys = memory.keys;
    const int64_t dim = keys.dim(), time = queries.values->ne[1], num_heads = queries.num_heads;
    std::vector<Tensor*> sources = {queries.values, keys.values, memory.values};
    if (queries.distances) sources.push_back(queries.distances->keys);
    Tensor* bias = queries.bias.table ? bias_by_distance(queries.bias) : nullptr;
    if (bias) sources.push_back(bias);

    const bool is_rounded = rounds(queries);
    std::vector<AttendedRows> sequences = attended_rows(spans, time, keys);
    if (is_rounded)
        sequences = divided(sequences, num_threads_ / std::gcd<int64_t>(num_threads_, num_heads));
    const auto attend_head = [=, values = memory.values](Tensor* result, int64_t task) {
        const AttendedRows& own = sequences[task / num_heads];
        const int64_t channel = task % num_heads * (dim / num_heads);
        const int64_t query_offset = own.first_query * dim + channel;
        const int64_t key_offset = own.first_key * dim + channel;
        HeadAttention head{};
        head.queries = values_of(queries.values) + query_offset;
        head.keys = values_of(keys.values) + key_offset;
        head.values = values_of(values) + key_offset;
        head.output = values_of(result) + query_offset;
        head.stride = dim;
        head.head_dim = dim / num_heads;
        head.num_queries = own.num_queries;
        head.num_keys = own.num_keys;
        head.visibility = queries.visibility;
        head.scale = queries.scale;
        if (bias) head.bias = values_of(bias) + (time - 1) * num_heads + task % num_heads;
        head.bias_stride = num_heads;
        if (const auto& distances = queries.distances) {
            head.distance_stride = distances->keys->ne[0];
            head.distance_keys = values_of(distances->keys) + channel % head.distance_stride;
            head.num_distances = distances->keys->ne[1];
            head.zero_distance = distances->zero_row;
            if (distances->content_bias) {
                head.content_bias = values_of(distances->content_bias) + channel;
                head.distance_bias = values_of(distances->distance_bias) + channel;
            }
        }
        if (is_rounded) {
            kernels_.attend_rounded(head, scratch(kernels_.rounded_scratch_size(head)));
        } else {
            kernels_.attend(head, scratch(kernels_.attention_scratch_size(head)));
        }
    };
    const int64_t work = 2 * ggml_nelements(keys.values) * sequences[0].num_queries;
    return for_each({num_heads * int64_t(sequences.size()), work, attend_head},
                    {dim, time, keys.batch()}, sources);
}

}  // namespace unity
