// Rounds weights to the K types, with no calibration.
#pragma once

#include <ggml.h>

#include <cstdint>

namespace unity {

constexpr bool is_k_type(ggml_type type) {
    return type >= GGML_TYPE_Q2_K && type <= GGML_TYPE_Q6_K;
}

// Encodes finite values, which fill whole blocks. The bytes are those of ggml_quantize_chunk(),
// where that is compiled with no fused multiply-add, and so they are the same on every CPU.
void round_to_k_type(ggml_type type, const float* values, int64_t size, void* encoded);

}  // namespace unity
