// Attention from one query to scattered rows of a cache. `Stored` is float, or uint16_t for f16.
//
// The scores have a row for each key and a lane for each head, so a softmax never crosses lanes.
#pragma once

#include "compute/cpu/simd/dense.h"

namespace unity {
namespace {

constexpr int64_t usual_head_dim = 64;
// The CPU cannot guess the rows, so they are asked for this many ahead.
constexpr int64_t rows_ahead = 3;

// Loads no more than `count` values, and fills the other lanes with zeros.
template <class Stored>
inline Floats load_stored(const char* p, int64_t count) {
    if (count >= lanes) return load_weights<Stored>(p);
    char some[sizeof(Floats)] = {};
    std::memcpy(some, p, count * sizeof(Stored));
    return load_weights<Stored>(some);
}

template <class Stored>
[[gnu::always_inline]] inline void score_cached_keys(const CachedAttention s, int64_t dim,
                                                     int64_t stride, float* scores) {
    const int64_t head_bytes = dim * sizeof(Stored);
    for (int64_t j = 0; j < s.num_keys; ++j, scores += stride) {
        const char *keys = s.keys[j], *later = s.keys[smaller(j + rows_ahead, s.num_keys - 1)];
        __builtin_prefetch(keys + s.bytes_to_scales);
        for (int64_t first = 0; first < s.num_heads; first += 4) {
            Floats sums[4] = {};
#pragma GCC unroll 4
            for (int i = 0; i < 4; ++i) {
                const int64_t head = first + i;
                if (head >= s.num_heads) break;
                for (int64_t line = 0; line < head_bytes; line += sizeof(CacheLine)) {
                    __builtin_prefetch(later + head * head_bytes + line, 0, 2);
                    __builtin_prefetch(keys + s.bytes_to_value + head * head_bytes + line, 0, 2);
                }
#pragma GCC unroll 8
                for (int64_t d = 0; d < dim; d += lanes) {
                    const int64_t channel = head * dim + d;
                    const Floats key =
                        load_stored<Stored>(keys + channel * sizeof(Stored), dim - d);
                    sums[i] = multiply_add(load_up_to(s.query + channel, dim - d), key, sums[i]);
                }
            }
            store_sums(scores + first, sums);
        }
    }
}

// Turns the scores of a vector of heads from `first` into weights, and returns their sums.
inline Floats weigh_keys(const CachedAttention s, int64_t first, int64_t stride, float* scores) {
    const int64_t count = s.num_heads - first;
    Floats peaks = splat(-1e30f), sums = {};
    for (int64_t j = 0; j < s.num_keys; ++j) {
        const float scale = s.scale * load<float>(s.keys[j] + s.bytes_to_scales);
        Floats own = load_up_to(scores + j * stride + first, count) * scale;
        if (s.bias) own += load_up_to(s.bias + j * s.bias_stride + first, count);
        store(scores + j * stride + first, own);
        peaks = larger(peaks, own);
    }
    for (int64_t j = 0; j < s.num_keys; ++j) {
        const Floats weights = exp_nonpositive(load<Floats>(scores + j * stride + first) - peaks);
        const float scale = load<float>(s.keys[j] + s.bytes_to_scales + sizeof(float));
        store(scores + j * stride + first, weights * scale);
        sums += weights;
    }
    return sums;
}

// Writes `size` channels of the output from `first`. They take `count` vectors, of which each
// `per_head` belong to one head. `weights` and `totals` start at the first of those heads.
template <class Stored, int count, int per_head>
[[gnu::always_inline]] inline void weigh_values(const CachedAttention s, const float* weights,
                                                const float* totals, int64_t stride, int64_t first,
                                                int64_t size) {
    Floats sums[count] = {};
    const int64_t offset_bytes = s.bytes_to_value + first * sizeof(Stored);
    for (int64_t j = 0; j < s.num_keys; ++j, weights += stride) {
        const char* values = s.keys[j] + offset_bytes;
#pragma GCC unroll 8
        for (int i = 0; i < count; ++i) {
            const Floats value = load_stored<Stored>(values + i * lanes * sizeof(Stored), size);
            sums[i] = multiply_add(splat(weights[i / per_head]), value, sums[i]);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
        store_up_to(s.output + first + i * lanes, size, sums[i] * (1 / totals[i / per_head]));
    }
}

// Inlined, so that a `dim` that is a constant unrolls the loops.
template <class Stored>
[[gnu::always_inline]] inline void attend_by_heads_of(int64_t dim, const CachedAttention s,
                                                      float* scratch) {
    const int64_t stride = round_up(s.num_heads, lanes);
    float *totals = scratch, *scores = scratch + stride;
    score_cached_keys<Stored>(s, dim, stride, scores);
    for (int64_t head = 0; head < s.num_heads; head += lanes) {
        store(totals + head, weigh_keys(s, head, stride, scores));
    }
    // Eight sums keep the multipliers busy. With wide vectors, they span two heads.
    constexpr int many = 8, per_head = usual_head_dim / lanes;
    const int64_t end = s.num_heads * dim;
    for (int64_t channel = 0; channel < end;) {
        const int64_t head = channel / dim, left = (head + 1) * dim - channel;
        const float *weights = scores + head, *total = totals + head;
        if (left >= many * lanes) {
            weigh_values<Stored, many, many>(s, weights, total, stride, channel, lanes);
            channel += many * lanes;
        } else if (dim == usual_head_dim && channel + many * lanes <= end) {
            weigh_values<Stored, many, per_head>(s, weights, total, stride, channel, lanes);
            channel += many * lanes;
        } else {
            weigh_values<Stored, 1, 1>(s, weights, total, stride, channel, left);
            channel += smaller(lanes, left);
        }
    }
}

template <class Stored>
void attend_cached(const CachedAttention& s, float* scratch) {
    if (s.head_dim == usual_head_dim) return attend_by_heads_of<Stored>(usual_head_dim, s, scratch);
    attend_by_heads_of<Stored>(s.head_dim, s, scratch);
}

}  // namespace
}  // namespace unity
