#include "kernels/head_cache.h"

#include <algorithm>
#include <cmath>

#include "kernels/portable.h"
#include "system.h"

namespace unity {
namespace {

constexpr int64_t width = 32;
constexpr int max_queries = 4;

// A page has its keys as `head_dim` rows of `width` positions, and then, for each `width` channels,
// its values as a row for each position.
struct Pages {
    float* data;
    int64_t head_dim;

    int64_t size() const { return width * (head_dim + (head_dim + width - 1) / width * width); }
    float* keys(int64_t position) const {
        return data + position / width * size() + position % width;
    }
    float* values(int64_t position, int64_t channel) const {
        return data + position / width * size() + width * (head_dim + channel + position % width);
    }
};

// Adds `depth` rows of `width`, each times one factor for each of the `n` sums.
template <int n>
[[gnu::always_inline]] inline void accumulate(const float* factors, int64_t stride,
                                              const float* rows, int64_t depth,
                                              float (&sums)[n][width]) {
    for (int64_t k = 0; k < depth; ++k, rows += width) {
#pragma GCC unroll 4
        for (int i = 0; i < n; ++i) {
#pragma GCC unroll 8
            for (int64_t j = 0; j < width; ++j) sums[i][j] += factors[i * stride + k] * rows[j];
        }
    }
}

// Softmax, less its division, for the query at `position`. Returns the factor for that.
UNITY_VECTORIZED float weigh(float* scores, int32_t position, int32_t size, float slope) {
    const int32_t seen = (position + width) / width * width;
    float peaks[width], sums[width] = {};
    std::fill_n(peaks, width, -1e30f);
    for (int32_t j = 0; j <= position; ++j) scores[j] += slope * (j - position);
    std::fill(scores + position + 1, scores + seen, -1e30f);
    for (const float* page = scores; page != scores + seen; page += width) {
#pragma GCC unroll 8
        for (int64_t j = 0; j < width; ++j) peaks[j] = page[j] > peaks[j] ? page[j] : peaks[j];
    }
    const float peak = *std::max_element(peaks, peaks + width);
    for (float* page = scores; page != scores + seen; page += width) {
#pragma GCC unroll 8
        for (int64_t j = 0; j < width; ++j) sums[j] += page[j] = exp_nonpositive(page[j] - peak);
    }
    std::fill(scores + seen, scores + size, 0.f);
    float total = 0;
    for (const float sum : sums) total += sum;
    return 1 / total;
}

// The `n` queries from `first`. `scratch` has room for that many rows of scores and of queries.
template <int n>
[[gnu::always_inline]] inline void attend_together(const CausalStep& s, const Pages& pages,
                                                   int64_t first, float* scratch) {
    const int64_t position = s.first_position + first, end = position + n;
    const int64_t size = (end + width - 1) / width * width;
    float *scores = scratch, *queries = scratch + n * size, factors[n];
    const float scale = 1 / std::sqrt(float(s.head_dim));
    for (int i = 0; i < n; ++i) {
        const float* query = s.queries + (first + i) * s.input_stride;
        for (int64_t d = 0; d < s.head_dim; ++d)
            queries[i * s.head_dim + d] = std::clamp(query[d], -s.clip, s.clip) * scale;
    }
    for (int64_t key = 0; key < end; key += width) {
        float sums[n][width] = {};
        accumulate(queries, s.head_dim, pages.keys(key), s.head_dim, sums);
        for (int i = 0; i < n; ++i) std::copy_n(sums[i], width, scores + i * size + key);
    }
    for (int i = 0; i < n; ++i) factors[i] = weigh(scores + i * size, position + i, size, s.slope);
    for (int64_t channel = 0; channel < s.head_dim; channel += width) {
        float sums[n][width] = {};
        for (int64_t key = 0; key < end; key += width) {
            accumulate(scores + key, size, pages.values(key, channel), std::min(width, end - key),
                       sums);
        }
        for (int i = 0; i < n; ++i) {
            float* output = s.output + (first + i) * s.output_stride + channel;
            for (int64_t j = 0; j < std::min(width, s.head_dim - channel); ++j)
                output[j] = sums[i][j] * factors[i];
        }
    }
}

UNITY_VECTORIZED void attend_all(const CausalStep& s, const Pages& pages, float* scratch) {
    int64_t first = 0;
    for (; first + max_queries <= s.count; first += max_queries)
        attend_together<max_queries>(s, pages, first, scratch);
    for (; first < s.count; ++first) attend_together<1>(s, pages, first, scratch);
}

}  // namespace

void HeadCache::attend(const CausalStep& s) {
    Pages pages{nullptr, s.head_dim};
    const int64_t num_pages = (s.first_position + s.count + width - 1) / width;
    pages_.resize(num_pages * pages.size() * sizeof(float) / sizeof(CacheLine));
    pages.data = reinterpret_cast<float*>(pages_.data());
    for (int64_t i = 0; i < s.count; ++i) {
        const int64_t position = s.first_position + i;
        float* keys = pages.keys(position);
        for (int64_t d = 0; d < s.head_dim; ++d) {
            keys[d * width] = std::clamp(s.keys[i * s.input_stride + d], -s.clip, s.clip);
            pages.values(position, d - d % width)[d % width] =
                std::clamp(s.values[i * s.input_stride + d], -s.clip, s.clip);
        }
    }
    std::vector<float> scratch(max_queries * (num_pages * width + s.head_dim));
    attend_all(s, pages, scratch.data());
}

}  // namespace unity
