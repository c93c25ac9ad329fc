// Arithmetic for loops that the compiler vectorizes, on any CPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace unity {

inline bool are_finite(const float* values, size_t count) {
    return std::all_of(values, values + count, [](float x) { return std::isfinite(x); });
}

// Asks the CPU to bring these bytes into its cache. They need not exist.
inline void prefetch([[maybe_unused]] const void* data, [[maybe_unused]] size_t size_bytes) {
#ifdef __GNUC__
    for (size_t line = 0; line < size_bytes; line += 64) {
        __builtin_prefetch(static_cast<const char*>(data) + line, 0, 2);
    }
#endif
}

// exp(x) for x <= 0, to 2e-7, in a form that compilers turn into vector instructions.
[[gnu::always_inline]] inline float exp_nonpositive(float x) {
    constexpr float rounder = 12582912;  // 1.5 * 2^23: adding it leaves an integer in the low bits.
    const float shifted = x * 1.44269504f + rounder;
    const float n = shifted - rounder;
    const float r = x - n * 0.693359375f + n * 2.12194440e-4f;
    const float series =
        1 +
        r * (1 + r * (0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    uint32_t bits, result_bits;
    std::memcpy(&bits, &shifted, sizeof(bits));
    std::memcpy(&result_bits, &series, sizeof(bits));
    result_bits = (result_bits + (bits << 23)) & -static_cast<uint32_t>(x > -80);
    std::memcpy(&x, &result_bits, sizeof(x));
    return x;
}

}  // namespace unity
