// Attention in f32, which holds the scores of only a few queries at a time.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/simd/vector.h"

namespace unity {
namespace {

constexpr int query_tile = 6;
constexpr int panel_vectors = num_registers == 32 ? 4 : 2;
constexpr int64_t panel = panel_vectors * lanes;

// Lays a matrix out as panels of `depth` by `panel`, padded with zeros. Its element (k, column) is
// at `source[k * depth_stride + column * column_stride]`.
void pack_panels(const float* source, int64_t depth, int64_t depth_stride, int64_t num_columns,
                 int64_t column_stride, float* panels) {
    for (int64_t first = 0; first < num_columns; first += panel, panels += depth * panel) {
        const int64_t width = smaller(panel, num_columns - first);
        if (width < panel) std::memset(panels, 0, depth * panel * sizeof(float));
        const float* start = source + first * column_stride;
        if (column_stride == 1) {
            for (int64_t k = 0; k < depth; ++k) {
                std::memcpy(panels + k * panel, start + k * depth_stride, width * sizeof(float));
            }
            continue;
        }
        for (int64_t c = 0; c < width; ++c) {
            for (int64_t k = 0; k < depth; ++k)
                panels[k * panel + c] = start[c * column_stride + k * depth_stride];
        }
    }
}

// `query_tile` rows of `a`, times the panels that hold columns [first, end). Rows of `a` and of
// `product` are `stride` apart.
void multiply_panels(const float* a, const float* panels, int64_t depth, int64_t first, int64_t end,
                     int64_t stride, float* product) {
    for (int64_t column = first / panel * panel; column < end; column += panel) {
        const float* b = panels + column * depth;
        Floats sums[query_tile * panel_vectors] = {};
        for (int64_t k = 0; k < depth; ++k, b += panel) {
#pragma GCC unroll 24
            for (int i = 0; i < query_tile * panel_vectors; ++i) {
                const Floats factor = splat(a[i / panel_vectors * stride + k]);
                sums[i] =
                    multiply_add(factor, load<Floats>(b + i % panel_vectors * lanes), sums[i]);
            }
        }
#pragma GCC unroll 24
        for (int i = 0; i < query_tile * panel_vectors; ++i) {
            store(product + i / panel_vectors * stride + column + i % panel_vectors * lanes,
                  sums[i]);
        }
    }
}

float exponentiate(float* scores, int64_t size, float top) {
    const int64_t padded = round_up(size, lanes);
    for (int64_t j = size; j < padded; ++j) scores[j] = -1e30f;
    Floats peaks = splat(-1e30f), sums = {};
    for (int64_t j = 0; j < padded; j += lanes) peaks = larger(peaks, load<Floats>(scores + j));
    const float peak = largest_of(peaks);
    for (int64_t j = 0; j < padded; j += lanes) {
        const Floats weights = exp_nonpositive(load<Floats>(scores + j) - peak) * top;
        store(scores + j, weights);
        sums += weights;
    }
    return sum_of(sums);
}

// Offsets into the scratch memory, in floats.
struct AttentionLayout {
    explicit AttentionLayout(const HeadAttention& h)
        : values(round_up(h.num_keys, panel) * h.head_dim),
          distances(values + h.num_keys * round_up(h.head_dim, panel)),
          rows(distances + round_up(h.num_distances, panel) * h.head_dim),
          // The extra vector keeps the rows out of each other's cache sets.
          stride(round_up(h.num_keys + h.num_distances + h.head_dim, panel) + lanes) {}

    int64_t values, distances, rows, stride;
};

size_t attention_scratch_size(const HeadAttention& h) {
    const AttentionLayout layout(h);
    return layout.rows + 3 * query_tile * layout.stride;
}

inline int64_t distance_row(const HeadAttention& h, int64_t query, int64_t key) {
    const int64_t row = key - query + h.zero_distance;
    return row < 0 ? 0 : smaller(row, h.num_distances - 1);
}

void add_by_distance(const HeadAttention& h, int64_t query, const float* __restrict by_distance,
                     float* __restrict scores) {
    const int64_t shift = h.zero_distance - query;
    int64_t j = 0;
    for (const int64_t end = smaller(h.num_keys, -shift); j < end; ++j) scores[j] += by_distance[0];
    for (const int64_t end = smaller(h.num_keys, h.num_distances - shift); j < end; ++j) {
        scores[j] += by_distance[j + shift];
    }
    for (; j < h.num_keys; ++j) scores[j] += by_distance[h.num_distances - 1];
}

void attend(const HeadAttention& h, float* scratch) {
    const AttentionLayout layout(h);
    const int64_t stride = layout.stride;
    float *keys = scratch, *values = scratch + layout.values,
          *distances = scratch + layout.distances;
    float *queries = scratch + layout.rows, *scores = queries + query_tile * stride;
    float* other = scores + query_tile * stride;
    pack_panels(h.keys, h.head_dim, 1, h.num_keys, h.stride, keys);
    pack_panels(h.values, h.num_keys, h.stride, h.head_dim, 1, values);
    pack_panels(h.distance_keys, h.head_dim, 1, h.num_distances, h.distance_stride, distances);

    for (int64_t first = 0; first < h.num_queries; first += query_tile) {
        const int64_t count = smaller(query_tile, h.num_queries - first);
        const auto load_queries = [&](const float* bias) {
            for (int64_t i = 0; i < query_tile; ++i) {
                const float* query = h.queries + (first + smaller(i, count - 1)) * h.stride;
                for (int64_t d = 0; d < h.head_dim; ++d) {
                    queries[i * stride + d] = (query[d] + (bias ? bias[d] : 0)) * h.scale;
                }
            }
        };
        load_queries(h.content_bias);
        multiply_panels(queries, keys, h.head_dim, 0, h.num_keys, stride, scores);
        if (h.distance_keys) {
            load_queries(h.distance_bias);
            multiply_panels(queries, distances, h.head_dim, distance_row(h, first + count - 1, 0),
                            distance_row(h, first, h.num_keys - 1) + 1, stride, other);
        }
        float factors[query_tile];
        for (int64_t i = 0; i < count; ++i) {
            float* row = scores + i * stride;
            if (h.distance_keys) add_by_distance(h, first + i, other + i * stride, row);
            for (int64_t j = 0; h.bias && j < h.num_keys; ++j) {
                row[j] += h.bias[(j - first - i) * h.bias_stride];
            }
            const Visibility::Range seen = h.visibility.keys_for(first + i, h.num_keys);
            factors[i] = 1 / exponentiate(row + seen.first, seen.end - seen.first, 1);
            std::memset(row, 0, seen.first * sizeof(float));
            std::memset(row + seen.end, 0, (h.num_keys - seen.end) * sizeof(float));
        }
        multiply_panels(scores, values, h.num_keys, 0, h.head_dim, stride, other);
        for (int64_t i = 0; i < count; ++i) {
            float* output = h.output + (first + i) * h.stride;
            for (int64_t d = 0; d < h.head_dim; ++d) output[d] = other[i * stride + d] * factors[i];
        }
    }
}

}  // namespace
}  // namespace unity
