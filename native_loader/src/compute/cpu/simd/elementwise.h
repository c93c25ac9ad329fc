// Activations, norms and the depthwise convolution, each on one position.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/simd/vector.h"

namespace unity {
namespace {

template <class Compute>
inline void fill(float* y, int64_t size, Compute compute) {
    for (int64_t i = 0; i < size; i += lanes) {
        const auto from = [&](const float* p) { return load_up_to(p + i, size - i); };
        store_up_to(y + i, size - i, compute(from));
    }
}

inline Floats sigmoid(Floats x) {
    const Floats decay = exp_nonpositive(-larger(x, -x));
    return (x > 0 ? splat(1) : decay) / (1 + decay);
}

// The normal distribution's, to 1e-7: Abramowitz and Stegun's formula 7.1.26 for erfc.
inline Floats cumulative_normal(Floats x) {
    const Floats z = larger(x, -x) * 0.70710678f,
                 t = 1 / multiply_add(z, splat(0.3275911f), splat(1));
    Floats series = splat(1.061405429f);
    constexpr float coefficients[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    for (const float c : coefficients) series = multiply_add(series, t, splat(c));
    const Floats tail = 0.5f * series * t * exp_nonpositive(-z * z);
    return x > 0 ? 1 - tail : tail;
}

inline Floats tanh_gelu(Floats x) {
    return x * sigmoid(x * (tanh_gelu_cubic * x * x + tanh_gelu_linear));
}

void activate(Function function, const float* x, int64_t size, float* y) {
    switch (function) {
        case Function::relu:
            return fill(y, size, [&](auto from) { return larger(Floats{}, from(x)); });
        case Function::silu:
            return fill(y, size, [&](auto from) { return from(x) * sigmoid(from(x)); });
        case Function::gelu:
            return fill(y, size, [&](auto from) { return from(x) * cumulative_normal(from(x)); });
        case Function::tanh_gelu:
            return fill(y, size, [&](auto from) { return tanh_gelu(from(x)); });
    }
}

void gate(const float* x, const float* gates, int64_t size, float* y) {
    fill(y, size, [&](auto from) { return from(x) * sigmoid(from(gates)); });
}

// The mean of `term` over `x`. It takes a vector or a float.
template <class Term>
inline float mean_of(const float* x, int64_t size, Term term) {
    Floats sums = {};
    int64_t i = 0;
    for (; i + lanes <= size; i += lanes) sums += term(load<Floats>(x + i));
    float sum = sum_of(sums);
    for (; i < size; ++i) sum += term(x[i]);
    return sum / size;
}

void layer_norm(const float* x, int64_t size, float eps, const float* weight, const float* bias,
                float* y) {
    const float mean = mean_of(x, size, [](auto v) { return v; });
    const float variance = mean_of(x, size, [&](auto v) { return (v - mean) * (v - mean); });
    const float factor = 1 / __builtin_sqrtf(variance + eps);
    fill(y, size, [&](auto from) {
        return multiply_add((from(x) - mean) * factor, from(weight), bias ? from(bias) : Floats{});
    });
}

void rms_norm(const float* x, int64_t size, float eps, const float* weight, float* y) {
    const float factor = 1 / __builtin_sqrtf(mean_of(x, size, [](auto v) { return v * v; }) + eps);
    fill(y, size, [&](auto from) { return from(x) * factor * from(weight); });
}

void convolve(const float* x, const float* taps, int64_t num_taps, int64_t size, float* y) {
    fill(y, size, [](auto) { return Floats{}; });
    for (; num_taps > 0; --num_taps, x += size, taps += size) {
        fill(y, size, [&](auto from) { return multiply_add(from(x), from(taps), from(y)); });
    }
}

}  // namespace
}  // namespace unity
