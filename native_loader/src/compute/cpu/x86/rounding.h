// Rounding to 8 and 16 bits. AVX2 is fast enough for all of it.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/x86/vector.h"

namespace unity {
namespace {

// Returns a vector whose lane i combines all the lanes of `v[i]`.
template <class Combine>
inline __m256 reduce_each(const __m256 (&v)[8], Combine combine) {
    const auto two = [&](int i) {
        return combine(_mm256_unpacklo_ps(v[i], v[i + 1]), _mm256_unpackhi_ps(v[i], v[i + 1]));
    };
    const auto four = [&](int i) {
        const __m256 a = two(i), b = two(i + 2);
        return combine(_mm256_shuffle_ps(a, b, 0x44), _mm256_shuffle_ps(a, b, 0xee));
    };
    const __m256 low = four(0), high = four(4);
    return combine(_mm256_permute2f128_ps(low, high, 0x20),
                   _mm256_permute2f128_ps(low, high, 0x31));
}

// Returns the largest magnitude of each of `count` blocks, which is at most eight.
[[gnu::always_inline]] inline __m256 block_peaks(const float* values, int64_t count) {
    // As integers, magnitudes have the same order, and NaN is the largest. So a NaN is never lost.
    const auto max = [](__m256 a, __m256 b) {
        return _mm256_castsi256_ps(
            _mm256_max_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
    };
    __m256 magnitudes[8] = {};
    for (int b = 0; b < count; ++b) {
        const auto part = [&](int i) {
            return _mm256_andnot_ps(_mm256_set1_ps(-0.f),
                                    load<__m256>(values + b * block_size + 8 * i));
        };
        magnitudes[b] = max(max(part(0), part(1)), max(part(2), part(3)));
    }
    return reduce_each(magnitudes, max);
}

// `to_ints` takes 8 values, already multiplied by `factor`.
template <class ToInts>
inline __m256i round_block(const float* values, float factor, ToInts to_ints) {
    const auto part = [&](int i) { return to_ints(load<__m256>(values + 8 * i) * factor); };
    const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(part(0), part(1)),
                                             _mm256_packs_epi32(part(2), part(3)));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

void encode_q8(const float* values, int64_t num_blocks, Q8Block* blocks) {
    const auto half_away_from_zero = [](__m256 v) {
        const __m256 sign = _mm256_and_ps(v, _mm256_set1_ps(-0.f));
        return _mm256_cvttps_epi32(v + _mm256_or_ps(sign, _mm256_set1_ps(0.49999997f)));
    };
    for (int64_t first = 0; first < num_blocks; first += 8) {
        const int64_t count = smaller(8, num_blocks - first);
        const __m256 scales = block_peaks(values, count) / 127;
        const __m256 factors = scales != 0 ? 1 / scales : __m256{};
        for (int b = 0; b < count; ++b, ++blocks, values += block_size) {
            blocks->scale = _cvtss_sh(scales[b], 0);
            store(blocks->values, round_block(values, factors[b], half_away_from_zero));
        }
    }
}

void encode_f16(const float* values, int64_t size, uint16_t* halves, float* decoded) {
    int64_t i = 0;
    for (; i + 8 <= size; i += 8) {
        const __m128i rounded = _mm256_cvtps_ph(load<__m256>(values + i), 0);
        store(halves + i, rounded);
        if (decoded) store(decoded + i, _mm256_cvtph_ps(rounded));
    }
    for (; i < size; ++i) {
        halves[i] = _cvtss_sh(values[i], 0);
        if (decoded) decoded[i] = _cvtsh_ss(halves[i]);
    }
}

inline __m256 sum_quads(__m256i unsigned_factors, __m256i bytes) {
    const __m256i pairs = _mm256_maddubs_epi16(unsigned_factors, bytes);
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

// One block is a long chain of steps that wait for each other, so up to eight go side by side.
[[gnu::always_inline]] inline void round_together(const float* values, int64_t count,
                                                  InputForm form, InputBlock* blocks) {
    const auto add = [](__m256 a, __m256 b) { return a + b; };
    const auto to_nearest = [](__m256 v) { return _mm256_cvtps_epi32(v); };
    const __m256 peaks = block_peaks(values, count);
    const __m256 factors = peaks != 0 ? 127 / peaks : __m256{};
    const __m256 scales = _mm256_cvtph_ps(_mm256_cvtps_ph(peaks / 127, 0));
    __m256 halves[2][8] = {};
    for (int b = 0; b < count; ++b) {
        __m256i bytes = round_block(values + b * block_size, factors[b], to_nearest);
        __m256 quads = sum_quads(_mm256_set1_epi8(1), bytes);
        if (!has_vnni && form.opposes_pairs) {
            const __m256i signs_differ = bytes ^ _mm256_slli_epi16(bytes, 8);
            const __m256i alike = _mm256_cmpgt_epi16(signs_differ, _mm256_set1_epi16(-1));
            const __m256i negated = _mm256_slli_epi16(alike, 8);  // Each byte is 255 or 0.
            blocks[b].groups[1].negated = _mm256_movemask_epi8(alike);
            quads -= sum_quads(negated, bytes) / 128;
            bytes = _mm256_sub_epi8(bytes ^ negated, negated);
        }
        store(blocks[b].values, bytes);
        blocks[b].scale = scales[b];
        halves[0][b] = form.num_groups == 1 ? quads : _mm256_blend_ps(quads, __m256{}, 0xf0);
        halves[1][b] = quads - halves[0][b];
    }
    for (int g = 0; g < form.num_groups; ++g) {
        const __m256 sums = reduce_each(halves[g], add);
        const __m256 terms =
            form.zero ? _mm256_castsi256_ps(to_nearest(-form.zero * sums)) : sums * scales;
        for (int b = 0; b < count; ++b) store(&blocks[b].groups[g], terms[b]);
    }
}

void round_inputs(const float* values, int64_t num_blocks, InputForm form, InputBlock* blocks) {
    int64_t b = 0;
    for (; b + 8 <= num_blocks; b += 8)
        round_together(values + b * block_size, 8, form, blocks + b);
    if (b < num_blocks) round_together(values + b * block_size, num_blocks - b, form, blocks + b);
}

}  // namespace
}  // namespace unity
