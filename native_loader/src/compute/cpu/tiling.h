// Quantized weights, interleaved by 32 rows.
//
// Each block of a type becomes its f16 scales, its minimums if it has them, and one tile for every
// 32 columns. A tile deals its levels into eight slots, in the order in which the CPU multiplies
// them. It holds the slots as bytes, or as nibbles (slots s and s + 4 share a byte) and then any
// higher bits. The groups' integer factors end it.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/scalar.h"
#include "file/block_formats.h"

namespace unity {
namespace {

constexpr int slot_bytes = 4 * tile_rows;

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
    static constexpr int factors_offset = bits * slot_bytes;
    static constexpr int tile_bytes =
        factors_offset + (f.has_factors() ? num_kinds * num_groups * tile_rows : 0);
    static constexpr int block_bytes = header_bytes + f.size / block_size * tile_bytes;
};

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
