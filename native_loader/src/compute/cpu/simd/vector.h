// The vectors of the CPU that this is being compiled for, and what is built from them.
#pragma once

#ifdef __aarch64__
#include "compute/cpu/arm/vector.h"
#elif defined(__wasm__)
#include "compute/cpu/wasm/vector.h"
#else
#include "compute/cpu/x86/vector.h"
#endif

namespace unity {
namespace {

// exp(x) for x <= 0, to 2e-7. Anything below -80 gives exp(-80), which is not yet subnormal.
inline Floats exp_nonpositive(Floats x) {
    x = larger(splat(-80), x);
    const Ints whole = nearest_ints(x * 1.44269504f);
    const Floats n = to_floats(whole);
    const Floats r =
        multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x));
    Floats series = splat(1 / 720.f);
    constexpr float coefficients[] = {1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1, 1};
    for (const float c : coefficients) series = multiply_add(series, r, splat(c));
    return series * powers_of_two(whole);
}

}  // namespace
}  // namespace unity
