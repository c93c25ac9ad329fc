// Compiled once for each instruction set, with UNITY_VARIANT set to its name.
#include "compute/cpu/simd/attention.h"
#include "compute/cpu/simd/cached_attention.h"
#include "compute/cpu/simd/convolution.h"
#include "compute/cpu/simd/dense.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/logits.h"
#include "compute/cpu/simd/rounded_attention.h"
#include "compute/cpu/simd/tiles.h"

#ifdef __aarch64__
#include "compute/cpu/arm/rounding.h"
#elif defined(__wasm__)
#include "compute/cpu/wasm/rounding.h"
#else
#include "compute/cpu/x86/rounding.h"
#endif

namespace unity {

extern const Kernels UNITY_VARIANT_KERNELS = {
    UNITY_VARIANT,
    encode_q8,
    encode_f16,
    find_tile_kernel,
    round_inputs,
    multiply_dense<float>,
    multiply_dense<uint16_t>,
    multiply_dense<Bf16>,
    activate,
    gate,
    layer_norm,
    rms_norm,
    convolve,
    convolve_dense,
    exponentiate,
    attention_scratch_size,
    attend,
    rounded_scratch_size,
    attend_rounded,
    attend_cached<float>,
    attend_cached<uint16_t>,
    sum_logits,
};

}  // namespace unity
