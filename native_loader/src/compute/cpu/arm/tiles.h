// Tiles for NEON. One vector of a slot holds a run of eight levels from each of two rows, which is
// the matrix that i8mm multiplies. Of four rows, slot 2r has run r of the first two, and slot
// 2r + 1 has that run of the others.
#pragma once

#include "compute/cpu/arm/vector.h"
#include "compute/cpu/tiling.h"

namespace unity {
namespace {

constexpr int rows_packed_together = 4;
constexpr int run_size = 8;

// Whether the weights in a slot are their values. Other levels have the type's zero added.
template <class T>
constexpr bool is_signed = T::bits == 8 || T::format.has_table();

// `tile` points at the first of four rows, in these two functions.
template <class T>
inline void store_slots(const uint8x16_t (&slots)[8], uint8_t* tile) {
    if constexpr (T::bits == 8) {
        for (int s = 0; s < 8; ++s) store(tile + s * slot_bytes, slots[s] ^ 128);
    } else {
        constexpr int low = T::low_bits, high = T::high_bits;
        uint8x16_t parts[T::bits] = {};
        for (int s = 0; s < 8; ++s) {
            const uint8x16_t levels = slots[s] >> T::dropped_bits;
            parts[s % low] |= (levels & vdupq_n_u8((1 << low) - 1)) << s / low * low;
            if constexpr (high > 0) parts[low + s * high / 8] |= levels >> low << s * high % 8;
        }
        for (int i = 0; i < T::bits; ++i) store(tile + i * slot_bytes, parts[i]);
    }
}

template <class T>
[[gnu::always_inline]] inline int8x16_t load_slot(const uint8_t* tile, int slot) {
    const auto part = [&](int index) { return vld1q_u8(tile + index * slot_bytes); };
    if constexpr (T::bits == 8) return vreinterpretq_s8_u8(part(slot));
    constexpr int low = T::low_bits, high = T::high_bits;
    uint8x16_t levels = part(slot % low) >> slot / low * low & vdupq_n_u8((1 << low) - 1);
    if constexpr (high > 0) {
        const uint8x16_t upper = part(low + slot * high / 8) >> slot * high % 8;
        levels |= (upper & vdupq_n_u8((1 << high) - 1)) << low;
    }
    if constexpr (T::format.has_table()) {
        levels = vqtbl1q_u8(vld1q_u8(T::format.table.entries) ^ 128, levels);
    }
    return vreinterpretq_s8_u8(levels);
}

// Four rows' blocks, into the rows from `row` of a tiled block.
template <class T>
inline void pack_rows(const uint8_t* const (&blocks)[4], int row, uint8_t* header) {
    for (int i = 0; i < 4; ++i) pack_scales<T>(blocks[i], row + i, header);
    uint8_t* tile = header + T::header_bytes;
    for (int first = 0; first < T::format.size; first += block_size, tile += T::tile_bytes) {
        uint8_t levels[4][block_size];
        for (int i = 0; i < 4; ++i) {
            read_levels(T::format, blocks[i], first, levels[i]);
            pack_factors<T>(blocks[i], first, row + i, tile);
        }
        uint8x16_t slots[8];
        for (int s = 0; s < 8; ++s) {
            const int upper_row = s % 2 * 2, start = s / 2 * run_size;
            slots[s] = vcombine_u8(vld1_u8(levels[upper_row] + start),
                                   vld1_u8(levels[upper_row + 1] + start));
        }
        store_slots<T>(slots, tile + 4 * row);
    }
}

}  // namespace
}  // namespace unity
