// Quantized weights, interleaved by 32 rows.
//
// Each block of a type becomes its f16 scales, its minimums if it has them, and one tile for every
// 32 columns. A tile deals its levels into eight slots, in the order in which the CPU multiplies
// them. It holds the low 8, 4 or 2 bits of the slots, several slots to a byte, and then any higher
// bits. The groups' integer factors end it.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/scalar.h"
#include "file/block_formats.h"

namespace unity {
namespace {

constexpr int slot_bytes = 4 * tile_rows;

// A tiling of fewer bits than its format has is rough, and keeps the high ones.
template <const BlockFormat& f, int kept_bits>
struct Tiling {
    static constexpr const BlockFormat& format = f;
    static constexpr int bits = kept_bits;
    static constexpr int dropped_bits = f.bits() - bits;
    // Slot s has its low bits in part `s % low_bits` of a tile, and its high bits after those
    // parts.
    static constexpr int low_bits = bits == 8 ? 8 : bits >= 4 ? 4 : 2;
    static constexpr int high_bits = bits - low_bits;
    static constexpr int num_groups = block_size / f.group;
    // A rough level stands for the middle of the levels that share it. In steps, that is `middle`
    // above the lowest of them.
    static constexpr float step = 1 << dropped_bits;
    static constexpr float middle = (step - 1) / 2 / step;
    static constexpr float zero = f.has_minimum() ? 0 : f.zero / step - middle;

    static constexpr int num_kinds = f.has_minimum() ? 2 : 1;  // Of scales and of factors.
    static constexpr int header_bytes = num_kinds * 2 * tile_rows;
    static constexpr int factors_offset = bits * slot_bytes;
    static constexpr int tile_bytes =
        factors_offset + (f.has_factors() ? num_kinds * num_groups * tile_rows : 0);
    static constexpr int block_bytes = header_bytes + f.size / block_size * tile_bytes;
};

// The weights to ask memory for while a strip is multiplied. Each pass over the strip asks for its
// share, so that memory works all the time and never holds up the arithmetic.
struct Lookahead {
    const uint8_t* next;
    int bytes_per_tile;
};

// A group's minimums, in the steps of its levels.
template <class T, class Vector>
[[gnu::always_inline]] inline Vector minimums_in_steps(Vector minimums, Vector scales) {
    if constexpr (T::dropped_bits == 0) return minimums;
    return minimums * (1 / T::step) + scales * T::middle;
}

// Copies a block's scale and minimum into the header of a tiled block.
template <class T>
inline void pack_scales(const uint8_t* block, int row, uint8_t* header) {
    constexpr const BlockFormat& f = T::format;
    store(header + 2 * row, load<uint16_t>(block + f.scale_offset));
    if constexpr (f.has_minimum()) {
        store(header + 2 * (tile_rows + row), load<uint16_t>(block + f.minimum_offset));
    }
}

// Copies the factors of a block's 32 levels from `first` into a tile.
template <class T>
[[gnu::always_inline]] inline void pack_factors(const uint8_t* block, int first, int row,
                                                uint8_t* tile) {
    constexpr const BlockFormat& f = T::format;
    for (int g = 0; f.has_factors() && g < T::num_groups; ++g) {
        const Factors factors = group_factors(f, block, first / f.group + g);
        uint8_t* place = tile + T::factors_offset + g * tile_rows + row;
        place[0] = factors.scale;
        if (f.has_minimum()) place[T::num_groups * tile_rows] = factors.minimum;
    }
}

}  // namespace
}  // namespace unity
