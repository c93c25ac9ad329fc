// Quantized weights, interleaved by 32 rows.
//
// Four consecutive levels of a row fill one 32-bit lane, so that a multiply-add with four broadcast
// inputs advances a whole vector of rows. Each block of a type becomes its f16 scales, its minimums
// if it has them, and one tile for every 32 columns. A tile has the eight quads of each row: as
// bytes, or as nibbles (quads q and q + 4 share a byte) and then any higher bits. The groups'
// integer factors end it.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/x86/vector.h"
#include "file/block_formats.h"

namespace unity {
namespace {

constexpr int quad_bytes = 4 * tile_rows;

template <const BlockFormat& f, bool is_rough>
struct Tiling {
    static constexpr const BlockFormat& format = f;
    static constexpr int dropped_bits = is_rough ? f.bits() - 4 : 0;
    static constexpr int bits = is_rough || f.bits() < 4 ? 4 : f.bits();
    static constexpr int num_groups = block_size / f.group;
    // A rough level stands for the middle of the levels that share it.
    static constexpr float step = 1 << dropped_bits;
    static constexpr float zero = (f.zero - (step - 1) / 2) / step;

    static constexpr int num_kinds = f.has_minimum() ? 2 : 1;  // Of scales and of factors.
    static constexpr int header_bytes = num_kinds * 2 * tile_rows;
    static constexpr int factors_offset = bits * quad_bytes;
    static constexpr int tile_bytes =
        factors_offset + (f.has_factors() ? num_kinds * num_groups * tile_rows : 0);
    static constexpr int block_bytes = header_bytes + f.size / block_size * tile_bytes;
};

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
        for (int q = 0; q < 8; ++q) store(target + q * quad_bytes, quads[q]);
    } else {
        constexpr int from = T::dropped_bits, extra = T::bits - 4;
        for (int q = 0; q < 4; ++q) {
            store(target + q * quad_bytes, moved(q, from, 4, 0) | moved(q + 4, from, 4, 4));
        }
        __m256i high[2] = {};
        for (int q = 0; extra && q < 8; ++q)
            high[q * extra / 8] |= moved(q, 4, extra, q * extra % 8);
        for (int i = 0; i < extra; ++i) store(target + (4 + i) * quad_bytes, high[i]);
    }
}

// Eight rows' blocks, into the rows from `row` of a tiled block.
template <class T>
inline void pack_blocks(const uint8_t* const (&blocks)[8], int row, uint8_t* target) {
    constexpr const BlockFormat& f = T::format;
    for (int i = 0; i < 8; ++i) {
        store(target + 2 * (row + i), load<uint16_t>(blocks[i] + f.scale_offset));
        if constexpr (f.has_minimum()) {
            store(target + 2 * (tile_rows + row + i), load<uint16_t>(blocks[i] + f.minimum_offset));
        }
    }
    target += T::header_bytes;
    for (int first = 0; first < f.size; first += block_size, target += T::tile_bytes) {
        __m256i quads[8];
        for (int i = 0; i < 8; ++i) {
            read_levels(f, blocks[i], first, reinterpret_cast<uint8_t*>(&quads[i]));
            for (int g = 0; f.has_factors() && g < T::num_groups; ++g) {
                const Factors factors = group_factors(f, blocks[i], first / f.group + g);
                uint8_t* place = target + T::factors_offset + g * tile_rows + row + i;
                place[0] = factors.scale;
                if (f.has_minimum()) place[T::num_groups * tile_rows] = factors.minimum;
            }
        }
        transpose(quads);
        store_quads<T>(quads, target + 4 * row);
    }
}

template <class T>
void pack(const char* rows, int64_t num_rows, int64_t row_size, void* tiles) {
    const int64_t num_blocks = row_size / T::format.size;
    for (int64_t b = 0; b < num_blocks; ++b) {
        for (int row = 0; row < tile_rows; row += 8) {
            const uint8_t* blocks[8];
            for (int i = 0; i < 8; ++i) {
                const int64_t index = smaller(row + i, num_rows - 1) * num_blocks + b;
                blocks[i] = reinterpret_cast<const uint8_t*>(rows) + index * T::format.bytes;
            }
            pack_blocks<T>(blocks, row, static_cast<uint8_t*>(tiles) + b * T::block_bytes);
        }
    }
}

}  // namespace
}  // namespace unity
