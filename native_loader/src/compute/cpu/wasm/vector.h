// WebAssembly's vectors, under the names that `simd/` uses. Relaxed SIMD adds a product of bytes,
// and a multiply-add that is fused wherever the CPU has one.
#pragma once

#include <wasm_simd128.h>

#include "compute/cpu/four_lanes.h"

namespace unity {
namespace {

#ifdef __wasm_relaxed_simd__
constexpr bool is_relaxed = true;
#else
constexpr bool is_relaxed = false;
#endif

constexpr int num_registers = 16;  // The browser may run on x86.
using Ints = v128_t;

inline Ints bits_of(Floats v) {
    return reinterpret_cast<Ints>(v);
}

inline Floats from_bits(Ints v) {
    return reinterpret_cast<Floats>(v);
}

inline Floats splat(float value) {
    return Floats{value, value, value, value};
}

inline Ints splat_quad(int32_t quad) {
    return wasm_i32x4_splat(quad);
}

inline Floats multiply_add(Floats a, Floats b, Floats c) {
#ifdef __wasm_relaxed_simd__
    return from_bits(wasm_f32x4_relaxed_madd(bits_of(a), bits_of(b), bits_of(c)));
#else
    return a * b + c;
#endif
}

// These two give `b` if either is NaN, as x86 does. They are then one instruction there.
inline Floats larger(Floats a, Floats b) {
    return from_bits(wasm_f32x4_pmax(bits_of(b), bits_of(a)));
}

inline Floats lesser(Floats a, Floats b) {
    return from_bits(wasm_f32x4_pmin(bits_of(b), bits_of(a)));
}

template <class Combine>
inline float reduce(Floats v, Combine combine) {
    v = combine(v, __builtin_shufflevector(v, v, 2, 3, 2, 3));
    return combine(v, __builtin_shufflevector(v, v, 1, 1, 3, 3))[0];
}

inline float sum_of(Floats v) {
    return reduce(v, [](Floats a, Floats b) { return a + b; });
}

inline void store_sums(float* sums, const Floats (&v)[4]) {
    for (int i = 0; i < 4; ++i) sums[i] = sum_of(v[i]);
}

inline float largest_of(Floats v) {
    return reduce(v, larger);
}

// For magnitudes below 2^22. WebAssembly's own conversion saturates, which is slow on x86.
inline Ints nearest_ints(Floats v) {
    // A sum with this has no fraction, and has the whole number in its low bits.
    const Floats rounder = splat(3 << 22);
    return wasm_i32x4_sub(bits_of(v + rounder), bits_of(rounder));
}

inline Floats to_floats(Ints v) {
    return from_bits(wasm_f32x4_convert_i32x4(v));
}

inline Floats powers_of_two(Ints exponents) {
    return from_bits(wasm_i32x4_shl(wasm_i32x4_add(exponents, splat_quad(127)), 23));
}

// An f16 has 13 fewer bits of fraction than a float, and its exponent's bias is 112 less.
constexpr int dropped_fraction_bits = 13, extra_bias = 112 << 23;
constexpr int exponent_bits = 0xff << 23;
constexpr float least_normal_half = 0x1p-14f, overflowing_half = 0x1p16f;

// Each lane holds an f16 in its low bits. No step sees a subnormal float, which some CPUs are slow
// with.
inline Floats from_halves(Ints halves) {
    const Floats normal = from_bits(((halves & 0x7fff) << dropped_fraction_bits) + extra_bias);
    // A subnormal f16 was just given a leading one that it lacks, and half of its step.
    const Floats magnitude = lesser(normal, normal + normal - least_normal_half);
    const Ints not_finite = (normal >= overflowing_half) & exponent_bits;
    return from_bits(bits_of(magnitude) | not_finite | wasm_i32x4_shl(halves & 0x8000, 16));
}

inline Floats load_halves(const void* p) {
    return from_halves(wasm_u32x4_load16x4(p));
}

inline Floats load_bf16(const void* p) {
    return from_bits(wasm_i32x4_shl(wasm_u32x4_load16x4(p), 16));
}

inline Floats load_signed_bytes(const void* p) {
    const Ints wider = wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(p));
    return to_floats(wasm_i32x4_extend_low_i16x8(wider));
}

}  // namespace
}  // namespace unity
