// Rounding to 8 and 16 bits. AVX2 is fast enough for all of it.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/x86/vector.h"

namespace unity {
namespace {

inline float block_peak(const float* values) {
    Floats peak = splat(0);
    for (int i = 0; i < block_size; i += lanes) {
        peak = larger(peak, UNITY_INTRINSIC(andnot_ps)(splat(-0.f), load<Floats>(values + i)));
    }
    return largest_of(peak);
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
    for (Q8Block* block = blocks; block != blocks + num_blocks; ++block, values += block_size) {
        const float scale = block_peak(values) / 127;
        block->scale = _cvtss_sh(scale, 0);
        store(block->values, round_block(values, scale ? 1 / scale : 0, half_away_from_zero));
    }
}

void encode_f16(const float* values, int64_t size, uint16_t* halves, float* decoded) {
    int64_t i = 0;
    for (; i + 8 <= size; i += 8) {
        const __m128i rounded = _mm256_cvtps_ph(load<__m256>(values + i), 0);
        store(halves + i, rounded);
        store(decoded + i, _mm256_cvtph_ps(rounded));
    }
    for (; i < size; ++i) decoded[i] = _cvtsh_ss(halves[i] = _cvtss_sh(values[i], 0));
}

void round_inputs(const float* values, int64_t num_blocks, InputForm form, InputBlock* blocks) {
    const auto to_nearest = [](__m256 v) { return _mm256_cvtps_epi32(v); };
    for (InputBlock* block = blocks; block != blocks + num_blocks; ++block, values += block_size) {
        const float peak = block_peak(values);
        const __m256i bytes = round_block(values, peak ? 127 / peak : 0, to_nearest);
        store(block->values, bytes);
        block->scale = _cvtsh_ss(_cvtss_sh(peak / 127, 0));
        const __m256i eights = _mm256_sad_epu8(bytes ^ _mm256_set1_epi8(-128), __m256i{}) - 1024;
        float sums[2] = {float(eights[0] + eights[1]), float(eights[2] + eights[3])};
        if (form.num_groups == 1) sums[0] += sums[1];
        for (int g = 0; g < form.num_groups; ++g) {
            if (form.zero) {
                block->groups[g].correction = _mm_cvtss_si32(_mm_set_ss(-form.zero * sums[g]));
            } else {
                block->groups[g].sum = sums[g] * block->scale;
            }
        }
    }
}

}  // namespace
}  // namespace unity
