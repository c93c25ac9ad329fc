// The relaxed kernels, with the product that an ARM host gives them. It reads the second operand as
// signed and x86 reads it as unsigned, so a byte over 127 would pass every other test on x86.
#include <wasm_simd128.h>

namespace {

v128_t signed_product(v128_t a, v128_t b, v128_t sums) {
    const v128_t low = wasm_i32x4_extadd_pairwise_i16x8(wasm_i16x8_extmul_low_i8x16(a, b));
    const v128_t high = wasm_i32x4_extadd_pairwise_i16x8(wasm_i16x8_extmul_high_i8x16(a, b));
    return sums + wasm_i32x4_shuffle(low, high, 0, 2, 4, 6) +
           wasm_i32x4_shuffle(low, high, 1, 3, 5, 7);
}

}  // namespace

#define wasm_i32x4_relaxed_dot_i8x16_i7x16_add signed_product
#define UNITY_VARIANT "wasm_relaxed"
#define UNITY_VARIANT_KERNELS wasm_relaxed_kernels
#include "compute/cpu/simd/variant.cpp"
