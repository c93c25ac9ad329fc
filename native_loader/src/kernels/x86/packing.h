// Rounding to 8 bits, and laying weights out as tiles. AVX2 is fast enough for all of it.
#pragma once

#include "kernels/kernels.h"
#include "kernels/x86/vector.h"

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

void round_inputs(const float* values, int64_t num_blocks, float offset, InputBlock* blocks) {
    const auto to_nearest = [](__m256 v) { return _mm256_cvtps_epi32(v); };
    for (InputBlock* block = blocks; block != blocks + num_blocks; ++block, values += block_size) {
        const float peak = block_peak(values);
        const __m256i bytes = round_block(values, peak ? 127 / peak : 0, to_nearest);
        const __m256i sums = _mm256_sad_epu8(bytes ^ _mm256_set1_epi8(-128), __m256i{});
        const auto sum =
            static_cast<float>(sums[0] + sums[1] + sums[2] + sums[3] - 128 * block_size);
        store(block->values, bytes);
        block->scale = _cvtsh_ss(_cvtss_sh(peak / 127, 0));
        block->correction = _mm_cvtss_si32(_mm_set_ss(-offset * sum));
    }
}

// Transposes 8 by 8 groups of four bytes.
inline void transpose(__m256i (&v)[8]) {
    __m256i pairs[8], quads[8];
    for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_epi32(v[i], v[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_epi32(v[i], v[i + 1]);
    }
    for (int i = 0; i < 8; i += 2) {
        const int first = i / 4 * 4 + i / 2 % 2;
        quads[i] = _mm256_unpacklo_epi64(pairs[first], pairs[first + 2]);
        quads[i + 1] = _mm256_unpackhi_epi64(pairs[first], pairs[first + 2]);
    }
    for (int i = 0; i < 4; ++i) {
        v[i] = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x20);
        v[i + 4] = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x31);
    }
}

template <class Tile>
void pack(const char* rows, int64_t num_rows, int64_t num_blocks, Tile* tiles) {
    for (int64_t b = 0; b < num_blocks; ++b) {
        for (int first = 0; first < tile_rows; first += 8) {
            __m256i groups[8];
            for (int i = 0; i < 8; ++i) {
                const int64_t row = smaller(first + i, num_rows - 1);
                const char* block = rows + (row * num_blocks + b) * sizeof(Q8Block);
                tiles[b].scales[first + i] = load<uint16_t>(block);
                groups[i] = load<__m256i>(block + sizeof(uint16_t)) ^ _mm256_set1_epi8(-128);
            }
            transpose(groups);
            constexpr int stored = sizeof(Tile::weights) / sizeof(Tile::weights[0]);
            for (int g = 0; g < stored; ++g) {
                if constexpr (stored == 4) {
                    const __m256i high = _mm256_set1_epi8(-16);
                    groups[g] = _mm256_srli_epi16(groups[g] & high, 4) | (groups[g + 4] & high);
                }
                store(tiles[b].weights[g][first], groups[g]);
            }
        }
    }
}

}  // namespace
}  // namespace unity
