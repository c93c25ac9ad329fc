#include "compute/cpu/paged_attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/portable.h"
#include "base/system.h"

namespace unity {
namespace {

constexpr int64_t page_width = 32;
constexpr int max_queries = 4;

int64_t padded_to_width(int64_t size) {
    return (size + page_width - 1) / page_width * page_width;
}

// One head's part of a cache. Each `page_width` rows of the cache hold a page of every head in
// turn. A page of keys has a row of `page_width` positions for each channel. A page of values has,
// for each `page_width` channels, a row for each position.
class Pages {
  public:
    Pages(KeyValueCache& cache, int64_t head, int64_t head_dim)
        : page_size_(page_width * padded_to_width(head_dim)),
          stride_(page_width * cache.keys->ne[0]),
          keys_(static_cast<float*>(cache.keys->data) + head * page_size_),
          values_(static_cast<float*>(cache.values->data) + head * page_size_) {}

    float* keys(int64_t position) const {
        return keys_ + position / page_width * stride_ + position % page_width;
    }
    // `channel` is a multiple of `page_width`.
    float* values(int64_t position, int64_t channel) const {
        return values_ + position / page_width * stride_ +
               page_width * (channel + position % page_width);
    }
    // The kernels read whole rows, and what memory happens to hold could be slow to multiply.
    void clear(int64_t first_position) const {
        std::fill_n(keys(first_position), page_size_, 0.f);
        std::fill_n(values(first_position, 0), page_size_, 0.f);
    }

  private:
    int64_t page_size_;
    int64_t stride_;
    float* keys_;
    float* values_;
};

// Adds `depth` rows to each of the `n` sums. Sum i takes row k times `factors[i * stride + k]`.
template <int n>
[[gnu::always_inline]] inline void accumulate(const float* factors, int64_t stride,
                                              const float* rows, int64_t depth,
                                              float (&sums)[n][page_width]) {
    for (int64_t k = 0; k < depth; ++k, rows += page_width) {
#pragma GCC unroll 4
        for (int i = 0; i < n; ++i) {
#pragma GCC unroll 8
            for (int64_t j = 0; j < page_width; ++j)
                sums[i][j] += factors[i * stride + k] * rows[j];
        }
    }
}

// Turns the scores of the query at `position` into softmax weights, but leaves out the division by
// their sum. Returns the factor that does that division.
UNITY_VECTORIZED float weigh(float* scores, int32_t position, int32_t size, float slope) {
    const int32_t seen = (position + page_width) / page_width * page_width;
    float peaks[page_width], sums[page_width] = {};
    std::fill_n(peaks, page_width, -1e30f);
    for (int32_t j = 0; j <= position; ++j) scores[j] += slope * (j - position);
    std::fill(scores + position + 1, scores + seen, -1e30f);
    for (const float* page = scores; page != scores + seen; page += page_width) {
#pragma GCC unroll 8
        for (int64_t j = 0; j < page_width; ++j) peaks[j] = page[j] > peaks[j] ? page[j] : peaks[j];
    }
    const float peak = *std::max_element(peaks, peaks + page_width);
    for (float* page = scores; page != scores + seen; page += page_width) {
#pragma GCC unroll 8
        for (int64_t j = 0; j < page_width; ++j)
            sums[j] += page[j] = exp_nonpositive(page[j] - peak);
    }
    std::fill(scores + seen, scores + size, 0.f);
    float total = 0;
    for (const float sum : sums) total += sum;
    return 1 / total;
}

// Attends from the `n` queries that start at `first`. `scratch` has room for that many rows of
// scores and of queries.
template <int n>
[[gnu::always_inline]] inline void attend_together(const CausalStep& s, const Pages& pages,
                                                   int64_t first, float* scratch) {
    const int64_t position = s.first_position + first, end = position + n;
    const int64_t size = (end + page_width - 1) / page_width * page_width;
    float *scores = scratch, *queries = scratch + n * size, factors[n];
    const float scale = 1 / std::sqrt(float(s.head_dim));
    for (int i = 0; i < n; ++i) {
        const float* query = s.queries + (first + i) * s.input_stride;
        for (int64_t d = 0; d < s.head_dim; ++d)
            queries[i * s.head_dim + d] = std::clamp(query[d], -s.clip, s.clip) * scale;
    }
    for (int64_t key = 0; key < end; key += page_width) {
        float sums[n][page_width] = {};
        accumulate(queries, s.head_dim, pages.keys(key), s.head_dim, sums);
        for (int i = 0; i < n; ++i) std::copy_n(sums[i], page_width, scores + i * size + key);
    }
    for (int i = 0; i < n; ++i) factors[i] = weigh(scores + i * size, position + i, size, s.slope);
    for (int64_t channel = 0; channel < s.head_dim; channel += page_width) {
        float sums[n][page_width] = {};
        for (int64_t key = 0; key < end; key += page_width) {
            accumulate(scores + key, size, pages.values(key, channel),
                       std::min(page_width, end - key), sums);
        }
        for (int i = 0; i < n; ++i) {
            float* output = s.output + (first + i) * s.output_stride + channel;
            for (int64_t j = 0; j < std::min(page_width, s.head_dim - channel); ++j)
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

void reserve_pages(KeyValueCache& cache, int64_t num_heads, int64_t head_dim,
                   int64_t num_positions) {
    cache.reserve(num_heads * padded_to_width(head_dim), padded_to_width(num_positions),
                  ggml_backend_cpu_buffer_type());
}

void attend_paged(const CausalStep& s, KeyValueCache& cache, int64_t head) {
    const Pages pages(cache, head, s.head_dim);
    for (int64_t i = 0; i < s.count; ++i) {
        const int64_t position = s.first_position + i;
        if (position % page_width == 0) pages.clear(position);
        float* keys = pages.keys(position);
        for (int64_t d = 0; d < s.head_dim; ++d) {
            keys[d * page_width] = std::clamp(s.keys[i * s.input_stride + d], -s.clip, s.clip);
            pages.values(position, d - d % page_width)[d % page_width] =
                std::clamp(s.values[i * s.input_stride + d], -s.clip, s.clip);
        }
    }
    std::vector<float> scratch(max_queries *
                               (padded_to_width(s.first_position + s.count) + s.head_dim));
    attend_all(s, pages, scratch.data());
}

}  // namespace unity
