// Convolutions with fewer multiplications, by Winograd's method (Toom-Cook).
//
// A tile of 6 outputs of a kernel with 7 taps needs 42 products for each pair of channels. Taken as
// polynomials, the taps and the inputs are instead evaluated at 12 points, multiplied there, and
// interpolated. That is 12 products, and the evaluating is shared by all channels. The price is a
// relative error of about 5e-6, where plain sums have 2e-7.
#pragma once

#include <cstdint>

namespace unity {
namespace {

// Weights are packed for this many output channels at a time.
constexpr int64_t panel_channels = 16;

// The points are these magnitudes and their negatives, then infinity, and then 0 if one more is
// needed. These gave the smallest errors in a search of simple fractions.
constexpr double few_magnitudes[] = {0.5, 1, 2};
constexpr double many_magnitudes[] = {0.375, 0.625, 1, 1.5, 3};

struct Winograd {
    int taps;     // The taps in one group. A longer kernel is cut into groups.
    int outputs;  // The outputs in one tile.

    constexpr int num_points() const { return taps + outputs - 1; }
    constexpr int num_pairs() const { return (num_points() - 1) / 2; }
    constexpr int infinity_index() const { return 2 * num_pairs(); }
    constexpr bool has_zero() const { return num_points() % 2 == 0; }
    constexpr int64_t num_groups(int64_t kernel_size) const {
        return (kernel_size + taps - 1) / taps;
    }

    constexpr double magnitude(int pair) const {
        return num_pairs() == 3 ? few_magnitudes[pair] : many_magnitudes[pair];
    }

    // Returns the point at `index`, which must not be the index of infinity.
    constexpr double point(int index) const {
        if (index > infinity_index()) return 0;
        return index % 2 == 0 ? magnitude(index / 2) : -magnitude(index / 2);
    }
};

// Groups have as many taps as a tile has outputs. So the second group of one tile meets the same
// inputs as the first group of the next, and they are evaluated once.
constexpr Winograd winograd_for(int64_t kernel_size) {
    if (kernel_size == 1) return {1, 1};
    if (kernel_size <= 3) return {3, 6};
    return {kernel_size == 7 ? 7 : 6, 6};
}

}  // namespace
}  // namespace unity
