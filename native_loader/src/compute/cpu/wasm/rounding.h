// Rounding to 8 and 16 bits, with the results of `x86/rounding.h`.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/wasm/vector.h"

namespace unity {
namespace {

inline Floats absolute(Floats v) {
    return from_bits(wasm_f32x4_abs(bits_of(v)));
}

// Returns the nearest f16 of each value, in the low bits of its lane. It undoes `from_halves`.
inline Ints to_halves(Floats v) {
    const Floats magnitude = lesser(splat(overflowing_half), absolute(v));
    const Floats power = from_bits(bits_of(magnitude) & exponent_bits);
    // A sum with this keeps only the bits that an f16 has.
    const Floats rounder = larger(splat(least_normal_half), power) * (1 << dropped_fraction_bits);
    const Floats rounded = magnitude + rounder - rounder;
    const Floats normal = larger(rounded, (rounded + least_normal_half) / 2);
    const Ints halves = wasm_i32x4_sub(bits_of(normal), splat_quad(extra_bias));
    const Ints not_a_number = splat_quad(0x7e00), sign = bits_of(v) >> 16 & 0x8000;
    return (v == v ? halves >> dropped_fraction_bits : not_a_number) | sign;
}

// As integers, magnitudes have the same order, and NaN is the largest. So a NaN is never lost.
inline float block_peak(const float* values) {
    const auto max = [](Floats a, Floats b) {
        return from_bits(wasm_i32x4_max(bits_of(a), bits_of(b)));
    };
    Floats peak = {};
    for (int i = 0; i < block_size; i += lanes)
        peak = max(peak, absolute(load<Floats>(values + i)));
    return reduce(peak, max);
}

// `to_ints` takes 4 values, already multiplied by `factor`.
template <class ToInts>
inline void round_block(const float* values, float factor, ToInts to_ints, int8_t* levels) {
    const auto four = [&](int i) { return to_ints(load<Floats>(values + i) * factor); };
    const auto eight = [&](int i) { return wasm_i16x8_narrow_i32x4(four(i), four(i + 4)); };
    for (int i = 0; i < block_size; i += 16) {
        store(levels + i, wasm_i8x16_narrow_i16x8(eight(i), eight(i + 8)));
    }
}

void encode_q8(const float* values, int64_t num_blocks, Q8Block* blocks) {
    const auto half_away_from_zero = [](Floats v) {
        const Ints sign = bits_of(v) & bits_of(splat(-0.f));
        const Floats further = v + from_bits(sign | bits_of(splat(0.49999997f)));
        return nearest_ints(from_bits(wasm_f32x4_trunc(bits_of(further))));
    };
    for (Q8Block* block = blocks; block != blocks + num_blocks; ++block, values += block_size) {
        const float scale = block_peak(values) / 127;
        block->scale = to_halves(splat(scale))[0];
        round_block(values, scale ? 1 / scale : 0, half_away_from_zero, block->values);
    }
}

void encode_f16(const float* values, int64_t size, uint16_t* halves, float* decoded) {
    for (int64_t i = 0; i < size; i += lanes) {
        const Ints some = to_halves(load_up_to(values + i, size - i));
        for (int j = 0; j < smaller(lanes, size - i); ++j) halves[i + j] = some[j];
        if (decoded) store_up_to(decoded + i, size - i, from_halves(some));
    }
}

// The sum of 16 levels, in every lane.
inline Floats sum_of_levels(const int8_t* levels) {
    const Ints pairs = wasm_i16x8_extadd_pairwise_i8x16(load<Ints>(levels));
    return splat(sum_of(to_floats(wasm_i32x4_extadd_pairwise_i16x8(pairs))));
}

void round_inputs(const float* values, int64_t num_blocks, InputForm form, InputBlock* blocks) {
    for (InputBlock* block = blocks; block != blocks + num_blocks; ++block, values += block_size) {
        const float peak = block_peak(values);
        round_block(values, peak ? 127 / peak : 0, nearest_ints, block->values);
        block->scale = from_halves(to_halves(splat(peak / 127)))[0];
        Floats sums[2] = {sum_of_levels(block->values), sum_of_levels(block->values + 16)};
        if (form.num_groups == 1) sums[0] += sums[1];
        for (int g = 0; g < form.num_groups; ++g) {
            if (form.zero) {
                block->groups[g].correction = nearest_ints(-form.zero * sums[g])[0];
            } else {
                block->groups[g].sum = sums[g][0] * block->scale;
            }
        }
    }
}

}  // namespace
}  // namespace unity
