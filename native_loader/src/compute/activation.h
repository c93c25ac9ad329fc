#pragma once

namespace unity {

enum class Function { relu, silu, gelu, tanh_gelu };

// GELU's approximation by tanh is also `x * sigmoid(linear * x + cubic * x^3)`.
constexpr float tanh_gelu_linear = 1.5957691216f;
constexpr float tanh_gelu_cubic = 0.044715f * tanh_gelu_linear;

}  // namespace unity
