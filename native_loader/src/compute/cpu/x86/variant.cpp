// Compiled once for each instruction set, with UNITY_VARIANT set to its name.
#include "compute/cpu/x86/attention.h"
#include "compute/cpu/x86/dense.h"
#include "compute/cpu/x86/elementwise.h"
#include "compute/cpu/x86/products.h"
#include "compute/cpu/x86/rounding.h"

namespace unity {

extern const Kernels UNITY_VARIANT_KERNELS = {
    UNITY_VARIANT,
    encode_q8,
    encode_f16,
    find_tile_kernel,
    round_inputs,
    multiply_dense<float>,
    multiply_dense<uint16_t>,
    activate,
    gate,
    layer_norm,
    convolve,
    attention_scratch_size,
    attend,
    attend_cached,
};

}  // namespace unity
