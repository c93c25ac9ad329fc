// Tiles of weights times rounded inputs, with NEON's dot products and, if there is one, its matrix
// product (i8mm). The float operations are those of `x86/products.h`, and give the same bits.
#pragma once

#include "compute/cpu/arm/tiles.h"

namespace unity {
namespace {

constexpr int max_columns = 4;
// Eight vectors of totals leave room in the registers for the weights and inputs.
template <int columns>
constexpr int rows_per_pass = columns == 1   ? 32
                              : columns == 2 ? 16
                                             : 8;

// Adds to each lane the product of four bytes by four. These are x86's three names, where signs
// need more care.
inline Ints add_products(Ints sums, Ints a, Ints b) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
}

constexpr int byte_offset = 0;

inline Ints add_offset_products(Ints sums, Ints a, Ints b) {
    return add_products(sums, a, b);
}

// Four rows' slots, times `num_runs` runs of one input.
template <int num_runs>
[[gnu::always_inline]] inline Ints dot_column(const int8x16_t* slots, const int8_t* values) {
    Ints upper = {}, lower = {};  // Each has two lanes for each of two rows.
#pragma GCC unroll 4
    for (int run = 0; run < num_runs; ++run) {
        const int8x16_t twice =
            vreinterpretq_s8_s64(vdupq_n_s64(load<int64_t>(values + run * run_size)));
        upper = vdotq_s32(upper, slots[2 * run], twice);
        lower = vdotq_s32(lower, slots[2 * run + 1], twice);
    }
    return vpaddq_s32(upper, lower);
}

// The same for two inputs.
template <int num_runs>
[[gnu::always_inline]] inline void dot_two_columns(const int8x16_t* slots, const int8_t* first,
                                                   const int8_t* second, Ints* sums) {
#ifdef __ARM_FEATURE_MATMUL_INT8
    Ints upper = {}, lower = {};  // Each has two rows of the first column, and then of the second.
#pragma GCC unroll 4
    for (int run = 0; run < num_runs; ++run) {
        const int8x16_t both =
            vcombine_s8(vld1_s8(first + run * run_size), vld1_s8(second + run * run_size));
        upper = vmmlaq_s32(upper, both, slots[2 * run]);
        lower = vmmlaq_s32(lower, both, slots[2 * run + 1]);
    }
    sums[0] = vcombine_s32(vget_low_s32(upper), vget_low_s32(lower));
    sums[1] = vcombine_s32(vget_high_s32(upper), vget_high_s32(lower));
#else
    sums[0] = dot_column<num_runs>(slots, first);
    sums[1] = dot_column<num_runs>(slots, second);
#endif
}

// Adds one group of a tile, for four rows from `row`, to `totals`. A column's inputs are `stride`
// blocks after the last one's.
template <class T, int columns>
[[gnu::always_inline]] inline void add_group(const uint8_t* header, const uint8_t* tile, int row,
                                             int group, const InputBlock* inputs, int64_t stride,
                                             Floats (&totals)[columns]) {
    constexpr int num_runs = T::format.group / run_size;
    int8x16_t slots[2 * num_runs];
#pragma GCC unroll 8
    for (int s = 0; s < 2 * num_runs; ++s) {
        slots[s] = load_slot<T>(tile + 4 * row, 2 * num_runs * group + s);
    }
    const auto values = [&](int c) { return inputs[c * stride].values + group * T::format.group; };
    Ints sums[columns];
#pragma GCC unroll 2
    for (int c = 0; c + 1 < columns; c += 2) {
        dot_two_columns<num_runs>(slots, values(c), values(c + 1), sums + c);
    }
    if (columns % 2) sums[columns - 1] = dot_column<num_runs>(slots, values(columns - 1));

    constexpr int scales = 0, minimums = 1;
    const auto term = [&](int kind) {
        const Floats shared = load_halves(header + 2 * (kind * tile_rows + row));
        if (!T::format.has_factors()) return shared;
        const int place = (kind * T::num_groups + group) * tile_rows + row;
        return shared * load_signed_bytes(tile + T::factors_offset + place);
    };
#pragma GCC unroll 4
    for (int c = 0; c < columns; ++c) {
        const InputBlock& input = inputs[c * stride];
        if constexpr (T::format.has_minimum()) {
            const Floats lowest = minimums_in_steps<T>(term(minimums), term(scales));
            totals[c] = multiply_add(lowest, splat(input.groups[group].sum), totals[c]);
        } else if constexpr (!is_signed<T>) {
            sums[c] += input.groups[group].correction;
        }
        totals[c] = multiply_add(to_floats(sums[c]), term(scales) * input.scale, totals[c]);
    }
}

// One pass of rows from `row`, by `columns` columns from `column`.
template <class T, int columns>
void multiply_columns(const Product& p, int row, int64_t column, Lookahead&) {
    constexpr int num_vectors = rows_per_pass<columns> / lanes;
    constexpr int tiles_per_block = T::format.size / block_size;
    const int64_t stride = p.row_size / block_size;
    const InputBlock* inputs = static_cast<const InputBlock*>(p.inputs) + column * stride;
    Floats totals[num_vectors][columns] = {};
    for (int64_t i = 0; i < stride; ++i) {
        const auto* header =
            static_cast<const uint8_t*>(p.weights) + i / tiles_per_block * T::block_bytes;
        const uint8_t* tile = header + T::header_bytes + i % tiles_per_block * T::tile_bytes;
#pragma GCC unroll 2
        for (int group = 0; group < T::num_groups; ++group) {
#pragma GCC unroll 8
            for (int v = 0; v < num_vectors; ++v) {
                add_group<T>(header, tile, row + v * lanes, group, inputs + i, stride, totals[v]);
            }
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < num_vectors * columns; ++i) {
        const int v = i / columns, c = i % columns, first = row + v * lanes;
        const int64_t count = p.num_rows - first;
        Floats total = totals[v][c] * (T::step * T::format.unit);
        if (p.bias) total += load_up_to(p.bias + first, count);
        store_up_to(p.output + (column + c) * p.output_stride + first, count, total);
    }
}

}  // namespace
}  // namespace unity
