// The pass over a step's logits that finds their normaliser, and where the best of them may be.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/simd/vector.h"

namespace unity {
namespace {

// `logits` must have room for whole chunks. What lies past `size` is overwritten.
LogitSum sum_logits(float* logits, int64_t size, float* peaks) {
    constexpr float lowest = -__FLT_MAX__;
    const int64_t padded = round_up(size, logits_per_chunk);
    for (int64_t i = size; i < padded; ++i) logits[i] = lowest;
    Floats highest = splat(lowest), sums = {};
    for (int64_t first = 0; first < padded; first += logits_per_chunk) {
        Floats own = load<Floats>(logits + first);
#pragma GCC unroll 16
        for (int i = lanes; i < logits_per_chunk; i += lanes) {
            own = larger(own, load<Floats>(logits + first + i));
        }
        *peaks++ = largest_of(own);
        highest = larger(highest, own);
    }
    const float peak = largest_of(highest);
#pragma GCC unroll 4
    for (int64_t i = 0; i < padded; i += lanes) {
        sums += exp_nonpositive(load<Floats>(logits + i) - peak);
    }
    return {peak, sum_of(sums)};
}

}  // namespace
}  // namespace unity
