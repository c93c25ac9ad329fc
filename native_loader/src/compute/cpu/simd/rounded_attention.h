// Attention from many queries to many keys, with all four of its operands in 8 bits.
//
// Each lane belongs to one query. A peak or a sum over keys then never crosses lanes, and the
// weights of four keys fill a lane, which is the form in which the next product takes them.
#pragma once

#include "compute/cpu/simd/tiles.h"
#include "compute/cpu/simd/vector.h"

namespace unity {
namespace {

// A quad is four levels in 32 bits. A pass takes this many vectors of queries.
constexpr int query_vectors = num_registers == 32 ? 4 : 2;
constexpr int queries_per_pass = query_vectors * lanes;
constexpr int quads_per_block = block_size / 4;
// Any shift of the keys or the values gives the same attention, so a mean need not read them all.
constexpr int64_t rows_per_sample = 8;

using Quad = int32_t;
using Words = uint32_t __attribute__((vector_size(4 * lanes)));
using Levels = int8_t __attribute__((vector_size(lanes)));

// These two have a value for each query of a pass.
using PassInts = Ints[query_vectors];
using PassFloats = Floats[query_vectors];

// Where everything lies in the scratch memory.
struct RoundedScratch {
    RoundedScratch(const HeadAttention& head, float* memory)
        : dim(head.head_dim),
          padded(round_up(head.num_keys, block_size)),
          num_blocks(padded / block_size) {
        const auto place = [&](auto*& array, int64_t count) {
            array = memory ? reinterpret_cast<decltype(+array)>(memory + size) : nullptr;
            size += round_up(count * sizeof(*array), sizeof(CacheLine)) / sizeof(float);
        };
        place(key_means, dim);
        place(value_means, dim);
        place(keys, padded * dim / 4);
        place(key_scales, padded);
        place(values, padded * dim / 4);
        place(value_scales, num_blocks * dim);
        place(query, dim / 4);
        place(queries, dim / 4);
        place(weights, padded / 4);
        place(block_peaks, num_blocks);
        place(block_sums, num_blocks);
        place(totals, dim);
    }

    const int64_t dim, padded, num_blocks;
    size_t size = 0;  // Counts floats.

    float *key_means, *value_means;
    Quad* keys;           // By key, and then by four channels.
    float* key_scales;    // One for each key.
    Quad* values;         // By four keys, and then by channel.
    float* value_scales;  // By block of keys, and then by channel.

