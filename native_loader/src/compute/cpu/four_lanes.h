// What NEON and WebAssembly do alike, as both have vectors of four floats and no masked loads.
#pragma once

#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "compute/cpu/scalar.h"

namespace unity {
namespace {

constexpr int lanes = 4;
#ifdef __aarch64__
using Floats = float32x4_t;
#else
using Floats = float __attribute__((vector_size(16)));
#endif

// These two touch no more than `count` floats, which may be 0 or less.
inline Floats load_up_to(const float* p, int64_t count) {
    if (count >= lanes) return load<Floats>(p);
    float first[lanes] = {};
    for (int i = 0; i < count; ++i) first[i] = p[i];
    return load<Floats>(first);
}

inline void store_up_to(float* p, int64_t count, Floats v) {
    if (count >= lanes) return store(p, v);
    for (int i = 0; i < count; ++i) p[i] = v[i];
}

}  // namespace
}  // namespace unity
