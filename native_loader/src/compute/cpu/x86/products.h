// Tiles of weights times rounded inputs. The integer sums are exact and the float operations come
// in one order, so every variant and every batch size gives the same bits.
#pragma once

#include "compute/cpu/x86/tiles.h"

namespace unity {
namespace {

// Integer sums for two vectors of rows by this many columns stay in registers. With AVX2 the float
// totals do not, but unpacking the weights less often gains more than that costs.
constexpr int max_columns = lanes == 16 ? 6 : 5;
template <int columns>
constexpr int rows_per_pass = 2 * lanes;

inline Ints widened(Ints halves) {
    return UNITY_INTRINSIC(madd_epi16)(halves, UNITY_INTRINSIC(set1_epi16)(1));
}

inline Ints add_narrow_products(Ints halves, Ints unsigned_bytes, Ints signed_bytes) {
    halves = UNITY_INTRINSIC(add_epi16)(
        halves, UNITY_INTRINSIC(maddubs_epi16)(unsigned_bytes, signed_bytes));
    asm("" : "+v"(halves));  // Or GCC puts the additions off, and runs out of registers.
    return halves;
}

// Adds to each lane the product of four unsigned and four signed bytes. Without VNNI, the sum of
// two such products must fit 16 bits.
inline Ints add_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
    // GCC copies the accumulator around the intrinsics, and runs out of registers.
#if defined(__AVX512VNNI__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sums;
#elif defined(__AVXVNNI__)
    // Without the prefix, this would be AVX-512's instruction of the same name.
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(unsigned_bytes), "x"(signed_bytes));
    return sums;
#else
    const Ints pairs = UNITY_INTRINSIC(maddubs_epi16)(unsigned_bytes, signed_bytes);
    sums = UNITY_INTRINSIC(add_epi32)(sums, widened(pairs));
    asm("" : "+v"(sums));
    return sums;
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

// The first of two signed operands is stored with this added to each of its bytes.
constexpr int byte_offset = has_vnni ? 128 : 0;

inline Ints add_offset_products(Ints sums, Ints offset_bytes, Ints signed_bytes) {
    return has_vnni ? add_products(sums, offset_bytes, signed_bytes)
                    : add_signed_products(sums, offset_bytes, signed_bytes);
}

template <class T>
constexpr bool is_signed = !has_vnni && (T::bits == 8 || T::format.has_table());

// Eight sums of two products with 4-bit levels fit 16 bits, and can be widened together.
template <class T>
constexpr bool has_narrow_sums = !has_vnni && !is_signed<T> && T::bits <= 4;

// `tile` points at the first of a vector of rows.
template <class T>
[[gnu::always_inline]] inline Ints load_quad(const uint8_t* tile, int quad) {
    const auto bytes = [](int value) { return UNITY_INTRINSIC(set1_epi8)(value); };
    const auto moved = [&](int part, int places) {
        const auto both = load<Ints>(tile + part * slot_bytes);
        return places > 0   ? UNITY_INTRINSIC(slli_epi16)(both, places)
               : places < 0 ? UNITY_INTRINSIC(srli_epi16)(both, -places)
                            : both;
    };
    constexpr int low = T::low_bits, high = T::high_bits;
    Ints levels = moved(quad % low, -(quad / low * low));
    if constexpr (low < 8) levels &= bytes((1 << low) - 1);
    if constexpr (high > 0) {
        const Ints upper = moved(low + quad * high / 8, low - quad * high % 8);
        levels |= upper & bytes((1 << T::bits) - (1 << low));
    }
    if constexpr (T::format.has_table()) {
        levels = UNITY_INTRINSIC(shuffle_epi8)(repeat_16_bytes(T::format.table.entries), levels);
    }
    return is_signed<T> ? levels ^ bytes(-128) : levels;
}

// Adds one group of a tile, for `2 * lanes` rows from `row`, to `totals`.
template <class T, int columns>
[[gnu::always_inline]] inline void add_group(const uint8_t* header, const uint8_t* tile, int row,
                                             int group, const InputBlock* inputs, int64_t stride,
                                             Floats (&totals)[2 * columns]) {
    constexpr bool is_corrected = !T::format.has_minimum() && !is_signed<T>;
    const auto correction = [&](int column) {
        return UNITY_INTRINSIC(set1_epi32)(
            is_corrected ? inputs[column * stride].groups[group].correction : 0);
    };
    const auto term = [&](int kind, int half) {  // The scales, or the minimums.
        const int first = row + half * lanes;
        const Floats shared = load_halves(header + 2 * (kind * tile_rows + first));
        if (!T::format.has_factors()) return shared;
        const int place = (kind * T::num_groups + group) * tile_rows + first;
        return shared * load_signed_bytes(tile + T::factors_offset + place);
    };
    // GCC would keep the header in registers, and put this off until the sums have filled the rest.
    if constexpr (columns == max_columns) asm volatile("" : "+r"(header));
    if constexpr (T::format.has_minimum()) {
        const Floats minimums[2] = {minimums_in_steps<T>(term(1, 0), term(0, 0)),
                                    minimums_in_steps<T>(term(1, 1), term(0, 1))};
#pragma GCC unroll 12
        for (int i = 0; i < 2 * columns; ++i) {
            const Floats sum = splat(inputs[i / 2 * stride].groups[group].sum);
            totals[i] = multiply_add(minimums[i % 2], sum, totals[i]);
            asm volatile("" : "+v"(totals[i]));
        }
    }
    Ints sums[2 * columns];
#pragma GCC unroll 12
    for (int i = 0; i < 2 * columns; ++i) sums[i] = has_narrow_sums<T> ? Ints{} : correction(i / 2);
#pragma GCC unroll 8
    for (int n = 0; n < 8 / T::num_groups; ++n) {
        const int quad = T::num_groups == 2 ? 4 * group + n : n / 2 + n % 2 * 4;
        const Ints weights[2] = {load_quad<T>(tile + 4 * row, quad),
                                 load_quad<T>(tile + 4 * (row + lanes), quad)};
#pragma GCC unroll 12
        for (int i = 0; i < 2 * columns; ++i) {
            const Ints w = weights[i % 2], x = UNITY_INTRINSIC(set1_epi32)(load<int32_t>(
                                               inputs[i / 2 * stride].values + 4 * quad));
            sums[i] = has_narrow_sums<T> ? add_narrow_products(sums[i], w, x)
                      : is_signed<T>     ? add_signed_products(sums[i], w, x)
                                         : add_products(sums[i], w, x);
        }
    }
    const Floats scales[2] = {term(0, 0), term(0, 1)};
#pragma GCC unroll 12
    for (int i = 0; i < 2 * columns; ++i) {
        Ints sum = sums[i];
        if (has_narrow_sums<T>) sum = UNITY_INTRINSIC(add_epi32)(widened(sum), correction(i / 2));
        const Floats scale = scales[i % 2] * inputs[i / 2 * stride].scale;
        totals[i] = multiply_add(to_floats(sum), scale, totals[i]);
    }
}

template <class T, int columns>
[[gnu::always_inline]] inline void write_totals(const Product& p, int row, int64_t column,
                                                const Floats* totals) {
    // These are copies, as each store might otherwise have changed them.
    const int64_t num_rows = p.num_rows - row, output_stride = p.output_stride;
    float* output = p.output + column * output_stride + row;
    const auto write = [&](int64_t count) __attribute__((always_inline)) {
        Floats bias[2] = {splat(-0.f), splat(-0.f)};  // Adding this changes no bit.
        for (int half = 0; p.bias && half < 2; ++half) {
            bias[half] = load_up_to(p.bias + row + half * lanes, count - half * lanes);
        }
#pragma GCC unroll 12
        for (int i = 0; i < 2 * columns; ++i) {
            store_up_to(output + i / 2 * output_stride + i % 2 * lanes, count - i % 2 * lanes,
                        totals[i] * (T::step * T::format.unit) + bias[i % 2]);
        }
    };
    __builtin_expect(num_rows >= 2 * lanes, true) ? write(2 * lanes) : write(num_rows);
}

// `2 * lanes` rows from `row`, by `columns` columns from `column`.
template <class T, int columns>
void multiply_columns(const Product& p, int row, int64_t column, Lookahead& lookahead) {
    const int64_t stride = p.row_size / block_size;
    const auto* tile = static_cast<const uint8_t*>(p.weights);
    const InputBlock* inputs = static_cast<const InputBlock*>(p.inputs) + column * stride;
    const uint8_t* ahead = lookahead.next;
    const int bytes_per_tile = lookahead.bytes_per_tile;
    Floats totals[2 * columns] = {};
    for (const InputBlock* end = inputs + stride; inputs != end;) {
        const uint8_t* header = tile;
        tile += T::header_bytes;
#pragma GCC unroll 1
        for (int i = 0; i < T::format.size / block_size; ++i, tile += T::tile_bytes, ++inputs) {
#pragma GCC unroll 1
            for (int line = 0; line < bytes_per_tile; line += 64)
                __builtin_prefetch(ahead + line, 0, 3);
            ahead += bytes_per_tile;
#pragma GCC unroll 2
            for (int group = 0; group < T::num_groups; ++group) {
                add_group<T, columns>(header, tile, row, group, inputs, stride, totals);
            }
        }
    }
    lookahead.next = ahead;
    write_totals<T, columns>(p, row, column, totals);
}

}  // namespace
}  // namespace unity
