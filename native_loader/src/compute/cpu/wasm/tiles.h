// Tiles for WebAssembly, which are those of x86. Slot q holds quad q of each row: four consecutive
// levels, which fill one 32-bit lane.
#pragma once

#include "compute/cpu/tiling.h"
#include "compute/cpu/wasm/vector.h"

namespace unity {
namespace {

constexpr int rows_packed_together = 4;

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
inline void store_quads(const Ints (&quads)[8], uint8_t* tile) {
    constexpr int from = T::dropped_bits, low = T::low_bits, high = T::high_bits;
    Ints parts[T::bits] = {};
#pragma GCC unroll 8
    for (int q = 0; q < 8; ++q) {
        parts[q % low] |= moved_bits(quads[q], from, low, q / low * low);
        if constexpr (high > 0)
            parts[low + q * high / 8] |= moved_bits(quads[q], from + low, high, q * high % 8);
    }
    for (int i = 0; i < T::bits; ++i) store(tile + i * slot_bytes, parts[i]);
}

template <class T>
[[gnu::always_inline]] inline Ints load_levels(const uint8_t* tile, int quad) {
    constexpr int low = T::low_bits, high = T::high_bits;
    const auto part = [&](int index) { return load<Ints>(tile + index * slot_bytes); };
    const Ints levels = moved_bits(part(quad % low), quad / low * low, low, 0);
    if constexpr (high == 0) return levels;
    return levels | moved_bits(part(low + quad * high / 8), quad * high % 8, high, low);
}

// Gives `quads` the four quads of 16 levels from `first`. Each has a lane for each row.
inline void transpose(const uint8_t (&levels)[4][block_size], int first, Ints* quads) {
    const auto row = [&](int i) { return load<Ints>(levels[i] + first); };
    const Ints pairs[2][2] = {{wasm_i32x4_shuffle(row(0), row(1), 0, 4, 1, 5),
                               wasm_i32x4_shuffle(row(2), row(3), 0, 4, 1, 5)},
                              {wasm_i32x4_shuffle(row(0), row(1), 2, 6, 3, 7),
                               wasm_i32x4_shuffle(row(2), row(3), 2, 6, 3, 7)}};
    for (const auto& [upper, lower] : pairs) {
        *quads++ = wasm_i64x2_shuffle(upper, lower, 0, 2);
        *quads++ = wasm_i64x2_shuffle(upper, lower, 1, 3);
    }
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
        Ints quads[8];
        transpose(levels, 0, quads);
        transpose(levels, 16, quads + 4);
        store_quads<T>(quads, tile + 4 * row);
    }
}

}  // namespace
}  // namespace unity
