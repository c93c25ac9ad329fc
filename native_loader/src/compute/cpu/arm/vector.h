// NEON's vectors, under the names that `simd/` uses.
#pragma once

#include <arm_neon.h>

#include "compute/cpu/four_lanes.h"

namespace unity {
namespace {

constexpr int num_registers = 32;
using Ints = int32x4_t;

inline Floats load_halves(const void* p) {
    return vcvt_f32_f16(load<float16x4_t>(p));
}

inline Floats load_bf16(const void* p) {
    return vreinterpretq_f32_u32(vshll_n_u16(load<uint16x4_t>(p), 16));
}

inline Floats load_signed_bytes(const void* p) {
    const int16x8_t wider = vmovl_s8(vcreate_s8(load<uint32_t>(p)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(wider)));
}

inline Floats splat(float value) {
    return vdupq_n_f32(value);
}

inline Ints splat_quad(int32_t quad) {
    return vdupq_n_s32(quad);
}

inline Floats multiply_add(Floats a, Floats b, Floats c) {
    return vfmaq_f32(c, a, b);
}

inline Floats larger(Floats a, Floats b) {
    return vmaxq_f32(a, b);
}

inline float sum_of(Floats v) {
    return vaddvq_f32(v);
}

inline void store_sums(float* sums, const Floats (&v)[4]) {
    store(sums, vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3])));
}

inline float largest_of(Floats v) {
    return vmaxvq_f32(v);
}

inline Ints nearest_ints(Floats v) {
    return vcvtnq_s32_f32(v);
}

inline Floats to_floats(Ints v) {
    return vcvtq_f32_s32(v);
}

inline Floats powers_of_two(Ints exponents) {
    return vreinterpretq_f32_s32((exponents + 127) << 23);
}

}  // namespace
}  // namespace unity
