// Quantized weights, interleaved by 32 rows.
//
// A tiled block starts with its f16 scales, and its minimums if the type has them. Then comes one
// tile for every 32 columns. A tile divides its levels among eight slots, in the order in which the
// CPU multiplies them. It stores the low 8, 4 or 2 bits of the slots first, with several slots to a
// byte, then any higher bits, and last the groups' integer factors.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/scalar.h"
#include "file/block_formats.h"

namespace unity {
namespace {

constexpr int slot_bytes = 4 * tile_rows;

// The layout of one format's tiles. A tiling that has fewer bits than its format is called rough,
// and keeps the high bits.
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

    // A block has scales, and may have minimums too. The same goes for its factors.
    static constexpr int num_kinds = f.has_minimum() ? 2 : 1;
    static constexpr int header_bytes = num_kinds * 2 * tile_rows;
    static constexpr int factors_offset = bits * slot_bytes;
    static constexpr int tile_bytes =
        factors_offset + (f.has_factors() ? num_kinds * num_groups * tile_rows : 0);
    static constexpr int block_bytes = header_bytes + f.size / block_size * tile_bytes;
};

// A CPU's own files may give a tiling a `TileKernel::for_many`.
template <class T>
constexpr const TileKernel* kernel_for_many = nullptr;

// The weights to prefetch while a strip is multiplied. Each pass over the strip prefetches its
// share, so that memory is busy all the time and never holds up the arithmetic.
struct Lookahead {
    const uint8_t* next;
    int bytes_per_tile;
};

// Calls `pass(first, count)` for each run of columns. The runs are of nearly equal width, as a
// narrow one cannot keep the multipliers busy.
template <class Pass>
[[gnu::always_inline]] inline void in_even_passes(int64_t num_columns, int64_t num_passes,
                                                  Pass pass) {
    for (int64_t first = 0; num_passes > 0; --num_passes) {
        const int64_t count = (num_columns - first + num_passes - 1) / num_passes;
        pass(first, count);
        first += count;
    }
}

// Returns a group's minimums, adjusted for the bits that a rough tiling drops.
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

// Copies into a tile the factors of the 32 levels of a block that start at `first`.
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