    // The rest are those of one pass.
    Quad* query;
    PassInts *queries, *weights;
    PassFloats *block_peaks, *block_sums, *totals;
};

inline Floats magnitudes(Floats x) {
    return larger(x, -x);
}

// Puts the low byte of each lane at its place in a quad.
inline Ints as_byte(Ints levels, int place) {
    return reinterpret_cast<Ints>((reinterpret_cast<Words>(levels) & 0xff) << 8 * place);
}

// 2^x for x < 127, to 1e-4, which is enough for a result that is rounded to 7 bits.
inline Floats rough_power_of_two(Floats x) {
    x = larger(splat(-100), x);
    // A sum with this has no fraction, and has the whole number in its low bits.
    constexpr float rounder = 3 << 22;
    const Floats whole = x + rounder, rest = x - (whole - rounder);
    Floats series = splat(0.05517167f);
    constexpr float coefficients[] = {0.24261112f, 0.69326099f, 0.99992807f};
    for (const float c : coefficients) series = multiply_add(series, rest, splat(c));
    return reinterpret_cast<Floats>(reinterpret_cast<Words>(series) +
                                    (reinterpret_cast<Words>(whole) << 23));
}

void find_means(const float* rows, const HeadAttention& head, float* means) {
    for (int64_t d = 0; d < head.head_dim; d += lanes) {
        Floats sums = {};
        float count = 0;
        for (int64_t j = 0; j < head.num_keys; j += rows_per_sample, ++count) {
            sums += load<Floats>(rows + j * head.stride + d);
        }
        store(means + d, sums / count);
    }
}

// Rounds a row less its `means`, if there are any, and adds `offset` to each level. Returns the
// scale.
inline float round_row(const float* row, const float* means, int64_t size, int offset,
                       Quad* quads) {
    const auto part = [&](int64_t d) {
        return load<Floats>(row + d) - (means ? load<Floats>(means + d) : Floats{});
    };
    Floats peaks = {};
    for (int64_t d = 0; d < size; d += lanes) peaks = larger(peaks, magnitudes(part(d)));
    const float peak = largest_of(peaks), factor = peak > 1e-30f ? 127 / peak : 0;
    for (int64_t d = 0; d < size; d += lanes) {
        const Words levels = reinterpret_cast<Words>(nearest_ints(part(d) * factor)) + offset;
        store(quads + d / 4, __builtin_convertvector(levels, Levels));
    }
    return peak / 127;
}

// Each channel gets a scale for each block of keys.
void round_values(const HeadAttention& head, int64_t block, const RoundedScratch& s) {
    const int64_t first = block * block_size, count = smaller(block_size, head.num_keys - first);
    for (int64_t d = 0; d < s.dim; d += lanes) {
        const Floats means = load<Floats>(s.value_means + d);
        Floats rows[block_size], peaks = {};
        for (int j = 0; j < block_size; ++j) {
            rows[j] = j < count ? load<Floats>(head.values + (first + j) * head.stride + d) - means
                                : Floats{};
            peaks = larger(peaks, magnitudes(rows[j]));
        }
        store(s.value_scales + block * s.dim + d, peaks / 127);
        const Floats factors = peaks > 1e-30f ? 127 / peaks : Floats{};
        for (int q = 0; q < quads_per_block; ++q) {
            Ints quads = {};
            for (int i = 0; i < 4; ++i)
                quads |= as_byte(nearest_ints(rows[4 * q + i] * factors), i);
            store(s.values + (first / 4 + q) * s.dim + d, quads);
        }
    }
}

// Rounding loses less of what is left without the means. Those of the keys cancel in softmax.
void round_memory(const HeadAttention& head, const RoundedScratch& s) {
    find_means(head.keys, head, s.key_means);
    find_means(head.values, head, s.value_means);
    for (int64_t j = 0; j < s.padded; ++j) {
        const float* key = head.keys + smaller(j, head.num_keys - 1) * head.stride;
        s.key_scales[j] = round_row(key, s.key_means, s.dim, byte_offset, s.keys + j * s.dim / 4);
    }
    for (int64_t block = 0; block < s.num_blocks; ++block) round_values(head, block, s);
}

// `factors` gets what turns each query's products into exponents of two.
void round_queries(const HeadAttention& head, int64_t first, const RoundedScratch& s,
                   float* factors) {
    for (int i = 0; i < queries_per_pass; ++i) {
        const float* query = head.queries + smaller(first + i, head.num_queries - 1) * head.stride;
        factors[i] = round_row(query, nullptr, s.dim, 0, s.query) * head.scale * 1.44269504f;
        for (int64_t q = 0; q < s.dim / 4; ++q) {
            store(reinterpret_cast<Quad*>(s.queries + q) + i, load<Quad>(s.query + q));
        }
    }
}

// Finds what each query's sums must start from, to make up for the offset of the keys' levels.
void find_start(const RoundedScratch& s, PassInts& start) {
    const Ints zeros = splat_quad(byte_offset * 0x01010101u);
    for (int v = 0; v < query_vectors; ++v) {
        Ints sums = {};
        for (int64_t q = 0; q < s.dim / 4; ++q) {
            sums = add_offset_products(sums, zeros, s.queries[q][v]);
        }
        start[v] = reinterpret_cast<Ints>(-reinterpret_cast<Words>(sums));
    }
}

// Fills `scores` for a block of keys, and notes each query's highest.
[[gnu::always_inline]] inline void score_block(const RoundedScratch& s, int64_t block,
                                               const PassInts& start, PassFloats* scores) {
    const int64_t depth = s.dim / 4;
    PassFloats peaks;
    for (int v = 0; v < query_vectors; ++v) peaks[v] = splat(-1e30f);
    for (int j = 0; j < block_size; j += 4) {
        const int64_t key = block * block_size + j;
        Ints sums[4 * query_vectors];
#pragma GCC unroll 16
        for (int i = 0; i < 4 * query_vectors; ++i) sums[i] = start[i % query_vectors];
        // A whole block at a time, since GCC copies all the sums at each turn of this loop.
        for (int64_t first = 0; first < depth; first += quads_per_block) {
            const Quad* keys = s.keys + key * depth + first;
            const PassInts* queries = s.queries + first;
#pragma GCC unroll 8
            for (int q = 0; q < quads_per_block; ++q) {
#pragma GCC unroll 16
                for (int i = 0; i < 4 * query_vectors; ++i) {
                    const Ints levels =
                        splat_quad(load<Quad>(keys + i / query_vectors * depth + q));
                    sums[i] = add_offset_products(sums[i], levels, queries[q][i % query_vectors]);
                }
            }
        }
#pragma GCC unroll 16
        for (int i = 0; i < 4 * query_vectors; ++i) {
            const int row = i / query_vectors, v = i % query_vectors;
            scores[j + row][v] = to_floats(sums[i]) * s.key_scales[key + row];
            peaks[v] = larger(peaks[v], scores[j + row][v]);
        }
    }
    for (int v = 0; v < query_vectors; ++v) s.block_peaks[block][v] = peaks[v];
}

// Rounds the weights of a block, so that each query's largest is 127. Only `count` keys exist.
template <bool is_whole>
[[gnu::always_inline]] inline void weigh_block(const RoundedScratch& s, int64_t block,
                                               int64_t count, const PassFloats& factors,
                                               const PassFloats* scores) {
    constexpr float log2_of_127 = 6.98868469f;
    for (int v = 0; v < query_vectors; ++v) {
        const Floats peaks = s.block_peaks[block][v];
        Floats sums = {};
        for (int q = 0; q < quads_per_block; ++q) {
            Words quads = {};
#pragma GCC unroll 4
            for (int i = 0; i < 4; ++i) {
                if (!is_whole && 4 * q + i >= count) break;
                const Floats below = scores[4 * q + i][v] - peaks;
                const Floats weights =
                    rough_power_of_two(multiply_add(below, factors[v], splat(log2_of_127)));
                sums += weights;
                quads |= reinterpret_cast<Words>(nearest_ints(weights)) << 8 * i;
            }
            s.weights[block * quads_per_block + q][v] = reinterpret_cast<Ints>(quads);
        }
        s.block_sums[block][v] = sums;
    }
}

// Adds a block's values, times its weights and `shares`, to the totals.
[[gnu::always_inline]] inline void add_values(const RoundedScratch& s, int64_t block,
                                              const PassFloats& shares) {
    const PassInts* weights = s.weights + block * quads_per_block;
    const Quad* values = s.values + block * quads_per_block * s.dim;
    for (int64_t d = 0; d < s.dim; d += 4) {
        Ints sums[4 * query_vectors] = {};
#pragma GCC unroll 8
        for (int q = 0; q < quads_per_block; ++q) {
#pragma GCC unroll 16
            for (int i = 0; i < 4 * query_vectors; ++i) {
                const Quad levels = load<Quad>(values + q * s.dim + d + i / query_vectors);
                sums[i] = add_products(sums[i], weights[q][i % query_vectors], splat_quad(levels));
            }
        }
#pragma GCC unroll 16
        for (int i = 0; i < 4 * query_vectors; ++i) {
            const int64_t channel = d + i / query_vectors, v = i % query_vectors;
            const Floats scales = shares[v] * s.value_scales[block * s.dim + channel];
            s.totals[channel][v] = multiply_add(to_floats(sums[i]), scales, s.totals[channel][v]);
        }
    }
}

// The rows of a head lie too far apart for the CPU to foresee. Each block fetches a few of this
// pass's outputs, and of the next one's queries.
inline void prefetch_rows(const HeadAttention& head, int64_t first, int64_t block,
                          int64_t num_blocks) {
    for (int64_t i = first + block; i < first + queries_per_pass; i += num_blocks) {
        const int64_t own = smaller(i, head.num_queries - 1) * head.stride;
        const int64_t next = smaller(i + queries_per_pass, head.num_queries - 1) * head.stride;
        for (int64_t d = 0; d < head.head_dim; d += sizeof(CacheLine) / sizeof(float)) {
            __builtin_prefetch(head.output + own + d, 1, 2);
            __builtin_prefetch(head.queries + next + d, 0, 2);
        }
    }
}

void attend_in_one_pass(const HeadAttention& head, int64_t first, const RoundedScratch& s) {
    PassFloats factors, scores[block_size], highest, sums = {};
    PassInts start;
    round_queries(head, first, s, reinterpret_cast<float*>(factors));
    find_start(s, start);
    for (Floats& each : highest) each = splat(-1e30f);
    for (int64_t block = 0; block < s.num_blocks; ++block) {
        score_block(s, block, start, scores);
        const int64_t count = head.num_keys - block * block_size;
        if (count >= block_size) {
            weigh_block<true>(s, block, count, factors, scores);
        } else {
            weigh_block<false>(s, block, count, factors, scores);
        }
        for (int v = 0; v < query_vectors; ++v) {
            highest[v] = larger(highest[v], s.block_peaks[block][v]);
        }
    }

    std::memset(s.totals, 0, s.dim * sizeof(*s.totals));
    for (int64_t block = 0; block < s.num_blocks; ++block) {
        PassFloats shares;
        for (int v = 0; v < query_vectors; ++v) {
            shares[v] = rough_power_of_two((s.block_peaks[block][v] - highest[v]) * factors[v]);
            sums[v] = multiply_add(shares[v], s.block_sums[block][v], sums[v]);
        }
        add_values(s, block, shares);
        prefetch_rows(head, first, block, s.num_blocks);
    }

    for (int64_t d = 0; d < s.dim; ++d) {
        for (int v = 0; v < query_vectors; ++v) {
            s.totals[d][v] = s.totals[d][v] / sums[v] + s.value_means[d];
        }
    }
    const auto* results = reinterpret_cast<const float*>(s.totals);
    for (int64_t i = 0; i < smaller(queries_per_pass, head.num_queries - first); ++i) {
        float* output = head.output + (first + i) * head.stride;
        for (int64_t d = 0; d < s.dim; ++d) output[d] = results[d * queries_per_pass + i];
    }
}

size_t rounded_scratch_size(const HeadAttention& head) {
    return RoundedScratch(head, nullptr).size;
}

void attend_rounded(const HeadAttention& head, float* scratch) {
    const RoundedScratch s(head, scratch);
    round_memory(head, s);
    for (int64_t first = 0; first < head.num_queries; first += queries_per_pass) {
        attend_in_one_pass(head, first, s);
    }
}

}  // namespace
}  // namespace unity
