// Tiles of weights times rounded inputs. The integer sums are exact, and the float operations are
// those of `x86/products.h`. So the bits are the same wherever `multiply_add` is fused.
//
// Relaxed SIMD multiplies signed bytes by bytes of 0 to 127. Beyond that range, x86 and ARM would
// disagree. Plain SIMD multiplies only 16 bits.
#pragma once

#include "compute/cpu/wasm/tiles.h"

namespace unity {
namespace {

// WebAssembly cannot prefetch, so a pass reads the whole strip in order, as the CPU foresees.
constexpr int max_columns = 16;
template <int columns>
constexpr int rows_per_pass = tile_rows;

inline Ints even_bytes(Ints v) {
    return wasm_i16x8_shr(wasm_i16x8_shl(v, 8), 8);
}

inline Ints odd_bytes(Ints v) {
    return wasm_i16x8_shr(v, 8);
}

// Adds to each lane the product of four bytes of 0 to 127 and four signed bytes.
inline Ints add_products(Ints sums, Ints small_bytes, Ints signed_bytes) {
#ifdef __wasm_relaxed_simd__
    return wasm_i32x4_relaxed_dot_i8x16_i7x16_add(signed_bytes, small_bytes, sums);
#else
    return sums + wasm_i32x4_dot_i16x8(even_bytes(small_bytes), even_bytes(signed_bytes)) +
           wasm_i32x4_dot_i16x8(odd_bytes(small_bytes), odd_bytes(signed_bytes));
#endif
}

// The first of two operands of -127 to 127 is stored with this added to each of its bytes. Both of
// its halves then have seven bits.
constexpr int byte_offset = is_relaxed ? 127 : 0;

inline Ints add_offset_products(Ints sums, Ints offset_bytes, Ints signed_bytes) {
    if (!is_relaxed) return add_products(sums, offset_bytes, signed_bytes);
    const Ints half = wasm_u8x16_avgr(offset_bytes, Ints{});
    sums = add_products(sums, half, signed_bytes);
    return add_products(sums, wasm_i8x16_sub(offset_bytes, half), signed_bytes);
}

// Whether a table's entries have seven bits, once its zero is moved from 128 to 64.
constexpr bool is_small(const LevelTable& table) {
    for (const int entry : table.entries) {
        if (entry != 0 && (entry < 64 || entry >= 192)) return false;
    }
    return true;
}

// Weights that need all eight bits are multiplied as signed values, and need no correction.
template <class T>
constexpr bool is_signed = T::bits == 8 || !is_small(T::format.table);

template <class T>
[[gnu::always_inline]] inline Ints load_slot(const uint8_t* tile, int slot) {
    const Ints levels = load_levels<T>(tile, slot),
               zero = wasm_u8x16_splat(is_signed<T> ? 128 : 64);
    if constexpr (!T::format.has_table()) return is_signed<T> ? levels ^ zero : levels;
    return wasm_i8x16_swizzle(wasm_i8x16_sub(load<Ints>(T::format.table.entries), zero), levels);
}

// One column's block of inputs. Where one instruction cannot multiply a run, it has two parts.
template <class T>
struct Operand {
    static constexpr int num_parts = is_relaxed && !is_signed<T> ? 1 : 2;

    void set(const InputBlock& block) {
        for (int run = 0; run < 2; ++run) {
            const Ints levels = load<Ints>(block.values + run * run_size);
            if constexpr (!is_relaxed) {
                runs[run][0] = even_bytes(levels);
                runs[run][1] = odd_bytes(levels);
            } else if constexpr (is_signed<T>) {
                runs[run][0] = moved_bits(levels, 0, 7, 0);
                runs[run][1] = moved_bits(levels, 7, 1, 0);
            } else {
                runs[run][0] = levels;
            }
        }
        scale = splat(block.scale);
        for (int g = 0; g < T::num_groups; ++g) {
            const int32_t term = load<int32_t>(&block.groups[g]);
            terms[g] = splat_quad(T::format.has_table() ? term / 2 : term);
        }
    }

