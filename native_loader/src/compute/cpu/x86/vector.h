// The widest vectors of the instruction set that this file is being compiled for.
#pragma once

#include <immintrin.h>

#include "compute/cpu/scalar.h"

namespace unity {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
constexpr bool has_vnni = true;
#else
constexpr bool has_vnni = false;
#endif

// The two that end in `_up_to` touch no more than `count` floats, which may be 0 or less.
#ifdef __AVX512F__
#define UNITY_INTRINSIC(name) _mm512_##name
constexpr int lanes = 16;
constexpr int num_registers = 32;
using Ints = __m512i;
using Floats = __m512;
inline Floats load_halves(const void* p) {
    return _mm512_cvtph_ps(load<__m256i>(p));
}
inline Floats load_bf16(const void* p) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load<__m256i>(p)), 16));
}
inline Floats load_signed_bytes(const void* p) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(load<__m128i>(p)));
}
inline Ints repeat_16_bytes(const void* p) {
    return _mm512_broadcast_i32x4(load<__m128i>(p));
}
inline __mmask16 first_lanes(int64_t count) {
    return count >= lanes ? 0xffff : count > 0 ? (1 << count) - 1 : 0;
}
inline Floats load_up_to(const float* p, int64_t count) {
    return count >= lanes ? load<Floats>(p) : _mm512_maskz_loadu_ps(first_lanes(count), p);
}
inline void store_up_to(float* p, int64_t count, Floats v) {
    count >= lanes ? store(p, v) : _mm512_mask_storeu_ps(p, first_lanes(count), v);
}
#else
#define UNITY_INTRINSIC(name) _mm256_##name
constexpr int lanes = 8;
constexpr int num_registers = 16;
using Ints = __m256i;
using Floats = __m256;
inline Floats load_halves(const void* p) {
    return _mm256_cvtph_ps(load<__m128i>(p));
}
inline Floats load_bf16(const void* p) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(p)), 16));
}
inline Floats load_signed_bytes(const void* p) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(p))));
}
inline Ints repeat_16_bytes(const void* p) {
    return _mm256_broadcastsi128_si256(load<__m128i>(p));
}
inline Ints first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
inline Floats load_up_to(const float* p, int64_t count) {
    return count >= lanes ? load<Floats>(p) : _mm256_maskload_ps(p, first_lanes(count));
}
inline void store_up_to(float* p, int64_t count, Floats v) {
    count >= lanes ? store(p, v) : _mm256_maskstore_ps(p, first_lanes(count), v);
}
#endif

inline Floats splat(float value) {
    return UNITY_INTRINSIC(set1_ps)(value);
}

inline Ints splat_quad(int32_t quad) {
    return UNITY_INTRINSIC(set1_epi32)(quad);
}

inline Floats multiply_add(Floats a, Floats b, Floats c) {
    return UNITY_INTRINSIC(fmadd_ps)(a, b, c);
}

inline Floats larger(Floats a, Floats b) {
    return UNITY_INTRINSIC(max_ps)(a, b);
}

// Combines a vector's groups of four lanes into one.
template <class Combine>
inline __m128 reduce_quarters(Floats v, Combine combine) {
    const auto quarter = [&](int i) { return load<__m128>(reinterpret_cast<float*>(&v) + 4 * i); };
    const __m128 x = combine(quarter(0), quarter(1));
    if constexpr (lanes == 16) return combine(x, combine(quarter(2), quarter(3)));
    return x;
}

template <class Combine>
inline float reduce(Floats v, Combine combine) {
    __m128 x = reduce_quarters(v, combine);
    x = combine(x, _mm_movehl_ps(x, x));
    return combine(x, _mm_movehdup_ps(x))[0];
}

inline float sum_of(Floats v) {
    return reduce(v, [](__m128 a, __m128 b) { return a + b; });
}

// Stores the sum of each vector. Four share their shuffles, and all add in the same order.
inline void store_sums(float* sums, const Floats (&v)[4]) {
    const auto two = [&](int i) {
        return UNITY_INTRINSIC(unpacklo_ps)(v[i], v[i + 1]) +
               UNITY_INTRINSIC(unpackhi_ps)(v[i], v[i + 1]);
    };
    const Floats a = two(0), b = two(2);
    const Floats all =
        UNITY_INTRINSIC(shuffle_ps)(a, b, 0x44) + UNITY_INTRINSIC(shuffle_ps)(a, b, 0xee);
    store(sums, reduce_quarters(all, [](__m128 x, __m128 y) { return x + y; }));
}

inline float largest_of(Floats v) {
    return reduce(v, [](__m128 a, __m128 b) { return _mm_max_ps(a, b); });
}

inline Ints nearest_ints(Floats v) {
    return UNITY_INTRINSIC(cvtps_epi32)(v);
}

inline Floats to_floats(Ints v) {
    return UNITY_INTRINSIC(cvtepi32_ps)(v);
}

inline Floats powers_of_two(Ints exponents) {
    const Ints biased = UNITY_INTRINSIC(add_epi32)(exponents, UNITY_INTRINSIC(set1_epi32)(127));
    return reinterpret_cast<Floats>(UNITY_INTRINSIC(slli_epi32)(biased, 23));
}

}  // namespace
}  // namespace unity
