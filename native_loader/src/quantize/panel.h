// Rounding is sequential along a row or a group, so vector instructions work across the rows of a
// panel.
#pragma once

#include <array>
#include <cstdint>

#include "base/system.h"

namespace unity {
namespace {

constexpr int64_t panel_rows = 64;

// A column that a vectorized function returns must initialize a variable. GCC 12 does not align the
// temporary that an assignment would need.
template <class T>
struct alignas(64) ColumnOf : std::array<T, panel_rows> {};
using Column = ColumnOf<float>;

[[maybe_unused]] UNITY_VECTORIZED Column weighted_sum(const Column* columns, const float* weights,
                                                      int64_t count) {
    Column sums{};
    for (int64_t k = 0; k < count; ++k) {
        // Unrolled any sooner, this loop would not become vector instructions.
#pragma GCC unroll 16
        for (int64_t r = 0; r < panel_rows; ++r) sums[r] += columns[k][r] * weights[k];
    }
    return sums;
}

// Returns whether the order takes each `count` neighbouring columns one after another.
inline bool keeps_together(const int32_t* order, int64_t row_size, int count) {
    for (int64_t j = 0; j < row_size; ++j) {
        if (order[j] / count != order[j - j % count] / count) return false;
    }
    return true;
}

}  // namespace
}  // namespace unity
