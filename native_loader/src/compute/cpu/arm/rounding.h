// Rounding to 8 and 16 bits, with the results of `x86/rounding.h`.
#pragma once

#include "compute/cpu/arm/vector.h"
#include "compute/cpu/kernels.h"

namespace unity {
namespace {

inline float block_peak(const float* values) {
    Floats peak = splat(0);
    for (int i = 0; i < block_size; i += lanes)
        peak = larger(peak, vabsq_f32(vld1q_f32(values + i)));
    return largest_of(peak);
}

// `to_ints` takes 4 values, already multiplied by `factor`.
template <class ToInts>
inline void round_block(const float* values, float factor, ToInts to_ints, int8_t* levels) {
    const auto part = [&](int i) { return vqmovn_s32(to_ints(vld1q_f32(values + i) * factor)); };
    for (int i = 0; i < block_size; i += 2 * lanes) {
        vst1_s8(levels + i, vqmovn_s16(vcombine_s16(part(i), part(i + lanes))));
    }
}

void encode_q8(const float* values, int64_t num_blocks, Q8Block* blocks) {
    const auto half_away_from_zero = [](Floats v) { return vcvtaq_s32_f32(v); };
    for (Q8Block* block = blocks; block != blocks + num_blocks; ++block, values += block_size) {
        const float scale = block_peak(values) / 127;
        const float16_t half = scale;
        block->scale = load<uint16_t>(&half);
        round_block(values, scale ? 1 / scale : 0, half_away_from_zero, block->values);
    }
}

void encode_f16(const float* values, int64_t size, uint16_t* halves, float* decoded) {
    for (int64_t i = 0; i < size; ++i) {
        const float16_t half = values[i];
        halves[i] = load<uint16_t>(&half);
        if (decoded) decoded[i] = half;
    }
}

void round_inputs(const float* values, int64_t num_blocks, InputForm form, InputBlock* blocks) {
    for (InputBlock* block = blocks; block != blocks + num_blocks; ++block, values += block_size) {
        const float peak = block_peak(values);
        round_block(values, peak ? 127 / peak : 0, nearest_ints, block->values);
        block->scale = static_cast<float16_t>(peak / 127);
        int sums[2] = {vaddlvq_s8(vld1q_s8(block->values)),
                       vaddlvq_s8(vld1q_s8(block->values + 16))};
        if (form.num_groups == 1) sums[0] += sums[1];
        for (int g = 0; g < form.num_groups; ++g) {
            if (form.zero) {
                block->groups[g].correction = vcvtns_s32_f32(-form.zero * sums[g]);
            } else {
                block->groups[g].sum = sums[g] * block->scale;
            }
        }
    }
}

}  // namespace
}  // namespace unity
