// Compiled once for each instruction set, with UNITY_VARIANT set to its name.
#include "kernels/x86/attention.h"
#include "kernels/x86/packing.h"
#include "kernels/x86/products.h"

namespace unity {

extern const Kernels UNITY_VARIANT_KERNELS = {
    UNITY_VARIANT,   encode_q8,       round_inputs,           pack<Tile8>, pack<Tile4>,
    multiply<Tile8>, multiply<Tile4>, attention_scratch_size, attend,      attend_cached,
};

}  // namespace unity