    Ints runs[2][num_parts];
    Floats scale;
    Ints terms[T::num_groups];  // The bits of each group's sum, or its correction.
};

inline Ints turned(Ints sums) {
    return wasm_i32x4_shuffle(sums, sums, 1, 2, 3, 0);
}

// Returns the products of four rows' slots with one group of an input.
template <class T, int num_runs>
[[gnu::always_inline]] inline Ints dot_group(const Ints (&slots)[num_runs][4],
                                             const Operand<T>& input, int group) {
    constexpr bool is_corrected = !T::format.has_minimum() && !is_signed<T>;
    Ints sums = is_corrected ? input.terms[group] : Ints{}, sign_sums = {};
#pragma GCC unroll 4
    for (int s = 0; s < 4; ++s) {
        if (s > 0) {
            sums = turned(sums);
            sign_sums = turned(sign_sums);
        }
#pragma GCC unroll 2
        for (int run = 0; run < num_runs; ++run) {
            const Ints weights = slots[run][s], *parts = input.runs[group + run];
            if constexpr (!is_relaxed) {
                sums += wasm_i32x4_dot_i16x8(even_bytes(weights), parts[0]) +
                        wasm_i32x4_dot_i16x8(odd_bytes(weights), parts[1]);
            } else if constexpr (is_signed<T>) {
                sums = add_products(sums, parts[0], weights);
                sign_sums = add_products(sign_sums, parts[1], weights);
            } else {
                sums = add_products(sums, weights, parts[0]);
            }
        }
    }
    // A byte's top bit stands for -128.
    return is_relaxed && is_signed<T> ? sums - wasm_i32x4_shl(sign_sums, 7) : sums;
}

constexpr int vectors_per_tile = tile_rows / lanes;

// Unrolled, because browsers build a constant anew at each turn of a loop.
[[gnu::noinline]] void decode_halves(const uint8_t* halves, Floats* decoded) {
#pragma GCC unroll 8
    for (int v = 0; v < vectors_per_tile; ++v) decoded[v] = load_halves(halves + 2 * lanes * v);
}

// Adds one group of a tile, for four rows, to each column's `totals`. `header` has the block's
// scales and minimums for all the rows.
template <class T>
[[gnu::always_inline]] inline void add_group(const Floats* header, const uint8_t* tile, int vector,
                                             int group, const Operand<T>* inputs, int num_columns,
                                             Floats* totals) {
    constexpr int num_runs = T::format.group / run_size;
    const auto term = [&](int kind) {  // The scales, or the minimums.
        const Floats shared = header[kind * vectors_per_tile + vector];
        if (!T::format.has_factors()) return shared;
        const int place = (kind * T::num_groups + group) * tile_rows + vector * lanes;
        return shared * load_signed_bytes(tile + T::factors_offset + place);
    };
    const Floats scales = term(0);
    const Floats minimums =
        T::format.has_minimum() ? minimums_in_steps<T>(term(1), scales) : Floats{};
    Ints slots[num_runs][4];
#pragma GCC unroll 8
    for (int s = 0; s < 4 * num_runs; ++s) {
        slots[s / 4][s % 4] = load_slot<T>(tile + vector * sizeof(Ints), 4 * group + s);
    }
    const Operand<T>* end = inputs + num_columns;
#pragma GCC unroll 1
    do {
        Floats total = *totals;
        if constexpr (T::format.has_minimum()) {
            total = multiply_add(minimums, from_bits(inputs->terms[group]), total);
        }
        const Ints sums = dot_group<T>(slots, *inputs, group);
        *totals = multiply_add(to_floats(sums), scales * inputs->scale, total);
        totals += vectors_per_tile;
    } while (++inputs != end);
}

// The number of columns is not a constant, so that each type adds only one loop to the download.
template <class T>
[[gnu::noinline]] void multiply_strip(const Product& p, int64_t column, int num_columns) {
    const int stride = p.row_size / block_size;
    const auto* tile = static_cast<const uint8_t*>(p.weights);
    const InputBlock* blocks = static_cast<const InputBlock*>(p.inputs) + column * stride;
    Floats totals[max_columns][vectors_per_tile];
    std::memset(totals, 0, num_columns * sizeof(*totals));
    for (const InputBlock* end = blocks + stride; blocks != end;) {
        Floats header[T::num_kinds * vectors_per_tile];
        for (int kind = 0; kind < T::num_kinds; ++kind) {
            decode_halves(tile + 2 * kind * tile_rows, header + kind * vectors_per_tile);
        }
        tile += T::header_bytes;
#pragma GCC unroll 1
        for (int i = 0; i < T::format.size / block_size; ++i, tile += T::tile_bytes, ++blocks) {
            Operand<T> inputs[max_columns];
#pragma GCC unroll 1
            for (int c = 0; c < num_columns; ++c) inputs[c].set(blocks[c * stride]);
#pragma GCC unroll 1
            for (int v = 0; v < vectors_per_tile; ++v) {
#pragma GCC unroll 2
                for (int group = 0; group < T::num_groups; ++group) {
                    add_group<T>(header, tile, v, group, inputs, num_columns, totals[0] + v);
                }
            }
        }
    }
#pragma GCC unroll 1
    for (int row = 0; row < p.num_rows; row += lanes) {
        const int64_t count = p.num_rows - row;
        for (int c = 0; c < num_columns; ++c) {
            Floats total = totals[c][row / lanes] * (T::step * T::format.unit);
            if (p.bias) total += load_up_to(p.bias + row, count);
            store_up_to(p.output + (column + c) * p.output_stride + row, count, total);
        }
    }
}

template <class T, int columns>
inline void multiply_columns(const Product& p, int, int64_t column, Lookahead&) {
    multiply_strip<T>(p, column, columns);
}

}  // namespace
}  // namespace unity
