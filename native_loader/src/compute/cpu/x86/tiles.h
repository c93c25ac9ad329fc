// Tiles for x86. Slot q holds quad q of each row: four consecutive levels, which fill one 32-bit
// lane. A multiply-add with four broadcast inputs then advances a whole vector of rows.
#pragma once

#include "compute/cpu/tiling.h"
#include "compute/cpu/x86/vector.h"

namespace unity {
namespace {

constexpr int rows_packed_together = 8;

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

// Stores the eight quads of eight rows.
template <class T>
inline void store_quads(const __m256i (&quads)[8], uint8_t* target) {
    const auto moved = [&](int quad, int from, int count, int to) {
        const __m256i mask = _mm256_set1_epi8((1 << count) - 1);
        return _mm256_slli_epi16(_mm256_srli_epi16(quads[quad], from) & mask, to);
    };
    if constexpr (T::bits == 8) {
        for (int q = 0; q < 8; ++q) store(target + q * slot_bytes, quads[q]);
    } else {
        constexpr int from = T::dropped_bits, low = T::low_bits, high = T::high_bits;
        __m256i parts[T::bits] = {};
#pragma GCC unroll 8
        for (int q = 0; q < 8; ++q) {
            parts[q % low] |= moved(q, from, low, q / low * low);
            if constexpr (high > 0)
                parts[low + q * high / 8] |= moved(q, from + low, high, q * high % 8);
        }
        for (int i = 0; i < T::bits; ++i) store(target + i * slot_bytes, parts[i]);
    }
}

// Eight rows' blocks, into the rows from `row` of a tiled block.
template <class T>
inline void pack_rows(const uint8_t* const (&blocks)[8], int row, uint8_t* header) {
    for (int i = 0; i < 8; ++i) pack_scales<T>(blocks[i], row + i, header);
    uint8_t* tile = header + T::header_bytes;
    for (int first = 0; first < T::format.size; first += block_size, tile += T::tile_bytes) {
        __m256i quads[8];
        for (int i = 0; i < 8; ++i) {
            read_levels(T::format, blocks[i], first, reinterpret_cast<uint8_t*>(&quads[i]));
            pack_factors<T>(blocks[i], first, row + i, tile);
        }
        transpose(quads);
        store_quads<T>(quads, tile + 4 * row);
    }
}

}  // namespace
}  // namespace unity
