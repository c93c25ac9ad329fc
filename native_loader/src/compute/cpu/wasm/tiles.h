// Tiles for WebAssembly. A quad is four consecutive levels of a row, which fill one 32-bit lane.
//
// Four slots hold a run of 16 columns for four rows, along the diagonals: lane i of slot s has quad
// i of row (i + s + 1) % 4. All four thus meet one vector of inputs, if the sums turn by a lane
// between them. To broadcast each quad of the inputs, as on x86, would take four times the loads.
#pragma once

#include "compute/cpu/tiling.h"
#include "compute/cpu/wasm/vector.h"

namespace unity {
namespace {

constexpr int rows_packed_together = 4;
constexpr int run_size = 16;

// Returns `count` bits of each byte, moved from the place `from` to the place `to`. The shifts are
// of wider lanes, because x86 has none for bytes.
[[gnu::always_inline]] inline Ints moved_bits(Ints bytes, int from, int count, int to) {
    const Ints moved = to > from   ? wasm_i16x8_shl(bytes, to - from)
                       : to < from ? wasm_u16x8_shr(bytes, from - to)
                                   : bytes;
    return moved & wasm_u8x16_splat(((1 << count) - 1) << to);
}

// `tile` points at the first of four rows, in these two functions.
template <class T>
inline void store_slots(const Ints (&slots)[8], uint8_t* tile) {
    constexpr int from = T::dropped_bits, low = T::low_bits, high = T::high_bits;
    Ints parts[T::bits] = {};
#pragma GCC unroll 8
    for (int s = 0; s < 8; ++s) {
        parts[s % low] |= moved_bits(slots[s], from, low, s / low * low);
        if constexpr (high > 0)
            parts[low + s * high / 8] |= moved_bits(slots[s], from + low, high, s * high % 8);
    }
    for (int i = 0; i < T::bits; ++i) store(tile + i * slot_bytes, parts[i]);
}

template <class T>
[[gnu::always_inline]] inline Ints load_levels(const uint8_t* tile, int slot) {
    constexpr int low = T::low_bits, high = T::high_bits;
    const auto part = [&](int index) { return load<Ints>(tile + index * slot_bytes); };
    const Ints levels = moved_bits(part(slot % low), slot / low * low, low, 0);
    if constexpr (high == 0) return levels;
    return levels | moved_bits(part(low + slot * high / 8), slot * high % 8, high, low);
}

inline Ints diagonal(const uint8_t (&levels)[4][block_size], int slot) {
    const auto row = [&](int i) {
        return load<Ints>(levels[(i + slot + 1) % 4] + slot / 4 * run_size);
    };
    return wasm_i32x4_shuffle(wasm_i32x4_shuffle(row(0), row(1), 0, 5, 2, 7),
                              wasm_i32x4_shuffle(row(2), row(3), 0, 5, 2, 7), 0, 1, 6, 7);
}

// Four rows' blocks, into the rows from `row` of a tiled block.
template <class T>
inline void pack_rows(const uint8_t* const (&blocks)[4], int row, uint8_t* header) {
    for (int i = 0; i < 4; ++i) pack_scales<T>(blocks[i], row + i, header);
    uint8_t* tile = header + T::header_bytes;
#pragma GCC unroll 1
    for (int first = 0; first < T::format.size; first += block_size, tile += T::tile_bytes) {
        uint8_t levels[4][block_size];
#pragma GCC unroll 1
        for (int i = 0; i < 4; ++i) {
            read_levels(T::format, blocks[i], first, levels[i]);
            pack_factors<T>(blocks[i], first, row + i, tile);
        }
        Ints slots[8];
#pragma GCC unroll 8
        for (int s = 0; s < 8; ++s) slots[s] = diagonal(levels, s);
        store_slots<T>(slots, tile + 4 * row);
    }
}

}  // namespace
}  // namespace unity
