// Tiles of weights times rounded inputs. The integer sums are exact and the float operations come
// in one order, so every variant and every batch size gives the same bits.
#pragma once

#include "kernels/kernels.h"
#include "kernels/x86/vector.h"

namespace unity {
namespace {

// Sums for two vectors of rows by this many columns stay in registers.
constexpr int max_columns = lanes == 16 ? 6 : 3;
constexpr int prefetch_bytes = 4096;

#ifdef __AVX512VNNI__
constexpr bool has_vnni = true;
#else
constexpr bool has_vnni = false;
#endif

// Adds to each lane the product of four unsigned and four signed bytes. Without VNNI, the sum of
// two such products must fit 16 bits.
inline Ints add_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
#ifdef __AVX512VNNI__
    // GCC copies the accumulator around the intrinsic, and runs out of registers.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sums;
#else
    const Ints pairs = UNITY_INTRINSIC(maddubs_epi16)(unsigned_bytes, signed_bytes);
    return UNITY_INTRINSIC(add_epi32)(
        sums, UNITY_INTRINSIC(madd_epi16)(pairs, UNITY_INTRINSIC(set1_epi16)(1)));
#endif
}

// Weights of up to 255 would overflow 16 bits, so without VNNI their signs move to the inputs.
inline Ints add_signed_products(Ints sums, Ints weights, Ints inputs) {
#ifdef __AVX512F__
    inputs = _mm512_mask_sub_epi8(inputs, _mm512_movepi8_mask(weights), Ints{}, inputs);
#else
    inputs = _mm256_sign_epi8(inputs, weights);
#endif
    return add_products(sums, UNITY_INTRINSIC(abs_epi8)(weights), inputs);
}

template <class Tile>
constexpr bool is_4_bit = sizeof(Tile) == sizeof(Tile4);

template <class Tile>
constexpr bool is_signed = !is_4_bit<Tile> && !has_vnni;

template <class Tile>
inline Ints load_group(const Tile& tile, int group, int row) {
    if constexpr (is_4_bit<Tile>) {
        const auto both = load<Ints>(tile.weights[group / 2][row]);
        return (group % 2 ? UNITY_INTRINSIC(srli_epi16)(both, 4) : both) &
               UNITY_INTRINSIC(set1_epi8)(15);
    } else {
        const auto weights = load<Ints>(tile.weights[group][row]);
        return is_signed<Tile> ? weights ^ UNITY_INTRINSIC(set1_epi8)(-128) : weights;
    }
}

// `2 * lanes` rows from `row`, by `columns` columns from `column`.
template <class Tile, int columns>
void multiply_columns(const TileProduct& p, int row, int64_t column) {
    const auto* tile = static_cast<const Tile*>(p.tiles);
    const InputBlock* inputs = p.inputs + column * p.num_blocks;
    const int64_t num_blocks = p.num_blocks;
    const bool is_first_pass = row == 0 && column == 0;
    Floats totals[columns][2] = {};
    for (int64_t b = 0; b < num_blocks; ++b, ++tile, ++inputs) {
        if (is_first_pass) {
#pragma GCC unroll 17
            for (size_t line = 0; line < sizeof(Tile); line += 64) {
                __builtin_prefetch(reinterpret_cast<const char*>(tile) + prefetch_bytes + line, 0,
                                   2);
            }
        }
        Ints sums[columns][2];
#pragma GCC unroll 6
        for (int c = 0; c < columns; ++c) {
            const int32_t start = is_signed<Tile> ? 0 : inputs[c * num_blocks].correction;
            sums[c][0] = sums[c][1] = UNITY_INTRINSIC(set1_epi32)(start);
        }
#pragma GCC unroll 8
        for (int g = 0; g < 8; ++g) {
            const Ints weights[2] = {load_group(*tile, g, row), load_group(*tile, g, row + lanes)};
            const int first = 4 * (is_4_bit<Tile> ? g / 2 + g % 2 * 4 : g);
#pragma GCC unroll 6
            for (int c = 0; c < columns; ++c) {
                const Ints x = UNITY_INTRINSIC(set1_epi32)(
                    load<int32_t>(inputs[c * num_blocks].values + first));
                const auto add = is_signed<Tile> ? add_signed_products : add_products;
                sums[c][0] = add(sums[c][0], weights[0], x);
                sums[c][1] = add(sums[c][1], weights[1], x);
            }
        }
        const Floats scales[2] = {load_halves(tile->scales + row),
                                  load_halves(tile->scales + row + lanes)};
#pragma GCC unroll 12
        for (int i = 0; i < 2 * columns; ++i) {
            const Floats scale = scales[i % 2] * inputs[i / 2 * num_blocks].scale;
            Floats& total = totals[i / 2][i % 2];
            total = multiply_add(UNITY_INTRINSIC(cvtepi32_ps)(sums[i / 2][i % 2]), scale, total);
        }
    }
#pragma GCC unroll 12
    for (int i = 0; i < 2 * columns; ++i) {
        const int first = row + i % 2 * lanes;
        float* output = p.output + (column + i / 2) * p.output_stride + first;
        const Floats total = totals[i / 2][i % 2] * (is_4_bit<Tile> ? 16.f : 1.f);
        if (first + lanes <= p.num_rows) {
            store(output, p.bias ? total + load<Floats>(p.bias + first) : total);
            continue;
        }
        for (int j = 0; first + j < p.num_rows; ++j)
            output[j] = total[j] + (p.bias ? p.bias[first + j] : 0);
    }
}

template <class Tile, int columns = max_columns>
inline void multiply_up_to(int64_t count, const TileProduct& p, int row, int64_t column) {
    if (count >= columns) return multiply_columns<Tile, columns>(p, row, column);
    if constexpr (columns > 1) multiply_up_to<Tile, columns - 1>(count, p, row, column);
}

template <class Tile>
void multiply(const TileProduct& p) {
    // Passes of nearly equal width, as a narrow one cannot keep the multipliers busy.
    int64_t passes = (p.num_columns + max_columns - 1) / max_columns;
    for (int64_t column = 0, count; passes > 0; column += count, --passes) {
        count = (p.num_columns - column + passes - 1) / passes;
        for (int row = 0; row < p.num_rows; row += 2 * lanes)
            multiply_up_to<Tile>(count, p, row, column);
    }
}

}  // namespace
}  // namespace unity
